"""A policy against the tunes that flew real aircraft, on their twins.

    python -m benchmarks.real_aircraft LOG_OR_TWIN... [--policy POLICY] [--fine-tune] [--handling]

A twin is a folder from `harness log fit`; a log is fitted first, and skipped if its twin is not
valid. Each takes a few CPU-seconds, or some minutes with --fine-tune. With --keep FOLDER, the
twins, policies and tunes that it makes stay there, and the next run uses those that are finished.
"""

import argparse
import json
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import yaml

import harness
from harness.judge.record import Record
from harness.scenario.common import Scenario
from harness.scenario.fields import plain
from harness.scenario.load import changed
from harness.tasks.rate.scenario import Rates

STEPS = {"kind": "steps", "sizes_dps": [10, 50, 200, 600]}
HANDLING_EPISODES, ALLOWED_OVERSHOOT_PCT = 8, 30
Row = dict[str, float]


def made(job: Callable[..., object], folder: Path) -> Path:
    """The output folder of a job, which is run unless it has finished there."""
    result = folder / "result.json"
    if not result.exists() or json.loads(result.read_bytes())["verdict"] == "error":
        shutil.rmtree(folder, ignore_errors=True)
        job(out=folder)
    return folder


def twins(sources: list[Path], work: Path) -> Iterator[tuple[str, Scenario, Path]]:
    """Each valid twin, with a folder for what is made from it."""
    for source in sources:
        own = work / f"{source.stem}-{zlib.crc32(bytes(source.resolve())):08x}"
        folder = source if source.is_dir() else made(partial(harness.fit, source), own / "twin")
        scenario = harness.load(folder / "scenario.yaml")
        if scenario.airframe.validated:
            yield source.stem, scenario, own
        else:
            print(f"| {source.stem}: no valid twin |")


def metric(record: Record, controller: str, name: str) -> np.ndarray:
    flights = record.flights[controller]
    return np.where(flights.diverged, np.nan, flights.metrics[name])


def versus(record: Record, name: str, label: str) -> Row:
    def ratio(key: str, over: str, under: str) -> float:
        return float(metric(record, over, key).mean() / metric(record, under, key).mean())

    return {
        f"{label}: times lower error": ratio("mae_dps", "flown", name),
        f"{label}: activity": ratio("motor_activity", name, "flown"),
    }


def handling(scenario: Scenario, policy: str) -> Row:
    """The worst of a few of the twin's aircraft. The steps are in still air, on default rates."""
    alone = {"controllers": {"policy": {"policy": policy}}, "episodes": HANDLING_EPISODES}
    margins = harness.margins(changed(scenario, alone))
    still = {"maneuver": STEPS, "rates": plain(Rates()), "airframe.turbulence.accel_dps2": 0}
    defaults = {"controllers.defaults": {"betaflight": "defaults"}}
    steps = harness.run(changed(changed(scenario, alone | still), defaults))
    overshoot_pct = metric(steps, "policy", "overshoot_pct")
    allowed_pct = np.fmax(metric(steps, "defaults", "overshoot_pct"), ALLOWED_OVERSHOOT_PCT)
    return {
        "Gain margin, dB": metric(margins, "policy", "gain_margin_db").min(),
        "Phase margin, deg": metric(margins, "policy", "phase_margin_deg").min(),
        "Overshoot, %": overshoot_pct.max(),
        "Overshoot ÷ that allowed": (overshoot_pct / allowed_pct).max(),
    }


def measure(scenario: Scenario, options: argparse.Namespace, folder: Path) -> Row:
    policy = options.policy
    rivals = {"flown": scenario.controllers["flown"], "policy": {"policy": policy}}
    if options.fine_tune:
        train = partial(harness.train, scenario, init=policy)
        policy = str(made(train, folder / f"from-{Path(policy).name}"))
        tune = made(partial(harness.tune, scenario), folder / "tune") / "tune.txt"
        if not tune.exists():
            print("`harness tune` found no tune that keeps its rules, so the flown one stands in.")
        # At the loop rate of the tune that flew, for which it was found.
        tuned = {"betaflight": str(tune), "loop_hz": rivals["flown"].loop_hz}
        rivals |= {"fine": {"policy": policy}, "tuned": tuned if tune.exists() else rivals["flown"]}
    record = harness.run(changed(scenario, {"controllers": rivals, "episodes": options.episodes}))
    row = {"Flown, deg/s": metric(record, "flown", "mae_dps").mean()}
    row |= versus(record, "policy", "Policy")
    if options.fine_tune:
        row |= versus(record, "fine", "Fine-tuned")
        row |= versus(record, "tuned", "`harness tune`")
        errors = [metric(record, name, "mae_dps").mean() for name in ("tuned", "fine")]
        row["Fine-tuned: times lower than `harness tune`"] = errors[0] / errors[1]
        card = yaml.safe_load(Path(policy, "policy.yaml").read_text(encoding="utf-8"))
        row["CPU-seconds"] = card["cost"]["cpu_s"]
    return row | (handling(scenario, policy) if options.handling else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path, metavar="LOG_OR_TWIN")
    parser.add_argument("--policy", default="raearl_general")
    parser.add_argument("--episodes", type=int, default=16)
    parser.add_argument("--fine-tune", action="store_true", help="Also train and tune on each.")
    parser.add_argument("--handling", action="store_true", help="Add margins and overshoot.")
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    options = parser.parse_args()

    def show(name: str, cells: list[str]) -> None:
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    rows: list[list[float]] = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, scenario, folder in twins(options.sources, options.keep or Path(scratch)):
            row = measure(scenario, options, folder)
            if not rows:
                show("Twin", list(row))
                show("---", ["---"] * len(row))
            rows.append(list(row.values()))
            show(name, [f"{value:.3g}" for value in rows[-1]])
    if rows:
        show("Geometric mean", [f"{value:.3g}" for value in np.exp(np.log(rows).mean(0))])


if __name__ == "__main__":
    main()
