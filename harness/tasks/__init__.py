"""The tasks that a scenario can name. Each lives in its own folder here."""

from harness.core.registry import Registry
from harness.tasks.base import Task

TASKS: Registry[Task] = Registry(
    "quad_harness.tasks",
    {
        "rate_tracking": "harness.tasks.rate.task:TASK",
        "position_tracking": "harness.tasks.position.task:TASK",
        "delivery": "harness.tasks.delivery.task:TASK",
        "gymnasium": "harness.tasks.gymnasium.task:TASK",
    },
)
DEFAULT_TASK = "rate_tracking"
