"""What the scenarios of all tasks have in common: controllers, episodes and gates."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Annotated, ClassVar, Literal, TypeVar

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from harness.core.arrays import Floats
from harness.core.errors import suggest
from harness.core.flights import FINAL_MS
from harness.core.metrics import Catalogue, Metric
from harness.scenario.controllers import AnyKind
from harness.scenario.fields import KeyProblem, Section, Uniform, Within, children
from harness.scenario.files import FileKey, NamedFile, Reference
from harness.scenario.python_source import PythonKey
from harness.tasks import TASKS

FORMAT = 2
MAX_EPISODES = 1_000_000
MAX_FLIGHTS = 5_000_000  # episodes times controllers, whose metrics are all held in memory
MAX_NAME = 200  # characters
MIN_GATED_EPISODES = 32  # with fewer, the interval of a heavy-tailed mean is unreliable
MIN_P95_EPISODES = 72  # the least n for which 0.95ⁿ is under 2.5 %
TRACED_AT_ONCE = 32  # episodes that a task's loop must be able to trace together
METRIC_KEY = PythonKey()  # of each entry of `metrics`
RECOVERY = Metric(
    "recovery_s",
    "with `after`: until the error of every axis is inside `within_dps`, and stays there",
    absent=f"it was not seen to stay recovered for {FINAL_MS / 1000} s",
)


def _readable(version: int) -> int:
    if not 1 <= version <= FORMAT:
        raise ValueError(
            f"this release reads formats 1 to {FORMAT}, not {version}; upgrade quad-harness"
        )
    return FORMAT  # `scenario.migrate` has rewritten whatever meant something else


def _time_or_path(value: object) -> object:
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    if isinstance(value, bool) or (isinstance(value, int | float) and not 0 <= value < np.inf):
        raise ValueError("expected a time of 0 s or more, or the path of one")
    return value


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
    after: Annotated[float | str | None, BeforeValidator(_time_or_path)] = None
    """Measure only from this time on: seconds, or the path of a time, as `payload.release_s`."""
    for_s: Annotated[float | None, Field(gt=0)] = None
    """With `after`: the length of the window. Default: to the episode's end."""
    within_dps: Annotated[float | None, Field(gt=0)] = None
    """For `recovery_s`: the error that counts as recovered."""

    @property
    def measured(self) -> str:
        """The name of what it limits, as in "mae_dps after payload.release_s for 1 s"."""
        if self.after is None:
            return self.metric
        after = self.after.lower() if isinstance(self.after, str) else f"{self.after:.12g} s"
        length = f" for {self.for_s:.12g} s" if self.for_s else ""
        band = f" within {self.within_dps:.12g} deg/s" if self.within_dps else ""
        return f"{self.metric} after {after}{length}{band}"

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
        if self.for_s and self.after is None:
            raise KeyProblem(("for_s",), "this needs `after`, the start of the window")
        if self.metric == RECOVERY.name and not (self.within_dps and self.after is not None):
            raise KeyProblem(("metric",), "this needs `after` and `within_dps`")
        if self.within_dps and self.metric != RECOVERY.name:
            raise KeyProblem(("within_dps",), f"only `{RECOVERY.name}` has this key")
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
    metrics: dict[str, Reference] | None = Field(None, max_length=64)
    """Your own, by name: `file.py:function`, from one episode's signals to a number."""
    gates: list[Gate]
    """What must hold. `gates: []` runs without a verdict."""

    def own_metrics(self) -> tuple[Metric, ...]:
        """The metrics that this scenario defines, beside those of its task."""
        whole = {metric.name: metric for metric in (*TASKS[self.task].metrics, RECOVERY)}
        users = []
        for name in self.metrics or ():
            # Nothing but its gates says which way is better.
            sides = {gate.max is None for gate in self.gates if gate.metric == name}
            whole[name] = Metric(name, "your own", "higher" if sides == {True} else "lower")
            users.append(whole[name])
        windows = {}
        for gate in self.windowed_gates():
            metric, ended = whole[gate.metric], "the episode ended before the window did"
            absent = f"{metric.absent}, or {ended}" if metric.absent else ended
            windows[gate.measured] = replace(metric, name=gate.measured, absent=absent)
        return (*users, *windows.values())

    def windowed_gates(self) -> list[Gate]:
        """Those with `after`, whose metrics are measured only while the scenario has them."""
        return [gate for gate in self.gates if gate.after is not None]

    def reads_traces(self) -> bool:
        """Whether a metric needs every episode's whole trace."""
        return bool(self.metrics or self.windowed_gates())

    def traced_at_once(self) -> int:
        """How many episodes' traces a batch may hold."""
        return TRACED_AT_ONCE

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
        for name, reference in (self.metrics or {}).items():
            yield NamedFile(("metrics", name), METRIC_KEY, reference)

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
        self._check_own_metrics()
        metrics = self.catalogue()
        for index, gate in enumerate(self.gates):
            for key, word, valid in (
                ("controller", gate.controller, self.controllers),
                ("relative_to", gate.relative_to, self.controllers),
                ("metric", gate.measured, metrics),
            ):
                if word is not None and word not in valid:
                    message = f"unknown name '{word}'; {suggest(word, valid)}"
                    raise KeyProblem(("gates", index, key), message)
            if gate.always_allow and metrics[gate.measured].kind == "outcome":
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

    def _check_own_metrics(self) -> None:
        task = TASKS[self.task]
        if self.metrics and not task.gives_traces:
            raise KeyProblem(("metrics",), f"the {self.task} task gives no signals to measure")
        bare = self.model_copy(update={"metrics": None, "gates": []})
        for name in self.metrics or ():
            if not (name.isidentifier() and name == name.lower() and len(name) <= MAX_NAME):
                message = "a metric's name has lower-case letters, digits and underscores"
                raise KeyProblem(("metrics", name), message)
            if name in (*bare.catalogue(), RECOVERY.name):
                raise KeyProblem(("metrics", name), "the harness has a metric of this name")
        able = [*task.window_metrics, *(self.metrics or ())]
        for index, gate in enumerate(self.gates):
            if gate.after is not None and gate.metric not in able:
                listed = ", ".join([*task.window_metrics, "those under `metrics`"])
                message = f"'{gate.metric}' cannot be taken over a window; these can: {listed}"
                raise KeyProblem(("gates", index, "metric"), message)
            if isinstance(gate.after, str) and gate.after not in (times := dict(_times(self))):
                message = f"this scenario sets no time '{gate.after}'; {suggest(gate.after, times)}"
                raise KeyProblem(("gates", index, "after"), message)


def _times(value: object, prefix: str = "") -> Iterator[tuple[str, float | Uniform]]:
    """Every number or range in seconds, by dotted path."""
    for name, child in children(value).items():
        if isinstance(child, int | float | Uniform) and name.endswith("_s"):
            yield prefix + name, child
        elif prefix or name != "gates":
            yield from _times(child, f"{prefix}{name}.")
