"""What a position controller is given."""

from itertools import accumulate

from harness.core.inputs import SENSOR_WIDTHS

# All but the gyro are in world axes. The attitude is w, x, y, z, from body to world.
INPUTS = {
    "position_m": 3,
    "velocity_mps": 3,
    "attitude": 4,
    "gyro_dps": 3,
    "target_m": 3,
    "target_mps": 3,
    "target_mps2": 3,
}
OPTIONAL_INPUTS = {"target_mps3": 3, "target_mps4": 3, **SENSOR_WIDTHS}
WIDTHS = INPUTS | OPTIONAL_INPUTS
# Where each begins, when all are joined in this order.
STARTS = dict(zip(WIDTHS, accumulate(WIDTHS.values(), initial=0), strict=False))
OBSERVED_WIDTH = sum(WIDTHS.values())
