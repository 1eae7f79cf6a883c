"""The position-tracking task, as the rest of the harness sees it."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from harness.core.json_data import leaves
from harness.rigs.plants import FLIGHT, FlightPlant
from harness.scenario.fields import bounds
from harness.scenario.margins import FREE_MARGIN_METRICS
from harness.tasks.base import Invariant, Task, TuningGoals
from harness.tasks.position.metrics import METRICS, most_oscillation_dps
from harness.tasks.position.scenario import PositionScenario

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from threading import Event

    from harness.controllers.base import Controller, Interface
    from harness.core.flights import Flights, Trace
    from harness.judge.record import Record
    from harness.report.blocks import Block, ReportSection
    from harness.report.signals import Timeline
    from harness.scenario.common import Gate, Scenario
    from harness.scenario.draw import Episodes
    from harness.scenario.training import Recipe


def _steady(gust_mps: float) -> Invariant:
    return Invariant("oscillates", "oscillation_dps", most_oscillation_dps(gust_mps))


class PositionTask(Task):
    schema = PositionScenario
    metrics = METRICS + FREE_MARGIN_METRICS
    tuning = TuningGoals("position_rms_m", "m", "motor_activity", _steady(0))
    export_scenarios = ("position_learned",)
    export_metrics = ("position_rms_m", "motor_activity")
    window_metrics = ("position_rms_m", "estimate_rms_m", "position_max_m")
    plant = FLIGHT
    key_conditions = ("trajectory", "latency_ms")

    def fly(
        self,
        episodes: Episodes,
        controller: Controller,
        plant: FlightPlant | None = None,
        *,
        traced: bool = False,
        stop: Event | None = None,
    ) -> Flights:
        from harness.tasks.position.loop import world

        return world.fly(episodes, controller, plant, traced=traced, stop=stop)

    def measure_window(self, gate: Gate, window: Trace) -> float:
        place = window.signals["believed_m" if gate.metric == "estimate_rms_m" else "position_m"]
        squares = ((place - window.signals["target_m"]) ** 2).sum(1)
        return float((squares.max() if gate.metric == "position_max_m" else squares.mean()) ** 0.5)

    def examine(
        self,
        episodes: Episodes,
        start: Callable[[Episodes | None], Controller],
        *,
        quick: bool = False,
    ) -> Flights | None:
        if episodes.scenario.margins is None:
            return None
        from harness.stability.measure import measure_margins
        from harness.tasks.position.probe import PositionProbe

        return measure_margins(episodes, start, PositionProbe, quick=quick)

    def interface(self, scenario: Scenario) -> Interface:
        from harness.tasks.position.interface import interface

        return interface(cast(PositionScenario, scenario))

    def describe(self, scenario: Scenario) -> Iterable[str]:
        from harness.sim.summary import describe_aircraft

        return describe_aircraft(scenario)

    def invariants(self, scenario: Scenario) -> Sequence[Invariant]:
        assert isinstance(scenario, PositionScenario)
        always = [Invariant("motors out of range", "out_of_range_pct", 0.0)]
        steady = _steady(bounds(scenario.faults.wind.gust_mps)[1])
        return [*always, steady] if scenario.scores_at_least_s(1.5) else always

    def oscillating(self, record: Record, controller: str) -> int:
        values = record.flights[controller].metrics.get("oscillation_dps")
        if values is None or not len(values):
            return 0
        path = "faults.wind.gust_mps"
        stated = dict(leaves(record.scenario)).get(path, 0)  # a tune's record holds no draws
        ends = stated["uniform"] if isinstance(stated, dict) else [cast(float, stated)]
        gust_mps = max(record.parameters.get(path, ends))
        return int((values > _steady(gust_mps).max).sum())

    def without_late_events(
        self, scenario: Scenario, fixed: Mapping[str, float]
    ) -> Mapping[str, object]:
        from harness.scenario.draw import draw
        from harness.tasks.position.loop.path import scored_s

        episode = draw(scenario, [0], overrides=fixed)
        end_s = float((episode.value("settle_s") + scored_s(episode))[0])
        return cast(PositionScenario, scenario).without_faults_after(end_s, fixed)

    def start_height_m(self, episode: Episodes) -> float:
        trajectory = cast(PositionScenario, episode.scenario).trajectory
        if trajectory.path is not None:
            return float(trajectory.points()[0, 3])
        return float(episode.value("trajectory.height_m")[0])

    def recipes(self) -> tuple[Recipe, ...]:
        from harness.tasks.position.training.recipes import RECIPES

        return RECIPES

    def scores(self, record: Record) -> ReportSection:
        from harness.tasks.position import report

        return report.scores(record)

    def summary(self, record: Record) -> Iterable[ReportSection]:
        from harness.stability import report as margins

        return margins.summary(record)

    def figures(self, record: Record) -> Iterable[ReportSection]:
        from harness.stability import report as margins

        return margins.figures(record)

    def timeline(self, values: Mapping[str, float]) -> Timeline:
        from harness.report.signals import aircraft_timeline

        return aircraft_timeline(values)

    def plot_episode(
        self, traces: Mapping[str, Trace], colours: Mapping[str, str], timeline: Timeline
    ) -> list[Block]:
        from harness.tasks.position import report

        return report.plot_episode(traces, colours, timeline)


TASK = PositionTask()
