"""One tick of position tracking, and the compiled loop that repeats it."""

import numpy as np

from harness.controllers.geometric.law import steer
from harness.core.arrays import Array, Floats32
from harness.core.compiled import LANES, Block, F, Layout, block_dtype, kernel, per_lane, stage
from harness.core.position_inputs import OBSERVED_WIDTH, STARTS, WIDTHS
from harness.sim import free_model, gyro, motors, navigation, sensors
from harness.sim.body import DPS_PER_RAD_S
from harness.sim.clock import next_tick
from harness.sim.free_model import move_free
from harness.sim.gyro import sample_gyro
from harness.sim.motors import drive_motors
from harness.sim.navigation import locate, run_estimator
from harness.sim.sensors import sample_sensors
from harness.tasks.position.loop import path, score
from harness.tasks.position.loop.path import ORDERS, follow_path
from harness.tasks.position.loop.score import SCORE_MS, score_commands, score_motion

# The clock's `divider` is 1, as the estimator needs the gyro in every tick.
_OWN: Layout = {
    "observed": per_lane(OBSERVED_WIDTH),
    "control_ticks": np.int64,
    "estimated_outside": np.bool_,  # by a plant, which then sets `believed_position`
}
BLOCK = block_dtype(
    _OWN, *(part.LAYOUT for part in (free_model, motors, gyro, sensors, navigation, path, score))
)

_POSITION, _VELOCITY, _ATTITUDE, _GYRO, _TARGET, _, _, _, _, _RPM, _ACCEL = STARTS.values()
# Python sees each input as a contiguous array in one buffer, as each argument of a call costs time.
_STARTS, _WIDTHS = np.array(list(STARTS.values())), np.array(list(WIDTHS.values()))

# The columns of a trace's row.
TRACE_COLUMNS: dict[str, slice | int] = {
    "target_m": slice(0, 3),
    "position_m": slice(3, 6),
    "believed_m": slice(6, 9),
    "velocity_mps": slice(9, 12),
    "rate_dps": slice(12, 15),
    "load_m": slice(15, 18),
    "attitude": slice(18, 22),
    "motors": slice(22, 26),
    "tension_n": 26,
}
TRACE_WIDTH = 27

# The parts of a controller's tick. On an outside plant, `MOVE` and `SENSE` are of one physics tick.
COMMAND, MOVE, SENSE = 1, 2, 4
WHOLE_STEP = COMMAND | MOVE | SENSE


@stage
def _sense(b: Block, table: Floats32, trace: Floats32, trace_every: int) -> None:
    """Move on to the next tick, score it, and fill `observed` if the controller runs in it."""
    next_tick(b)
    sample_gyro(b)
    if b.on_grid and (b.has_rotor_rpm or b.has_accel_mps2):
        sample_sensors(b)
    if b.on_grid and b.has_gps and b.tick > 0:
        run_estimator(b)
    controlled, scored = b.tick % b.control_ticks == 0, b.ms >= b.scores * SCORE_MS
    if controlled or scored:
        follow_path(b, table)
        if not b.estimated_outside:
            locate(b)
    if scored:
        if len(trace) and b.scores % trace_every == 0:
            _record(b, trace, b.scores // trace_every)
        score_motion(b)
    if not controlled:
        return
    for a in range(3):
        for i in range(LANES):
            b.observed[_POSITION + a, i] = b.believed_position[a, i]
            b.observed[_VELOCITY + a, i] = b.believed_velocity[a, i]
            b.observed[_GYRO + a, i] = b.gyro_dps[a, i]
            b.observed[_ACCEL + a, i] = b.accel_mps2[a, i]
            for order in range(ORDERS):
                b.observed[_TARGET + 3 * order + a, i] = b.target[order, a, i]
    for m in range(4):
        for i in range(LANES):
            b.observed[_ATTITUDE + m, i] = b.believed_attitude[m, i]
            b.observed[_RPM + m, i] = b.rotor_rpm[m, i]


@stage
def _record(b: Block, trace: Floats32, row: int) -> None:
    for i in range(len(trace) if row < trace.shape[1] else 0):
        out, tied = trace[i, row], b.ms < b.rope_until_ms[i]
        for a in range(3):
            out[a], out[3 + a] = b.target[0, a, i], b.position[a, i]
            out[6 + a], out[9 + a] = b.believed_position[a, i], b.velocity[a, i]
            out[12 + a] = b.rate[a, i] * DPS_PER_RAD_S
            out[15 + a] = b.position[a, i] + b.load_at[a, i] if tied else np.nan
        for m in range(4):
            out[18 + m], out[22 + m] = b.attitude[m, i], b.command[m, i]
        out[26] = b.tension[i]


@stage
def _ask_baseline(b: Block, law: Block, lanes: int) -> None:
    """Were `lanes` a constant, these copies would be unrolled, not vectorised."""
    for row in range(OBSERVED_WIDTH):
        for i in range(lanes):
            law.observed[row, i] = b.observed[row, i]
    steer(law)
    for m in range(4):
        for i in range(lanes):
            b.command[m, i] = law.output[m, i]


@kernel
def advance(
    blocks: Array,
    laws: Array,
    lines: Floats32,
    table: Floats32,
    trace: Floats32,
    trace_every: int,
    shared: Floats32,
    commands: Floats32,
    steps: int,
    parts: int,
) -> None:
    """Fly `steps` of the controller's ticks: by `laws` if there are any, or else with `commands`.

    `shared` then holds what the controller observes.
    """
    count = len(commands)
    for number in range(len(blocks)):
        b, line, first = blocks[number], lines[number], number * LANES
        used = min(LANES, count - first)
        if b.tick < 0:
            _sense(b, table, trace, trace_every)
        for _ in range(steps):
            if len(laws):
                _ask_baseline(b, laws[number], line.shape[2])
            elif parts & COMMAND:
                for m in range(4):
                    for i in range(LANES):  # spare lanes fly the last episode again
                        b.command[m, i] = F(commands[first + min(i, used - 1), m])
            if parts & COMMAND:
                score_commands(b)
            for _ in range(b.control_ticks if parts == WHOLE_STEP else 1):
                if parts & MOVE:
                    drive_motors(b, line)
                    move_free(b)
                if parts & SENSE:
                    _sense(b, table, trace, trace_every)
        for signal in range(len(_STARTS)):
            start, width = _STARTS[signal], _WIDTHS[signal]
            for column in range(width):
                at = start * count + first * width + column
                for i in range(used):
                    shared[np.uint64(at + i * width)] = b.observed[start + column, i]
