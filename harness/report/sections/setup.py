"""What flew, and on what."""

import json
from collections.abc import Iterator, Mapping

from harness.core.json_data import leaves
from harness.judge.record import Record
from harness.report.blocks import Block, Code, ReportSection, Table, Text, words
from harness.report.units import label
from harness.scenario.margins import FACT

_LONGEST_LIST = 24  # more numbers than this are a curve, which has a plot of its own


def summary(record: Record) -> Iterator[ReportSection]:
    facts = {name: each["facts"] for name, each in record.controllers.items()}
    yield warnings({name: each.get("warnings", []) for name, each in facts.items()})


def warnings(by_controller: Mapping[str, list[str]]) -> ReportSection:
    """A controller's `warnings` fact qualifies the verdict, so it is shown with it."""
    lines = (f"{name}: {warning}" for name, each in by_controller.items() for warning in each)
    return ReportSection("Warnings", [Text(line, "error") for line in lines])


def figures(record: Record) -> Iterator[ReportSection]:
    facts = {  # margins have sections of their own
        name: dict(_flatten({key: fact for key, fact in each["facts"].items() if key != FACT}))
        for name, each in record.controllers.items()
    }
    items = dict.fromkeys(item for each in facts.values() for item in each)
    rows = [[item, *(each.get(item, "") for each in facts.values())] for item in items]
    yield ReportSection("What flew", [Table(["", *facts], rows)] if rows else [])
    blocks: list[Block] = []
    if provenance := list(_flatten(record.provenance)):
        blocks.append(Table(["Item", "Value"], provenance))
    if record.scenario:
        text = json.dumps(record.to_data()["scenario"], indent=2, ensure_ascii=False)
        blocks.append(Code(text, "The resolved scenario"))
    yield ReportSection("Provenance", blocks)


def _flatten(data: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    for path, value in leaves(data):
        values = value if isinstance(value, list) else [value]
        is_curve = len(values) > _LONGEST_LIST and not isinstance(values[0], str)
        if value is not None and values and not is_curve:
            yield label(path), ", ".join(map(words, values))
