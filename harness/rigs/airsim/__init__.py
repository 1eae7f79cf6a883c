"""AirSim, Colosseum and Cosys-AirSim as plants, reached over msgpack-rpc."""

from typing import ClassVar, Literal

from harness.rigs.config import LinkedConfig
from harness.rigs.plants import FLIGHT, MOTORS, VELOCITIES


class AirsimConfig(LinkedConfig):
    classes: ClassVar = {
        MOTORS: "harness.rigs.airsim.motors:AirsimMotorRig",
        FLIGHT: "harness.rigs.airsim.flight:AirsimFlightRig",
        VELOCITIES: "harness.rigs.airsim.velocity:AirsimVelocityRig",
    }

    detections: Literal["simulator", "projected"] = "simulator"
    """`projected` computes markers' boxes from poses, for a server without cameras."""
