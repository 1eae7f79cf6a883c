"""Dead reckoning, and the command that takes a drone to a known marker soonest."""

import math
from typing import Any

import numpy as np

from firmware_bridge.delivery import ACTION_LIMITS, MAX_SPEED_MPS, STEP_S
from harness.core.arrays import Array, Floats32
from harness.sim.formation.plant import NOMINAL_LAG_S

# The speed limit is per axis, so a drone that flies askew is faster. It turns toward its partner,
# which keeps both markers in view, and stops short of the 45° where its own would leave the image.
CRAB_RAD = np.radians(40)
CRAB_FADE_M = (2.0, 4.0)  # close in, the bearing says little and turning gains nothing


def dead_reckon(rate: Any, command: Any) -> tuple[Any, Any]:
    """The way covered in one step at the nominal lag, and the rate after it; NumPy or torch."""
    gap, kept = rate - command, math.exp(-STEP_S / NOMINAL_LAG_S)
    return command * STEP_S + gap * (NOMINAL_LAG_S * (1 - kept)), command + gap * kept


def guide(marker_m: Array, coast_m: Array, coast_rad: Array, side: Array) -> Floats32:
    """Actions [..., 3], given body-axis vectors [..., 2] and `side`, from −1 (right) to 1.

    `coast_m` and `coast_rad` are how far the drone would still move and turn if left alone: its
    rates times the lag. A command shifts that resting point by itself times the step.
    """
    command = (marker_m - coast_m) / STEP_S
    command /= np.maximum(np.abs(command).max(-1, keepdims=True) / MAX_SPEED_MPS, 1)
    bearing = np.arctan2(marker_m[..., 1], marker_m[..., 0])
    turn = bearing - side * CRAB_RAD - coast_rad
    turn *= np.interp(np.hypot(marker_m[..., 0], marker_m[..., 1]), CRAB_FADE_M, (0, 1))
    action = np.concatenate([command, np.degrees(turn / STEP_S)[..., None]], -1)
    return np.asarray(np.clip(action, -ACTION_LIMITS, ACTION_LIMITS), np.float32)
