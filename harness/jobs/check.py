"""Validate the files that a scenario's controllers name, without flying or compiling."""

from harness.controllers.base import load_controller
from harness.controllers.train import TrainSpec
from harness.rigs.trace_metrics import users_functions
from harness.scenario.common import Scenario
from harness.scenario.training import Recipe, recipe_for
from harness.tasks import TASKS


def check_controllers(scenario: Scenario) -> None:
    """Raise `InputError` for a tune, policy, algorithm or metric that `run` would refuse."""
    for name, spec in scenario.controllers.items():
        if isinstance(spec, TrainSpec):
            recipe = recipe_for(scenario, spec.train)
            if recipe.extras != Recipe.extras:  # the task's check needs one, so ask for all at once
                recipe.require_libraries()
        elif spec.loads:
            load_controller(scenario, name)
    TASKS[scenario.task].check(scenario)
    users_functions(scenario)
