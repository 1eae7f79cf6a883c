"""How near honest flights come to being called lost, in % of each limit.

With no arguments it flies every shipped rate scenario of the built-in rig; or name scenarios, or
stick files, which `payload_163g` and `latency` then fly.
"""

import sys
from pathlib import Path
from unittest import mock

import harness
from harness.core.compiled import take
from harness.core.flights import Flights
from harness.core.shipped import shipped
from harness.rigs.base import make_rig
from harness.scenario.common import Scenario
from harness.scenario.draw import draw
from harness.tasks.rate.loop.batch import Batch

LIMITS = ("turn", "oscillation", "throttle", "lift")
EPISODES = 2048
KINDS = ("betaflight", "policy")  # which fly in this process, where their blocks can be read
SEED = 3  # the limits were chosen on another

_scores = Batch.flights


def _with_nearest(batch: Batch) -> Flights:
    flights = _scores(batch)
    nearest = take(batch.blocks, "nearest", len(batch.episodes))
    flights.metrics |= dict(zip(LIMITS, 100 * nearest.T, strict=True))
    return flights


def print_nearest(scenario: Scenario, count: int = EPISODES) -> None:
    with make_rig(scenario) as rig, mock.patch.object(Batch, "flights", _with_nearest):
        for name, spec in scenario.controllers.items():
            if spec.kind not in KINDS:
                continue
            flights = rig.fly(draw(scenario, range(count)), name, traces=False)
            worst = " | ".join(f"{flights.metrics[limit].max():.0f}" for limit in LIMITS)
            print(f"| {scenario.name} | {name} | {flights.diverged.sum()} of {count} | {worst} |")


def main() -> None:
    print(f"| Scenario | Controller | Lost | {' | '.join(LIMITS)} |\n{'|---' * 6}|")
    for source in sys.argv[1:] or shipped("scenario"):
        if source.endswith(".csv"):
            sticks = {"name": Path(source).stem, "maneuver": {"kind": "sticks", "path": source}}
            for base in ("payload_163g", "latency"):
                print_nearest(harness.load(base, sticks), count=8)
            continue
        scenario = harness.load(source, {"seed": SEED})
        flown = any(spec.kind in KINDS for spec in scenario.controllers.values())
        if scenario.task == "rate_tracking" and flown:
            print_nearest(harness.load(scenario, {"margins": None, "gates": []}))


if __name__ == "__main__":
    main()
