"""The scenario format described for editors and for people, both from the models."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import get_args, get_origin

import yaml
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic.json_schema import models_json_schema

from harness.core.metrics import TIMING_METRICS, Metric
from harness.scenario.common import Scenario
from harness.scenario.controllers import KINDS, ControllerSpec, every_key
from harness.scenario.docstrings import describe_keys
from harness.scenario.faults import Timed
from harness.scenario.fields import choices, plain
from harness.scenario.margins import AXES, of_axis
from harness.scenario.training import RecipeOverrides, recipe_keys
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


@dataclass(frozen=True)
class _Key:
    path: str
    default: str
    meaning: str


def reference() -> str:
    """Every key and metric, as Markdown. What several tasks share is described once."""
    _described_sections()
    lines = [
        "# Scenario reference",
        "",
        "Made by `harness schema --markdown`. [Scenarios](scenarios.md) explains the format, and "
        "`harness check` gives the possible values of a key that is outside them.",
        "",
        "In rate and position tracking, each section under `faults` also has `start_s` and "
        "`end_s`. By default a fault lasts the whole flight.",
        "",
        "## Every task",
        *_key_table(_keys(Scenario, "", set())),
        "",
        "A rig that runs a controller in real time also measures these.",
        *_metric_table(TIMING_METRICS),
    ]
    listed: set[_Key] = set()
    measured: set[tuple[str, str]] = set()
    for name, task in TASKS.items():
        keys = list(_keys(task.schema, "", set(Scenario.model_fields)))
        lines += ["", f"## `task: {name}`", *_key_table(key for key in keys if key not in listed)]
        if shared := dict.fromkeys(key.path.split(".")[0] for key in keys if key in listed):
            lines += ["", f"It also has the keys above of {_codes(shared)}."]
        lines += _task_metrics(task.metrics, measured)
        listed.update(keys)
        measured.update((metric.name, metric.meaning) for metric in task.metrics)
    return "\n".join([*lines, *_training()])


def _task_metrics(metrics: Sequence[Metric], earlier: set[tuple[str, str]]) -> list[str]:
    """A metric's forms for one axis share its row."""
    names = {metric.name for metric in metrics}
    by_axis = {name for name in names if all(of_axis(name, axis) in names for axis in AXES)}
    of_one_axis = {of_axis(name, axis) for name in by_axis for axis in AXES}
    whole = [metric for metric in metrics if metric.name not in of_one_axis]
    again = [metric.name for metric in whole if (metric.name, metric.meaning) in earlier]
    new = [metric for metric in whole if metric.name not in again]
    lines = _metric_table(new, by_axis)
    if marked := [metric.name for metric in new if metric.name in by_axis]:
        forms = _codes(of_axis(marked[0], axis) for axis in AXES)
        lines += ["", f"A metric marked † also exists for each axis, as {forms}."]
    return lines + ["", f"It also has the metrics above of {_codes(again)}."] * bool(again)


def _training() -> list[str]:
    """One table, with a column of defaults for each task."""
    recipes = {name: keys for name, task in TASKS.items() if (keys := recipe_keys(task.recipes()))}
    rows = []
    for path in dict.fromkeys(path for keys in recipes.values() for path in keys):
        fields = {name: keys[path] for name, keys in recipes.items() if path in keys}
        usual = _meaning(next(iter(fields.values())))
        others = (
            f"In `{name}`: {_meaning(field)}"
            for name, field in fields.items()
            if _meaning(field) != usual
        )
        defaults = [_default(fields[name]) if name in fields else "–" for name in recipes]
        rows.append([f"`{path}`", *defaults, " ".join([usual, *others])])
    about = (
        "These are the keys of `controllers.NAME.train` and of `harness train --recipe`, with each "
        "task's defaults. A dash marks a key that the task lacks."
    )
    header = ["Key", *(f"`{name}`" for name in recipes), "Meaning"]
    return ["", "## Training", "", about, *_table(header, rows)]


def _metric_table(metrics: Iterable[Metric], by_axis: Container[str] = ()) -> list[str]:
    rows = ([f"`{each.name}`" + "†" * (each.name in by_axis), each.meaning] for each in metrics)
    return _table(["Metric", "Meaning"], rows)


def _key_table(keys: Iterable[_Key]) -> list[str]:
    rows = ([f"`{key.path}`", key.default, key.meaning] for key in keys)
    return _table(["Key", "Default", "Meaning"], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    first, *others = (f"| {' | '.join(map(_cell, row))} |" for row in [header, *rows])
    return ["", first, "|---" * len(header) + "|", *others]


def _codes(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _keys(model: type[BaseModel], prefix: str, skipped: Container[str]) -> Iterator[_Key]:
    for name, field in model.model_fields.items():
        if name in skipped or (issubclass(model, Timed) and name in Timed.model_fields):
            continue
        section, step = _section(field.annotation)
        if section is ControllerSpec:
            section = None if prefix else every_key()
        if not section or _meaning(field):
            yield _Key(prefix + name, "" if section else _default(field), _meaning(field))
        if section and section is not RecipeOverrides:  # which has a table of its own
            yield from _keys(section, f"{prefix}{name}{step}.", ())


def _meaning(field: FieldInfo) -> str:
    section, _ = _section(field.annotation)
    meaning = field.description or (section and section.__doc__) or ""
    options = choices(field.annotation)
    unnamed = len(options) > 1 and any(f"`{option}`" not in meaning for option in options)
    return f"{meaning} One of {_codes(map(str, options))}." if unnamed else meaning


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


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")
