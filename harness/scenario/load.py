"""From a scenario file to a checked scenario: `extends`, `--set`, and paths to other files."""

import copy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import yaml
from pydantic import BaseModel

from harness.core.errors import InputError, suggest
from harness.core.files import existing_path
from harness.core.shipped import Kind, Located, locate, refuse_namesake, shipped
from harness.scenario.common import CONTROLLER_KINDS, Scenario
from harness.scenario.draw import lookup
from harness.scenario.fields import Location, plain
from harness.scenario.intent import BY_PATH, check_intent, mark_stored
from harness.scenario.migrate import (
    keep_as_flown,
    states_format_1,
    upgrade_airframe,
    upgrade_scenario,
)
from harness.scenario.reading import Keys, blame, fold_case, parse_yaml, read_keys, validate
from harness.tasks import TASKS
from harness.tasks.rate.scenario import RateScenario
from harness.tasks.rate.tunes import PROPELLERS, RATES, following_tunes, left_open

MAX_EXTENDS = 20
# One number here stands for a list of this many, so `--set` may address one of them.
_SHORTHAND = {"imbalance_pct": 4, "height_m": 2, "factor": 2}

AnyScenario = TypeVar("AnyScenario", bound=Scenario)


def load_scenario(
    source: str | Path, sets: Iterable[str] = (), later: Iterable[str] = ()
) -> Scenario:
    """A scenario file or shipped name, changed by each `PATH=VALUE` of `sets`.

    `later` holds the paths that the caller will yet set, such as a sweep's axes.
    """
    data = _read(locate("scenario", source), ())
    for assignment in sets:
        path, equals, text = assignment.partition("=")
        where = f"--set {assignment}"
        if not equals or not path.strip():
            raise InputError(f"{where}: expected PATH=VALUE, as in payload.mass_g=200")
        if not text.strip():  # as a shell variable that is not set leaves it
            raise InputError(f"{where}: the value is missing; write null to unset a key")
        parts = _parts(path)
        _assign(data, parts, parse_yaml(text, where, numbered=False, path=parts), where)
        _resolve_references(data, Path())
    return _as_meant(data, later)


def from_data(data: Mapping[str, Any], base: Path = Path(), later: Iterable[str] = ()) -> Scenario:
    """A scenario from what a file would hold, such as the `scenario` of a record."""
    keys = _as_keys(data)
    _take_in(keys, base)
    keys.setdefault("name", "scenario")
    return _as_meant(_extended(keys, base, ()), later)


def changed(scenario: AnyScenario, changes: Mapping[str, Any]) -> AnyScenario:
    """A checked copy with new values at some dotted paths."""
    return _still_open(scenario, changes, _validated(_with(scenario, changes)))


def changed_by_user(scenario: AnyScenario, changes: Mapping[str, Any]) -> AnyScenario:
    """The same, but a change that cannot do what it seems to is refused, as it is in `--set`."""
    return _still_open(scenario, changes, _as_meant(_with(scenario, changes), ()))


def _still_open(old: AnyScenario, changes: Iterable[str], new: Scenario) -> AnyScenario:
    """A copy spells every key out, but those that the user has not written still follow tunes."""
    if isinstance(old, RateScenario) and isinstance(new, RateScenario):
        paths = [_parts(path) for path in changes]
        keys = left_open(old) - {key for parts in paths for key in (parts[0], ".".join(parts))}
        if ("airframe",) in paths:
            keys = keys - {PROPELLERS} | left_open(new)
        new = following_tunes(new, keys)
    return cast(AnyScenario, new)


def _with(scenario: Scenario, changes: Mapping[str, Any]) -> Keys:
    data: Keys = _as_keys(scenario)
    mark_stored(data)
    if any(path.lower().startswith("maneuver") for path in changes) and _flies_file_once(data):
        del data["episodes"]  # counted again, or most of a longer file would go unflown
    for path, value in changes.items():
        parts = _parts(path)
        _assign(data, parts, _as_keys(value, parts), "")
        _resolve_references(data, Path())
    return data


def to_data(scenario: Scenario) -> dict[str, Any]:
    """Fully resolved: every default is spelt out, and every path is absolute."""
    return cast(dict[str, Any], plain(scenario))


def to_yaml(scenario: Scenario) -> str:
    """A scenario file that leaves out what has its default value."""
    data = scenario.model_dump(mode="json", exclude_defaults=True)
    stated = {"format": scenario.format, "name": scenario.name, "task": scenario.task}
    if isinstance(scenario, RateScenario):  # left out, these would be taken from a tune
        if RATES not in left_open(scenario):
            data.setdefault("rates", {})
        if PROPELLERS not in left_open(scenario):
            data["airframe"].setdefault("yaw_reversed", False)
    stated |= {"episodes": scenario.episodes, **data}
    return yaml.safe_dump(stated, sort_keys=False, default_flow_style=None, allow_unicode=True)


def _validated(data: Keys) -> Scenario:
    task = data["task"] = str(data.get("task", "rate_tracking")).lower()
    if task not in TASKS:
        raise InputError(blame(data, ("task",), f"unknown task '{task}'; {suggest(task, TASKS)}"))
    scenario = validate(TASKS[task].schema, data)
    if isinstance(scenario, RateScenario):
        return following_tunes(scenario, left_open(scenario))
    return scenario


def _as_meant(data: Keys, later: Iterable[str]) -> Scenario:
    scenario = _validated(data)
    check_intent(scenario, data, [_parts(path) for path in later])
    return scenario


def _flies_file_once(data: Keys) -> bool:
    """Whether there is one episode for each piece of a stick file."""
    if _at(data, ("maneuver", "kind")) != "sticks":
        return False
    unstated = {key: value for key, value in data.items() if key != "episodes"}
    return bool(_validated(_as_keys(unstated | {"gates": []})).episodes == data["episodes"])


def _read(path: Path, children: tuple[Path, ...]) -> Keys:
    data = read_keys(path)
    _take_in(data, path.parent, in_file=True)
    data.setdefault("name", path.stem)
    return _extended(data, path.parent, (*children, path.resolve()))


def _extended(data: Keys, folder: Path, lineage: tuple[Path, ...]) -> Keys:
    """`data` on top of what it extends. `lineage` is the files that led here."""
    if "extends" not in data:
        return data
    parent = _locate(data, ("extends",), "scenario", folder, lineage)
    if parent.resolve() in lineage:
        raise InputError(blame(data, ("extends",), "these scenarios extend each other in a circle"))
    if len(lineage) > MAX_EXTENDS:
        raise InputError(blame(data, ("extends",), f"over the limit of {MAX_EXTENDS} levels"))
    base = _read(parent, lineage)
    del data["extends"]
    if isinstance(base.get("gates"), list) and isinstance(data.get("gates"), list):
        data["gates"] = base["gates"] + data["gates"]
    base.start = data.start
    return _merge(base, data)


def _merge(base: Keys, update: Keys, parent: Location = ()) -> Keys:
    newest = 1 + max([0, *base.rank.values()])
    for key, value in update.items():
        old, at = base.get(key), (*parent, key)
        if isinstance(old, Keys) and isinstance(value, Keys) and not _replaces(old, value, at):
            _merge(old, value, at)
        else:
            base[key], base.where[key] = value, update.where.get(key, update.start)
            if parent != ("controllers",):
                base.rank[key] = update.rank.get(key, newest)
            elif old is None:  # a controller's rank is that of its name
                base.rank[key] = newest
    return base


def _replaces(old: Keys, new: Keys, at: Location) -> bool:
    """Whether `new` is another thing altogether, which the keys of `old` would corrupt."""
    if at == ("controllers",):  # whose keys are the user's own names
        return False
    if at[:-1] == ("controllers",):
        return any(kind in new and kind not in old for kind in CONTROLLER_KINDS)
    if "uniform" in new:
        return True
    if "inertia_kg_m2" in new and "mass_g" in new and "arm_mm" in new:  # a whole airframe
        return True
    return str(new.get("kind", "")).lower() not in ("", str(old.get("kind", "pilot")).lower())


def _parts(path: str) -> tuple[str, ...]:
    parts: tuple[str, ...] = ()
    for part in path.strip().split("."):
        parts += (fold_case(part, parts),)
    return parts


def _assign(data: Keys, parts: tuple[str, ...], value: Any, where: str) -> None:
    node: Any = data
    for depth, part in enumerate(parts):
        key: Any = part
        if isinstance(node, list):
            if not part.isdecimal() or int(part) >= len(node):
                held = f"{'.'.join(parts[:depth])} has items 0 to {len(node) - 1}"
                raise InputError(f"{where or '.'.join(parts)}: {held}")
            key = int(part)
        elif parts[:depth] != ("controllers",) or key not in node:
            node.rank[key] = BY_PATH
        if depth == len(parts) - 1:
            node[key] = value
            if isinstance(node, Keys):
                node.where[key] = where
            return
        child = node[key] if isinstance(node, list) else node.get(key)
        if parts[depth + 1].isdecimal() and not isinstance(child, list) and part != "controllers":
            child = child if child is not None else _default_at(data, parts[: depth + 1], where)
            if not isinstance(child, list):
                if isinstance(child, Keys):
                    child.pop("shared", None)
                child = [copy.deepcopy(child) for _ in range(_SHORTHAND.get(part, 3))]
        elif not isinstance(child, Keys | list):
            child = Keys(where)
            if isinstance(node, Keys):
                node.where[key] = where
        node[key] = child
        node = child


def _default_at(data: Keys, parts: tuple[str, ...], where: str) -> Any:
    path = ".".join(parts)
    try:
        return _as_keys(lookup(_validated(data), path))
    except KeyError:
        raise InputError(f"{where or path}: there is no list at {path}") from None


def _as_keys(value: Any, at: tuple[str, ...] = ()) -> Any:
    """A Python value as reading a file would give it, if it were written at `at`."""
    if isinstance(value, BaseModel):  # not as JSON, which would forget what is `Located`
        value = value.model_dump(by_alias=True, exclude_none=True)
    value = value.tolist() if isinstance(value, np.ndarray) else plain(value)
    if isinstance(value, Mapping):
        keys = Keys()
        for written, item in value.items():
            if (key := fold_case(str(written), at)) in keys:
                raise InputError(f"{'.'.join((*at, key))}: duplicate key")
            keys[key] = _as_keys(item, (*at, key))
        return keys
    if isinstance(value, Path):
        # With "./", so that it cannot be taken for a shipped name.
        return str(value) if len(value.parts) > 1 else f"./{value}"
    return [_as_keys(item, (*at, "")) for item in value] if isinstance(value, list) else value


def _at(data: Any, location: Location) -> Any:
    for part in location:
        data = data.get(part) if isinstance(data, dict) else None
    return data


def _locate(
    data: Keys, location: Location, kind: Kind, base: Path, besides: tuple[Path, ...] = ()
) -> Path:
    try:
        return locate(kind, str(_at(data, location)), base, besides)
    except InputError as error:
        raise InputError(blame(data, location, str(error))) from None


def _take_in(data: Keys, base: Path, *, in_file: bool = False) -> None:
    """Bring one file's own keys to the present format, and find the files that they name."""
    # As `to_data` and `to_yaml` write it, with nothing left to look up.
    resolved = {"format", "name", "task", "episodes"} <= data.keys() and not any(
        isinstance(data.get(key), str) for key in ("extends", "airframe")
    )
    if resolved or states_format_1(data):
        mark_stored(data)
    if resolved:
        keep_as_flown(data)
    upgrade_scenario(data)
    # A user may write a file with the same keys, and means the files beside it.
    _resolve_references(data, base, settled=resolved and not in_file)


def _resolve_references(data: Keys, base: Path, *, settled: bool = False) -> None:
    """Read the airframe in, and make the paths of other files absolute.

    If the scenario is `settled`, a shipped name in it is known to mean what ships.
    """
    if isinstance(data.get("airframe"), str):
        file = _locate(data, ("airframe",), "airframe", base)
        airframe = data["airframe"] = read_keys(file)
        data.where["airframe"] = airframe.start
        airframe.setdefault("name", file.stem)
        if states_format_1(airframe) or "validated" in airframe:
            mark_stored(airframe)
        upgrade_airframe(airframe)
    if isinstance(path := _at(data, ("maneuver", "path")), str):
        found = existing_path(path, base)  # if not, `--set` or a child may yet replace it
        data["maneuver"]["path"] = str(found.resolve() if found else (base / path).absolute())
    controllers = data.get("controllers")
    for name in controllers if isinstance(controllers, dict) else ():
        for keys, kind in _CONTROLLER_FILES:
            location = ("controllers", name, *keys)
            reference = _at(data, location)
            if not isinstance(reference, str):
                continue
            try:
                resolved = _settle(kind, Located(reference) if settled else reference, base)
            except InputError as error:
                raise InputError(blame(data, location, str(error))) from None
            _at(data, location[:-1])[keys[-1]] = resolved


def _settle(kind: Kind, reference: str, base: Path) -> Located:
    """The name of what ships, or else an absolute path."""
    name = reference.lower()
    if kind == "tune" and name == "defaults":
        refuse_namesake(kind, reference, base)
        return Located(name)
    file = locate(kind, reference, base)
    return Located(name if shipped(kind).get(name) == file else file.resolve())


_CONTROLLER_FILES: tuple[tuple[Location, Kind], ...] = (
    (("betaflight",), "tune"),
    (("policy",), "policy"),
    (("train", "start_from"), "policy"),
)
