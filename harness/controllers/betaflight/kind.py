"""The kind `betaflight`: the built-in model of Betaflight, with a tune."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from pydantic import Field

from harness.controllers.base import (
    DEFAULT_LOOP_HZ,
    Controller,
    Interface,
    LoadedController,
    load_controller,
)
from harness.core.betaflight import Tune, scenario_tune
from harness.core.rates import RateCurve
from harness.core.shipped import Located, refuse_namesake
from harness.scenario.common import Scenario
from harness.scenario.controllers import ControllerSpec
from harness.scenario.draw import Episodes
from harness.scenario.files import Packed, Reference, ShippedOrFileKey

DEFAULTS = "defaults"


@dataclass(frozen=True, kw_only=True)
class AcroInterface(Interface):
    """The interface of a task that Betaflight can fly, whose controllers get `RateInputs`."""

    rates: RateCurve  # which made the setpoints
    tune_notes: Callable[[Tune], list[str]]  # raises `InputError` if the tune is for another task


class TuneKey(ShippedOrFileKey):
    kind = "tune"
    in_folder = ("tune.txt",)

    def resolve(self, reference: str, base: Path) -> str:
        if reference.lower() != DEFAULTS:
            return super().resolve(reference, base)
        refuse_namesake(self.kind, reference, base)
        return Located(DEFAULTS)

    def pack(self, reference: str) -> Packed:
        return Packed(reference, {}) if reference == DEFAULTS else super().pack(reference)


class BetaflightSpec(ControllerSpec):
    kind = "betaflight"
    file_keys = (TuneKey("betaflight"),)
    any_task = False

    betaflight: Reference
    """`defaults`, a shipped tune, or a `diff` or `dump` file."""
    set: dict[str, int | float | str] = Field(default_factory=dict)
    """Betaflight settings to change, by their CLI names."""

    def tune(self) -> Tune:
        return scenario_tune(self.betaflight, self.set)

    def load(self, interface: Interface) -> "LoadedTune":
        assert isinstance(interface, AcroInterface)
        loop_hz = self.loop_hz or interface.loop_hz or DEFAULT_LOOP_HZ
        return LoadedTune(interface, loop_hz, self.tune())


class LoadedTune(LoadedController):
    interface: AcroInterface

    def __init__(self, interface: AcroInterface, loop_hz: float, tune: Tune) -> None:
        super().__init__(interface, loop_hz)
        notes = interface.tune_notes(tune)
        # A tune that does not give the propellers' direction is wired to match.
        self.tune = tune.changed({"yaw_motors_reversed": "ON" if interface.yaw_reversed else "OFF"})
        facts = self.tune.facts(loop_hz)
        self.facts |= facts
        self.warnings = notes + facts["warnings"]

    def check_on_loading(self) -> None:
        """It is the harness's own and is tested there; a check here would wait for Numba."""

    def start(self, episodes: Episodes | None = None) -> Controller:
        # Imported late, so that `harness check` does not wait for Numba.
        from harness.controllers.betaflight.controller import BetaflightController

        flying = BetaflightController(self.tune.settings, self.loop_hz, self.interface.rates)
        return cast(Controller, flying)  # a `RateController`, which is all that its task needs


def load_betaflight(scenario: Scenario, name: str) -> LoadedTune:
    """`load_controller`, for one that is known to be of this kind."""
    loaded = load_controller(scenario, name)
    assert isinstance(loaded, LoadedTune)
    return loaded
