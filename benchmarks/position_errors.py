"""The table of position controllers in results-position.md: python -m benchmarks.position_errors"""

import sys

import harness
from harness.rigs.builtin import fly_scenario

MASS_G = {"crazyflie": 30.6, "five_inch": 750, "x500": 2000}
CONTROLLERS = {
    "geometric": {"scripted": "geometric"},
    "indi": {"scripted": "indi"},
    "raptor": {"policy": "raptor"},
    "raearl_position": {"policy": "raearl_position"},
}
_MARGINS = ("gain_margin_db", "phase_margin_deg", "delay_margin_ms")


def row(airframe: str, name: str) -> list[str]:
    base = {"task": "position_tracking", "airframe": airframe, "episodes": 32, "gates": []}
    base["controllers"] = {name: CONTROLLERS[name]}
    cells = []
    for changes in (
        *({"trajectory.period_s": period_s} for period_s in (15, 5.5, 3.5)),
        {"faults.wind": {"speed_mps": 5, "gust_mps": 1}},
        {"payload": {"mass_g": 0.15 * MASS_G[airframe], "rope_m": 0.5}},
        {"latency_ms": 15},
    ):
        flights = fly_scenario(harness.load(base, changes))[name]
        error_cm = 100 * flights.metrics["position_rms_m"].mean()
        cells.append(
            f"{error_cm:.{2 if error_cm < 0.995 else 1}f}" + "†" * int(flights.diverged.any())
        )
    metrics = fly_scenario(harness.load(base, {"margins": {}, "episodes": 1}))[name].metrics
    return [*cells, "/".join(f"{metrics[margin][0]:.0f}" for margin in _MARGINS)]


if __name__ == "__main__":
    titles = "Aircraft | Controller | 15 s | 5.5 s | 3.5 s | Wind | Slung | 15 ms"
    print(f"| {titles} | Margins, dB/deg/ms |")
    print("|---" * 9 + "|")
    for airframe in MASS_G:
        for name in sys.argv[1:] or CONTROLLERS:
            print(f"| `{airframe}` | `{name}` | {' | '.join(row(airframe, name))} |", flush=True)
