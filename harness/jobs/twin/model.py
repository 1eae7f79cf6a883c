"""Everything that is fitted, before it is written as an airframe and a scenario."""

from dataclasses import dataclass, field

import numpy as np

from harness.core.arrays import Floats
from harness.logs.twin.dynamics import DELAY, Dynamics
from harness.logs.twin.flight import HZ
from harness.logs.twin.residual import FittedTurbulence


@dataclass(frozen=True)
class GyroNoise:
    """RMS at hover on each axis, before any filter."""

    broadband_dps: Floats = field(default_factory=lambda: np.ones(3))
    resonance_dps: Floats = field(default_factory=lambda: np.zeros(3))
    resonance_hz: float = 0.0
    total_dps: Floats | None = None  # these two and the rotors' own lines, if that was logged


@dataclass(frozen=True)
class Twin:
    dynamics: Dynamics
    turbulence: FittedTurbulence
    charge: tuple[float, float]  # the range of the battery's voltage at rest, over the usual
    board_hz: float  # of the real PID loop
    noise: GyroNoise = GyroNoise()
    filter_delay_ms: float = 1.0  # of the modelled gyro filters
    loop_hz: float = HZ  # at which the tune flies on the twin

    @property
    def rotor_delay_ms(self) -> float:
        """The part of the fitted delay that the simulated loop does not have by itself.

        The fit took steps of 1 ms, and shorter ones lag less. A derivative lags by half a step.
        """
        step_ms = 1000 / self.loop_hz
        derivative_ms = max(step_ms - 1000 / self.board_hz, 0) / 2
        own_ms = self.filter_delay_ms + derivative_ms + step_ms - 1000 / HZ
        return float(self.dynamics.values[DELAY] - own_ms)
