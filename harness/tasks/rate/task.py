"""The rate-tracking task, as the rest of the harness sees it."""

from __future__ import annotations

from harness.tasks.base import Task
from harness.tasks.rate.metrics import METRICS
from harness.tasks.rate.scenario import RateScenario


class RateTask(Task):
    schema = RateScenario
    metrics = METRICS


TASK = RateTask()
