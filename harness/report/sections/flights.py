"""The episodes whose traces were kept."""

from collections.abc import Iterator, Mapping, Sequence

from harness.core.flights import Trace
from harness.judge.record import Record
from harness.report import plots
from harness.report.blocks import Block, Section, Tabs


def figures(record: Record) -> Iterator[Section]:
    if record.kind == "compare":  # which draws its traces over each other
        return
    pages: dict[str, Sequence[Block]] = {}
    for name, flights in record.flights.items():
        for trace in flights.traces:
            if trace.is_notable and (blocks := plot_episode(record, {name: trace})):
                alone = len(flights.diverged) == 1  # and so typical of nothing
                unlabelled = trace.label in ("", name) or (alone and trace.label == "typical")
                label = name if unlabelled else f"{name}: {trace.label}"
                label += "" if alone else f" (episode {trace.episode})"
                pages[f"{label} #{len(pages) + 1}" if label in pages else label] = blocks
    yield Section("Flights", [Tabs(pages)] if pages else [])


def plot_episode(record: Record, traces: Mapping[str, Trace]) -> list[Block]:
    """Traces of one episode, by controller, as the record's task draws them."""
    if not (traces := {name: trace for name, trace in traces.items() if len(trace.t_s)}):
        return []
    # The traces of other jobs, such as a fuzzer's, did not fly the record's own scenario.
    values = (
        record.numbers(next(iter(traces.values())).episode)
        if record.kind in ("run", "explain", "compare")
        else {}
    )
    colours = plots.colours(record.controllers)
    return record.task.plot_episode(traces, colours, record.task.timeline(values))
