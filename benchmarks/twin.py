"""How well `harness log fit` recovers simulated aircraft, or reproduces the logs named.

python -m benchmarks.twin [LOG[:FLIGHT]…]
"""

import sys
import tempfile
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from harness.jobs.twin.job import fit_twin
from tests.logs import flights
from tests.logs.encoder import write_log

AIRCRAFT: list[dict[str, Any]] = [
    {},
    {"rotor": {"lag_ms": 20, "delay_ms": 2}, "imbalance_pct": [8, -5, 0, -3]},
    {
        "mass_g": 800,
        "inertia_kg_m2": [2.5e-3, 2.5e-3, 4.5e-3],
        "rotor": {"lag_ms": 60},
        "yaw_reversed": True,
    },
]
FLIGHTS = 3  # each with other sticks and turbulence, and the aircraft in turn
RECOVERED = ("roll_authority_dps2", "pitch_authority_dps2", "yaw_authority_dps2", "motor_lag_ms")


def recovery(folder: Path) -> None:
    errors: dict[str, list[Any]] = {}
    covered = []
    for flying, seed in product(("wobble", "freestyle"), range(FLIGHTS)):
        maneuver = {"kind": "pilot", "duration_s": 90}
        if flying == "wobble":
            maneuver = flights.wobble(folder / f"{seed}.csv", 30, seed)
        scenario = flights.simulated_scenario(maneuver, seed, **AIRCRAFT[seed % len(AIRCRAFT)])
        signals = flights.simulated_flight(scenario)
        for way in ("with eRPM", "without"):
            log = folder / f"{flying} {way} {seed}.bbl"
            fields = {k: v for k, v in signals.items() if k != "eRPM" or way == "with eRPM"}
            log.write_bytes(write_log(fields, flights.DEFAULT_TUNE))
            details = fit_twin(log, out=log.with_suffix(""))[0].details
            authority = flights.true_authority_dps2(scenario, details["hover_command"])
            truth = np.r_[authority, scenario.airframe.rotor.lag_ms]
            fitted = [details["parameters"][name] for name in RECOVERED]
            errors.setdefault(f"{flying}, {way}", []).append(
                [e["value"] for e in fitted] / truth - 1
            )
            pairs = zip(fitted, truth, strict=True)
            covered += [e["ci95"][0] <= x <= e["ci95"][1] for e, x in pairs if not e["determined"]]
    print("Error in % of roll, pitch and yaw authority, and of lag: median, and worst")
    for name, found in errors.items():
        sizes = 100 * np.abs(found)
        print(f"{name:22}", np.median(sizes, axis=0).round(1), sizes.max(axis=0).round(1))
    print(f"{sum(covered)} of {len(covered)} intervals that became ranges hold the true value")


def reproduction(folder: Path, logs: list[str]) -> None:
    print(
        "Lag in ms; held-out mae_dps of flight, twin and `run`; ratio with and without turbulence;"
    )
    print("error 50 ms ahead of twin and of no change, always and in maneuvers")
    for number, argument in enumerate(logs):
        path, _, flight = argument.partition(":")
        index = int(flight) if flight else None
        record = fit_twin(Path(path), flight=index, out=folder / str(number))[0]
        checks = record.details["validation"]
        ahead = checks["gyro_50ms_ahead_dps"]
        figures = [
            record.details["parameters"]["motor_lag_ms"]["value"],
            *(np.mean(checks[f"{who}_mae_dps"]) for who in ("flight", "twin", "twin_as_run")),
            *(checks[key] for key in ("ratio", "ratio_without_turbulence")),
            *(np.mean(ahead[b + a]) for a, b in product(("", "_in_maneuvers"), ("twin", "steady"))),
        ]
        print(f"{Path(argument).name:26}", *(f"{each:6.2f}" for each in figures), record.verdict)
        ratios = np.divide(checks["twin_mae_dps"], checks["flight_mae_dps"])
        against = np.divide(ahead["twin_in_maneuvers"], ahead["steady_in_maneuvers"])
        print(
            "  by axis: ratio", ratios.round(2), "twin / no change in maneuvers", against.round(2)
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:]:
            reproduction(Path(scratch), sys.argv[1:])
        else:
            recovery(Path(scratch))
