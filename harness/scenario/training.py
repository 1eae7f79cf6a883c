"""The recipe of a training run: `harness train`'s options, and `controllers.NAME.train`."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, field_validator

from harness.core.errors import suggest
from harness.core.shipped import Located
from harness.scenario.fields import Section

# Each algorithm's family. `jobs.trainers.TRAINERS` has one trainer for a family and a task.
ALGORITHMS = {
    "raearl": "adversarial",
    "ppo": "adversarial",
    "rarl": "adversarial",
    "nr_mdp": "adversarial",
    "domain_randomisation": "adversarial",
    "annealing": "adversarial",
    "no_mirror": "adversarial",
    "fixed_strength": "adversarial",
    "backprop": "backprop",  # the rate policy's warm start, alone
    "ddpg": "offpolicy",
    "td3": "offpolicy",
    "sac": "offpolicy",
    "dual": "dual",  # by PPO
    "dual_ddpg": "dual",
    "dual_td3": "dual",
    "dual_sac": "dual",
    "rmaddpg": "maddpg",
    "maddpg": "maddpg",
    "maddpg_recurrent_actor": "maddpg",
    "maddpg_recurrent_critic": "maddpg",
    "maddpg_no_randomisation": "maddpg",
}

_STEADY = ("count", "target", "max_strength")
_BY_PID = (*_STEADY, "min_strength", "return_share", "kp", "ki", "kd")
# The keys of `adversary` that each algorithm heeds. Those not listed have no adversary.
ADVERSARY_KEYS: dict[str, tuple[str, ...]] = {
    "raearl": _BY_PID,
    "no_mirror": _BY_PID,
    "annealing": (*_STEADY, "min_strength"),
    **dict.fromkeys(("fixed_strength", "rarl", "nr_mdp"), _STEADY),
    **dict.fromkeys(("dual", "dual_ddpg", "dual_td3", "dual_sac"), _STEADY),
}

Target = Literal["motors", "body", "both"]
Share = Annotated[float, Field(ge=0, le=1)]
_Filled = TypeVar("_Filled", bound="Recipe")


class Recipe(Section):
    """Settings whose defaults depend on the task, and are None until its trainer fills them."""

    def filled(self: _Filled, **defaults: Any) -> _Filled:
        unset = {key: value for key, value in defaults.items() if getattr(self, key) is None}
        return self.model_copy(update=unset)


class AdversarySettings(Recipe):
    """Strength runs from 0 to 1; the task says what 1 means in its own units."""

    count: Annotated[int, Field(ge=1, le=16)] | None = None
    target: Target | None = None
    min_strength: Share | None = None
    max_strength: Share | None = None
    return_share: Annotated[float, Field(gt=0, lt=1)] | None = None
    """ξ: the share of the best possible return that the adversaries should leave."""
    kp: Annotated[float, Field(ge=0, le=100)] | None = None
    ki: Annotated[float, Field(ge=0, le=100)] | None = None
    kd: Annotated[float, Field(ge=0, le=100)] | None = None


class DualSettings(Recipe):
    """The dual policy's own stages."""

    robust_steps: Annotated[int, Field(ge=0, le=10**11)] | None = None
    """Rate tracking: the robust policy's warm start, which goes on from the nominal policy."""
    window: Annotated[int, Field(ge=2, le=128)] | None = None
    gate: Literal["linear", "mlp"] | None = None
    logged_steps: Annotated[int, Field(ge=1, le=20_000_000)] | None = None
    detector_updates: Annotated[int, Field(ge=0, le=10**7)] | None = None
    gate_generations: Annotated[int, Field(ge=0, le=10**4)] | None = None


class TrainSettings(Recipe):
    algorithm: str = "raearl"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    steps: Annotated[int, Field(ge=0, le=10**11)] | None = None
    """Environment steps that the controller learns from, after any warm start."""
    warm_start_steps: Annotated[int, Field(ge=0, le=10**11)] | None = None
    start_from: Annotated[str, AfterValidator(Located)] | None = None
    """A shipped policy's name, or a policy folder."""
    envs: Annotated[int, Field(ge=1, le=4096)] | None = None
    learning_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    adversary: AdversarySettings = AdversarySettings()
    activity_ratio: Annotated[float, Field(ge=0.1, le=100)] | None = None
    """Rate tracking: motor activity to aim at, as a multiple of that of Betaflight's defaults."""
    plant_updates: Annotated[int, Field(ge=0, le=100)] | None = None
    """Rate tracking: updates by back-propagation through the plant after each one by PPO."""
    stress_share: Share | None = None
    """Delivery: the share of training episodes that get faults and other lags added."""
    advice_weight: Annotated[float, Field(ge=0, le=100)] | None = None
    """Delivery: how much the imitation loss still counts after the warm start."""
    device: Literal["cpu", "cuda"] | None = None
    """Rate tracking: where the warm start flies."""
    dual: DualSettings | None = None

    @field_validator("algorithm")
    @classmethod
    def _known(cls, name: str) -> str:
        name = name.lower().replace("-", "_")
        if name not in ALGORITHMS:
            raise ValueError(f"no algorithm '{name}'; {suggest(name, ALGORITHMS)}")
        return name
