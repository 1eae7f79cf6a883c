"""The firmware's own rate loop as a controller, on the built-in aircraft in free flight."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol, cast

from firmware_bridge.mavlink.parameters import read_parameter
from firmware_bridge.mavlink.wire import rate_target
from harness.core.arrays import Array, Floats, Floats32
from harness.core.errors import InputError
from harness.core.flights import Flights
from harness.core.inputs import RateInputs
from harness.rigs.autopilot.craft import Craft, sample_hz
from harness.rigs.autopilot.firmware import FirmwareRig, FlyOne, from_a_hover
from harness.rigs.autopilot.session import Session
from harness.scenario.draw import Episodes, draw
from harness.scenario.fields import Uniform, bounds
from harness.sim.clock import physics_hz
from harness.sim.free_flight import FreeFlight

HEIGHT_M = 25.0
MAX_TILT_DEG = 60

_GROUNDED = "it touched the ground"
_THRUST_IS_THRUST = 8  # a bit of ArduCopter's GUID_OPTIONS; without it, thrust is a climb rate


class _StickKeys(Protocol):
    """The further keys of a scenario in which firmware is given rate setpoints."""

    link_hz: float | Uniform


class AutopilotMotorRig(FirmwareRig):
    def check(self) -> None:
        super().check()
        if (tilt_deg := self.task.greatest_tilt_deg(draw(self.scenario))) > MAX_TILT_DEG:
            raise InputError(
                f"`maneuver`: these sticks tilt the aircraft by {tilt_deg:.0f}°, but in free "
                f"flight it stays airborne only up to {MAX_TILT_DEG}°; see autopilot_doublets"
            )

    def impossible(self, firmwares: dict[str, str]) -> Iterator[str]:
        link_hz = bounds(cast(_StickKeys, self.scenario).link_hz)[1]
        for name, firmware in firmwares.items():
            if link_hz > (hz := sample_hz(firmware)):
                yield f"`link_hz` over {hz:g} on {name}"

    def prepare(self, session: Session) -> FlyOne:
        craft = session.crafts[0]
        loop = _FirmwareLoop(craft)
        if craft.wiring.firmware == "ardupilot":
            loop.thrust = _ardupilot_thrust(session, craft)

        def fly(episode: Episodes, traced: bool) -> Flights:
            flights = self.task.fly(episode, loop, _AlreadyFlying(craft.plant), traced=traced)
            flights.lose(craft.plant.touched_ground, _GROUNDED)
            return flights

        return partial(from_a_hover, session, HEIGHT_M, fly)

    def fly_alone(self, controller: str, episode: Episodes, traced: bool) -> Flights:
        loaded = self.controllers[controller]
        plant = FreeFlight(physics_hz(loaded.loop_hz), HEIGHT_M)
        flights = self.task.fly(episode, loaded.start(episode), plant, traced=traced)
        flights.facts = {**loaded.facts, "flown": "in free flight, without firmware"}
        flights.lose(plant.touched_ground, _GROUNDED)
        return flights


class _FirmwareLoop:
    """The firmware as a rate controller: setpoints by MAVLink, the gyro by the simulator link."""

    def __init__(self, craft: Craft) -> None:
        self._craft = craft
        self.loop_hz = craft.hz
        self.motor_range = 0.0, 1.0
        self.extras: dict[str, Floats32] = {}
        self.thrust: Callable[[float], float] = float  # PX4's thrust is the mean motor command

    def reset(self, inputs: RateInputs) -> None:
        pass

    def step(self, inputs: RateInputs) -> Floats32:
        craft = self._craft
        if inputs.frame[0]:
            asked = inputs.setpoint_dps[0], self.thrust(inputs.throttle[0, 0])
            craft.send_scored(rate_target(craft.time_us, craft.vehicle.target, *asked))
        return craft.exchange(inputs.gyro_dps[0])


class _AlreadyFlying:
    """The hovering aircraft as a plant, whose reset starts the episode's faults and no more."""

    lag_ticks = 0

    def __init__(self, plant: FreeFlight) -> None:
        self._plant, self.tick_hz = plant, plant.tick_hz

    def reset(self, episodes: Episodes, throttle: Floats) -> None:
        self._plant.refit(episodes, faults=True)

    def step(self, motors: Floats32) -> tuple[Array, Array]:
        return self._plant.step(motors)


def _ardupilot_thrust(session: Session, craft: Craft) -> Callable[[float], float]:
    """From a mean motor command to the thrust that ArduCopter turns into it."""
    options = int(read_parameter(craft.vehicle, "GUID_OPTIONS"))
    session.change_parameter(craft, "GUID_OPTIONS", options | _THRUST_IS_THRUST)
    expo, low, high = (
        read_parameter(craft.vehicle, f"MOT_{name}")
        for name in ("THST_EXPO", "SPIN_MIN", "SPIN_MAX")
    )

    def thrust(throttle: float) -> float:
        share = min(max((throttle - low) / (high - low), 0), 1)
        return (1 - expo) * share + expo * share**2

    return thrust
