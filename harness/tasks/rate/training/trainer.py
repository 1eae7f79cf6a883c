"""The rate task's trainer: a warm start, and then RAEARL or one of its rivals."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from harness.controllers.base import DEFAULT_LOOP_HZ
from harness.core.arrays import Floats
from harness.core.errors import InputError
from harness.learn.adversarial import TrainingSetup, reinforce
from harness.learn.networks import network
from harness.learn.offpolicy.learner import ALGORITHMS
from harness.learn.offpolicy.player import ReplaySettings
from harness.learn.policy_folder import TrainingResult, write_policy
from harness.learn.ppo import PpoSettings
from harness.learn.rollout import Actor, TwoPlayerEnv
from harness.learn.session import TrainingSession
from harness.scenario.draw import draw
from harness.sim.aircraft import hover_throttle
from harness.sim.envelope import envelope
from harness.tasks.rate.loop.world import RateWorld
from harness.tasks.rate.scenario import RateScenario
from harness.tasks.rate.training.activity import ActivityBudget, activity_of_tune
from harness.tasks.rate.training.backprop import REFINING_RATE, PlantGradient, warm_start
from harness.tasks.rate.training.environment import (
    RateEnvironment,
    as_policies_see,
    middle_of_ranges,
)
from harness.tasks.rate.training.features import FeatureEnv, push_hold
from harness.tasks.rate.training.filters import MIX
from harness.tasks.rate.training.policy import AUTHORITY_S, RatePolicy, load_policy
from harness.tasks.rate.training.recipes import BackpropRecipe, RateRecipe, TwoPhaseRecipe

ROLLOUT_ENVS, HORIZON_S = 128, 0.128  # of reinforcement learning
_ACTION_SCALE = 20  # axis commands in calm flight are about 0.05
# A critic sees a tick further every 1 / this updates, and a phase has only some hundreds of them.
_TARGET_RATE = 0.2


def train_by_backprop(session: TrainingSession, recipe: BackpropRecipe) -> TrainingResult:
    return _result(session, _warm_started(session, recipe).env.policy, recipe)


def train_in_two_phases(session: TrainingSession, recipe: TwoPhaseRecipe) -> TrainingResult:
    # Every method has the same warm start, on the scenario's ranges.
    gradient = _warm_started(session, recipe.warm_start)
    policy = gradient.env.policy
    if recipe.warm_start_steps and recipe.steps:
        # Kept, so that what the second phase adds can be measured.
        write_policy(session.folder / "warm_start", _result(session, policy, recipe.warm_start))

    new_env = partial(feature_env, cast(RateScenario, session.scenario), recipe, policy)
    gradient.env = new_env(session.seed("refine"), recipe.envs)

    def refine(opponent: Actor | None, strength: float, decay: float) -> None:
        pushed = 0 if opponent is None else -(-recipe.envs // 4)
        for _ in range(recipe.plant_updates):
            figures = gradient.update(REFINING_RATE * decay, opponent, strength, pushed)
            session.log(gradient.steps, **figures)

    setup = rate_setup(policy, new_env, recipe.learning_rate)
    setup = replace(setup, after_update=refine, keep=gradient.keep)
    reinforce(session, recipe, policy.network, setup, recipe.adversary)
    return _result(session, policy, recipe)


def _warm_started(session: TrainingSession, recipe: BackpropRecipe) -> PlantGradient:
    scenario, seed = cast(RateScenario, session.scenario), session.seed("warm start")
    policy, on_device = first_policy(scenario, recipe.start_from, recipe.adaptive), FeatureEnv
    if recipe.device == "cuda":
        from harness.core.cuda import require_gpu

        require_gpu(torch.cuda.is_available())
        from harness.tasks.rate.training.cuda import CudaFeatureEnv

        on_device = CudaFeatureEnv
    base = RateEnvironment(
        scenario, recipe.envs, seed, varied=True, harsh=policy.network.adaptive, plant=session.plant
    )
    gradient = PlantGradient(on_device(base, policy), activity_budget(scenario, recipe))
    warm_start(session, gradient, recipe)
    return gradient


def activity_budget(scenario: RateScenario, recipe: RateRecipe) -> ActivityBudget:
    per_s = recipe.activity_per_s
    for tune in recipe.references(scenario):
        per_s = per_s or activity_of_tune(scenario, tune)
    return ActivityBudget(recipe.activity_ratio, per_s)


def _result(session: TrainingSession, policy: RatePolicy, recipe: RateRecipe) -> TrainingResult:
    result = TrainingResult(policy.to_onnx(), policy.network.state_dict(), recipe)
    return result.trained_for(envelope(cast(RateScenario, session.scenario)))


def feature_env(
    scenario: RateScenario,
    recipe: TwoPhaseRecipe,
    policy: RatePolicy,
    seed: int,
    envs: int = ROLLOUT_ENVS,
) -> FeatureEnv:
    """An environment with the ranges and the pushes that the recipe's method trains on."""
    base = RateEnvironment(
        scenario,
        envs,
        seed,
        randomise=recipe.method.randomise is not False,
        varied=True,
        target=recipe.adversary.target if recipe.adversary else "both",
        blend=recipe.method.blend,
    )
    return FeatureEnv(base, policy)


def rate_setup(
    policy: RatePolicy,
    new_env: Callable[[int], TwoPlayerEnv],
    learning_rate: float,
    update_rule: str = "ppo",
) -> TrainingSetup:
    hold = push_hold(policy.loop_hz)
    horizon = hold * max(1, round(HORIZON_S * policy.loop_hz / hold))
    own = PpoSettings(learning_rate, discount=0.97, epochs=1, minibatch=4096, exploration=0.002)
    theirs = PpoSettings(3e-3, 3e-3, discount=0.8, gae_lambda=0.8, epochs=3, minibatch=512)
    compress = CompressFeatures(policy.network.sizes())

    def new_network(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(compress, *network(inputs, outputs, hidden=32))

    if update_rule == "ppo":
        return TrainingSetup(new_env, horizon, horizon, own, theirs, new_network)
    rule = replace(ALGORITHMS[update_rule], target_rate=_TARGET_RATE)
    noise = own.exploration * _ACTION_SCALE
    controller = ReplaySettings(
        replace(
            rule,
            squash=False,
            actor_rate=learning_rate,
            discount=own.discount,
            exploration=noise,
            smoothing=noise if rule.smoothing else 0,
            temperature=1e-3,
            entropy_per_action=-2.0,  # that of a Gaussian of about the same noise
        ),
        steps_per_update=256,
        log_std=-3.2,
        critic_only_steps=50_000,
        prepare=compress,
        action_scale=_ACTION_SCALE,
    )
    adversary = ReplaySettings(
        replace(rule, discount=theirs.discount, exploration=0.3, temperature=0.01),
        steps_per_update=64,
        prepare=compress,
    )
    return TrainingSetup(new_env, horizon, horizon, controller, adversary, new_network)


class CompressFeatures(nn.Module):
    """Takes the square root of large features: a flip's are 100 times those of calm flight."""

    sizes: Tensor

    def __init__(self, sizes: Tensor) -> None:
        super().__init__()
        self.register_buffer("sizes", sizes)

    def forward(self, features: Tensor) -> Tensor:
        scaled = features * self.sizes
        return scaled * (scaled.abs() + 1).rsqrt()


def first_policy(
    scenario: RateScenario, start_from: str | None, adaptive: bool = False
) -> RatePolicy:
    """A new policy, or the one to start from, scaled to this aircraft's authority."""
    loop_hz = scenario.loop_hz or DEFAULT_LOOP_HZ
    policy = load_policy(start_from, loop_hz) if start_from else RatePolicy(loop_hz, adaptive)
    if policy.estimator is not None:
        return policy  # which finds the authority for itself
    if start_from:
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
