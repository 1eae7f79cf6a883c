"""Which scenarios a command line names."""

import glob
import importlib.util
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from harness.core.errors import InputError
from harness.core.shipped import locate, shipped
from harness.scenario.common import Scenario
from harness.scenario.load import load_scenario
from harness.scenario.reading import read_keys

# Shipped scenarios that are not a check of what ships: an example for `fuzz` that is meant to
# break, one whose gate is known to fail, those that train first, and one that needs firmware.
_LEFT_OUT_OF_ALL = ("robustness", "many_quads", "train_", "autopilot_")
# No airframe, rig or bench file has one of these.
_SCENARIO_KEYS = ("extends", "controllers", "maneuver", "airframe", "episodes", "payload", "faults")
_OUTPUT_MARKS = ("result.json", "request.yaml", ".claimed")  # of a folder that a command wrote


def select(sources: Sequence[str], every_shipped: bool, sets: Sequence[str]) -> list[Scenario]:
    """Load them all, and report the problems of all together. A folder stands for its files."""
    names: list[Path] = []
    problems = []
    if every_shipped:
        every = shipped("scenario")
        left_out: tuple[str, ...] = _LEFT_OUT_OF_ALL
        if not all(map(importlib.util.find_spec, ("gymnasium", "mujoco"))):
            print("Left out the mujoco_ scenarios, which need the extra `mujoco`.", file=sys.stderr)
            left_out += ("mujoco_",)
        names += [path for name, path in every.items() if not name.startswith(left_out)]
    for source in sources:
        try:
            path = locate("scenario", source)
            names += _scenarios_in(path) if path.is_dir() else [path]
        except InputError as error:
            problems.append(str(error))
    if not names and not problems:
        raise InputError("name a scenario, or give --all; `harness list` shows what ships")
    scenarios = []
    for name in names:
        try:
            scenarios.append(load_scenario(name, sets))
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(dict.fromkeys(problems)))
    return scenarios


def _scenarios_in(folder: Path) -> list[Path]:
    # Unlike `Path.rglob`, this follows links to folders and stays out of hidden ones.
    inside = glob.iglob("**", root_dir=folder, recursive=True)  # noqa: PTH207
    found = [folder / name for name in inside if name.lower().endswith((".yaml", ".yml"))]
    for failures in sorted({file.parent for file in found if _is_fuzz_failure(folder, file)}):
        print(f"Left out {failures}, which a fuzz wrote; name it to fly it.", file=sys.stderr)
    if files := sorted(file for file in found if is_scenario_of(folder, file)):
        return files
    raise InputError(f"{folder}: no .yaml scenario in this folder")


def is_scenario_of(folder: Path, file: Path) -> bool:
    """Any file of the folder itself, and in its subfolders those that read as scenarios."""
    inside = file.relative_to(folder)
    # Hidden ones are an editor's locks, macOS's `._NAME` companions, or other tools' settings.
    if any(part.startswith(".") for part in inside.parts) or _is_fuzz_failure(folder, file):
        return False
    subfolders = inside.parents[:-1]
    if not subfolders:
        return True
    try:
        keys = read_keys(file)
    except InputError:
        return True  # loading it says what is wrong
    # Commands write only ungated ones besides: a training's request, and a twin's scenario.
    ungated = keys.get("gates") == [] and "extends" not in keys
    if ungated and any(_is_output(folder / sub) for sub in subfolders):
        return False
    # A misspelt `extends` may be all that there is to go by.
    return any(get_close_matches(key, _SCENARIO_KEYS, cutoff=0.8) for key in keys)


def _is_fuzz_failure(folder: Path, file: Path) -> bool:
    """Whether it is one, in a fuzz's results somewhere below `folder`."""
    below = len(file.relative_to(folder).parts) > 2
    return below and file.parent.name == "failures" and _is_output(file.parents[1])


def _is_output(folder: Path) -> bool:
    return any((folder / mark).exists() for mark in _OUTPUT_MARKS)
