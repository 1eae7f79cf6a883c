"""The boxes that a marker detector would report, ideal and then as a real one spoils them."""

import math

import numpy as np

from firmware_bridge.delivery import DOWN, FOCAL_PX, FRONT, HEIGHT_PX, SLOTS, WIDTH_PX
from harness.core.arrays import Floats, Floats32
from harness.core.compiled import kernel, scalar
from harness.sim.formation.plant import MARKER_M

FALSE_BOX_PX = (10.0, 200.0)  # a false box's sides span those of true ones
NEAR_M = 0.01  # a corner closer than this to a camera's plane is far outside its image
DRAWS_PER_CAMERA = 7  # uniform: two misses, a false positive, its centre and its size


@scalar
def _pixel(camera: int, axes: Floats, x: float, y: float, height: float) -> tuple[float, float]:
    """Of the ground at (x, y) from the drone. `axes` has its forward, left and up as rows."""
    forward = axes[0, 0] * x + axes[0, 1] * y - axes[0, 2] * height
    left = axes[1, 0] * x + axes[1, 1] * y - axes[1, 2] * height
    down = axes[2, 2] * height - axes[2, 0] * x - axes[2, 1] * y
    depth = max(forward if camera == FRONT else down, NEAR_M)
    below = -forward if camera == DOWN else down
    return WIDTH_PX / 2 - FOCAL_PX * left / depth, HEIGHT_PX / 2 + FOCAL_PX * below / depth


@scalar
def _orient(axes: Floats, roll: float, pitch: float, yaw: float) -> None:
    cr, sr, cp, sp = math.cos(roll), math.sin(roll), math.cos(pitch), math.sin(pitch)
    cy, sy = math.cos(yaw), math.sin(yaw)
    axes[0, 0], axes[0, 1], axes[0, 2] = cy * cp, sy * cp, -sp
    axes[1, 0], axes[1, 1], axes[1, 2] = cy * sp * sr - sy * cr, sy * sp * sr + cy * cr, cp * sr
    axes[2, 0], axes[2, 1], axes[2, 2] = cy * sp * cr + sy * sr, sy * sp * cr - cy * sr, cp * cr


@scalar
def _store(box: Floats, x1: float, y1: float, x2: float, y2: float) -> None:
    """Write a well-formed box: upper left first, and inside the image."""
    box[0] = min(max(min(x1, x2), 0.0), WIDTH_PX)
    box[1] = min(max(min(y1, y2), 0.0), HEIGHT_PX)
    box[2] = min(max(x1, x2, 0.0), WIDTH_PX)
    box[3] = min(max(y1, y2, 0.0), HEIGHT_PX)


def project(
    position_m: Floats,
    yaw_rad: Floats,
    height_m: Floats,
    markers_m: Floats,
    tilt_rad: Floats | None = None,
) -> Floats:
    """Ideal boxes [N, 2 drones, 2 cameras, 2 markers, 4]; NaN if a marker's centre is unseen.

    `tilt_rad` [N, 2 drones, 2] is roll to the right and pitch down. Without it, drones are level.
    """
    tilt_rad = np.zeros(position_m.shape) if tilt_rad is None else tilt_rad
    return _project(position_m, yaw_rad, height_m, markers_m, tilt_rad)


@kernel
def _project(
    position_m: Floats, yaw_rad: Floats, height_m: Floats, markers_m: Floats, tilt_rad: Floats
) -> Floats:
    boxes, axes = np.full((len(position_m), 2, 2, 2, 4), np.nan), np.empty((3, 3))
    for n in range(len(position_m)):
        for drone in range(2):
            _orient(axes, tilt_rad[n, drone, 0], tilt_rad[n, drone, 1], yaw_rad[n, drone])
            height = height_m[n, drone]
            for marker in range(2):
                x = markers_m[n, marker, 0] - position_m[n, drone, 0]
                y = markers_m[n, marker, 1] - position_m[n, drone, 1]
                for camera in range(2):
                    u, v = _pixel(camera, axes, x, y, height)
                    if not (0 <= u <= WIDTH_PX and 0 <= v <= HEIGHT_PX):
                        continue
                    x1, y1, x2, y2 = u, v, u, v
                    for corner in range(4):
                        cx = x + MARKER_M * (corner % 2 - 0.5)
                        cy = y + MARKER_M * (corner // 2 - 0.5)
                        u, v = _pixel(camera, axes, cx, cy, height)
                        x1, y1, x2, y2 = min(x1, u), min(y1, v), max(x2, u), max(y2, v)
                    _store(boxes[n, drone, camera, marker], x1, y1, x2, y2)
    return boxes


@kernel
def detect(
    ideal_px: Floats, noise_px: Floats, chance: Floats32, missed_pct: Floats, false_pct: Floats
) -> Floats:
    """Detections [N, 2 drones, 2 cameras, 3, 4], with noise, misses and false positives.

    `noise_px` is shaped like `ideal_px`; `chance` is [N, 2, 2, DRAWS_PER_CAMERA], from 0 to 1.
    """
    boxes = np.full((len(ideal_px), 2, 2, SLOTS, 4), np.nan)
    smallest, largest = FALSE_BOX_PX
    for n in range(len(ideal_px)):
        for drone in range(2):
            for camera in range(2):
                draw, out = chance[n, drone, camera], boxes[n, drone, camera]
                for marker in range(2):
                    box, noise = (
                        ideal_px[n, drone, camera, marker],
                        noise_px[n, drone, camera, marker],
                    )
                    if not math.isnan(box[0]) and 100 * draw[marker] >= missed_pct[n]:
                        x1, y1 = box[0] + noise[0], box[1] + noise[1]
                        _store(out[marker], x1, y1, box[2] + noise[2], box[3] + noise[3])
                if 100 * draw[2] < false_pct[n]:
                    u, v = draw[3] * WIDTH_PX, draw[4] * HEIGHT_PX
                    half_u = (smallest + draw[5] * (largest - smallest)) / 2
                    half_v = (smallest + draw[6] * (largest - smallest)) / 2
                    _store(out[2], u - half_u, v - half_v, u + half_u, v + half_v)
    return boxes
