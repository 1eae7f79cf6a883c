"""What a task offers to the rest of the harness, which knows no task by name."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterable

    from harness.core.arrays import Ints
    from harness.core.flights import Flights
    from harness.core.metrics import Metric
    from harness.judge.record import Record
    from harness.report.blocks import Section
    from harness.scenario.common import Scenario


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
