"""Twins of simulated aircraft: do they recover the aircraft, and predict another tune?

python -m benchmarks.twin_simulated

Each aircraft has effects that the fit does not model. It is logged once under Betaflight's
defaults. Then it and its twin fly the same new sticks with P, I and D 30 % lower and higher.
"""

import tempfile
from pathlib import Path

import numpy as np

import harness
from harness.core.arrays import Floats
from harness.core.betaflight import Tune
from harness.rigs.builtin import fly_scenario
from harness.scenario.common import Scenario
from harness.scenario.load import changed
from tests.logs import flights
from tests.logs.encoder import write_log

# Airframe keys, scenario keys, and whether eRPM is logged.
AIRCRAFT: dict[str, tuple[dict[str, object], dict[str, object], bool]] = {
    "a slow motor, wind and gusts": (
        {"rotor": {"lag_ms": 28, "delay_ms": 1}},
        {"faults.motor": {"index": 1, "extra_lag_ms": 10}}
        | {"faults.wind": {"speed_mps": 3, "gust_mps": 1}},
        True,
    ),
    "a gyro low-pass, a second harmonic": (
        {"rotor": {"lag_ms": 20}, "imbalance_pct": [8, -5, 0, -3]},
        {"faults.gyro_lowpass": {"cutoff_hz": 150}}
        | {"faults.vibration": {"gyro_dps": 2, "harmonic_pct": 60}},
        False,
    ),
    "an off-centre payload, pushes, motor noise": (
        {"rotor": {"lag_ms": 42}, "yaw_reversed": True},
        {"payload": {"mass_g": 150, "offset_mm": [15, -10, -40]}, "noise.motor_pct": 3}
        | {"faults.push": {"torque_nm": 0.01, "duty_pct": 30}},
        True,
    ),
}
RECOVERED = ("roll_authority_dps2", "pitch_authority_dps2", "yaw_authority_dps2", "motor_lag_ms")
FACTORS = (0.7, 1.3)
GAINS = [f"{term}_{axis}" for term in ("p", "i", "d", "d_min") for axis in ("roll", "pitch", "yaw")]
METRICS = ("mae_dps", "motor_activity")


def changes_pct(scenario: Scenario, sticks: object) -> Floats:
    """[factors, metrics]: what each factor on the gains does, in percent."""

    def flown(factor: float) -> list[float]:
        gains = {name: round(factor * Tune().values[name]) for name in GAINS}
        keys = {"controllers.flown.set": gains, "maneuver": sticks, "episodes": 64, "seed": 9}
        metrics = fly_scenario(changed(scenario, keys))["flown"].metrics
        return [float(metrics[name].mean()) for name in METRICS]

    return np.asarray(100 * (np.array([flown(factor) for factor in FACTORS]) / flown(1.0) - 1))


def logged(scenario: Scenario, path: Path, *, erpm: bool) -> Path:
    signals = flights.simulated_flight(scenario)
    fields = {name: values for name, values in signals.items() if erpm or name != "eRPM"}
    path.write_bytes(write_log(fields, flights.DEFAULT_TUNE | {"looptime": 1000}))
    return path


def prediction(folder: Path) -> None:
    print("Change in % with gains of -30 % and +30 %: the aircraft's (the twin's)")
    print(
        "| Aircraft with | Error, − | Activity, − | Error, + | Activity, + | Worst miss | Valid |"
    )
    sticks = {"kind": "pilot", "duration_s": 14}
    for seed, (name, (airframe, keys, erpm)) in enumerate(AIRCRAFT.items()):
        plain = flights.simulated_scenario({"kind": "pilot", "duration_s": 60}, seed, **airframe)
        truth = changed(plain, keys)
        log = logged(truth, folder / f"{seed}.bbl", erpm=erpm)
        record, out = harness.fit(log, out=log.with_suffix(""))
        real = changes_pct(truth, sticks).ravel()
        twin = changes_pct(harness.load(out / "scenario.yaml"), sticks).ravel()
        cells = [f"{one:+.1f} ({other:+.1f})" for one, other in zip(real, twin, strict=True)]
        miss = f"{np.abs(twin / real - 1).max():.2f}"
        print("|", " | ".join([name, *cells, miss, record.verdict]), "|", flush=True)


def recovery(folder: Path) -> None:
    """The same aircraft without those effects, so that they have true values."""
    errors, covered = [], []
    for seed, (airframe, _, _) in enumerate(AIRCRAFT.values(), 10):
        truth = flights.simulated_scenario({"kind": "pilot", "duration_s": 40}, seed, **airframe)
        for erpm in (True, False):
            log = logged(truth, folder / f"plain {seed} {erpm}.bbl", erpm=erpm)
            details = harness.fit(log, out=log.with_suffix(""))[0].details
            authority = flights.true_authority_dps2(truth, details["hover_command"])
            true = np.r_[authority, truth.airframe.rotor.lag_ms]
            fitted = [details["parameters"][name] for name in RECOVERED]
            errors.append(100 * np.abs([each["value"] for each in fitted] / true - 1))
            low, high = np.transpose([each["ci95"] for each in fitted])
            covered += list((low <= true) & (true <= high))
    print("Error in % of roll, pitch and yaw authority, and of lag: median, and worst")
    print(np.median(errors, axis=0).round(1), np.max(errors, axis=0).round(1))
    print(f"{sum(covered)} of {len(covered)} intervals hold the true value")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        prediction(Path(scratch))
        recovery(Path(scratch))
