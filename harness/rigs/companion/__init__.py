"""The built-in physics against `harness serve`, on this computer or on a device."""

from typing import ClassVar, Literal

from harness.rigs.config import MavlinkConfig


class CompanionConfig(MavlinkConfig):
    classes: ClassVar = {None: "harness.rigs.companion.rig:CompanionRig"}

    realtime: bool = False
    """Keep to the clock, so that a late answer is a late motor command."""
    runtime: Literal["onnxruntime", "tensorrt"] | None = None
    """What must run the policy."""
    device: str | None = None
    """Text that the device's name must contain."""
