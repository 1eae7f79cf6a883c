"""The classical delivery controller: a particle filter, dead reckoning and a guidance law."""

import numpy as np

from firmware_bridge.delivery import STEP_S, slots_of, turned
from harness.controllers.base import Controller, Observed
from harness.core.arrays import Floats32, Ints
from harness.sim.formation.plant import NOMINAL_LAG_S
from harness.tasks.delivery.scripted.filter import first_particles, jitter, update
from harness.tasks.delivery.scripted.guidance import dead_reckon, guide

GPS_VARIANCE_M2 = 8.0  # assumed: near the worst, since a wrong side costs more than a late one
FIRST_SIGHT = 0.9  # the surest that the first boxes may make a drone of its side


class ScriptedDelivery(Controller):
    """Each drone works out which side it is on, and flies to the marker on that side."""

    def __init__(self) -> None:
        super().__init__(1 / STEP_S)

    def reset(self, observed: Observed) -> None:
        drones = len(observed["observation"])
        self._particles = np.tile(first_particles(), (drones, 1, 1))
        # Dead reckoning of x, y and yaw: their rates, and their change in the last step.
        self._rate, self._moved = np.zeros((2, drones, 3))
        self._yaw_rad = np.zeros(drones)
        self._left_log_odds = np.zeros(drones)
        self._steps = 0

    def step(self, observed: Observed, rows: Ints | None = None) -> Floats32:
        observation = observed["observation"]
        rows = np.arange(len(observation)) if rows is None else rows
        yaw, rate = self._yaw_rad[rows], self._rate[rows]
        slots = np.ascontiguousarray(slots_of(observation))
        estimate = update(self._particles, rows, self._moved[rows], yaw, slots, jitter(self._steps))
        left, right = estimate[:, 0:2], estimate[:, 2:4]
        if self._steps == 0:
            share = estimate[:, 4].clip(1 - FIRST_SIGHT, FIRST_SIGHT)
            self._left_log_odds[rows] = np.log(share / (1 - share))
        # The partner is about one marker spacing to the right, or else to the left.
        partner_m, spacing_m = turned(observation[:, :2], yaw), np.hypot(*(left - right).T)
        self._left_log_odds[rows] -= 2 * spacing_m * partner_m[:, 1] / GPS_VARIANCE_M2
        side = np.tanh(self._left_log_odds[rows] / 2)

        marker = (left + right + side[:, None] * (left - right)) / 2
        coast = NOMINAL_LAG_S * rate
        action = guide(turned(marker, -yaw), turned(coast[:, :2], -yaw), coast[:, 2], side)
        command = np.column_stack([turned(action[:, :2], yaw), np.radians(action[:, 2])])
        self._moved[rows], self._rate[rows] = dead_reckon(rate, command)
        self._yaw_rad[rows] += self._moved[rows, 2]
        self._steps += 1
        return action
