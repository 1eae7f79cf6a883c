"""Metrics of rate tracking. Error is setpoint − true rate, scored after `settle_s`."""

from collections.abc import Iterable
from dataclasses import replace

from harness.core.metrics import Metric
from harness.scenario.margins import AXES, of_axis

OSCILLATION_DPS = 30.0  # an `oscillation_dps` beyond which a flight is said to oscillate

# Means over the scored time. Each needs only its line here and its term in loop/score.py: in
# `score` for the first group, and in `score_commands` for the second.
RATE_MEANS = (
    Metric("mae_roll_dps", "mean absolute roll error"),
    Metric("mae_pitch_dps", "mean absolute pitch error"),
    Metric("mae_yaw_dps", "mean absolute yaw error"),
)
COMMAND_MEANS = (
    Metric("saturation_pct", "time with a motor at either end of its range; idle is 0.055 or more"),
    Metric("power_pct", "mean square of the motor commands, a proxy for power"),
    Metric("throttle_error_pct", "avoidable gap between the motors' mean and the throttle"),
)

_UNREACHED = "a step was never reached"
# Of the largest axis of GymFC's step, or the worst over steps of chosen sizes.
STEP_RESPONSE = (
    Metric("rise_time_ms", "`steps` only: from 10 % to 90 % of a step", absent=_UNREACHED),
    Metric("overshoot_pct", "`steps` only: peak beyond it, as a share of it", absent=_UNREACHED),
    Metric(
        "settling_time_ms",
        "`steps` only: until the rate stays within 5 % of it (at least 1 deg/s)",
        absent="a step never settled",
    ),
)
AXIS_STEP_METRICS = tuple(
    replace(
        each, name=of_axis(each.name, axis), meaning=f"with `sizes_dps`: {axis}'s `{each.name}`"
    )
    for each in STEP_RESPONSE
    for axis in AXES
)
STEP_METRICS = STEP_RESPONSE + AXIS_STEP_METRICS

METRICS = (
    Metric("mae_dps", "mean absolute error, averaged over the axes"),
    *RATE_MEANS,
    Metric(
        "motor_activity", "change in command per motor over every tick, in full scales a second"
    ),
    Metric("rms_dps", "root mean square error over all axes"),
    Metric("p99_dps", "99th percentile of the largest axis's error, to within about 2 %"),
    Metric("delay_ms", "size of the time shift of the setpoint that best explains the error"),
    *COMMAND_MEANS,
    Metric("oscillation_dps", "largest error above 4 Hz that lasted 0.8 s without a pause"),
    Metric("final_error_dps", "mean error of the largest axis in the last 0.25 s"),
    Metric("out_of_range_pct", "time with a motor command outside 0 to 1, settling included"),
    *STEP_METRICS,
)


def of_step(name: str, axis: str, size_dps: float) -> str:
    """`overshoot_pct` becomes `overshoot_roll_10dps_pct`."""
    return of_axis(name, f"{axis}_{size_dps:g}dps")


def sized_step_metrics(sizes_dps: Iterable[float]) -> tuple[Metric, ...]:
    return tuple(
        replace(
            metric,
            name=of_step(metric.name, axis, size),
            meaning=f"`{metric.name}` of the {axis} steps of {size:g} deg/s",
        )
        for size in sizes_dps
        for metric in STEP_RESPONSE
        for axis in AXES
    )
