"""The tasks as Gymnasium and PettingZoo environments. Importing this registers `QuadRate-v0`."""

from harness.core.errors import require_extra

require_extra("envs", "gymnasium")

import gymnasium  # noqa: E402

gymnasium.register(
    "QuadRate-v0",
    entry_point="harness.envs.rate:RateEnv",
    vector_entry_point="harness.envs.rate:RateVectorEnv",
)
