"""What a task asks of a controller, and what every kind of controller offers to a rig.

A `ControllerSpec` is loaded, for a task's `Interface`, into a `LoadedController`. That starts one
`Controller` for each batch of episodes.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import numpy as np

from harness.controllers.rows import keeps_rows_apart
from harness.core.arrays import Floats32, Ints
from harness.core.errors import InputError
from harness.tasks import TASKS

if TYPE_CHECKING:
    from threading import Event

    from numpy.random import Generator

    from firmware_bridge.policy.envelope import Envelope
    from firmware_bridge.policy.file import PolicyFile
    from harness.core.flights import Flights
    from harness.core.inputs import RateInputs
    from harness.scenario.common import Scenario
    from harness.scenario.draw import Episodes

DEFAULT_LOOP_HZ = 1000.0
SLOWEST_LOOP_HZ = 50


class Observed(Protocol):
    """A controller's inputs by name, a row an aircraft. A dictionary will do."""

    def __getitem__(self, name: str, /) -> Floats32: ...


class Controller(ABC):
    """Flies a batch of aircraft, each by itself."""

    state: Floats32 | None = None  # what it remembers, [N, ...], if that can be seen
    adapts_s = 0.0  # of calm flight that it needs to find its gains, before margins are measured

    def __init__(self, loop_hz: float) -> None:
        self.loop_hz = loop_hz
        self.extras: dict[str, Floats32] = {}  # further outputs of the last step, kept in traces

    @abstractmethod
    def reset(self, observed: Observed) -> None:
        """Start as many aircraft as `observed` has rows."""

    @abstractmethod
    def step(self, observed: Observed, rows: Ints | None = None) -> Floats32:
        """The commands, which the next step may overwrite. With `rows`, only those aircraft fly."""


class RateController(Protocol):
    """All that the rate task's loop needs, which steps every row with all of its inputs."""

    loop_hz: float

    @property
    def extras(self) -> Mapping[str, Floats32]: ...

    def reset(self, inputs: RateInputs, /) -> None: ...

    def step(self, inputs: RateInputs, /) -> Floats32: ...


@dataclass(frozen=True, kw_only=True)
class Interface:
    """What a task gives its controllers in one scenario, and what it takes from them.

    It is sent to other processes, so its functions must be picklable: no lambdas.
    """

    task: str
    inputs: Mapping[str, int]  # widths by name, in the order of a C function's arguments
    optional_inputs: Mapping[str, int] = field(default_factory=dict)  # given to those that ask
    output: str
    output_width: int
    # Plausible inputs for so many aircraft, on which controllers are checked. Default: noise.
    sample: Callable[[Generator, int], dict[str, Floats32]] | None = None
    loop_hz: float | None = None  # the scenario's, if it states one
    # What sets `loop_hz`, if no controller may have another; None if the task has no clock.
    stepped_by: str | None = ""
    yaw_reversed: bool | None = None  # the aircraft's propellers, if motors are commanded
    yaw_inputs: tuple[str, ...] = ()  # those whose third column is negated for other propellers
    # The task's own controllers by name, each made from its loop rate.
    scripted: Mapping[str, Callable[[float], Controller]] = field(default_factory=dict)
    aircraft: Callable[[], Envelope] = dict  # the figures by which a policy states its own
    warnings: tuple[str, ...] = ()  # for the facts of every controller

    def rate_of(self, what: object, own_hz: float | None, stated_hz: float | None) -> float | None:
        """The rate of something that was made for `own_hz`, if anything says what it is.

        Its filters count in ticks, so at any other rate it is another controller.
        """
        if self.stepped_by is None:
            return own_hz or self.loop_hz
        if self.stepped_by:
            if _differ(own_hz, self.loop_hz):
                raise InputError(
                    f"{what} runs at {own_hz:g} Hz, but {self.stepped_by} steps at "
                    f"{self.loop_hz:g} Hz"
                )
            return self.loop_hz
        if _differ(own_hz, stated_hz):
            raise InputError(f"{what} was made for {own_hz:g} Hz, not {stated_hz:g}")
        if not stated_hz and _differ(own_hz, self.loop_hz):
            raise InputError(
                f"{what} was made for {own_hz:g} Hz, so it cannot fly at the scenario's "
                f"`loop_hz` of {self.loop_hz:g}; to fly it at its own rate beside the others, give "
                f"this controller `loop_hz: {own_hz:g}`"
            )
        if own_hz and own_hz < SLOWEST_LOOP_HZ:
            raise InputError(f"{what}: {own_hz:g} Hz is under the limit of {SLOWEST_LOOP_HZ}")
        return own_hz or stated_hz or self.loop_hz


def _differ(hz: float | None, other_hz: float | None) -> bool:
    return hz is not None and other_hz is not None and abs(hz / other_hz - 1) > 1e-3


class LoadedController(ABC):
    """A controller whose files have been read and checked."""

    name = ""  # in its scenario
    advice = ""  # on what makes one of this kind mix up the aircraft of a batch
    policy: PolicyFile | None = None  # the network, which a companion computer can run instead

    def __init__(self, interface: Interface, loop_hz: float) -> None:
        self.interface, self.loop_hz = interface, loop_hz
        self.facts: dict[str, object] = {}  # for the record
        self.warnings: list[str] = []
        self.inputs = tuple(interface.inputs)  # the names of those that it takes

    @abstractmethod
    def start(self, episodes: Episodes | None = None) -> Controller:
        """A new controller, for these episodes if it is to fly any. It shares nothing."""

    def fly(self, episodes: Episodes, traced: bool = False, stop: Event | None = None) -> Flights:
        """Fly one batch on the task's own plant."""
        task = TASKS[self.interface.task]
        return task.fly(episodes, self.start(episodes), traced=traced, stop=stop)

    def play(self, recorded: Mapping[str, Floats32]) -> dict[str, Floats32]:
        """One aircraft's output and extra signals [T, width] for inputs [T, width], open loop."""
        return played(self.start(), recorded, self.interface.output)

    def examine(self, episodes: Episodes, *, quick: bool = False) -> Flights | None:
        """Fly the task's further trials, if the scenario asks for any."""
        return TASKS[self.interface.task].examine(episodes, self.start, quick=quick)

    def check_on_loading(self) -> None:
        """Refuse one whose aircraft are not flown each by itself."""
        if self.interface.inputs and not keeps_rows_apart(self.start, self.interface):
            raise InputError(self.rows_mixed())

    def rows_mixed(self) -> str:
        return (
            f"an aircraft's {self.interface.output} must depend only on its own inputs and state, "
            f"but this controller gives another answer for one that is flown alone. {self.advice}"
        )

    def is_mirrored(self, yaw_reversed: bool) -> bool:
        """Whether one that was made for these propellers must fly with its yaw inputs negated."""
        if self.interface.yaw_reversed in (None, yaw_reversed):
            return False
        if not self.interface.yaw_inputs:
            made_for, has = ("out", "in") if yaw_reversed else ("in", "out")
            raise InputError(
                f"it is for props {made_for}, and would spin this aircraft, which has props {has}; "
                "correct `airframe.yaw_reversed`, or fly it as the outer loop of a `cascade`"
            )
        why = (
            "props in, and the controller is for props out"
            if yaw_reversed
            else "props out, and the controller is for props in, as every newly trained policy is"
        )
        self.warnings.append(
            f"This aircraft has {why}. It flew with its yaw setpoint and yaw gyro negated, which "
            "`harness export --scenario` builds into a policy for this aircraft."
        )
        return True


def played(
    controller: Controller, recorded: Mapping[str, Floats32], output: str
) -> dict[str, Floats32]:
    results: dict[str, Floats32] = {}
    ticks = len(next(iter(recorded.values())))
    controller.reset({name: values[:1] for name, values in recorded.items()})
    for tick in range(ticks):
        command = controller.step({name: all[tick : tick + 1] for name, all in recorded.items()})
        for name, values in {output: command, **controller.extras}.items():
            if tick == 0:
                results[name] = np.empty((ticks, values.shape[1]), np.float32)
            results[name][tick] = values[0]
    return results


def load_controller(scenario: Scenario, name: str) -> LoadedController:
    """Read and check one of a scenario's controllers. This runs none of the user's code."""
    spec, interface = scenario.controllers[name], TASKS[scenario.task].interface(scenario)
    try:
        loaded = spec.load(interface)
        loaded.name = name
        loaded.check_on_loading()
    except InputError as error:
        raise InputError(f"controllers.{name}: {error}") from None
    loaded.facts = {"kind": spec.kind, **loaded.facts, "loop_hz": loaded.loop_hz}
    if warnings := [*loaded.warnings, *interface.warnings]:
        loaded.facts["warnings"] = warnings
    return loaded
