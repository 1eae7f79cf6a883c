"""The firmware's own estimator and position loop as a controller, on the task's own aircraft."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from firmware_bridge.mavlink.link import Message
from firmware_bridge.mavlink.wire import position_target
from harness.controllers.base import Observed
from harness.core.arrays import Floats, Floats32
from harness.core.flights import Flights
from harness.rigs.autopilot.craft import Craft
from harness.rigs.autopilot.firmware import FirmwareRig, FlyOne, from_a_hover
from harness.rigs.autopilot.sensors import TO_FRD
from harness.rigs.autopilot.session import Session
from harness.rigs.outside import FlightKeys, differences
from harness.rigs.plants import FlightState
from harness.scenario.draw import Episodes
from harness.scenario.navigation import GpsDropout, NavigationSensors

SETPOINT_HZ = 50
LEAST_HOVER_M = 2.0  # between episodes

_ESTIMATE, _ESTIMATE_HZ = "LOCAL_POSITION_NED", 50
_OLDEST_ESTIMATE_S = 1.0
_LEVEL = np.array([1, 1, 0])  # the barometer reads the height, so it gets none of the GPS's error
# The firmware is given a receiver and an accelerometer of the rig's own, with only these changed.
_SENSOR_KEYS = ("sensors.gps.drift_pct", "sensors.gps.drift_s", "sensors.rotor_rpm")


class AutopilotFlightRig(FirmwareRig):
    def impossible(self, firmwares: dict[str, str]) -> Iterator[str]:
        scenario = cast(FlightKeys, self.scenario)
        keys = (
            *differences(scenario.sensors, NavigationSensors(), "sensors"),
            *differences(scenario.faults.gps_dropout, GpsDropout(), "faults.gps_dropout"),
        )
        for key in keys:
            if not key.startswith(_SENSOR_KEYS):
                yield f"`{key}`, since the firmware gets the rig's own GPS and accelerometer"

    def prepare(self, session: Session) -> FlyOne:
        craft = session.crafts[0]
        craft.sensors.wander_rms_m = 0  # the scenario says how wrong the GPS is
        craft.vehicle.stream(_ESTIMATE, _ESTIMATE_HZ)
        plant = _SensedByFirmware(craft)
        loop = _PositionLoop(craft, plant)

        def fly(episode: Episodes, traced: bool) -> Flights:
            return self.task.fly(episode, loop, plant, traced=traced)

        def fly_one(episode: Episodes, traced: bool) -> Flights:
            height_m = max(self.task.start_height_m(episode), LEAST_HOVER_M)
            with craft.vehicle.listening(plant.take):
                return from_a_hover(session, height_m, fly, episode, traced)

        return fly_one

    def fly_alone(self, controller: str, episode: Episodes, traced: bool) -> Flights:
        loaded = self.controllers[controller]
        flights = self.task.fly(episode, loaded.start(episode), traced=traced)
        flights.facts = {**loaded.facts, **flights.facts, "flown": "without firmware"}
        return flights


class _SensedByFirmware:
    """A plant that leaves the physics to the task's model, and shows it to the firmware's sensors.

    The firmware cannot be moved, so the path is laid out from wherever it hovers.
    """

    lag_ticks = 0

    def __init__(self, craft: Craft) -> None:
        self._craft, self.tick_hz = craft, craft.plant.tick_hz
        self._clock_offset_s = -np.inf  # the firmware's clock less ours
        self._estimate: Message | None = None

    def take(self, message: Message) -> None:
        if message.get_type() == _ESTIMATE:
            self._estimate = message
            # The message that was least delayed shows it best.
            offset_s = message.time_boot_ms / 1000 - self._craft.t_s
            self._clock_offset_s = max(self._clock_offset_s, offset_s)

    def reset(self, episodes: Episodes, throttle: Floats, start: FlightState) -> FlightState:
        plant, fix_m = self._craft.plant, self._fix_m(start)
        self._shift_m = plant.position_m[0] - fix_m
        self.local_origin_m = fix_m - self._local_estimate_m()
        return replace(
            start,
            velocity_mps=plant.velocity_mps[0],
            attitude=plant.attitude[0],
            rate_dps=plant.rate_dps[0],
            rpm=plant.rpm[0],
            believed_m=fix_m,
        )

    def step(self, motors: Floats32, expected: FlightState) -> FlightState:
        sensed_m = self._fix_m(expected) + self._shift_m
        self._craft.plant.place(expected.motion() | {"position": sensed_m})
        return replace(expected, believed_m=self.local_origin_m + self._local_estimate_m())

    @staticmethod
    def _fix_m(state: FlightState) -> Floats:
        return np.asarray(state.position_m + _LEVEL * state.gps_error_m)

    def _local_estimate_m(self) -> Floats:
        """Where the firmware believes that it is now, from the origin that it has chosen."""
        if (latest := self._estimate) is not None:
            age_s = self._craft.t_s + self._clock_offset_s - latest.time_boot_ms / 1000
            motion = np.array([[latest.x, latest.y, latest.z], [latest.vx, latest.vy, latest.vz]])
            if age_s < _OLDEST_ESTIMATE_S and np.isfinite(motion).all():
                return np.asarray((motion[0] + age_s * motion[1]) * TO_FRD)
        raise self._craft.trouble(f"does not say where it is, by {_ESTIMATE}")


class _PositionLoop:
    """The firmware as a controller: the path by MAVLink, the gyro by the simulator link."""

    def __init__(self, craft: Craft, plant: _SensedByFirmware) -> None:
        self._craft, self._plant = craft, plant
        self.loop_hz = craft.hz
        self.extras: dict[str, Floats32] = {}

    def reset(self, observed: Observed) -> None:
        pass

    def step(self, observed: Observed) -> Floats32:
        craft = self._craft
        if craft.due(SETPOINT_HZ):
            local_m = observed["target_m"][0] - self._plant.local_origin_m
            motion = np.array([local_m, observed["target_mps"][0], observed["target_mps2"][0]])
            craft.send_scored(position_target(craft.time_us, craft.vehicle.target, motion.tolist()))
        return craft.exchange(observed["gyro_dps"][0])
