"""What flew, and on what."""

import json
from collections.abc import Iterator, Mapping

from harness.core.json_data import leaves
from harness.judge.record import Record
from harness.report.blocks import Block, Code, Section, Table, Text, words


def summary(record: Record) -> Iterator[Section]:
    facts = {name: each["facts"] for name, each in record.controllers.items()}
    yield warnings({name: each.get("warnings", []) for name, each in facts.items()})


def warnings(by_controller: Mapping[str, list[str]]) -> Section:
    """A controller's `warnings` fact qualifies the verdict, so it is shown with it."""
    lines = (f"{name}: {warning}" for name, each in by_controller.items() for warning in each)
    return Section("Warnings", [Text(line, "error") for line in lines])


def figures(record: Record) -> Iterator[Section]:
    rows = [
        [name if position == 0 else "", key, value]
        for name, each in record.controllers.items()
        for position, (key, value) in enumerate(_flatten(each["facts"]))
    ]
    yield Section("What flew", [Table(["Controller", "Fact", "Value"], rows)] if rows else [])
    blocks: list[Block] = []
    if provenance := list(_flatten(record.provenance)):
        blocks.append(Table(["Item", "Value"], provenance))
    if record.scenario:
        text = json.dumps(record.to_data()["scenario"], indent=2, ensure_ascii=False)
        blocks.append(Code(text, "The resolved scenario"))
    yield Section("Provenance", blocks)


def _flatten(data: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    for path, value in leaves(data):
        if value is not None and value != []:
            yield path, ", ".join(map(words, value if isinstance(value, list) else [value]))
