"""The scenario in a stored record. Its paths are relative to the folder, so that this can move."""

import copy
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path

from harness.core.errors import InputError
from harness.core.files import read_text
from harness.core.json_data import JsonObject

RESULT = "result.json"
RECORD_FORMAT = 1
_RESULT_LIMIT_MB = 256
_FREE_TEXT = ("name", "description")


def read_result(file: Path) -> JsonObject:
    """The content of a result.json."""
    try:
        data = json.loads(read_text(file, _RESULT_LIMIT_MB))
    except json.JSONDecodeError as error:
        raise InputError(f"{file}:{error.lineno}: not a result record: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{file}: not a result record: nested too deeply") from None
    if not isinstance(data, dict) or not isinstance(data.get("format"), int):
        raise InputError(f"{file}: not the result record of one run")
    if data["format"] > RECORD_FORMAT:
        newer = f"written in a newer format than {RECORD_FORMAT}"
        raise InputError(f"{file}: {newer}; update quad-harness")
    return data


def stored_scenario(file: Path) -> JsonObject:
    """What a result.json says was flown, with its paths absolute again."""
    data = read_result(file)
    scenario = data.get("scenario")
    if not isinstance(scenario, dict) or "controllers" not in scenario:
        raise InputError(f"{file}: this record holds no scenario to fly")
    try:
        make_absolute(scenario, data.get("relative_paths", ()), file.parent)
    except (LookupError, TypeError) as error:
        raise InputError(f"{file}: the record is damaged: {error}") from None
    return scenario


def inferred_keys(file: Path) -> list[str]:
    """The dotted paths that a result.json spells out, though its scenario had left them open."""
    match read_result(file):
        case {"provenance": {"inferred": list(keys)}}:
            return [str(key) for key in keys]
    return []


def made_relative(scenario: JsonObject, folder: Path) -> tuple[JsonObject, list[list[str]]]:
    """A copy without absolute paths, and the keys that lead to each one that was changed."""
    scenario, changed = copy.deepcopy(scenario), []
    for keys in _absolute(scenario, []):
        section = reduce(getitem, keys[:-1], scenario)
        with suppress(ValueError):  # no relative path leads to another drive
            section[keys[-1]] = Path(
                os.path.relpath(section[keys[-1]], folder.resolve())
            ).as_posix()
            changed.append(keys)
    return scenario, changed


def make_absolute(scenario: JsonObject, changed: Sequence[Sequence[str]], folder: Path) -> None:
    """Undo `made_relative`, in place.

    A folder may have left its project, as a download from CI has. Its files are then looked for
    from the working directory.
    """
    for keys in changed:
        section = reduce(getitem, keys[:-1], scenario)
        relative = Path(section[keys[-1]])
        beside = Path(os.path.normpath(folder.resolve() / relative))
        here = Path.cwd().joinpath(*(part for part in relative.parts if part != ".."))
        section[keys[-1]] = str(here if _exists(here) and not _exists(beside) else beside)


def _exists(path: Path) -> bool:
    """A name may follow a file's, as in `indi.py:Indi`."""
    return path.exists() or (path.parent / path.name.partition(":")[0]).exists()


def _absolute(section: JsonObject, keys: list[str]) -> Iterator[list[str]]:
    for key, value in section.items():
        if isinstance(value, dict):
            yield from _absolute(value, [*keys, key])
        elif isinstance(value, str) and key not in _FREE_TEXT and Path(value).is_absolute():
            yield [*keys, key]
