"""The kind `firmware`: an autopilot's own rate loop, which the autopilot rig runs."""

from typing import Literal

from harness.controllers.base import Interface, LoadedController
from harness.core.errors import InputError
from harness.scenario.controllers import ControllerSpec


class FirmwareSpec(ControllerSpec):
    kind = "firmware"
    any_task = False
    loads = False

    firmware: Literal["px4", "ardupilot"]
    """The autopilot's own rate loop, on the autopilot rig."""

    def load(self, interface: Interface) -> LoadedController:
        raise InputError("a `firmware` controller flies only with --rig autopilot")
