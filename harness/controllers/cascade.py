"""The kind `cascade`: an outer loop that gives body rates and a throttle to a rate controller."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np

from harness.controllers.base import (
    Controller,
    Interface,
    LoadedController,
    Observed,
    RateController,
)
from harness.controllers.betaflight.kind import AcroInterface
from harness.core.arrays import Floats32, Ints
from harness.core.errors import InputError
from harness.core.inputs import SENSOR_WIDTHS, RateInputs
from harness.core.rates import STICK_US
from harness.scenario.controllers import KINDS, ControllerSpec, InnerKind
from harness.scenario.fields import KeyProblem, Section
from harness.scenario.files import FileKey

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    from harness.scenario.common import Scenario
    from harness.scenario.draw import Episodes

SETPOINT = "rates_and_throttle"  # roll, pitch and yaw in deg/s, and then 0 to 1
_STAGES = ("outer", "inner")


@dataclass(frozen=True, kw_only=True)
class CascadeInterface(Interface):
    """The interface of a task whose controllers may also be two, one inside the other."""

    outer: Interface  # whose output is `SETPOINT`
    inner: AcroInterface


class Stages(Section):
    outer: InnerKind
    """A controller whose output is `rates_and_throttle`."""
    inner: InnerKind
    """Any controller of the rate task."""


def _keys_of_stages() -> Iterator[FileKey]:
    """The file keys of every other kind, at their places in a cascade."""
    for stage in _STAGES:
        kinds = [KINDS[kind] for kind in KINDS.own if kind != "cascade"]
        for key in (key for kind in kinds for key in kind.file_keys):
            moved = copy(key)
            moved.at = ("cascade", stage, *key.at)
            yield moved


class CascadeSpec(ControllerSpec):
    kind = "cascade"
    file_keys = tuple(_keys_of_stages())
    any_task = False

    cascade: Stages
    """A position loop over a rate loop, each written like any other controller."""

    def check(self, scenario: Scenario, at: tuple[str, ...]) -> None:
        for stage, spec in self.cascade:
            own = ("scripted",) if stage == "outer" else ("betaflight", "firmware")
            if not spec.loads or not (spec.any_task or spec.kind in own):
                message = f"this cannot be the {stage} loop of a cascade"
                raise KeyProblem((*at, self.kind, stage, spec.kind), message)
            spec.check(scenario, (*at, self.kind, stage))

    def tunable(self) -> dict[str, tuple[float, float]]:
        return {
            f"cascade.{stage}.{path}": ends
            for stage, spec in self.cascade
            for path, ends in spec.tunable().items()
        }

    def load(self, interface: Interface) -> LoadedController:
        assert isinstance(interface, CascadeInterface)
        outer = self.cascade.outer.load(interface.outer)
        loop_hz = self.loop_hz or interface.loop_hz
        inner = self.cascade.inner.load(replace(interface.inner, loop_hz=loop_hz))
        if outer.loop_hz > inner.loop_hz:
            raise InputError(
                f"the outer loop, at {outer.loop_hz:g} Hz, is faster than the inner, at "
                f"{inner.loop_hz:g} Hz; give it a lower `loop_hz`"
            )
        return LoadedCascade(interface, outer, inner)


class LoadedCascade(LoadedController):
    interface: CascadeInterface

    def __init__(
        self, interface: CascadeInterface, outer: LoadedController, inner: LoadedController
    ) -> None:
        super().__init__(interface, inner.loop_hz)
        self._stages = dict(zip(_STAGES, (outer, inner), strict=True))
        for stage, loaded in self._stages.items():
            self.facts[stage] = {**loaded.facts, "loop_hz": loaded.loop_hz}
            self.warnings += loaded.warnings

    def check_on_loading(self) -> None:
        for stage, loaded in self._stages.items():
            loaded.name = f"{self.name}.cascade.{stage}"
            loaded.check_on_loading()

    def start(self, episodes: Episodes | None = None) -> Controller:
        outer, inner = (loaded.start(episodes) for loaded in self._stages.values())
        return Cascade(outer, inner, self.interface.inner)


class Cascade(Controller):
    """The outer loop's commands reach the inner as a pilot's would, over a perfect link."""

    def __init__(self, outer: Controller, inner: RateController, link: AcroInterface) -> None:
        super().__init__(inner.loop_hz)
        self._outer, self._inner = outer, inner
        self._dps = link.rates.table()[:, 0]  # at each microsecond of a stick; the axes are alike

    def reset(self, observed: Observed) -> None:
        gyro_dps = observed["gyro_dps"]
        count, self._tick = len(gyro_dps), 0
        self._inputs = RateInputs(
            setpoint_dps=np.zeros_like(gyro_dps),
            gyro_dps=gyro_dps,
            throttle=np.zeros((count, 1), np.float32),
            sticks_us=np.zeros_like(gyro_dps),
            frame=np.ones(count, np.float32),
            rpm=observed["rotor_rpm"],
            link_hz=np.full(count, self._outer.loop_hz, np.float32),
            sensors=cast("Mapping[str, Floats32]", {n: observed[n] for n in SENSOR_WIDTHS}),
        )
        self._outer.reset(observed)
        self._send(observed)
        self._inner.reset(self._inputs)

    def step(self, observed: Observed, rows: Ints | None = None) -> Floats32:
        """`observed` must be what `reset` was given, updated in place."""
        share = self._outer.loop_hz / self.loop_hz
        is_due = (self._tick * share + 1e-9) % 1 < share
        if is_due and self._tick:
            self._send(observed)
        self._inputs.frame[:] = is_due
        self._tick += 1
        motors = self._inner.step(self._inputs)
        return motors if self._all_finite else np.where(self._finite, motors, np.float32(np.nan))

    def _send(self, observed: Observed) -> None:
        asked, inputs = self._outer.step(observed), self._inputs
        self.extras = {**self._outer.extras, SETPOINT: asked}
        self._finite = np.isfinite(asked).all(1, keepdims=True)
        self._all_finite = bool(self._finite.all())
        if not self._all_finite:  # which loses the episode, and must not reach the inner loop
            asked = np.where(self._finite, asked, 0)
        rates, fastest = asked[:, :3], self._dps[-1]
        sticks_us = np.interp(np.abs(rates), self._dps, np.arange(STICK_US + 1))
        inputs.sticks_us[:] = np.copysign(np.rint(sticks_us), rates)
        inputs.setpoint_dps[:] = rates.clip(-fastest, fastest)
        inputs.throttle[:] = asked[:, 3:].clip(0, 1)
