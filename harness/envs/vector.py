"""What the vector environments share: all of their episodes start together."""

from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from harness.core.arrays import Array
from harness.core.errors import InputError

Info = dict[str, Array]


class EpisodeVector(VectorEnv[Array, Array, Array]):
    def __init__(self, num_envs: int, observation_space: Box, action_space: Box) -> None:
        if num_envs < 1:
            raise InputError(f"num_envs must be at least 1, not {num_envs}")
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space, self.single_action_space = observation_space, action_space
        self.observation_space = batch_space(observation_space, num_envs)
        self.action_space = batch_space(action_space, num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[Array, Info]:
        if options and "reset_mask" in options:
            raise InputError("these environments are reset all together, so there is no reset_mask")
        super().reset(seed=seed)
        return self._start()

    def _start(self) -> tuple[Array, Info]:
        """Draw new episodes from `np_random`, and give their first observation."""
        raise NotImplementedError
