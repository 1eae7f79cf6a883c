"""The recipes that train on a Gymnasium environment, with their defaults. No torch is imported."""

from typing import TYPE_CHECKING, cast

from harness.learn.recipes import (
    DUAL,
    METHODS,
    OFF_POLICY,
    Adversaries,
    DualRecipe,
    DualStages,
    PidAdversaries,
    ReinforcementRecipe,
)
from harness.scenario.common import Scenario
from harness.scenario.training import Overrides
from harness.tasks.gymnasium.scenario import GymnasiumScenario

if TYPE_CHECKING:
    from harness.learn.policy_folder import TrainingResult
    from harness.learn.session import TrainingSession

PPO_ENVS, OFF_POLICY_ENVS, LEARNING_RATE = 16, 4, 1e-3


class GymnasiumRecipe(ReinforcementRecipe):
    """PPO with any adversaries, or an off-policy algorithm alone."""

    extras = "train,mujoco"

    def defaults_for(self, scenario: Scenario, *, fine_tuning: bool, on_rig: bool) -> Overrides:
        chooses = self.adversary is not None and self.method.only_target is None
        if chooses and not cast(GymnasiumScenario, scenario).pushed_bodies:
            return {"adversary": {"target": "motors"}}
        return {}

    def train(self, session: "TrainingSession") -> "TrainingResult":
        from harness.tasks.gymnasium.training.trainer import train_actor

        return train_actor(session, self)


class GymnasiumDualRecipe(DualRecipe, GymnasiumRecipe):
    def train(self, session: "TrainingSession") -> "TrainingResult":
        from harness.tasks.gymnasium.training.trainer import train_dual

        return train_dual(session, self)


# Survival keeps the PID's error small, and a short run updates each adversary only a few times.
_ENSEMBLE = PidAdversaries(count=3, target="body", return_share=0.9, kp=2.0, ki=1.0)
RECIPES = (
    *(
        GymnasiumRecipe(
            algorithm=name,
            steps=1_000_000,
            envs=PPO_ENVS,
            learning_rate=LEARNING_RATE,
            adversary=method.default_adversaries(_ENSEMBLE),
        )
        for name, method in METHODS.items()
    ),
    *(
        GymnasiumRecipe(
            algorithm=name, steps=100_000, envs=OFF_POLICY_ENVS, learning_rate=LEARNING_RATE
        )
        for name in OFF_POLICY
    ),
    *(
        GymnasiumDualRecipe(
            algorithm=name,
            steps=500_000 if name == "dual" else 50_000,
            envs=PPO_ENVS if name == "dual" else OFF_POLICY_ENVS,
            learning_rate=LEARNING_RATE,
            adversary=Adversaries(count=1, target="body"),
            dual=DualStages(logged_steps=100_000, detector_updates=600, gate_generations=4),
        )
        for name in DUAL
    ),
)
