"""The rate task's training environment: a batch of episodes, and then the next batch.

It needs no torch. `features` shows it as our policy observes it, and `observation` as
`QuadRate-v0` does.
"""

from collections.abc import Mapping
from typing import TypedDict, TypeVar

import numpy as np

from harness.controllers.base import DEFAULT_LOOP_HZ
from harness.core.arrays import Array, Bools, Floats32
from harness.core.compiled import LANES
from harness.learn.recipes import Target
from harness.rigs.plants import MotorPlant
from harness.scenario.draw import draw, ranges
from harness.sim.aircraft import bare_mass
from harness.tasks.rate.loop.stepped import start_world
from harness.tasks.rate.scenario import RateScenario
from harness.tasks.rate.training.exercises import add_exercises, with_varied_conditions

ACTIVITY_COST_DPS = 0.1  # the error that one full scale a second of motor activity is worth
HALF_REWARD_DPS = 4

# What an adversary of strength 1 can do.
PUSH_MOTORS = 0.05  # of full scale, on each motor
PUSH_BODY_DPS2 = 2000  # on each axis of the unloaded aircraft

_Cost = TypeVar("_Cost", float, Array)


def middle_of_ranges(scenario: RateScenario) -> dict[str, float]:
    """The median of each range."""
    return {path: span.at(0.5) for path, span in ranges(scenario).items()}


def as_policies_see(scenario: RateScenario) -> RateScenario:
    """A policy is always for the usual propeller directions, and is wired to match the others."""
    airframe = scenario.airframe.model_copy(update={"yaw_reversed": False})
    return scenario.model_copy(update={"airframe": airframe})


class EnvironmentState(TypedDict):
    random: Mapping[str, object]  # before the batch was drawn
    steps_flown: int
    layout: str
    memory: list[Array]


class RateEnvironment:
    """The episodes are never those that `run` scores. All of a batch end together.

    Without `randomise`, each range is held at its median. `varied` adds slow radio links
    and exercises, which may be `harsh`. `target` and `blend` say how an adversary's push acts.
    """

    def __init__(
        self,
        scenario: RateScenario,
        envs: int,
        seed: int | np.random.Generator | None,
        *,
        randomise: bool = True,
        varied: bool = False,
        harsh: bool = False,
        plant: MotorPlant | None = None,
        target: Target = "both",
        blend: bool = False,
    ) -> None:
        self.scenario, self.envs, self.plant = as_policies_see(scenario), envs, plant
        self.loop_hz = scenario.loop_hz or DEFAULT_LOOP_HZ
        self._varied, self._target, self._blend = varied, target, blend
        self._harsh = harsh
        self._random = np.random.default_rng(seed)
        self._fixed = {} if randomise else middle_of_ranges(scenario)
        self.restart()

    def restart(self) -> None:
        """Begin a new batch, in a new `world`."""
        self._before_batch = self._random.bit_generator.state
        indices = self._random.integers(2**53, size=self.envs)
        self.episodes = draw(self.scenario, indices, training=True, overrides=self._fixed)
        if self._varied:
            self.episodes = with_varied_conditions(self.episodes, self._harsh)
        self.world, self._step = start_world(
            self.episodes, self.loop_hz, self.plant, adversary=True
        )
        self.exercises = add_exercises(self.world) if self._varied else np.zeros(0, np.int64)
        self.steps_flown = 0
        moments = np.diagonal(bare_mass(self.episodes).inertia_kg_m2, axis1=1, axis2=2)
        self._full_torque_nm = moments * np.radians(PUSH_BODY_DPS2)

    @property
    def steps_left(self) -> int:
        return self.world.steps - self.steps_flown

    def step(self, motors: Array) -> None:
        self._step(motors)
        self.steps_flown += 1

    def push(self, push: Floats32, strength: float | Array, motors: Floats32) -> None:
        """Hold an adversary's push from now on: four motors and three torques, within ±1."""
        if self._target != "body":
            # NR-MDP's adversary replaces a share of each command with one of its own.
            away = push[:, :4] + (0.5 - motors) * 2 if self._blend else push[:, :4]
            self.world.push_motors[:] = strength * PUSH_MOTORS * away
        if self._target != "motors":
            self.world.push_body_nm[:] = strength * self._full_torque_nm * push[:, 4:]

    def state_dict(self) -> EnvironmentState:
        return {
            "random": self._before_batch,
            "steps_flown": self.steps_flown,
            "layout": str(self.world.blocks.dtype),
            "memory": [each.view(np.uint8) for each in self._memory()],
        }

    def load_state_dict(self, state: EnvironmentState) -> None:
        """Go on from the same tick. Another simulator cannot, and flies the batch again."""
        self._random.bit_generator.state = state["random"]
        self.restart()
        if self.plant is None and state["layout"] == str(self.world.blocks.dtype):
            self.steps_flown = state["steps_flown"]
            for array, saved in zip(self._memory(), state["memory"], strict=True):
                array.view(np.uint8)[:] = saved

    def _memory(self) -> tuple[Array, ...]:
        return self.world.blocks, self.world.delay_line, self.world.shared

    def catch(self, tumbling: Bools) -> None:
        """Stop these aircraft turning, and even out their rotors. Their sticks go on."""
        block, lane = np.divmod(np.flatnonzero(tumbling), LANES)
        rate, speed = self.world.blocks["rate"], self.world.blocks["speed"]
        rate[block, :, lane] = 0
        speed[block, :, lane] = speed[block, :, lane].mean(1, keepdims=True)


def reward_for(cost_dps: _Cost) -> _Cost:
    """1 for no error and still motors, falling toward 0."""
    return 1 / (1 + cost_dps / HALF_REWARD_DPS)
