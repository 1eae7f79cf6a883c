"""The delivery task around a replaceable plant: sensing, faults, reward and scoring."""

import numpy as np

from firmware_bridge.delivery import ACTION_LIMITS, ACTION_SIZE, OBSERVATION_SIZE, turned
from harness.core.arrays import Array, Floats
from harness.scenario.draw import Episodes
from harness.sim.formation.plant import Course, DeliveryPlant, LaggedPlant, VelocityCommand
from harness.sim.random import draws
from harness.tasks.delivery.rules import DeliveryScore
from harness.tasks.delivery.sensors import GUST, DeliverySensors

SIDES = np.array([1.0, -1.0])  # drone 0 and marker 0 are on the left


def course_of(episodes: Episodes) -> Course:
    abreast = np.zeros((len(episodes), 2, 2))
    abreast[..., 1] = episodes.value("spacing_m")[:, None] / 2 * SIDES
    direction = turned([1.0, 0.0], np.radians(episodes.value("bearing_deg")))
    midpoint = episodes.value("distance_m")[:, None] * direction
    markers = midpoint[:, None] + turned(abreast, np.radians(episodes.value("turn_deg"))[:, None])
    # An override of both heights at once outranks their separate draws.
    both = episodes.drawn.get("height_m")
    height = episodes.vector("height_m", 2) if both is None else np.stack([both, both], 1)
    return Course(abreast, height, markers, episodes.value("lag_s"))


def _own_plant(episodes: Episodes) -> DeliveryPlant:
    if episodes.scenario.dynamics == "lag":
        return LaggedPlant()
    from harness.tasks.delivery.full_dynamics import FullPlant  # the aircraft is slow to import

    return FullPlant(episodes)


class DeliveryWorld:
    """N episodes in lockstep, from their start until each has ended."""

    def __init__(self, episodes: Episodes, plant: DeliveryPlant | None = None) -> None:
        self.episodes = episodes
        self.course = course_of(episodes)
        self._plant = plant or _own_plant(episodes)
        self._sensors = DeliverySensors(episodes, self.course)
        heading = turned([1.0, 0.0], np.radians(episodes.value("faults.wind.direction_deg")))
        self.wind_mps = episodes.value("faults.wind.speed_mps")[:, None] * heading
        self._gust_mps = episodes.value("faults.wind.gust_mps")[:, None]

        self.steps = 0
        self.motion = self._plant.reset(self.course)
        self.score = DeliveryScore(self.course.markers_m, self.motion)
        self.flying = np.arange(len(episodes))  # the positions of the episodes still under way
        # [N, 2 drones, 32]; an episode that has ended keeps its last.
        self.observation = np.zeros((len(episodes), 2, OBSERVATION_SIZE), np.float32)
        self._observe(self.flying)

    def step(self, action: Array) -> Floats:
        """Fly the actions [len(flying), 2 drones, 3] for one step, and return their rewards."""
        rows = self.flying
        if action.shape != (len(rows), 2, ACTION_SIZE):
            raise ValueError(f"a drone's action is {ACTION_SIZE} numbers, not {action.shape[2:]}")
        held = np.zeros((len(self.episodes), 2, ACTION_SIZE))
        held[rows] = action
        sound = np.asarray(np.isfinite(held).all((1, 2)))
        held[~sound] = 0
        held = np.minimum(np.maximum(held, -ACTION_LIMITS), ACTION_LIMITS)

        gust = self._gust_mps * draws(self.episodes.key, GUST, self.steps, 2, gaussian=True)
        velocity = turned(held[..., :2], self.motion.yaw_rad)
        self.motion = self._plant.step(
            VelocityCommand(velocity, held[..., 2], self.wind_mps + gust, self.score.flying)
        )
        self.steps += 1
        reward = self.score.update(self.motion, sound)
        self.flying = self.score.flying.nonzero()[0]
        self._observe(rows)
        return reward[rows]

    def _observe(self, rows: Array) -> None:
        self.observation[rows] = self._sensors.observe(self.motion, self.steps, rows)
