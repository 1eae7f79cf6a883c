"""The schema of the optional sensors, which run only for a controller that reads them."""

from typing import Annotated

from pydantic import Field

from harness.scenario.fields import Number, Section, Within

MAX_DELAY_MS = 30


class Sensor(Section):
    rate_hz: Annotated[Number, Within(1, 1000)] = 1000.0
    """New readings a second; each is held until the next."""
    delay_ms: Annotated[Number, Within(0, MAX_DELAY_MS)] = 1.0
    """The age of a new reading, rounded to whole milliseconds."""


class RotorSpeedSensor(Sensor):
    """Each rotor's speed. The defaults stand for bidirectional DShot."""

    # DShot reports the period with a 9-bit mantissa, a step of 0.2 to 0.4 %, and commutation adds
    # about as much again.
    noise_pct: Annotated[Number, Within(0, 20)] = 0.5
    """Standard deviation of each reading, as a share of the speed."""


class Accelerometer(Sensor):
    """Specific force at the centre of mass, in body axes: about [0, 0, 9.8] in a hover."""

    delay_ms: Annotated[Number, Within(0, MAX_DELAY_MS)] = 2.0
    """The age of a new reading, rounded to whole milliseconds."""
    noise_mps2: Annotated[Number, Within(0, 50)] = 0.5
    """Standard deviation of each reading on each axis, the frame's vibration included."""


class OptionalSensors(Section):
    """Inputs that a controller may read besides the gyro."""

    rotor_rpm: RotorSpeedSensor = Field(default_factory=RotorSpeedSensor)
    accel_mps2: Accelerometer = Field(default_factory=Accelerometer)
