"""AirSim's `settings.json`: the one that a scenario needs, and what a running one has."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from firmware_bridge.delivery import FOCAL_PX, HEIGHT_PX, WIDTH_PX
from harness.core.errors import RigError

DEFAULT_PORT = 41451
DEFAULT_ALTITUDE_M = 122
PHYSICS_PERIOD_S = 0.003  # of wall time, at ClockSpeed 1
SHORTEST_STEP_S = 1 / 8000
VEHICLES = ("Drone1", "Drone2")
CAMERA_PITCH_DEG = {"harness_front": 0, "harness_down": -90}  # in the observation's order
CAMERA_BELOW_M = 0.15  # under the vehicle's centre, clear of its own body
FAST_CLOCK = 3  # the physics step stays 3 ms, and the rig still counts every one


@dataclass(frozen=True)
class RunningSettings:
    clock_speed: float
    wind_mps: tuple[float, ...]
    vehicles: dict[str, dict[str, Any]]
    altitude_m: float  # of the origin

    @property
    def physics_step_s(self) -> float:
        return PHYSICS_PERIOD_S * min(self.clock_speed, 1)

    @property
    def wall_step_s(self) -> float:
        """The least wall time between physics steps. AirSim truncates a speed above 1."""
        return PHYSICS_PERIOD_S / max(int(self.clock_speed), 1)

    def spawn_m(self, vehicle: str) -> tuple[float, ...]:
        return _xyz(self.vehicles[vehicle])


def _xyz(section: Mapping[str, float]) -> tuple[float, ...]:
    return tuple(float(section.get(axis, 0)) for axis in "XYZ")


def read_running(text: str) -> RunningSettings:
    """Refuse a simulator that cannot be stepped, or that must not be armed."""
    try:
        keys = json.loads(text.lstrip("\ufeff") or "{}")
        default = {"SimpleFlight": {"VehicleType": "SimpleFlight"}}
        running = RunningSettings(
            float(keys.get("ClockSpeed", 1)),
            _xyz(keys.get("Wind", {})),
            keys.get("Vehicles") or default,
            float(keys.get("OriginGeopoint", {}).get("Altitude", DEFAULT_ALTITUDE_M)),
        )
        kinds = {
            name: str(vehicle.get("VehicleType")) for name, vehicle in running.vehicles.items()
        }
    except (ValueError, TypeError, AttributeError):
        raise RigError("AirSim's settings are not the JSON that it documents") from None
    for name, kind in kinds.items():
        # A PX4 or ArduPilot vehicle may be real hardware, which `reset` and arming would reach.
        if kind.lower() != "simpleflight":
            raise RigError(f"AirSim's vehicle '{name}' is a {kind}; all must be SimpleFlight")
    for key, needed in (
        ("SimMode", "Multirotor"),
        ("ClockType", "SteppableClock"),
        ("PhysicsEngineName", "FastPhysicsEngine"),
    ):
        if keys.get(key, "") not in ("", needed):
            raise RigError(f"AirSim's {key} is {keys[key]}, but must be {needed}")
    if not running.clock_speed > 0:
        raise RigError("AirSim's ClockSpeed must be above 0")
    return running


def divides(physics_step_s: float, tick_s: float) -> bool:
    steps = tick_s / physics_step_s
    return round(steps) >= 1 and abs(steps / round(steps) - 1) < 1e-3


def rate_settings(step_s: float, port: int) -> dict[str, object]:
    """One vehicle. A ClockSpeed under 1 is the only way to shorten the physics step."""
    usual = divides(PHYSICS_PERIOD_S, step_s)
    speed = FAST_CLOCK if usual else round(step_s / PHYSICS_PERIOD_S, 6)
    return _settings(speed, port, {VEHICLES[0]: {}})


def delivery_settings(port: int) -> dict[str, object]:
    """Two vehicles with the task's cameras. The rig moves them from where they spawn."""
    vehicles = {
        name: {"X": 0, "Y": 4 * index, "Z": 0, "Cameras": cameras()}
        for index, name in enumerate(VEHICLES)
    }
    return _settings(FAST_CLOCK, port, vehicles)


def cameras() -> dict[str, object]:
    capture = {
        "ImageType": 0,
        "Width": WIDTH_PX,
        "Height": HEIGHT_PX,
        "FOV_Degrees": round(math.degrees(2 * math.atan(WIDTH_PX / 2 / FOCAL_PX))),
    }
    mount = {"X": 0, "Y": 0, "Z": CAMERA_BELOW_M, "Roll": 0, "Yaw": 0}
    return {
        name: {**mount, "Pitch": pitch, "CaptureSettings": [capture]}
        for name, pitch in CAMERA_PITCH_DEG.items()
    }


def _settings(
    speed: float, port: int, vehicles: Mapping[str, Mapping[str, object]]
) -> dict[str, object]:
    return {
        "SettingsVersion": 1.2,
        "SimMode": "Multirotor",
        "LocalHostIp": "127.0.0.1",  # without it, anyone on the network can fly the vehicles
        "ApiServerPort": port,
        "ClockSpeed": speed,
        "Vehicles": {
            name: {"VehicleType": "SimpleFlight", **keys} for name, keys in vehicles.items()
        },
    }
