"""A particle filter for where the two markers are, from one drone's boxes alone.

A particle is the left marker, the right marker and the drone's height. Markers are relative to
the drone, in the axes of its start.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from firmware_bridge.delivery import (
    DOWN,
    FOCAL_PX,
    FRONT,
    HEIGHT_PX,
    SLOTS,
    WIDTH_PX,
    turned,
)
from harness.core.arrays import Array, Floats, Floats32, Ints
from harness.core.compiled import F, kernel, scalar, stage

PARTICLES = 1024
CENTRE_PX = 13.0  # the assumed noise of a box's centre
MISS = 0.05  # the likelihood of no box for a marker well inside the image
CLUTTER = 2e-4  # that of a box being false, beside 1 for one just where a marker should be
MARGIN_PX = 30.0
# Added each step: a share of the scene's scale, which one camera cannot see; metres of dead
# reckoning; and for each marker, a share of its distance.
SCALE_JITTER, MOTION_JITTER_M, MARKER_JITTER = 0.04, 0.12, 0.015
_DRAWS = 8


@cache
def first_particles() -> Floats32:
    """[5, PARTICLES] over the default ranges. In the first half, the drone is on the left."""
    random = np.random.default_rng(0)
    low, high = (1, 2, 5, np.radians(-15), np.radians(-30)), (3, 5, 15, *np.radians([15, 30]))
    height, spacing, distance, bearing, turn = random.uniform(low, high, (PARTICLES, 5)).T
    midpoint = distance[:, None] * turned([1, 0], bearing)
    midpoint[:, 1] += np.repeat([-0.5, 0.5], PARTICLES // 2) * spacing
    half = spacing[:, None] * turned([0, 0.5], turn)
    return np.column_stack([midpoint + half, midpoint - half, height]).T.astype(np.float32)


@cache
def jitter(step: int) -> Floats32:
    """All drones share these, so that a drone's action depends only on what it has observed."""
    return np.random.default_rng([1, step]).standard_normal((_DRAWS, PARTICLES), np.float32)


@kernel
def update(
    particles: Floats32,
    rows: Ints,
    moved_m: Floats,
    yaw_rad: Floats,
    slots: Floats32,
    noise: Floats32,
) -> Floats:
    """Move, weigh and resample `particles` [drones, 5, PARTICLES] of the drones in `rows`.

    Returns [R, 5]: the two markers, and the weight that the first half of the particles had.
    """
    estimates = np.zeros((len(rows), 5))
    cloud = np.empty((5, PARTICLES), np.float32)
    weight = np.empty(PARTICLES, np.float32)
    source = np.empty(PARTICLES + 1, np.uint32)
    for r in range(len(rows)):
        own = particles[rows[r]]
        _move(own, cloud, F(moved_m[r, 0]), F(moved_m[r, 1]), noise)
        weight[:] = 1
        cos, sin = F(math.cos(yaw_rad[r])), F(math.sin(yaw_rad[r]))
        _weigh(cloud, weight, FRONT, slots[r, FRONT], cos, sin)
        _weigh(cloud, weight, DOWN, slots[r, DOWN], cos, sin)
        _resample(cloud, weight, source, own, estimates[r])
    return estimates


@stage
def _move(old: Floats32, new: Floats32, x_m: float, y_m: float, noise: Floats32) -> None:
    for marker in range(2):
        xs, ys = old[2 * marker], old[2 * marker + 1]
        new_xs, new_ys = new[2 * marker], new[2 * marker + 1]
        for i in range(PARTICLES):
            scale = F(1) + F(SCALE_JITTER) * noise[0, i]
            x = xs[i] * scale - x_m + F(MOTION_JITTER_M) * noise[1, i]
            y = ys[i] * scale - y_m + F(MOTION_JITTER_M) * noise[2, i]
            spread = F(MARKER_JITTER) * (abs(x) + abs(y) + F(2))
            new_xs[i] = x + spread * noise[3 + 2 * marker, i]
            new_ys[i] = y + spread * noise[4 + 2 * marker, i]
    for i in range(PARTICLES):
        scale = F(1) + F(SCALE_JITTER) * (noise[0, i] + F(0.5) * noise[7, i])
        new[4, i] = old[4, i] * scale


@scalar
def _image(camera: int, forward: float, left: float, height: float) -> tuple[float, float, float]:
    """A marker's centre in pixels from the image's, and the likelihood that it has no box."""
    zoom = F(FOCAL_PX) / (max(forward, F(0.05)) if camera == FRONT else height)
    u, v = -left * zoom, (height if camera == FRONT else -forward) * zoom
    inside = (abs(u) < F(WIDTH_PX / 2 - MARGIN_PX)) & (abs(v) < F(HEIGHT_PX / 2 - MARGIN_PX))
    return u, v, F(MISS) if inside else F(1)


@scalar
def _match(du: float, dv: float, present: float) -> Any:
    """Student's t, whose tails cover the unknown noise and let a lost filter find its way back."""
    near = F(1) / (F(1) + (du * du + dv * dv) * F(1 / (6 * CENTRE_PX**2)))
    return present * F(1 / CLUTTER) * near * near * near


@stage
def _weigh(
    cloud: Floats32, weight: Floats32, camera: int, slots: Floats32, cos: float, sin: float
) -> None:
    """Sum over every way to give each marker one of the boxes, or none."""
    us = (_centre(slots, 0, 0), _centre(slots, 1, 0), _centre(slots, 2, 0))
    vs = (_centre(slots, 0, 1), _centre(slots, 1, 1), _centre(slots, 2, 1))
    present = (slots[0, 0], slots[1, 0], slots[2, 0])
    for i in range(PARTICLES):
        x, y, height = cloud[0, i], cloud[1, i], cloud[4, i]
        u1, v1, neither_1 = _image(camera, cos * x + sin * y, cos * y - sin * x, height)
        x, y = cloud[2, i], cloud[3, i]
        u2, v2, neither_2 = _image(camera, cos * x + sin * y, cos * y - sin * x, height)
        first, second, both = F(0), F(0), F(0)
        for slot in range(SLOTS):
            a = _match(u1 - us[slot], v1 - vs[slot], present[slot])
            b = _match(u2 - us[slot], v2 - vs[slot], present[slot])
            both += a * second + b * first
            first += a
            second += b
        weight[i] *= both + neither_1 * (neither_2 + second) + neither_2 * first


@scalar
def _centre(slots: Floats32, slot: int, axis: int) -> Any:
    size = F(HEIGHT_PX if axis else WIDTH_PX)
    return F(0.5) * (slots[slot, 1 + axis] + slots[slot, 3 + axis] - size)


@stage
def _resample(
    cloud: Floats32, weight: Floats32, source: Array, out: Floats32, estimate: Floats
) -> None:
    """Systematic resampling, and the mean of what it keeps. `source` is scratch."""
    total = 0.0
    for i in range(PARTICLES):
        total += weight[i]
        source[i] = 0
    # Searching the weights would mispredict a branch for most particles. Instead each notes the
    # first place that lies beyond its weight, and a running maximum fills the places between.
    reached, places = F(0), PARTICLES / total
    for i in range(PARTICLES - 1):
        reached += weight[i]
        place = reached * places + 0.5
        source[np.uint32(place if place < PARTICLES else PARTICLES)] = i + 1
    x1, y1, x2, y2, first_half, kept = 0.0, 0.0, 0.0, 0.0, 0, np.uint32(0)
    for i in range(PARTICLES):
        kept = max(kept, source[i])
        for part in range(5):
            out[part, i] = cloud[part, kept]
        x1, y1, x2, y2 = x1 + out[0, i], y1 + out[1, i], x2 + out[2, i], y2 + out[3, i]
        first_half += int(kept < PARTICLES // 2)
    for part, value in enumerate((x1, y1, x2, y2, float(first_half))):
        estimate[part] = value / PARTICLES
