"""The episodes whose traces were kept, each with every controller that has a trace of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from harness.core.flights import FIRST, Trace
from harness.judge.record import Record
from harness.report import plots
from harness.report.blocks import Block, ReportSection, Tabs, Text
from harness.report.signals import is_controllers_own
from harness.report.units import in_words
from harness.report.wording import again, listed

_UNRELATED = ("log", "fuzz", "bench")  # kinds whose traces share no episode, whatever their indices


def figures(record: Record) -> Iterator[ReportSection]:
    if record.kind == "compare":  # which pairs its traces itself
        return
    pages = dict(_one_by_one(record) if record.kind in _UNRELATED else _by_episode(record))
    blocks = [Tabs(pages)] if len(pages) > 1 else next(iter(pages.values()), [])
    untraced = [name for name, flights in record.flights.items() if not flights.traces]
    if record.kind == "log" and pages and untraced:
        blocks = [
            *blocks,
            Text(f"Not scored, and so not drawn: {listed(untraced)}.", "muted"),
        ]
    title = "Flights" if len(pages) != 1 else f"Flights, {next(iter(pages))}"
    yield ReportSection("Gyro over time" if record.kind == "bench" else title, blocks)


def plot_episode(record: Record, traces: Mapping[str, Trace]) -> list[Block]:
    """Traces of one episode, by controller, as the record's task draws them."""
    empty = [name for name, trace in traces.items() if not len(trace.t_s)]
    notes = [Text(f"The trace of {listed(empty)} has no samples.", "muted")] if empty else []
    if not (traces := {name: trace for name, trace in traces.items() if name not in empty}):
        return [*notes]
    # The traces of other jobs, such as a fuzzer's, did not fly the record's own scenario.
    values = (
        record.numbers(next(iter(traces.values())).episode)
        if record.kind in ("run", "explain", "compare")
        else {}
    )
    colours = plots.colours(record.controllers)
    return [*record.task.plot_episode(traces, colours, record.task.timeline(values)), *notes]


def _one_by_one(record: Record) -> Iterator[tuple[str, Sequence[Block]]]:
    for name, flights in record.flights.items():
        for trace in flights.traces[:1]:
            yield name, plot_episode(record, {name: trace})


def _by_episode(record: Record) -> Iterator[tuple[str, Sequence[Block]]]:
    """Those behind a failure come first, and then those that compare the most controllers."""
    kept: dict[int, list[tuple[str, Trace]]] = {}
    for name, flights in record.flights.items():
        for trace in flights.traces:
            kept.setdefault(trace.episode, []).append((name, trace))
    at_fault = {failure.worst_episode: failure.controller for failure in record.failures}
    for episode in sorted(kept, key=lambda e: (e not in at_fault, -len(dict(kept[e])))):
        subject = at_fault.get(episode, record.details.get("controller"))
        traces = dict(sorted(kept[episode], key=lambda k: (k[0] != subject, not k[1].is_notable)))
        shared = len(traces) > 1 and any(trace.label == FIRST for trace in traces.values())
        if shared or record.kind == "explain" or any(t.is_notable for _, t in kept[episode]):
            blocks = _overlay(record, traces) + _not_traced(record, episode, traces)
            yield _title(record, episode, kept[episode]), blocks


def _overlay(record: Record, traces: Mapping[str, Trace]) -> list[Block]:
    """Among many episodes, inner signals are drawn for the first controller, if it is judged."""
    subject = next(iter(traces))
    judged = {gate.controller for gate in record.gates} | {f.controller for f in record.failures}
    crowded = [
        name
        for name, trace in traces.items()
        if any(map(is_controllers_own, trace.signals))
        and (name != subject or (judged and name not in judged))
    ]
    if not crowded or len(record.flights[subject].diverged) == 1:
        return plot_episode(record, traces)
    shown = dict(traces)
    for name in crowded:
        signals = {k: v for k, v in traces[name].signals.items() if not is_controllers_own(k)}
        shown[name] = replace(traces[name], signals=signals)
    note = (
        f"The inner signals of {listed(crowded)}, such as PID terms, are left out here to keep the "
        "page small. They are in traces.npz, and on the page that explains an episode."
    )
    return [*plot_episode(record, shown), Text(note, "muted")]


def _title(record: Record, episode: int, kept: Sequence[tuple[str, Trace]]) -> str:
    """As in "episode 86: worst for raearl and betaflight"."""
    reasons: dict[str, list[str]] = {}
    for name, trace in kept:
        alone = len(record.flights[name].diverged) == 1  # and so typical of nothing
        if trace.is_notable and trace.label and not (alone and trace.label == "typical"):
            reasons.setdefault(in_words(trace.label), []).append(name)
    words = "; ".join(f"{reason} for {listed(names)}" for reason, names in reasons.items())
    words = words or listed([name for name, _ in kept])
    return "real and simulated" if record.kind == "fit" else f"episode {episode}: {words}"


def _not_traced(record: Record, episode: int, traces: Mapping[str, Trace]) -> list[Block]:
    if not (missing := [name for name in record.flights if name not in traces]):
        return []
    text = f"No trace of this episode was kept for {listed(missing)}."
    steps = again(record, "To draw every controller on it:", "explain", "--episode", episode)
    return [Text(text, "muted"), *steps * (record.kind == "run")]
