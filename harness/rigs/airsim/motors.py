"""AirSim as a plant that takes motor commands, one physics step at a time."""

from dataclasses import replace

import numpy as np

from harness.core.arrays import Array, Floats, Floats32
from harness.core.constants import RAD_S_PER_RPM
from harness.core.errors import InputError
from harness.core.flights import Flights
from harness.rigs.airsim import AirsimConfig
from harness.rigs.airsim.client import COLLIDED, Client, Kinematics
from harness.rigs.airsim.clock import AirsimClock
from harness.rigs.airsim.connect import airsim_address, connect, unsuitable
from harness.rigs.airsim.settings import (
    DEFAULT_ALTITUDE_M,
    PHYSICS_PERIOD_S,
    SHORTEST_STEP_S,
    divides,
    rate_settings,
)
from harness.rigs.outside import MotorRig, airframe_differences
from harness.scenario.draw import Episodes

# AirSim's motors are front right, rear left, front left and rear right.
OURS_FOR_THEIRS = [1, 2, 3, 0]
THEIRS_FOR_OURS = [3, 0, 1, 2]
FLU_PER_FRD = np.array([1, -1, -1])
HELD_AT_M = np.array([0.0, 0.0, -20.0])  # clear of the ground, in almost the same air
LONGEST_DRIFT_M = 2.0
ALTITUDE_TOLERANCE_M = 100  # 1 % of the air's density, and so of thrust
SPIN_UP_S = 0.045  # nine of the rotors' time constants
GRID_S = 0.001  # the built-in rig's tick: motor noise is drawn on it, and latency rounded to it


class DrivenVehicle:
    """AirSim's first vehicle, whose motors the harness commands."""

    lag_ticks = 1  # the flight controller hands a command to the rotors after the physics step

    def __init__(self, client: Client) -> None:
        self.client = client
        self.tick_hz = 1 / client.settings.physics_step_s
        self._vehicle = next(iter(client.settings.vehicles))
        self._clock = AirsimClock(client, self._vehicle)

    def load(self, episode: Episodes) -> None:
        if len(episode) != 1:
            raise InputError("the airsim rig flies one episode at a time")

    def spin_up(self, episodes: Episodes, throttle: Floats, at_m: Floats) -> None:
        self.load(episodes)
        self.client.take_over([self._vehicle])
        self.client.set_kinematics(self._vehicle, Kinematics.at_rest(at_m))
        self._clock.start()
        for _ in range(round(SPIN_UP_S * self.tick_hz)):
            self.drive(np.full((1, 4), throttle[0], np.float32))
        self._started_ns = self._clock.now_ns  # it lay on the ground before

    def drive(self, motors: Floats32) -> tuple[Kinematics, Floats]:
        """Apply commands [1, 4] for a physics step. Gives the motion, and the rotors' rpm."""
        client, vehicle = self.client, self._vehicle
        client.command_motors(vehicle, motors[0, OURS_FOR_THEIRS].tolist())
        now = self._clock.advance(1 / self.tick_hz)
        return now, client.rotor_speeds(vehicle)[THEIRS_FOR_OURS] / RAD_S_PER_RPM

    def finish(self, flights: Flights) -> dict[str, object]:
        self._clock.require_held()
        flights.lose(self.client.collided(self._vehicle, self._started_ns), COLLIDED)
        return {"simulator": self.client.family, **self._clock.facts()}

    def close(self) -> None:
        self.client.close()


class AirsimMotorPlant(DrivenVehicle):
    """AirSim's vehicle flies free, so it is put back whenever it has drifted from its place.

    Its drag has no torque, so that leaves the rotation as it was.
    """

    def reset(self, episodes: Episodes, throttle: Floats) -> None:
        self.spin_up(episodes, throttle, HELD_AT_M)

    def step(self, motors: Floats32) -> tuple[Array, Array]:
        now, rpm = self.drive(motors)
        if np.abs(now.position - HELD_AT_M).max() > LONGEST_DRIFT_M:
            held = replace(now, position=HELD_AT_M, linear_velocity=np.zeros(3))
            self.client.set_kinematics(self._vehicle, held)
        return np.degrees(now.angular_velocity * FLU_PER_FRD)[None], rpm[None]


class AirsimMotorRig(MotorRig):
    config: AirsimConfig
    plant_class: type[DrivenVehicle] = AirsimMotorPlant

    def check(self) -> None:
        super().check()
        self._address = airsim_address(self.config)
        if self.config.detections != "simulator":
            self.refuse(["detections"], "this task has no cameras")
        keys = self.payload_keys + self.mass_faults
        keys += ["this airframe"] * bool(airframe_differences(self.aircraft.airframe, "airsim"))
        self.refuse(keys, "its vehicle is compiled in; fly `airframe: airsim`, unchanged")

        self._ticks_s = [1 / loop_hz for loop_hz in self.loops_hz.values()]
        tick_s = min(self._ticks_s)
        steps_s = (tick_s / parts for parts in range(1, int(tick_s / SHORTEST_STEP_S + 1e-3) + 1))
        step_s = next(filter(self._suits, steps_s), None)
        if step_s is None:
            rates = ", ".join(f"{name} {hz:g} Hz" for name, hz in self.loops_hz.items())
            raise InputError(f"no physics step of AirSim holds all of these loop_hz: {rates}")
        if self.least_latency_s < step_s / 2:
            self.refuse([f"latency_ms under {1e3 * step_s:.3g}"], "commands act a step late")
        self._step_s = step_s

    def _suits(self, step_s: float) -> bool:
        """Whether this physics step holds every loop, and the noise and latency as built in."""
        if not all(divides(step_s, tick_s) for tick_s in self._ticks_s):
            return False
        if step_s <= 1.001 * GRID_S:
            return True
        least_s, most_s = self.least_latency_s, self.most_latency_s
        rounding_s = abs(least_s - step_s * round(least_s / step_s))
        return (
            step_s <= 1.001 * min(least_s, PHYSICS_PERIOD_S)  # a step is part of the latency
            and least_s == most_s
            and rounding_s <= 1.001 * GRID_S / 2
            and not self.needs_grid()
        )

    def needs_grid(self) -> bool:
        """Whether the scenario has something that must be simulated in every millisecond."""
        return self.aircraft.noise.motor_pct != 0

    def open(self) -> DrivenVehicle:
        client = connect(
            self._address, rate_settings(self._step_s, self._address.port), self.folder
        )
        step_s = client.settings.physics_step_s
        if not self._suits(step_s):
            raise unsuitable(
                client,
                f"steps every {1e3 * step_s:.3g} ms, but this scenario's loop_hz, latency_ms "
                f"and noise need {1e3 * self._step_s:.3g} ms",
            )
        if abs(client.settings.altitude_m - DEFAULT_ALTITUDE_M) > ALTITUDE_TOLERANCE_M:
            raise unsuitable(
                client,
                f"has its OriginGeopoint at {client.settings.altitude_m:g} m, where its rotors "
                f"give another thrust than the airframe's at {DEFAULT_ALTITUDE_M} m",
            )
        return self.plant_class(client)
