"""The control step as a device runs it, with every reason to withhold a command.

It knows neither MAVLink nor ROS, and reads no clock: callers pass the time.
"""

import math
import statistics
from collections import deque
from collections.abc import Mapping, Sequence
from enum import IntEnum

import numpy as np

from firmware_bridge.delivery import ACTION_LIMITS, STEP_S
from firmware_bridge.errors import InputError
from firmware_bridge.runtimes.runtime import LoadedPolicy

STALE_S = 0.1
DELIVERY_STALE_S = 1.5 * STEP_S
SETPOINT_EVERY_S = 0.1  # PX4 leaves offboard mode unless setpoints come at over 2 Hz
Limits = tuple[list[float], list[float]]
# By task: the lowest and highest commands that leave a device.
COMMAND_LIMITS: dict[str, Limits] = {
    "rate_tracking": ([0.0] * 4, [1.0] * 4),
    "delivery": ((-ACTION_LIMITS).tolist(), ACTION_LIMITS.tolist()),
}
INPUT_LIMIT = 1e30  # an input of this size or more is refused, well before a float32 overflows
_RATE_SAMPLES = 15  # the median of this many intervals ignores lost frames and jitter
_MEAN_SAMPLES = 100  # and the mean of this many shows steady skipping, which a median hides
_LONGEST_TICKS = 3  # what one gap counts for in that mean
_FEWEST_INTERVALS = 4
_RATE_TOLERANCE = 0.2


class Fault(IntEnum):
    """Why there is no command. The numbers travel over the link."""

    NONE = 0
    STALE_SENSOR = 1
    STALE_TARGET = 2
    BAD_INPUT = 3
    BAD_OUTPUT = 4
    WRONG_RATE = 5

    @property
    def text(self) -> str:
        return (
            "commands are valid",
            "no recent sensor sample",
            "no recent rate target",
            "an input is not finite, or out of range",
            "the policy's output is not finite",
            "steps do not keep to the policy's rate",
        )[self]


class _RateCheck:
    """A policy's memory counts steps, so at another rate it is another, untested controller."""

    def __init__(self, loop_hz: float) -> None:
        self._loop_hz = loop_hz
        self._intervals_s: deque[float] = deque(maxlen=_RATE_SAMPLES)
        self._ticks: deque[float] = deque([1.0] * _MEAN_SAMPLES, _MEAN_SAMPLES)
        self._last_s: float | None = None

    def is_off(self, stamp_s: float | None) -> bool:
        """Note a step, by its sample's stamp. A sample that was skipped is no step."""
        if stamp_s is not None and self._last_s is not None:
            self._intervals_s.append(stamp_s - self._last_s)
            self._ticks.append(min(max(self._intervals_s[-1] * self._loop_hz, 0), _LONGEST_TICKS))
        self._last_s = stamp_s
        if len(self._intervals_s) < _FEWEST_INTERVALS:
            return False
        median = statistics.median(self._intervals_s) * self._loop_hz
        return max(abs(median - 1), sum(self._ticks) / _MEAN_SAMPLES - 1) > _RATE_TOLERANCE


class PolicyLoop:
    """Steps a policy. After a fault, `command` is all zeros and the policy starts afresh."""

    def __init__(self, policy: LoadedPolicy, stale_s: float, limits: Limits | None = None) -> None:
        self.stale_s = stale_s
        self._policy, self._limits = policy, limits
        self._output, self._width = next(iter(policy.file.outputs.items()))
        self._feeds = policy.zero_inputs()
        self._stepped_s = -math.inf
        self.restart()

    def restart(self) -> None:
        """Forget everything."""
        self._rate_check = _RateCheck(self._policy.loop_hz)
        self.stop(Fault.STALE_SENSOR)

    def step(
        self, inputs: Mapping[str, Sequence[float]], now_s: float, stamp_s: float | None
    ) -> None:
        """`stamp_s` is by the sensor's own clock, or None in lockstep, which has no rate."""
        self._stepped_s = now_s
        off_rate = self._rate_check.is_off(stamp_s)
        if fault := self._input_fault(inputs, now_s) or (Fault.WRONG_RATE if off_rate else None):
            self.stop(fault)
            return
        for name, values in inputs.items():
            self._feeds[name][0] = values
        outputs = self._policy.run(self._feeds)
        asked = outputs[self._output][0].tolist()
        if not all(map(math.isfinite, asked)):
            self.stop(Fault.BAD_OUTPUT)
            return
        self._feeds["state"] = outputs["next_state"]
        self.command = asked
        if self._limits is not None:
            self.command = [
                min(max(*pair), high) for *pair, high in zip(asked, *self._limits, strict=True)
            ]
        self.clipped, self.fault = self.command != asked, Fault.NONE

    def _input_fault(self, inputs: Mapping[str, Sequence[float]], now_s: float) -> Fault:
        return Fault.NONE if all(map(_usable, inputs.values())) else Fault.BAD_INPUT

    def expire(self, now_s: float) -> bool:
        """Stop if the samples have. True at the moment when they are found to have stopped."""
        if self.fault is Fault.STALE_SENSOR or now_s - self._stepped_s <= self.stale_s:
            return False
        self.stop(Fault.STALE_SENSOR)
        return True

    def stop(self, fault: Fault) -> None:
        self.command = [0.0] * self._width
        self.clipped = False  # whether the policy asked for something outside the limits
        self.fault = fault
        self._feeds["state"] = np.zeros_like(self._feeds["state"])


class RateLoop(PolicyLoop):
    """A rate policy, whose target comes apart from its gyro samples.

    Its command is the rear right, front right, rear left and front left motor.
    """

    def __init__(self, policy: LoadedPolicy, stale_s: float = STALE_S) -> None:
        if not 2 / policy.loop_hz <= stale_s <= 1:
            raise InputError(
                f"the stale limit is {1000 * stale_s:g} ms; expected from two ticks "
                f"({2000 / policy.loop_hz:g} ms) to 1000 ms"
            )
        super().__init__(policy, stale_s, COMMAND_LIMITS["rate_tracking"])
        self._target_usable = False

    def restart(self) -> None:
        super().restart()
        self._aimed_s = -math.inf

    def aim(self, setpoint_dps: Sequence[float], throttle: float, now_s: float) -> None:
        self._aimed_s = now_s
        self._target_usable = _usable(setpoint_dps) and 0 <= throttle <= 1
        if self._target_usable:
            self._feeds["setpoint_dps"][0] = setpoint_dps
            self._feeds["throttle"][0] = throttle

    def _input_fault(self, inputs: Mapping[str, Sequence[float]], now_s: float) -> Fault:
        if now_s - self._aimed_s > self.stale_s:
            return Fault.STALE_TARGET
        return super()._input_fault(inputs, now_s) if self._target_usable else Fault.BAD_INPUT


def delivery_loop(policy: LoadedPolicy) -> PolicyLoop:
    """One delivery drone. Its command is forward m/s, left m/s and yaw deg/s."""
    return PolicyLoop(policy, DELIVERY_STALE_S, COMMAND_LIMITS["delivery"])


def _usable(values: Sequence[float]) -> bool:
    """False for NaN and infinity, and for what would become infinite as a float32."""
    return all(abs(value) < INPUT_LIMIT for value in values)
