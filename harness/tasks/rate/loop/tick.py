"""One tick of rate tracking: `sense`, then a controller, then `actuate`, then a plant.

`sense` and `actuate` own the sticks, the link, noise, latency and scoring on every rig.
"""

import numpy as np

from harness.core import loss
from harness.core.arrays import Floats32
from harness.core.compiled import LANES, Block, block_dtype, scalar, stage, unit
from harness.sim import gyro, model, motors, sensors
from harness.sim.body import DPS_PER_RAD_S, RPM_PER_RAD_S
from harness.sim.clock import next_tick
from harness.sim.gyro import sample_gyro
from harness.sim.motors import drive_motors
from harness.sim.sensors import sample_sensors
from harness.tasks.rate.loop import lift_guard, steps, throttle_guard
from harness.tasks.rate.loop import score as scoring
from harness.tasks.rate.loop.score import check_commands, score, score_commands
from harness.tasks.rate.sticks import pilot, radio
from harness.tasks.rate.sticks import plan as maneuvers
from harness.tasks.rate.sticks.radio import run_radio

_AIRCRAFT = (model, motors, gyro, sensors)
_TASK = (radio, pilot, maneuvers, scoring, steps, loss, throttle_guard, lift_guard)
BLOCK = block_dtype(*(part.LAYOUT for part in _AIRCRAFT + _TASK))

# The columns of a trace's row.
TRACE_COLUMNS = {
    "setpoint_dps": slice(0, 3),
    "rate_dps": slice(3, 6),
    "gyro_dps": slice(6, 9),
    "sticks": slice(9, 12),
    "motors": slice(12, 16),
    "rpm": slice(16, 20),
    "throttle": 20,
    "disturbance_nm": 21,
}
TRACE_WIDTH = 22


@scalar
def controller_runs(b: Block) -> bool:
    return bool(b.tick % b.divider == 0)


@unit
def sense(b: Block, recording: Floats32) -> None:
    """Move on to the next tick, and give the controller its inputs if it runs in it."""
    if controller_runs(b):
        for i in range(LANES):
            b.frame[i] = 0
    next_tick(b)
    run_radio(b, recording)
    if controller_runs(b):
        sample_gyro(b)
    if b.on_grid and (b.has_rotor_rpm or b.has_accel_mps2):
        sample_sensors(b)


@unit
def actuate(b: Block, line: Floats32, trace: Floats32, trace_every_ms: int) -> None:
    """Score this tick, and turn `command` into `applied`. `trace` is [lanes, rows, columns]."""
    if controller_runs(b):
        check_commands(b)
    if b.on_grid:
        score(b)
        if len(trace) and b.ms % trace_every_ms == 0:
            _record(b, trace, b.ms // trace_every_ms)
    if controller_runs(b):
        score_commands(b)
    drive_motors(b, line)


@stage
def _record(b: Block, trace: Floats32, row: int) -> None:
    for i in range(len(trace) if row < trace.shape[1] else 0):
        out = trace[i, row]
        pushed = 0.0
        for a in range(3):
            out[a] = b.sent_dps[a, i]
            out[3 + a] = b.rate[a, i] * DPS_PER_RAD_S
            out[6 + a] = b.gyro_dps[a, i]
            out[9 + a] = b.sent_us[a, i] / 500
            pushed += b.push_torque[a, i] * b.push_torque[a, i]
        for m in range(4):
            out[12 + m] = b.command[m, i]
            out[16 + m] = b.speed[m, i] * RPM_PER_RAD_S
        out[20] = b.sent_throttle[i]
        out[21] = np.sqrt(pushed)
