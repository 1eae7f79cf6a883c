import gymnasium
import numpy as np
import pytest

from harness.scenario.load import changed, load_scenario
from harness.tasks.gymnasium.rules import RULES
from harness.tasks.gymnasium.world import Conditions, GymnasiumWorld


@pytest.mark.parametrize("name", RULES)
def test_a_batch_steps_as_gymnasium_does(name):
    plain = {"env": name, "mass": None, "pushed_bodies": []}
    world = GymnasiumWorld(changed(load_scenario("mujoco_pendulum"), plain), 3)
    rows, theirs = np.array([2, 0]), [gymnasium.make(name) for _ in range(2)]
    random, falls = np.random.default_rng(0), 0

    def start(index, seed):
        world.start(rows[index], Conditions(seed))
        theirs[index].reset(seed=seed)
        if seed % 2:  # fast, and near the end of a cart's rail
            for data in (world.environments[rows[index]].gym.data, theirs[index].unwrapped.data):
                data.qpos[0], data.qvel[0] = 0.9, 12

    start(0, 0), start(1, 1)
    for tick in range(300):
        action = random.uniform(world.action_low, world.action_high, (2, len(world.action_low)))
        action = action.astype(np.float32)
        reward, terminated, _ = world.step(rows, action)
        for index, env in enumerate(theirs):
            observation, own_reward, fallen, *_ = env.step(action[index])
            assert world.observation[rows[index]].tolist() == np.float32(observation).tolist()
            assert reward[index] == pytest.approx(own_reward, abs=1e-6)
            assert terminated[index] == fallen
            if fallen:
                falls += 1
                start(index, tick)
    assert falls > 5 or name == "HalfCheetah-v5"
