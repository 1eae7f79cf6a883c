"""When a delivery ends, and what the team earns: Shi et al.'s section V-A."""

import math
from enum import IntEnum

import numpy as np

from harness.core.arrays import Array, Bools, Floats, Ints
from harness.core.compiled import kernel, scalar
from harness.sim.formation.plant import Motion

MAX_STEPS = 30
CLOSEST_M, FARTHEST_M = 1.0, 7.0  # between the drones, seen from above
ARRIVED_M, ARRIVED_MPS = 0.5, 0.5

# The paper's scale factors and its `pun` are unpublished.
PROGRESS_WEIGHT, FORMATION_WEIGHT, COMPLETION_WEIGHT = 0.25, 0.1, 1.0
PUNISHMENT = 50.0


class Outcome(IntEnum):
    FLYING = 0
    COMPLETED = 1
    TOO_CLOSE = 2
    TOO_FAR = 3
    OUT_OF_TIME = 4
    DIVERGED = 5  # lost: an action or the motion was not finite, or the plant says why


# Compiled code takes plain integers, and so does NumPy many times faster than an enum.
_FLYING, _COMPLETED, _TOO_CLOSE, _TOO_FAR, _OUT_OF_TIME, _DIVERGED = map(int, Outcome)
_TALLIES = ("min_separation_m", "max_separation_m", "marker_error_m", "team_reward")
_CLOSEST, _FARTHEST, _MARKER_ERROR, _REWARD = range(len(_TALLIES))


class DeliveryScore:
    """The outcome and metrics of N episodes. An episode's figures stand still once it has ended."""

    def __init__(self, markers_m: Floats, start: Motion) -> None:
        self._markers_m = np.ascontiguousarray(markers_m, np.float64)
        self._position_m = np.array(start.position_m, np.float64, order="C")
        self.outcome: Array = np.full(len(markers_m), _FLYING, np.int8)
        self.steps = np.zeros(len(markers_m), np.int64)
        self._tally = _first_tally(self._markers_m, self._position_m)
        self.lost: dict[str, Bools] = {}  # by cause, where the plant gave one

    @property
    def flying(self) -> Bools:
        return np.asarray(self.outcome == _FLYING)

    def update(self, motion: Motion, sound: Bools) -> Floats:
        """Judge one step and return its reward. Episodes that are not `sound` have diverged."""
        for cause, lost in motion.lost.items():
            self.lost[cause] = self.lost.get(cause, False) | (lost & self.flying)
            sound = sound & ~lost
        return _score(
            self._markers_m,
            self._position_m,
            np.ascontiguousarray(motion.path_m),
            np.ascontiguousarray(motion.velocity_mps),
            sound & np.isfinite(motion.yaw_rad).all(1),
            self.outcome,
            self.steps,
            self._tally,
        )

    def metrics(self) -> dict[str, Floats]:
        """Each episode's metrics, as metrics.py describes them."""
        completed = self.outcome == _COMPLETED
        return {
            "completion_pct": 100.0 * completed,
            "completion_steps": np.where(completed, self.steps, np.nan),
            "too_close_pct": 100.0 * (self.outcome == _TOO_CLOSE),
            "too_far_pct": 100.0 * (self.outcome == _TOO_FAR),
            "out_of_time_pct": 100.0 * (self.outcome == _OUT_OF_TIME),
            **dict(zip(_TALLIES, self._tally, strict=True)),
        }


@kernel
def _first_tally(markers_m: Floats, position_m: Floats) -> Floats:
    tally = np.zeros((len(_TALLIES), len(markers_m)))
    for n in range(len(markers_m)):
        tally[_CLOSEST, n] = tally[_FARTHEST, n] = _separation(position_m[n])
        tally[_MARKER_ERROR, n] = max(_to_markers(position_m[n], markers_m[n]))
    return tally


@kernel
def _score(
    markers_m: Floats,
    position_m: Floats,
    path_m: Floats,
    velocity_mps: Floats,
    sound: Bools,
    outcome: Array,
    steps: Ints,
    tally: Floats,
) -> Floats:
    """Judge the episodes still flying, move `position_m` on, and return the rewards."""
    reward = np.zeros(len(outcome))
    for n in range(len(outcome)):
        if outcome[n] != _FLYING:
            continue
        steps[n] += 1
        before, now, velocity = position_m[n], path_m[n, -1], velocity_mps[n]
        closest, farthest = _separation_range(before, path_m[n])
        was_m, is_m = _to_markers(before, markers_m[n]), _to_markers(now, markers_m[n])
        speed = (
            math.hypot(velocity[0, 0], velocity[0, 1]),
            math.hypot(velocity[1, 0], velocity[1, 1]),
        )
        if not (sound[n] and math.isfinite(closest + speed[0] + speed[1])):
            outcome[n] = _DIVERGED
            continue

        progress = (was_m[0] - is_m[0]) + (was_m[1] - is_m[1])
        formation, completion = -abs(_separation(before) - _separation(now)), 0
        beyond_m = max(CLOSEST_M - closest, farthest - FARTHEST_M)
        if beyond_m > 0:
            outcome[n] = _TOO_CLOSE if closest < CLOSEST_M else _TOO_FAR
            formation = -(PUNISHMENT + beyond_m + (speed[0] + speed[1]))
        elif max(is_m) <= ARRIVED_M and max(speed) < ARRIVED_MPS:
            outcome[n], completion = _COMPLETED, MAX_STEPS - steps[n]
        elif steps[n] >= MAX_STEPS:
            outcome[n] = _OUT_OF_TIME
        reward[n] = (
            PROGRESS_WEIGHT * progress
            + FORMATION_WEIGHT * formation
            + COMPLETION_WEIGHT * completion
        )

        tally[_CLOSEST, n] = min(tally[_CLOSEST, n], closest)
        tally[_FARTHEST, n] = max(tally[_FARTHEST, n], farthest)
        tally[_MARKER_ERROR, n] = max(is_m)
        tally[_REWARD, n] += reward[n]
        for drone in range(2):
            before[drone, 0], before[drone, 1] = now[drone, 0], now[drone, 1]
    return reward


@scalar
def _distance(a: Floats, b: Floats) -> float:
    return math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2)


@scalar
def _separation(drones_m: Floats) -> float:
    return _distance(drones_m[0], drones_m[1])


@scalar
def _to_markers(drones_m: Floats, markers_m: Floats) -> tuple[float, float]:
    """Each drone's distance to its nearest marker."""
    left, right = drones_m[0], drones_m[1]
    return (
        min(_distance(left, markers_m[0]), _distance(left, markers_m[1])),
        min(_distance(right, markers_m[0]), _distance(right, markers_m[1])),
    )


@scalar
def _separation_range(start_m: Floats, path_m: Floats) -> tuple[float, float]:
    """The least and greatest separation along a path, between its samples too; NaN if unknown."""
    x, y = start_m[0, 0] - start_m[1, 0], start_m[0, 1] - start_m[1, 1]
    least = most = x * x + y * y
    for sample in path_m:
        dx, dy = sample[0, 0] - sample[1, 0] - x, sample[0, 1] - sample[1, 1] - y
        if not math.isfinite(dx + dy):
            return math.nan, math.nan
        along = min(max(-(x * dx + y * dy) / (dx * dx + dy * dy + 1e-12), 0.0), 1.0)
        least = min(least, (x + along * dx) ** 2 + (y + along * dy) ** 2)
        x, y = x + dx, y + dy
        most = max(most, x * x + y * y)
    return math.sqrt(least), math.sqrt(most)
