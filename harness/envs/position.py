"""Position tracking as a Gymnasium environment, single and vectorised."""

from collections.abc import Iterable
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from harness.core.arrays import Array
from harness.core.position_inputs import OBSERVED_WIDTH, WIDTHS
from harness.envs.scenarios import load_for
from harness.envs.vector import EpisodeVector, Info
from harness.scenario.draw import draw
from harness.tasks.position.loop.world import PositionWorld
from harness.tasks.position.scenario import PositionScenario

Source = str | Path | PositionScenario

_DEFAULT_SCENARIO, _DEFAULT_LOOP_HZ = "position_figure_eight", 100.0
_LIMIT = 1e6
_HALF_REWARD_M = 0.15


class PositionVectorEnv(EpisodeVector):
    """Episodes of a position scenario that `harness run` never scores.

    An observation is a controller's inputs, joined in their order. An action is the four motor
    commands, from −1 to 1. All episodes end together, with the shortest. One that is lost before
    then is terminated, and starts again.
    """

    def __init__(
        self,
        num_envs: int = 64,
        scenario: Source = _DEFAULT_SCENARIO,
        sets: Iterable[str] = (),
        render_mode: None = None,
    ) -> None:
        super().__init__(num_envs, Box(-_LIMIT, _LIMIT, (OBSERVED_WIDTH,)), Box(-1.0, 1.0, (4,)))
        self.scenario = load_for(PositionScenario, scenario, sets, render_mode)
        self.loop_hz = self.scenario.loop_hz or _DEFAULT_LOOP_HZ
        self._steps_left: int | None = None

    def _start(self) -> tuple[Array, Info]:
        indices = self.np_random.integers(2**53, size=self.num_envs)
        self._world = PositionWorld(draw(self.scenario, indices, training=True), self.loop_hz)
        self._steps_left = round(self._world.read("end_ms").min() * self.loop_hz / 1000)
        self._lost = np.zeros(self.num_envs, np.bool_)
        return self._observation(), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        if self._steps_left is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        if self._steps_left <= 0:
            observation, _ = self.reset()
            terminated, truncated = np.zeros((2, self.num_envs), np.bool_)
            return observation, np.zeros(self.num_envs, np.float32), terminated, truncated, {}
        world, restarted = self._world, self._lost
        world.restart(restarted)
        world.step((np.asarray(actions, np.float32) + 1) / 2)
        self._steps_left -= 1
        self._lost = (world.read("cause") > 0) & ~restarted
        error_m = np.linalg.norm(world.read("position") - world["target_m"], axis=1)
        reward = np.where(self._lost | restarted, 0, 1 / (1 + error_m / _HALF_REWARD_M))
        truncated = np.full(self.num_envs, self._steps_left <= 0)
        return self._observation(), reward.astype(np.float32), self._lost.copy(), truncated, {}

    def _observation(self) -> Array:
        joined = np.hstack([self._world[name] for name in WIDTHS])
        return np.asarray(np.nan_to_num(joined).clip(-_LIMIT, _LIMIT))


class PositionEnv(gymnasium.Env[Array, Array]):
    """One episode at a time. The simulator flies 64 for the same cost, so prefer the vector."""

    def __init__(
        self,
        scenario: Source = _DEFAULT_SCENARIO,
        sets: Iterable[str] = (),
        render_mode: None = None,
    ) -> None:
        self._vector = vector = PositionVectorEnv(1, scenario, sets, render_mode)
        self.scenario, self.loop_hz = vector.scenario, vector.loop_hz
        self.observation_space = vector.single_observation_space
        self.action_space = vector.single_action_space
        self._under_way = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[Array, Info]:
        super().reset(seed=seed)
        self._vector.np_random, self._under_way = self.np_random, True
        return self._vector.reset()[0][0], {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, Info]:
        if not self._under_way:
            raise gymnasium.error.ResetNeeded("no episode is under way; call reset()")
        observation, reward, terminated, truncated, _ = self._vector.step(np.asarray(action)[None])
        self._under_way = not (terminated.item() or truncated.item())
        return observation[0], reward.item(), terminated.item(), truncated.item(), {}
