"""AirSim as a plant that flies free on motor commands, in the scenario's wind."""

from dataclasses import replace
from typing import cast

import numpy as np

from harness.core.arrays import Floats, Floats32
from harness.core.constants import GRAVITY_MPS2
from harness.core.quaternions import body_to_world
from harness.rigs.airsim.client import Kinematics
from harness.rigs.airsim.motors import FLU_PER_FRD, AirsimMotorRig, DrivenVehicle
from harness.rigs.outside import FlightKeys
from harness.rigs.plants import FlightState
from harness.scenario.draw import Episodes

_WIND_STEP_MPS = 0.01  # a smaller change is not worth a call


class AirsimFlightPlant(DrivenVehicle):
    """The path's origin is where the vehicle spawns."""

    def reset(self, episodes: Episodes, throttle: Floats, start: FlightState) -> FlightState:
        still = Kinematics.at_rest(start.position_m * FLU_PER_FRD)
        self.spin_up(episodes, throttle, still.position)
        moving = replace(still, linear_velocity=start.velocity_mps * FLU_PER_FRD)
        self.client.set_kinematics(self._vehicle, moving)
        self._wind_mps: Floats = np.zeros(3)
        return start

    def step(self, motors: Floats32, expected: FlightState) -> FlightState:
        if np.abs(expected.wind_mps - self._wind_mps).max() > _WIND_STEP_MPS:
            self._wind_mps = expected.wind_mps
            self.client.set_wind(self._wind_mps * FLU_PER_FRD)
        now, rpm = self.drive(motors)
        attitude = now.orientation * [1, *FLU_PER_FRD]
        felt_mps2 = now.linear_acceleration * FLU_PER_FRD + [0, 0, GRAVITY_MPS2]
        return replace(
            expected,
            position_m=now.position * FLU_PER_FRD,
            velocity_mps=now.linear_velocity * FLU_PER_FRD,
            attitude=attitude,
            rate_dps=np.degrees(now.angular_velocity * FLU_PER_FRD),
            rpm=rpm,
            specific_force_mps2=body_to_world(attitude).T @ felt_mps2,
        )


class AirsimFlightRig(AirsimMotorRig):
    plant_class = AirsimFlightPlant
    own_faults = ("wind", "dryden")

    def check(self) -> None:
        self._flight = cast(FlightKeys, self.scenario)
        super().check()
        if self._flight.drag_area_cm2 != 0:
            self.refuse(["drag_area_cm2"], "its vehicle has a drag of its own")

    def needs_grid(self) -> bool:
        flight = self._flight
        gusty = flight.faults.wind.gust_mps != 0 or flight.faults.dryden.wind_mps != 0
        return super().needs_grid() or gusty or flight.noise.gps_m != 0
