"""The schema of a Gymnasium environment as a task, such as Zhai et al.'s MuJoCo benchmark."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from harness.scenario.common import Scenario
from harness.scenario.fields import (
    KeyProblem,
    Needs,
    Number,
    Numbers,
    Section,
    Several,
    Uniform,
    Within,
    bounds,
)

MAX_STEPS = 100_000
Factor = Within(0.01, 100)


class Grid(Section):
    """Evenly spaced mass factors. Episodes take every combination in turn."""

    low: Annotated[float, Factor] = 0.1
    high: Annotated[float, Factor] = 1.9
    count: Annotated[int, Within(2, 100)] = 10

    @model_validator(mode="after")
    def _rises(self) -> "Grid":
        if self.low >= self.high:
            raise KeyProblem(("high",), "must be above `low`")
        return self

    @property
    def factors(self) -> list[float]:
        spacing = (self.high - self.low) / (self.count - 1)
        return [self.low + spacing * index for index in range(self.count)]

    def cell(self, episode: int) -> tuple[int, int]:
        """Which factor each of the two bodies has in an episode."""
        return divmod(episode % self.count**2, self.count)


class MassError(Section):
    """Errors in the mass of two bodies of a MuJoCo model. Their inertia scales with it."""

    bodies: Annotated[tuple[str, str], Needs("factor", "grid", off=1)]
    factor: Annotated[float | Uniform | Several, Numbers(2, or_one=True), Factor] = (1.0, 1.0)
    """Multiplies each body's mass, on top of any grid. One range is drawn for each body."""
    grid: Grid | None = None

    @model_validator(mode="after")
    def _distinct(self) -> "MassError":
        if self.bodies[0] == self.bodies[1]:
            raise KeyProblem(("bodies",), "name two different bodies")
        return self


class EnvironmentNoise(Section):
    action_pct: Annotated[Number, Within(0, 100)] = 0.0
    """The share of each action that is replaced by a uniform draw from the action space."""
    observation: Annotated[Number, Within(0, 1000)] = 0.0
    """Standard deviation of white noise on every observation, in that observation's unit."""
    force_n: Annotated[Number, Within(0, 100_000)] = 0.0
    """Each step, each of `pushed_bodies` gets a uniform force of ± this along x and z."""


class Adversary(Section):
    """What an adversary can do at full strength, in training."""

    force_n: Annotated[float, Within(0, 100_000)] = 5.0
    """Along x and z, on each of `pushed_bodies`."""
    action_pct: Annotated[float, Within(0, 100)] = 10.0
    """Its share of the action."""


class Success(Section):
    """An episode succeeds if it meets all that is given here."""

    steps: Annotated[int | None, Within(1, MAX_STEPS)] = None
    """It survives this many steps."""
    episode_return: float | None = None
    """It earns at least this."""


class GymnasiumScenario(Scenario):
    """An environment with continuous observations and actions."""

    task: Literal["gymnasium"] = "gymnasium"
    # Gymnasium's `module:Name` form would let a scenario file run code.
    env: str = Field(pattern=r"^[\w./-]+$")
    """An id in Gymnasium's registry, such as `Hopper-v5`."""
    max_steps: Annotated[int, Within(1, MAX_STEPS)] = 1000
    """An episode is cut off after this many steps."""
    success: Success = Field(default_factory=Success)
    mass: MassError | None = None
    noise: EnvironmentNoise = Field(default_factory=EnvironmentNoise)
    pushed_bodies: list[str] = Field(default_factory=list, max_length=32)
    """The bodies on which `noise.force_n` and an adversary push."""
    adversary: Adversary = Field(default_factory=Adversary)
    best_reward: Annotated[float, Within(1e-6, 1e9)] = 1.0
    """What a good step earns. Training scales rewards by it, and RAEARL aims at a share of it."""

    @model_validator(mode="after")
    def _possible(self) -> "GymnasiumScenario":
        if (self.success.steps or 0) > self.max_steps:
            raise KeyProblem(("success", "steps"), f"episodes end after {self.max_steps} steps")
        if bounds(self.noise.force_n)[1] > 0 and not self.pushed_bodies:
            raise KeyProblem(("noise", "force_n"), "name the bodies in `pushed_bodies`")
        for index, gate in enumerate(self.gates):
            if gate.metric == "success_pct" and self.success == Success():
                raise KeyProblem(("gates", index, "metric"), "state the thresholds in `success`")
        for name, controller in self.controllers.items():
            if controller.loop_hz is not None:
                raise KeyProblem(("controllers", name, "loop_hz"), "the environment sets the rate")
        cells = self.mass.grid.count**2 if self.mass and self.mass.grid else 1
        if self.episodes > 1 and self.episodes % cells:
            raise KeyProblem(
                ("episodes",), f"must be a multiple of the mass grid's {cells} cells, or else 1"
            )
        return self
