"""The Gymnasium task, as the rest of the harness sees it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from harness.scenario.training import Recipe
from harness.tasks.base import Task
from harness.tasks.gymnasium.metrics import METRICS
from harness.tasks.gymnasium.scenario import GymnasiumScenario

if TYPE_CHECKING:
    from collections.abc import Iterable
    from threading import Event

    from harness.controllers.base import Controller, Interface
    from harness.core.arrays import Ints
    from harness.core.flights import Flights
    from harness.judge.record import Record
    from harness.report.blocks import ReportSection
    from harness.scenario.common import Scenario
    from harness.scenario.draw import Episodes


class GymnasiumTask(Task):
    gives_traces = False
    schema = GymnasiumScenario
    metrics = METRICS
    threads = False  # a step is mostly Python

    def recipes(self) -> tuple[Recipe, ...]:
        from harness.tasks.gymnasium.training.recipes import RECIPES

        return RECIPES

    def figures(self, record: Record) -> Iterable[ReportSection]:
        from harness.tasks.gymnasium import report

        return report.figures(record)

    def fly(
        self,
        episodes: Episodes,
        controller: Controller,
        plant: None = None,
        *,
        traced: bool = False,
        stop: Event | None = None,
    ) -> Flights:
        from harness.tasks.gymnasium import loop

        return loop.fly(episodes, controller)

    def batch_size(self, episodes: int, controller: object) -> int:
        return 50  # enough to hide the cost of calling the policy

    def notable(self, flights: Flights) -> dict[str, Ints]:
        return {}  # its flights have no traces

    def interface(self, scenario: Scenario) -> Interface:
        from harness.tasks.gymnasium import loop

        assert isinstance(scenario, GymnasiumScenario)
        return loop.interface(scenario)

    def check(self, scenario: Scenario) -> None:
        from harness.tasks.gymnasium import loop

        assert isinstance(scenario, GymnasiumScenario)
        loop.require_telling_gates(scenario)


TASK = GymnasiumTask()
