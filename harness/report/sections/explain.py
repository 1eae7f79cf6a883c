"""One episode of a stored run, flown again."""

from collections.abc import Iterator
from typing import TypedDict, cast

from harness.judge.gates import Verdict
from harness.judge.record import Record
from harness.report.blocks import ReportSection, Step, Table, Text, interval, number
from harness.report.sections.compare import InputChange, input_changes
from harness.report.sections.run import ranking, sweep_step
from harness.report.units import amount, in_words, key_cell, possessive, unit_of
from harness.report.wording import again, without_signs


class DrawnValue(TypedDict):
    path: str
    value: float
    among: list[float] | None  # the least and the greatest draw of the run
    above_pct: float | None  # the share of the run's episodes that drew less
    suspect: str  # which of its values go with a failure of the run, if any do


class GatedValue(TypedDict):
    """What one of the run's gates limits, in this episode."""

    subject: str
    limit: str
    verdict: Verdict  # of the whole run
    stored: float | None
    again: float | None


class ExplainDetails(TypedDict):
    episode: int
    controller: str  # the one in question
    drawn: list[DrawnValue]
    gates: list[GatedValue]
    changed: list[InputChange]  # since the run


def answer(record: Record) -> Iterator[str]:
    details = cast(ExplainDetails, record.details)
    for each in [gate for gate in details["gates"] if gate["verdict"] == "fail"][:1]:
        value = f"{number(each['again'])} {_unit(each)}".strip()
        subject = f"In episode {details['episode']}, {_subject(each)}"
        yield f"{subject} is {value}, where the gate asks for {_limit(each)}."
    for drawn in [each for each in details["drawn"] if each["suspect"]][:1]:
        value = f"{in_words(drawn['path'])} is {amount(drawn['value'], drawn['path'])}"
        yield f"Its {value}, and {drawn['suspect']} values go with failing."
    findings = [ranking(record), record.headline]
    yield from filter(None, findings[:: -1 if record.verdict == "fail" else 1])


def next_steps(record: Record) -> Iterator[Step]:
    details = cast(ExplainDetails, record.details)
    suspects = [each for each in details["drawn"] if each["suspect"]]
    for each in suspects[:1] if record.scenario["gates"] else ():
        yield from sweep_step(record, each["path"], each["among"] or [0])
    lead = "To try a fix on this episode alone, edit the controller's file or add --set to:"
    yield from again(record, lead, "run")


def _subject(gate: GatedValue) -> str:
    controller, _, quantity = gate["subject"].partition(" ")
    return f"{possessive(controller)} {in_words(quantity).replace(' / ', ' as a ratio to ')}"


def _limit(gate: GatedValue) -> str:
    return f"{without_signs(gate['limit'])} {_unit(gate)}".strip()


def _unit(gate: GatedValue) -> str:
    """That of the metric in its subject, unless it is a ratio."""
    units = (unit_of(word) for word in gate["subject"].split()[1:])
    return "" if " / " in gate["subject"] else next(filter(None, units), "")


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
    header = ["Gated value", "Flown again", "In the run", "Limit", "The run's verdict"]
    yield ReportSection("This episode", [Table(header, gates)] if gates else [])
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
