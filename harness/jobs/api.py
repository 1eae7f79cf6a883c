"""The Python API, which `import harness` exposes. Each function is its command's twin."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

from pydantic import JsonValue

from harness.core.errors import InputError
from harness.jobs import explain as explain_job
from harness.jobs.compare.folders import Result, compare_results, open_result, publish_comparison
from harness.jobs.compare.job import CompareOptions
from harness.jobs.fuzz import job as fuzz_job
from harness.jobs.margins import for_margins, judged_on_margins
from harness.jobs.run import fly_and_judge, prepare, run_all
from harness.jobs.sweep import job as sweep_job
from harness.jobs.train import command as train_command
from harness.judge.record import Record
from harness.judge.store import read_record
from harness.rigs.batches import Traces
from harness.rigs.choose import choose_rig
from harness.scenario.common import Scenario
from harness.scenario.load import changed_by_user, from_data, load_scenario

__all__ = [
    "Source",
    "compare",
    "explain",
    "export",
    "fit",
    "fuzz",
    "load",
    "margins",
    "read_record",
    "run",
    "sweep",
    "train",
    "tune",
]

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


def margins(scenario: Source, *, out: Path | str | None = None) -> Record:
    """Run with every controller's stability margins measured. Only a gate on one makes it pass."""
    measuring, config = for_margins(load(scenario)), choose_rig("builtin")
    if out is None:
        return judged_on_margins(fly_and_judge(prepare(measuring, config), config))
    records, _ = run_all([measuring], config, Path(out), conclude=judged_on_margins)
    return records[0]


def sweep(
    scenario: Source, over: Mapping[str, Iterable[Any]], **options: Any
) -> tuple[Record, Path]:
    """Fly a grid; gives the record and folder. Options: `out`, `cluster`, `workers`, `resume`."""
    return sweep_job.sweep(opened(scenario, over), over, **options)


def compare(
    before: Result,
    after: Result,
    *,
    pairs: Mapping[str, str] | None = None,
    tolerance_pct: float = CompareOptions.tolerance_pct,
    unlike: bool = False,
    out: Path | str | None = None,
) -> Record:
    """What changed between two records, results' folders, or folders of several results."""
    record, parts = compare_results(before, after, CompareOptions(pairs, tolerance_pct, unlike))
    return record if out is None else record.stored_in(publish_comparison(record, parts, Path(out)))


def explain(
    result: Result,
    episode: int | None = None,
    *,
    rig: str | None = None,
    link: str | None = None,
    baud: int | None = None,
    out: Path | str | None = None,
) -> Record:
    """Fly one episode of a run again, by default the one that failed worst."""
    stored = open_result(result)
    config = explain_job.rig_for(stored, rig, link=link, baud=baud)
    folder = None if out is None else Path(out)
    return explain_job.explain(stored, episode, config, folder, write=out is not None)


def fuzz(scenario: Source, **options: Any) -> tuple[Record, Path]:
    """Search for failures. Options: those of `sweep`, and `budget`, `controllers` and `sticks`."""
    return fuzz_job.fuzz(load(scenario), **options)


def train(
    scenario: Source | None = None,
    *,
    recipe: Mapping[str, JsonValue] | None = None,
    init: Path | str | None = None,
    seeds: Sequence[int] = (),
    rig: str = "builtin",
    link: str | None = None,
    out: Path | str | None = None,
    cluster: str | None = None,
    workers: int | None = None,
    resume: Path | str | None = None,
    **keys: JsonValue,
) -> tuple[Record, Path] | list[tuple[Record, Path]]:
    """Train a policy; gives the record and the policy's folder, or with `seeds` a list of those.

    `keys`, such as `algorithm`, `seed` and `steps`, are the recipe's. `recipe` takes dotted paths.
    """
    if resume is not None:
        others = scenario, recipe, init, seeds, link, out, cluster, workers, keys, rig != "builtin"
        if any(others):
            raise InputError("`resume` takes its scenario, options and output from its folder")
        return train_command.resume(Path(resume)), Path(resume)
    if scenario is None:
        raise InputError("name a scenario, as in harness.train('train_nf1')")
    if not isinstance(recipe, Mapping | None):
        raise InputError(f"`recipe` is a dictionary, as in {{'dual.window': 8}}, not {recipe!r}")
    if not isinstance(seeds, Sequence) or isinstance(seeds, str):
        raise InputError(f"`seeds` is a list, as in [0, 1], not {seeds!r}")
    records, folders = train_command.start(
        load(scenario),
        {**(recipe or {}), **keys, **({} if init is None else {"start_from": init})},
        train_command.Invocation(rig=rig, link=link),
        seeds=seeds,
        out=None if out is None else Path(out),
        cluster=cluster,
        workers=workers,
    )
    results = list(zip(records, folders, strict=True))
    return results if seeds else results[0]


def tune(scenario: Source, *, out: Path | str | None = None, **options: Any) -> tuple[Record, Path]:
    """Search for a tune; gives the record and folder. The options are the command's.

    They are `start` (its `--from`), `controller`, `full`, `generations`, `seed`, `activity`,
    `gain_margin_db`, `phase_margin_deg`, `hold` and `nominal_latency_ms`.
    """
    from harness.jobs.tune import job
    from harness.jobs.tune.options import Options

    return job.tune(load(scenario), Options(**options), None if out is None else Path(out))


def fit(
    *logs: Path | str,
    flights: Sequence[int] = (),
    mass_g: float | None = None,
    size_mm: float | None = None,
    betaflight: Path | str | None = None,
    out: Path | str | None = None,
) -> tuple[Record, Path]:
    """Fit a digital twin to blackbox logs of one aircraft; gives the record and folder."""
    from harness.jobs.twin.airframe import given_scale
    from harness.jobs.twin.job import fit_twin

    return fit_twin(
        [Path(log) for log in logs],
        flights=flights,
        scale=given_scale(mass_g, size_mm),
        betaflight=None if betaflight is None else str(betaflight),
        out=None if out is None else Path(out),
    )


def export(
    policy: Path | str,
    to: str,
    *,
    precision: str = "fp32",
    mcu: str | None = None,
    scenario: Source | None = None,
    out: Path | str | None = None,
) -> tuple[Record, Path]:
    """Turn a policy into `onnx`, `tensorrt` or `c` and fly it; gives the record and folder."""
    from harness.jobs.export import job

    named, folder = None if scenario is None else load(scenario), None if out is None else Path(out)
    return job.export(policy, to.lower(), precision.lower(), named, out=folder, mcu=mcu)
