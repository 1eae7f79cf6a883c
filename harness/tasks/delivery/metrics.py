"""Metrics of the delivery task. An episode that is not lost ends in one of the four outcomes."""

from harness.core.metrics import Metric


def _failure(name: str, meaning: str, tolerated_pct: float | None = None) -> Metric:
    return Metric(
        name, meaning, kind="outcome", fails="completion_pct", tolerated_pct=tolerated_pct
    )


METRICS = (
    Metric("completion_pct", "episodes completed", "higher", "outcome"),
    Metric("completion_steps", "steps of 0.8 s that a completed episode took", kind="conditional"),
    _failure("too_close_pct", "episodes ended by a separation under 1 m", tolerated_pct=1),
    _failure("too_far_pct", "episodes ended by a separation over 7 m"),
    _failure("out_of_time_pct", "episodes not completed in 30 steps"),
    Metric("min_separation_m", "smallest distance between the drones", "higher"),
    Metric("max_separation_m", "largest distance between the drones"),
    Metric("marker_error_m", "at the end, the larger of the drones' distances to a marker"),
    Metric("team_reward", "sum of the shared reward over the episode", "higher"),
)
