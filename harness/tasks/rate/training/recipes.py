"""The recipes that train a rate policy, with their defaults. This does not import torch."""

from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import Field

from harness.core.shipped import Located
from harness.learn.recipes import (
    DUAL,
    METHODS,
    Adversaries,
    DualRecipe,
    DualStages,
    EnvCount,
    PidAdversaries,
    ReinforcementRecipe,
)
from harness.scenario.common import Scenario
from harness.scenario.draw import lookup
from harness.scenario.fields import KeyProblem
from harness.scenario.training import Overrides, Recipe, StepCount

if TYPE_CHECKING:
    from harness.learn.policy_folder import TrainingResult
    from harness.learn.session import TrainingSession

ENVS, WARM_START_STEPS = 384, 80_000_000
WARM_START_RATE, FINE_TUNING_RATE = 1e-2, 1.5e-3
FINE_TUNING_STEPS = 4_000_000
GENERAL, TWIN_STEPS, TWIN_RATE = "raearl_general", 22_000_000, 4e-3


def _is_twin(scenario: Scenario) -> bool:
    return lookup(scenario, "airframe.validated") is not None


class RateRecipe(Recipe):
    """What all have in common: back-propagation through the simulator."""

    baselines: ClassVar[Overrides] = {"betaflight": {"betaflight": "defaults"}}

    envs: EnvCount = ENVS
    """Episodes in one update by back-propagation."""
    activity_ratio: Annotated[float, Field(ge=0.1, le=100)] = 0.8
    """Motor activity to aim at, as a multiple of the reference. On a twin, 1 by default."""
    activity_per_s: Annotated[float, Field(ge=0, le=1000)] = 0
    """The reference. With 0, that of a twin's flown tune, or else of Betaflight's defaults."""
    adaptive: bool = False
    """A new policy estimates its aircraft in flight. One to start from stays as it is."""

    def references(self, scenario: Scenario) -> list[str]:
        """A twin's first tune, which is the one that flew."""
        tunes = [name for name, spec in scenario.controllers.items() if spec.kind == "betaflight"]
        return tunes[:1] if _is_twin(scenario) else []


class BackpropRecipe(RateRecipe):
    """The warm start alone. Another simulator may fly it, with the gradient of the built-in one."""

    uses_gpu = True
    rigs = ("gymfc", "airsim")

    def defaults_for(self, scenario: Scenario, *, fine_tuning: bool, on_rig: bool) -> Overrides:
        if on_rig:  # one aircraft's gradient is noisy
            return {"envs": 1, "steps": 50_000, "learning_rate": 1e-4}
        if _is_twin(scenario):  # on from the general policy, at the activity of the tune that flew
            general: Overrides = {"start_from": Located(GENERAL), "activity_ratio": 1}
            return {**general, "steps": TWIN_STEPS, "learning_rate": TWIN_RATE}
        return (
            {"steps": FINE_TUNING_STEPS, "learning_rate": FINE_TUNING_RATE} if fine_tuning else {}
        )

    def is_first_for(self, scenario: Scenario) -> bool:
        return _is_twin(scenario)  # which has the turbulence that adversaries stand for

    def check(self, scenario: Scenario, *, on_rig: bool) -> None:
        if on_rig and self.device == "cuda":
            problem = "--device cuda is for the built-in simulator, not another rig"
            raise KeyProblem(("device",), problem)
        if on_rig and self.envs > 1:
            problem = "this rig flies one aircraft at a time, so `envs` must be 1"
            raise KeyProblem(("envs",), problem)

    def train(self, session: "TrainingSession") -> "TrainingResult":
        from harness.tasks.rate.training.trainer import train_by_backprop

        return train_by_backprop(session, self)


class TwoPhaseRecipe(RateRecipe, ReinforcementRecipe):
    """A warm start, and then RAEARL or one of its rivals."""

    uses_gpu = True

    warm_start_steps: StepCount
    """Steps of back-propagation before reinforcement learning. With `start_from`, 0 by default."""
    plant_updates: Annotated[int, Field(ge=0, le=100)] = 4
    """Updates by back-propagation through the plant after each one by reinforcement learning."""

    @property
    def warm_start(self) -> BackpropRecipe:
        """The first phase, as a recipe of its own."""
        return BackpropRecipe(
            algorithm="backprop",
            steps=self.warm_start_steps,
            learning_rate=FINE_TUNING_RATE if self.start_from else WARM_START_RATE,
            **self.model_dump(
                include=set(RateRecipe.model_fields) - {"algorithm", "steps", "learning_rate"}
            ),
        )

    def defaults_for(self, scenario: Scenario, *, fine_tuning: bool, on_rig: bool) -> Overrides:
        return {"warm_start_steps": 0} if fine_tuning else {}

    def check(self, scenario: Scenario, *, on_rig: bool) -> None:
        if self.device == "cuda" and not self.warm_start_steps:
            raise KeyProblem(
                ("device",),
                "--device cuda is for the warm start, and this recipe has none; "
                "give warm_start_steps, or use --algorithm backprop",
            )

    def train(self, session: "TrainingSession") -> "TrainingResult":
        from harness.tasks.rate.training.trainer import train_in_two_phases

        return train_in_two_phases(session, self)


class RateDualStages(DualStages):
    robust_steps: StepCount
    """The robust policy's warm start, which goes on from the nominal policy."""


class RateDualRecipe(DualRecipe, TwoPhaseRecipe):
    """Each of the dual policy's two networks has both phases."""

    uses_gpu = False

    envs: EnvCount = 256
    dual: RateDualStages

    def check(self, scenario: Scenario, *, on_rig: bool) -> None:
        super().check(scenario, on_rig=on_rig)
        if self.adaptive:
            raise KeyProblem(("adaptive",), "the dual policy has no estimator")

    def train(self, session: "TrainingSession") -> "TrainingResult":
        from harness.tasks.rate.training.dual import train_dual

        return train_dual(session, self)


_ENSEMBLE = PidAdversaries(count=2, target="both", return_share=0.5)
RECIPES = (
    *(
        TwoPhaseRecipe(
            algorithm=name,
            warm_start_steps=WARM_START_STEPS,
            steps=1_500_000,
            learning_rate=1e-5,
            adversary=method.default_adversaries(_ENSEMBLE),
        )
        for name, method in METHODS.items()
    ),
    BackpropRecipe(algorithm="backprop", steps=WARM_START_STEPS, learning_rate=WARM_START_RATE),
    *(
        RateDualRecipe(
            algorithm=name,
            warm_start_steps=30_000_000,
            steps=400_000,
            learning_rate=1e-5,
            adversary=Adversaries(count=1, target="both"),
            dual=RateDualStages(
                robust_steps=12_000_000,
                logged_steps=1_200_000,
                detector_updates=1200,
                gate_generations=2,
            ),
        )
        for name in DUAL
    ),
)
