import numpy as np
import pytest

gymnasium = pytest.importorskip("gymnasium")

from gymnasium.utils.env_checker import check_env  # noqa: E402

import harness.envs  # noqa: E402, F401
from tests.tasks.position.pilots import BRIEF_HOVER, HOVER, position  # noqa: E402


def test_it_passes_gymnasiums_checks_and_runs_out_of_time():
    env = gymnasium.make("QuadPosition-v0", scenario=position(**BRIEF_HOVER)).unwrapped
    check_env(env, skip_render_check=True)
    observation, _ = env.reset(seed=0)
    assert observation[:3] == pytest.approx([0, 0, 2], abs=0.01)
    steps = [env.step(np.full(4, 2 * HOVER - 1, np.float32)) for _ in range(70)]
    assert [step[3] for step in steps] == [False] * 69 + [True]
    assert min(step[1] for step in steps) > 0.9


def test_a_lost_aircraft_is_terminated_and_starts_again_on_the_path():
    envs = gymnasium.make_vec("QuadPosition-v0", 2, sets=["trajectory.size_m=0.1"])
    envs.reset(seed=0)
    actions = np.array([[-1] * 4, [2 * HOVER - 1] * 4], np.float32)
    for _ in range(100):
        _, reward, terminated, _, _ = envs.step(actions)
        if terminated.any():
            break
    assert terminated.tolist() == [True, False] and reward[0] == 0 < reward[1]
    observation, _, terminated, _, _ = envs.step(actions)
    assert not terminated.any() and observation[0, 2] == pytest.approx(2, abs=0.01)
