"""What each drone senses of the true motion: noisy GPS and marker boxes, with their faults."""

import math

import numpy as np

from firmware_bridge.delivery import STEP_S, pack_observation, turned
from harness.core.arrays import Floats, Floats32, Ints
from harness.core.compiled import kernel
from harness.scenario.draw import Episodes, uniform
from harness.sim.formation.cameras import DRAWS_PER_CAMERA, detect, project
from harness.sim.formation.plant import Course, Motion
from harness.sim.random import draws
from harness.tasks.delivery.rules import MAX_STEPS

GPS, DROPOUT, PIXELS, DETECTOR, GUST = range(5)  # independent streams of random numbers


class DeliverySensors:
    def __init__(self, episodes: Episodes, course: Course) -> None:
        self._key, self._course = episodes.key, course
        # Copies, since an override is a read-only view and would compile the kernel once more.
        self._gps_m = np.array(episodes.value("noise.gps_m"))
        self._detection_px = episodes.value("noise.detection_px")
        self._false_pct = episodes.value("noise.false_positive_pct")
        self._missed_pct = episodes.value("faults.missed_detection_pct")
        self._dropout_pct = np.array(episodes.value("faults.gps.dropout_pct"))
        self._delay_steps = episodes.value("faults.link.delay_s") / STEP_S
        angle = 2 * np.pi * uniform(episodes.key, "gps drift")
        self._drift_mps = turned([1, 0], angle) * episodes.value("faults.gps.drift_mps")[:, None]
        self._track_m = np.zeros((MAX_STEPS + 1, len(episodes), 2, 2))
        self._fix_m = np.zeros((len(episodes), 2, 2))

    def observe(self, motion: Motion, step: int, rows: Ints) -> Floats32:
        """The observations [R, 2 drones, 32] of the episodes in `rows`, after `step` steps."""
        self._track_m[step] = motion.position_m
        other_m = turned(self._fix(step, rows), -motion.yaw_rad[rows])
        return pack_observation(other_m, self._boxes(motion, step, rows))

    def _fix(self, step: int, rows: Ints) -> Floats:
        """Where each drone believes the other to be, relative to itself in world axes."""
        key = self._key[rows]
        noise, chance = draws(key, GPS, step, 4, gaussian=True), draws(key, DROPOUT, step, 2)
        faults = self._gps_m, self._drift_mps, self._dropout_pct, self._delay_steps
        _take_fixes(self._fix_m, self._track_m, step, rows, noise, chance, *faults)
        return self._fix_m[rows]

    def _boxes(self, motion: Motion, step: int, rows: Ints) -> Floats:
        if motion.boxes_px is None:
            pose = motion.position_m[rows], motion.yaw_rad[rows]
            ideal = project(*pose, self._course.height_m[rows], self._course.markers_m[rows])
        else:
            ideal = np.asarray(motion.boxes_px[rows], np.float64)
        key = self._key[rows]
        noise = self._detection_px[rows, None] * draws(key, PIXELS, step, 32, gaussian=True)
        chance = draws(key, DETECTOR, step, 4 * DRAWS_PER_CAMERA)
        return detect(
            ideal,
            noise.reshape(ideal.shape),
            chance.reshape(-1, 2, 2, DRAWS_PER_CAMERA),
            self._missed_pct[rows],
            self._false_pct[rows],
        )


@kernel
def _take_fixes(
    fix_m: Floats,
    track_m: Floats,
    step: int,
    rows: Ints,
    noise: Floats32,
    chance: Floats32,
    gps_m: Floats,
    drift_mps: Floats,
    dropout_pct: Floats,
    delay_steps: Floats,
) -> None:
    """Renew `fix_m` in `rows`, but for dropouts. `noise` and `chance` have only those rows."""
    for r, n in enumerate(rows):
        sent = max(step - delay_steps[n], 0.0)
        before, after = track_m[math.floor(sent), n], track_m[math.ceil(sent), n]
        share = sent - math.floor(sent)
        for drone in range(2):
            if step > 0 and 100 * chance[r, drone] < dropout_pct[n]:
                continue
            for axis in range(2):
                other = (1 - share) * before[1 - drone, axis] + share * after[1 - drone, axis]
                # The drones share their fixes, so what one has in excess the other lacks.
                drift = (1 - 2 * drone) * drift_mps[n, axis] * step * STEP_S
                error = gps_m[n] * noise[r, 2 * drone + axis]
                fix_m[n, drone, axis] = other - track_m[step, n, drone, axis] + drift + error
