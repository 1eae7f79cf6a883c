"""Betaflight's loop run open loop over one recording, with the tune's own rates."""

import numpy as np

from harness.controllers.betaflight.block import BLOCK, SETPOINT, THROTTLE
from harness.controllers.betaflight.configure import configure, settle, throttle_curve
from harness.controllers.betaflight.loop import GYRO_FILTERS, PID, step
from harness.controllers.betaflight.rc import LOWEST_CHANNEL_US
from harness.core.arrays import Array, Floats, Floats32
from harness.core.betaflight import Settings
from harness.core.betaflight.settings import AXES
from harness.core.compiled import kernel, new_blocks
from harness.core.rates import STICK_US

COLUMNS = (
    *("filter_ran", "pid_ran"),
    *(f"setpoint_{axis}" for axis in AXES),
    "throttle_cmd",
    *(f"{term}_{axis}" for term in ("gyro_filt", "p", "i", "d", "f", "pidsum") for axis in AXES),
    *("tpa_factor", "mixer_throttle", "mix_range", "iterm_reset"),
    *(f"motor_{number}" for number in range(1, 5)),
)


@kernel
def _play(blocks: Array, inputs: Array, parts: Array, out: Array) -> None:
    b = blocks[0]
    for n in range(len(inputs)):
        b.frame[0], b.throttle_us[0] = inputs[n, 0], inputs[n, 1]
        for a in range(3):
            b.sticks_us[a, 0], b.setpoint_dps[a, 0] = inputs[n, 2 + a], inputs[n, 5 + a]
            b.gyro_dps[a, 0] = inputs[n, 8 + a]
        for m in range(4):
            b.rpm[m, 0] = inputs[n, 11 + m]
        step(b, parts[n])
        row = out[n]
        row[0], row[1] = parts[n] & GYRO_FILTERS != 0, parts[n] & PID != 0
        row[5] = b.smoothed[THROTTLE, 0]
        for a in range(3):
            row[2 + a], row[6 + a] = b.smoothed[SETPOINT + a, 0], b.filtered[a, 0]
            row[9 + a], row[12 + a], row[15 + a] = b.p[a, 0], b.i[a, 0], b.d[a, 0]
            row[18 + a], row[21 + a] = b.f[a, 0], b.pidsum[a, 0]
        row[24], row[25] = b.tpa[0], b.mixer_throttle[0]
        row[26], row[27] = b.mix_range[0], b.iterm_reset[0]
        for m in range(4):
            row[28 + m] = 1000 + 1000 * b.motors[m, 0]


def read_sticks(settings: Settings, channels_us: Array) -> tuple[Floats, Floats]:
    """Deflections past the deadband and raw setpoints, from roll, pitch and yaw channels [T, 3]."""
    deadband = _deadband_us(settings)
    offset = channels_us - settings["mid_rc"]
    sticks_us = np.sign(offset) * np.maximum(np.minimum(np.abs(offset), STICK_US) - deadband, 0)
    sticks_us[:, 2] *= _yaw_sign(settings)
    return sticks_us, settings.rate_curve().setpoint_dps(sticks_us / (STICK_US - deadband))


def channels_for(settings: Settings, sticks: Array, throttle: Array) -> Floats:
    """The channels [T, 4] that this tune turns into `sticks` (−1 to 1) and `throttle` (0 to 1)."""
    deadband = _deadband_us(settings)
    offset = np.rint(sticks * (STICK_US - deadband))
    offset += np.sign(offset) * deadband
    offset[:, 2] *= _yaw_sign(settings)
    row = np.searchsorted(throttle_curve(settings), np.rint(1000 + 1000 * throttle))
    return np.column_stack(
        [settings["mid_rc"] + offset, np.clip(LOWEST_CHANNEL_US + row, 1000, 2000)]
    )


def _deadband_us(settings: Settings) -> Array:
    return np.array([settings["deadband"], settings["deadband"], settings["yaw_deadband"]])


def _yaw_sign(settings: Settings) -> int:
    return 1 if settings.on("yaw_control_reversed") else -1  # stick right is nose right


def play(
    settings: Settings,
    *,
    gyro_hz: float,
    link_hz: float,
    frame: Array,
    channels_us: Array,
    gyro_dps: Array,
    rpm: Array,
    phase: int,
) -> Floats32:
    """The `COLUMNS` after each gyro sample, starting at rest with the first throttle settled.

    `channels_us` is roll, pitch, yaw and throttle [T, 4]. `phase` is the firmware's count of
    gyro samples at the first row, which decides the rows that run the filters and the PID.
    """
    every = settings["pid_process_denom"]
    blocks = new_blocks(BLOCK, 1)
    configure(blocks, settings, gyro_hz, gyro_hz / every, settings.rate_curve())
    blocks["throttle_us"], blocks["link_hz"] = channels_us[0, 3], link_hz
    settle(blocks, airborne=False)

    sticks_us, setpoint_dps = read_sticks(settings, channels_us[:, :3])
    columns = [frame[:, None], channels_us[:, 3:], sticks_us, setpoint_dps, gyro_dps, rpm]
    # A tick at rest comes first, so that rows before the first PID run have outputs too.
    rest = 2 * every
    inputs = np.pad(np.concatenate(columns, axis=1, dtype=np.float32), ((rest, 0), (0, 0)))
    inputs[:rest, -4:] = rpm[0]
    count = (np.arange(len(inputs)) + phase) % every
    parts = GYRO_FILTERS * (count == 0) + PID * (count == every // 2)
    out = np.empty((len(inputs), len(COLUMNS)), np.float32)
    _play(blocks, np.ascontiguousarray(inputs), parts, out)
    return out[rest:]
