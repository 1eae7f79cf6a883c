"""AirSim as a plant: two SimpleFlight vehicles, flown by velocity."""

import math

import numpy as np

from firmware_bridge.delivery import STEP_S
from harness.core.arrays import Floats
from harness.core.errors import RigError
from harness.core.flights import Flights
from harness.rigs.airsim import AirsimConfig
from harness.rigs.airsim.client import COLLIDED, LONGEST_HOLD_S, Client, Kinematics
from harness.rigs.airsim.clock import AirsimClock
from harness.rigs.airsim.connect import airsim_address, connect, unsuitable
from harness.rigs.airsim.markers import Markers
from harness.rigs.airsim.settings import CAMERA_BELOW_M, CAMERA_PITCH_DEG, delivery_settings
from harness.rigs.outside import VelocityRig
from harness.scenario.draw import Episodes
from harness.sim.formation.cameras import project
from harness.sim.formation.plant import NOMINAL_LAG_S, Course, Motion, VelocityCommand

EAST_PER_LEFT = np.array([1, -1])  # between (x, y) and (north, east), either way
SLICES = math.ceil(STEP_S / LONGEST_HOLD_S)
# After a reset SimpleFlight sinks until its integrators find the hover, so it does that up high.
SETTLE_STEPS, SETTLE_HEIGHT_M = 4, 10.0
HEIGHT_GAIN_PER_S = 5.0  # stiff, since a tilted SimpleFlight mixes its speed error into the climb
CAMERA_TOLERANCE_PX = 15
HEIGHT_TOLERANCE_M = 0.5  # the lowest flight that a scenario can ask for
# Both drones see one marker ahead, and each camera below sees the other.
CAMERA_TEST = Course(
    np.array([[[0.0, 1.0], [0.0, -1.0]]]),
    np.full((1, 2), 3.0),
    np.array([[[7.0, 0.5], [0.5, 0.3]]]),
    np.full(1, NOMINAL_LAG_S),
)
WITHOUT_CAMERAS = "for a server without cameras, use --rig airsim_projected"


class AirsimVelocityPlant:
    """Heights are the cameras', above the level of AirSim's origin, where the markers lie."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._vehicles = list(client.settings.vehicles)[:2]
        self._spawn_m = np.array([client.settings.spawn_m(name) for name in self._vehicles])
        self._markers: Markers | None = None
        self.clock = AirsimClock(client, self._vehicles[0])

    def use_cameras(self) -> None:
        """Take detections from the simulator, once they are seen to be the task's cameras."""
        for name in self._vehicles:
            # Asking for a camera that a vehicle lacks can crash the simulator.
            if not CAMERA_PITCH_DEG.keys() <= set(
                self.client.settings.vehicles[name].get("Cameras", ())
            ):
                raise self.client.rpc.failure(
                    f"lacks the task's cameras on '{name}' ({WITHOUT_CAMERAS})"
                )
        self._markers = Markers(self.client, self._vehicles)
        try:
            self._markers.spawn()
            motion = self.reset(CAMERA_TEST)
        except RigError as error:
            if self.client.rpc.broken:
                raise
            raise RigError(f"AirSim cannot detect markers: {error}; {WITHOUT_CAMERAS}") from None
        assert motion.boxes_px is not None
        position_m = np.ascontiguousarray(motion.position_m)
        ideal = project(position_m, motion.yaw_rad, CAMERA_TEST.height_m, CAMERA_TEST.markers_m)
        seen, expected = (np.sort(boxes, axis=3) for boxes in (motion.boxes_px, ideal))
        if not np.allclose(seen, expected, rtol=0, atol=CAMERA_TOLERANCE_PX, equal_nan=True):
            raise RigError(
                "AirSim's cameras do not report the markers where they are: keep the ground around "
                "its origin clear, and use the settings.json that the rig writes; "
                + WITHOUT_CAMERAS
            )

    def reset(self, course: Course) -> Motion:
        self.client.take_over(self._vehicles)
        if self._markers is not None:
            self._markers.place(course.markers_m[0] * EAST_PER_LEFT)
        self._place(course.drones_m[0], np.full(2, SETTLE_HEIGHT_M))
        self.clock.start()
        for _ in range(SETTLE_STEPS * SLICES):
            self._hold(np.zeros((2, 2)), np.zeros(2))
        self._place(course.drones_m[0], course.height_m[0])
        placed = self._hold(np.zeros((2, 2)), np.zeros(2))  # cameras need a frame
        self._started_ns, self._collided = self.clock.now_ns, False  # they lay on the ground before
        return self._motion([placed])

    def step(self, command: VelocityCommand) -> Motion:
        self.client.set_wind((*command.wind_mps[0] * EAST_PER_LEFT, 0))
        velocity_mps, yaw_dps = command.velocity_mps[0], command.yaw_dps[0]
        return self._motion([self._hold(velocity_mps, yaw_dps) for _ in range(SLICES)])

    def load(self, episode: Episodes) -> None:
        pass

    def finish(self, flights: Flights) -> dict[str, object]:
        self.clock.require_held()
        flights.lose(self._collided, COLLIDED)
        detections = "projected" if self._markers is None else "simulator"
        return {"simulator": self.client.family, "detections": detections, **self.clock.facts()}

    def close(self) -> None:
        if self._markers is not None:
            self._markers.remove()
        self.client.close()

    def _place(self, drones_m: Floats, height_m: Floats) -> None:
        at_m = np.c_[drones_m * EAST_PER_LEFT, -height_m - CAMERA_BELOW_M] - self._spawn_m
        self._down_m = self._last_down_m = at_m[:, 2]
        for name, position in zip(self._vehicles, at_m, strict=True):
            self.client.set_kinematics(name, Kinematics.at_rest(position))

    def _hold(self, velocity_mps: Floats, yaw_dps: Floats) -> list[Kinematics]:
        down_mps = HEIGHT_GAIN_PER_S * (self._down_m - self._last_down_m)
        for drone, name in enumerate(self._vehicles):
            goal = *velocity_mps[drone] * EAST_PER_LEFT, down_mps[drone]
            self.client.command_velocity(name, goal, -yaw_dps[drone])
        now = [self.clock.advance(STEP_S / SLICES), self.client.state(self._vehicles[1])[1]]
        self._last_down_m = np.array([drone.position[2] for drone in now])
        return now

    def _motion(self, samples: list[list[Kinematics]]) -> Motion:
        from_spawn_m = np.array([[drone.position for drone in sample] for sample in samples])
        path_m = from_spawn_m + self._spawn_m
        # The rules know nothing of height, and would accept a drone that slides onto its marker.
        off_m = np.abs(from_spawn_m[..., 2] - self._down_m).max(0)
        self._collided |= any(
            self.client.collided(name, self._started_ns) for name in self._vehicles
        )
        if off_m.max() > HEIGHT_TOLERANCE_M and not self._collided:
            raise RigError(
                f"AirSim's '{self._vehicles[off_m.argmax()]}' was {off_m.max():.1f} m off its "
                "height: it lost API control, or met more wind than it can fly in"
            )
        velocity_mps = np.array([drone.linear_velocity[:2] for drone in samples[-1]])
        w, x, y, z = np.array([drone.orientation for drone in samples[-1]]).T
        heading_rad = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
        return Motion(
            path_m[None, ..., :2] * EAST_PER_LEFT,
            velocity_mps[None] * EAST_PER_LEFT,
            -heading_rad[None],
            None if self._markers is None else self._markers.boxes_px()[None],
        )


class AirsimVelocityRig(VelocityRig):
    config: AirsimConfig

    def check(self) -> None:
        super().check()
        self._address = airsim_address(self.config)

    def open(self) -> AirsimVelocityPlant:
        client = connect(self._address, delivery_settings(self._address.port), self.folder)
        if len(client.settings.vehicles) < 2:
            raise unsuitable(client, "has one vehicle, and this task needs two")
        self._plant = plant = AirsimVelocityPlant(client)  # to be closed if its cameras fail
        if self.config.detections == "simulator":
            plant.use_cameras()
        return plant
