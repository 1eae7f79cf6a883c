"""Validate the files that a scenario's controllers name, without flying or compiling."""

from harness.scenario.common import Scenario
from harness.tasks import TASKS


def check_controllers(scenario: Scenario) -> None:
    """Raise `InputError` for a tune, policy or algorithm that `run` would refuse."""
    # Each import is made only if it is needed, since `check` should feel instant.
    for name, spec in scenario.controllers.items():
        if spec.train is not None:
            from harness.jobs.trainers import require_libraries, trainer_for

            trainer_for(scenario.task, spec.train)
            if scenario.task == "gymnasium":  # whose check needs an extra, so ask for both at once
                require_libraries(scenario.task)
        elif spec.kind in ("betaflight", "policy"):
            TASKS[scenario.task].design(scenario, name)
    TASKS[scenario.task].check(scenario)
