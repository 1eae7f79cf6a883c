"""Refuse a valid scenario that would not fly what its author evidently meant.

These checks need to know what was written, and in which order, which a `Scenario` no longer does.
Each key has a rank: 0 in a file, more in each file that extends it, and most if set by its path.
"""

import math
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from harness.core.errors import InputError
from harness.scenario.common import Scenario
from harness.scenario.faults import Timed
from harness.scenario.fields import AsWritten, Needs, bounds
from harness.scenario.reading import Keys, blame

STORED = -1  # the rank of what was accepted before, or was written by a command
BY_PATH = math.inf

DottedPath = tuple[str, ...]
Problems = Iterator[tuple[DottedPath, str]]


def mark_stored(data: Keys) -> None:
    for key, value in data.items():
        data.rank[key] = STORED
        if isinstance(value, Keys):
            mark_stored(value)


def check_intent(scenario: Scenario, data: Keys, later: Sequence[DottedPath]) -> None:
    """`data` is what the scenario was made from, and `later` holds paths that will yet be set."""
    problems = [*_misspelt_controllers(scenario, data["controllers"])]
    problems += _idle_keys(scenario, data, (), later)
    problems += _windows_after_no_fault(scenario, data, later)
    if (problem := scenario.outside_model()) and _has_new_keys(data):
        problems.append(problem)
    if problems:
        raise InputError("\n".join(blame(data, *problem) for problem in problems))


def _has_new_keys(data: Keys) -> bool:
    return any(
        _has_new_keys(value) if isinstance(value, Keys) else data.rank.get(key) != STORED
        for key, value in data.items()
        if key not in ("name", "task")  # which loading fills in
    )


def _windows_after_no_fault(
    scenario: Scenario, data: Keys, later: Sequence[DottedPath]
) -> Problems:
    """A fault that is not written starts at 0 s, so a gate on what follows it would pass unmet."""
    written = {("faults", name) for name in data.get("faults") or ()} | {p[:2] for p in later}
    for index, gate in enumerate(scenario.gates if data.rank.get("gates") != STORED else ()):
        fault = tuple(str(gate.after).split(".")[:2])
        if fault[0] == "faults" and fault not in written:
            yield (
                ("gates",),
                f"gate {index} is after `{'.'.join(fault)}`, but there is no such fault",
            )


def _misspelt_controllers(scenario: Scenario, written: Keys) -> Problems:
    """An ungated one that was added under nearly another's name, or that of what another flies."""
    gated = {name for gate in scenario.gates for name in (gate.controller, gate.relative_to)}
    rank = {name: max(written.rank.get(name, 0), 0) for name in written}
    flies = {
        name: Path(str(getattr(spec, spec.kind)) if spec.file_keys else "").stem.casefold()
        for name, spec in scenario.controllers.items()
        if name in gated
    }
    for name in (name for name in written if name not in gated):
        earlier = [old for old in written if rank[old] < rank[name]]
        meant = [old for old in earlier if _is_slip(name, old) or name.casefold() == flies.get(old)]
        if meant:
            yield (
                ("controllers", name),
                f"no such controller; did you mean '{meant[0]}'? To add one, give it a gate or "
                "a name that is less alike",
            )


def _is_slip(typed: str, name: str) -> bool:
    a, b = typed.casefold(), name.casefold()
    if a != b and re.sub(r"\d", "", a) == re.sub(r"\d", "", b):
        return False  # one of a numbered series
    alike = sum(block.size for block in SequenceMatcher(None, a, b).get_matching_blocks())
    return alike > 0 and max(len(a), len(b)) - alike <= (1 if len(b) < 5 else 2)


def _idle_keys(
    section: BaseModel, written: Keys, at: DottedPath, later: Sequence[DottedPath]
) -> Problems:
    """Those that were written but can have no effect, unless they were switched off afterwards."""
    marks = {key: field.metadata for key, field in type(section).model_fields.items()}
    sizes = [key for key in marks if not any(isinstance(mark, Needs) for mark in marks[key])]

    def is_set_later(key: str) -> bool:
        return any(all(a == b for a, b in zip(path, (*at, key), strict=False)) for path in later)

    for key, value in section:
        if isinstance(value, BaseModel) and isinstance(written.get(key), Keys):
            inner = list(_idle_keys(value, written[key], (*at, key), later))
            yield from inner
            if not inner and not is_set_later(key) and _is_empty_fault(value, written, key):
                yield (*at, key), "this fault has no size, so it has no effect; give it one"
        rank = written.rank.get(key, 0)
        if written.get(key) is None or rank == STORED:
            continue
        for mark in marks[key]:
            if isinstance(mark, AsWritten) and (problem := mark.problem(value)):
                yield (*at, key), problem
            if not isinstance(mark, Needs):
                continue
            needed = mark.keys or sizes
            if any(not _is_only(getattr(section, k), mark.off) or is_set_later(k) for k in needed):
                continue
            newest = max(written.rank.get(each, 0) for each in needed)
            if newest <= rank and newest != BY_PATH:
                names = [f"`{each}`" for each in needed if getattr(section, each) is not None]
                state = f"{' and '.join(names)} {'is' if len(names) == 1 else 'are'} {mark.off:g}"
                yield (*at, key), f"this has no effect while {state}; change that, or delete this"
                break


def _is_empty_fault(section: BaseModel, parent: Keys, key: str) -> bool:
    """Whether a fault was written with nothing in it, other than to switch an earlier one off."""
    switches_off = parent.rank.get(key) in (STORED, BY_PATH) or any(parent[key].rank.values())
    return (
        isinstance(section, Timed)
        and not switches_off
        and all(
            value == field.default or (field.default == 0 and _is_only(value, 0))
            for (_, value), field in zip(section, type(section).model_fields.values(), strict=True)
        )
    )


def _is_only(value: Any, number: float) -> bool:
    items = value if isinstance(value, tuple) else [value]
    return value is None or all(bounds(item) == (number, number) for item in items)
