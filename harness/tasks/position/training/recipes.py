"""The recipes that train a position policy, with their defaults. No torch is imported."""

from typing import TYPE_CHECKING, cast

from harness.learn.recipes import METHODS, PidAdversaries, ReinforcementRecipe
from harness.scenario.common import Scenario
from harness.scenario.fields import KeyProblem
from harness.scenario.training import Overrides, StepCount
from harness.tasks.position.scenario import PositionScenario

if TYPE_CHECKING:
    from harness.learn.policy_folder import TrainingResult
    from harness.learn.session import TrainingSession


class PositionRecipe(ReinforcementRecipe):
    """Back-propagation through the aircraft's model, and then RAEARL or one of its rivals."""

    baselines = {"geometric": {"scripted": "geometric"}}  # noqa: RUF012

    warm_start_steps: StepCount
    """Steps of back-propagation through the aircraft's model."""
    any_aircraft: bool = False
    """Train on quadcopters from 20 g to 3 kg, in place of the scenario's airframe."""

    def defaults_for(self, scenario: Scenario, *, fine_tuning: bool, on_rig: bool) -> Overrides:
        return {"warm_start_steps": 1_000_000} if fine_tuning else {}

    def check(self, scenario: Scenario, *, on_rig: bool) -> None:
        if cast(PositionScenario, scenario).airframe.yaw_reversed:
            raise KeyProblem(
                (), "a position policy is trained for props in, and this has props out"
            )

    def train(self, session: "TrainingSession") -> "TrainingResult":
        from harness.tasks.position.training.trainer import train

        return train(session, self)


_ENSEMBLE = PidAdversaries(count=2, target="both", return_share=0.5)
RECIPES = tuple(
    PositionRecipe(
        algorithm=name,
        steps=320_000,
        warm_start_steps=3_200_000,
        envs=256,
        learning_rate=3e-5,
        adversary=method.default_adversaries(_ENSEMBLE),
    )
    for name, method in METHODS.items()
    # Those that blend the action, or do without the scenario's ranges, are not offered here.
    if not method.blend and method.randomise is not False
)
