"""What a task offers to the rest of the harness, which knows no task by name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Mapping, Sequence

    from harness.core.arrays import Ints
    from harness.core.flights import Flights
    from harness.core.metrics import Metric
    from harness.judge.record import Record
    from harness.report.blocks import Section
    from harness.scenario.common import Scenario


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


class Task:
    """What is flown, and how it is scored.

    Loading a scenario imports its task, so methods import Numba, torch and Plotly themselves.
    """

    schema: type[Scenario]
    metrics: tuple[Metric, ...]  # the first is the headline

    def notable(self, flights: Flights) -> dict[str, Ints]:
        """For each label of a trace, the positions of the episodes that deserve it, best first."""
        headline = self.metrics[0]
        sign = 1 if headline.better == "lower" else -1
        return flights.typical_and_worst(sign * flights.metrics[headline.name])

    def summary(self, record: Record) -> Iterable[Section]:
        """Tables and text for the terminal, Markdown and the top of the HTML report."""
        return ()

    def figures(self, record: Record) -> Iterable[Section]:
        """The task's own part of the rest of the HTML report."""
        return ()

    def invariants(self, scenario: Scenario) -> Sequence[Invariant]:
        """What the fuzzer checks besides the gates and the rule for a lost episode."""
        return ()

    def input_search(self, scenario: Scenario) -> InputSearch | None:
        """Other commands for the fuzzer to try, if the task has any."""
        return None

    def without_late_events(
        self, scenario: Scenario, fixed: Mapping[str, float]
    ) -> Mapping[str, object]:
        """The changes that remove events after an episode's end, once its ranges are `fixed`."""
        return {}
