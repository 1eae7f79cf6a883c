"""GymFC: its Gazebo server as a plant, reached over UDP."""

from typing import ClassVar

from harness.rigs.config import LinkedConfig
from harness.rigs.plants import MOTORS


class GymfcConfig(LinkedConfig):
    classes: ClassVar = {MOTORS: "harness.rigs.gymfc.rig:GymfcRig"}

    shared_network: bool = False
    """Start Gazebo on this computer's network, where it listens on every interface."""
