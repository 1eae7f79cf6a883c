"""Endless training flights: a batch of a scenario's episodes, and then the next batch."""

from dataclasses import replace
from typing import Any

import numpy as np

from harness.controllers.build import DEFAULT_LOOP_HZ
from harness.core.arrays import Array, Bools
from harness.core.compiled import LANES
from harness.envs.rate_sticks import add_jumps, with_slow_links
from harness.rigs.plants import MotorPlant
from harness.scenario.draw import Episodes, draw, ranges
from harness.tasks.rate.loop.stepped import start_world
from harness.tasks.rate.scenario import RateScenario

ACTIVITY_COST_DPS = 0.1  # the error that one full scale a second of motor activity is worth
HALF_REWARD_DPS = 4


def middle_of_ranges(scenario: RateScenario, *sections: str) -> dict[str, float]:
    """The median of each range, or of those under the given top-level keys."""
    return {
        path: span.at(0.5)
        for path, span in ranges(scenario).items()
        if not sections or path.split(".")[0] in sections
    }


def as_policies_see(scenario: RateScenario) -> RateScenario:
    """A policy is always for the usual propeller directions, and is wired to match the others."""
    airframe = scenario.airframe.model_copy(update={"yaw_reversed": False})
    return scenario.model_copy(update={"airframe": airframe})


class TrainingFlight:
    """The episodes are never those that `run` scores. All of a batch end together.

    Without `randomise`, each range is held at its median. `varied` adds `rate_sticks`' variety.
    """

    def __init__(
        self,
        scenario: RateScenario,
        envs: int,
        seed: int | np.random.Generator | None,
        *,
        randomise: bool = True,
        varied: bool = False,
        plant: MotorPlant | None = None,
    ) -> None:
        self.scenario, self.envs, self.plant = as_policies_see(scenario), envs, plant
        self.loop_hz = scenario.loop_hz or DEFAULT_LOOP_HZ
        self._varied = varied
        self._random = np.random.default_rng(seed)
        self._fixed = {} if randomise else middle_of_ranges(scenario)
        self.restart()

    def restart(self) -> None:
        """Begin a new batch, in a new `world`."""
        self._before_batch = self._random.bit_generator.state
        indices = self._random.integers(2**53, size=self.envs)
        self.episodes = draw(self.scenario, indices, training=True, overrides=self._fixed)
        if self._varied:
            self.episodes = with_slow_links(self.episodes)
        self.world, self._step = start_world(
            self.episodes, self.loop_hz, self.plant, adversary=True
        )
        if self._varied:
            add_jumps(self.world)
        self.steps_flown = 0

    @property
    def steps_left(self) -> int:
        return self.world.steps - self.steps_flown

    def step(self, motors: Array) -> None:
        self._step(motors)
        self.steps_flown += 1

    def state_dict(self) -> dict[str, Any]:
        return {
            "random": self._before_batch,
            "steps_flown": self.steps_flown,
            "layout": str(self.world.blocks.dtype),
            "memory": [each.view(np.uint8) for each in self._memory()],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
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


def reward_for(cost_dps: Any) -> Any:
    """1 for no error and still motors, falling toward 0."""
    return 1 / (1 + cost_dps / HALF_REWARD_DPS)


def without(episodes: Episodes, values: dict[str, float]) -> Episodes:
    """The same episodes with some numbers held at other values."""
    held = {path: np.full(len(episodes), value) for path, value in values.items()}
    kept = {p: v for p, v in episodes.drawn.items() if p.rpartition(".")[0] not in values}
    return replace(episodes, drawn=kept | held)
