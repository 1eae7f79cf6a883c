"""The schema of what can go wrong with an aircraft. Every fault is off by default.

A key that only shapes a fault is marked `Needs`, and is refused where the fault has no size.
Each key of a `Timed` fault reaches the simulator by itself, as `sim/faults.py` describes.
"""

from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field, model_validator

from harness.scenario.fields import (
    AsWritten,
    KeyProblem,
    Levels,
    Needs,
    Number,
    Numbers,
    PerAxis,
    Section,
    Several,
    Uniform,
    Within,
    bounds,
)

MAX_DURATION_S = 3600
Seconds = Annotated[Number, Within(0, MAX_DURATION_S)]

MOTORS = 4
_WHICH_MOTOR = "expected 0, 1, 2 or 3, a list of them, or {uniform: [0, 4]} for any one motor"


def motor_at(draw: float) -> int:
    """The motor that a draw from `{uniform: [0, 4]}` stands for."""
    return min(int(draw), MOTORS - 1)


def _motors(index: float | Uniform | Several) -> float | Uniform | Several:
    listed = index if isinstance(index, tuple) else () if isinstance(index, Uniform) else (index,)
    for motor in listed:
        if isinstance(motor, Uniform) or listed.count(motor) > 1:
            raise ValueError("a list names each motor once, and holds no range")
        if motor not in range(MOTORS):
            raise ValueError(f"there is no motor {motor:g}; {_WHICH_MOTOR}")
    return index


def _some_motors_only(index: float | Uniform | Several) -> str | None:
    partial = isinstance(index, Uniform) and index != Uniform(0, MOTORS)
    return f"this range does not draw the four motors alike; {_WHICH_MOTOR}" if partial else None


class Timed(Section):
    # True if it acts on what is sensed or sent. Other simulators refuse the rest.
    any_plant: ClassVar[bool] = False
    # True if it disturbs the loop without changing it. Margins are measured without such faults.
    disturbance: ClassVar[bool] = False

    start_s: Annotated[Seconds, Needs()] = 0.0
    """When it begins."""
    end_s: Annotated[Number | None, Within(0, MAX_DURATION_S), Needs()] = None
    """When it is over. Default: never."""

    @model_validator(mode="after")
    def _lasts(self) -> "Timed":
        latest_s = bounds(self.start_s)[1]
        if self.end_s is not None and bounds(self.end_s)[0] < latest_s + 0.001 - 1e-9:
            raise KeyProblem(("end_s",), f"must be 1 ms or more after `start_s`, {latest_s:g}")
        return self

    def is_over_by(self, time_s: float, duration_s: float) -> bool:
        """Whether, in some episode of this length, it does not act after `time_s`."""
        return self.end_s is not None and bounds(self.end_s)[0] <= time_s


class MotorFault(Timed):
    """One or more weak or slow motors."""

    index: Annotated[
        float | Uniform | Several,
        Numbers(MOTORS, or_one=True, level=True, or_fewer=True),
        AfterValidator(_motors),
        Within(0, MOTORS),
        AsWritten(_some_motors_only),
        Needs(),
    ] = 0.0
    """0 rear right, 1 front right, 2 rear left, 3 front left.

    A list such as `[0, 3]` is several, and `{uniform: [0, 4]}` is any one.
    """
    thrust_loss_pct: Annotated[Number, Within(0, 100)] = 0.0
    """Thrust lost at every speed, as with a chipped propeller."""
    extra_lag_ms: Annotated[Number, Within(0, 2000)] = 0.0
    """Added to its time constant."""

    @property
    def count(self) -> int:
        return len(self.index) if isinstance(self.index, tuple) else 1


class Battery(Timed):
    """Lower voltage, and so lower rotor speeds."""

    drop_pct: Annotated[Number, Within(0, 50)] = 0.0
    """Voltage lost at rest."""
    sag_pct: Annotated[Number, Within(0, 50)] = 0.0
    """Further loss at full power, in proportion to the mean square of the commands."""


class Wind(Timed):
    """Air that moves past the aircraft."""

    disturbance = True

    speed_mps: Annotated[Number, Within(0, 40)] = 0.0
    heading_deg: Annotated[Number, Within(-360, 360), Needs("speed_mps")] = 0.0
    """Where it blows to: 0 is forward at the start, and 90 is left."""
    gust_mps: Annotated[Number, Within(0, 20)] = 0.0
    """RMS of gusts in each direction."""
    gust_hz: Annotated[Number, Within(0.01, 50), Needs("gust_mps")] = 1.0
    """Their bandwidth."""


class GyroBias(Timed):
    """A gyro that reads off by a constant."""

    any_plant = disturbance = True

    rate_dps: Annotated[PerAxis, Within(-200, 200)] = 0.0
    """One range is drawn for each axis."""


class GyroScale(Timed):
    """A gyro that reads too much or too little, in proportion to the rate."""

    any_plant = True

    error_pct: Annotated[PerAxis, Within(-50, 50)] = 0.0
    """At 5, it reads 105 deg/s for 100. One range is drawn for each axis."""


class GyroClip(Timed):
    """A gyro that saturates."""

    any_plant = True

    limit_dps: Annotated[Number | None, Within(1, 10_000)] = None
    """The most that it reads on each axis, either way."""


class GyroLowpass(Timed):
    """A second-order Butterworth filter on the gyro, before every controller."""

    any_plant = True

    cutoff_hz: Annotated[Number | None, Within(1, 1000)] = None
    """PX4's default is 40."""


class GyroDropout(Timed):
    """A gyro that misses samples, and repeats its last reading instead."""

    any_plant = disturbance = True

    loss_pct: Annotated[Number, Within(0, 100)] = 0.0
    """The share of the time that is missed; 100 freezes it."""
    burst_ms: Annotated[Number, Within(0.125, 1000), Needs()] = 1.0
    """Each stretch of this length is missed or kept as a whole."""


class Vibration(Timed):
    """A sine in the gyro at each rotor's own speed, growing in proportion to that speed."""

    any_plant = disturbance = True

    gyro_dps: Annotated[Levels, Within(0, 500)] = 0.0
    """RMS of all four together, at hover."""
    harmonic_pct: Annotated[Number, Within(0, 200), Needs()] = 0.0
    """A second sine at twice the frequency, relative to the first."""


class RadioLink(Timed):
    """A poor radio link. Error is still measured against what the pilot sent."""

    any_plant = disturbance = True

    jitter_ms: Annotated[Number, Within(0, 50)] = 0.0
    """Each frame is late by up to this, which must be less than the time between frames."""
    loss_pct: Annotated[Number, Within(0, 100)] = 0.0
    """Frames that never arrive."""


class Push(Timed):
    """A random torque on the body that comes and goes."""

    disturbance = True

    start_s: Annotated[Seconds, Needs("torque_nm")] = 0.0
    """When it begins."""
    end_s: Annotated[Number | None, Within(0, MAX_DURATION_S), Needs("torque_nm")] = None
    """When it is over. Default: never."""
    torque_nm: Annotated[Levels, Within(0, 50), Needs("duty_pct")] = 0.0
    """RMS while it is on."""
    corner_hz: Annotated[Number, Within(0.01, 200), Needs("torque_nm")] = 5.0
    """Its bandwidth."""
    period_s: Annotated[
        Number, Within(0.01, MAX_DURATION_S), Needs("torque_nm"), Needs("duty_pct", off=100)
    ] = 4.0
    duty_pct: Annotated[Number, Within(0, 100), Needs("torque_nm")] = 100.0
    """It is on for this first part of each period."""

    def is_over_by(self, time_s: float, duration_s: float) -> bool:
        start_s, period_s = bounds(self.start_s)[0], bounds(self.period_s)[0]
        bursts = (time_s - start_s) // period_s  # the number of the last to begin by then
        rests = start_s + period_s * (bursts + bounds(self.duty_pct)[1] / 100) <= time_s
        last_s = min(duration_s, duration_s if self.end_s is None else bounds(self.end_s)[0])
        no_more = bursts >= 0 and rests and start_s + period_s * (bursts + 1) >= last_s
        return no_more or super().is_over_by(time_s, duration_s)


class Faults(Section):
    motor: MotorFault = Field(default_factory=MotorFault)
    battery: Battery = Field(default_factory=Battery)
    wind: Wind = Field(default_factory=Wind)
    gyro_bias: GyroBias = Field(default_factory=GyroBias)
    gyro_scale: GyroScale = Field(default_factory=GyroScale)
    gyro_clip: GyroClip = Field(default_factory=GyroClip)
    gyro_lowpass: GyroLowpass = Field(default_factory=GyroLowpass)
    gyro_dropout: GyroDropout = Field(default_factory=GyroDropout)
    vibration: Vibration = Field(default_factory=Vibration)
    link: RadioLink = Field(default_factory=RadioLink)
    push: Push = Field(default_factory=Push)
    mass_error_pct: Annotated[Number, Within(-80, 400)] = 0.0
    """Scales the airframe's mass, and its inertia with it."""
    inertia_error_pct: Annotated[PerAxis, Within(-80, 400)] = 0.0
    """Scales the airframe's inertia alone. One range is drawn for each axis."""
