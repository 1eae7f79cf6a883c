"""The Gymnasium task, as the rest of the harness sees it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from harness.tasks.base import Task
from harness.tasks.gymnasium.metrics import METRICS
from harness.tasks.gymnasium.scenario import GymnasiumScenario

if TYPE_CHECKING:
    from collections.abc import Iterable

    from harness.judge.record import Record
    from harness.report.blocks import Section


class GymnasiumTask(Task):
    schema = GymnasiumScenario
    metrics = METRICS

    def figures(self, record: Record) -> Iterable[Section]:
        from harness.tasks.gymnasium import report

        return report.figures(record)


TASK = GymnasiumTask()
