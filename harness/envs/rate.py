"""Rate tracking as a Gymnasium environment, single and vectorised."""

from collections.abc import Iterable
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from harness.controllers.base import DEFAULT_LOOP_HZ
from harness.core.arrays import Array, Floats32
from harness.envs.scenarios import load_for
from harness.envs.vector import EpisodeVector, Info
from harness.tasks.rate.scenario import RateScenario
from harness.tasks.rate.training.observation import (
    INFO,
    OBSERVATION_LIMIT,
    OBSERVATION_SIZE,
    ObservedBatch,
)

Source = str | Path | RateScenario


class RateVectorEnv(EpisodeVector):
    """Episodes of a rate scenario that `harness run` never scores.

    All of them run out of time together. One that tumbles before then is terminated, and starts
    again at rest, with the same aircraft and the rest of its sticks.

    `scenario` is a name, a file or a loaded scenario, and `sets` is like `--set`.
    """

    def __init__(
        self,
        num_envs: int = 64,
        scenario: Source = "train_nf1",
        sets: Iterable[str] = (),
        render_mode: None = None,
    ) -> None:
        super().__init__(num_envs, *_spaces())
        self.scenario = load_for(RateScenario, scenario, sets, render_mode)
        self.loop_hz = self.scenario.loop_hz or DEFAULT_LOOP_HZ
        self._batch: ObservedBatch | None = None

    def _start(self) -> tuple[Array, Info]:
        self._batch = ObservedBatch(self.scenario, self.num_envs, self.np_random)
        observation, info, _ = self._batch.sense()
        return observation, self._named(info)

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        batch = self._batch
        if batch is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        if batch.out_of_time:
            observation, first = self.reset()
            terminated, truncated = np.zeros((2, self.num_envs), np.bool_)
            return observation, np.zeros(self.num_envs, np.float32), terminated, truncated, first
        batch.step(np.ascontiguousarray(actions, np.float32))
        observation, info, reward = batch.sense()
        truncated = np.full(self.num_envs, batch.out_of_time)
        return observation, reward, batch.tumbled.copy(), truncated, self._named(info)

    def _named(self, info: Floats32) -> Info:
        masks = dict.fromkeys(_MASKS, np.ones(self.num_envs, np.bool_))
        return {name: info[:, columns] for name, columns in INFO.items()} | masks


_MASKS = [f"_{name}" for name in INFO]  # Gymnasium's keys for which environments have an entry


class RateEnv(gymnasium.Env[Array, Array]):
    """One episode at a time. The simulator flies 64 for the same cost, so prefer the vector."""

    def __init__(
        self, scenario: Source = "train_nf1", sets: Iterable[str] = (), render_mode: None = None
    ) -> None:
        self.scenario = load_for(RateScenario, scenario, sets, render_mode)
        self.loop_hz = self.scenario.loop_hz or DEFAULT_LOOP_HZ
        self.observation_space, self.action_space = _spaces()
        self._batch: ObservedBatch | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[Array, Info]:
        super().reset(seed=seed)
        self._batch = ObservedBatch(self.scenario, 1, self.np_random)
        observation, info, _ = self._batch.sense()
        return observation[0], _named(info[0])

    def step(self, action: Array) -> tuple[Array, float, bool, bool, Info]:
        batch = self._batch
        if batch is None:
            raise gymnasium.error.ResetNeeded("no episode is under way; call reset()")
        batch.step(np.ascontiguousarray(action, np.float32)[None])
        observation, info, reward = batch.sense()
        terminated, truncated = batch.tumbled.item(), batch.out_of_time
        if terminated or truncated:
            self._batch = None
        return observation[0], reward.item(), terminated, truncated, _named(info[0])


def _named(info: Floats32) -> Info:
    return {name: info[columns] for name, columns in INFO.items()}


def _spaces() -> tuple[Box, Box]:
    return Box(-OBSERVATION_LIMIT, OBSERVATION_LIMIT, (OBSERVATION_SIZE,)), Box(-1.0, 1.0, (4,))
