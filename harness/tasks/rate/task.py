"""The rate-tracking task, as the rest of the harness sees it."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import numpy as np

from harness.rigs.plants import MOTORS
from harness.scenario.common import Scenario
from harness.scenario.margins import MARGIN_METRICS
from harness.scenario.training import Recipe
from harness.tasks.base import InputSearch, Invariant, Task, TuningGoals
from harness.tasks.rate import fuzzing, rare_moves, windows
from harness.tasks.rate.metrics import METRICS, OSCILLATION_DPS, STEP_METRICS, sized_step_metrics
from harness.tasks.rate.scenario import RateScenario

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from threading import Event

    from harness.controllers.base import Interface, RateController
    from harness.core.arrays import Array, Floats
    from harness.core.flights import Flights, Trace
    from harness.core.json_data import JsonObject
    from harness.judge.record import Record
    from harness.report.blocks import Block, ReportSection
    from harness.report.signals import Timeline
    from harness.rigs.plants import MotorPlant
    from harness.scenario.common import Gate, Scenario
    from harness.scenario.draw import Episodes

# Steady flight oscillates by 1 to 5 deg/s, also on twins with turbulence.
_STEADY = Invariant("oscillates", "oscillation_dps", 10)


class RateTask(Task):
    schema = RateScenario
    metrics = METRICS + MARGIN_METRICS
    tuning = TuningGoals("mae_dps", "deg/s", "motor_activity", _STEADY)
    export_scenarios = ("many_quads", "payload_163g")
    export_metrics = ("mae_dps", "motor_activity")
    key_conditions = ("maneuver", "latency_ms")
    plant = MOTORS
    window_metrics = windows.WINDOW_METRICS

    def widening(self, flights: Flights, metric: str) -> float:
        in_hover = metric in {each.name for each in MARGIN_METRICS}
        return 1.0 if in_hover else rare_moves.stretch(flights, metric)

    def upgrade_flights(
        self, flights: Flights, scenario: JsonObject, parameters: Mapping[str, Array]
    ) -> None:
        if not len(flights.pilot_s):
            flights.pilot_s = rare_moves.stored_pilot_s(scenario, parameters, len(flights.diverged))

    def scores(self, record: Record) -> ReportSection:
        from harness.tasks.rate import report

        return report.scores(record)

    def summary(self, record: Record) -> Iterable[ReportSection]:
        from harness.stability import report as margins
        from harness.tasks.rate import step_report

        return [*step_report.summary(record), *margins.summary(record)]

    def figures(self, record: Record) -> Iterable[ReportSection]:
        from harness.stability import report as margins
        from harness.tasks.rate import report

        return [*margins.figures(record), *report.figures(record)]

    def timeline(self, values: Mapping[str, float]) -> Timeline:
        from harness.report.signals import aircraft_timeline

        return aircraft_timeline(values)

    def plot_episode(
        self, traces: Mapping[str, Trace], colours: Mapping[str, str], timeline: Timeline
    ) -> list[Block]:
        from harness.tasks.rate import report

        return report.plot_episode(traces, colours, timeline)

    def fly_each(self, episodes: Episodes, makers: Sequence[Callable[[], object]]) -> Flights:
        from harness.controllers.betaflight.controller import BetaflightController
        from harness.core.compiled import LANES
        from harness.tasks.rate.tuning import fly_tunes

        tunes = [each for make in makers if isinstance(each := make(), BetaflightController)]
        if len(tunes) == len(makers) and len(episodes) % LANES == 0:
            return fly_tunes(episodes, tunes)
        return super().fly_each(episodes, makers)

    def examine_each(
        self, episodes: Episodes, makers: Sequence[Callable[[], object]], *, quick: bool
    ) -> Flights:
        from harness.controllers.betaflight.controller import BetaflightController
        from harness.tasks.rate.tuning import estimate_margins

        tunes = [each for make in makers if isinstance(each := make(), BetaflightController)]
        if quick and len(tunes) == len(makers):
            return estimate_margins(episodes, tunes)
        return super().examine_each(episodes, makers, quick=quick)

    def step_metrics(self, scenario: Scenario) -> set[str]:
        sizes_dps = cast(RateScenario, scenario).maneuver.sizes_dps or ()
        return {metric.name for metric in STEP_METRICS + sized_step_metrics(sizes_dps)}

    def estimate_steps(
        self, episodes: Episodes, fly: Callable[[Episodes], Flights]
    ) -> Mapping[str, Floats]:
        from harness.tasks.rate.tuning import estimate_steps

        return estimate_steps(episodes, fly)

    def shortened(self, episodes: Episodes, scored_s: float) -> Mapping[str, Floats]:
        from harness.tasks.rate.tuning import shortened

        return shortened(episodes, scored_s)

    def describe(self, scenario: Scenario) -> Iterable[str]:
        from harness.sim.summary import describe_aircraft

        return describe_aircraft(scenario)

    def invariants(self, scenario: Scenario) -> Sequence[Invariant]:
        return fuzzing.invariants(cast(RateScenario, scenario))

    def oscillating(self, record: Record, controller: str) -> int:
        values = record.flights[controller].metrics.get(_STEADY.metric)
        if values is None or not len(values := values[~np.isnan(values)]):
            return 0
        # Rough sticks take up to 8 % of a sound controller's episodes over the lower limit. So
        # that holds only where it is the rule: for the mean, or for over a fifth of them.
        is_usual = values.mean() > _STEADY.max or (values > _STEADY.max).mean() > 1 / 5
        return int((values > (_STEADY.max if is_usual else OSCILLATION_DPS)).sum())

    def input_search(self, scenario: Scenario) -> InputSearch:
        return fuzzing.stick_search(cast(RateScenario, scenario))

    def without_late_events(
        self, scenario: Scenario, fixed: Mapping[str, float]
    ) -> Mapping[str, object]:
        return fuzzing.without_late_events(cast(RateScenario, scenario), fixed)

    def fly(
        self,
        episodes: Episodes,
        controller: RateController,
        plant: MotorPlant | None = None,
        *,
        traced: bool = False,
        stop: Event | None = None,
    ) -> Flights:
        from harness.tasks.rate.loop import fused, stepped

        kinds = {spec.kind for spec in episodes.scenario.controllers.values()}
        if plant is None and "betaflight" in kinds:
            fused.compile_loop()
        return stepped.fly(episodes, controller, plant, traced=traced, stop=stop)

    def examine(
        self,
        episodes: Episodes,
        start: Callable[[Episodes | None], RateController],
        *,
        quick: bool = False,
    ) -> Flights | None:
        if episodes.scenario.margins is None:
            return None
        from harness.stability.measure import measure_margins
        from harness.tasks.rate.probe import RateProbe

        return measure_margins(episodes, start, RateProbe, quick=quick)

    def measure_window(self, gate: Gate, window: Trace) -> float:
        return windows.measure_window(gate, window)

    def batch_size(self, episodes: int, controller: object) -> int:
        from harness.tasks.rate.loop import stepped

        return stepped.batch_size(episodes, controller)

    def interface(self, scenario: Scenario) -> Interface:
        from harness.tasks.rate.interface import interface

        assert isinstance(scenario, RateScenario)
        return interface(scenario)

    def check(self, scenario: Scenario) -> None:
        assert isinstance(scenario, RateScenario)
        scenario.maneuver.step_sticks(scenario.rates.curve)  # by now, a tune has had its say

    def greatest_tilt_deg(self, episodes: Episodes) -> float:
        from harness.tasks.rate.loop import stepped

        return stepped.greatest_tilt_deg(episodes)

    def recipes(self) -> tuple[Recipe, ...]:
        from harness.tasks.rate.training.recipes import RECIPES

        return RECIPES


TASK = RateTask()
