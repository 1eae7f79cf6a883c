"""Fit a twin to flights of one aircraft, validate it, and write its files."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from harness.core.betaflight.settings import AXES
from harness.core.errors import InputError
from harness.core.files import file_name, new_output_folder
from harness.core.flights import Flights, Trace
from harness.jobs.publish import publish
from harness.jobs.run import provenance
from harness.jobs.twin import scenario as files
from harness.jobs.twin.airframe import DETERMINED_WITHIN, STAND_IN, Scale, twin_airframe
from harness.jobs.twin.flying import BlockFlier
from harness.jobs.twin.model import Twin
from harness.jobs.twin.source import Source, read_sources
from harness.jobs.twin.trials import TwinTrial, cross_validate, widest_reach
from harness.jobs.twin.validation import behaviour
from harness.jobs.twin.verdict import next_step, verdict_sentence
from harness.judge.record import Record, build_record
from harness.logs.twin.dynamics import DELAY, LAG, PITCH, ROLL, SPIN_UP, YAW, Dynamics
from harness.logs.twin.flight import HZ
from harness.scenario.airframe import Airframe
from harness.scenario.load import load_scenario, to_data

# After ordinary flying, authority and lag tend to come out low together. On simulated aircraft the
# fit's own intervals held three true values in four, so those reported are this much wider.
_INTERVAL_WIDENING = 2
_ANY_QUAD = 4  # the factor either way within which small quads lie, where widening stops


@dataclass(frozen=True)
class FittedValue:
    value: float
    ci95: tuple[float, float]
    determined: bool


def fit_twin(
    paths: Sequence[Path],
    *,
    flights: Sequence[int] = (),
    scale: Scale | None = None,
    betaflight: str | None = None,
    out: Path | None = None,
) -> tuple[Record, Path]:
    """Write an airframe, a scenario and a record into a new folder, whether or not it validates."""
    sources = read_sources(paths, flights, betaflight)
    with TemporaryDirectory() as scratch:
        try:
            fliers = [BlockFlier(s, scale, Path(scratch, str(n))) for n, s in enumerate(sources)]
            twin, held_out = cross_validate(fliers, (scale or STAND_IN).arm_m)
            reach, as_written = (1.0, held_out) if held_out.failed else widest_reach(fliers, twin)
        except InputError as error:
            raise InputError(f"{sources[0].name}: no twin fits: {error}") from None
    decisive = as_written if as_written.failed else held_out
    name = f"{file_name(paths[0].stem)}_twin"
    folder = new_output_folder(out, name)
    # The longest flight gives the scenario its tune and its sticks.
    main = max(sources, key=lambda source: source.flight.valid.sum())
    airframe = twin_airframe(twin, scale, reach) | {"validated": not decisive.failed}
    flown = _as_flights(sources, main, decisive)
    for who, each in flown.items():
        airframe[f"{who}_mae_dps"] = float(f"{each.metrics['mae_dps'].mean():.3g}")
    airframe["fit_hash"] = Airframe.model_validate(airframe).hashed()
    _write_files(folder, name, twin, airframe, main)

    scenario, battery = load_scenario(folder / files.SCENARIO_FILE), twin.dynamics.battery
    record = build_record(
        name,
        "fit",
        flown,
        [],
        scenario=to_data(scenario),
        provenance=provenance(scenario),
        details={
            "flights": [
                {"file": s.path.name, "log": s.log.index, "seconds": s.flight.valid.sum() / HZ}
                for s in sources
            ],
            "scenario_from": main.name,
            "scenario_file": files.SCENARIO_FILE,
            "parameters": {key: asdict(each) for key, each in _parameters(twin.dynamics).items()},
            "hover_command": twin.dynamics.hover,
            "battery_v": battery.volts or None,
            "lag_from": "eRPM" if twin.dynamics.from_erpm else "gyro",
            "range_reach": reach,
            "gyro_filter_delay_ms": twin.filter_delay_ms,
            "turbulence": asdict(twin.turbulence),
            "held_out": decisive is held_out,
            "checks": [asdict(check) | {"passed": check.passed} for check in decisive.checks],
            "next_step": next_step(decisive.failed),
        },
        verdict="fail" if decisive.failed else "pass",
        headline=verdict_sentence(decisive.failed, held_out=decisive is held_out),
    )
    publish(record, folder)
    return record.stored_in(folder), folder


def _write_files(
    folder: Path, name: str, twin: Twin, airframe: dict[str, object], source: Source
) -> None:
    comment = "A digital twin from `harness log fit`. Ranges are what the flight did not determine,"
    comment += "\nand `linear_rpm` ranges over the battery's charge."
    if not airframe["scale_known"]:
        comment += "\nMass and size are stand-ins: only their ratios to the inertias were measured."
    files.write_yaml(folder / files.AIRFRAME_FILE, comment, airframe)
    files.write_tune(source, folder)
    sticks = files.four_sticks(source, source.link_hz)
    files.write_sticks(folder / files.STICKS_FILE, sticks, source.link_hz)
    data = {"name": name, **files.twin_scenario(twin, source)}
    data["maneuver"] = files.twin_maneuver(source)
    comment = "`run` scores sticks that `tune` and `train` do not use."
    files.write_yaml(folder / files.SCENARIO_FILE, comment, data)


def _parameters(dynamics: Dynamics) -> dict[str, FittedValue]:
    def entry(which: int, value: float | None = None) -> FittedValue:
        value, factor = value or dynamics.values[which], float(dynamics.spread[which])
        wider = max(factor, min(factor**_INTERVAL_WIDENING, _ANY_QUAD))
        return FittedValue(value, (value / wider, value * wider), factor <= DETERMINED_WITHIN)

    return {
        "roll_authority_dps2": entry(ROLL),
        "pitch_authority_dps2": entry(PITCH),
        "yaw_authority_dps2": entry(SPIN_UP, dynamics.yaw_authority_dps2),
        "steady_yaw_authority_dps2": entry(YAW),
        "motor_lag_ms": entry(LAG),
        "delay_ms": entry(DELAY),
    }


def _as_flights(sources: Sequence[Source], main: Source, trial: TwinTrial) -> dict[str, Flights]:
    """The flight that the scenario is made of, and the twin's repetitions of it."""

    def measured(traces: Sequence[Trace], facts: dict[str, object]) -> Flights:
        each = [behaviour(trace) for trace in traces]
        mae_dps = np.array([one.mae_dps for one in each])
        metrics = {f"mae_{axis}_dps": values for axis, values in zip(AXES, mae_dps.T, strict=True)}
        metrics = {"mae_dps": mae_dps.mean(axis=1), **metrics}
        metrics["motor_activity"] = np.array([one.motor_activity for one in each])
        shown = {name: traces[0].signals[name] for name in ("setpoint_dps", "rate_dps", "motors")}
        return Flights(metrics, np.zeros(len(each), bool), [Trace(traces[0].t_s, shown)], facts)

    log_facts = {"firmware": main.log.firmware, "warnings": list(main.log.notes.values())}
    return {
        "flight": measured([main.samples], dict(log_facts)),
        "twin": measured(trial.flown[sources.index(main)], main.tune.facts()),
    }
