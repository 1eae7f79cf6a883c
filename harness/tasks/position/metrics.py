"""Metrics of position tracking. Error is target − true position, scored after `settle_s`."""

from typing import TypeVar

from harness.core.arrays import Floats
from harness.core.metrics import Metric

Gust = TypeVar("Gust", float, Floats)

METRICS = (
    Metric("position_rms_m", "root mean square distance from the target to the true position"),
    Metric("estimate_rms_m", "the same to where the aircraft believed that it was"),
    Metric("position_max_m", "the greatest true distance from the target"),
    Metric("height_rms_m", "root mean square of the vertical part of the true error"),
    Metric("heading_rms_deg", "root mean square turn about the vertical, away from x"),
    Metric("tilt_max_deg", "the greatest tilt from level"),
    Metric(
        "oscillation_dps",
        "largest body rate above 1.5 Hz, beyond the path's own, that lasted 1 s without a pause",
    ),
    Metric(
        "motor_activity", "change in command per motor over every tick, in full scales a second"
    ),
    Metric("saturation_pct", "time with a motor at either end of its range; idle is 0.055 or more"),
    Metric("power_pct", "mean square of the motor commands, a proxy for power"),
    Metric("out_of_range_pct", "time with a motor command outside 0 to 1, settling included"),
    Metric(
        "swing_max_deg",
        "with a rope: its greatest angle from straight down, settling included",
        kind="conditional",
    ),
)


def most_oscillation_dps(gust_mps: Gust) -> Gust:
    """What counts as an oscillation: a sine of ±47 deg/s, and more where gusts must be answered."""
    return 30 + 15 * gust_mps
