"""How two delivery drones move: what any simulator must offer, and the built-in model.

World axes are x along the drones' starting heading and y to its left, with the origin midway
between their starting points. Yaw is positive to the left and starts at zero.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from firmware_bridge.delivery import STEP_S
from harness.core.arrays import Bools, Floats, Ints
from harness.core.compiled import kernel

MARKER_M = 0.6  # the side of a marker; its edges lie along the world axes
NOMINAL_LAG_S = 0.4
WIND_SHARE = 0.1  # of the wind's velocity, what the velocity loop leaves as drift
PATH_SAMPLES = 8  # a step, at least
SAMPLES_A_LAG = 2.5  # a short lag makes a sharp turn, whose corner a long chord would cut


@dataclass(frozen=True)
class Course:
    """Where N episodes begin: both drones hover, facing along x."""

    drones_m: Floats  # [N, 2 drones, 2]
    height_m: Floats  # [N, 2 drones], held throughout
    markers_m: Floats  # [N, 2 markers, 2]
    lag_s: Floats  # [N]; an outside simulator has no use for it


@dataclass(frozen=True)
class VelocityCommand:
    """What to hold for one step. It is zero in episodes that have ended."""

    velocity_mps: Floats  # [N, 2 drones, 2], in world axes
    yaw_dps: Floats  # [N, 2 drones]
    wind_mps: Floats  # [N, 2], the air's velocity in world axes
    flying: Bools  # [N]; what becomes of the other episodes is not looked at


@dataclass(frozen=True)
class Motion:
    """The true state at the end of a step."""

    # [N, S, 2 drones, 2]: S ≥ 1 positions in time order, the last being now. Separation is
    # checked along straight lines between them.
    path_m: Floats
    velocity_mps: Floats  # [N, 2 drones, 2], in world axes
    yaw_rad: Floats  # [N, 2 drones]
    # A simulator's own detections, [N, 2 drones, 2 cameras, 2 markers, 4], NaN where unseen.
    # Without them, the markers are projected through ideal cameras.
    boxes_px: Floats | None = None
    lost: Mapping[str, Bools] = field(default_factory=dict)  # [N] for each cause, as a clause
    signals: Mapping[str, Floats] = field(default_factory=dict)  # [N, ...] each, for traces

    @property
    def position_m(self) -> Floats:
        return self.path_m[:, -1]


class DeliveryPlant(Protocol):
    def reset(self, course: Course) -> Motion:
        """Put the drones at their start."""

    def step(self, command: VelocityCommand) -> Motion:
        """Hold the command for `STEP_S`."""


class LaggedPlant:
    """Drones whose velocity and yaw rate follow their commands with a first-order lag."""

    def reset(self, course: Course) -> Motion:
        self._lag_s = np.ascontiguousarray(course.lag_s, np.float64)
        needed = np.ceil(SAMPLES_A_LAG * STEP_S / self._lag_s).astype(np.int64)
        self._samples = np.maximum(needed, PATH_SAMPLES)
        # x, y and yaw obey the same equation, so they share arrays.
        self._pose = np.zeros((len(course.drones_m), 2, 3))
        self._pose[..., :2] = course.drones_m
        self._rate = np.zeros_like(self._pose)
        return self._motion(self._pose[:, None, :, :2].copy())

    def step(self, command: VelocityCommand) -> Motion:
        settled = np.empty_like(self._rate)
        settled[..., :2] = command.velocity_mps + WIND_SHARE * command.wind_mps[:, None]
        settled[..., 2] = np.radians(command.yaw_dps)
        return self._motion(_follow(self._pose, self._rate, settled, self._lag_s, self._samples))

    def _motion(self, path_m: Floats) -> Motion:
        return Motion(path_m, self._rate[..., :2].copy(), self._pose[..., 2].copy())


@kernel
def _follow(pose: Floats, rate: Floats, settled: Floats, lag_s: Floats, samples: Ints) -> Floats:
    """Advance `pose` and `rate` by one step, exactly, and return the path.

    An episode with fewer samples than the others repeats its starting point.
    """
    most = samples.max()
    path = np.empty((len(pose), most, 2, 2))
    for n in range(len(pose)):
        dt = STEP_S / samples[n]
        kept = math.exp(-dt / lag_s[n])
        for sample in range(most):
            for drone in range(2):
                for axis in range(3 if sample >= most - samples[n] else 0):
                    goal = settled[n, drone, axis]
                    gap = rate[n, drone, axis] - goal
                    pose[n, drone, axis] += goal * dt + gap * lag_s[n] * (1 - kept)
                    rate[n, drone, axis] = goal + gap * kept
                for axis in range(2):
                    path[n, sample, drone, axis] = pose[n, drone, axis]
    return path
