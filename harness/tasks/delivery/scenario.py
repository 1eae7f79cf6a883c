"""The schema of `task: delivery`. The default ranges are Shi et al.'s Table I."""

from typing import Annotated, Literal

from pydantic import model_validator

from harness.scenario.common import Scenario
from harness.scenario.fields import (
    KeyProblem,
    Needs,
    Number,
    Numbers,
    Section,
    Several,
    Uniform,
    Within,
)

Percent = Annotated[Number, Within(0, 100)]
PerDrone = Annotated[float | Uniform | Several, Numbers(2, or_one=True)]


class DeliveryNoise(Section):
    gps_m: Annotated[Number, Within(0, 100)] = Uniform(1, 3)
    """Standard deviation of each coordinate of the other drone's relative position."""
    detection_px: Annotated[Number, Within(0, 640)] = Uniform(5, 25)
    """Standard deviation of each coordinate of a marker's box."""
    false_positive_pct: Percent = Uniform(0.25, 1)
    """Chance, for each camera and step, of a false box anywhere in the image."""


class GpsFault(Section):
    drift_mps: Annotated[Number, Within(0, 10)] = 0
    """An error in the relative position that grows at this speed, in a random direction."""
    dropout_pct: Percent = 0
    """Chance, for each drone and step after the first, that the last fix is repeated."""


class DeliveryLink(Section):
    delay_s: Annotated[Number, Within(0, 24)] = 0
    """Age of the other drone's position when it arrives."""


class DeliveryWind(Section):
    speed_mps: Annotated[Number, Within(0, 30)] = 0
    """The steady wind. The built-in drones drift at a tenth of it."""
    direction_deg: Annotated[Number, Within(-360, 360), Needs("speed_mps")] = 0
    """Where it blows to, left of the starting heading: 0 is a tailwind."""
    gust_mps: Annotated[Number, Within(0, 30)] = 0
    """Standard deviation of a gust on each axis, drawn every step."""


class DeliveryFaults(Section):
    missed_detection_pct: Percent = 0
    """Chance, for each marker in view and step, that it is not reported."""
    gps: GpsFault = GpsFault()
    link: DeliveryLink = DeliveryLink()
    wind: DeliveryWind = DeliveryWind()


class DeliveryScenario(Scenario):
    """Two drones carry one load to a pair of ground markers."""

    extra_kinds = ("scripted",)

    task: Literal["delivery"] = "delivery"
    height_m: Annotated[PerDrone, Within(0.5, 20)] = (Uniform(1, 3), Uniform(1, 3))
    """Flight height: a number, a range that is drawn for each drone, or [left, right]."""
    spacing_m: Annotated[Number, Within(1, 7)] = Uniform(2, 5)
    """Between the drones at the start, and between the markers."""
    distance_m: Annotated[Number, Within(0, 50)] = Uniform(5, 15)
    """From the drones' midpoint to the markers'."""
    bearing_deg: Annotated[Number, Within(-180, 180)] = Uniform(-15, 15)
    """Of the markers' midpoint, left of straight ahead."""
    turn_deg: Annotated[Number, Within(-90, 90)] = Uniform(-30, 30)
    """Of the markers' line, to the left from the drones'."""
    lag_s: Annotated[Number, Within(0.01, 5)] = 0.4
    """Time constant with which velocity and yaw rate follow a command."""
    noise: DeliveryNoise = DeliveryNoise()
    faults: DeliveryFaults = DeliveryFaults()

    @model_validator(mode="after")
    def _fixed_step(self) -> "DeliveryScenario":
        for name, controller in self.controllers.items():
            if controller.loop_hz is not None:
                problem = "delivery has a fixed step of 0.8 s"
                raise KeyProblem(("controllers", name, "loop_hz"), problem)
        return self
