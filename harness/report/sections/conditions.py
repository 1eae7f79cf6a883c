"""The aircraft and the conditions that a verdict is about."""

from collections.abc import Iterator

from harness.judge.record import Record
from harness.report.blocks import Block, ReportSection, Table, Text, words
from harness.report.units import capitalised, in_words, unit_of
from harness.scenario.common import Scenario
from harness.scenario.fields import defaults_of


def figures(record: Record) -> Iterator[ReportSection]:
    scenario, always = record.to_data()["scenario"], record.task.key_conditions
    if record.kind not in ("run", "sweep", "fuzz", "explain"):
        return
    defaults = defaults_of(record.task.schema)
    swept = record.details.get("axes", {})
    rows = [
        [
            capitalised(in_words(key)),
            _spelled(key, value if key in always else _not_default(value, defaults.get(key)))
            or "none",
        ]
        for key, value in scenario.items()
        if key in always or (value != defaults.get(key) and key not in Scenario.model_fields)
    ]
    blocks: list[Block] = [Text(scenario["description"])] if scenario.get("description") else []
    if rows:
        about = "All else is at its default. A range is drawn once an episode."
        about += f" The sweep replaces {', '.join(map(in_words, swept))}." if swept else ""
        blocks += [Table(["Condition", "Value"], rows), Text(about, "muted")]
    yield ReportSection("Conditions", blocks)


def _spelled(key: str, value: object) -> str:
    """As in "wind (speed 2 to 6 m/s, heading 90 deg)"."""
    if not isinstance(value, dict) or "uniform" in value:
        return value if isinstance(value, str) else f"{words(value)} {unit_of(key)}".strip()
    parts = []
    for name, item in value.items():
        if text := _spelled(name, item):
            nested = isinstance(item, dict) and "uniform" not in item
            aside = nested or (isinstance(item, str) and " " in item)
            parts.append(f"{in_words(name)} ({text})" if aside else f"{in_words(name)} {text}")
    return ", ".join(parts)


def _not_default(data: object, default: object) -> object:
    if not (isinstance(data, dict) and isinstance(default, dict)) or "uniform" in data:
        return data
    return {k: _not_default(v, default.get(k)) for k, v in data.items() if v != default.get(k)}
