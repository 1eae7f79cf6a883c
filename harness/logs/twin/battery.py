"""A logged battery: its voltage at rest, and how far that sags under load."""

from dataclasses import dataclass

import numpy as np

from harness.core.arrays import Floats
from harness.logs.airborne import moving_mean
from harness.logs.twin.flight import Flight

_BELIEVED = (0.4, 1.3)  # times the usual voltage; a reading beyond these is the sensor's fault
_MOST_SAG = 0.4
_QUICK_MS, _SLOW_MS = 100, 3000  # sag is what follows the load between these times


@dataclass(frozen=True)
class LoggedBattery:
    """The default stands for a log without voltage."""

    volts: float = 0.0  # the usual voltage at rest, to which all fitted values refer
    sag: float = 0.0  # the share that is lost with all four motors at full command

    def drive(self, flight: Flight) -> Floats:
        """The commands [T, 4] that would give the motors the same voltage from `volts`."""
        return np.asarray(flight["motors"] * self._supply(flight)[:, None])

    def charge(self, flight: Flight) -> Floats:
        """The voltage [T] that it would have at rest, over `volts`."""
        return self._supply(flight) / (1 - self.sag * _load(flight))

    def _supply(self, flight: Flight) -> Floats:
        if not self.volts:
            return np.ones(len(flight))
        return np.clip(flight["battery_v"] / self.volts, *_BELIEVED)


def fit_battery(flight: Flight) -> LoggedBattery:
    if "battery_v" not in flight.signals or np.median(flight["battery_v"][flight.valid]) <= 0:
        return LoggedBattery()
    both = np.column_stack([_load(flight), flight["battery_v"]])
    changes = moving_mean(both, _QUICK_MS) - moving_mean(both, _SLOW_MS)
    # Time near what does not count, such as the end of another flight, is left out.
    inside = moving_mean(~flight.valid, _SLOW_MS) == 0
    (load, volts), (load_change, volts_change) = both[flight.valid].T, changes[inside].T
    drop_v = -(load_change @ volts_change) / (load_change @ load_change + 1e-3)
    at_rest = float(np.median(volts + max(drop_v, 0) * load))
    return LoggedBattery(at_rest, float(np.clip(drop_v / at_rest, 0, _MOST_SAG)))


def _load(flight: Flight) -> Floats:
    return np.asarray(np.mean(flight["motors"] ** 2, axis=1))
