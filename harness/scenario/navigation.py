"""The schema of what tells a free-flying aircraft where it is, and of the faults of free flight."""

from typing import Annotated

from pydantic import Field

from harness.scenario.faults import Faults, Timed
from harness.scenario.fields import Needs, Number, Section, Within
from harness.scenario.sensors import OptionalSensors

MOST_GPS_HZ, MAX_GPS_DELAY_MS = 25, 300


class Gps(Section):
    """The receiver, which is used where `noise.gps_m` is above 0."""

    # The defaults are those of PX4's Gazebo Classic plugin.
    rate_hz: Annotated[Number, Within(1, MOST_GPS_HZ)] = 5.0
    """Fixes a second."""
    delay_ms: Annotated[Number, Within(0, MAX_GPS_DELAY_MS)] = 120.0
    """The age of a fix when it arrives."""
    drift_pct: Annotated[Number, Within(0, 100)] = 90.0
    """The RMS of the error's slow part, as a share of the whole. The rest is new in each fix."""
    drift_s: Annotated[Number, Within(0.1, 3600)] = 12.0
    """The correlation time of the slow part."""
    velocity_mps: Annotated[Number, Within(0, 5)] = 0.089
    """Standard deviation of each coordinate of a fix's velocity."""
    height_m: Annotated[Number, Within(0, 50)] = 0.15
    """RMS error of its height. The default stands for a barometer's."""


class NavigationSensors(OptionalSensors):
    """What an aircraft has besides its gyro."""

    gps: Gps = Field(default_factory=Gps)


class GpsDropout(Timed):
    """Fixes that never arrive, so that the estimate rests on the IMU."""

    any_plant = True

    loss_pct: Annotated[Number, Within(0, 100)] = 0.0


class GpsJump(Timed):
    """Fixes that are all off to one side, as they are near a wall."""

    any_plant = True

    size_m: Annotated[Number, Within(0, 100)] = 0.0
    heading_deg: Annotated[Number, Within(-360, 360), Needs()] = 0.0
    """The side: 0 is along x, and 90 along y."""


class Dryden(Timed):
    """The low-altitude turbulence of MIL-F-8785C, along and across `faults.wind.heading_deg`."""

    wind_mps: Annotated[Number, Within(0, 40)] = 0.0
    """The wind at 20 ft, which sets its strength and adds no steady wind. Light is 7.7."""


class FreeFaults(Faults):
    dryden: Dryden = Field(default_factory=Dryden)
    gps_dropout: GpsDropout = Field(default_factory=GpsDropout)
    gps_jump: GpsJump = Field(default_factory=GpsJump)
