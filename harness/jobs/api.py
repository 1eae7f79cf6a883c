"""The Python API, which `import harness` exposes. Each function is its command's twin."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias

from harness.core.errors import InputError
from harness.jobs.compare.job import compare
from harness.jobs.fuzz import job as fuzz_job
from harness.jobs.run import fly_and_judge, prepare, run_all
from harness.jobs.sweep import job as sweep_job
from harness.judge.record import Record
from harness.rigs.batches import Traces
from harness.rigs.choose import choose_rig
from harness.scenario.common import Scenario
from harness.scenario.load import changed_by_user, from_data, load_scenario

__all__ = ["Source", "compare", "fuzz", "load", "run", "sweep"]

# A scenario, its file, a shipped name, or the data that a file would hold.
Source: TypeAlias = Scenario | Path | str | Mapping[str, Any]


def load(source: Source, changes: Mapping[str, Any] | None = None) -> Scenario:
    """A checked scenario, with `changes` by dotted path. Raises `InputError` if it is bad."""
    if changes and not (isinstance(changes, Mapping) and all(isinstance(p, str) for p in changes)):
        raise InputError(f"`changes` is a dictionary, as in {{'latency_ms': 3}}, not {changes!r}")
    scenario = opened(source, changes)
    return changed_by_user(scenario, changes) if changes else scenario


def opened(source: Source, to_change: object) -> Scenario:
    """A scenario in which the paths that are the keys of `to_change` will yet be set."""
    later = [str(path) for path in to_change] if isinstance(to_change, Mapping) else []
    if isinstance(source, Mapping):
        return from_data(source, later=later)
    if isinstance(source, str | Path):
        return load_scenario(source, later=later)
    if not isinstance(source, Scenario):
        raise InputError(f"expected a scenario, its file, its name or a dictionary, not {source!r}")
    return source


def run(
    scenario: Source,
    *,
    rig: str = "builtin",
    link: str | None = None,
    baud: int | None = None,
    props_off: bool = False,
    traces: Literal["notable", "all"] = "notable",
    out: Path | str | None = None,
) -> Record:
    """Fly and judge. The record and reports are written only if `out` names a folder.

    `traces="all"` keeps the signals of every episode, and not only of the typical and worst ones.
    """
    if traces not in ("notable", "all"):
        raise InputError(f"`traces` is 'notable' or 'all', not {traces!r}")
    if not isinstance(props_off, bool):
        raise InputError(f"`props_off` is True or False, not {props_off!r}")
    config = choose_rig(rig, link=link, baud=baud, props_off=props_off)
    kept: Traces = "all" if traces == "all" else True
    if out is None:
        return fly_and_judge(prepare(load(scenario), config), config, traces=kept)
    records, _ = run_all([load(scenario)], config, Path(out), kept)
    return records[0]


def sweep(
    scenario: Source, over: Mapping[str, Iterable[Any]], **options: Any
) -> tuple[Record, Path]:
    """Fly a grid; gives the record and folder. Options: `out`, `cluster`, `workers`, `resume`."""
    return sweep_job.sweep(opened(scenario, over), over, **options)


def fuzz(scenario: Source, **options: Any) -> tuple[Record, Path]:
    """Search for failures. Options: those of `sweep`, and `budget`, `controllers` and `sticks`."""
    return fuzz_job.fuzz(load(scenario), **options)
