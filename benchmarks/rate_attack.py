"""How a finished rate policy fares against an adversary that is trained afresh, against it."""

from pathlib import Path

import numpy as np
import torch

from harness.controllers.base import DEFAULT_LOOP_HZ
from harness.core.flights import Flights
from harness.learn.rollout import collect
from harness.tasks.rate.scenario import RateScenario
from harness.tasks.rate.training.environment import RateEnvironment
from harness.tasks.rate.training.features import FeatureEnv
from harness.tasks.rate.training.policy import load_policy
from harness.tasks.rate.training.trainer import ROLLOUT_ENVS, rate_setup


def attack(
    scenario: RateScenario, policy_folder: str | Path, *, strength: float, steps: int, seed: int = 0
) -> Flights:
    """Train an adversary on motors and body for `steps`, then fly `scenario.episodes` against it.

    Equal seeds give two policies the same episodes, so their results can be paired.
    """
    torch.set_num_threads(1)
    policy = load_policy(str(policy_folder), scenario.loop_hz or DEFAULT_LOOP_HZ)
    torch.manual_seed(seed)

    def new_env(number: int, envs: int = ROLLOUT_ENVS) -> FeatureEnv:
        base = RateEnvironment(scenario, envs, np.random.default_rng([seed, number]))
        return FeatureEnv(base, policy)

    setup, env = rate_setup(policy, new_env, 0), new_env(0)
    controller, adversary = policy.network.frozen(), setup.new_player(env)
    iterations = -(-steps // (setup.horizon * env.envs))
    for iteration in range(iterations):
        _, rollout = collect(env, controller, adversary.actor(), strength, setup.horizon)
        adversary.update(rollout, 1 - iteration / iterations)

    env = new_env(1, scenario.episodes)
    world = env.base.world
    while env.base.world is world:
        collect(env, controller, adversary.actor(explore=False), strength, setup.horizon)
    return world.flights()
