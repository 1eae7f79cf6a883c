"""Back-propagation of tracking error and motor activity through the simulator."""

import math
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
from harness.tasks.rate.training.features import FeatureEnv, FeatureEnvState
from harness.tasks.rate.training.filters import FEATURES
from harness.tasks.rate.training.policy import MIXER, FoldedWeights, commands, mix, next_state
from harness.tasks.rate.training.recipes import BackpropRecipe
from harness.tasks.rate.training.recovery import lost_states, shortfall

WINDOW_S = 0.096  # gradients reach this far back
SMOOTH_DPS, SMOOTH_ACTIVITY = 0.1, 0.3  # below these, an absolute value is rounded off
WARM_UP_UPDATES = 20
REFINING_RATE = 1e-3  # between the updates of reinforcement learning
RECOVERY_COST_DPS = 1  # for each full scale that a command falls short in a made-up state


class _Flights(TypedDict):
    env: FeatureEnvState
    recent: Floats


class PlantGradient:
    """Improves an environment's policy, one window of flight at a time."""

    def __init__(self, env: FeatureEnv, budget: ActivityBudget) -> None:
        self.env = env
        self.network = env.policy.network
        self.budget = budget
        self.optimiser = Soap(self.network.parameters())
        self.ticks = max(2, round(WINDOW_S * env.base.loop_hz))
        self.steps = self.ticks * env.envs  # of one update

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
        return {"env": self.env.state_dict(), "recent": self.budget.recent(self.env.base)}

    def load_state_dict(self, state: _Flights) -> None:
        self.env.load_state_dict(state["env"])
        self.budget.recent(self.env.base)[:] = state["recent"]

    def update(
        self,
        learning_rate: float,
        pusher: Actor | None = None,
        strength: float = 0,
        pushed: int = 0,
    ) -> dict[str, float]:
        """`pusher` acts on the last `pushed` episodes. Returns figures of the others."""
        env = self.env
        if env.base.steps_left < self.ticks:
            env.restart()
        error_dps, activity = self._fly(pusher, strength, pushed)
        if not error_dps[-1].isfinite().all():
            env.restart()  # an aircraft spun up beyond what the simulator can integrate
            return {}
        prices = self.budget.prices(env.base)
        error_cost = (error_dps.square() + SMOOTH_DPS**2).sqrt().mean((0, 2))
        activity_cost = (activity.square() + SMOOTH_ACTIVITY**2).sqrt().mean((0, 2))
        made_up = lost_states(env.policy.filters, env.state[:, :FEATURES].cpu().repeat(2, 1))
        recovery = shortfall(*made_up, self.network.weights())
        # Of the logarithm, because a wrong gain times a huge error would swamp all else.
        recovery_cost = RECOVERY_COST_DPS * recovery.log1p().sum() / 2
        self.optimiser.zero_grad()
        ((error_cost.cpu() + prices * activity_cost.cpu()).sum() + recovery_cost).backward()
        # The direction only: a window with a flip in it has a far larger gradient than a calm one.
        size = nn.utils.clip_grad_norm_(self.network.parameters(), 1, foreach=True)
        if size.isfinite():
            set_learning_rate(self.optimiser, learning_rate)
            self.optimiser.step()
        calm = slice(env.envs - pushed or None)
        spent = activity.detach().abs().mean((0, 2)).cpu().numpy()
        return {
            "mae_dps": float(error_dps.detach()[:, calm].abs().mean()),
            "activity_ratio": self.budget.spend(spent, calm),
            "recovery_shortfall": float(recovery.detach().mean()),
            "activity_price": float(self.budget.log_price.exp()),
        }

    def _fly(self, pusher: Actor | None, strength: float, pushed: int) -> tuple[Tensor, Tensor]:
        """The errors [T, N, 3], and the changes of command [T, N, 4] in full scales a second."""
        env = self.env
        device = env.state.device
        filters, mixer = env.filters, MIXER.to(device)
        weights = FoldedWeights(*(each.to(device) for each in self.network.weights()))
        # A lasting error of one sign on one axis gives a gradient of a third.
        tape = env.tape(self.ticks, limit=0.5)
        state, gyro_dps = env.state, env.gyro_dps
        errors, flown = [], [env.motors]
        push = np.zeros((env.envs, env.push_size), np.float32)
        for tick in range(self.ticks):
            features = filters(state, env.setpoint_dps, gyro_dps, env.throttle)
            if pusher is not None and pushed and tick % env.push_hold == 0:
                with torch.no_grad():
                    push[-pushed:] = pusher(features[-pushed:]).clamp(-1, 1).numpy()
                strengths = strength * (np.arange(env.envs) >= env.envs - pushed)[:, None]
                env.base.push(push, strengths, env.motors.numpy())
            axes, probes = commands(features, weights)
            motors = mix(axes, env.throttle, mixer)
            state = next_state(features, motors, probes)
            env.state = state.detach()
            gyro_dps, error_dps = tape.step(motors)
            errors.append(error_dps)
            flown.append(motors)
        changes = torch.stack(flown).diff(dim=0) * env.base.loop_hz
        if env.base.steps_flown == self.ticks:
            changes = changes[1:]  # there was no command before the first
        return torch.stack(errors), changes


def warm_start(session: TrainingSession, gradient: PlantGradient, recipe: BackpropRecipe) -> None:
    updates = -(-recipe.steps // gradient.steps)
    for update in session.phase("warm start", updates, gradient.keep):
        cosine = 0.51 + 0.49 * math.cos(math.pi * update / updates)
        rate = recipe.learning_rate * min((update + 1) / WARM_UP_UPDATES, cosine)
        session.log(gradient.steps, **gradient.update(rate))
