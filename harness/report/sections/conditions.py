"""The aircraft and the conditions that a verdict is about."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from harness.judge.record import Record
from harness.report.blocks import Block, Section, Table, Text
from harness.scenario.common import Scenario
from harness.scenario.fields import plain
from harness.tasks import TASKS

_ALWAYS = ("maneuver", "latency_ms")  # no result means much without them


def figures(record: Record) -> Iterator[Section]:
    scenario = record.scenario
    if record.kind not in ("run", "sweep", "fuzz"):
        return
    stated = _not_default(scenario, _defaults(TASKS[scenario["task"]].schema))
    swept = record.details.get("axes", {})
    rows = [
        [key, _words(value if key in _ALWAYS else stated[key], braces=False)]
        for key, value in scenario.items()
        if key in _ALWAYS or (key in stated and key not in Scenario.model_fields)
    ]
    blocks: list[Block] = [Text(scenario["description"])] if scenario.get("description") else []
    if rows:
        about = "Other keys have their defaults. A range is drawn once an episode."
        about += f" The sweep replaces {', '.join(swept)}." if swept else ""
        blocks += [Table(["Key", "Value"], rows), Text(about, "muted")]
    yield Section("Conditions", blocks)


def _defaults(model: Any) -> dict[str, Any]:
    """Those of a model's keys, and of the keys in a section that must be given."""
    defaults = {}
    for key, field in model.model_fields.items():
        if not field.is_required():
            defaults[key] = plain(field.get_default(call_default_factory=True))
        elif isinstance(section := field.annotation, type(BaseModel)):
            defaults[key] = _defaults(section)
    return defaults


def _not_default(data: Any, default: Any) -> Any:
    if not (isinstance(data, dict) and isinstance(default, dict)) or "uniform" in data:
        return data
    return {k: _not_default(v, default.get(k)) for k, v in data.items() if v != default.get(k)}


def _words(value: Any, braces: bool = True) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_words, value))}]"
    if not isinstance(value, dict):
        return f"{value:.6g}" if isinstance(value, float) else str(value)
    if "uniform" in value:
        skew = f" (skew {value['skew']:g})" if "skew" in value else ""
        return " to ".join(map(_words, value["uniform"])) + skew
    items = ", ".join(f"{key}: {_words(item)}" for key, item in value.items())
    return f"{{{items}}}" if braces else items
