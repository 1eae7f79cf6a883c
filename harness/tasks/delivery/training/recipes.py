"""The recipes that train a delivery policy, with their defaults. This does not import torch."""

from typing import TYPE_CHECKING, NamedTuple

from harness.learn.recipes import MaddpgRecipe
from harness.scenario.common import Scenario
from harness.scenario.fields import KeyProblem
from harness.scenario.training import Overrides, Share

if TYPE_CHECKING:
    from harness.learn.policy_folder import TrainingResult
    from harness.learn.session import TrainingSession


class Variant(NamedTuple):
    recurrent_actor: bool
    recurrent_critic: bool
    randomise: bool = True


VARIANTS = {  # with the paper's names
    "rmaddpg": Variant(True, True),  # RMRand
    "maddpg": Variant(False, False),  # MRand
    "maddpg_recurrent_actor": Variant(True, False),  # RARand
    "maddpg_recurrent_critic": Variant(False, True),  # RCRand
    "maddpg_no_randomisation": Variant(False, False, randomise=False),  # MADDPG
}


class DeliveryRecipe(MaddpgRecipe):
    """MADDPG, which may start from imitation of a guidance law that knows the true state."""

    stress_share: Share
    """The share of training episodes that get faults and other lags added."""

    def defaults_for(self, scenario: Scenario, *, fine_tuning: bool, on_rig: bool) -> Overrides:
        return {"learning_rate": 2e-4} if fine_tuning else {}

    def check(self, scenario: Scenario, *, on_rig: bool) -> None:
        if self.stress_share and not VARIANTS[self.algorithm].randomise:
            problem = f"{self.algorithm} stresses no episode; leave out `stress_share`"
            raise KeyProblem(("stress_share",), problem)

    def train(self, session: "TrainingSession") -> "TrainingResult":
        from harness.tasks.delivery.training.trainer import train_team

        return train_team(session, self)


RECIPES = tuple(
    DeliveryRecipe(
        algorithm=name,
        warm_start_steps=0,
        steps=4_000_000,
        learning_rate=2e-3,
        stress_share=0.3 if variant.randomise else 0.0,
        advice_weight=0.0,
    )
    for name, variant in VARIANTS.items()
)
