"""Metrics of rate tracking. Error is setpoint − true rate, scored after `settle_s`."""

from harness.core.metrics import Metric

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

STEP_METRICS = (
    Metric("rise_time_ms", "`steps` only: from 10 % to 90 % of the largest axis's step"),
    Metric("overshoot_pct", "`steps` only: peak beyond that step, as a share of it"),
    Metric("settling_time_ms", "`steps` only: until that axis stays within 5 % (at least 1 deg/s)"),
)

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
