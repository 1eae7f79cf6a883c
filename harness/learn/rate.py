"""The rate task's trainer: a warm start, and then RAEARL or one of its rivals."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from harness.controllers.build import DEFAULT_LOOP_HZ
from harness.core.arrays import Floats
from harness.core.errors import InputError
from harness.envs.rate_flight import TrainingFlight, as_policies_see, middle_of_ranges
from harness.learn.adversarial import METHODS, Arena, train_against_adversaries, with_adversaries
from harness.learn.game import Actor, Game
from harness.learn.networks import network
from harness.learn.policy_folder import Trained, load_weights, write_policy
from harness.learn.ppo import PpoSettings
from harness.learn.rate_filters import MIX
from harness.learn.rate_game import RateGame, push_hold
from harness.learn.rate_policy import AUTHORITY_S, RatePolicy
from harness.learn.session import Session
from harness.learn.warm_start import PlantGradient, warm_start
from harness.scenario.draw import draw
from harness.scenario.training import TrainSettings
from harness.sim.aircraft import hover_throttle
from harness.tasks.rate.loop.world import RateWorld
from harness.tasks.rate.scenario import RateScenario

WARM_START_STEPS, STEPS = 40_000_000, 1_500_000
WARM_START_RATE, REFINING_RATE = 1e-2, 1e-3
FINE_TUNING_RATE = 1.5e-3
RIG_STEPS, RIG_RATE = 50_000, 1e-4  # one aircraft's gradient is noisy
ENVS, ACTIVITY_RATIO = 256, 0.8
GAME_ENVS, HORIZON_S = 128, 0.128


def train(session: Session) -> Trained:
    scenario = cast(RateScenario, session.scenario)
    method = METHODS[session.settings.algorithm]
    settings = with_adversaries(rate_defaults(session.settings), count=2, return_share=0.5)
    if settings.device == "cuda" and not settings.warm_start_steps:
        raise InputError(
            "--device cuda is for the warm start, and this recipe has none; "
            "give warm_start_steps, or use --algorithm backprop"
        )
    policy = first_policy(scenario, settings)

    def new_game(seed: int, envs: int = GAME_ENVS, randomise: bool = True) -> RateGame:
        flight = TrainingFlight(scenario, envs, seed, randomise=randomise, varied=True)
        return RateGame(flight, policy, settings.adversary.target, method.blend)

    # Every method has the same warm start, on the scenario's ranges.
    envs, ratio = settings.envs or 1, settings.activity_ratio or 1
    flight = TrainingFlight(scenario, envs, session.seed("warm start"), varied=True)
    gradient = PlantGradient(_game_on(settings.device, flight, policy), ratio)
    rate = FINE_TUNING_RATE if settings.start_from else WARM_START_RATE
    warm_start(session, gradient, settings.warm_start_steps or 0, rate)

    if settings.warm_start_steps and settings.steps:
        # Kept, so that what the second phase adds can be measured.
        alone = TrainSettings(algorithm="backprop", seed=settings.seed)
        alone = alone.filled(steps=settings.warm_start_steps, envs=envs, activity_ratio=ratio)
        write_policy(session.folder / "warm_start", _trained(policy, alone))

    randomise = method.randomise is not False
    gradient.game = new_game(session.seed("refine"), envs, randomise)

    def refine(opponent: Actor | None, strength: float, pace: float) -> None:
        for _update in range(settings.plant_updates or 0):
            pushed = 0 if opponent is None else -(-envs // 4)
            figures = gradient.update(REFINING_RATE * pace, opponent, strength, pushed)
            session.log(gradient.steps, **figures)

    arena = rate_arena(policy, partial(new_game, randomise=randomise), settings.learning_rate or 0)
    arena = replace(arena, refine=refine, keep=gradient.keep)
    train_against_adversaries(session, settings, policy.network, arena)
    return _trained(policy, settings)


def train_by_backprop(session: Session) -> Trained:
    """The warm start alone. On another simulator, that one flies and this one's model explains."""
    scenario, given = cast(RateScenario, session.scenario), session.settings
    if session.plant is not None:
        if given.device == "cuda":
            raise InputError("--device cuda is for the built-in simulator, not another rig")
        if (given.envs or 1) > 1:
            raise InputError("this rig flies one aircraft at a time, so `envs` must be 1")
        given = given.filled(envs=1, steps=RIG_STEPS, learning_rate=RIG_RATE)
    settings = given.filled(
        steps=WARM_START_STEPS // 10 if given.start_from else WARM_START_STEPS,
        envs=ENVS,
        learning_rate=FINE_TUNING_RATE if given.start_from else WARM_START_RATE,
        activity_ratio=ACTIVITY_RATIO,
    )
    policy = first_policy(scenario, settings)
    seed = session.seed("warm start")
    flight = TrainingFlight(scenario, settings.envs or 1, seed, varied=True, plant=session.plant)
    gradient = PlantGradient(
        _game_on(settings.device, flight, policy), settings.activity_ratio or 1
    )
    warm_start(session, gradient, settings.steps or 0, settings.learning_rate or 0)
    return _trained(policy, settings)


def _game_on(device: str | None, flight: TrainingFlight, policy: RatePolicy) -> RateGame:
    if device != "cuda":
        return RateGame(flight, policy)
    from harness.core.cuda import require_gpu

    require_gpu(torch.cuda.is_available())
    from harness.learn.rate_cuda import CudaRateGame

    return CudaRateGame(flight, policy)


def _trained(policy: RatePolicy, settings: TrainSettings) -> Trained:
    return Trained(policy.to_onnx(), policy.network.state_dict(), settings)


def rate_defaults(settings: TrainSettings) -> TrainSettings:
    return settings.filled(
        warm_start_steps=0 if settings.start_from else WARM_START_STEPS,
        steps=STEPS,
        envs=ENVS,
        learning_rate=1e-5,
        activity_ratio=ACTIVITY_RATIO,
        plant_updates=4,
    )


def rate_arena(policy: RatePolicy, new_game: Callable[[int], Game], learning_rate: float) -> Arena:
    hold = push_hold(policy.loop_hz)
    horizon = hold * max(1, round(HORIZON_S * policy.loop_hz / hold))
    return Arena(
        new_game,
        horizon,
        horizon,
        PpoSettings(learning_rate, discount=0.97, epochs=1, minibatch=4096, exploration=0.002),
        PpoSettings(3e-3, 3e-3, discount=0.8, gae_lambda=0.8, epochs=3, minibatch=512),
        lambda inputs, outputs: nn.Sequential(
            Compress(policy.network.sizes()), *network(inputs, outputs, hidden=32)
        ),
    )


class Compress(nn.Module):
    """A flip's features are a hundred times those of calm flight."""

    sizes: Tensor

    def __init__(self, sizes: Tensor) -> None:
        super().__init__()
        self.register_buffer("sizes", sizes)

    def forward(self, features: Tensor) -> Tensor:
        scaled = features * self.sizes
        return scaled * (scaled.abs() + 1).rsqrt()


def first_policy(scenario: RateScenario, settings: TrainSettings) -> RatePolicy:
    """A new policy, or the one to start from, scaled to this aircraft's authority."""
    policy = RatePolicy(scenario.loop_hz or DEFAULT_LOOP_HZ)
    if settings.start_from:
        load_weights(policy.network, settings.start_from)
        adapt_authority(policy, scenario)
    else:
        policy.network.authority_dps.copy_(torch.from_numpy(authority_dps(scenario)))
    return policy


def adapt_authority(policy: RatePolicy, scenario: RateScenario) -> None:
    """On much the same aircraft, training starts from exactly the policy that was given."""
    measured = torch.from_numpy(authority_dps(scenario)).float()
    if (measured / policy.network.authority_dps).log().abs().max() >= 0.4:
        policy.network.authority_dps.copy_(measured)


def authority_dps(scenario: RateScenario) -> Floats:
    """The rate on each axis after `AUTHORITY_S`, per unit of a small command, at hover."""
    nudge = 0.02
    prompt = {"latency_ms": 0, "airframe.rotor.delay_ms": 0}
    overrides = middle_of_ranges(scenario) | prompt
    # Six copies of one episode: each axis nudged each way, so that all else cancels.
    episodes = draw(as_policies_see(scenario), np.zeros(6), training=True, overrides=overrides)
    world = RateWorld(episodes, DEFAULT_LOOP_HZ)
    hover = hover_throttle(episodes).clip(0.1, 0.9)[:, None] * np.ones(4)
    for _ in range(300):
        world.step(hover)
    for _ in range(round(AUTHORITY_S * DEFAULT_LOOP_HZ)):
        world.step(hover + nudge * np.concatenate([MIX, -MIX]))
    authority = np.diagonal(world.rate_dps[:3] - world.rate_dps[3:]) / (2 * nudge)
    if not (authority > 1).all():
        raise InputError(f"{scenario.name}: the motors cannot turn this aircraft on every axis")
    return np.array(authority, np.float64)
