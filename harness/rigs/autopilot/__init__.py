"""The built-in physics, flying free under real PX4 or ArduCopter firmware."""

from typing import ClassVar

from harness.rigs.config import MavlinkConfig
from harness.rigs.plants import FLIGHT, MOTORS, VELOCITIES


class AutopilotConfig(MavlinkConfig):
    classes: ClassVar = {
        MOTORS: "harness.rigs.autopilot.motors:AutopilotMotorRig",
        FLIGHT: "harness.rigs.autopilot.flight:AutopilotFlightRig",
        VELOCITIES: "harness.rigs.autopilot.velocity:AutopilotVelocityRig",
    }

    props_off: bool = False
    """`--props-off`, which a rig file cannot set."""
