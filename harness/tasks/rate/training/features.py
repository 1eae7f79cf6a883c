"""The rate environment between the policy's filters and its mixer, as a `TwoPlayerEnv`."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from harness.core.arrays import Floats32
from harness.learn.rollout import StepResult
from harness.tasks.rate.training import window
from harness.tasks.rate.training.adjoint import COMMAND_LIMIT_DPS, GradientTape
from harness.tasks.rate.training.environment import (
    ACTIVITY_COST_DPS,
    EnvironmentState,
    RateEnvironment,
    reward_for,
)
from harness.tasks.rate.training.estimator import turns
from harness.tasks.rate.training.filters import FEATURES, FEEDBACK_PROBES, STATE
from harness.tasks.rate.training.policy import (
    MIXER,
    FoldedWeights,
    RatePolicy,
    commands,
    mix,
    next_state,
    probe,
)

PUSH_HOLD_S = 0.008
# On a body rate. A lasting error on one axis gives a third, and a small step's overshoot far more.
GRADIENT_LIMIT = 4.0

# Called before each tick with its number, and with a function that gives what the policy observes.
BeforeTick = Callable[[int, Callable[[], Tensor]], None]


class Flown(NamedTuple):
    """A window of flight, as [ticks, episodes, width]. The first two have a gradient."""

    error_dps: Tensor  # after each tick
    motors: Tensor
    setpoint_dps: Tensor  # before each tick, and after the last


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

    action_size = 3
    push_size = 7  # four motors, then three body torques
    best_reward = 1.0
    gradient_limit = GRADIENT_LIMIT

    def __init__(self, base: RateEnvironment, policy: RatePolicy) -> None:
        self.base, self.policy, self.envs = base, policy, base.envs
        self.observation_size = policy.observed_size
        self.push_hold = push_hold(base.loop_hz)
        self._record: window.Activations | None = None
        threadpool_limits(1, "blas")  # on matrices this small, more threads only spin
        self._steps = 0  # through all batches, as those who choose the pushes count
        self._never = np.zeros(self.envs, np.bool_)
        self._begin()

    def _begin(self) -> None:
        inputs = self.base.world.inputs
        self.state = torch.zeros(self.envs, self.policy.state_size)
        # Views of the simulator's own arrays, which it updates in place.
        self.setpoint_dps, self.gyro_dps, self.throttle = (
            torch.from_numpy(each)
            for each in (inputs.setpoint_dps, inputs.gyro_dps, inputs.throttle)
        )
        self._observed: list[Tensor] | None = None
        self._feedback_probes: Tensor | None = None

    def restart(self) -> None:
        self.base.restart()
        self._begin()

    def fly(self, ticks: int, weights: FoldedWeights, before_tick: BeforeTick) -> Flown:
        """Its gradient must be taken before the next window is flown."""
        self._observed = None
        return Flown(*_CompiledWindow.apply(self, ticks, before_tick, *weights))  # type: ignore[no-untyped-call]

    def fly_in_torch(
        self, tape: GradientTape, ticks: int, weights: FoldedWeights, before_tick: BeforeTick
    ) -> Flown:
        """The same, on any device, and several times slower on a CPU."""
        device = self.state.device
        policy, mixer = copy.deepcopy(self.policy).to(device), MIXER.to(device)
        weights = FoldedWeights(*(each.to(device) for each in weights))
        state, gyro_dps, most = self.state, self.gyro_dps, COMMAND_LIMIT_DPS * float(tape.limit)
        errors, flown, setpoints = [], [], [self.setpoint_dps.clone()]
        for tick in range(ticks):
            observed, *memory = policy.observe(self.setpoint_dps, gyro_dps, self.throttle, state)
            before_tick(tick, observed.detach)
            axes, probes = commands(observed, weights)
            axes.register_hook(lambda gradient: gradient.clamp(-most, most))
            motors = mix(axes, self.throttle, mixer)
            state = next_state(observed, motors, probes, *memory)
            self.state = state.detach()
            gyro_dps, error_dps = tape.step(motors)
            errors.append(error_dps)
            flown.append(motors)
            setpoints.append(self.setpoint_dps.clone())
        return Flown(*(torch.stack(each).cpu() for each in (errors, flown, setpoints)))

    def record(self, ticks: int, matrices: window.Matrices) -> window.Activations:
        """Room for a window, which is kept because fresh memory is slow to touch."""
        if self._record is None or len(self._record.axes) != ticks:
            self._record = window.new_record(ticks, self.envs, matrices)
        return self._record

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
        return self._current()[0].cpu().numpy()

    def _current(self) -> list[Tensor]:
        if self._observed is None:
            inputs = self.setpoint_dps, self.gyro_dps, self.throttle, self.state
            self._observed = self.policy.observe(*inputs)
        return self._observed

    @torch.no_grad()
    def step(self, action: Floats32, push: Floats32, strength: float) -> StepResult:
        base, (observed, *memory) = self.base, self._current()
        if self._feedback_probes is None or base.steps_flown % 32 == 0:
            probes = self.policy.network.weights().probe
            self._feedback_probes = probes[:, :FEEDBACK_PROBES].contiguous()
        if self._steps % self.push_hold == 0 or base.steps_flown == 0:
            base.push(push, strength, self.motors.numpy())
        self._steps += 1
        motors = mix(torch.from_numpy(action), self.throttle)
        change = motors.numpy() - self.motors.numpy()
        probes = probe(observed[:, :FEATURES], self._feedback_probes)
        self.state = next_state(observed, motors, probes, *memory)
        self._observed = None
        base.step(motors.numpy())
        # Products, since NumPy's means over short rows are several times slower.
        activity = np.abs(change) @ np.full(4, base.loop_hz / 4, np.float32)
        error_dps = np.abs(base.world.error_dps) @ np.full(3, 1 / 3, np.float32)
        reward = reward_for(error_dps + ACTIVITY_COST_DPS * activity)
        if base.steps_left > 0:
            return StepResult(reward, self._never, self._never)
        self.restart()
        return StepResult(reward, self._never, ~self._never)


class _CompiledWindow(torch.autograd.Function):
    """`window.forward` and `window.backward` as one step of torch's graph."""

    @staticmethod
    def forward(
        context: Any, env: FeatureEnv, ticks: int, before_tick: BeforeTick, *weights: Tensor
    ) -> tuple[Tensor, ...]:
        matrices = _matrices(env.policy, FoldedWeights(*weights))
        record, world = env.record(ticks, matrices), env.base.world
        tape = GradientTape(env.base, ticks, env.gradient_limit)
        context.parts = matrices, record, tape
        record.inputs[0, :STATE], record.memory[:] = np.split(env.state.numpy().T, [STATE])
        errors = np.empty((ticks, env.envs, 3), np.float32)
        motors = np.empty((ticks, env.envs, 4), np.float32)
        setpoints = np.empty((ticks + 1, env.envs, 3), np.float32)
        sensed = world.inputs.setpoint_dps, world.inputs.gyro_dps, world.inputs.throttle

        def observed() -> Tensor:
            rows = [record.inputs[tick + 1, :FEATURES]]
            if len(record.memory):
                rows.append(record.estimates[tick])
            env.motors.numpy()[:] = record.inputs[tick, FEATURES : FEATURES + 4].T
            return torch.from_numpy(np.concatenate(rows).T)

        for tick in range(ticks):
            setpoints[tick] = sensed[0]
            window.forward(matrices, record, tick, 1 / env.base.loop_hz, *sensed, motors[tick])
            before_tick(tick, observed)
            tape.fly(tick, motors[tick])
            errors[tick] = world.error_dps
        setpoints[ticks] = sensed[0]
        env.state = torch.tensor(np.concatenate([record.inputs[ticks, :STATE], record.memory]).T)
        results = tuple(map(torch.from_numpy, (errors, motors, setpoints)))
        context.mark_non_differentiable(results[2])
        return results

    @staticmethod
    def backward(context: Any, *by_results: Tensor) -> tuple[Tensor | None, ...]:
        matrices, record, tape = context.parts
        by_errors, by_motors = (each.contiguous().numpy() for each in by_results[:2])
        blocks = tape.env.world.blocks
        found = window.backward(
            matrices, record, blocks, tape.limit, tape.arrays, by_errors, by_motors
        )
        probe, hidden, gain = (torch.from_numpy(each).T for each in found)
        return None, None, None, probe, hidden[:-1], hidden[-1], gain[:-1], gain[-1], None


def _matrices(policy: RatePolicy, weights: FoldedWeights) -> window.Matrices:
    by_input = (
        policy.filters.matrix,
        weights.probe,
        torch.cat([weights.hidden, weights.hidden_bias[None]]),
        torch.cat([weights.gain, weights.gain_bias[None]]),
        torch.cat([weights.to_axes.flatten(1), torch.zeros(FEATURES, 3)], 1)[:, :6],
        torch.zeros(0, 0) if policy.estimator is None else policy.estimator.matrix,
        torch.from_numpy(turns(policy.loop_hz).T).float(),
    )
    return window.Matrices(*(np.ascontiguousarray(each.detach().numpy().T) for each in by_input))
