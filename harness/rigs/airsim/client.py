"""The calls that the rigs make, in the dialect of whichever AirSim answers.

Values here are AirSim's own: north-east-down world, forward-right-down body, SI units.
"""

import contextlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.core.arrays import Floats
from harness.core.errors import RigError
from harness.rigs.airsim.rpc import PATIENCE_S, Rpc
from harness.rigs.airsim.settings import RunningSettings, read_running

COSYS_VERSION = 4
SCENE_IMAGE = 0
COLLIDED = "it hit something in AirSim"
LEVEL = (1.0, 0.0, 0.0, 0.0)
# SimpleFlight falls back to position hold 60 ms after its last command.
LONGEST_HOLD_S = 0.05

_VECTOR = ("x_val", "y_val", "z_val")
_QUATERNION = ("w_val", *_VECTOR)
_KINEMATICS = (
    "position",
    "orientation",
    "linear_velocity",
    "angular_velocity",
    "linear_acceleration",
    "angular_acceleration",
)


@dataclass(frozen=True)
class Kinematics:
    position: Floats  # from the vehicle's own spawn point
    orientation: Floats  # w, x, y, z
    linear_velocity: Floats
    angular_velocity: Floats
    linear_acceleration: Floats
    angular_acceleration: Floats

    @classmethod
    def at_rest(cls, position: Iterable[float]) -> "Kinematics":
        return cls(np.array(list(position)), np.array(LEVEL), *np.zeros((4, 3)))


def fields(struct: Any, *names: str) -> list[Any]:
    """The leading fields of a struct, which is a map, or in Colosseum an array."""
    try:
        keys = names if isinstance(struct, dict) else range(len(names))
        return [struct[key] for key in keys]
    except (LookupError, TypeError):
        raise RigError(f"AirSim's reply lacks one of {', '.join(names)}") from None


def decode_kinematics(struct: object) -> Kinematics:
    numbers: list[float] = []
    for name, part in zip(_KINEMATICS, fields(struct, *_KINEMATICS), strict=True):
        numbers += fields(part, *(_QUATERNION if name == "orientation" else _VECTOR))
    flat = np.array(numbers, float)
    return Kinematics(flat[:3], flat[3:7], flat[7:10], flat[10:13], flat[13:16], flat[16:])


def decode_state(struct: object) -> tuple[int, Kinematics]:
    """The time in nanoseconds, and SimpleFlight's estimate, which is the ground truth."""
    _, kinematics, _, time_ns = fields(
        struct, "collision", "kinematics_estimated", "gps_location", "timestamp"
    )
    return int(time_ns), decode_kinematics(kinematics)


def decode_rotor_speeds(struct: object) -> Floats:
    (rotors,) = fields(struct, "rotors")
    return np.array([fields(rotor, "thrust", "torque_scaler", "speed")[2] for rotor in rotors])


def decode_box(detection: object) -> list[float]:
    """Left, top, right and bottom, in pixels."""
    corners = fields(fields(detection, "name", "geo_point", "box2D")[2], "min", "max")
    return [pixel for corner in corners for pixel in fields(corner, "x_val", "y_val")]


class Client:
    """A connection that changes nothing in the simulator until `take_over`."""

    def __init__(self, host: str, port: int, advice: str) -> None:
        self.rpc = Rpc(host, port, advice)
        self._was_paused: bool | None = None
        try:
            self._cosys = self.rpc.call("getServerVersion") >= COSYS_VERSION
            self.settings: RunningSettings = read_running(self.rpc.call("getSettingsString"))
            # Colosseum reports Microsoft's version number; only its structs differ.
            self._arrays = isinstance(self.rpc.call("simGetVehiclePose", ""), list)
        except BaseException:
            self.rpc.close()
            raise

    @property
    def family(self) -> str:
        return "Cosys-AirSim" if self._cosys else "Colosseum" if self._arrays else "AirSim"

    def take_over(self, vehicles: Sequence[str]) -> None:
        """Pause, put everything back at its start in still air, and arm the vehicles."""
        if self._was_paused is None:
            self._was_paused = self.rpc.call("simIsPaused")
        self.rpc.call("simPause", True)
        self.rpc.call("reset")  # drops API control and arming, but keeps the wind
        self.set_wind((0, 0, 0))
        for vehicle in vehicles:
            self.rpc.call("enableApiControl", True, vehicle)
            # Without control, moves would still report success.
            controlled = self.rpc.call("isApiControlEnabled", vehicle)
            if not (controlled and self.rpc.call("armDisarm", True, vehicle)):
                raise RigError(f"AirSim would not hand over or arm the vehicle '{vehicle}'")

    def close(self) -> None:
        """Leave the vehicles disarmed at their start, and the wind and clock as they were set."""
        try:
            if self._was_paused is not None and not self.rpc.broken:
                with contextlib.suppress(RigError):
                    self.rpc.call("reset")
                    self.set_wind(self.settings.wind_mps)
                    self.rpc.call("simPause", self._was_paused)
        finally:
            self.rpc.close()

    def state(self, vehicle: str) -> tuple[int, Kinematics]:
        return decode_state(self.rpc.call("getMultirotorState", vehicle))

    def collided(self, vehicle: str, since_ns: int) -> bool:
        """Whether it has hit anything after that time. Asking clears the simulator's flag."""
        # The state of a multirotor has a field for this too, which AirSim never fills in.
        info = self.rpc.call("simGetCollisionInfo", vehicle)
        has_collided, _, time_ns = fields(info, "has_collided", "penetration_depth", "time_stamp")
        return bool(has_collided and time_ns > since_ns)

    def rotor_speeds(self, vehicle: str) -> Floats:
        """In rad/s, as of the last rendered frame."""
        return decode_rotor_speeds(self.rpc.call("getRotorStates", vehicle))

    def set_kinematics(self, vehicle: str, kinematics: Kinematics) -> None:
        parts = [
            self._struct(_QUATERNION if name == "orientation" else _VECTOR, map(float, value))
            for name, value in vars(kinematics).items()
        ]
        self.rpc.call("simSetKinematics", self._struct(_KINEMATICS, parts), True, vehicle)

    def set_wind(self, velocity: Iterable[float]) -> None:
        self.rpc.call("simSetWind", self.vector(velocity))

    def command_motors(self, vehicle: str, motors: Iterable[float]) -> None:
        """Front right, rear left, front left, rear right."""
        self._latch(vehicle, "moveByMotorPWMs", *map(float, motors), 0.1)

    def command_velocity(self, vehicle: str, velocity: Iterable[float], yaw_dps: float) -> None:
        # Given a height instead (`moveByVelocityZ`), SimpleFlight takes it for a vertical speed as
        # it turns the goal into its tilted axes, so that a vehicle is slower the higher it flies.
        yaw_mode = self._struct(("is_rate", "yaw_or_rate"), (True, float(yaw_dps)))
        self._latch(vehicle, "moveByVelocity", *map(float, velocity), 0.1, 0, yaw_mode)

    def _latch(self, vehicle: str, method: str, *arguments: object) -> None:
        """Hand a goal to the paused flight controller, and return once it is known to have it.

        A move replies only when its simulated time is up, or it is cancelled. It sets its goal
        before it looks for either, and the goal outlasts it by `LONGEST_HOLD_S`.
        """
        move = self.rpc.send(method, *arguments, vehicle)
        deadline = time.monotonic() + PATIENCE_S
        while True:  # a cancellation that overtakes the move is lost
            self.rpc.call("cancelLastTask", vehicle)
            if self.rpc.answered(move, within_s=0.0002):
                break
            if time.monotonic() > deadline:
                raise self.rpc.failure(f"is frozen: it did not answer {method}")
        self.rpc.wait(move)

    def watch(self, vehicle: str, camera: str, pattern: str, radius_m: float) -> None:
        """Have a camera detect only the objects whose names match."""
        self._camera_call("simClearDetectionMeshNames", vehicle, camera)
        self._camera_call("simAddDetectionFilterMeshName", vehicle, camera, pattern)
        self._camera_call("simSetDetectionFilterRadius", vehicle, camera, 100.0 * radius_m)

    def boxes(self, vehicle: str, camera: str) -> list[list[float]]:
        return [decode_box(one) for one in self._camera_call("simGetDetections", vehicle, camera)]

    def _camera_call(self, method: str, vehicle: str, camera: str, *arguments: object) -> Any:
        # The last argument is `annotation_name` in Cosys-AirSim, and `external` elsewhere.
        last = "" if self._cosys else False
        return self.rpc.call(method, camera, SCENE_IMAGE, *arguments, vehicle, last)

    def vector(self, values: Iterable[float]) -> object:
        return self._struct(_VECTOR, map(float, values))

    def pose(self, position: Iterable[float]) -> object:
        parts = self.vector(position), self._struct(_QUATERNION, LEVEL)
        return self._struct(("position", "orientation"), parts)

    def _struct(self, names: Sequence[str], values: Iterable[object]) -> object:
        return list(values) if self._arrays else dict(zip(names, values, strict=True))
