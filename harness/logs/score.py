"""How well a logged flight tracked its setpoint."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.betaflight.settings import AXES
from harness.core.flights import Flights, Trace, unsaturated
from harness.core.response import spectrum, step_response
from harness.logs.airborne import (
    SHORTEST_FLIGHT_S,
    Airborne,
    durations_s,
    find_airborne,
    powered,
    sample_s,
)
from harness.logs.blackbox.header import header_motor_range
from harness.logs.crash import crash_s, loss_in_flight
from harness.logs.log import Log
from harness.logs.metrics import LOG_METRICS

METRICS = (
    *("mae_dps", "mae_roll_dps", "mae_pitch_dps", "mae_yaw_dps", "rms_dps", "p99_dps"),
    *("motor_activity", "saturation_pct", "power_pct", *(metric.name for metric in LOG_METRICS)),
)
NOISE_ABOVE_HZ = 80
_PLOTTED = ("setpoint_dps", "rate_dps", "gyro_dps", "motors", "throttle")


@dataclass(frozen=True)
class Score:
    summary: dict[str, Any]  # the log's entry in the record's `flights`
    flights: Flights  # as one episode, whose metrics are NaN if it is not a flight

    @property
    def is_flight(self) -> bool:
        return self.summary["mae_dps"] is not None

    @property
    def crashed(self) -> bool:
        return self.summary["crash_s"] is not None


def score_log(log: Log, trace: Trace) -> Score:
    """Score a log whose trace has a setpoint."""
    error = np.abs(trace.signals["setpoint_dps"] - trace.signals["rate_dps"], dtype=np.float64)
    airborne = find_airborne(trace)
    crashed_s = crash_s(trace, airborne, cut="cut" in log.notes)
    summary: dict[str, Any] = {
        "index": log.index,
        "mae_dps": None,
        "mae_whole_dps": error.mean(axis=0),
        "frames": len(trace.t_s),
        "duration_s": trace.t_s[-1],
        "sample_hz": 1 / sample_s(trace.t_s),
        "firmware": log.firmware,
        "cut": "cut" in log.notes,
        "damaged": "damaged" in log.notes,
        "lost_pct": lost_pct(log),
        "crash_s": crashed_s,
        "notes": list(log.notes.values()),
    }
    if summary["lost_pct"] >= 1:
        summary["notes"].append(f"{summary['lost_pct']:.0f} % of it is missing")
    if crashed_s is not None:
        summary["notes"].append(f"it crashed at {crashed_s:.1f} s")
    values = dict.fromkeys(METRICS, np.nan)
    loss, traces = None, []
    if airborne.why_not:
        summary["notes"].append(f"not a flight: {airborne.why_not}")
    else:
        traces = [_scored_part(trace, airborne)]
        summary |= {
            "mae_dps": error[airborne.scored].mean(axis=0),
            "airborne_s": airborne.seconds,
            "airborne_from_to_s": trace.t_s[airborne.span()][[0, -1]],
            "impacts_s": airborne.impacts_s,
            **_responses(traces[0]),
            "unfiltered_noise_dps": noise_dps(traces[0], "gyro_dps"),
            "filtered_noise_dps": noise_dps(traces[0], "rate_dps"),
        }
        summary["notes"] += _cautions(log, airborne)
        values |= _metrics(summary, error[airborne.scored]) | _motor_metrics(log, traces[0])
        loss = loss_in_flight(trace, airborne)
    metrics = {name: np.array([value], np.float64) for name, value in values.items()}
    facts = {"firmware": log.firmware, "log": log.index, "warnings": summary["notes"]}
    flights = Flights(metrics, np.zeros(1, bool), traces, facts)
    if loss:
        flights.lose(True, f"{loss.cause}, at {loss.at_s:.1f} s")
    if crashed_s is not None:
        flights.lose(True, f"it crashed at {crashed_s:.1f} s")
    return Score(summary, flights)


def lost_pct(log: Log) -> float:
    """How much is missing: by its gaps in time, or by its bytes, which show damage at the ends.

    A gap on the ground is a pause, unless the log is damaged: then it may hide a flight.
    """
    if log.trace is None:
        return 100 * log.lost_share
    lasts_s, flying = durations_s(log.trace.t_s), powered(log.trace.signals)
    gaps_s = np.diff(log.trace.t_s) - lasts_s[:-1]
    missing_s = gaps_s[flying[:-1] | flying[1:] | ("damaged" in log.notes)].sum()
    logged_s = max(lasts_s[flying].sum(), SHORTEST_FLIGHT_S)
    return float(100 * max(log.lost_share, missing_s / (missing_s + logged_s)))


def _scored_part(trace: Trace, airborne: Airborne) -> Trace:
    """From take-off to landing, with NaN wherever the score does not count."""
    span, signals = airborne.span(), {}
    for name in _PLOTTED:
        if name in trace.signals:
            signals[name] = trace.signals[name][span].astype(np.float32)
            signals[name][~airborne.scored[span]] = np.nan
    return Trace(trace.t_s[span], signals)


def _cautions(log: Log, airborne: Airborne) -> list[str]:
    cautions = []
    if airborne.impacts_s:
        times = ", ".join(f"{time_s:.1f}" for time_s in airborne.impacts_s[:10])
        cautions.append(f"the score leaves out impacts at {times} s")
    if "assisted" in log.notes or not log.format.startswith("blackbox"):
        cautions.append("outside acro mode the setpoint answers gusts, which skews a step response")
    return cautions


def _responses(trace: Trace) -> dict[str, Floats]:
    half_ms, overshoot_pct = np.full((2, 3), np.nan)
    setpoint, rate = trace.signals["setpoint_dps"], trace.signals["rate_dps"]
    for axis in range(3):
        if found := step_response(trace.t_s, setpoint[:, axis], rate[:, axis]):
            time_ms, response = found
            overshoot_pct[axis] = max(100 * (response.max() - 1), 0)
            past = int(np.argmax(response >= 0.5))  # the response starts at 0
            around = slice(past - 1, past + 1)
            half_ms[axis] = np.interp(0.5, response[around], time_ms[around]) if past else np.nan
    return {"response_ms": half_ms, "response_overshoot_pct": overshoot_pct}


def noise_dps(trace: Trace, signal: str) -> Floats:
    """RMS above NOISE_ABOVE_HZ on each axis; NaN if it was not logged, or too slowly."""
    noise = np.full(3, np.nan)
    for axis in range(3 if signal in trace.signals else 0):
        found = spectrum(trace.t_s, trace.signals[signal][:, axis])
        if found and found[0][-1] > 1.5 * NOISE_ABOVE_HZ:
            hz, power = found
            noise[axis] = np.sqrt(power[hz > NOISE_ABOVE_HZ].sum() * hz[0])
    return noise


def _metrics(summary: dict[str, Any], error: Array) -> dict[str, float]:
    return {
        "mae_dps": summary["mae_dps"].mean(),
        **{f"mae_{axis}_dps": mae for axis, mae in zip(AXES, summary["mae_dps"], strict=True)},
        "rms_dps": np.sqrt(np.mean(error**2)),
        "p99_dps": np.percentile(error.max(axis=1), 99),
        "airborne_s": summary["airborne_s"],
        "impacts": len(summary["impacts_s"]),
        "response_ms": summary["response_ms"].max(),
        "response_overshoot_pct": summary["response_overshoot_pct"].max(),
        "unfiltered_noise_dps": summary["unfiltered_noise_dps"].mean(),
        "filtered_noise_dps": summary["filtered_noise_dps"].mean(),
    }


def _motor_metrics(log: Log, trace: Trace) -> dict[str, float]:
    if "motors" not in trace.signals:
        return {}
    change = np.abs(np.diff(trace.signals["motors"], axis=0), dtype=np.float64).mean(axis=1)
    step_s = np.diff(trace.t_s)
    adjacent = np.isfinite(change) & (step_s < 10 * sample_s(trace.t_s))
    motors = trace.signals["motors"][np.isfinite(trace.signals["motors"][:, 0])].astype(np.float64)
    idle, top = unsaturated(*header_motor_range(log.header))
    return {
        "motor_activity": change[adjacent].sum() / step_s[adjacent].sum(),
        "saturation_pct": 100 * np.mean(((motors <= idle) | (motors >= top)).any(axis=1)),
        "power_pct": 100 * np.mean(motors**2),
    }
