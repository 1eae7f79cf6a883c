"""How often a failed gate names the cause that was planted, and how often one that was not."""

import numpy as np

import harness

# Every range is drawn in every run. One is widened until it does harm.
MILD = {
    "latency_ms": (1, 1.4),
    "faults.motor.thrust_loss_pct": (0, 1),
    "payload.offset_mm.1": (-1, 1),
    "faults.vibration.gyro_dps": (0, 0.2),
    "faults.wind.gust_mps": (0, 0.05),
    "faults.battery.drop_pct": (0, 1),
}
# Each cause's wide range, and the metric that an engineer would gate for it.
PLANTED = {
    "latency_ms": ((1, 9), "oscillation_dps"),
    "faults.motor.thrust_loss_pct": ((0, 40), "mae_dps"),
    "payload.offset_mm.1": ((-60, 60), "mae_dps"),
    "faults.vibration.gyro_dps": ((0, 60), "motor_activity"),
    "faults.wind.gust_mps": ((0, 4), "mae_dps"),
}
SEEDS = 20


def named(cause: str | None, seed: int) -> list[str]:
    """The suspects of a gate that a quarter of the synthetic pilot's episodes cross."""
    ends, metric = PLANTED[cause] if cause else (None, "mae_dps")
    ranges = MILD | ({cause: ends} if cause and ends else {})
    base = {
        "airframe": "nf1_550g",
        "maneuver": {"duration_s": 5},
        "payload": {"mass_g": 150},
        "seed": seed,
        "controllers": {"pid": {"betaflight": "defaults"}},
        "gates": [],
    }
    scenario = harness.load(base, {path: {"uniform": list(each)} for path, each in ranges.items()})
    limit = float(np.nanquantile(harness.run(scenario).flights["pid"].metrics[metric], 0.75))
    gate = {"controller": "pid", "metric": metric, "max": limit, "stat": "worst"}
    failures = harness.run(harness.load(scenario, {"gates": [gate]})).failures
    return list(dict.fromkeys(each.path for failure in failures for each in failure.suspects))


if __name__ == "__main__":
    print(f"| Planted | Named first, of {SEEDS} runs | Runs that name another |\n|---|---|---|")
    for cause in (*PLANTED, None):
        runs = [named(cause, seed) for seed in range(SEEDS)]
        first = sum(each[:1] == [cause] for each in runs)
        others = sum(bool(set(each) - {cause}) for each in runs)
        print(f"| {f'`{cause}`' if cause else 'nothing'} | {first if cause else ''} | {others} |")
