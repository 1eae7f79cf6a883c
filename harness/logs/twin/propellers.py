"""Which way a logged aircraft's propellers turn."""

import numpy as np

from harness.core.arrays import Floats
from harness.core.errors import InputError
from harness.logs.airborne import moving_mean
from harness.logs.twin.flight import HZ, Flight, slope

# Roll, pitch and yaw for the rear right, front right, rear left and front left motor.
MIX = np.array([[-1, 1, 1], [-1, -1, -1], [1, 1, -1], [1, -1, 1]], np.float64)


def controller_gains(flight: Flight) -> Floats:
    """How each axis's command [3, 5] answers rate, setpoint, their slopes, and lasting error."""
    if not {"motors", "setpoint_dps"} <= flight.signals.keys():
        raise InputError("it lacks the four motors or the setpoint")
    step = HZ // 100
    rows = np.flatnonzero(flight.valid[:-step] & flight.valid[step:])[::step]
    # Unsmoothed, the slope of a rate that is logged in whole deg/s is mostly rounding.
    smoothed = {
        name: moving_mean(moving_mean(flight[name], 3 * step), 3 * step)
        for name in ("rate_dps", "setpoint_dps", "motors")
    }
    gains = []
    for axis in range(3):
        rate, setpoint = smoothed["rate_dps"][:, axis], smoothed["setpoint_dps"][:, axis]
        command = smoothed["motors"] @ MIX[:, axis]
        # The changes in the P, D and F terms, and the error that changes the I term.
        causes = np.stack([rate, setpoint, slope(rate), slope(setpoint)], axis=1)
        causes = np.column_stack([causes[rows + step] - causes[rows], (setpoint - rate)[rows]])
        gains.append(np.linalg.lstsq(causes, command[rows + step] - command[rows])[0])
    return np.array(gains)


def yaw_reversed(flight: Flight) -> bool:
    """Which way the controller drives the motors against a turn; headers often do not say."""
    roll, pitch, yaw = controller_gains(flight)[:, 0]
    if roll >= 0 or pitch >= 0:
        raise InputError("the motors do not answer roll and pitch as those of a QUADX mixer do")
    if yaw == 0:
        raise InputError("the motors do not answer yaw")
    return bool(yaw > 0)
