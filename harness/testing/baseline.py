"""Baselines: records small enough to commit, which later runs must be no worse than."""

from dataclasses import replace
from pathlib import Path

from harness.core.errors import InputError
from harness.jobs.compare.job import CompareOptions, compare_records
from harness.judge import store
from harness.judge.record import Record, summarise_flights
from harness.scenario.common import MIN_GATED_EPISODES
from harness.scenario.stored import RESULT

MAX_BYTES = 190_000  # clear of 200 kB


def write_baseline(record: Record, folder: Path) -> None:
    """Keep the verdicts, and the metrics of as many of the first episodes as fit. Replaces one."""
    if (folder / "report.html").exists():
        raise InputError(f"{folder} holds a whole result, and those are never overwritten")
    folder.mkdir(parents=True, exist_ok=True)
    episodes = record.scenario["episodes"]
    while True:
        flights = {name: each.subset(slice(episodes)) for name, each in record.flights.items()}
        summaries = {
            name: summarise_flights(each, record.catalogue, record.first_episode)
            for name, each in flights.items()
        }
        small = replace(record, flights=flights, controllers=summaries, parameters={})
        # Without result.json, a baseline that was cut short cannot pass for a whole one.
        (folder / RESULT).unlink(missing_ok=True)
        store.write_arrays(small, folder, compressed=True)
        store.write_result(small, folder)
        size = sum((folder / name).stat().st_size for name in (RESULT, store.EPISODES))
        if size <= MAX_BYTES or episodes <= MIN_GATED_EPISODES:
            return
        episodes = max(int(0.9 * episodes * MAX_BYTES / size), MIN_GATED_EPISODES)


def compare_with_baseline(record: Record, folder: Path) -> Record:
    return compare_records(store.read_record(folder), record, CompareOptions())
