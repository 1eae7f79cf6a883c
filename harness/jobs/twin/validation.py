"""Whether a twin flies as its aircraft did, in all that a controller is judged on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from harness.core.arrays import Floats
from harness.core.betaflight.settings import AXES
from harness.core.flights import Trace
from harness.core.response import step_response
from harness.logs.airborne import sample_s
from harness.logs.twin.residual import AHEAD_MS

ERROR_WITHIN = 0.3  # of the flight's
ACTIVITY_WITHIN, SPECTRUM_WITHIN = 1.5, 2.0  # factors
RESPONSE_WITHIN = 0.15  # of the step, both at the peak and as an RMS over the rise
_RISE_MS, _RESPONSE_MS = 100, 300
BAND_EDGES_HZ = (2, 8, 25, 80)  # the sticks and gusts; propeller wash; oscillation
_MANEUVER_PERCENTILE = 95
_MOST_RESPONSES = 6  # draws whose step response is worked out, which is slow


@dataclass(frozen=True)
class TwinCheck:
    """One quantity of the flight, the twin's, and the limits between which the twin's must lie."""

    criterion: str
    where: str  # an axis, a flight, or nothing for the whole
    flight: float
    twin: float
    low: float
    high: float

    @property
    def passed(self) -> bool:
        """What could not be measured is NaN, and fails."""
        return bool(self.low <= self.twin <= self.high)


@dataclass(frozen=True)
class Behaviour:
    """What a blackbox shows of a flight."""

    mae_dps: Floats  # [3]
    motor_activity: float
    band_dps: Floats  # [bands, 3]: the error's mean size in each band


def behaviour(trace: Trace) -> Behaviour:
    """For a trace that may have gaps."""
    error = (trace.signals["setpoint_dps"] - trace.signals["rate_dps"]).astype(np.float64)
    steps_s, usual_s = np.diff(trace.t_s), sample_s(trace.t_s)
    adjacent = steps_s < 10 * usual_s
    changes = np.abs(np.diff(trace.signals["motors"], axis=0)).mean(axis=1, dtype=np.float64)
    size = round(1 / usual_s)
    starts = np.arange(0, len(error) - size + 1, size // 2)
    gaps = np.r_[0, np.cumsum(~adjacent)]
    windows = error[starts[gaps[starts] == gaps[starts + size - 1], None] + np.arange(size)]
    taper = np.hanning(size)[:, None]
    centred = windows - windows.mean(axis=1, keepdims=True)
    power = 2 * np.abs(np.fft.rfft(centred * taper, axis=1)) ** 2 / (size * np.sum(taper**2))
    bands = [np.sqrt(power[:, low:high].sum(axis=1)) for low, high in pairwise(BAND_EDGES_HZ)]
    activity = changes[adjacent].sum() / steps_s[adjacent].sum()
    return Behaviour(np.abs(error).mean(axis=0), float(activity), np.mean(bands, axis=1))


def mean_behaviour(each: Sequence[Behaviour], weights: Sequence[int] | None = None) -> Behaviour:
    return Behaviour(
        np.average([one.mae_dps for one in each], axis=0, weights=weights),
        float(np.average([one.motor_activity for one in each], weights=weights)),
        np.average([one.band_dps for one in each], axis=0, weights=weights),
    )


def compare_flights(
    names: Sequence[str], logged: Sequence[Trace], flown: Sequence[Sequence[Trace]]
) -> list[TwinCheck]:
    """`flown` holds, for each logged flight, the same number of the twin's."""
    flights = [behaviour(trace) for trace in logged]
    twins = [mean_behaviour([behaviour(trace) for trace in draws]) for draws in flown]
    weights = [round(len(trace.t_s) * sample_s(trace.t_s)) for trace in logged]
    flight, twin = mean_behaviour(flights, weights), mean_behaviour(twins, weights)
    draws = list(zip(*flown, strict=True))[:_MOST_RESPONSES]

    def error(where: str, real: float, simulated: float) -> TwinCheck:
        limits = real * (1 - ERROR_WITHIN), real * (1 + ERROR_WITHIN)
        return TwinCheck("mean error", where, real, simulated, *limits)

    def within(
        factor: float, criterion: str, where: str, real: float, simulated: float
    ) -> TwinCheck:
        return TwinCheck(criterion, where, real, simulated, real / factor, real * factor)

    def activity(where: str, real: Behaviour, simulated: Behaviour) -> TwinCheck:
        both = real.motor_activity, simulated.motor_activity
        return within(ACTIVITY_WITHIN, "motor activity", where, *both)

    # A tune sets each axis's gains on their own, so one axis cannot make up for another.
    checks = [error(*each) for each in zip(AXES, flight.mae_dps, twin.mae_dps, strict=True)]
    checks.append(activity("", flight, twin))
    checks += _compare_responses(_responses(logged), np.array([*map(_responses, draws)]))
    for band, (low, high) in enumerate(pairwise(BAND_EDGES_HZ)):
        sizes = zip(AXES, flight.band_dps[band], twin.band_dps[band], strict=True)
        checks += [within(SPECTRUM_WITHIN, f"error at {low} to {high} Hz", *each) for each in sizes]
    # Nor can one flight, which may have another tune or be of another aircraft.
    for name, one, its_twin in zip(names, flights, twins, strict=True) if names[1:] else ():
        checks.append(error(name, one.mae_dps.mean(), its_twin.mae_dps.mean()))
        checks.append(activity(name, one, its_twin))
    return checks


def compare_predictions(errors_dps: Floats) -> list[TwinCheck]:
    """From `prediction_errors_dps`: in maneuvers, the twin must do better than "no change".

    Turbulence alone could give the right error to a twin that has the wrong dynamics. In calm
    flight nothing beats "no change", as the commands mostly answer gusts that no model knows of.
    """
    asked = errors_dps[:, :1]
    sharp = asked >= np.percentile(asked, _MANEUVER_PERCENTILE, axis=0)
    _, changes, misses = errors_dps.mean(axis=0, where=sharp)
    return [
        TwinCheck(
            f"error in predicting maneuvers {AHEAD_MS} ms ahead", axis, change, miss, 0, change
        )
        for axis, change, miss in zip(AXES, changes, misses, strict=True)
    ]


def _compare_responses(logged: Floats, draws: Floats) -> list[TwinCheck]:
    """The peak alone would pass a twin that gets there much sooner or later than the aircraft."""
    peaks = zip(AXES, logged.max(axis=1), draws.max(axis=2).mean(axis=0), strict=True)
    checks = [
        TwinCheck(
            "step response's peak", axis, real, twin, real - RESPONSE_WITHIN, real + RESPONSE_WITHIN
        )
        for axis, real, twin in peaks
    ]
    distances = np.sqrt(np.mean((draws.mean(axis=0) - logged)[:, :_RISE_MS] ** 2, axis=1))
    return checks + [
        TwinCheck("distance from the flight's step response", axis, 0, distance, 0, RESPONSE_WITHIN)
        for axis, distance in zip(AXES, distances, strict=True)
        if not np.isnan(distance)  # which has failed on its peak
    ]


def _responses(traces: Sequence[Trace]) -> Floats:
    """Each axis's step response [3, ms] over these flights; NaN if its setpoint hardly moved."""
    starts_s = np.cumsum([0, *(np.ptp(trace.t_s) + 1 for trace in traces[:-1])])
    t_s = np.concatenate([t.t_s - t.t_s[0] + at for t, at in zip(traces, starts_s, strict=True)])
    setpoint, rate = (
        np.concatenate([trace.signals[name] for trace in traces])
        for name in ("setpoint_dps", "rate_dps")
    )
    responses = [step_response(t_s, setpoint[:, axis], rate[:, axis]) for axis in range(3)]
    ms = np.arange(_RESPONSE_MS + 1)
    return np.array([np.interp(ms, *found) if found else ms * np.nan for found in responses])
