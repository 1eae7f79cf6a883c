"""CPU time to reach the error of Betaflight's defaults: this trainer, and other people's PPO.

    python -m benchmarks.train_speed [LIMIT_S]

All train on `train_nf1` and are scored on `payload_163g`; scoring and imports are not timed. sbx
is included if it is installed (`pip install sbx-rl`). Each PPO stops at the limit, which by
default is three times our own time.
"""

import importlib
import importlib.util
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from harness.core.inputs import RateInputs
from harness.envs.rate import RateVectorEnv
from harness.jobs.train.job import request_for, train
from harness.learn.wrap import Scaling, WrappedActor
from harness.rigs.base import make_rig
from harness.scenario.draw import draw
from harness.scenario.load import changed, load_scenario
from harness.scenario.training import RecipeOverrides
from harness.tasks.rate.loop.stepped import fly_stepped

ENVS, HORIZON, CHECKS = 256, 128, 5
SCORED = load_scenario("payload_163g", ["episodes=64", "maneuver.duration_s=6", "gates=[]"])


class ForStableBaselines(VecEnv):
    """The vector environment as it is, so that the rivals also get the simulator's SIMD."""

    def __init__(self) -> None:
        self.envs = RateVectorEnv(ENVS)
        super().__init__(ENVS, self.envs.single_observation_space, self.envs.single_action_space)

    def reset(self) -> Any:
        return self.envs.reset(seed=0)[0]

    def step_async(self, actions: Any) -> None:
        self.actions = actions

    def step_wait(self) -> Any:
        observation, reward, tumbled, ended, _ = self.envs.step(self.actions)
        if not ended.any():
            return observation, reward, tumbled, [{}] * ENVS
        infos = [{"terminal_observation": row, "TimeLimit.truncated": True} for row in observation]
        return self.envs.reset()[0], reward, ended, infos

    def get_attr(self, *_: Any) -> list[Any]:
        return [None] * ENVS

    def _unused(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError

    close = set_attr = env_method = env_is_wrapped = _unused


class Predicted(torch.nn.Module):
    """The mean action of a model, which for sbx is not in PyTorch."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.predict = model.predict

    def forward(self, scaled: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(self.predict(scaled.nan_to_num().numpy(), deterministic=True)[0])


class Learned:
    """A stable-baselines3 or sbx model as a rate controller."""

    loop_hz = 1000.0

    def __init__(self, model: Any, scaler: Any) -> None:
        seen = scaler.obs_rms
        scaling = Scaling(seen.mean, seen.var, clip=scaler.clip_obs, epsilon=scaler.epsilon)
        self.policy = WrappedActor(Predicted(model), scaling, None, None, history=1)
        self.extras: dict[str, Any] = {}

    def reset(self, inputs: RateInputs) -> None:
        self.memory = torch.zeros(len(inputs.frame), self.policy.inputs["state"])

    def step(self, inputs: RateInputs) -> Any:
        seen = map(torch.from_numpy, (inputs.setpoint_dps, inputs.gyro_dps, inputs.throttle))
        motors, self.memory = self.policy(*seen, self.memory)
        return motors.numpy()


def error_of(controller: dict[str, Any]) -> float:
    scenario = changed(SCORED, {"controllers": {"it": controller}})
    return float(make_rig(scenario).fly(draw(scenario), "it", False).metrics["mae_dps"].mean())


def ours(target_dps: float) -> tuple[float, int, float]:
    """Whole trainings from scratch, export included, each twice as long as the last."""
    scenario = load_scenario("train_nf1")
    for steps in [1, *(50_000 * 2**doubling for doubling in range(9))]:
        with tempfile.TemporaryDirectory() as folder:
            request = request_for(scenario, RecipeOverrides(algorithm="backprop", steps=steps))
            began = time.process_time()
            train(request, Path(folder), quiet=True)
            cpu_s, error = time.process_time() - began, error_of({"policy": folder})
        if steps == 1:  # this one compiles
            print(f"Our first weights, a soft PID, score {error:.2f} deg/s after one update.")
        elif error <= target_dps:
            break
    return cpu_s, steps, error


def theirs(library: str, target_dps: float, limit_s: float) -> tuple[float, int, float]:
    """Exploration starts at 5 % of full scale: their default of 100 % only tumbles."""
    env = VecNormalize(ForStableBaselines())
    sizes = {"n_steps": HORIZON, "batch_size": 4096, "n_epochs": 4}
    model = importlib.import_module(library).PPO(
        "MlpPolicy", env, **sizes, seed=0, policy_kwargs={"log_std_init": -3}
    )
    model.learn(1)  # sbx compiles here, untimed, as our kernels do
    cpu_s, best = 0.0, np.inf
    for check in range(1, CHECKS + 1):
        while cpu_s < limit_s * check / CHECKS:
            began = time.process_time()
            model.learn(ENVS * HORIZON, reset_num_timesteps=False)
            cpu_s += time.process_time() - began
        flights = fly_stepped(draw(SCORED), Learned(model, env))
        best = np.fmin(best, flights.metrics["mae_dps"].mean())
        if best <= target_dps:
            break
    return cpu_s, model.num_timesteps, best


def main() -> None:
    torch.set_num_threads(1)
    target_dps = error_of({"betaflight": "defaults"})
    print(f"Betaflight's defaults score {target_dps:.2f} deg/s.")
    results = {"harness train": ours(target_dps)}
    limit_s = float(sys.argv[1]) if len(sys.argv) > 1 else 3 * results["harness train"][0]
    for library in ("stable_baselines3", "sbx"):
        if importlib.util.find_spec(library):
            results[f"{library} PPO"] = theirs(library, target_dps, limit_s)
    print("| Trainer | CPU seconds | Steps | Best error, deg/s | Reached |\n" + "|---" * 5 + "|")
    for name, (cpu_s, steps, error) in results.items():
        reached = "yes" if error <= target_dps else "no"
        print(f"| {name} | {cpu_s:.1f} | {steps:,} | {error:.2f} | {reached} |")


if __name__ == "__main__":
    main()
