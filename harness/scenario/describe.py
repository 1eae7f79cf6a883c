"""The scenario format described for editors and for people, both from the models."""

from collections.abc import Iterable, Iterator
from typing import get_args, get_origin

import yaml
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic.json_schema import models_json_schema

from harness.core.metrics import TIMING_METRICS, Metric
from harness.scenario.common import Scenario
from harness.scenario.controllers import KINDS, ControllerSpec, every_key
from harness.scenario.docstrings import describe_keys
from harness.scenario.fields import Within, choices, plain
from harness.scenario.training import recipe_keys
from harness.tasks import TASKS

_STEPS: dict[object, str] = {list: ".N", dict: ".NAME"}  # into a container, in a dotted path


def _described_sections() -> list[type[BaseModel]]:
    for task in TASKS.values():  # these import the sections that are otherwise left until needed
        task.recipes()
    list(KINDS.values())
    sections: list[type[BaseModel]] = list(describe_keys())
    every_key.cache_clear()
    return sections


def json_schema() -> dict[str, object]:
    """The schema of a file as it is written, before `extends` and its airframe are read in."""
    sections = _described_sections()
    models = [TASKS[task].schema for task in TASKS]
    references, schema = models_json_schema([(model, "validation") for model in models])
    definitions = schema["$defs"]
    for section in sections:
        keys = definitions.get(section.__name__, {}).get("properties", {})
        for name, field in section.model_fields.items():
            if field.description and (key := field.alias or name) in keys:
                keys[key]["description"] = field.description
    for model in models:
        own = definitions[model.__name__]
        own["properties"]["extends"] = {"type": "string", "description": "A scenario to inherit."}
        if airframe := own["properties"].get("airframe"):
            own["properties"]["airframe"] = {"anyOf": [{"type": "string"}, airframe]}
        required = [key for key in own.pop("required") if key != "name"]
        own["anyOf"] = [{"required": ["extends"]}, {"required": required}]
    for name, definition in definitions.items():
        if name != "Gate":  # a scenario that extends another may give any part of a section
            definition.pop("required", None)
    metrics = dict.fromkeys(name for task in TASKS.values() for name in task.catalogue())
    definitions["Gate"]["properties"]["metric"]["examples"] = list(metrics)
    for task in TASKS:
        for path, field in recipe_keys(TASKS[task].recipes()).items():
            key, dot, _ = path.partition(".")
            described = {"type": "object"} if dot else {"description": field.description or ""}
            definitions["RecipeOverrides"]["properties"].setdefault(key, described)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "quad-harness scenario",
        "anyOf": list(references.values()),
        "$defs": definitions,
    }


def reference() -> str:
    """Every key and metric, as Markdown."""
    _described_sections()
    lines = [
        "# Scenario reference",
        "",
        "Made by `harness schema --markdown`. [Scenarios](scenarios.md) explains the format.",
        *_table("Every task", _rows(Scenario, "", set())),
        "",
        "A rig that runs a controller in real time also measures these.",
        *_metrics(TIMING_METRICS),
    ]
    listed: set[str] = set()
    for task in TASKS:
        rows = list(_rows(TASKS[task].schema, "", set(Scenario.model_fields)))
        lines += _table(f"`task: {task}`", (row for row in rows if row not in listed))
        if shared := dict.fromkeys(
            row.split("`")[1].split(".")[0] for row in rows if row in listed
        ):
            lines += ["", f"It also has the keys above of `{'`, `'.join(shared)}`."]
        listed.update(rows)
        lines += _metrics(TASKS[task].metrics)
        if keys := recipe_keys(TASKS[task].recipes()):
            rows = [_row(path, field, _default(field)) for path, field in keys.items()]
            lines += _table(f"`controllers.NAME.train` for `task: {task}`", rows)
    return "\n".join(lines)


def _metrics(metrics: Iterable[Metric]) -> list[str]:
    rows = (f"| `{metric.name}` | {_cell(metric.meaning)} |" for metric in metrics)
    return ["", "| Metric | Meaning |", "|---|---|", *rows]


def _table(title: str, rows: Iterable[str]) -> list[str]:
    return [
        "",
        f"## {title}",
        "",
        "| Key | Default | Values | Meaning |",
        "|---|---|---|---|",
        *rows,
    ]


def _rows(model: type[BaseModel], prefix: str, skipped: set[str]) -> Iterator[str]:
    for name, field in model.model_fields.items():
        if name in skipped:
            continue
        section, step = _section(field.annotation)
        if section is ControllerSpec:
            section = None if prefix else every_key()
        yield _row(prefix + name, field, "" if section else _default(field))
        if section:
            yield from _rows(section, f"{prefix}{name}{step}.", set())


def _row(path: str, field: FieldInfo, default: str) -> str:
    section, _ = _section(field.annotation)
    meaning = field.description or (section and section.__doc__) or ""
    return f"| `{path}` | {default} | {_values(field)} | {_cell(meaning)} |"


def _section(annotation: object) -> tuple[type[BaseModel] | None, str]:
    """The model inside a type, and what stands between it and the key in a dotted path."""
    if (
        get_origin(annotation) is None
        and isinstance(annotation, type)
        and issubclass(annotation, BaseModel)
    ):
        return annotation, ""
    for part in get_args(annotation):
        section, step = _section(part)
        if section:
            return section, _STEPS.get(get_origin(annotation), step)
    return None, ""


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = plain(field.get_default(call_default_factory=True))
    if value in (None, "", {}):
        return ""
    return f"`{yaml.safe_dump([value], default_flow_style=True).strip()[1:-1]}`"


def _values(field: FieldInfo) -> str:
    spans = [str(each) for each in field.metadata if isinstance(each, Within)]
    return ", ".join(spans + [f"`{choice}`" for choice in choices(field.annotation)])


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")
