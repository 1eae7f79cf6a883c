"""The margins and overshoot of every shipped rate controller, and what measuring margins costs.

python -m benchmarks.handling            # the table of docs/margins.md
python -m benchmarks.handling --time     # margins of 32 aircraft, against the main job
"""

import argparse

import numpy as np

from benchmarks.timing import HARNESS, cost
from harness.controllers.betaflight.kind import BetaflightSpec
from harness.core.flights import Flights
from harness.core.shipped import shipped
from harness.rigs.builtin import fly_scenario
from harness.scenario.common import Scenario
from harness.scenario.fields import plain
from harness.scenario.load import changed, load_scenario
from harness.scenario.margins import OVERALL
from harness.tasks.rate.scenario import RateScenario

SIZES_DPS = (10, 50, 200, 600)
EPISODES = 8  # only the noise differs between them
MAIN_JOB = "payload_163g"


def shipped_controllers() -> dict[tuple[str, str], Scenario]:
    """Each one, by its file and airframe, alone on every airframe that a scenario flies it on."""
    found: dict[tuple[str, str], Scenario] = {}
    for name in sorted(shipped("scenario"), key=lambda name: name != "nominal"):
        scenario = load_scenario(name)
        if not isinstance(scenario, RateScenario) or name.startswith("train_"):
            continue
        for spec in scenario.controllers.values():
            if spec.kind in ("policy", "python") or (
                isinstance(spec, BetaflightSpec) and not (spec.set or spec.loop_hz)
            ):
                label = str(getattr(spec, spec.kind)).rpartition("/")[2]
                alone = {"controllers": {"it": spec}, "gates": [], "episodes": EPISODES}
                calm = {"payload": {}, "faults": {}, "latency_ms": 1, "margins": {}}
                steps = {"maneuver": {"kind": "steps", "sizes_dps": list(SIZES_DPS)}}
                key = label, scenario.airframe.name
                if key not in found and plain(scenario.rates) == plain(type(scenario.rates)()):
                    found[key] = changed(scenario, alone | calm | steps)
    return found


def row(flights: Flights) -> list[str]:
    def text(value: float, digits: int) -> str:
        return "none" if np.isnan(value) else f"{value:.{digits}f}"

    margins = [
        text(
            each.sign * (each.sign * flights.metrics[each.name]).max(),
            2 if "disk" in each.name else 1,
        )
        for each in OVERALL
    ]
    axes = ("roll", "pitch", "yaw")
    overshoots = [
        text(np.max([flights.metrics[f"overshoot_{a}_{size}dps_pct"].mean() for a in axes]), 0)
        for size in SIZES_DPS
    ]
    return [*margins, " / ".join(overshoots) + ", lost" * bool(flights.diverged.any())]


def table() -> None:
    header = ["Controller", "Airframe", "Gain, dB", "Phase, deg", "Delay, ms", "Disk", "Peak, dB"]
    header += ["Bandwidth, Hz", f"Overshoot at {' / '.join(map(str, SIZES_DPS))} deg/s, %"]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for (label, airframe), scenario in shipped_controllers().items():
        cells = [f"`{label}`", f"`{airframe}`", *row(fly_scenario(scenario)["it"])]
        print(f"| {' | '.join(cells)} |", flush=True)


def timing() -> None:
    aircraft = ["--set", "episodes=32", "--set", "payload.mass_g={uniform: [0, 220]}"]
    commands = {
        "run": [*HARNESS, "run", MAIN_JOB],
        "margins": [*HARNESS, "margins", MAIN_JOB, *aircraft],
    }
    # The better of two, since the first may compile.
    cpu_s = {name: min(cost(each).cpu_s for _ in range(2)) for name, each in commands.items()}
    print(
        f"harness run {MAIN_JOB}: {cpu_s['run']:.1f} CPU-s. Margins of its three controllers on 32 "
        f"aircraft: {cpu_s['margins']:.1f} CPU-s, {cpu_s['margins'] / cpu_s['run']:.2f} times that."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.handling", description=__doc__)
    parser.add_argument("--time", action="store_true", help="Time them, and print no table.")
    timing() if parser.parse_args().time else table()
