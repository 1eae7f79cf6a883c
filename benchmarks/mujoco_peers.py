"""stable-baselines3 and sbx with the settings of the RL Baselines3 Zoo, for `mujoco_learners`."""

import importlib
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from harness.core.arrays import Array

Policy = Callable[[Array], Array]  # from observations to actions

HOPPER_PPO = {
    "batch_size": 32,
    "n_steps": 512,
    "gamma": 0.999,
    "learning_rate": 9.80828e-05,
    "ent_coef": 0.00229519,
    "n_epochs": 5,
    "gae_lambda": 0.99,
    "max_grad_norm": 0.7,
    "vf_coef": 0.835671,
}


def learning(
    library: str, algorithm: str, env_id: str, seed: int, every: int
) -> Iterator[tuple[int, Policy]]:
    """Trains without end, and gives the steps so far and the policy after each `every` steps."""
    env: Any = DummyVecEnv([lambda: gymnasium.make(env_id)])
    settings: dict[str, Any] = {"learning_starts": 10_000}
    if algorithm == "ppo":
        assert env_id == "Hopper-v5"
        relu = importlib.import_module("flax.linen").relu if library == "sbx" else torch.nn.ReLU
        shape = {"net_arch": [256, 256], "activation_fn": relu, "ortho_init": False}
        settings = {**HOPPER_PPO, "policy_kwargs": {**shape, "log_std_init": -2}}
        env = VecNormalize(env, gamma=settings["gamma"])
    elif algorithm == "td3":
        ones = np.ones(env.action_space.shape)
        settings["action_noise"] = NormalActionNoise(0 * ones, 0.1 * ones)
    learner = getattr(importlib.import_module(library), algorithm.upper())
    model = learner("MlpPolicy", env, seed=seed, **settings)

    def policy(observation: Array) -> Array:
        seen = env.normalize_obs(observation) if algorithm == "ppo" else observation
        return np.asarray(model.predict(seen, deterministic=True)[0])

    model.learn(1)  # sbx compiles here, which the caller does not time
    while True:
        yield model.num_timesteps, policy
        model.learn(every, reset_num_timesteps=False)
