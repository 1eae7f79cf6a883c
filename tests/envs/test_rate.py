import copy
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

from firmware_bridge.policy.file import open_policy
from harness.core.errors import InputError
from harness.learn.wrap import wrap_actor
from harness.scenario.draw import draw
from harness.scenario.load import load_scenario
from harness.tasks.rate.training.environment import RateEnvironment
from harness.tasks.rate.training.exercises import Exercise

ID = "harness.envs:QuadRate-v0"
BRIEF = ["maneuver.duration_s=0.05", "settle_s=0"]


@pytest.mark.filterwarnings("error")
def test_it_passes_gymnasiums_checker():
    check_env(gymnasium.make(ID).unwrapped)


def test_the_environments_need_no_torch():
    program = f"""
import sys
sys.modules["torch"] = None
import gymnasium
from harness.envs.delivery import DeliveryEnv
env = gymnasium.make({ID!r})
env.reset()
env.step(env.action_space.sample())
DeliveryEnv().reset()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_vector_truncates_together_and_starts_again():
    envs = gymnasium.make_vec(ID, 3, scenario="robustness", sets=BRIEF)
    first, _ = envs.reset(seed=1)
    for tick in range(1, 52):
        observation, reward, terminated, truncated, _ = envs.step(np.zeros((3, 4), np.float32))
        assert observation in envs.observation_space
        assert truncated.tolist() == [tick == 50] * 3
        assert not terminated.any()
        assert ((reward > 0) & (reward <= 1)).all() == (tick <= 50)
    assert not np.array_equal(observation, first)
    assert np.array_equal(envs.reset(seed=1)[0], first)


def test_error_shaking_and_free_thrust_all_cost_reward():
    def total(action):
        env = gymnasium.make(ID, scenario="robustness", sets=["noise.motor_pct=0"])
        env.reset(seed=0)
        return sum(env.step(np.float32(action(tick)))[1] for tick in range(40))

    still = total(lambda _: np.zeros(4))
    assert total(lambda _: [0.05, 0.05, -0.05, -0.05]) < still
    assert total(lambda tick: np.full(4, 0.02 * (-1) ** tick)) < still
    assert total(lambda _: np.full(4, 0.3)) < still


def test_an_aircraft_that_tumbles_is_terminated_and_starts_again_at_rest():
    envs = gymnasium.make_vec(ID, 2, scenario="nominal")
    envs.reset(seed=0)
    action, tumbles = np.float32([[0, 0, 0, 0], [-1, 1, 1, 1]]), np.zeros(2)
    terminated = np.zeros(2, bool)
    for _ in range(600):
        restarting = terminated[1]
        observation, reward, terminated, _, info = envs.step(action)
        assert observation in envs.observation_space
        if restarting:
            assert reward[1] == 0
            assert np.abs(info["gyro_dps"][1]).max() < 30
        tumbles += terminated
    assert tumbles[0] == 0
    assert tumbles[1] > 1


def test_the_observation_and_reward_are_as_documented():
    env, random = gymnasium.make(ID, sets="loop_hz=500"), np.random.default_rng(0)
    before, was = env.reset(seed=0)
    for _ in range(30):
        action = random.normal(0, 0.6, 4)
        observation, reward, _, _, info = env.step(action)
        error = (info["setpoint_dps"] - info["gyro_dps"]) / 100
        parts = error, 10 * (error - before[:3]), info["setpoint_dps"] / 500, info["throttle"]
        assert observation == pytest.approx(np.concatenate([*parts, action.clip(-1, 1)]), abs=1e-5)
        assert info["motors"] == pytest.approx((was["throttle"] + action).clip(0, 1), abs=1e-6)
        cost = np.abs(info["error_dps"]).mean()
        cost += 0.1 * 500 * np.abs(info["motors"] - was["motors"]).mean()
        cost += 10 * abs(info["motors"].mean() - was["throttle"][0])
        assert reward == pytest.approx(1 / (1 + cost / 4), rel=1e-5)
        before, was = observation, info


def test_a_copy_flies_on_as_the_original_does():
    env, action = gymnasium.make(ID), np.float32([0.1, 0, 0, 0])
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    for _ in range(20):
        assert np.array_equal(twin.step(action)[0], env.step(action)[0])


def test_bad_use_is_named():
    with pytest.raises(InputError, match="not a rate-tracking"):
        gymnasium.make(ID, scenario="delivery")
    with pytest.raises(InputError, match="`sets`"):
        gymnasium.make(ID, scenario=load_scenario("nominal"), sets=["loop_hz=500"])
    with pytest.raises(InputError, match="reset_mask"):
        gymnasium.make_vec(ID, 2).reset(options={"reset_mask": np.array([True, False])})
    env = gymnasium.make(ID, render_mode=None).unwrapped
    env.reset(seed=0)
    with pytest.raises(ValueError, match="finite"):
        env.step(np.full(4, np.nan))


def test_training_never_flies_a_scored_episode():
    scenario = load_scenario("train_nf1")
    assert not set(RateEnvironment(scenario, 256, 0).episodes.key) & set(draw(scenario).key)


def test_varied_sticks_jump_in_one_block_only():
    flight = RateEnvironment(load_scenario("train_nf1"), 256, 0, varied=True)
    sticks = []
    for _ in range(1500):
        flight.step(np.full((256, 4), 0.25))
        sticks.append(flight.world.inputs.sticks_us.copy())
    largest_us = np.abs(np.diff(sticks, axis=0)).max((0, 2))
    jumps = flight.exercises == Exercise.JUMP
    assert len(jumps) == 64 and jumps.mean() > 0.4
    assert (largest_us[:64][jumps] >= 36).all()  # the smallest jump is 8 deg/s
    assert (largest_us[64:] > 100).mean() < 0.05
    assert 0.05 < (flight.world.inputs.link_hz < 250).mean() < 0.3
    if not (largest_us[:64][jumps] >= 40).all():
        pytest.xfail("some episodes have only the smallest jumps, of 36 µs")


def test_a_wrapped_stable_baselines_actor_gives_the_same_motor_commands(tmp_path, cli):
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    torch.set_num_threads(1)
    env = VecNormalize(DummyVecEnv([lambda: gymnasium.make(ID)]), clip_obs=2)
    model = PPO("MlpPolicy", env, n_steps=128, learning_rate=3e-3, seed=0, device="cpu").learn(256)
    folder = wrap_actor(
        torch.nn.Sequential(model.policy.mlp_extractor.policy_net, model.policy.action_net),
        tmp_path / "mine",
        loop_hz=env.get_attr("loop_hz")[0],
        mean=env.obs_rms.mean,
        variance=env.obs_rms.var,
        clip=env.clip_obs,
    )

    policy, flown = open_policy(folder, "rate_tracking"), gymnasium.make(ID)
    observation, info = flown.reset(seed=5)
    state, spread = np.zeros((1, policy.inputs["state"]), np.float32), []
    for _ in range(200):
        inputs = {name: info[name][None] for name in ("setpoint_dps", "gyro_dps", "throttle")}
        outputs = policy.run({**inputs, "state": state})
        action, _ = model.predict(env.normalize_obs(observation), deterministic=True)
        observation, _, _, _, info = flown.step(action)
        assert outputs["motors"][0] == pytest.approx(info["motors"], abs=1e-4)
        state = outputs["next_state"]
        spread.append(np.ptp(info["motors"]))
    assert max(spread) > 0.01
    assert cli("check", "robustness", "--set", "controllers.mine.policy=mine").returncode == 0


class Branching(torch.nn.Module):
    def forward(self, seen):
        return seen[:, :4] if seen.abs().max() < 2 else -seen[:, :4]


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    ("actor", "keys", "message"),
    [
        (Branching(), {}, "acts otherwise"),
        (lambda seen: seen[:, :4], {}, "torch module"),
        (torch.nn.Linear(6, 4), {}, r"\[B, 14\]"),
        (torch.nn.Linear(14, 3), {}, r"\[B, 4\]"),
        (torch.nn.Linear(14, 4), {"mean": np.zeros(6)}, "mean"),
        (torch.nn.Linear(14, 4), {"variance": -1}, "above zero"),
    ],
)
def test_an_actor_that_does_not_fit_is_refused(tmp_path, actor, keys, message):
    with pytest.raises(InputError, match=message):
        wrap_actor(actor, tmp_path / "mine", loop_hz=1000, **keys)
    assert not (tmp_path / "mine").exists()
