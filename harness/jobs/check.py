"""Validate the files that a scenario's controllers name, without flying or compiling."""

from harness.scenario.common import Scenario
from harness.scenario.training import Recipe, recipe_for
from harness.tasks import TASKS


def check_controllers(scenario: Scenario) -> None:
    """Raise `InputError` for a tune, policy or algorithm that `run` would refuse."""
    # Each import is made only if it is needed, since `check` should feel instant.
    for name, spec in scenario.controllers.items():
        if spec.train is not None:
            recipe = recipe_for(scenario, spec.train)
            if recipe.extras != Recipe.extras:  # the task's check needs one, so ask for all at once
                recipe.require_libraries()
        elif spec.kind in ("betaflight", "policy"):
            TASKS[scenario.task].design(scenario, name)
    TASKS[scenario.task].check(scenario)
