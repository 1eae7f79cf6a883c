"""Metrics of a Gymnasium environment."""

from harness.core.metrics import Metric

METRICS = (
    Metric("success_pct", "episodes that met the thresholds under `success`", "higher", "outcome"),
    Metric("episode_return", "sum of the environment's rewards", "higher"),
    Metric("episode_steps", "steps survived, up to `max_steps`", "higher"),
)
