"""A crash with no tumble: a fall that the motors did not stop.

Pilots dive at zero throttle for seconds, so what tells a fall from a dive is how it ends.
"""

import numpy as np

from harness.core.arrays import Array, Bools, Floats
from harness.core.constants import GRAVITY_MPS2
from harness.core.flights import Trace
from harness.logs.airborne import (
    BEFORE_IMPACT_S,
    CALM_DPS,
    LIFT_SHARE,
    LONGEST_FALL_S,
    after_impacts,
    durations_s,
    moving_mean,
    powered,
    runs,
    sample_s,
)

FALLING_G = 0.6  # with less than this on the accelerometer, nothing carries the aircraft
FALL_MPS = 6.0  # gained in a drop of 1.8 m; pilots land by cutting the throttle lower down
CAUGHT_S = 0.3  # of lift, which ends a dive
STRUCK_G = 2.0  # above the median of the 0.2 s around it; thrust does not come and go so fast
UNPOWERED_S = 1.0  # in the air, where there is no accelerometer


def fall_s(trace: Trace) -> float | None:
    """When the first fall began that ended in an impact, on the ground or with the log."""
    signals, step_s = trace.signals, sample_s(trace.t_s)
    lifting = _lifting(signals, step_s)
    if not lifting.any():
        return None
    if "accel_g" in signals:
        start = _measured_fall(signals["accel_g"], lifting, durations_s(trace.t_s), step_s)
    else:
        start = _unpowered_end(signals, lifting, step_s)
    return None if start is None else float(trace.t_s[start])


def _lifting(signals: dict[str, Array], step_s: float) -> Bools:
    """Where the motors are driven about as hard as in most of the flight."""
    drive = signals["motors"].mean(axis=1) if "motors" in signals else signals.get("throttle")
    flying = powered(signals)
    if drive is None or not flying.any():
        return flying
    usual = np.median(drive[flying])
    return np.asarray(flying & (moving_mean(drive, round(0.05 / step_s)) > LIFT_SHARE * usual))


def _measured_fall(accel_g: Array, lifting: Bools, lasts_s: Floats, step_s: float) -> int | None:
    from scipy.ndimage import median_filter

    accel_g = np.where(np.isfinite(accel_g), accel_g, [0, 0, 1])
    load_g = np.linalg.norm(moving_mean(accel_g, round(0.05 / step_s)), axis=1)
    falling = (load_g < FALLING_G) & np.logical_or.accumulate(lifting)
    enough, half = max(round(CAUGHT_S / step_s), 1), max(round(0.1 / step_s), 1)
    caught = [first + enough for first, last in runs(lifting & ~falling) if last - first >= enough]
    for start, stop in runs(falling):
        if GRAVITY_MPS2 * (1 - load_g[start:stop]) @ lasts_s[start:stop] < FALL_MPS:
            continue
        safe = next((row for row in caught if row > stop), None)
        if safe is None:
            return start
        raw_g = np.linalg.norm(accel_g[start : safe + half], axis=1)
        if (raw_g - median_filter(raw_g, 2 * half + 1))[: safe - start].max() > STRUCK_G:
            return start
    return None


def _unpowered_end(signals: dict[str, Array], lifting: Bools, step_s: float) -> int | None:
    """Long after its last lift, it still turns as it is asked to, or only then hits something."""
    start = int(np.flatnonzero(lifting)[-1]) + 1
    rows = slice(start, start + round(LONGEST_FALL_S / step_s))
    setpoint, rate = signals["setpoint_dps"], signals["rate_dps"]
    asked, missed = (
        moving_mean(np.abs(each).max(axis=1), round(0.25 / step_s))[rows]
        for each in (setpoint, setpoint - rate)
    )
    steered = np.flatnonzero((asked > CALM_DPS) & (missed < asked / 4))
    knocked = np.flatnonzero(after_impacts(signals, step_s)[rows])
    aloft_s = max([0, *(steered[-1:] * step_s), *(knocked[:1] * step_s + BEFORE_IMPACT_S)])
    return start if aloft_s >= UNPOWERED_S else None
