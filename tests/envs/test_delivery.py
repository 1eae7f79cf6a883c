import numpy as np
import pytest

pettingzoo_test = pytest.importorskip("pettingzoo.test")

from harness.envs.delivery import DeliveryEnv  # noqa: E402
from harness.tasks.delivery.scripted.controller import ScriptedDelivery  # noqa: E402


@pytest.mark.filterwarnings("error")
def test_it_passes_pettingzoos_own_tests():
    pettingzoo_test.parallel_api_test(DeliveryEnv(), num_cycles=100)
    pettingzoo_test.parallel_seed_test(DeliveryEnv)


def test_the_scripted_controller_completes_an_episode():
    env, controller = DeliveryEnv(), ScriptedDelivery()
    observations, _ = env.reset(seed=1)
    controller.reset({"observation": np.stack(list(observations.values()))})
    while env.agents:
        assert env.state_space.contains(env.state())
        assert all(env.observation_space(a).contains(seen) for a, seen in observations.items())
        actions = controller.step({"observation": np.stack(list(observations.values()))})
        observations, rewards, ended, cut, infos = env.step(
            dict(zip(env.agents, actions, strict=True))
        )
    assert infos["drone_1"]["outcome"] == "completed"
    assert all(ended.values()) and not any(cut.values())
    assert rewards["drone_0"] == rewards["drone_1"] > 10
    with pytest.raises(RuntimeError, match="reset"):
        env.step({})


def test_running_out_of_time_truncates():
    env = DeliveryEnv()
    env.reset(seed=0)
    results = [env.step(dict.fromkeys(env.agents, np.zeros(3))) for _ in range(30)]
    _, _, ended, cut, _ = results[-1]
    assert all(cut.values()) and not any(ended.values()) and not env.agents


@pytest.mark.parametrize("action", [1.0, [1.0], [1.0, 0.0]])
def test_an_action_of_another_size_is_refused(action):
    env = DeliveryEnv()
    env.reset(seed=0)
    with pytest.raises(ValueError, match="3 numbers"):
        env.step(dict.fromkeys(env.agents, action))
