"""`harness run delivery`: its time (target: 5 s), and both controllers over seeds and faults."""

import subprocess
import sys
import tempfile
import time

import numpy as np

from harness.rigs.base import make_rig
from harness.scenario.draw import draw
from harness.scenario.load import load_scenario

EPISODES = 4000
SHOWN = ("completion_pct", "completion_steps", "too_close_pct")
CASES = (
    ("delivery",),
    ("delivery_gps_noise",),
    ("delivery_false_positives",),
    ("delivery", "dynamics=full"),
    ("delivery_full",),
    ("delivery", "payload.length_m=0", "dynamics=full", "height_m=3"),
    ("delivery", "lag_s=0.9"),
    ("delivery", "distance_m=25"),
)


def run_s() -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "harness", "run", "delivery", "--out", folder]
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start


def main() -> None:
    first, *later = (run_s() for _ in range(4))
    print(f"harness run delivery: {first:.2f} s at first, then {np.median(later):.2f} s")
    print(
        f"| {EPISODES:,} episodes | rmaddpg, % | steps | too close, % | lost | scripted, likewise |"
    )
    for name, *sets in CASES:
        scenario = load_scenario(name, [*sets, f"episodes={EPISODES}"])
        cells = []
        for controller in scenario.controllers:
            flights = make_rig(scenario).fly(draw(scenario), controller, traces=False)
            cells += [np.nanmean(flights.metrics[metric]) for metric in SHOWN]
            cells.append(flights.diverged.sum())
        print(f"| {sets[0] if sets else name} |", " | ".join(f"{c:.2f}" for c in cells), "|")


if __name__ == "__main__":
    main()
