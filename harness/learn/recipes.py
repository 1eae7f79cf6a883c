"""The settings of each algorithm, which a task's recipes extend. This does not import torch."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, SerializeAsAny, model_validator

from harness.scenario.fields import KeyProblem, Section
from harness.scenario.training import Recipe, Share, StepCount

Target = Literal["motors", "body", "both"]
GateKind = Literal["linear", "mlp"]
EnvCount = Annotated[int, Field(ge=1, le=4096)]
_Gain = Annotated[float, Field(ge=0, le=100)]


class Adversaries(Section):
    """Their strength runs from 0 to 1; the task says what 1 means in its own units."""

    count: Annotated[int, Field(ge=1, le=16)]
    """The size of the ensemble."""
    target: Target
    """What they push."""
    max_strength: Share = 1.0
    """The most that the strength may be."""


class AnnealedAdversaries(Adversaries):
    """Their strength rises steadily through the training."""

    min_strength: Share = 0.1
    """The least that the strength may be, and its first value."""

    @model_validator(mode="after")
    def _ordered(self) -> "AnnealedAdversaries":
        if self.min_strength > self.max_strength:
            raise ValueError(
                f"min_strength ({self.min_strength}) is over max_strength ({self.max_strength})"
            )
        return self


class PidAdversaries(AnnealedAdversaries):
    """A PID sets their strength from the controller's return."""

    return_share: Annotated[float, Field(gt=0, lt=1)]
    """ξ: the share of the best possible return that the adversaries should leave."""
    kp: _Gain = 0.5
    """The proportional gain of the PID on strength."""
    ki: _Gain = 0.2
    """Its integral gain."""
    kd: _Gain = 0.1
    """Its derivative gain."""


@dataclass(frozen=True)
class Method:
    """How the controller and its adversaries are trained against each other."""

    adversaries: type[Adversaries] | None
    # mirror: each player has its own environment, against the other as it was one update ago.
    # alternate: the controller learns, and then the adversaries learn against the result.
    # shared: both learn from the same rollout.
    # curriculum: as alternate, but one adversary at a time, with a strength that rises from zero.
    scheme: Literal["mirror", "alternate", "shared", "curriculum"] = "mirror"
    only_target: Target | None = None  # the method has one adversary, which pushes this
    blend: bool = False  # the push replaces a share of the action, rather than adding to it
    randomise: bool | None = None  # whether it trains on the scenario's ranges; None: task's choice

    def default_adversaries(self, tuned: PidAdversaries) -> Adversaries | None:
        """Those of a task's settings for RAEARL that apply to this method."""
        if self.adversaries is None:
            return None
        if self.only_target is not None:
            return self.adversaries(count=1, target=self.only_target)
        return self.adversaries(**tuned.model_dump(include=set(self.adversaries.model_fields)))


METHODS = {  # RAEARL (Zhai et al. 2022), its rivals and its ablations, all by PPO
    "raearl": Method(PidAdversaries),
    "ppo": Method(None, randomise=False),
    "domain_randomisation": Method(None, randomise=True),
    "rarl": Method(Adversaries, "alternate", only_target="body"),
    "nr_mdp": Method(Adversaries, "shared", only_target="motors", blend=True),
    "annealing": Method(AnnealedAdversaries),
    "no_mirror": Method(PidAdversaries, "shared"),
    "fixed_strength": Method(Adversaries),
}
OFF_POLICY = ("ddpg", "td3", "sac")
DUAL = ("dual", *(f"dual_{name}" for name in OFF_POLICY))


class ReinforcementRecipe(Recipe):
    """For `adversarial.reinforce`: one of `METHODS`, `OFF_POLICY` or `DUAL`."""

    envs: EnvCount
    """Episodes that are flown side by side."""
    adversary: SerializeAsAny[Adversaries] | None = None

    @property
    def method(self) -> Method:
        return METHODS.get(self.algorithm, Method(Adversaries, "curriculum"))

    @property
    def update_rule(self) -> str:
        """`ppo`, or one of `OFF_POLICY`."""
        name = self.algorithm.removeprefix("dual_")
        return name if name in OFF_POLICY else "ppo"

    @model_validator(mode="after")
    def _blends_the_action(self) -> "ReinforcementRecipe":
        if self.method.blend and self.adversary and self.adversary.target != "motors":
            problem = f"{self.algorithm} acts on the action, so its target must be motors"
            raise KeyProblem(("adversary", "target"), problem)
        return self


class DualStages(Section):
    """The dual policy's detector and gate."""

    window: Annotated[int, Field(ge=2, le=128)] = 16
    """Ticks to which each of the detector's layers attends."""
    gate: GateKind = "linear"
    """The network from the detector's outputs to the blend."""
    logged_steps: Annotated[int, Field(ge=1, le=20_000_000)]
    """Steps that are recorded for the detector to learn from."""
    detector_updates: Annotated[int, Field(ge=0, le=10**7)]
    """Gradient steps of the detector."""
    gate_generations: Annotated[int, Field(ge=0, le=10**4)]
    """Generations of the evolution strategy that tunes the gate."""


class DualRecipe(ReinforcementRecipe):
    """A nominal policy, a robust one, and the detector and gate that blend them."""

    adversary: Adversaries
    dual: DualStages


class MaddpgRecipe(Recipe):
    """MADDPG, with or without imitation of an expert."""

    warm_start_steps: StepCount
    """Steps of imitation before MADDPG."""
    advice_weight: _Gain
    """How much the imitation loss counts during MADDPG."""
