"""The schema of what can go wrong in rate tracking. Every fault is off by default.

A key that only shapes a fault is marked `Needs`, and is refused where the fault has no size.
"""

from typing import Annotated

from pydantic import AfterValidator, Field

from harness.scenario.fields import (
    AsWritten,
    Levels,
    Needs,
    Number,
    PerAxis,
    Section,
    Uniform,
    Within,
)

MAX_DURATION_S = 3600
Seconds = Annotated[Number, Within(0, MAX_DURATION_S)]

MOTORS = 4
_WHICH_MOTOR = "expected 0, 1, 2 or 3, or {uniform: [0, 4]} for any motor"


def motor_at(draw: float) -> int:
    """The motor that a draw from `{uniform: [0, 4]}` stands for."""
    return min(int(draw), MOTORS - 1)


def _a_motor(index: float | Uniform) -> float | Uniform:
    if not isinstance(index, Uniform) and index not in range(MOTORS):
        raise ValueError(f"there is no motor {index:g}; {_WHICH_MOTOR}")
    return index


def _some_motors_only(index: float | Uniform) -> str | None:
    partial = isinstance(index, Uniform) and index != Uniform(0, MOTORS)
    return f"this range does not draw the four motors alike; {_WHICH_MOTOR}" if partial else None


class Timed(Section):
    start_s: Annotated[Seconds, Needs()] = 0.0
    """When it begins."""


class MotorFault(Timed):
    """One weak or slow motor."""

    index: Annotated[
        Number, AfterValidator(_a_motor), Within(0, MOTORS), AsWritten(_some_motors_only), Needs()
    ] = 0.0
    """0 rear right, 1 front right, 2 rear left, 3 front left; `{uniform: [0, 4]}` is any."""
    thrust_loss_pct: Annotated[Number, Within(0, 100)] = 0.0
    """Thrust lost at every speed, as with a chipped propeller."""
    extra_lag_ms: Annotated[Number, Within(0, 2000)] = 0.0
    """Added to its time constant."""


class Battery(Timed):
    """Lower voltage, and so lower rotor speeds."""

    drop_pct: Annotated[Number, Within(0, 50)] = 0.0
    """Voltage lost at rest."""
    sag_pct: Annotated[Number, Within(0, 50)] = 0.0
    """Further loss at full power, in proportion to the mean square of the commands."""


class Wind(Timed):
    """Air that moves past the aircraft."""

    speed_mps: Annotated[Number, Within(0, 40)] = 0.0
    heading_deg: Annotated[Number, Within(-360, 360), Needs("speed_mps")] = 0.0
    """Where it blows to: 0 is forward at the start, and 90 is left."""
    gust_mps: Annotated[Number, Within(0, 20)] = 0.0
    """RMS of gusts in each direction."""
    gust_hz: Annotated[Number, Within(0.01, 50), Needs("gust_mps")] = 1.0
    """Their bandwidth."""


class GyroBias(Timed):
    """A gyro that reads off by a constant."""

    rate_dps: Annotated[PerAxis, Within(-200, 200)] = 0.0
    """One range is drawn for each axis."""


class Vibration(Timed):
    """A sine in the gyro at each rotor's own speed, growing in proportion to that speed."""

    gyro_dps: Annotated[Levels, Within(0, 500)] = 0.0
    """RMS of all four together, at hover."""
    harmonic_pct: Annotated[Number, Within(0, 200), Needs()] = 0.0
    """A second sine at twice the frequency, relative to the first."""


class Link(Timed):
    """A poor radio link. Error is still measured against what the pilot sent."""

    jitter_ms: Annotated[Number, Within(0, 50)] = 0.0
    """Each frame is late by up to this, which must be less than the time between frames."""
    loss_pct: Annotated[Number, Within(0, 100)] = 0.0
    """Frames that never arrive."""


class Push(Timed):
    """A random torque on the body that comes and goes."""

    start_s: Annotated[Seconds, Needs("torque_nm")] = 0.0
    """When it begins."""
    torque_nm: Annotated[Levels, Within(0, 50), Needs("duty_pct")] = 0.0
    """RMS while it is on."""
    corner_hz: Annotated[Number, Within(0.01, 200), Needs("torque_nm")] = 5.0
    """Its bandwidth."""
    period_s: Annotated[
        Number, Within(0.01, MAX_DURATION_S), Needs("torque_nm"), Needs("duty_pct", off=100)
    ] = 4.0
    duty_pct: Annotated[Number, Within(0, 100), Needs("torque_nm")] = 100.0
    """It is on for this first part of each period."""


class Faults(Section):
    motor: MotorFault = Field(default_factory=MotorFault)
    battery: Battery = Field(default_factory=Battery)
    wind: Wind = Field(default_factory=Wind)
    gyro_bias: GyroBias = Field(default_factory=GyroBias)
    vibration: Vibration = Field(default_factory=Vibration)
    link: Link = Field(default_factory=Link)
    push: Push = Field(default_factory=Push)
    mass_error_pct: Annotated[Number, Within(-80, 400)] = 0.0
    """Scales the airframe's mass, and its inertia with it."""
    inertia_error_pct: Annotated[PerAxis, Within(-80, 400)] = 0.0
    """Scales the airframe's inertia alone. One range is drawn for each axis."""
