"""The kinds of plant. A task names the kind that its loop needs, and a rig those that it supplies.

The interface of `VELOCITIES` is `harness.sim.formation.plant.DeliveryPlant`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from harness.core.constants import RAD_S_PER_RPM

if TYPE_CHECKING:
    from harness.core.arrays import Array, Floats, Floats32
    from harness.scenario.draw import Episodes

MOTORS = "motor commands in, body rates out"
FLIGHT = "motor commands in, the whole motion out"
VELOCITIES = "two drones' velocities in, their positions out"


class MotorPlant(Protocol):
    """Physics outside the harness, in its axes and motor order. A row is an episode."""

    tick_hz: float  # a whole multiple of the controller's rate
    lag_ticks: int  # latency that it has by itself, and that counts towards `latency_ms`

    def reset(self, episodes: Episodes, throttle: Floats) -> None:
        """Come to rest, with the rotors at the speed of `throttle` [N]."""

    def step(self, motors: Floats32) -> tuple[Array, Array]:
        """Apply commands [N, 4] for a tick, and give the body rates in deg/s and the rpm."""


@dataclass(frozen=True)
class FlightState:
    """One aircraft at one moment, in the harness's axes and motor order."""

    position_m: Floats
    velocity_mps: Floats
    attitude: Floats  # w, x, y, z, from body to world
    rate_dps: Floats
    rpm: Floats
    specific_force_mps2: Floats  # in body axes
    wind_mps: Floats  # the scenario's, with its gusts
    gps_error_m: Floats  # of the scenario's latest fix
    believed_m: Floats | None = None  # the position, by a plant that has its own estimator

    def motion(self) -> dict[str, Floats]:
        """As the fields of the aircraft model, in their units."""
        return {
            "position": self.position_m,
            "velocity": self.velocity_mps,
            "attitude": self.attitude,
            "rate": self.rate_dps * (math.pi / 180),
            "speed": self.rpm * RAD_S_PER_RPM,
            "specific_force": self.specific_force_mps2,
        }


class FlightPlant(Protocol):
    """One aircraft that flies free outside the harness.

    It is told what the harness's own model expects, and gives back what really happened.
    """

    tick_hz: float
    lag_ticks: int

    def reset(self, episodes: Episodes, throttle: Floats, start: FlightState) -> FlightState:
        """Go to the start, with the rotors at the speed of `throttle` [1]."""

    def step(self, motors: Floats32, expected: FlightState) -> FlightState:
        """Apply commands [1, 4] for a tick."""
