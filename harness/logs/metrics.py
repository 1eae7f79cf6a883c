"""The metrics that only a flight log has. It also has most of those of rate tracking."""

from harness.core.metrics import Metric

LOG_METRICS = (
    Metric("airborne_s", "time that was scored: in the air, and away from impacts", "higher"),
    Metric("impacts", "impacts that were left out of the score"),
    Metric("response_ms", "half-rise time of a linear fit to the flight, on the slowest axis"),
    Metric("response_overshoot_pct", "that fit's overshoot, which a real step need not have"),
    Metric("unfiltered_noise_dps", "RMS above 80 Hz of the raw gyro, averaged over the axes"),
    Metric("filtered_noise_dps", "the same after the gyro's filters"),
)
