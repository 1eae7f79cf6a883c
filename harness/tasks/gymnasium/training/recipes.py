"""The recipes that train on a Gymnasium environment, with their defaults. No torch is imported."""

from typing import TYPE_CHECKING, Annotated, cast

from pydantic import Field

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
from harness.scenario.fields import Section
from harness.scenario.training import Overrides, Share
from harness.tasks.gymnasium.scenario import GymnasiumScenario

if TYPE_CHECKING:
    from harness.learn.policy_folder import TrainingResult
    from harness.learn.session import TrainingSession

PPO_ENVS, OFF_POLICY_ENVS, LEARNING_RATE = 32, 4, 1e-3


class PpoKeys(Section):
    horizon: Annotated[int, Field(ge=1, le=10_000)] = 64
    """Steps of each environment between updates."""
    epochs: Annotated[int, Field(ge=1, le=100)] = 8
    """Passes over a rollout."""
    minibatch: Annotated[int, Field(ge=1, le=10**6)] = 256
    """Steps in each gradient."""
    discount: Annotated[float, Field(ge=0, lt=1)] = 0.99
    """γ."""
    final_discount: Annotated[float, Field(ge=0, lt=1)] | None = None
    """If given, γ moves steadily to this."""
    gae_lambda: Share = 0.95
    """λ, of the advantage estimate."""
    exploration: Annotated[float, Field(gt=0, le=10)] = 0.6
    """The first standard deviation of actions, which span ±1."""


# What PPO and each method built on it use in the environments of the RAEARL paper.
_TUNED: dict[str, Overrides] = {
    "InvertedPendulum-v5": {"steps": 50_000},
    "InvertedDoublePendulum-v5": {"steps": 100_000},
    # With a short foresight throughout it lunges and falls, and with a long one it stands still.
    "Hopper-v5": {
        "steps": 500_000,
        "euler": True,
        "ppo": {"discount": 0.992, "final_discount": 0.999},
    },
    "HalfCheetah-v5": {
        "steps": 300_000,
        "ppo": {"exploration": 0.4, "discount": 0.98, "gae_lambda": 0.92},
    },
}
# With no PID to hold it back, the scenarios' full force can stop a controller from learning. Each
# of these was the best of several on seed 100, which the table does not use.
_MAX_STRENGTH = {
    ("InvertedPendulum-v5", "rarl"): 0.2,
    ("InvertedPendulum-v5", "annealing"): 0.2,  # 0.5 won there, but fails on most seeds
    ("InvertedDoublePendulum-v5", "rarl"): 0.2,
    ("InvertedDoublePendulum-v5", "annealing"): 0.4,
}


class GymnasiumRecipe(ReinforcementRecipe):
    """PPO with any adversaries, or an off-policy algorithm alone."""

    extras = "train,mujoco"

    ppo: PpoKeys | None = None
    euler: bool = False
    """Train with MuJoCo's Euler integrator, which is cheaper than a model's Runge–Kutta."""

    def defaults_for(self, scenario: Scenario, *, fine_tuning: bool, on_rig: bool) -> Overrides:
        scenario = cast(GymnasiumScenario, scenario)
        defaults = _TUNED.get(scenario.env, {}) if self.ppo else {}
        chooses = self.adversary is not None and self.method.only_target is None
        if chooses and not scenario.pushed_bodies:
            return {**defaults, "adversary": {"target": "motors"}}
        if strength := _MAX_STRENGTH.get((scenario.env, self.algorithm)):
            return {**defaults, "adversary": {"max_strength": strength}}
        return defaults

    def train(self, session: "TrainingSession") -> "TrainingResult":
        from harness.tasks.gymnasium.training.trainer import train_actor

        return train_actor(session, self)


class GymnasiumDualRecipe(DualRecipe, GymnasiumRecipe):
    def train(self, session: "TrainingSession") -> "TrainingResult":
        from harness.tasks.gymnasium.training.trainer import train_dual

        return train_dual(session, self)


_ENSEMBLE = PidAdversaries(count=3, target="body", return_share=0.7, kp=0.2, ki=0.3, kd=0.05)
RECIPES = (
    *(
        GymnasiumRecipe(
            algorithm=name,
            steps=1_000_000,
            envs=PPO_ENVS,
            learning_rate=LEARNING_RATE,
            adversary=method.default_adversaries(_ENSEMBLE),
            ppo=PpoKeys(),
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
            ppo=PpoKeys() if name == "dual" else None,
            dual=DualStages(logged_steps=100_000, detector_updates=600, gate_generations=4),
        )
        for name in DUAL
    ),
)
