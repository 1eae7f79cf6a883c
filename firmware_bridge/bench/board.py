"""What the bench needs from a connected flight controller, whatever its firmware."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from firmware_bridge.bench.motors.spin import Motors
from firmware_bridge.errors import RigError

# Called with a sample's time in seconds, and its forward-left-up rates in deg/s.
GyroListener: TypeAlias = Callable[[float, tuple[float, float, float]], None]


class VehicleArmed(RigError):
    def __init__(self) -> None:
        super().__init__("the vehicle is armed; disarm it, and run the bench again")


@dataclass(frozen=True)
class Health:
    """NaN and None stand for what the vehicle does not report."""

    battery_v: float
    battery_pct: float
    blockers: list[str] | None


class Board(Protocol):
    """Only `motors()` gives anything that can move the vehicle or change it."""

    firmware: str  # "px4", "ardupilot" or "betaflight"
    version: str
    facts: dict[str, Any]  # JSON for the report, filled in as things are measured

    def require_disarmed(self) -> None: ...

    def round_trip_s(self) -> float | None:
        """One request and its answer; None if either was lost."""

    def watch_gyro(self, seconds: float, hz: float, listener: GyroListener) -> dict[str, float]:
        """Ask for the gyro at `hz`, and return the rate at which each message really arrived."""

    def loss_pct(self) -> float:
        """Of all that the vehicle should have sent so far."""

    def health(self) -> Health: ...

    def parameters(self) -> dict[str, float]: ...

    def motors(self) -> Motors: ...

    def restore(self) -> None:
        """Undo the requests for faster telemetry."""
