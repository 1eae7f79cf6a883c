"""The rate-tracking task, as the rest of the harness sees it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import cast

from harness.scenario.common import Scenario
from harness.tasks.base import InputSearch, Invariant, Task
from harness.tasks.rate import fuzzing
from harness.tasks.rate.metrics import METRICS
from harness.tasks.rate.scenario import RateScenario


class RateTask(Task):
    schema = RateScenario
    metrics = METRICS

    def invariants(self, scenario: Scenario) -> Sequence[Invariant]:
        return fuzzing.invariants(cast(RateScenario, scenario))

    def input_search(self, scenario: Scenario) -> InputSearch:
        return fuzzing.stick_search(cast(RateScenario, scenario))

    def without_late_events(
        self, scenario: Scenario, fixed: Mapping[str, float]
    ) -> Mapping[str, object]:
        return fuzzing.without_late_events(cast(RateScenario, scenario), fixed)


TASK = RateTask()
