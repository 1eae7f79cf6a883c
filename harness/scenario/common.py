"""What the scenarios of all tasks have in common: controllers, episodes and gates."""

from collections.abc import Collection, Iterator
from functools import reduce
from typing import Annotated, ClassVar, Literal, TypeVar

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from harness.core.arrays import Floats
from harness.core.errors import suggest
from harness.core.metrics import Catalogue, Metric
from harness.scenario.controllers import AnyKind
from harness.scenario.fields import KeyProblem, Section, Within, children
from harness.scenario.files import FileKey, NamedFile
from harness.tasks import TASKS

FORMAT = 2
MAX_EPISODES = 1_000_000
MAX_FLIGHTS = 5_000_000  # episodes times controllers, whose metrics are all held in memory
MAX_NAME = 200  # characters
MIN_GATED_EPISODES = 32  # with fewer, the interval of a heavy-tailed mean is unreliable
MIN_P95_EPISODES = 72  # the least n for which 0.95ⁿ is under 2.5 %


def _readable(version: int) -> int:
    if not 1 <= version <= FORMAT:
        raise ValueError(
            f"this release reads formats 1 to {FORMAT}, not {version}; upgrade quad-harness"
        )
    return FORMAT  # `scenario.migrate` has rewritten whatever meant something else


AnyScenario = TypeVar("AnyScenario", bound="Scenario")
Format = Annotated[int, AfterValidator(_readable)]


class Gate(Section):
    """A limit on one metric of one controller."""

    controller: str
    """A name under `controllers`."""
    metric: Annotated[str, AfterValidator(str.lower)]
    """What is limited."""
    max: float | None = None
    """The upper limit. Give this or `min`."""
    min: float | None = None
    """The lower limit."""
    relative_to: str | None = None
    """Limit the ratio to this other controller's value."""
    always_allow: Annotated[float | None, Field(gt=0)] = None
    """With `relative_to`: a value that is allowed even where the ratio would ask for better."""
    stat: Literal["mean", "p95", "worst"] = "mean"
    """How the episodes are summed up."""

    def allows(self, value: float) -> bool:
        """Whether a value is inside the limit. NaN never is."""
        return (self.max is None or value <= self.max) and (self.min is None or value >= self.min)

    def divisor(self, baseline: Floats) -> Floats:
        """What each episode's value is a ratio to, given those of `relative_to`.

        Where the baseline has no value, `always_allow` alone is allowed, which asks the most.
        """
        if self.always_allow is None:
            return baseline
        if self.max is not None:
            return np.fmax(baseline, self.always_allow / self.max)
        assert self.min is not None
        return np.fmin(baseline, self.always_allow / self.min)

    @model_validator(mode="after")
    def _one_limit(self) -> "Gate":
        if (self.max is None) == (self.min is None):
            raise ValueError("a gate has either `max` or `min`; write two gates for both")
        if self.relative_to == self.controller:
            raise KeyProblem(("relative_to",), "a controller cannot be its own baseline")
        if self.always_allow and (self.relative_to is None or (self.max or self.min or 0) <= 0):
            raise KeyProblem(("always_allow",), "this needs `relative_to`, and a ratio above 0")
        return self


class Scenario(Section):
    """The keys that every task has."""

    extra_kinds: ClassVar[tuple[str, ...]] = ()  # of controller, besides those that fly any task
    file_keys: ClassVar[tuple[FileKey, ...]] = ()  # the task's own keys that name files
    inferred_keys: ClassVar[tuple[str, ...]] = ()  # dotted paths that `inferring` can fill in

    format: Format = FORMAT
    """The version of this file format."""
    name: str = Field(min_length=1, max_length=MAX_NAME)
    """Names the run and its folder. Default: the file's name."""
    description: str = ""
    """Free text."""
    task: str
    """What is flown. Each task adds keys of its own, listed under its name."""
    episodes: Annotated[int, Within(1, MAX_EPISODES)] = 128
    """How many are flown. Gates need 1, or at least 32."""
    seed: Annotated[int, Within(0, 2**53)] = 0
    """With an episode's index, it decides everything that is drawn."""
    first_episode: Annotated[int, Within(0, 2**53)] = 0
    """The index of the first episode; with `episodes: 1`, it flies one episode again."""
    controllers: dict[str, AnyKind] = Field(min_length=1, max_length=32)
    """What flies, by name."""
    gates: list[Gate]
    """What must hold. `gates: []` runs without a verdict."""

    def own_metrics(self) -> tuple[Metric, ...]:
        """The metrics that this scenario defines, beside those of its task."""
        return ()

    def catalogue(self) -> Catalogue:
        """Every metric that its gates may use."""
        return TASKS[self.task].catalogue(self.own_metrics())

    def outside_model(self) -> tuple[tuple[str, ...], str] | None:
        """The key, and the reason, if the simulator's model does not hold for what is asked."""
        return None

    def inferring(self: AnyScenario, keys: Collection[str]) -> AnyScenario:
        """A copy in which these of the `inferred_keys` count as unwritten, and are filled in."""
        return self

    def left_open(self) -> set[str]:
        """Those of the `inferred_keys` that the user did not write."""

        def is_written(path: str) -> bool:
            *parents, key = path.split(".")
            return key in reduce(getattr, parents, self).model_fields_set

        return {path for path in self.inferred_keys if not is_written(path)}

    def outdated_by(self, paths: Collection[str]) -> set[str]:
        """Keys whose values follow from these dotted paths, and so cannot outlast a change."""
        return set()

    def named_files(self) -> Iterator[NamedFile]:
        """Every file that a flight of this scenario reads."""
        holders = {("controllers", name): spec for name, spec in self.controllers.items()}
        for at, holder in ({(): self} | holders).items():
            for key in holder.file_keys:
                value: object = holder
                for part in key.at:
                    value = children(value).get(part)
                if isinstance(value, str):
                    yield NamedFile((*at, *key.at), key, value)

    @model_validator(mode="before")
    @classmethod
    def _gates_are_stated(cls, data: object) -> object:
        if isinstance(data, dict) and data.get("gates") is None:
            misspelt = any(key not in cls.model_fields for key in data)
            if not misspelt:
                raise KeyProblem(("gates",), "list the gates, or write `gates: []` to run ungated")
        return data

    @model_validator(mode="after")
    def _references_hold(self) -> "Scenario":
        if self.episodes * len(self.controllers) > MAX_FLIGHTS:
            message = f"over the limit of {MAX_FLIGHTS:,} episodes for all controllers together"
            raise KeyProblem(("episodes",), message)
        for name, controller in self.controllers.items():
            if not 1 <= len(name) <= MAX_NAME:
                raise KeyProblem(("controllers",), f"a name has 1 to {MAX_NAME} characters")
            if not controller.any_task and controller.kind not in self.extra_kinds:
                raise KeyProblem(
                    ("controllers", name, controller.kind), f"this cannot fly the {self.task} task"
                )
            controller.check(self, ("controllers", name))
        metrics = self.catalogue()
        for index, gate in enumerate(self.gates):
            for key, valid in (
                ("controller", self.controllers),
                ("relative_to", self.controllers),
                ("metric", metrics),
            ):
                if (word := getattr(gate, key)) is not None and word not in valid:
                    message = f"unknown name '{word}'; {suggest(word, valid)}"
                    raise KeyProblem(("gates", index, key), message)
            if gate.always_allow and metrics[gate.metric].kind == "outcome":
                message = "this applies to each episode, so not to a percentage of episodes"
                raise KeyProblem(("gates", index, "always_allow"), message)
            if gate.stat == "p95" and 1 < self.episodes < MIN_P95_EPISODES:
                message = f"bounding a 95th percentile takes at least {MIN_P95_EPISODES} episodes"
                raise KeyProblem(("gates", index, "stat"), message)
        if self.gates and 1 < self.episodes < MIN_GATED_EPISODES:
            raise KeyProblem(
                ("episodes",),
                f"gates need at least {MIN_GATED_EPISODES} episodes for a reliable interval (or 1, "
                f"judged by its value), but there are {self.episodes}",
            )
        return self
