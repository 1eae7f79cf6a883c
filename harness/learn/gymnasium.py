"""Trainers for `task: gymnasium`: PPO with its adversaries, and the off-policy algorithms."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

from torch import nn

from harness.learn.adversarial import (
    METHODS,
    PHASE,
    Arena,
    train_against_adversaries,
    with_adversaries,
)
from harness.learn.cotraining import Contest, OffPolicy, cotrain
from harness.learn.game import Game
from harness.learn.gymnasium_game import GymnasiumGame, Memoryless, policy_graph
from harness.learn.networks import network
from harness.learn.policy_folder import Trained, load_weights
from harness.learn.ppo import PpoSettings
from harness.learn.session import Session
from harness.scenario.training import TrainSettings
from harness.tasks.gymnasium.scenario import GymnasiumScenario

HORIZON, EVALUATION_STEPS = 128, 64
RANDOM_STEPS = 2000  # off-policy: uniform actions fill the replay first
OFF_POLICY_ENVS, OFF_POLICY_HORIZON = 4, 32


def train(session: Session) -> Trained:
    scenario = cast(GymnasiumScenario, session.scenario)
    method = METHODS[session.settings.algorithm]
    settings = with_adversaries(
        session.settings.filled(steps=1_000_000, envs=16, learning_rate=1e-3),
        count=3,
        target="body" if scenario.pushed_bodies else "motors",
        return_share=0.9,
        # Survival keeps the error small, and a short run updates each adversary only a few times.
        kp=2.0,
        ki=1.0,
    )

    def new_game(seed: int, envs: int = settings.envs or 1) -> GymnasiumGame:
        return GymnasiumGame(
            scenario,
            envs,
            seed,
            target=settings.adversary.target,
            blend=method.blend,
            randomise=bool(method.randomise),
        )

    sample = new_game(0, envs=1)
    actor = _actor(sample, settings)
    train_against_adversaries(session, settings, actor, _arena(new_game, settings))
    graph = policy_graph(Memoryless(actor), sample)
    return Trained(graph, actor.state_dict(), settings, {"env": scenario.env})


def train_off_policy(session: Session) -> Trained:
    """DDPG, TD3 or SAC, without an adversary."""
    scenario = cast(GymnasiumScenario, session.scenario)
    settings = session.settings.filled(steps=100_000, envs=OFF_POLICY_ENVS, learning_rate=1e-3)
    contest = contest_for(scenario, settings, settings.algorithm)
    game = GymnasiumGame(scenario, 1, 0)
    actor = _actor(game, settings)
    cotrain(session, PHASE, actor, contest, settings.steps or 0)
    graph = policy_graph(Memoryless(nn.Sequential(actor, nn.Tanh())), game)
    return Trained(graph, actor.state_dict(), settings, {"env": scenario.env})


def contest_for(scenario: GymnasiumScenario, settings: TrainSettings, algorithm: str) -> Contest:
    new_game = partial(
        GymnasiumGame, scenario, settings.envs or 1, target=settings.adversary.target
    )
    arena = _arena(new_game, settings)
    off_policy = OffPolicy(
        {"actor_rate": settings.learning_rate or 0},
        steps_per_update=2,
        patience=RANDOM_STEPS,
        random_start=not settings.start_from,
    )
    return Contest(
        arena if algorithm == "ppo" else replace(arena, horizon=OFF_POLICY_HORIZON),
        algorithm,
        off_policy,
        replace(off_policy, steps_per_update=8, random_start=True),
    )


def _arena(new_game: Callable[[int], Game], settings: TrainSettings) -> Arena:
    ppo = PpoSettings(learning_rate=settings.learning_rate or 0, epochs=8, minibatch=512)
    return Arena(new_game, HORIZON, EVALUATION_STEPS, ppo, replace(ppo, epochs=4))


def _actor(game: GymnasiumGame, settings: TrainSettings) -> nn.Sequential:
    actor = network(game.observation_size, game.action_size)
    if settings.start_from:
        load_weights(actor, settings.start_from)
    return actor
