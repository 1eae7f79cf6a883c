"""The schema of a rig file, which names a rig and how to reach it."""

from typing import Annotated, Literal

from pydantic import Field

from harness.scenario.common import FORMAT, Format, Gate
from harness.scenario.fields import Section, Within


class RigGate(Gate):
    controller: str = ""
    """Default: every policy of the scenario."""


class RigFile(Section):
    format: Format = FORMAT
    """The version of this file format."""
    description: str = ""
    """Free text."""
    rig: Literal["builtin", "gymfc", "airsim", "companion", "autopilot"]
    link: str | None = None
    """As `--link`, which overrides it."""
    baud: Annotated[int | None, Within(300, 20_000_000)] = None
    """As `--baud`."""
    realtime: bool = False
    """`companion`: keep to the clock, so that a late answer is a late motor command."""
    runtime: Literal["onnxruntime", "tensorrt"] | None = None
    """`companion`: what must run the policy."""
    device: str | None = None
    """`companion`: text that the device's name must contain."""
    key_file: str | None = None
    """A file with the MAVLink signing passphrase, relative to this one."""
    detections: Literal["simulator", "projected"] = "simulator"
    """`airsim`: `projected` computes markers' boxes from poses, for a server without cameras."""
    shared_network: bool = False
    """`gymfc`: start Gazebo on this computer's network, where it listens on every interface."""
    gates: list[RigGate] = Field(default_factory=list)
    """Added to the scenario's."""
