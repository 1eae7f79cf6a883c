"""The dual policy for rate tracking: two networks on one bank of filters, and its trainer.

The filters remember the blended commands, so either network can take over at any tick.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import onnx
import torch
from torch import Tensor, nn

from harness.envs.rate_flight import ACTIVITY_COST_DPS, TrainingFlight
from harness.learn import policy_folder
from harness.learn.cotraining import CURRICULUM, Contest, OffPolicy, Side, cotrain
from harness.learn.dual.blend import EXTRA_OUTPUTS, Blend
from harness.learn.dual.detector import Detector
from harness.learn.dual.recipe import (
    algorithm_of,
    new_blend,
    teach_detector_and_gate,
    with_dual_defaults,
)
from harness.learn.dual.weather import Climate, Pushes
from harness.learn.game import Actor, Game
from harness.learn.policy_folder import Trained
from harness.learn.rate import (
    FINE_TUNING_RATE,
    GAME_ENVS,
    REFINING_RATE,
    WARM_START_RATE,
    Compress,
    adapt_authority,
    first_policy,
    rate_arena,
    rate_defaults,
)
from harness.learn.rate_filters import FEATURES, MOODS, STATE
from harness.learn.rate_game import RateGame
from harness.learn.rate_policy import Folded, Network, RatePolicy, mix, next_state, probe
from harness.learn.session import Session
from harness.learn.warm_start import ActivityBudget, PlantGradient, warm_start
from harness.scenario.load import changed
from harness.scenario.training import TrainSettings
from harness.tasks.rate.scenario import RateScenario

SPELL_S, GUST_S, FLIGHT_S = 1.5, (0.008, 0.15), 4.0
_ACTION_SCALE = 20  # axis commands in calm flight are about 0.05
# A critic sees a tick further every 1 / this updates, and a stage has only some hundreds of them.
_TARGET_RATE = 0.2


class _FixedPrice(ActivityBudget):
    """Motor activity at its price in the game's reward. A calm flight's budget would not hold."""

    def prices(self, flight: TrainingFlight) -> Tensor:
        self.recent(flight)
        return self.log_price.fill_(math.log(ACTIVITY_COST_DPS)).exp()


def train(session: Session) -> Trained:
    # The scenario's own push is the test. Training is calm but for its adversaries.
    scenario = cast(RateScenario, changed(session.scenario, {"faults.push.torque_nm": 0}))
    warm_start_steps = 0 if session.settings.start_from else 8_000_000
    settings = with_dual_defaults(
        rate_defaults(session.settings.filled(steps=400_000, warm_start_steps=warm_start_steps)),
        "both",
        robust_steps=4_000_000,
        logged_steps=1_200_000,
        detector_updates=1200,
        gate_generations=2,
    )
    assert settings.dual is not None
    nominal, robust, blend, begun = first_networks(scenario, settings)

    def new_game(policy: RatePolicy, seed: int, envs: int = GAME_ENVS) -> RateGame:
        flight = TrainingFlight(scenario, envs, seed, varied=True)
        return RateGame(flight, policy, settings.adversary.target)

    def gradient_of(name: str, policy: RatePolicy) -> PlantGradient:
        game = new_game(policy, session.seed(name, "gradient"), settings.envs or 1)
        return PlantGradient(game, settings.activity_ratio or 1)

    budget = settings.adversary.max_strength or 0
    climate = climate_of(partial(new_game, nominal), nominal.loop_hz, budget)
    calm = gradient_of("nominal", nominal)
    rate = FINE_TUNING_RATE if settings.start_from else WARM_START_RATE
    warm_start(session, calm, settings.warm_start_steps or 0, rate)
    side, _ = _reinforce(session, "nominal", calm, replace(climate, budget=0), settings)

    if not begun:
        robust.load_state_dict(nominal.state_dict())
    pushed = gradient_of("robust", robust)
    pushed.budget = _FixedPrice(1)
    _share_moods(nominal.network, pushed)
    _harden(session, pushed, climate, settings.dual.robust_steps or 0)
    _, rivals = _reinforce(session, "robust", pushed, climate, settings, side)

    flown = folded(blend)
    facts = teach_detector_and_gate(session, flown, replace(climate, adversaries=rivals), settings)
    return Trained(to_onnx(blend, nominal), blend.state_dict(), settings, dict(facts))


def climate_of(new_game: Callable[[int], Game], loop_hz: float, budget: float) -> Climate:
    """Random pushes, with no adversary yet."""
    spell, shortest, longest, flight = (
        max(1, round(seconds * loop_hz)) for seconds in (SPELL_S, *GUST_S, FLIGHT_S)
    )
    return Climate(new_game, [], budget, spell, (shortest, longest), flight)


def first_networks(
    scenario: RateScenario, settings: TrainSettings
) -> tuple[RatePolicy, RatePolicy, Blend, bool]:
    assert settings.dual is not None and settings.dual.window is not None
    nominal = first_policy(scenario, settings.model_copy(update={"start_from": None}))
    robust = copy.deepcopy(nominal)
    detector = Detector(FEATURES, settings.dual.window, Compress(nominal.network.sizes()))
    blend, begun = new_blend(nominal.network, robust.network, detector, settings)
    if begun:
        for policy in (nominal, robust):
            adapt_authority(policy, scenario)
    elif settings.start_from:
        nominal.load_state_dict(first_policy(scenario, settings).state_dict())
    return nominal, robust, blend, begun


def _share_moods(nominal: Network, robust: PlantGradient) -> None:
    """The probes that feed back into the filters stay the nominal network's: there is one state."""
    probes = robust.network.probe

    def restore(*_: object) -> None:
        probes.data[:, :MOODS] = nominal.probe.data[:, :MOODS]

    restore()
    free = torch.arange(probes.shape[1]) >= MOODS
    probes.register_hook(lambda gradient: gradient * free)
    # This optimiser mixes the columns, and so moves even those that have no gradient.
    robust.optimiser.register_step_post_hook(restore)


def _harden(session: Session, gradient: PlantGradient, climate: Climate, steps: int) -> None:
    """The robust policy's warm start: back-propagation under random pushes that grow."""
    pushes, updates = Pushes(climate, gradient.game, session.seed("gusts")), steps // gradient.steps
    for update in session.phase("robust warm start", updates, gradient.keep | {"pushes": pushes}):
        strength = climate.budget * min((update + 1) / (CURRICULUM * updates), 1)
        rate = WARM_START_RATE * min((update + 1) / 20, 1 - update / updates)
        figures = gradient.update(rate, pushes, strength, gradient.game.envs)
        session.log(gradient.steps, budget=strength, **figures)


def _reinforce(
    session: Session,
    phase: str,
    gradient: PlantGradient,
    climate: Climate,
    settings: TrainSettings,
    after: Side | None = None,
) -> tuple[Side, list[Actor]]:
    """The chosen algorithm, with `plant_updates` of back-propagation after each of its updates."""
    policy, rate = gradient.game.policy, settings.learning_rate or 0

    def refine(opponent: Actor | None, strength: float, pace: float) -> None:
        pushes = None
        if opponent is not None:
            met = replace(climate, adversaries=[opponent])
            pushes = Pushes(met, gradient.game, int(torch.randint(2**31, ())))
        for _update in range(settings.plant_updates or 0):
            figures = gradient.update(REFINING_RATE * pace, pushes, strength, gradient.game.envs)
            session.log(gradient.steps, **figures)

    arena = replace(rate_arena(policy, climate.new_game, rate), refine=refine, keep=gradient.keep)
    compress = Compress(policy.network.sizes())
    noise = arena.controller.exploration * _ACTION_SCALE
    controller = OffPolicy(
        {
            "squash": False,
            "actor_rate": rate,
            "discount": arena.controller.discount,
            "target_rate": _TARGET_RATE,
            "exploration": noise,
            "smoothing": noise if algorithm_of(settings) == "td3" else 0,
            "temperature": 1e-3,
            "entropy_per_action": -2.0,  # that of a Gaussian of about the same noise
        },
        steps_per_update=256,
        log_std=-3.2,
        patience=50_000,
        prepare=compress,
        action_scale=_ACTION_SCALE,
    )
    adversary = OffPolicy(
        {
            "discount": arena.adversary.discount,
            "target_rate": _TARGET_RATE,
            "exploration": 0.3,
            "temperature": 0.01,
        },
        steps_per_update=64,
        prepare=compress,
    )
    return cotrain(
        session,
        phase,
        policy.network,
        Contest(arena, algorithm_of(settings), controller, adversary),
        settings.steps or 0,
        adversaries=(settings.adversary.count or 1) if climate.budget else 0,
        budget=climate.budget,
        after=after,
    )


def folded(blend: Blend) -> Blend:
    nominal, robust = (Folded(cast(Network, each)) for each in (blend.nominal, blend.robust))
    return Blend(nominal, robust, blend.detector, blend.gate)


class _Policy(nn.Module):
    """Its state is that of the filters, and then the detector's memory."""

    def __init__(self, blend: Blend, nominal: RatePolicy) -> None:
        super().__init__()
        self.blend, self.filters = folded(blend), nominal.filters
        self.moods = nominal.network.weights().probe[:, :MOODS].detach().clone()

    def forward(
        self, setpoint_dps: Tensor, gyro_dps: Tensor, throttle: Tensor, state: Tensor
    ) -> tuple[Tensor, ...]:
        features = self.filters(state[:, :STATE], setpoint_dps, gyro_dps, throttle)
        axes, memory, *extras = self.blend(features, state[:, STATE:])
        motors = mix(axes, throttle)
        filters = next_state(features, motors, probe(features, self.moods))
        return motors, torch.cat([filters, memory], 1), *extras


def to_onnx(blend: Blend, nominal: RatePolicy) -> onnx.ModelProto:
    """`nominal` holds `blend.nominal`, and the filters."""
    return policy_folder.to_onnx(
        _Policy(blend, nominal),
        {
            "setpoint_dps": 3,
            "gyro_dps": 3,
            "throttle": 1,
            "state": STATE + blend.detector.memory_size,
        },
        ["motors", "next_state", *EXTRA_OUTPUTS],
        task="rate_tracking",
        loop_hz=nominal.loop_hz,
    )
