"""The kind `firmware`: real firmware's own loops, as a Betaflight binary or on a rig."""

import re
from pathlib import Path
from typing import Literal

from pydantic import Field

from harness.controllers.base import DEFAULT_LOOP_HZ, Interface, LoadedController
from harness.controllers.betaflight.kind import AcroInterface, TuneKey
from harness.controllers.sitl.process import SitlBinary
from harness.core.betaflight import Tune, load_tune, scenario_tune
from harness.core.betaflight.cli_text import refuse_task_settings, tune_commands
from harness.core.errors import InputError
from harness.scenario.common import Scenario
from harness.scenario.controllers import ControllerSpec
from harness.scenario.fields import KeyProblem
from harness.scenario.files import FileKey, Reference


class FirmwareSpec(ControllerSpec):
    kind = "firmware"
    file_keys = (FileKey("binary"), TuneKey("tune"))
    any_task = False

    firmware: Literal["px4", "ardupilot", "betaflight"]
    """Real firmware: `betaflight` with a `binary`, or an autopilot on the autopilot rig."""
    binary: Reference | None = None
    """Your own build of Betaflight SITL, which is flown in lockstep."""
    tune: Reference | None = None
    """A `diff` or `dump` of the binary's release. Without one, it flies its own defaults."""
    set: dict[str, int | float | str] = Field(default_factory=dict)
    """Betaflight settings to change, by their CLI names."""

    @property
    def loads(self) -> bool:
        return self.firmware == "betaflight"

    def check(self, scenario: Scenario, at: tuple[str, ...]) -> None:
        if self.loads and self.binary is None:
            raise KeyProblem(at, "`firmware: betaflight` needs `binary`, the path of a SITL build")
        for key in () if self.loads else ("binary", "tune", "set"):
            if getattr(self, key):
                raise KeyProblem((*at, key), "only `firmware: betaflight` has this key")
        for name, value in self.set.items():
            if not re.fullmatch(r"\w{1,60} [\w ,.+-]{1,60}", f"{name} {value}", re.ASCII):
                raise KeyProblem((*at, "set", name), "expected a setting's name and a plain value")

    def sha256(self) -> str | None:
        return None if self.binary is None else SitlBinary(Path(self.binary)).sha256()

    def stated_tune(self) -> Tune | None:
        """The tune with those of `set` that the model knows. A changed firmware may have more."""
        if self.tune is None:
            return None
        known = {*load_tune(self.tune).version.specs, "mixer", "feature_3d"}
        return scenario_tune(self.tune, {n: v for n, v in self.set.items() if n.lower() in known})

    def load(self, interface: Interface) -> LoadedController:
        if self.binary is None:
            raise InputError(f"`firmware: {self.firmware}` flies only with --rig autopilot")
        from harness.controllers.sitl.loaded import LoadedSitl
        from harness.controllers.sitl.setup import SitlRequest

        if not isinstance(interface, AcroInterface):
            raise InputError("Betaflight has only a rate loop; make it the `inner` of a `cascade`")
        refuse_task_settings(self.set)
        tune = self.stated_tune()
        request = SitlRequest(
            SitlBinary(Path(self.binary)),
            tune,
            tune_commands(self.tune) if self.tune else [],
            {name.lower(): value for name, value in self.set.items()},
            interface.rates,
            bool(interface.yaw_reversed),
            self.loop_hz or interface.loop_hz or DEFAULT_LOOP_HZ,
        )
        loaded = LoadedSitl(interface, request)
        loaded.warnings = interface.tune_notes(tune) if tune else []
        return loaded
