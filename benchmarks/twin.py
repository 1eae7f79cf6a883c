"""Twins of real flights: whether they are valid, and whether they predict another flight's tune.

python -m benchmarks.twin FLIGHTS…            a row for each twin
python -m benchmarks.twin --series FLIGHTS    each flight's twin under every other flight's tune

FLIGHTS is one aircraft's, as in `a.bbl`, `a.bbl:2` for its second log, or `a.bbl:2+b.bbl:1`.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from harness.core.arrays import Floats
from harness.jobs.twin.airframe import STAND_IN
from harness.jobs.twin.fitting import Part, fit_twins
from harness.jobs.twin.flying import BlockFlier
from harness.jobs.twin.job import fit_twin
from harness.jobs.twin.source import read_sources
from harness.jobs.twin.trials import fly_trial
from harness.jobs.twin.validation import behaviour, mean_behaviour
from harness.judge.record import Record


def parsed(flights: str) -> tuple[list[Path], list[int]]:
    parts = [each.partition(":") for each in flights.split("+")]
    return [Path(path) for path, _, _ in parts], [int(index) for _, _, index in parts if index]


def pairs(record: Record, criterion: str) -> Floats:
    """The twin's and the flight's values [2, checks], on each axis or for the whole."""
    checks = [
        (check["twin"], check["flight"])
        for check in record.details["checks"]
        if check["criterion"].startswith(criterion) and ":" not in check["where"]
    ]
    return np.array(checks, np.float64).T


def table(folder: Path, arguments: list[str]) -> None:
    print(
        "| Flights | s | V | Roll authority | Lag, ms | Error ÷ flight's | Activity ÷ flight's "
        "| Peak − flight's | Distance | Bands ÷ flight's | CPU-s | Valid |\n" + "|---" * 12 + "|"
    )
    for number, flights in enumerate(arguments):
        paths, indices = parsed(flights)
        started = time.process_time()
        record = fit_twin(paths, flights=indices, out=folder / str(number))[0]
        details, bands = record.details, np.divide(*pairs(record, "error at"))
        low, high = details["parameters"]["roll_authority_dps2"]["ci95"]
        cells = [
            " + ".join(f"{Path(each['file']).stem}" for each in details["flights"]),
            f"{sum(each['seconds'] for each in details['flights']):.0f}",
            f"{details['battery_v']:.1f}" if details["battery_v"] else "-",
            f"{low / 1000:.0f} to {high / 1000:.0f}",
            f"{details['parameters']['motor_lag_ms']['value']:.0f}",
            ", ".join(f"{each:.2f}" for each in np.divide(*pairs(record, "mean error"))),
            f"{np.divide(*pairs(record, 'motor activity'))[0]:.2f}",
            ", ".join(f"{each:+.2f}" for each in np.subtract(*pairs(record, "step response"))),
            f"{pairs(record, 'distance')[0].max():.2f}",
            f"{bands.min():.2f} to {bands.max():.2f}",
            f"{time.process_time() - started:.0f}",
            "yes" if record.verdict == "pass" else "**no**",
        ]
        print("| " + " | ".join(cells) + " |", flush=True)


def series(folder: Path, flights: str) -> None:
    sources = read_sources(*parsed(flights), None)
    fliers = [BlockFlier(each, None, folder / str(n)) for n, each in enumerate(sources)]
    print("Error and motor activity of each flight, and what the twin of one flight predicts")
    for flier in fliers:
        real, gains = behaviour(flier.source.samples), flier.source.tune.settings.axes("p_{}")
        print(
            f"{flier.source.name}, P {gains}: {real.mae_dps.mean():.2f} {real.motor_activity:.1f}"
        )
    for fitted in fliers:
        (twin,) = fit_twins([fitted], [Part([fitted.source.blocks])], STAND_IN.arm_m)
        cells = []
        for flier in fliers:
            (traces,) = fly_trial([flier], [twin], [Part([flier.source.blocks])]).flown
            flown = mean_behaviour([behaviour(trace) for trace in traces])
            cells.append(f"{flown.mae_dps.mean():.2f} {flown.motor_activity:.1f}")
        print(f"twin of {fitted.source.name}:", " | ".join(cells), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:2] == ["--series"]:
            series(Path(scratch), sys.argv[2])
        else:
            table(Path(scratch), sys.argv[1:])
