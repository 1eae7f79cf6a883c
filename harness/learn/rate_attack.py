"""How a finished rate policy fares against an adversary that is trained afresh, against it."""

from pathlib import Path

import numpy as np
import torch

from harness.controllers.build import DEFAULT_LOOP_HZ
from harness.core.flights import Flights
from harness.envs.rate_flight import TrainingFlight
from harness.learn.adversarial import new_adversary
from harness.learn.game import play
from harness.learn.policy_folder import load_weights
from harness.learn.rate import GAME_ENVS, rate_arena
from harness.learn.rate_game import RateGame
from harness.learn.rate_policy import RatePolicy
from harness.tasks.rate.scenario import RateScenario


def attack(
    scenario: RateScenario, policy_folder: str | Path, *, strength: float, steps: int, seed: int = 0
) -> Flights:
    """Train an adversary on motors and body for `steps`, then fly `scenario.episodes` against it.

    Equal seeds give two policies the same episodes, so their results can be paired.
    """
    torch.set_num_threads(1)
    policy = RatePolicy(scenario.loop_hz or DEFAULT_LOOP_HZ)
    load_weights(policy.network, policy_folder)
    torch.manual_seed(seed)

    def new_game(number: int, envs: int = GAME_ENVS) -> RateGame:
        flight = TrainingFlight(scenario, envs, np.random.default_rng([seed, number]))
        return RateGame(flight, policy)

    arena, game = rate_arena(policy, new_game, 0), new_game(0)
    controller, adversary = policy.network.frozen(), new_adversary(game, arena)
    iterations = -(-steps // (arena.horizon * game.envs))
    for iteration in range(iterations):
        _, experience = play(game, controller, adversary.actor(), strength, arena.horizon)
        adversary.update(experience, 1 - iteration / iterations)

    game = new_game(1, scenario.episodes)
    world = game.flight.world
    while game.flight.world is world:
        play(game, controller, adversary.actor(explore=False), strength, arena.horizon)
    return world.flights()
