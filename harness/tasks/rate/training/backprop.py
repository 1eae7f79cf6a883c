"""Back-propagation of tracking error and motor activity through the simulator."""

import math
from collections.abc import Callable
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor, nn

from harness.core.arrays import Floats
from harness.learn.checkpoint import Stateful
from harness.learn.optimisers import set_learning_rate
from harness.learn.rollout import Actor
from harness.learn.session import TrainingSession
from harness.learn.soap import Soap
from harness.tasks.rate.training.activity import ActivityBudget
from harness.tasks.rate.training.exercises import WINDOW_S, Exercise
from harness.tasks.rate.training.features import (
    GRADIENT_LIMIT,
    BeforeTick,
    FeatureEnv,
    FeatureEnvState,
    Flown,
)
from harness.tasks.rate.training.filters import FEATURES, ROTORS, STATE
from harness.tasks.rate.training.handling import (
    LoopModel,
    margin_shortfall,
    overshoot_excess,
    unasked_lift,
    undershoot_excess,
)
from harness.tasks.rate.training.policy import FoldedWeights, linear_gains
from harness.tasks.rate.training.recipes import BackpropRecipe
from harness.tasks.rate.training.recovery import lost_states, shortfall

SMOOTH_DPS, SMOOTH_ACTIVITY = 0.1, 0.3  # below these, an absolute value is rounded off
WARM_UP_UPDATES = 20
REFINING_RATE = 1e-3  # between the updates of reinforcement learning
# Each in typical errors, for a shortfall of 1: a full scale of command, a whole margin or step.
RECOVERY_COST, MARGIN_COST, EXERCISE_MARGIN_COST, OVERSHOOT_COST = 1, 0.7, 4, 170
# Up to these a cost grows as a square, since the rules are about the worst aircraft and step.
GRAVE_MARGIN_SHORTFALL, GRAVE_OVERSHOOT = 0.4, 0.14
GRAVE_MARGIN_WEIGHT = 10
LIFT_COST, UNDERSHOOT_COST = 30, 12
AT_REST = 0.3  # a jump that begins with more than this share of it as error is no step from rest
# The whole cost of overshoot would keep a new policy from learning to track. So it starts at this
# share, and rises between these shares of the training.
FIRST_STRICTNESS, STRICTER_BETWEEN = 0.12, (0.35, 0.7)
SAMPLES = 6  # of the gains in a window
FULL_WEIGHT_DPS = 1.2  # a larger error after a jump counts for less, or the rise would decide all
HOVER_WEIGHT = 0.3
LINEAR_DPS = 100  # with a larger error the motors saturate, and margins mean little
FORGETTING_SHARE = 0.01  # of the exercises, whose estimator starts again in each window


def _huber(excess: Tensor, grave: float) -> Tensor:
    """A cost whose slope rises from 0 to 1 as `excess` reaches `grave`."""
    return nn.functional.smooth_l1_loss(
        excess, torch.zeros_like(excess), reduction="none", beta=grave
    )


class _Flights(TypedDict):
    env: FeatureEnvState
    recent: Floats
    usual_error_dps: Tensor
    step_dps: Tensor


class PlantGradient:
    """Improves an environment's policy, one window of flight at a time."""

    def __init__(self, env: FeatureEnv, budget: ActivityBudget, strictness: float = 1) -> None:
        self.env = env
        self.strictness = strictness  # the share of the costs of steps that is charged
        self.network = env.policy.network
        self.budget = budget
        self.optimiser = Soap(self.network.parameters())
        self.ticks = max(2, round(WINDOW_S * env.base.loop_hz))
        self.steps = self.ticks * env.envs  # of one update
        self._usual_error_dps = torch.ones(env.envs)  # of each episode, so far
        self._step_dps = torch.zeros(env.envs, 3)  # the last step of each stick
        self._loops: LoopModel | None = None

    @property
    def keep(self) -> dict[str, Stateful]:
        """What a checkpoint holds."""
        return {
            "network": self.network,
            "budget": self.budget,
            "soap": self.optimiser,
            "flights": self,
        }

    def state_dict(self) -> _Flights:
        return _Flights(
            env=self.env.state_dict(),
            recent=self.budget.recent(self.env.base),
            usual_error_dps=self._usual_error_dps,
            step_dps=self._step_dps,
        )

    def load_state_dict(self, state: _Flights) -> None:
        self.env.load_state_dict(state["env"])
        self.budget.recent(self.env.base)[:] = state["recent"]
        self._usual_error_dps.copy_(state["usual_error_dps"])
        self._step_dps.copy_(state["step_dps"])

    def update(
        self,
        learning_rate: float,
        pusher: Actor | None = None,
        strength: float = 0,
        pushed: int = 0,
    ) -> dict[str, float]:
        """`pusher` acts on the last `pushed` episodes. Returns figures of the others."""
        env, strictness = self.env, self.strictness
        env.gradient_limit = strictness * GRADIENT_LIMIT
        if env.base.steps_left < self.ticks:
            env.restart()
        weights, first = self.network.weights(), env.base.steps_flown == 0
        if first:
            self._usual_error_dps.fill_(float(self._usual_error_dps.median()))
            self._step_dps.zero_()
        jumps = len(env.base.exercises)
        env.state[:jumps, STATE:][torch.rand(jumps) < FORGETTING_SHARE] = 0
        last_motors, throttle = env.motors.cpu().clone(), env.throttle.cpu().clone()
        first_error_dps = torch.tensor(env.base.world.error_dps[:jumps])
        seen: list[Tensor] = []
        flown = env.fly(self.ticks, weights, self._before_tick(seen, pusher, strength, pushed))
        if not flown.error_dps[-1].isfinite().all():
            env.restart()  # an aircraft spun up beyond what the simulator can integrate
            return {}
        # There was no command before the first.
        before = flown.motors[:1].detach() if first else last_motors[None]
        activity = flown.motors.diff(dim=0, prepend=before) * env.base.loop_hz
        errors = (flown.error_dps.square() + SMOOTH_DPS**2).sqrt().mean(0).mean(1)
        activities = (activity.square() + SMOOTH_ACTIVITY**2).sqrt().mean(0).mean(1)
        step_dps = self._steps(flown, first_error_dps)
        undershoot = undershoot_excess(flown.error_dps[:, :jumps], step_dps)
        overshoot = overshoot_excess(flown.error_dps[:, :jumps], step_dps)
        margins = self._margin_shortfall(torch.stack(seen), weights, flown)
        margin_costs = margins + GRAVE_MARGIN_WEIGHT * _huber(margins, GRAVE_MARGIN_SHORTFALL)
        lift = unasked_lift(flown.motors, throttle.maximum(env.throttle.cpu())[:, 0])
        recovery = shortfall(*lost_states(env.policy.filters, seen[-1]), weights)
        loss = (
            self._weighted(errors, self.budget.prices(env.base) * activities).sum()
            + MARGIN_COST * margin_costs[jumps:].sum()
            + EXERCISE_MARGIN_COST * margin_costs[:jumps].sum()
            + LIFT_COST * lift.sum()
            # Of logarithms, because a wrong gain times a huge error would swamp all else.
            + strictness * OVERSHOOT_COST * _huber(overshoot.log1p(), GRAVE_OVERSHOOT).sum()
            + strictness * UNDERSHOOT_COST * undershoot.log1p().sum()
            + RECOVERY_COST * recovery.log1p().sum()
        )
        self.optimiser.zero_grad()
        loss.backward()
        # The direction only: a window with a flip in it has a far larger gradient than a calm one.
        size = nn.utils.clip_grad_norm_(self.network.parameters(), 1, foreach=True)
        if size.isfinite():
            set_learning_rate(self.optimiser, learning_rate)
            self.optimiser.step()
        calm = slice(jumps, env.envs - pushed) if pushed < env.envs - jumps else slice(jumps, None)
        spent = activity.detach().abs().mean(0).mean(1).numpy()
        return {
            "mae_dps": float(flown.error_dps.detach()[:, calm].abs().mean()),
            "activity_ratio": self.budget.spend(spent, calm),
            "margin_shortfall": float(margins.detach().mean()),
            "overshoot_excess": float(overshoot.detach().sum() / max(jumps, 1)),
            "recovery_shortfall": float(recovery.detach().mean()),
            "activity_price": float(self.budget.log_price.exp()),
        }

    def _before_tick(
        self, seen: list[Tensor], pusher: Actor | None, strength: float, pushed: int
    ) -> BeforeTick:
        """Adds samples of what the policy observes to `seen`, and lets the adversary push."""
        env = self.env
        push = np.zeros((env.envs, env.push_size), np.float32)
        strengths = strength * (np.arange(env.envs) >= env.envs - pushed)[:, None]
        # A push after a jump of the sticks would pass for overshoot.
        strengths[np.flatnonzero(env.base.exercises == Exercise.JUMP)] = 0

        def before_tick(tick: int, observed: Callable[[], Tensor]) -> None:
            if tick % -(-self.ticks // SAMPLES) == 0:
                seen.append(observed().cpu())
            if pusher is not None and pushed and tick % env.push_hold == 0:
                with torch.no_grad():
                    push[-pushed:] = pusher(observed()[-pushed:]).clamp(-1, 1).numpy()
                env.base.push(push, strengths, env.motors.numpy())

        return before_tick

    def _steps(self, flown: Flown, first_error_dps: Tensor) -> Tensor:
        """At each tick of the episodes whose sticks jump, the last step of each, or else 0."""
        jumping = torch.from_numpy(self.env.base.exercises == Exercise.JUMP)
        last = self._step_dps[: len(jumping)]
        changes = flown.setpoint_dps[:, : len(jumping)].diff(dim=0) * jumping[:, None]
        # A window holds one jump at most, and the axes that it leaves alone have no step.
        jumped = changes.ne(0).any(2, keepdim=True).cumsum(0) > 0
        sizes = changes.sum(0)
        steps = torch.where(jumped, sizes * (first_error_dps.abs() < AT_REST * sizes.abs()), last)
        last[:] = steps[-1]
        return steps

    def _weighted(self, errors: Tensor, activity_costs: Tensor) -> Tensor:
        """Each episode's cost. Errors are relative, so that sluggish aircraft do not decide all."""
        usual, exercises = self._usual_error_dps, torch.from_numpy(self.env.base.exercises)
        count = len(exercises)
        typical = usual[count:].median()
        scale = usual.clamp(typical / 2, typical * 10)
        jumping, weights = exercises == Exercise.JUMP, torch.ones(len(usual))
        size_dps = errors[:count].detach().clamp(min=FULL_WEIGHT_DPS)
        scale[:count][jumping] = typical
        weights[:count] = torch.where(exercises == Exercise.HOVER, HOVER_WEIGHT, 1)
        weights[:count][jumping] = (FULL_WEIGHT_DPS / size_dps[jumping]) ** 0.7
        usual.lerp_(errors.detach().minimum(4 * usual), 0.05)
        return weights * (errors / scale + activity_costs)

    def _margin_shortfall(self, seen: Tensor, weights: FoldedWeights, flown: Flown) -> Tensor:
        """Of the mean gains over `seen` [ticks, episodes, width], as a measurement finds them."""
        base, count = self.env.base, len(self.env.base.exercises)
        if self._loops is None or self._loops.episodes is not base.episodes:
            self._loops = LoopModel(base.episodes, base.loop_hz)

        def mean_gains(observed: Tensor) -> list[Tensor]:
            found = linear_gains(observed.flatten(0, 1), weights)
            return [each.view(*observed.shape[:2], FEATURES).mean(0) for each in found]

        held, following = mean_gains(seen[:, :count])
        # While the sticks move, the gains follow them, and not the loop.
        steady = flown.setpoint_dps[:, :count].diff(dim=0).eq(0).all(2).all(0)[:, None]
        gains = torch.cat([held + following * steady, mean_gains(seen[::3, count:])[0]])
        loops = self._loops.response(seen[:, :, ROTORS].mean(0).numpy(), gains)
        linear = flown.error_dps.detach().abs().amax(0).amax(1, keepdim=True) < LINEAR_DPS
        return margin_shortfall(*loops) * linear


def warm_start(session: TrainingSession, gradient: PlantGradient, recipe: BackpropRecipe) -> None:
    updates = -(-recipe.steps // gradient.steps)
    for update in session.phase("warm start", updates, gradient.keep):
        cosine = 0.51 + 0.49 * math.cos(math.pi * update / updates)
        rate = recipe.learning_rate * min((update + 1) / WARM_UP_UPDATES, cosine)
        first = 1 if recipe.start_from else FIRST_STRICTNESS
        gradient.strictness = float(np.interp(update / updates, STRICTER_BETWEEN, (first, 1)))
        session.log(gradient.steps, **gradient.update(rate))
    gradient.strictness = 1
