"""The schema of an aircraft. The defaults for rotors are those of GymFC's NF1."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, model_validator

from harness.core.constants import GRAVITY_MPS2
from harness.scenario.common import FORMAT, Format
from harness.scenario.fields import (
    KeyProblem,
    Levels,
    Needs,
    Number,
    Numbers,
    PerMotor,
    Section,
    Several,
    Three,
    Within,
    bounds,
)


class SpeedCurve(Section):
    """Settled rotor speed at command u: `idle_rpm + linear_rpm·u + square_rpm·u² + root_rpm·√u`."""

    idle_rpm: Annotated[Number, Within(0, 50_000)]
    linear_rpm: Annotated[Number, Within(-200_000, 200_000)]
    square_rpm: Annotated[Number, Within(-200_000, 200_000)]
    root_rpm: Annotated[Number, Within(0, 200_000)] = 0.0


class Rotor(Section):
    """A motor with its propeller; all four are alike."""

    speed: SpeedCurve = Field(
        default_factory=lambda: SpeedCurve(
            idle_rpm=86.67, linear_rpm=39125.59, square_rpm=-14229.32
        )
    )
    thrust_n_s2: Annotated[Number, Within(1e-10, 1e-2)] = 9.375e-7
    """Thrust per squared speed, in N/(rad/s)²."""
    torque_per_thrust_m: Annotated[Number, Within(0, 0.5)] = 0.0086
    """Drag torque of the propeller per newton of thrust."""
    inertia_kg_m2: Annotated[Number, Within(0, 1e-2)] = 4.2424e-6
    """About its shaft. Speeding it up turns the body the other way."""
    lag_ms: Annotated[Number, Within(2, 1000)] = 42.424
    """Time constant of its speed."""
    delay_ms: Annotated[Number, Within(0, 50)] = 0.0
    """Dead time of the ESC, added to the scenario's `latency_ms`."""
    max_rise_rad_s2: Annotated[Number, Within(1, 1e9)] = 11_785.8
    """The fastest that it can speed up."""
    max_fall_rad_s2: Annotated[Number, Within(1, 1e9)] = 23_571.6
    """The fastest that it can slow down."""
    drag_n_s2_m: Annotated[Number, Within(0, 1e-2)] = 8e-5
    """Force against air in its plane, per rad/s of speed and m/s of air."""
    rolling_n_s2: Annotated[Number, Within(0, 1e-3)] = 1e-6
    """Rolling moment, in the same terms."""
    thrust_gone_mps: Annotated[Number, Within(1, 1e9)] = 25.0
    """Thrust falls in proportion to airspeed, and is zero at this one."""

    def least_lift_g(self) -> float:
        """What four of them can hold up, at the weak end of every range."""
        idle, linear, square, root = (bounds(rpm)[0] for _, rpm in self.speed)
        commands = [step / 20 for step in range(21)]
        top_rpm = max(idle + linear * u + square * u**2 + root * math.sqrt(u) for u in commands)
        thrust_n = 4 * bounds(self.thrust_n_s2)[0] * (top_rpm * math.pi / 30) ** 2
        return 1000 * thrust_n / GRAVITY_MPS2


class Turbulence(Section):
    """A random torque that stands for what the model lacks, such as propeller wash."""

    accel_dps2: Annotated[Levels, Within(0, 50_000)] = 0.0
    """RMS angular acceleration that it gives the bare airframe."""
    corner_hz: Annotated[Levels, Within(0.01, 200), Needs()] = 5.0
    """Its bandwidth."""


class Airframe(Section):
    """A quadrotor in X layout. Axes are forward, left and up."""

    format: Format = FORMAT
    """The version of this file format."""
    name: str = "custom"
    mass_g: Annotated[Number, Within(5, 100_000)]
    """Without payload."""
    inertia_kg_m2: Annotated[Three, Within(1e-7, 100)]
    """Roll, pitch and yaw, about the centre of mass, or about the pivot if `pivoted`."""
    arm_mm: Annotated[Several, Numbers(2), Within(5, 2000)]
    """How far each rotor is from the middle of the four: along the aircraft, and across it."""
    centre_of_mass_mm: Annotated[Three, Within(-500, 500)] = (0.0, 0.0, 0.0)
    """From the middle of the rotors."""
    pivoted: bool = False
    """Turn about the middle of the rotors, like GymFC's ball joint, not the centre of mass."""
    yaw_reversed: bool = False
    """Propellers spin the other way ("props out"). Controllers are wired to match."""
    rotor: Rotor = Field(default_factory=Rotor)
    imbalance_pct: Annotated[PerMotor, Within(-90, 200)] = 0.0
    """Extra thrust of each motor: rear right, front right, rear left, front left.

    One range is drawn for each motor.
    """
    turbulence: Turbulence = Field(default_factory=Turbulence)
    scale_known: bool = True
    """False for a twin fitted without mass and size, which then refuses a payload."""
    validated: bool | None = None
    """Whether a twin matched the held-out part of its flight; if not, nothing passes on it."""

    @model_validator(mode="after")
    def _is_a_body(self) -> "Airframe":
        """No moment exceeds the other two together. Only what no estimate explains is refused."""
        moments = [bounds(moment) for moment in self.inertia_kg_m2]
        total = sum(high for _, high in moments)
        # A twin's moments are uncertain one by one, so a corner of its ranges may look like this.
        if self.validated is None and any(low > 2 * (total - high) for low, high in moments):
            raise KeyProblem(
                ("inertia_kg_m2",),
                "no body has one moment so far above the other two together; check the exponents",
            )
        return self


def invalid_twin(scenario: Mapping[str, Any]) -> str:
    """Why nothing that flew this scenario, given as a record holds it, may pass; or nothing."""
    if scenario.get("airframe", {}).get("validated") is not False:
        return ""
    return (
        "The airframe is a twin that did not match its own flight (`validated: false`), so "
        "nothing passes on it; fit a longer or livelier log."
    )
