"""The schema of `task: delivery`. The default ranges are Shi et al.'s Table I."""

from collections.abc import Collection
from functools import cache
from typing import Annotated, Literal

from pydantic import model_validator

from harness.core.shipped import shipped
from harness.scenario.aircraft import AircraftScenario, Payload
from harness.scenario.airframe import Airframe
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
    bounds,
)
from harness.scenario.navigation import FreeFaults
from harness.scenario.reading import read_model

AIRFRAME = "x500"
SHORTEST_ROPE_M = 0.1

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
    """The steady wind. With `dynamics: lag`, the drones drift at a tenth of it."""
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


class SharedLoad(Section):
    """A bar with a rope at each end. The ropes are cut so that it starts level and at rest."""

    mass_g: Annotated[Number, Within(1, 100_000)] = 500
    """Half of it is at each end."""
    length_m: Annotated[Number | None, Within(0, 7)] = None
    """At 0, the ropes meet at a point. Default: `spacing_m`, so that they hang straight down."""
    height_m: Annotated[Number, Within(0.05, 20)] = 0.4
    """Above the ground, at the start."""


class CarrierScenario(AircraftScenario):
    """One of the two aircraft, with its half of the load."""

    def check(self) -> None:
        if self.airframe.pivoted:
            raise KeyProblem(("airframe",), "this aircraft turns on a pivot, so it cannot fly free")
        self._check_aircraft()


@cache
def _usual_airframe() -> Airframe:
    return read_model(shipped("airframe")[AIRFRAME], Airframe)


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
    dynamics: Literal["lag", "full"] = "lag"
    """`lag`: two points with no load. `full`: two whole aircraft, with the load on two ropes."""
    airframe: Airframe | None = None
    """Of both aircraft, with `dynamics: full`. Default: `x500`."""
    payload: SharedLoad = SharedLoad()
    noise: DeliveryNoise = DeliveryNoise()
    faults: DeliveryFaults = DeliveryFaults()

    def carrier(self) -> CarrierScenario:
        """In still air. Where the load's mass is a range, it has the most."""
        return CarrierScenario.model_construct(  # type: ignore[call-arg]
            airframe=self.airframe or _usual_airframe(),
            payload=Payload.model_construct(mass_g=bounds(self.payload.mass_g)[1] / 2),
            faults=FreeFaults(),
        )

    def outside_model(self) -> tuple[tuple[str, ...], str] | None:
        if self.dynamics == "lag":
            return None
        carrier = self.carrier()
        blowing = {key: getattr(self.faults.wind, key) for key in ("speed_mps", "gust_mps")}
        wind = carrier.faults.wind.model_copy(update=blowing)
        return carrier.model_copy(update={"faults": FreeFaults(wind=wind)}).outside_model()

    def outdated_by(self, paths: Collection[str]) -> set[str]:
        return self.carrier().outdated_by(paths) if self.airframe else set()

    @model_validator(mode="after")
    def _can_carry(self) -> "DeliveryScenario":
        if self.dynamics == "lag":
            for key, default in (("airframe", None), ("payload", SharedLoad())):
                if getattr(self, key) != default:
                    raise KeyProblem((key,), "this has no effect without `dynamics: full`")
            return self
        self.carrier().check()
        heights = self.height_m if isinstance(self.height_m, tuple) else (self.height_m,)
        lowest_m = min(bounds(height)[0] for height in heights)
        if bounds(self.payload.height_m)[1] + SHORTEST_ROPE_M > lowest_m + 1e-9:
            problem = (
                f"the load must hang at least {SHORTEST_ROPE_M:g} m under the drones, which fly as "
                f"low as {lowest_m:g} m"
            )
            raise KeyProblem(("payload", "height_m"), problem)
        return self

    @model_validator(mode="after")
    def _fixed_step(self) -> "DeliveryScenario":
        for name, controller in self.controllers.items():
            if controller.loop_hz is not None:
                problem = "delivery has a fixed step of 0.8 s"
                raise KeyProblem(("controllers", name, "loop_hz"), problem)
        return self
