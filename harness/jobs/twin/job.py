"""Fit a twin on the first part of a flight, and validate it on the rest."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.betaflight.settings import AXES
from harness.core.errors import InputError
from harness.core.files import file_name, new_output_folder
from harness.core.flights import Flights, Trace
from harness.jobs.publish import publish
from harness.jobs.run import provenance
from harness.jobs.twin import scenario as files
from harness.jobs.twin.airframe import DETERMINED_WITHIN, STAND_IN, Scale, twin_airframe
from harness.jobs.twin.flying import Flown, busiest_motors, fly_twin
from harness.jobs.twin.probe import probe_tune
from harness.jobs.twin.source import SETTLE_MS, Source, read_source
from harness.judge.record import Record, build_record
from harness.logs.blackbox.tune import with_propellers
from harness.logs.twin.dynamics import DELAY, LAG, PITCH, ROLL, SPIN_UP, YAW, Dynamics, fit_dynamics
from harness.logs.twin.flight import HZ
from harness.logs.twin.residual import fit_turbulence, prediction_error_dps
from harness.scenario.airframe import Airframe
from harness.scenario.load import from_data, load_scenario, to_data
from harness.scenario.reading import validate
from harness.tasks.rate.scenario import RateScenario

TOLERANCE = 0.3  # of the flight's error, on each axis
_REACHES = (1.0, 0.6, 0.3, 0.0, -0.3, -0.6, -1.0)
_OSCILLATING = 1.5  # times the motor activity of the steadiest corner of the ranges


def fit_twin(
    path: Path,
    *,
    flight: int | None = None,
    scale: Scale | None = None,
    betaflight: str | None = None,
    out: Path | None = None,
) -> tuple[Record, Path]:
    """Write an airframe, a scenario and a record into a new folder, whether or not it validates."""
    source = read_source(path, flight, betaflight)
    fitted = source.fitted
    try:
        dynamics = fit_dynamics(fitted, (scale or STAND_IN).arm_m)
        turbulence = fit_turbulence(dynamics, fitted)
        probe = probe_tune(source.tune.settings, dynamics.hover, dynamics.hover_rpm)
        loop_ms = probe.delay_ms + source.slower_derivative_ms
        airframes = {
            reach: twin_airframe(dynamics, turbulence, fitted, loop_ms, scale, reach)
            for reach in _REACHES
        }
        for airframe in airframes.values():
            validate(Airframe, airframe)
    except InputError as error:
        raise InputError(f"{path}: log {source.log.index}: no twin fits: {error}") from None

    source = replace(source, tune=with_propellers(source.tune, dynamics.yaw_reversed))
    name = f"{file_name(path.stem)}_twin"
    folder = new_output_folder(out, name)
    files.write_inputs(source, probe, folder)
    data = files.twin_scenario(name, source, probe)
    reach = _stable_reach(data, airframes, folder)
    airframe = airframes[reach]
    trial = _scenario({**data, "airframe": airframe}, folder)
    scored = np.r_[np.zeros(SETTLE_MS, bool), source.whole.valid[source.split :]]
    flown = fly_twin(trial, files.CONTROLLER, scored)
    checks = _validation(source, flown)
    checks["gyro_50ms_ahead_dps"] = prediction_error_dps(
        dynamics, turbulence, source.whole, source.split
    )
    problem = _problem(checks)

    comment = "A digital twin from `harness log fit`. Ranges are what the flight did not determine."
    if scale is None:
        comment += "\nMass and size are stand-ins: only their ratios to the inertias were measured."
    files.write_yaml(folder / files.AIRFRAME_FILE, comment, {**airframe, "validated": not problem})
    comment = "`run` scores the held-out end of the flight; `tune` and `train` use what is before."
    files.write_yaml(folder / files.SCENARIO_FILE, comment, data)
    scenario = load_scenario(folder / files.SCENARIO_FILE)
    record = build_record(
        name,
        "fit",
        _as_flights(source, flown),
        [],
        scenario=to_data(scenario),
        provenance=provenance(scenario),
        details={
            "file": path.name,
            "log": source.log.index,
            "scenario_file": folder / files.SCENARIO_FILE,
            "parameters": _parameters(dynamics),
            "hover_command": dynamics.hover,
            "lag_from": "eRPM" if dynamics.from_erpm else "gyro",
            "range_reach": reach,
            "gyro_filter_delay_ms": probe.delay_ms,
            "turbulence": asdict(turbulence),
            "validation": checks,
        },
        verdict="fail" if problem else "pass",
        headline=problem or f"On held-out time its error is {checks['ratio']:.2f} of the flight's.",
    )
    publish(record, folder)
    return record, folder


def _scenario(data: dict[str, Any], folder: Path) -> RateScenario:
    scenario = from_data(data, folder)
    assert isinstance(scenario, RateScenario)
    return scenario


def _stable_reach(
    data: dict[str, Any], airframes: dict[float, dict[str, Any]], folder: Path
) -> float:
    """How far the ranges can reach before a draw oscillates on the fitted time.

    Ranges are drawn independently, so their corners pair the most authority with the least lag and
    the most delay. The aircraft cannot be one that its own tune would have shaken.
    """
    window = {**data["maneuver"], "from_s": 0, "to_s": data["maneuver"]["from_s"]}

    def activity(reach: float) -> float:
        twin = _scenario({**data, "airframe": airframes[reach], "maneuver": window}, folder)
        return busiest_motors(twin, files.CONTROLLER)

    most = _OSCILLATING * activity(_REACHES[-1])
    return next((reach for reach in _REACHES[:-1] if activity(reach) <= most), _REACHES[-1])


def _parameters(dynamics: Dynamics) -> dict[str, Any]:
    def entry(which: int, value: float | None = None) -> dict[str, Any]:
        value, factor = value or dynamics.values[which], dynamics.spread[which]
        interval = [value / factor, value * factor]
        return {"value": value, "ci95": interval, "determined": factor <= DETERMINED_WITHIN}

    return {
        "roll_authority_dps2": entry(ROLL),
        "pitch_authority_dps2": entry(PITCH),
        "yaw_authority_dps2": entry(SPIN_UP, dynamics.yaw_authority_dps2),
        "steady_yaw_authority_dps2": entry(YAW),
        "motor_lag_ms": entry(LAG),
        "delay_ms": entry(DELAY),
    }


def _flight_mae_dps(source: Source) -> Floats:
    rows, signals = source.logged(source.split, len(source.whole)), source.trace.signals
    error = signals["setpoint_dps"][rows] - signals["rate_dps"][rows]
    return np.asarray(np.abs(error).mean(axis=0, dtype=np.float64))


def _validation(source: Source, flown: Flown) -> dict[str, Any]:
    flight = _flight_mae_dps(source)
    twin, calm = flown.mae_dps.mean(axis=1)
    least = max(float(flight.mean()), 1e-9)
    return {
        "fitted_s": source.take_off_s + np.array([0, source.split]) / HZ,
        "held_out_s": source.take_off_s + np.array([source.split, len(source.whole)]) / HZ,
        "flight_mae_dps": flight,
        "twin_mae_dps": twin,
        "twin_without_turbulence_mae_dps": calm,
        "twin_as_run_mae_dps": flown.stick_mae_dps[0].mean(axis=0),
        "ratio": twin.mean() / least,
        "ratio_without_turbulence": calm.mean() / least,
        "diverged": int(flown.diverged.any(axis=0).sum()),
    }


def _problem(checks: dict[str, Any]) -> str:
    """Why the twin must not be tuned on, or nothing."""
    ahead = checks["gyro_50ms_ahead_dps"]
    if checks["diverged"]:
        return "The twin is not valid: it diverged under the tune that the aircraft flew with."
    ratios = checks["twin_mae_dps"] / np.maximum(checks["flight_mae_dps"], 1e-9)
    problems = []
    # A tune sets each axis's gains on their own, so one axis cannot make up for another.
    for index, axis in enumerate(AXES):
        if not abs(ratios[index] - 1) <= TOLERANCE:
            problems.append(
                f"its {axis} error is {ratios[index]:.2f} of the flight's, and must be from "
                f"{1 - TOLERANCE:g} to {1 + TOLERANCE:g}"
            )
        # Turbulence alone could give the right error to a twin that has the wrong dynamics.
        if not ahead["twin_in_maneuvers"][index] < ahead["steady_in_maneuvers"][index]:
            problems.append(f"it predicts {axis} maneuvers no better than assuming no change")
    if not problems:
        return ""
    return (
        f"The twin is not valid: on held-out time {'; '.join(problems)}. "
        "Log 30 s or more, with quick stick movements on all three axes to the end."
    )


def _as_flights(source: Source, flown: Flown) -> dict[str, Flights]:
    def metrics(mae_dps: Array) -> dict[str, Floats]:
        axes = {f"mae_{axis}_dps": each for axis, each in zip(AXES, mae_dps.T, strict=True)}
        return {"mae_dps": mae_dps.mean(axis=1), **axes}

    held_out = source.whole.part(
        source.split, source.split + len(flown.signals["motors"]) - SETTLE_MS
    )
    t_s = source.take_off_s + (source.split + np.arange(len(held_out))) / HZ
    logged = {
        name: np.where(held_out.valid[:, None], held_out[name], np.nan) for name in flown.signals
    }
    twin = {name: values[SETTLE_MS:] for name, values in flown.signals.items()}
    log_facts = {"firmware": source.log.firmware, "warnings": list(source.log.notes.values())}
    return {
        "flight": Flights(
            metrics(_flight_mae_dps(source)[None]),
            np.zeros(1, bool),
            [Trace(t_s, logged)],
            log_facts,
        ),
        "twin": Flights(
            metrics(flown.mae_dps[0]), flown.diverged[0], [Trace(t_s, twin)], source.tune.facts()
        ),
        "twin without turbulence": Flights(metrics(flown.mae_dps[1]), flown.diverged[1]),
    }
