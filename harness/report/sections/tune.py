"""The report of `harness tune`: what changed, the text for the aircraft, and the search."""

from collections.abc import Iterator

from harness.judge.record import Record
from harness.report import plots
from harness.report.blocks import Block, Code, ReportSection, Table, Text
from harness.report.sections import failures
from harness.report.units import key_cell

_FILES = {
    "apply.txt": "Paste apply.txt into the aircraft's CLI; undo.txt puts it back.",
    "tune.txt": "To fly the result in a scenario, write `betaflight: tune.txt`.",
    "params.yaml": "Copy the `params` in params.yaml into the scenario.",
}


def answer(record: Record) -> Iterator[str]:
    yield from failures.answer(record)
    yield record.headline


def next_steps(record: Record) -> Iterator[Text]:
    files = record.details["files"]
    yield from (Text(advice) for name, advice in _FILES.items() if name in files)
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
