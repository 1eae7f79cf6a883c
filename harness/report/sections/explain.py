"""One episode of a stored run, flown again."""

from collections.abc import Iterator
from itertools import product
from typing import TypedDict, cast

import numpy as np

from harness.judge.gates import Verdict
from harness.judge.record import Record
from harness.report.blocks import ReportSection, Step, Table, Text, interval, number
from harness.report.sections.compare import InputChange, input_changes
from harness.report.sections.run import ranking, sweep_steps
from harness.report.units import amount, in_words, key_cell, possessive, unit_of
from harness.report.wording import again, listed, without_signs
from harness.scenario.margins import MARGIN_NAMES

# What is asked for and what happens. A task's error is that of the first pair that it traces.
_TRACKED = (("target_m", "position_m"), ("setpoint_dps", "rate_dps"))
_STRETCH_S = 0.5


class DrawnValue(TypedDict):
    path: str
    value: float
    among: list[float] | None  # the least and the greatest draw of the run
    above_pct: float | None  # the share of the run's episodes that drew less
    suspect: str  # which of its values go with a failure of the run, if any do


class GatedValue(TypedDict):
    """What one of the run's gates limits, in this episode."""

    controller: str
    subject: str  # which begins with that
    limit: str
    verdict: Verdict  # of the whole run
    stored: float | None
    again: float | None
    beyond: bool  # whether `again` is outside the limit


class ExplainDetails(TypedDict):
    episode: int
    controller: str  # the one in question
    drawn: list[DrawnValue]
    gates: list[GatedValue]
    changed: list[InputChange]  # since the run


def answer(record: Record) -> Iterator[str]:
    details = cast(ExplainDetails, record.details)
    failed = _failed(details)
    for each in sorted(failed, key=lambda gate: not gate["beyond"])[:1]:
        value = f"{number(each['again'])} {_unit(each)}".strip()
        subject = f"In episode {details['episode']}, {_subject(each)}"
        yield f"{subject} is {value}, where the gate asks for {_limit(each)}.{_when(record, each)}"
    suspects = [each for each in details["drawn"] if each["suspect"]]
    if named := [
        f"{each['suspect']} {in_words(each['path'])} (here {amount(each['value'], each['path'])})"
        for each in suspects[:2]
    ]:
        yield f"In the run, failing goes with {listed(named)}."
    findings = [ranking(record, [gate["controller"] for gate in failed]), record.headline]
    yield from filter(None, findings[:: -1 if record.verdict == "fail" else 1])


def next_steps(record: Record) -> Iterator[Step]:
    details = cast(ExplainDetails, record.details)
    suspects = {each["path"]: each["among"] or [0] for each in details["drawn"] if each["suspect"]}
    yield from sweep_steps(record, suspects if record.scenario["gates"] else {})
    if record.verdict != "fail" and not all(gate["beyond"] for gate in _failed(details)):
        yield Text(
            "The run fails a gate whose limit this episode keeps, so try a fix on the whole run."
        )
        return
    lead = "To try a fix on this episode alone, edit the controller's file or add --set to this:"
    yield from again(record, lead, "run")


def _failed(details: ExplainDetails) -> list[GatedValue]:
    return [gate for gate in details["gates"] if gate["verdict"] == "fail"]


def _when(record: Record, gate: GatedValue) -> str:
    if MARGIN_NAMES.intersection(_quantity(gate).split()):
        return " Margins are measured in a hover, so they belong to no moment of this flight."
    worst = _worst_stretch(record, gate["controller"])
    return f" Its tracking error is greatest from {worst[0]} s." if worst else ""


def _worst_stretch(record: Record, name: str) -> tuple[str, str] | None:
    """The scored half second in which a controller strayed most, and its mean error then."""
    traces = record.flights[name].traces if name in record.flights else []
    timeline = record.task.timeline(record.numbers(record.details["episode"]))
    for trace, (wanted, real) in product(traces[:1], _TRACKED):
        if not {wanted, real} <= trace.signals.keys():
            continue
        error = np.linalg.norm(trace.signals[wanted] - trace.signals[real], axis=1)
        scored = (trace.t_s >= timeline.scored_from_s) & np.isfinite(error)
        t_s, error = trace.t_s[scored], error[scored]
        if len(t_s) < 2:
            return None
        count = int(np.searchsorted(t_s, t_s[0] + _STRETCH_S))
        means = np.convolve(error, np.ones(count) / count, "valid")
        start = int(means.argmax())
        return f"{t_s[start]:.1f} to {t_s[start + count - 1]:.1f}", amount(means[start], real)
    return None


def _quantity(gate: GatedValue) -> str:
    return gate["subject"].removeprefix(f"{gate['controller']} ")


def _subject(gate: GatedValue) -> str:
    quantity = in_words(_quantity(gate)).replace(" / ", " as a ratio to ")
    return f"{possessive(gate['controller'])} {quantity}"


def _limit(gate: GatedValue) -> str:
    return f"{without_signs(gate['limit'])} {_unit(gate)}".strip()


def _unit(gate: GatedValue) -> str:
    """That of the metric in its subject, unless it is a ratio."""
    units = (unit_of(word) for word in _quantity(gate).split())
    return "" if " / " in _quantity(gate) else next(filter(None, units), "")


def summary(record: Record) -> Iterator[ReportSection]:
    details = cast(ExplainDetails, record.details)
    if details["changed"]:
        yield input_changes(details["changed"], "What has changed since the run")
    gates = [
        [
            Text(each["subject"], spelled=_subject(each)),
            *(Text(number(value), unit=_unit(each)) for value in (each["again"], each["stored"])),
            Text(each["limit"], spelled=_limit(each)),
            Text(each["verdict"].upper(), each["verdict"]),
        ]
        for each in details["gates"]
    ]
    header = ["Gated value", "Flown again", "In the run", "Limit", "The whole run's verdict"]
    yield ReportSection("This episode", [Table(header, gates)] if gates else [])
    stretches = [
        [name, *worst] for name in record.controllers if (worst := _worst_stretch(record, name))
    ]
    header = ["Controller", "Time, s", "Mean size of the error then"]
    title = "When the tracking error is greatest"
    yield ReportSection(title, [Table(header, stretches)] if stretches else [])
    drawn = [
        [
            key_cell(each["path"], "best" if each["suspect"] else ""),
            each["value"],
            interval(each["among"] or [None, None]),
            "" if each["above_pct"] is None else f"{each['above_pct']:.0f} %",
            each["suspect"] and f"{each['suspect']} values",
        ]
        for each in sorted(details["drawn"], key=lambda each: not each["suspect"])
    ]
    header = ["Parameter", "Value", "The run's draws", "Draws below it", "Goes with failing"]
    yield ReportSection("Drawn for it", [Table(header, drawn)] if drawn else [])
    events_s = record.task.timeline(record.numbers(details["episode"])).events_s
    events = [
        [number(at_s), Text(name, spelled=in_words(name))]
        for name, at_s in sorted(events_s.items(), key=lambda e: e[1])
    ]
    yield ReportSection("Events", [Table(["Time, s", "Event"], events)] if events else [])
