"""The tasks as Gymnasium and PettingZoo environments. Importing this registers their ids."""

from harness.core.errors import require_extra

require_extra("envs", "gymnasium")

import gymnasium  # noqa: E402

gymnasium.register(
    "QuadRate-v0",
    entry_point="harness.envs.rate:RateEnv",
    vector_entry_point="harness.envs.rate:RateVectorEnv",
)
gymnasium.register(
    "QuadPosition-v0",
    entry_point="harness.envs.position:PositionEnv",
    vector_entry_point="harness.envs.position:PositionVectorEnv",
)
