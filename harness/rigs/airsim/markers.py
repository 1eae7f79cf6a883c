"""The delivery markers as objects in AirSim's scene, and what its cameras detect of them."""

import contextlib
from collections.abc import Sequence

import numpy as np

from harness.core.arrays import Floats
from harness.core.errors import RigError
from harness.rigs.airsim.client import Client
from harness.rigs.airsim.settings import CAMERA_PITCH_DEG
from harness.sim.formation.plant import MARKER_M

NAME = "HarnessMarker"
ASSET = "Cube"  # Unreal's basic shape, 1 m a side
THICKNESS_M = 0.01
DETECTION_RADIUS_M = 200.0


class Markers:
    def __init__(self, client: Client, vehicles: Sequence[str]) -> None:
        self._client, self._vehicles = client, vehicles
        self._names: list[str] = []

    def spawn(self) -> None:
        client, rpc = self._client, self._client.rpc
        # Spawning an asset that the level lacks crashes the simulator.
        if ASSET not in rpc.call("simListAssets"):
            raise RigError(f"its level has no '{ASSET}' asset to make markers of")
        # A run that was killed leaves its markers, and the cameras would report those too.
        for name in rpc.call("simListSceneObjects", f"{NAME}.*"):
            rpc.call("simDestroyObject", name)
        size = client.vector((MARKER_M, MARKER_M, THICKNESS_M))
        for letter in "AB":
            arguments = f"{NAME}{letter}", ASSET, client.pose((0, 0, 0)), size, False, False
            self._names.append(rpc.call("simSpawnObject", *arguments))
        for vehicle in self._vehicles:
            for camera in CAMERA_PITCH_DEG:
                client.watch(vehicle, camera, f"{NAME}*", DETECTION_RADIUS_M)

    def place(self, north_east_m: Floats) -> None:
        for name, (north, east) in zip(self._names, north_east_m, strict=True):
            pose = self._client.pose((north, east, 0))
            if not self._client.rpc.call("simSetObjectPose", name, pose, True):
                raise RigError(f"AirSim would not move the marker '{name}'")

    def boxes_px(self) -> Floats:
        """[2 drones, 2 cameras, 2 markers, 4], NaN where there is no detection."""
        boxes = np.full((2, 2, 2, 4), np.nan)
        for drone, vehicle in enumerate(self._vehicles):
            for index, camera in enumerate(CAMERA_PITCH_DEG):
                for slot, box in enumerate(self._client.boxes(vehicle, camera)[:2]):
                    boxes[drone, index, slot] = box
        return boxes

    def remove(self) -> None:
        while self._names and not self._client.rpc.broken:
            with contextlib.suppress(RigError):
                self._client.rpc.call("simDestroyObject", self._names.pop())
