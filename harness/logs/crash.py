"""Loss of control in a log, which a mean error over the airborne part would hide."""

import numpy as np

from harness.core.flights import Trace
from harness.core.loss import Loss, find_loss
from harness.logs.airborne import AFTER_IMPACT_S, Airborne, durations_s, powered, runs
from harness.logs.fall import fall_s

# Near the ground a slow unasked turn may be a bounce or a hand, so only a fast one counts. In
# eight real flights, bumps and landings reached 11 degrees, and the three crashes 370 to 870.
TUMBLE_DEG, TUMBLE_DPS = 45.0, 300.0
LAST_S = 1.0  # of a flight: a pilot disarms sooner than an error can count as divergence


def loss_in_flight(trace: Trace, airborne: Airborne) -> Loss | None:
    """By the simulator's rule. Impacts count: a stalled motor's spin begins just as one."""
    span, aloft = airborne.span(), (airborne.scored | airborne.knocked)[:, None]
    signals = {
        name: np.where(aloft, trace.signals[name], np.nan)[span]
        for name in ("setpoint_dps", "rate_dps")
    }
    return find_loss(Trace(trace.t_s[span], signals))


def crash_s(trace: Trace, airborne: Airborne, *, cut: bool) -> float | None:
    """When the aircraft crashed, if it did.

    That is a tumble in a flight's last second or in time that is not scored, or a log that ends in
    a spin, or one that is `cut` at an impact, as when the battery is thrown off, or a fall.
    """
    t_s, signals = trace.t_s, trace.signals
    rate = signals["rate_dps"]
    # On the ground the sticks can make a large error, but they do not turn the aircraft.
    thrown_dps = np.minimum(np.abs(signals["setpoint_dps"] - rate), np.abs(rate)).max(axis=1)
    # Turtle mode rolls it over before any throttle is given.
    thrown = (thrown_dps > TUMBLE_DPS) & np.logical_or.accumulate(powered(signals))
    watched = ~airborne.scored
    if not airborne.why_not:
        watched |= t_s > t_s[airborne.span()][-1] - LAST_S
    turned_deg = thrown * thrown_dps * durations_s(t_s)
    for start, stop in runs(watched):
        if turned_deg[start:stop].sum() > TUMBLE_DEG or (stop == len(t_s) and thrown[-1]):
            return float(t_s[start + np.argmax(thrown[start:stop])])
    if cut and airborne.impacts_s and t_s[-1] - airborne.impacts_s[-1] < AFTER_IMPACT_S:
        return airborne.impacts_s[-1]
    return fall_s(trace)
