"""The delivery task as a PettingZoo parallel environment."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np
from gymnasium.spaces import Box
from pettingzoo import ParallelEnv

from firmware_bridge.delivery import ACTION_LIMITS, OBSERVATION_SIZE
from harness.core.arrays import Array, Floats32
from harness.core.errors import InputError
from harness.scenario.common import Scenario
from harness.scenario.draw import draw
from harness.scenario.load import load_scenario
from harness.tasks.delivery.rules import Outcome
from harness.tasks.delivery.world import DeliveryWorld

AGENTS = ("drone_0", "drone_1")  # the first starts on the left
Infos = dict[str, dict[str, str]]


class DeliveryEnv(ParallelEnv):  # type: ignore[misc]
    """Observations and actions are a policy's own; both drones get the team's reward.

    Its episodes are training episodes, which `harness run` never scores.
    """

    metadata: ClassVar[dict[str, object]] = {"name": "delivery_v0", "render_modes": []}
    render_mode = None

    def __init__(self, scenario: Scenario | Path | str = "delivery") -> None:
        self.scenario = scenario if isinstance(scenario, Scenario) else load_scenario(scenario)
        if self.scenario.task != "delivery":
            raise InputError(
                f"{self.scenario.name} is a {self.scenario.task} scenario, not delivery"
            )
        self.possible_agents = list(AGENTS)
        self.agents: list[str] = []
        self.observation_spaces = {a: Box(-np.inf, np.inf, (OBSERVATION_SIZE,)) for a in AGENTS}
        self.action_spaces = {a: Box(-ACTION_LIMITS, ACTION_LIMITS) for a in AGENTS}
        self.state_space = Box(-np.inf, np.inf, (16,))
        self._random = np.random.default_rng()

    def observation_space(self, agent: str) -> Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Box:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[dict[str, Floats32], Infos]:
        if seed is not None:
            self._random = np.random.default_rng(seed)
        episode = draw(self.scenario, [self._random.integers(2**53)], training=True)
        self._world = DeliveryWorld(episode)
        self.agents = list(AGENTS)
        return self._observations(), {agent: {} for agent in AGENTS}

    def step(
        self, actions: Mapping[str, Array]
    ) -> tuple[dict[str, Floats32], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        if not self.agents:
            raise RuntimeError("no episode is under way; call reset()")
        reward = float(self._world.step(np.array([[actions[agent] for agent in AGENTS]]))[0])
        outcome = Outcome(self._world.score.outcome[0])
        truncated = outcome == Outcome.OUT_OF_TIME
        terminated = outcome != Outcome.FLYING and not truncated
        if terminated or truncated:
            self.agents = []
        return (
            self._observations(),
            dict.fromkeys(AGENTS, reward),
            dict.fromkeys(AGENTS, terminated),
            dict.fromkeys(AGENTS, truncated),
            {agent: {"outcome": outcome.name.lower()} for agent in AGENTS},
        )

    def state(self) -> Floats32:
        """For a central critic, in world axes: positions, velocities, yaws, heights, markers."""
        motion, course = self._world.motion, self._world.course
        parts = motion.position_m, motion.velocity_mps, motion.yaw_rad, course.height_m
        return np.concatenate(
            [part.ravel() for part in (*parts, course.markers_m)], dtype=np.float32
        )

    def _observations(self) -> dict[str, Floats32]:
        return dict(zip(AGENTS, self._world.observation[0].copy(), strict=True))
