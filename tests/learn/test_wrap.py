"""Users' own modules and stable-baselines3 models, as policies."""

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO, SAC, TD3
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from torch import nn

import harness
from firmware_bridge.policy.file import open_policy
from harness import InputError
from harness.envs.sb3 import RateVecEnv
from harness.learn.wrap import wrap_actor
from tests.scenarios import small

SHORT = ["maneuver.duration_s=1.05", "loop_hz=250", "gates=[]"]


class Stepper:
    def __init__(self, folder, rows):
        self.policy = open_policy(folder, "rate_tracking")
        self.state = np.zeros((rows, self.policy.inputs["state"]), np.float32)

    def __call__(self, signals):
        names = self.policy.inputs.keys() - {"state"}
        outputs = self.policy.run({n: np.array(signals[n]) for n in names} | {"state": self.state})
        self.state = outputs["next_state"]
        return outputs["motors"]


@pytest.mark.parametrize(
    ("algorithm", "wrappers", "keys"),
    [
        (PPO, lambda env: VecFrameStack(VecNormalize(env), 3), {"n_steps": 16}),
        (PPO, lambda env: VecNormalize(VecFrameStack(env, 3)), {"n_steps": 16, "use_sde": True}),
        (SAC, VecNormalize, {"buffer_size": 100}),
        (TD3, lambda env: env, {"buffer_size": 100}),
    ],
)
def test_a_model_wraps_to_the_commands_that_it_predicts(tmp_path, algorithm, wrappers, keys):
    inner = RateVecEnv(4, "nominal", SHORT)
    env = wrappers(inner)
    model = algorithm("MlpPolicy", env, policy_kwargs={"net_arch": [8]}, **keys).learn(64)
    history = env.observation_space.shape[0] // 14
    step = Stepper(wrap_actor(model, tmp_path / "it", loop_hz=250, history=history), 4)
    if normalised := model.get_vec_normalize_env():
        normalised.training = False
    observation = env.reset()
    for _ in range(8):
        inputs = inner._env._batch._env.world.inputs
        action, _ = model.predict(observation, deterministic=True)
        assert step(inputs) == pytest.approx((inputs.throttle + action).clip(0, 1), abs=1e-4)
        observation, *_ = env.step(action)


def test_a_model_is_refused_without_its_normaliser_or_at_another_rate(tmp_path):
    model = PPO("MlpPolicy", VecNormalize(RateVecEnv(4, "nominal", SHORT)), n_steps=16).learn(64)
    with pytest.raises(InputError, match="runs at 250 Hz"):
        wrap_actor(model, tmp_path / "it", loop_hz=1000)
    model.save(tmp_path / "model")
    with pytest.raises(InputError, match="trained with VecNormalize"):
        wrap_actor(PPO.load(tmp_path / "model"), tmp_path / "it", loop_hz=250)


def test_the_vector_environment_starts_again_in_the_step_that_ends_it():
    env = RateVecEnv(2, "nominal", SHORT)
    env.seed(3)
    first = env.reset()
    done = [False]
    while not any(done):
        observation, _, done, infos = env.step(np.full((2, 4), 0.01))
    assert all(info["TimeLimit.truncated"] for info in infos)
    assert infos[0]["terminal_observation"][10] == pytest.approx(0.01)
    assert observation[0, 10] == 0
    env.seed(3)
    assert np.array_equal(env.reset(), first)


class Recurrent(nn.Module):
    def __init__(self, core):
        super().__init__()
        self.core, self.out = core, nn.Linear(6, 3)

    def forward(self, observation, hidden):
        if isinstance(self.core, nn.RNNCellBase):
            hidden = self.core(observation, hidden)
            return self.out(hidden[0] if isinstance(hidden, tuple) else hidden), hidden
        output, hidden = self.core(observation[None], hidden)
        return self.out(output[0]), hidden


def observe(signals):
    error = signals["setpoint_dps"] - signals["gyro_dps"]
    return torch.cat([error / 100, signals["rotor_rpm"] / 1e4, signals["last_motors"]], 1)


def act(action, signals):
    mixer = torch.tensor([[-1.0, -1, 1, 1], [1, -1, 1, -1], [1, -1, -1, 1]])
    return signals["throttle"] + 0.1 * action @ mixer


@pytest.mark.parametrize(
    "core", [nn.GRU(11, 6), nn.LSTM(11, 6, 2), nn.GRUCell(11, 6), nn.LSTMCell(11, 6)], ids=str
)
@torch.no_grad()
def test_a_recurrent_module_with_its_own_observation_wraps(tmp_path, core):
    actor = Recurrent(core)
    folder = wrap_actor(actor, tmp_path / "it", loop_hz=250, observe=observe, act=act)
    step, hidden, motors = Stepper(folder, 5), None, torch.zeros(5, 4)
    assert "accel_mps2" not in step.policy.inputs
    for _ in range(6):
        setpoint, gyro = 100 * torch.randn(2, 5, 3)
        signals = {"setpoint_dps": setpoint, "gyro_dps": gyro, "throttle": torch.rand(5, 1)}
        signals |= {"rotor_rpm": 2e4 * torch.rand(5, 4), "last_motors": motors}
        action, hidden = actor(observe(signals), hidden)
        motors = act(action, signals).clamp(0, 1)
        assert step({k: v.numpy() for k, v in signals.items()}) == pytest.approx(motors, abs=1e-5)
    scenario = small(controllers={"it": {"policy": str(folder)}}, episodes=2)
    assert np.isfinite(harness.run(scenario).flights["it"].metrics["power_pct"]).all()


def test_an_unknown_signal_is_named(tmp_path):
    with pytest.raises(InputError, match=r"`observe` must give .* 'attitude'"):
        wrap_actor(nn.Linear(3, 4), tmp_path, loop_hz=250, observe=lambda s: s["attitude"])
