"""The metrics that only a flight log has. It also has most of those of rate tracking."""

from harness.core.metrics import Metric

LOG_METRICS = (
    Metric("airborne_s", "time that was scored: in the air, and away from impacts", "higher"),
    Metric("impacts", "impacts that were left out of the score"),
    Metric("response_ms", "time for the step response to reach one half, on the slowest axis"),
    Metric("response_overshoot_pct", "the step response's peak over 1, on the worst axis"),
    Metric("unfiltered_noise_dps", "RMS above 80 Hz of the raw gyro, averaged over the axes"),
    Metric("filtered_noise_dps", "the same after the gyro's filters"),
)
