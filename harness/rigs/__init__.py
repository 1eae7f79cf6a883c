"""Places to fly. A rig supplies a plant for a task's loop, or carries a controller's calls."""

from harness.core.registry import Registry
from harness.rigs.config import RigConfig

RIGS: Registry[type[RigConfig]] = Registry(
    "quad_harness.rigs",
    {
        "builtin": "harness.rigs.config:BuiltinConfig",
        "gymfc": "harness.rigs.gymfc:GymfcConfig",
        "airsim": "harness.rigs.airsim:AirsimConfig",
        "companion": "harness.rigs.companion:CompanionConfig",
        "autopilot": "harness.rigs.autopilot:AutopilotConfig",
    },
)
