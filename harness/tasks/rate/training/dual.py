"""The dual policy for rate tracking: two networks on one bank of filters, and its trainer.

The filters remember the blended commands, so either network can take over at any tick.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import onnx
import torch
from torch import Tensor, nn

from harness.learn.adversarial import Player, curriculum_share, reinforce
from harness.learn.dual.blend import EXTRA_OUTPUTS, Blend
from harness.learn.dual.detector import Detector
from harness.learn.dual.disturbances import DisturbanceProfile, RandomPushes
from harness.learn.dual.trainer import new_blend, train_detector_and_gate
from harness.learn.policy_folder import TrainingResult, load_weights
from harness.learn.recipes import Adversaries
from harness.learn.rollout import Actor, TwoPlayerEnv
from harness.learn.session import TrainingSession
from harness.scenario.load import changed
from harness.sim.envelope import envelope
from harness.tasks.rate.scenario import RateScenario
from harness.tasks.rate.training.activity import FixedActivityPrice
from harness.tasks.rate.training.backprop import (
    FIRST_STRICTNESS,
    REFINING_RATE,
    WARM_UP_UPDATES,
    PlantGradient,
    warm_start,
)
from harness.tasks.rate.training.filters import FEATURES, FEEDBACK_PROBES, STATE
from harness.tasks.rate.training.policy import (
    GainNetwork,
    RatePolicy,
    mix,
    next_state,
    probe,
    rate_graph,
)
from harness.tasks.rate.training.recipes import WARM_START_RATE, RateDualRecipe
from harness.tasks.rate.training.trainer import (
    CompressFeatures,
    activity_budget,
    adapt_authority,
    feature_env,
    first_policy,
    rate_setup,
)

PERIOD_S, GUST_S, FLIGHT_S = 1.5, (0.008, 0.15), 4.0  # of the disturbances


def train_dual(session: TrainingSession, recipe: RateDualRecipe) -> TrainingResult:
    # The scenario's own push is the test. Training is calm but for its adversaries.
    scenario = cast(RateScenario, changed(session.scenario, {"faults.push.torque_nm": 0}))
    nominal, robust, blend, loaded = first_networks(scenario, recipe)
    new_env, budget = partial(feature_env, scenario, recipe), recipe.adversary.max_strength
    profile = random_disturbances(partial(new_env, nominal), nominal.loop_hz, budget)

    env = new_env(nominal, session.seed("nominal", "gradient"), recipe.envs)
    calm = PlantGradient(env, activity_budget(scenario, recipe))
    warm_start(session, calm, recipe.warm_start)
    player, _ = _reinforce(session, recipe, "nominal", calm, profile, None)

    if not loaded:
        robust.load_state_dict(nominal.state_dict())
    env = new_env(robust, session.seed("robust", "gradient"), recipe.envs)
    # Steps in calm air are the nominal policy's to fly.
    pushed = PlantGradient(env, FixedActivityPrice(1), FIRST_STRICTNESS)
    _share_feedback_probes(nominal.network, pushed)
    _robust_warm_start(session, pushed, profile, recipe.dual.robust_steps)
    ensemble = recipe.adversary if budget else None
    _, adversaries = _reinforce(session, recipe, "robust", pushed, profile, ensemble, player)

    profile = replace(profile, adversaries=adversaries)
    facts = train_detector_and_gate(session, frozen(blend), profile, recipe.dual)
    result = TrainingResult(to_onnx(blend, nominal), blend.state_dict(), recipe, facts)
    return result.trained_for(envelope(scenario))


def random_disturbances(
    new_env: Callable[[int], TwoPlayerEnv], loop_hz: float, budget: float
) -> DisturbanceProfile:
    """Random pushes, with no adversary yet."""
    period, shortest, longest, flight = (
        max(1, round(seconds * loop_hz)) for seconds in (PERIOD_S, *GUST_S, FLIGHT_S)
    )
    return DisturbanceProfile(new_env, [], budget, period, (shortest, longest), flight)


def first_networks(
    scenario: RateScenario, recipe: RateDualRecipe
) -> tuple[RatePolicy, RatePolicy, Blend, bool]:
    """The nominal and robust policies, their blend, and whether `start_from` filled all of it."""
    nominal = first_policy(scenario, None)
    robust = copy.deepcopy(nominal)
    detector = Detector(FEATURES, recipe.dual.window, CompressFeatures(nominal.network.sizes()))
    blend, loaded = new_blend(nominal.network, robust.network, detector, recipe)
    if loaded:
        for policy in (nominal, robust):
            adapt_authority(policy, scenario)
    elif recipe.start_from:
        load_weights(nominal.network, recipe.start_from)
        adapt_authority(nominal, scenario)
    return nominal, robust, blend, loaded


def _share_feedback_probes(nominal: GainNetwork, robust: PlantGradient) -> None:
    """The probes that feed back into the filters stay the nominal network's: there is one state."""
    probes = robust.network.probe

    def restore(*_: object) -> None:
        probes.data[:, :FEEDBACK_PROBES] = nominal.probe.data[:, :FEEDBACK_PROBES]

    restore()
    free = torch.arange(probes.shape[1]) >= FEEDBACK_PROBES
    probes.register_hook(lambda gradient: gradient * free)
    # This optimiser mixes the columns, and so moves even those that have no gradient.
    robust.optimiser.register_step_post_hook(restore)


def _robust_warm_start(
    session: TrainingSession, gradient: PlantGradient, profile: DisturbanceProfile, steps: int
) -> None:
    """Back-propagation under random pushes that grow."""
    pushes = RandomPushes(profile, gradient.env, session.seed("gusts"))
    updates = steps // gradient.steps
    for update in session.phase("robust warm start", updates, gradient.keep | {"pushes": pushes}):
        strength = profile.budget * curriculum_share(update, updates)
        rate = WARM_START_RATE * min((update + 1) / WARM_UP_UPDATES, 1 - update / updates)
        figures = gradient.update(rate, pushes, strength, gradient.env.envs)
        session.log(gradient.steps, budget=strength, **figures)


def _reinforce(
    session: TrainingSession,
    recipe: RateDualRecipe,
    phase: str,
    gradient: PlantGradient,
    profile: DisturbanceProfile,
    ensemble: Adversaries | None,
    after: Player | None = None,
) -> tuple[Player, list[Actor]]:
    """The chosen algorithm, with `plant_updates` of back-propagation after each of its updates."""
    env = gradient.env

    def refine(opponent: Actor | None, strength: float, decay: float) -> None:
        pushes = None
        if opponent is not None:
            with_opponent = replace(profile, adversaries=[opponent])
            pushes = RandomPushes(with_opponent, env, int(torch.randint(2**31, ())))
        for _ in range(recipe.plant_updates):
            figures = gradient.update(REFINING_RATE * decay, pushes, strength, env.envs)
            session.log(gradient.steps, **figures)

    setup = rate_setup(env.policy, profile.new_env, recipe.learning_rate, recipe.update_rule)
    setup = replace(setup, after_update=refine, keep=gradient.keep)
    return reinforce(session, recipe, gradient.network, setup, ensemble, phase=phase, after=after)


def frozen(blend: Blend) -> Blend:
    nominal, robust = (cast(GainNetwork, each).frozen() for each in (blend.nominal, blend.robust))
    return Blend(nominal, robust, blend.detector, blend.gate)


class _DualPolicy(nn.Module):
    """Its state is that of the filters, and then the detector's memory."""

    def __init__(self, blend: Blend, nominal: RatePolicy) -> None:
        super().__init__()
        self.blend, self.filters = frozen(blend), nominal.filters
        self.feedback = nominal.network.weights().probe[:, :FEEDBACK_PROBES].detach().clone()

    def forward(
        self, setpoint_dps: Tensor, gyro_dps: Tensor, throttle: Tensor, state: Tensor
    ) -> tuple[Tensor, ...]:
        features = self.filters(state[:, :STATE], setpoint_dps, gyro_dps, throttle)
        axes, memory, *extras = self.blend(features, state[:, STATE:])
        motors = mix(axes, throttle)
        filters = next_state(features, motors, probe(features, self.feedback))
        return motors, torch.cat([filters, memory], 1), *extras


def to_onnx(blend: Blend, nominal: RatePolicy) -> onnx.ModelProto:
    """`nominal` holds `blend.nominal`, and the filters."""
    state_size = STATE + blend.detector.memory_size
    return rate_graph(_DualPolicy(blend, nominal), state_size, nominal.loop_hz, EXTRA_OUTPUTS)
