"""The schema of the position-tracking task."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from harness.core.errors import InputError
from harness.scenario.aircraft import AircraftScenario, Noise, Payload
from harness.scenario.faults import MAX_DURATION_S, Faults, RadioLink, Seconds
from harness.scenario.fields import KeyProblem, Needs, Number, Within, bounds
from harness.scenario.files import FileKey
from harness.scenario.margins import Margins
from harness.scenario.navigation import FreeFaults, Gps, NavigationSensors
from harness.tasks.position.trajectory import Trajectory


class SlungPayload(Payload):
    """A solid box, fixed to the aircraft or on a rope. No controller is told of it."""

    rope_m: Annotated[Number, Within(0, 100), Needs("mass_g")] = 0.0
    """The length of a rope that is tied at `offset_mm`. At 0 the box is fixed there instead."""
    swing_deg: Annotated[Number, Within(-180, 180), Needs("rope_m")] = 0.0
    """The rope's first angle forward of straight down. Past 90 it goes slack, and then snaps."""


class NavigationNoise(Noise):
    gps_m: Annotated[Number, Within(0, 50)] = 0.0
    """RMS horizontal error of a GPS fix, as a receiver states it. At 0, motion capture is used."""


class PositionScenario(AircraftScenario):
    """Follow a path in free flight, with motor commands or through a rate controller."""

    extra_kinds = ("scripted", "cascade", "firmware")
    file_keys = (FileKey("trajectory", "path"),)

    task: Literal["position_tracking"] = "position_tracking"
    payload: SlungPayload = Field(default_factory=SlungPayload)
    noise: NavigationNoise = Field(default_factory=NavigationNoise)
    sensors: NavigationSensors = Field(default_factory=NavigationSensors)
    faults: FreeFaults = Field(default_factory=FreeFaults)
    settle_s: Seconds = 5.0
    """Time at the start that no score counts."""
    trajectory: Trajectory = Field(default_factory=lambda: Trajectory.model_validate({}))
    drag_area_cm2: Annotated[Number, Within(0, 100_000)] = 0.0
    """The body's drag coefficient times its area. The rotors' drag is part of the airframe."""
    stray_m: Annotated[float | None, Within(0.01, 1000)] = None
    """An episode that gets this far from its target is lost. Default: 2.5 + 3 × `noise.gps_m`."""

    @model_validator(mode="after")
    def _possible(self) -> "PositionScenario":
        if self.airframe.pivoted or not self.airframe.scale_known:
            why = "turns on a pivot" if self.airframe.pivoted else "was fitted without its mass"
            raise KeyProblem(("airframe",), f"this aircraft {why}, so it cannot fly free")
        if self.margins and self.margins.thrust_pct != Margins().thrust_pct:
            raise KeyProblem(("margins", "thrust_pct"), "in a free hover, thrust is the weight")
        if self.faults.link != RadioLink():
            raise KeyProblem(("faults", "link"), "this task has no pilot, and so no radio link")
        try:
            lowest_m, longest_s = self.trajectory.lowest_m(), self.trajectory.scored_bounds_s()[1]
        except InputError as error:
            raise KeyProblem(("trajectory", "path"), str(error)) from None
        if longest_s > MAX_DURATION_S:
            raise KeyProblem(("trajectory",), f"longer than the limit of {MAX_DURATION_S} s")
        if bounds(self.payload.rope_m)[1] >= lowest_m:
            message = f"the load would lie on the ground, as the path is only {lowest_m:g} m high"
            raise KeyProblem(("payload", "rope_m"), message)
        self._check_flight(("trajectory",))
        return self

    def outside_model(self) -> tuple[tuple[str, ...], str] | None:
        of_gps = {
            ("sensors", "gps"): self.sensors.gps,
            ("faults", "gps_dropout"): self.faults.gps_dropout,
            ("faults", "gps_jump"): self.faults.gps_jump,
        }
        for key, section in of_gps.items():
            if bounds(self.noise.gps_m)[1] == 0 and section != type(section)():
                return key, "this has no effect without `noise.gps_m`"
        return super().outside_model()

    def hovering(self) -> dict[str, object]:
        own = {name: fault for name, fault in FreeFaults() if name not in Faults.model_fields}
        return {
            "trajectory": Trajectory.model_validate({"kind": "hover", "height_m": 200}),
            "payload.swing_deg": 0.0,
            "sensors.gps": Gps(),
            **{f"faults.{name}": fault for name, fault in own.items()},
        }

    def duration_bounds_s(self) -> tuple[float, float]:
        (least, most), (shortest, longest) = (
            bounds(self.settle_s),
            self.trajectory.scored_bounds_s(),
        )
        return least + shortest, most + longest

    def scores_at_least_s(self, seconds: float) -> bool:
        return self.trajectory.scored_bounds_s()[0] >= seconds
