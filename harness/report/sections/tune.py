"""The report of `harness tune`: what changed, the text for the aircraft, and the search."""

import json
from collections.abc import Iterator
from pathlib import Path

from harness.judge.record import Record
from harness.report import plots
from harness.report.blocks import Block, Code, ReportSection, Step, Table, Text
from harness.report.sections import failures
from harness.report.units import key_cell
from harness.report.wording import again, typed

_FIRST_FLIGHT = (
    "It has flown only in simulation, so first hover briefly, land and feel whether the motors are "
    "hot."
)


def answer(record: Record) -> Iterator[str]:
    yield from failures.answer(record)
    yield record.headline


def next_steps(record: Record) -> Iterator[Step]:
    files = {name: typed((record.folder or Path()) / name) for name in record.details["files"]}
    if apply := files.get("apply.txt"):
        yield Text(f"Paste {apply} into the aircraft's CLI; undo.txt puts it back. {_FIRST_FLIGHT}")
    if tune := files.get("tune.txt"):
        keys = f"betaflight: {json.dumps(tune, ensure_ascii=False)}"
        if loop_hz := record.scenario.get("controllers", {}).get("start", {}).get("loop_hz"):
            keys += f", loop_hz: {loop_hz:g}"
        lead = "To fly the result beside the starting tune:"
        yield from again(record, lead, "run", "--set", f"controllers.tuned={{{keys}}}")
    if params := files.get("params.yaml"):
        yield Text(f"Copy the `params` in {params} into the scenario.")
    if not files:
        yield Text("These settings did not pass. Do not fly them.", "fail")
        yield Text("Search for longer with --generations, or from another tune with --from.")
    elif record.details["full"]:
        yield Text("For simulation only: it may burn a real aircraft's motors.", "fail")


def summary(record: Record) -> Iterator[ReportSection]:
    details = record.details
    rows = [[name, *values] for name, values in details["changes"].items()]
    blocks: list[Block] = [Table(["Setting", "From", "To"], rows)] if rows else []
    subject = details.get("controller") or f"Betaflight {details['version']}"
    yield ReportSection(f"Settings, for {subject}", blocks)
    if handling := details.get("handling"):
        rows = [[key_cell(each["metric"]), each["before"], each["after"]] for each in handling]
        title = f"Handling, on the worst aircraft of {details['handling_of']}"
        yield ReportSection(title, [Table(["Metric", "Before", "After"], rows)])


def figures(record: Record) -> Iterator[ReportSection]:
    details = record.details
    yield ReportSection("Tune files", [Code(text, name) for name, text in details["files"].items()])
    names = {"error_ratio": "error", "activity_ratio": "motor activity"}
    colours = plots.colours(names)
    curves = [
        plots.line(range(1, len(details[key]) + 1), details[key], name, colours[key])
        for key, name in names.items()
    ]
    note = Text("The centre of the search. Each generation flies new episodes, hence the scatter.")
    yield ReportSection(
        "Search", [note, plots.chart(curves, "generation", "ratio to the defaults'")]
    )
