"""The aircraft and the conditions that a verdict is about."""

from collections.abc import Iterator

from harness.judge.record import Record
from harness.report.blocks import Block, Section, Table, Text, words
from harness.scenario.common import Scenario
from harness.scenario.fields import defaults_of


def figures(record: Record) -> Iterator[Section]:
    scenario, always = record.to_data()["scenario"], record.task.key_conditions
    if record.kind not in ("run", "sweep", "fuzz", "explain"):
        return
    defaults = defaults_of(record.task.schema)
    swept = record.details.get("axes", {})
    rows = [
        [
            key,
            words(value if key in always else _not_default(value, defaults.get(key)), braces=False),
        ]
        for key, value in scenario.items()
        if key in always or (value != defaults.get(key) and key not in Scenario.model_fields)
    ]
    blocks: list[Block] = [Text(scenario["description"])] if scenario.get("description") else []
    if rows:
        about = "Other keys have their defaults. A range is drawn once an episode."
        about += f" The sweep replaces {', '.join(swept)}." if swept else ""
        blocks += [Table(["Key", "Value"], rows), Text(about, "muted")]
    yield Section("Conditions", blocks)


def _not_default(data: object, default: object) -> object:
    if not (isinstance(data, dict) and isinstance(default, dict)) or "uniform" in data:
        return data
    return {k: _not_default(v, default.get(k)) for k, v in data.items() if v != default.get(k)}
