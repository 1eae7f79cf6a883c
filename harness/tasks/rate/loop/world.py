"""A batch of episodes that Python steps, for policies, training and outside plants."""

from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import Any

import numpy as np

from harness.core.arrays import Array, Floats32, Ints
from harness.core.compiled import LANES, Block, F, kernel, stage, take
from harness.core.inputs import SENSOR_WIDTHS, RateInputs
from harness.core.numba_internals.pointers import call_address
from harness.scenario.draw import Episodes
from harness.sim.body import DPS_PER_RAD_S, RPM_PER_RAD_S
from harness.sim.model import move_aircraft
from harness.sim.sensors import switch_on
from harness.tasks.rate.loop.batch import Batch
from harness.tasks.rate.loop.tick import (
    actuate,
    controller_runs,
    sense,
)


class Row(IntEnum):
    """The arrays that Python sees share one buffer, since each argument of a call costs time."""

    SETPOINT = 0
    GYRO = 1
    THROTTLE = 2
    STICKS = 3
    FRAME = 4
    RPM = 5
    RATE = 6
    ERROR = 7
    APPLIED = 8
    PUSH_MOTORS = 9
    PUSH_BODY = 10
    ROTOR_RPM = 11
    ACCEL_MPS2 = 12


_WIDTHS = (3, 3, 1, 3, 1, 4, 3, 3, 4, 4, 3, 4, 3)
# Compiled code indexes with plain integers.
(
    _SETPOINT,
    _GYRO,
    _THROTTLE,
    _STICKS,
    _FRAME,
    _RPM,
    _RATE,
    _ERROR,
    _APPLIED,
    _PUSH_MOTORS,
    _PUSH_BODY,
    _ROTOR_RPM,
    _ACCEL_MPS2,
) = map(int, Row)
_ACTUATE, _PLANT, _SENSE, _ADVERSARY = 1, 2, 4, 8
WHOLE_STEP = _ACTUATE | _PLANT | _SENSE
_ONCE = np.zeros(1, np.int64)


def rows_of(shared: Any, row: Row) -> Any:
    """A view [N, width] of one array in a world's `shared`, be that NumPy's or torch's."""
    count = shared.shape[1] // 4
    return shared[row, : count * _WIDTHS[row]].reshape(count, _WIDTHS[row])


class _SensorsOnDemand(Mapping[str, Floats32]):
    """A world's optional sensors, each of which is switched on when it is first looked up."""

    def __init__(self, blocks: Array, episodes: Episodes, shared: Floats32) -> None:
        self._blocks, self._episodes, self._shared = blocks, episodes, shared
        self._readings: dict[str, Floats32] = {}

    def __getitem__(self, name: str) -> Floats32:
        if name not in self._readings:
            if name not in SENSOR_WIDTHS:
                raise KeyError(name)
            switch_on(self._blocks, self._episodes, name)
            self._readings[name] = rows_of(self._shared, Row[name.upper()])
            self._readings[name][:] = take(self._blocks, name, len(self._episodes))
        return self._readings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(SENSOR_WIDTHS)

    def __len__(self) -> int:
        return len(SENSOR_WIDTHS)


class RateWorld(Batch):
    """Flies on after an episode's end if it is stepped further, but then scores nothing."""

    def __init__(
        self,
        episodes: Episodes,
        loop_hz: float,
        *,
        traced: bool = False,
        tick_hz: float | None = None,
        own_lag_ticks: int = 0,
        adversary: bool = False,
    ) -> None:
        super().__init__(
            episodes, loop_hz, traced=traced, tick_hz=tick_hz, own_lag_ticks=own_lag_ticks
        )
        count = len(episodes)
        self.shared = np.zeros((len(Row), 4 * count), np.float32)

        def view(row: Row) -> Floats32:
            return rows_of(self.shared, row)  # type: ignore[no-any-return]

        self.inputs = RateInputs(
            view(Row.SETPOINT),
            view(Row.GYRO),
            view(Row.THROTTLE),
            view(Row.STICKS),
            view(Row.FRAME)[:, 0],
            view(Row.RPM),
            episodes.value("link_hz").astype(np.float32),
            _SensorsOnDemand(self.blocks, episodes, self.shared),
        )
        self.rate_dps = view(Row.RATE)  # the true rate
        self.error_dps = view(Row.ERROR)  # what the pilot sent, less the true rate
        self.applied = view(Row.APPLIED)  # the commands after latency and noise
        # With `adversary`, write to these: added to the motor commands, and N m on the body.
        self.push_motors = view(Row.PUSH_MOTORS)
        self.push_body_nm = view(Row.PUSH_BODY)
        self.steps = -(-self.ticks // self.divider)  # of the controller, to the last episode's end
        self._adversary = _ADVERSARY * adversary
        self.blocks["has_torque"] |= adversary
        self._run(_SENSE | _PLANT, self.applied)

    def step(self, motors: Array) -> None:
        """One controller tick on the built-in plant."""
        self._run(WHOLE_STEP | self._adversary, motors)

    def run(self, function: int, contexts: Ints, motors: Floats32) -> None:
        """One such tick for each of `contexts`, without coming back to Python.

        `function` is the address of a C function `step(context, first_row, rows)`, which reads
        `inputs` and writes `motors`.
        """
        self._run(WHOLE_STEP | self._adversary, motors, function, contexts)

    def actuate(self, motors: Array) -> Floats32:
        """The first half of a tick on an outside plant: the commands that it should apply."""
        self._run(_ACTUATE | self._adversary, motors)
        return self.applied

    def sense(self, rate_dps: Array, rpm: Array) -> None:
        """The second half: what that plant did. A controller tick is `divider` of these."""
        self.rate_dps[:], self.inputs.rpm[:] = rate_dps, rpm
        self._run(_SENSE, self.applied)

    def _run(self, parts: int, motors: Array, function: int = 0, contexts: Ints = _ONCE) -> None:
        if motors.shape != self.applied.shape:
            raise ValueError(f"expected motors of shape {self.applied.shape}, not {motors.shape}")
        _advance(
            self.blocks,
            self.delay_line,
            self.recording,
            self.trace,
            self.trace_every_ms,
            self.shared,
            np.ascontiguousarray(motors, np.float32),
            parts,
            function,
            contexts,
        )


@kernel
def _advance(
    blocks: Array,
    lines: Floats32,
    recording: Floats32,
    trace: Floats32,
    trace_every_ms: int,
    shared: Floats32,
    motors: Floats32,
    parts: int,
    function: int,
    contexts: Ints,
) -> None:
    for number in range(len(blocks)):
        b, line, first = blocks[number], lines[number], number * LANES
        for step in range(len(contexts)):
            if function:
                call_address(function, contexts[step], first, min(LANES, len(motors) - first))
            advance_block(b, line, recording, trace, trace_every_ms, shared, motors, parts, first)


@stage
def advance_block(
    b: Block,
    line: Floats32,
    recording: Floats32,
    trace: Floats32,
    trace_every_ms: int,
    shared: Floats32,
    motors: Floats32,
    parts: int,
    first: int,
) -> None:
    """Run `parts` of a tick for the block whose first episode is row `first`."""
    used = min(LANES, len(motors) - first)
    for i in range(used):
        n = first + i
        for m in range(4 if parts & _ACTUATE else 0):
            b.command[m, i] = motors[n, m] if controller_runs(b) else b.command[m, i]
        if parts & _ADVERSARY:
            for m in range(4):
                b.adversary_motors[m, i] = shared[_PUSH_MOTORS, 4 * n + m]
            for a in range(3):
                b.adversary_torque[a, i] = shared[_PUSH_BODY, 3 * n + a]
        if parts == _SENSE:
            for a in range(3):
                b.rate[a, i] = shared[_RATE, 3 * n + a] / DPS_PER_RAD_S
            for m in range(4):
                b.speed[m, i] = shared[_RPM, 4 * n + m] / RPM_PER_RAD_S

    while True:
        if parts & _ACTUATE:
            actuate(b, line, trace, trace_every_ms)
            # Beside an outside plant, whose rates and rotor speeds then replace its own, the model
            # still gives the accelerometer and the lift guard what they need.
            move_aircraft(b)
        if parts & _SENSE:
            sense(b, recording)
        if not parts & _PLANT or controller_runs(b):
            break

    for i in range(used):
        n = first + i
        for a in range(3):
            rate_dps = b.rate[a, i] * DPS_PER_RAD_S
            shared[_SETPOINT, 3 * n + a] = b.setpoint_dps[a, i]
            shared[_GYRO, 3 * n + a] = b.gyro_dps[a, i]
            shared[_STICKS, 3 * n + a] = b.sticks_us[a, i]
            shared[_RATE, 3 * n + a] = rate_dps
            shared[_ERROR, 3 * n + a] = b.sent_dps[a, i] - rate_dps
        for m in range(4):
            shared[_RPM, 4 * n + m] = max(b.speed[m, i], F(0)) * RPM_PER_RAD_S
            shared[_APPLIED, 4 * n + m] = b.applied[m, i]
        shared[_THROTTLE, n] = b.throttle[i]
        shared[_FRAME, n] = b.frame[i]
    for i in range(used if b.has_rotor_rpm or b.has_accel_mps2 else 0):
        for m in range(4):
            shared[_ROTOR_RPM, 4 * (first + i) + m] = b.rotor_rpm[m, i]
        for a in range(3):
            shared[_ACCEL_MPS2, 3 * (first + i) + a] = b.accel_mps2[a, i]
