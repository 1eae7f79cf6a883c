"""From a scenario file to a checked scenario: `extends`, `--set`, and paths to other files."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np
import yaml
from pydantic import BaseModel

from harness.core.errors import InputError, suggest
from harness.core.json_data import leaves
from harness.core.shipped import Kind, Located, locate
from harness.scenario.airframe import Airframe, is_whole_airframe
from harness.scenario.common import METRIC_KEY, AnyScenario, Scenario
from harness.scenario.controllers import KINDS, kinds_among
from harness.scenario.draw import lookup
from harness.scenario.fields import Location, Numbers, plain
from harness.scenario.files import FileKey
from harness.scenario.intent import BY_PATH, check_intent, mark_stored
from harness.scenario.migrate import (
    keep_as_flown,
    states_format_1,
    upgrade_airframe,
    upgrade_scenario,
)
from harness.scenario.reading import Keys, blame, fold_case, parse_yaml, read_keys, validate
from harness.scenario.stored import RESULT, inferred_keys, stored_scenario
from harness.tasks import DEFAULT_TASK, TASKS

MAX_EXTENDS = 20


def load_scenario(
    source: str | Path, sets: Iterable[str] = (), later: Iterable[str] = ()
) -> Scenario:
    """A scenario file, shipped name or result.json, changed by each `PATH=VALUE` of `sets`.

    `later` holds the paths that the caller will yet set, such as a sweep's axes.
    """
    file, sets = locate("scenario", source), list(sets)
    data, paths = _read(file, ()), [assignment.partition("=")[0] for assignment in sets]
    _reopen(file, data, paths)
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


def _reopen(file: Path, data: Keys, paths: Iterable[str]) -> None:
    """What the harness wrote spells derived keys out. Forget those that are to be derived again."""
    paths = [*map(canonical_path, paths)]
    if file.name == RESULT:
        _forget(
            data, {*_validated(data).outdated_by(paths), *_untouched(inferred_keys(file), paths)}
        )
    elif _at(data, ("airframe", "assumed")):  # the rest of the file need not be complete yet
        _forget(data, validate(Airframe, data["airframe"]).outdated_by(paths))


def _forget(data: Keys, paths: Iterable[str]) -> None:
    for path in paths:
        *parents, key = path.split(".")
        (_at(data, parents) or {}).pop(key, None)


def _untouched(keys: Iterable[str], changes: Iterable[str]) -> set[str]:
    """Those of these dotted paths that lie neither inside a changed one nor around it."""
    paths = [_parts(path) for path in changes]

    def is_touched(key: str) -> bool:
        return any(all(a == b for a, b in zip(_parts(key), path, strict=False)) for path in paths)

    return {key for key in keys if not is_touched(key)}


def from_data(
    data: Mapping[str, object], base: Path = Path(), later: Iterable[str] = ()
) -> Scenario:
    """A scenario from what a file would hold, such as the `scenario` of a record."""
    return _as_meant(_from_data(data, base), later)


def from_record(data: Mapping[str, object], inferred: Iterable[str]) -> Scenario:
    """A record's scenario, in which the keys that its source left open are open again."""
    keys = _from_data(data, Path())
    _forget(keys, inferred)
    return _as_meant(keys, ())


def _from_data(data: Mapping[str, object], base: Path, lineage: tuple[Path, ...] = ()) -> Keys:
    keys = _as_keys(data)
    settled = _upgrade(keys)
    keys.setdefault("name", "scenario")
    return _extended(keys, base, lineage, settled)


def changed(scenario: AnyScenario, changes: Mapping[str, object]) -> AnyScenario:
    """A checked copy with new values at some dotted paths."""
    new = _validated(_with(scenario, changes))
    # A copy spells every key out, but those that the user has not written are still inferred.
    still_open = _untouched(scenario.left_open(), changes) | new.left_open()
    return cast(AnyScenario, new.inferring(still_open))


def changed_by_user(scenario: AnyScenario, changes: Mapping[str, object]) -> AnyScenario:
    """The same, but a change that cannot do what it seems to is refused, as it is in `--set`."""
    data = _with(scenario, changes)
    _forget(data, _untouched(scenario.left_open(), changes))
    return cast(AnyScenario, _as_meant(data, ()))


def _with(scenario: Scenario, changes: Mapping[str, object]) -> Keys:
    data: Keys = _as_keys(scenario)
    mark_stored(data)
    _forget(data, scenario.outdated_by([*map(canonical_path, changes)]))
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
    for path in set(scenario.inferred_keys) - scenario.left_open():  # or they would be inferred
        *parents, key = path.split(".")
        value = lookup(scenario, path)
        _at(data, parents).setdefault(key, {} if isinstance(value, BaseModel) else plain(value))
    stated |= {"episodes": scenario.episodes, **data}
    return yaml.safe_dump(stated, sort_keys=False, default_flow_style=None, allow_unicode=True)


def _validated(data: Keys) -> Scenario:
    task = data["task"] = str(data.get("task", DEFAULT_TASK)).lower()
    if task not in TASKS:
        raise InputError(blame(data, ("task",), f"unknown task '{task}'; {suggest(task, TASKS)}"))
    scenario = validate(TASKS[task].schema, data)
    return scenario.inferring(scenario.left_open())


def _as_meant(data: Keys, later: Iterable[str]) -> Scenario:
    scenario = _validated(data)
    check_intent(scenario, data, [_parts(path) for path in later])
    return scenario


def _read(path: Path, children: tuple[Path, ...]) -> Keys:
    if path.name == RESULT:
        return _from_data(stored_scenario(path), path.parent, (*children, path.resolve()))
    data = read_keys(path)
    _upgrade(data)
    data.setdefault("name", path.stem)
    return _extended(data, path.parent, (*children, path.resolve()))


def _extended(data: Keys, folder: Path, lineage: tuple[Path, ...], settled: bool = False) -> Keys:
    """`data`, with its files found, on top of what it extends. `lineage` led here."""
    if "extends" not in data:
        _resolve_references(data, folder, settled=settled)
        return data
    parent = _locate(data, ("extends",), "scenario", folder, lineage)
    if parent.resolve() in lineage:
        raise InputError(blame(data, ("extends",), "these scenarios extend each other in a circle"))
    if len(lineage) > MAX_EXTENDS:
        raise InputError(blame(data, ("extends",), f"over the limit of {MAX_EXTENDS} levels"))
    base = _read(parent, lineage)
    del data["extends"]
    _reopen(parent, base, (path for path, _ in leaves(data)))
    _resolve_references(data, folder, base)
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
    if at[:-1] == ("controllers",) or at[2:-1] == ("cascade",):
        return any(kind not in old for kind in kinds_among(new))
    if "uniform" in new:
        return True
    if is_whole_airframe(new):
        return True
    return str(new.get("kind", "")).lower() not in ("", str(old.get("kind", "pilot")).lower())


def canonical_path(path: str) -> str:
    """A dotted path in the letter case that the scenario has."""
    return ".".join(_parts(path))


def _parts(path: str) -> tuple[str, ...]:
    parts: tuple[str, ...] = ()
    for part in path.strip().split("."):
        parts += (fold_case(part, parts),)
    return parts


def _assign(data: Keys, parts: tuple[str, ...], value: object, where: str) -> None:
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
                # One number may stand for a whole list, of which `--set` addresses one item.
                count = _list_length(_schema(data), parts[: depth + 1]) or 3
                child = [copy.deepcopy(child) for _ in range(count)]
        elif not isinstance(child, Keys | list):
            child = Keys(where)
            if isinstance(node, Keys):
                node.where[key] = where
        node[key] = child
        node = child


def _schema(data: Keys, parent: Keys | None = None) -> type[Scenario]:
    task = str(data.get("task") or _at(parent, ("task",)) or DEFAULT_TASK).lower()
    return TASKS[task].schema if task in TASKS else Scenario


def _list_length(annotation: object, path: tuple[str, ...]) -> int:
    """Of the list of `Numbers` at a path within a type; 0 if there is none."""
    if isinstance(annotation, Numbers):
        return 0 if path else annotation.count
    inner = get_args(annotation)
    if path and (field := getattr(annotation, "model_fields", {}).get(path[0])):
        inner, path = (field.annotation, *field.metadata), path[1:]
    return max((_list_length(each, path) for each in inner), default=0)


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


def _at(data: Any, location: Iterable[str | int]) -> Any:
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


def _upgrade(data: Keys) -> bool:
    """Bring one file's own keys to the present format. True if it leaves nothing to look up."""
    # As `to_data` and `to_yaml` write it.
    resolved = {"format", "name", "task", "episodes"} <= data.keys() and not any(
        isinstance(data.get(key), str) for key in ("extends", "airframe")
    )
    if resolved or states_format_1(data):
        mark_stored(data)
    if resolved:
        keep_as_flown(data)
    upgrade_scenario(data)
    return resolved


def _resolve_references(
    data: Keys, base: Path, parent: Keys | None = None, *, settled: bool = False
) -> None:
    """Read the airframe in, and make the paths of other files absolute.

    If the scenario is `settled`, a shipped name in it is known to mean what ships. That does not
    hold for a file, since a user may write the same keys, and means the files beside it.
    """
    if isinstance(data.get("airframe"), str):
        file = _locate(data, ("airframe",), "airframe", base)
        airframe = data["airframe"] = read_keys(file)
        data.where["airframe"] = airframe.start
        airframe.setdefault("name", file.stem)
        if states_format_1(airframe) or "validated" in airframe:
            mark_stored(airframe)
        upgrade_airframe(airframe)
    for location, key in _file_keys(data, _schema(data, parent)):
        if isinstance(reference := _at(data, location), str):
            try:
                resolved = key.resolve(Located(reference) if settled else reference, base)
            except InputError as error:
                raise InputError(blame(data, location, str(error))) from None
            _at(data, location[:-1])[location[-1]] = resolved


def _file_keys(data: Keys, schema: type[Scenario]) -> Iterator[tuple[Location, FileKey]]:
    yield from ((key.at, key) for key in schema.file_keys)
    if isinstance(metrics := data.get("metrics"), dict):
        yield from ((("metrics", name), METRIC_KEY) for name in metrics)
    controllers = data.get("controllers")
    for name, entry in controllers.items() if isinstance(controllers, dict) else ():
        for kind in kinds_among(entry) if isinstance(entry, dict) else ():
            yield from ((("controllers", name, *key.at), key) for key in KINDS[kind].file_keys)
