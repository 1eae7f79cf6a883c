"""Rotor speed from motor commands, as the simulator models it, and its fit to eRPM."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from harness.core.arrays import Array, Floats
from harness.core.compiled import kernel
from harness.logs.twin.flight import HZ, Flight

_LEAST_EXPLAINED = 0.9  # of the variance in speed; telemetry that fits worse is not believed
_EVERY = 5  # samples; speed changes little in between
# Only the differences between rotors turn the aircraft. What they have in common also follows the
# airspeed, and would be fitted by a limit that leaves no control whenever the throttle is cut.
_COMMON_WEIGHT = 0.3
_LIMIT_SPREAD = 0.7  # of its logarithm among aircraft
_INDEPENDENT_SAMPLES = 100  # in a flight's errors, which change slowly


@dataclass(frozen=True)
class FittedRotor:
    """It settles at `idle_rpm + linear_rpm·(u − bend·u²)` for command u.

    The defaults are those of a 5-inch propeller. Without eRPM only the curve's shape can be
    fitted, and its size just places the notches of the RPM filter.
    """

    idle_rpm: float = 1500.0
    linear_rpm: float = 38_000.0
    bend: float = 0.25
    lag_ms: float = 28.0
    fall_lag_ratio: float = 1.4  # as in an airframe; five real aircraft's eRPM shows 1.2 to 2.1
    rise_rpm_s: float = 400_000.0  # the fastest that it speeds up
    fall_rpm_s: float = 400_000.0
    delay_ms: float = 4.0

    def settled_rpm(self, command: Array | float) -> Floats:
        square_rpm = -self.bend * self.linear_rpm
        return np.asarray((square_rpm * command + self.linear_rpm) * command + self.idle_rpm)

    def rpm_a_command(self, command: float) -> float:
        """The slope of the curve."""
        return self.linear_rpm * (1 - 2 * self.bend * command)

    def rpm(self, commands: Array) -> Floats:
        """For commands [T, motors], starting settled."""
        times = float(self.lag_ms), float(self.fall_lag_ratio), float(self.delay_ms)
        return follow(
            self.settled_rpm(commands), *times, self.rise_rpm_s / HZ, self.fall_rpm_s / HZ
        )


@kernel
def follow(
    target: Floats, lag_ms: float, fall_lag_ratio: float, delay_ms: float, rise: float, fall: float
) -> Floats:
    """A delay, which need not be whole, and a first-order lag with limits on each step."""
    whole, part = int(delay_ms * HZ / 1000), delay_ms * HZ / 1000 % 1
    share, skew = 1000 / HZ / lag_ms, (fall_lag_ratio - 1) / (fall_lag_ratio + 1)
    out = np.empty(target.shape)
    out[0] = target[0]
    for k in range(len(target) - 1):
        newer, older = max(k - whole, 0), max(k - whole - 1, 0)
        for column in range(target.shape[1]):
            delayed = (1 - part) * target[newer, column] + part * target[older, column]
            step = share * (delayed - out[k, column])
            out[k + 1, column] = out[k, column] + min(max(step + skew * abs(step), -fall), rise)
    return out


def measure_rotor(flight: Flight, commands: Floats) -> FittedRotor | None:
    """The rotor that best follows the eRPM of all four motors, if that was logged and is sound."""
    rows = np.flatnonzero(flight.valid)[::_EVERY]
    if "rpm" not in flight.signals or not (np.ptp(flight["rpm"][rows], axis=0) > 0).all():
        return None
    rpm = flight["rpm"][rows]
    size = float(rpm.mean() / FittedRotor().settled_rpm(commands[rows]).mean())
    usual = FittedRotor()
    usual_limits = size * np.array([usual.rise_rpm_s, usual.fall_rpm_s])
    # A limit is found only from below, where it has an effect.
    start = np.array([1500 * size, 38_000 * size, 0.25, 30, 1.4, *usual_limits / 5, 2.5])
    low = start * [0, 0.1, 0, 0.1, 0.7, 0.1, 0.1, 0]
    high = start * [5, 5, 2, 10, 2, 100, 100, 8]

    def errors_rpm(values: Floats) -> Floats:
        modelled = FittedRotor(*values).rpm(commands)[rows]
        # Motors differ a little in speed a volt, which is fitted later as imbalance.
        gains = rpm.mean(axis=0) / modelled.mean(axis=0)
        return np.asarray(modelled * gains / gains.mean() - rpm)

    def misfit(values: Floats) -> Floats:
        """Relative to its own size, so that a flight must show a limit for it to be believed."""
        errors = errors_rpm(values)
        errors -= (1 - _COMMON_WEIGHT) * errors.mean(axis=1, keepdims=True)
        prior = np.log(values[5:7] / usual_limits) / _LIMIT_SPREAD
        return np.asarray(errors.ravel() * np.exp(prior @ prior / (2 * _INDEPENDENT_SAMPLES)))

    found = least_squares(misfit, start, bounds=(low, high), x_scale=start, ftol=1e-4, max_nfev=30)
    explained = 1 - np.var(errors_rpm(found.x)) / np.var(rpm)
    return FittedRotor(*found.x.tolist()) if explained >= _LEAST_EXPLAINED else None
