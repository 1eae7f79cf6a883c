"""The delivery task, as the rest of the harness sees it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from harness.rigs.plants import VELOCITIES
from harness.scenario.training import Recipe
from harness.tasks.base import Task
from harness.tasks.delivery.metrics import METRICS
from harness.tasks.delivery.scenario import DeliveryScenario

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from threading import Event

    from harness.controllers.base import Controller, Interface
    from harness.core.arrays import Ints
    from harness.core.flights import Flights, Trace
    from harness.judge.record import Record
    from harness.report.blocks import Block, ReportSection
    from harness.report.signals import Timeline
    from harness.scenario.common import Scenario
    from harness.scenario.draw import Episodes
    from harness.sim.formation.plant import DeliveryPlant


class DeliveryTask(Task):
    schema = DeliveryScenario
    metrics = METRICS
    export_scenarios = ("delivery",)
    export_metrics = ("completion_pct", "completion_steps")
    plant = VELOCITIES

    def recipes(self) -> tuple[Recipe, ...]:
        from harness.tasks.delivery.training.recipes import RECIPES

        return RECIPES

    def notable(self, flights: Flights) -> dict[str, Ints]:
        from harness.tasks.delivery import loop

        return loop.notable(flights)

    def summary(self, record: Record) -> Iterable[ReportSection]:
        from harness.tasks.delivery import report

        return report.summary(record)

    def figures(self, record: Record) -> Iterable[ReportSection]:
        from harness.tasks.delivery import report

        return report.figures(record)

    def plot_episode(
        self, traces: Mapping[str, Trace], colours: Mapping[str, str], timeline: Timeline
    ) -> list[Block]:
        from harness.tasks.delivery import report

        return report.plot_episode(traces, colours, timeline)

    def fly(
        self,
        episodes: Episodes,
        controller: Controller,
        plant: DeliveryPlant | None = None,
        *,
        traced: bool = False,
        stop: Event | None = None,
    ) -> Flights:
        from harness.tasks.delivery import loop

        return loop.fly(episodes, controller, plant, traced=traced)

    def interface(self, scenario: Scenario) -> Interface:
        from harness.tasks.delivery.interface import INTERFACE

        return INTERFACE


TASK = DeliveryTask()
