"""The kinds of plant. A task names the kind that its loop needs, and a rig those that it supplies.

The interface of `VELOCITIES` is `harness.sim.formation.plant.DeliveryPlant`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from harness.core.arrays import Array, Floats, Floats32
    from harness.scenario.draw import Episodes

MOTORS = "motor commands in, body rates out"
VELOCITIES = "two drones' velocities in, their positions out"


class MotorPlant(Protocol):
    """Physics outside the harness, in its axes and motor order. A row is an episode."""

    tick_hz: float  # a whole multiple of the controller's rate
    lag_ticks: int  # latency that it has by itself, and that counts towards `latency_ms`

    def reset(self, episodes: Episodes, throttle: Floats) -> None:
        """Come to rest, with the rotors at the speed of `throttle` [N]."""

    def step(self, motors: Floats32) -> tuple[Array, Array]:
        """Apply commands [N, 4] for a tick, and give the body rates in deg/s and the rpm."""
