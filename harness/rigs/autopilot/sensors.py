"""What an autopilot's sensors read, in its own axes: forward-right-down and north-east-down."""

import math
from dataclasses import dataclass

import numpy as np

from harness.core.arrays import Array, Floats
from harness.sim.free_flight import FreeFlight

# PX4's usual home, near Zurich. It checks the field against its own model of the Earth's.
HOME_DEG = (47.397742, 8.545594)
HOME_M = 488.0
EARTH_FIELD_GAUSS = np.array([0.2152, 0.0108, 0.4293])
EARTH_RADIUS_M = 6_371_000

TO_FRD = np.array([1.0, -1.0, -1.0])  # from forward-left-up, and back

# Standard deviations. PX4 declares a sensor stuck if it repeats itself, so none is zero.
_GYRO_DPS, _ACCEL_MPS2, _FIELD_GAUSS, _BARO_M, _GPS_MPS = 0.1, 0.02, 0.002, 0.05, 0.02
_GPS_M, _GPS_WANDER_S = 0.3, 60.0
_NOISE_ROWS = 4096


@dataclass(frozen=True)
class Sample:
    t_s: float
    gyro_rad_s: Floats
    accel_mps2: Floats
    attitude: Floats  # w, x, y, z; the truth, from which ArduPilot makes its own compass
    position_m: Floats  # with the GPS's wander in north and east
    velocity_mps: Floats
    noise: Floats  # unit normal draws for the slower sensors, which only PX4 is sent

    def field_gauss(self) -> Floats:
        w, axis = self.attitude[0], -self.attitude[1:]
        turned = np.cross(axis, np.cross(axis, EARTH_FIELD_GAUSS) + w * EARTH_FIELD_GAUSS)
        return np.asarray(EARTH_FIELD_GAUSS + 2 * turned + _FIELD_GAUSS * self.noise[:3])

    def baro_m(self) -> float:
        return float(HOME_M - self.position_m[2] + _BARO_M * self.noise[3])

    def pressure_hpa(self) -> float:
        """In the standard atmosphere."""
        return float(1013.25 * (1 - 2.25577e-5 * self.baro_m()) ** 5.25588)

    def gps(self) -> tuple[float, float, float, Floats]:
        """Latitude and longitude in degrees, height above the sea, and velocity."""
        north, east, down = self.position_m
        return (
            HOME_DEG[0] + math.degrees(north / EARTH_RADIUS_M),
            HOME_DEG[1] + math.degrees(east / EARTH_RADIUS_M) / math.cos(math.radians(HOME_DEG[0])),
            HOME_M - down + _BARO_M * self.noise[4],
            self.velocity_mps + _GPS_MPS * self.noise[5:8],
        )


class AutopilotSensors:
    def __init__(self, plant: FreeFlight, hz: float, seed: list[int]) -> None:
        self._plant, self._hz = plant, hz
        self._random = np.random.default_rng(seed)
        self._wander_m = np.zeros(3)
        self.wander_rms_m = _GPS_M
        self.count = 0

    def sample(self, gyro_dps: Array) -> Sample:
        """The next one. `gyro_dps` is forward-left-up, and has the scenario's noise and faults."""
        if self.count % _NOISE_ROWS == 0:
            self._noise = self._random.standard_normal((_NOISE_ROWS, 16))
        noise, plant = self._noise[self.count % _NOISE_ROWS], self._plant
        self.count += 1
        share = 1 / (_GPS_WANDER_S * self._hz)
        kick_m = self.wander_rms_m * math.sqrt(2 * share) * noise[:2]
        self._wander_m[:2] += kick_m - share * self._wander_m[:2]
        w, x, y, z = plant.attitude[0]
        return Sample(
            self.count / self._hz,
            np.radians(gyro_dps * TO_FRD + _GYRO_DPS * noise[2:5]),
            plant.specific_force_mps2[0] * TO_FRD + _ACCEL_MPS2 * noise[5:8],
            np.array([w, x, -y, -z]),
            plant.position_m[0] * TO_FRD + self._wander_m,
            plant.velocity_mps[0] * TO_FRD,
            noise[8:],
        )
