"""The vector environment in the form that stable-baselines3 takes."""

from collections.abc import Iterable

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from harness.core.arrays import Array
from harness.envs.rate import RateVectorEnv, Source


class RateVecEnv(VecEnv):
    """`QuadRate-v0`, all stepped at once. `scenario` and `sets` are as for that."""

    def __init__(
        self, num_envs: int = 64, scenario: Source = "train_nf1", sets: Iterable[str] = ()
    ) -> None:
        self._env = env = RateVectorEnv(num_envs, scenario, sets)
        self.loop_hz = env.loop_hz
        super().__init__(num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> Array:
        observation, _ = self._env.reset(seed=self._seeds[0])
        self._reset_seeds()
        return observation

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observation, reward, terminated, truncated, _ = self._env.step(self._actions)
        done = terminated | truncated
        infos: list[dict[str, object]] = [{} for _ in done]
        for row in np.flatnonzero(done):
            infos[row] = {
                "terminal_observation": observation[row].copy(),
                "TimeLimit.truncated": not terminated[row],
            }
        # A tumbled aircraft starts again in the next step, which ignores its action.
        return self.reset() if truncated.any() else observation, reward, done, infos

    def close(self) -> None:
        self._env.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[object]:
        return [getattr(self._env, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        raise NotImplementedError("these environments share one simulator, set by its scenario")

    def env_method(self, method_name: str, *args: object, **kwargs: object) -> list[object]:
        raise NotImplementedError("these environments share one simulator, set by its scenario")

    def env_is_wrapped(
        self,
        wrapper_class: type[gymnasium.Wrapper],
        indices: VecEnvIndices = None,
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
