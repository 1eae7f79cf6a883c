"""Which part of a log is flight: off the ground, and not being knocked about by an impact."""

from dataclasses import dataclass

import numpy as np

from harness.core.arrays import Array, Bools, Floats
from harness.core.flights import Trace

SHORTEST_FLIGHT_S = 5.0  # less is a hop or a test of the motors
LIFT_SHARE = 0.75  # of the median throttle; below it the aircraft does not take off
GROUND_MARGIN_S = 0.25
LONGEST_FALL_S = 8.0  # without an accelerometer, a longer time without lift is a landing
STILL_DPS = 2.0
RAISED_THROTTLE = 0.05

# A knock is the rate moving away from the setpoint, in deg/s within KNOCK_S. In eight real
# flights the motors alone reached 220, at the end of a flip, and impacts 110 to 1500.
KNOCK_S = 0.008
BEYOND_MOTORS_DPS, SUDDEN_DPS = 500.0, 80.0
SIDEWAYS_JOLT_G = 0.6  # within 24 ms; thrust cannot push sideways
CALM_DPS = 30.0
BEFORE_IMPACT_S, AFTER_IMPACT_S, LONGEST_RECOVERY_S = 0.1, 0.5, 2.0
MOST_IMPACT_SHARE = 0.25  # more than this is an unstable aircraft, which must be scored


@dataclass(frozen=True)
class Airborne:
    scored: Bools  # per sample: in the air, and away from impacts
    seconds: float  # of those samples
    impacts_s: list[float]
    why_not: str = ""  # set if the log is not a flight
    knocked: Bools | bool = False  # per sample: in the air, but left out for an impact

    def span(self) -> slice:
        """From take-off to landing."""
        rows = np.flatnonzero(self.scored)
        return slice(int(rows[0]), int(rows[-1]) + 1)


def runs(mask: Bools) -> list[tuple[int, int]]:
    """The start and stop of each stretch where `mask` holds."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def sample_s(t_s: Floats) -> float:
    """The usual time between samples."""
    return float(np.median(np.diff(t_s))) if len(t_s) > 1 else 1.0


def durations_s(t_s: Floats) -> Floats:
    """How long each sample stands for. A pause in the log counts as a few samples."""
    return np.asarray(np.minimum(np.diff(t_s, append=t_s[-1]), 10 * sample_s(t_s)))


def powered(signals: dict[str, Array]) -> Bools:
    """Where the motors are asked for lift, as far as the log tells."""
    if "flying" in signals:
        return np.asarray(signals["flying"], bool)
    throttle = _throttle(signals)
    return (
        np.ones(len(signals["rate_dps"]), bool) if throttle is None else throttle > RAISED_THROTTLE
    )


def moving_mean(values: Array, samples: int) -> Floats:
    """The mean over a centred window, which shrinks at the ends."""
    sums = np.cumsum(np.insert(values, 0, 0, axis=0), axis=0, dtype=np.float64)
    rows = np.arange(len(values))
    low, high = np.maximum(rows - samples // 2, 0), np.minimum(rows + samples // 2 + 1, len(values))
    return np.asarray(((sums[high] - sums[low]).T / (high - low)).T)


def find_airborne(trace: Trace) -> Airborne:
    step_s = sample_s(trace.t_s)
    nothing = np.zeros(len(trace.t_s), bool)
    lasts_s = durations_s(trace.t_s)
    if lasts_s.sum() < SHORTEST_FLIGHT_S:
        return Airborne(nothing, 0.0, [], f"it lasts under {SHORTEST_FLIGHT_S:g} s")
    in_air = _in_air(trace.signals, step_s)
    if in_air is None:
        return Airborne(nothing, 0.0, [], "it has no throttle or motors to tell flight from ground")
    if lasts_s[in_air].sum() < SHORTEST_FLIGHT_S:
        why = f"it is airborne for under {SHORTEST_FLIGHT_S:g} s"
        return Airborne(nothing, 0.0, [], why if in_air.any() else "it never takes off")
    knocked = after_impacts(trace.signals, step_s) & in_air
    if knocked.sum() > MOST_IMPACT_SHARE * in_air.sum():
        knocked = nothing
    scored = in_air & ~knocked
    impacts_s = [float(trace.t_s[start]) + BEFORE_IMPACT_S for start, _ in runs(knocked)]
    return Airborne(scored, float(lasts_s[scored].sum()), impacts_s, knocked=knocked)


def _throttle(signals: dict[str, Array]) -> Array | None:
    if "throttle" not in signals and "motors" in signals:
        # The least-driven motor stays at idle until the throttle is raised.
        return np.asarray(signals["motors"].min(axis=1) - 0.05)
    return signals.get("throttle")


def _in_air(signals: dict[str, Array], step_s: float) -> Bools | None:
    if "flying" in signals:
        return powered(signals)
    if (throttle := _throttle(signals)) is None:
        return None
    window = round(0.25 / step_s)
    lifting = np.zeros(len(throttle), bool)
    turning = np.abs(moving_mean(signals["rate_dps"], window)).max(axis=1) > STILL_DPS
    raised = powered(signals)
    if not (raised & turning).any():  # also true of a run-up on the bench
        return lifting
    lifting = moving_mean(throttle, window) > LIFT_SHARE * np.median(throttle[raised])
    in_air = np.ones(len(throttle), bool)
    margin = round(GROUND_MARGIN_S / step_s)
    for start, stop in runs(~lifting):
        if start == 0 or stop == len(lifting) or _landed(signals, turning, start, stop, step_s):
            in_air[max(start - margin, 0) : stop + margin] = False
    return in_air


def _landed(
    signals: dict[str, Array], turning: Bools, start: int, stop: int, step_s: float
) -> bool:
    """Whether a time without lift was spent on the ground, and not in a dive."""
    if "accel_g" not in signals:
        return (stop - start) * step_s > LONGEST_FALL_S
    supported = np.abs(np.linalg.norm(signals["accel_g"][start:stop], axis=1) - 1) < 0.15
    resting = runs(supported & ~turning[start:stop])
    return any((last - first) * step_s > 1.0 for first, last in resting)


def after_impacts(signals: dict[str, Array], step_s: float) -> Bools:
    """The samples from just before each impact until the aircraft has recovered."""
    knocked = np.zeros(len(signals["rate_dps"]), bool)
    if "setpoint_dps" not in signals:
        return knocked
    error = signals["rate_dps"] - signals["setpoint_dps"]
    window = round(0.2 / step_s)
    calm = moving_mean(np.abs(error).max(axis=1) > CALM_DPS, window) == 0
    lag = max(round(KNOCK_S / step_s), 1)
    away = np.minimum(
        _change(signals["rate_dps"], lag) * np.sign(error), _change(np.abs(error), lag)
    )
    knock = away.max(axis=1) * KNOCK_S / (lag * step_s)
    if "accel_g" in signals:
        level = moving_mean(np.nan_to_num(signals["accel_g"][:, :2]), round(0.012 / step_s))
        jolt = np.linalg.norm(_change(level, max(round(0.024 / step_s), 1)), axis=1)
        struck = moving_mean(jolt > SIDEWAYS_JOLT_G, window // 2) > 0
    else:
        struck = np.roll(calm, window // 2 + 2 * lag)  # out of the blue: no oscillation grew
    for first, last in runs((knock > BEYOND_MOTORS_DPS) | (struck & (knock > SUDDEN_DPS))):
        earliest = last + round(AFTER_IMPACT_S / step_s)
        recovered = np.r_[calm[earliest : last + round(LONGEST_RECOVERY_S / step_s)], True]
        start = max(first - round(BEFORE_IMPACT_S / step_s), 0)
        knocked[start : earliest + int(np.argmax(recovered))] = True
    return knocked


def _change(values: Array, lag: int) -> Array:
    change = np.zeros_like(values)
    change[lag:] = values[lag:] - values[:-lag]
    return change
