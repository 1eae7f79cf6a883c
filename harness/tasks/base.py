"""What a task offers to the rest of the harness, which knows no task by name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from harness.core.metrics import TIMING_METRICS, Catalogue, Metric

if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
    from threading import Event

    from harness.controllers.base import Interface
    from harness.core.arrays import Array, Floats, Ints
    from harness.core.flights import Flights, Trace
    from harness.core.json_data import JsonObject
    from harness.judge.record import Record
    from harness.report.blocks import Block, ReportSection
    from harness.report.signals import Timeline
    from harness.scenario.common import Gate, Scenario
    from harness.scenario.draw import Episodes
    from harness.scenario.training import Recipe


@dataclass(frozen=True)
class Invariant:
    """An upper limit on a metric that every flight should keep, gated or not."""

    failure: str  # what to call a flight that is over it, such as "oscillates"
    metric: str
    max: float


@dataclass(frozen=True)
class InputSearch:
    """Ranges of commands that the fuzzer searches in place of a scenario's own."""

    changes: Mapping[str, object]  # to the scenario, by dotted path
    nominal: Mapping[str, float]  # what a range shrinks towards, if not its key's default
    invariants: Sequence[Invariant] = ()  # further ones, which hold only under these commands
    unmeasured: Collection[str] = ()  # metrics that only the scenario's own commands give


@dataclass(frozen=True)
class TuningGoals:
    """The metrics by which `harness tune` compares a controller's settings."""

    error: str  # which it lowers
    error_unit: str
    activity: str  # which it holds to a ratio of the defaults'
    steady: Invariant  # a limit on the mean, which an oscillation breaks


class Task:
    """What is flown, and how it is scored.

    Loading a scenario imports its task, so methods import Numba and torch themselves.
    """

    schema: type[Scenario]
    metrics: tuple[Metric, ...]  # the first is the headline
    tuning: TuningGoals | None = None  # needs the keys `latency_ms` and `payload.mass_g`
    # An export is checked in the first of these that it was trained for, or else in the last.
    export_scenarios: tuple[str, ...] = ()
    export_metrics: tuple[str, ...] = ()  # which an export may not worsen; by default the headline
    key_conditions: tuple[str, ...] = ()  # keys that a report shows even at their defaults
    plant: str | None = None  # the kind, from `rigs.plants`, that a rig may supply to `fly`
    gives_traces = True  # without which a user can have no metrics of their own
    window_metrics: tuple[str, ...] = ()  # those that `measure_window` gives
    threads = True  # whether batches may fly at the same time

    def catalogue(self, more: Iterable[Metric] = ()) -> Catalogue:
        """Its metrics, those that a rig may add, and those of a scenario or a job."""
        return Catalogue([*self.metrics, *TIMING_METRICS, *more], self.widening)

    def widening(self, flights: Flights, metric: str) -> float:
        """A factor on a mean's interval, where so little flying can miss rare, large values."""
        return 1.0

    def upgrade_flights(
        self, flights: Flights, scenario: JsonObject, parameters: Mapping[str, Array]
    ) -> None:
        """Fill in what the record of an earlier release lacks."""

    def fly(
        self,
        episodes: Episodes,
        controller: Any,
        plant: Any = None,
        *,
        traced: bool = False,
        stop: Event | None = None,
    ) -> Flights:
        """Fly one batch of episodes with a new controller, by default on the task's own plant.

        With `traced`, each episode gets a trace that carries its index. A long flight should raise
        `KeyboardInterrupt` once `stop` is set.
        """
        raise NotImplementedError

    def examine(
        self, episodes: Episodes, start: Callable[[Episodes | None], Any], *, quick: bool = False
    ) -> Flights | None:
        """Further metrics and facts that take trials of their own, such as margins.

        `start` makes a new controller. `quick` allows an estimate.
        """
        return None

    def measure_window(self, gate: Gate, window: Trace) -> float:
        """A gate's metric, over the part of a trace that it names. Time counts from `after`."""
        raise NotImplementedError

    def batch_size(self, episodes: int, controller: object) -> int:
        """How many of these episodes the built-in rig flies together.

        A network's rounding may depend on its batch, so for one this must not depend on the cores.
        """
        return 512

    def interface(self, scenario: Scenario) -> Interface:
        """What its controllers observe and command. With this, every general kind can fly it."""
        from harness.controllers.base import Interface

        return Interface(task=scenario.task, inputs={}, output="action", output_width=0)

    def describe(self, scenario: Scenario) -> Iterable[str]:
        """Lines that `harness check` prints about what would be flown."""
        return ()

    def check(self, scenario: Scenario) -> None:
        """Raise `InputError` for a fault of the scenario that its schema alone cannot find."""

    def greatest_tilt_deg(self, episodes: Episodes) -> float:
        """How far the setpoints would tilt an aircraft that is free to fall."""
        return 0.0

    def start_height_m(self, episode: Episodes) -> float:
        """Where its plant is `FLIGHT`: how high this one episode begins."""
        raise NotImplementedError

    def recipes(self) -> tuple[Recipe, ...]:
        """Each algorithm that trains a policy for it, with its defaults. The first is the usual."""
        return ()

    def notable(self, flights: Flights) -> dict[str, Ints]:
        """For each label of a trace, the positions of the episodes that deserve it, best first."""
        headline = self.metrics[0]
        return flights.typical_and_worst(headline.sign * flights.metrics[headline.name])

    def scores(self, record: Record) -> ReportSection:
        """The main table of results."""
        from harness.report.sections.scores import every_mean

        return every_mean(record)

    def summary(self, record: Record) -> Iterable[ReportSection]:
        """Tables and text for the terminal, Markdown and the top of the HTML report."""
        return ()

    def figures(self, record: Record) -> Iterable[ReportSection]:
        """The task's own part of the rest of the HTML report."""
        return ()

    def fly_each(self, episodes: Episodes, makers: Sequence[Callable[[], object]]) -> Flights:
        """The same episodes with each maker's controller in turn, as a search flies them."""
        from harness.core.flights import join
        from harness.rigs.builtin import fly_controller

        return join([fly_controller(episodes, maker) for maker in makers])

    def examine_each(
        self, episodes: Episodes, makers: Sequence[Callable[[], object]], *, quick: bool
    ) -> Flights:
        """Likewise for `examine`, which must have something to give."""
        from harness.core.flights import join

        def examined(make: Callable[[], object]) -> Flights:
            flights = self.examine(episodes, lambda _: make(), quick=quick)
            assert flights is not None
            return flights

        return join([examined(make) for make in makers])

    def step_metrics(self, scenario: Scenario) -> set[str]:
        """The metrics of responses to steps, whose gates `harness tune` holds."""
        return set()

    def estimate_steps(
        self, episodes: Episodes, fly: Callable[[Episodes], Flights]
    ) -> Mapping[str, Floats]:
        """Those metrics, from as little flying as will do. `fly` is a `fly_each`."""
        return fly(episodes).metrics

    def shortened(self, episodes: Episodes, scored_s: float) -> Mapping[str, Floats]:
        """Values, by dotted path, that end episodes after this much scored flight, if they can."""
        return {}

    def invariants(self, scenario: Scenario) -> Sequence[Invariant]:
        """What the fuzzer checks besides the gates and the rule for a lost episode."""
        return ()

    def oscillating(self, record: Record, controller: str) -> int:
        """In how many of a record's episodes a controller oscillated, lost or not."""
        return 0

    def input_search(self, scenario: Scenario) -> InputSearch | None:
        """Other commands for the fuzzer to try, if the task has any."""
        return None

    def without_late_events(
        self, scenario: Scenario, fixed: Mapping[str, float]
    ) -> Mapping[str, object]:
        """The changes that remove events after an episode's end, once its ranges are `fixed`."""
        return {}

    def timeline(self, values: Mapping[str, float]) -> Timeline:
        """What to mark on an episode's plots, given its scenario's numbers by dotted path."""
        from harness.report.signals import Timeline

        return Timeline()

    def plot_episode(
        self, traces: Mapping[str, Trace], colours: Mapping[str, str], timeline: Timeline
    ) -> list[Block]:
        """One episode, as flown by one or more controllers. The first is the one in question."""
        from harness.report import signals

        return signals.over_time(signals.panels(traces, colours), timeline)
