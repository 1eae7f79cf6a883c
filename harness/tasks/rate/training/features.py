"""The rate environment between the policy's filters and its mixer, as a `TwoPlayerEnv`."""

from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from harness.core.arrays import Floats32
from harness.learn.rollout import StepResult
from harness.tasks.rate.training.adjoint import GradientTape
from harness.tasks.rate.training.environment import (
    ACTIVITY_COST_DPS,
    EnvironmentState,
    RateEnvironment,
    reward_for,
)
from harness.tasks.rate.training.filters import FEATURES, FEEDBACK_PROBES, STATE
from harness.tasks.rate.training.policy import RatePolicy, mix, next_state, probe

PUSH_HOLD_S = 0.008


def push_hold(loop_hz: float) -> int:
    """Ticks between an adversary's decisions; the rotors would not follow faster ones."""
    return max(1, round(PUSH_HOLD_S * loop_hz))


class FeatureEnvState(TypedDict):
    base: EnvironmentState
    filters: Tensor
    feedback_probes: Tensor | None
    steps: int


class FeatureEnv:
    """Observations are the policy's features, and actions are its three axis commands."""

    observation_size, action_size = FEATURES, 3
    push_size = 7  # four motors, then three body torques
    best_reward = 1.0

    def __init__(self, base: RateEnvironment, policy: RatePolicy) -> None:
        self.base, self.policy, self.envs = base, policy, base.envs
        self.push_hold = push_hold(base.loop_hz)
        self._steps = 0  # through all batches, as those who choose the pushes count
        self._never = np.zeros(self.envs, np.bool_)
        self._begin()

    def _begin(self) -> None:
        inputs = self.base.world.inputs
        self.filters = self.policy.filters
        self.state = torch.zeros(self.envs, STATE)
        # Views of the simulator's own arrays, which it updates in place.
        self.setpoint_dps, self.gyro_dps, self.throttle = (
            torch.from_numpy(each)
            for each in (inputs.setpoint_dps, inputs.gyro_dps, inputs.throttle)
        )
        self._features: Tensor | None = None
        self._feedback_probes: Tensor | None = None

    def restart(self) -> None:
        self.base.restart()
        self._begin()

    def tape(self, ticks: int, limit: float) -> GradientTape:
        return GradientTape(self.base, ticks, limit)

    def state_dict(self) -> FeatureEnvState:
        return FeatureEnvState(
            base=self.base.state_dict(),
            filters=self.state,
            feedback_probes=self._feedback_probes,
            steps=self._steps,
        )

    def load_state_dict(self, state: FeatureEnvState) -> None:
        self.base.load_state_dict(state["base"])
        self._begin()
        self._steps = state["steps"]
        if self.base.steps_flown:
            self.state.copy_(state["filters"])
            self._feedback_probes = state["feedback_probes"]

    @property
    def motors(self) -> Tensor:
        """The last commands."""
        return self.state[:, FEATURES : FEATURES + 4]

    def observe(self) -> Floats32:
        return self._current_features().numpy()

    def _current_features(self) -> Tensor:
        if self._features is None:
            inputs = self.state, self.setpoint_dps, self.gyro_dps, self.throttle
            self._features = self.policy.filters(*inputs)
        return self._features

    @torch.no_grad()
    def step(self, action: Floats32, push: Floats32, strength: float) -> StepResult:
        base, features = self.base, self._current_features()
        if self._feedback_probes is None or base.steps_flown % 32 == 0:
            probes = self.policy.network.weights().probe
            self._feedback_probes = probes[:, :FEEDBACK_PROBES].contiguous()
        if self._steps % self.push_hold == 0 or base.steps_flown == 0:
            base.push(push, strength, self.motors.numpy())
        self._steps += 1
        motors = mix(torch.from_numpy(action), self.throttle)
        change = motors.numpy() - self.motors.numpy()
        self.state = next_state(features, motors, probe(features, self._feedback_probes))
        self._features = None
        base.step(motors.numpy())
        # Products, since NumPy's means over short rows are several times slower.
        activity = np.abs(change) @ np.full(4, base.loop_hz / 4, np.float32)
        error_dps = np.abs(base.world.error_dps) @ np.full(3, 1 / 3, np.float32)
        reward = reward_for(error_dps + ACTIVITY_COST_DPS * activity)
        if base.steps_left > 0:
            return StepResult(reward, self._never, self._never)
        self.restart()
        return StepResult(reward, self._never, ~self._never)
