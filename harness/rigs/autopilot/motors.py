"""The firmware's own rate loop as a controller, on the built-in aircraft in free flight."""

from collections.abc import Callable
from functools import partial
from typing import Protocol, cast

from firmware_bridge.mavlink.parameters import read_parameter
from harness.controllers.firmware import FirmwareSpec
from harness.core.arrays import Array, Floats, Floats32
from harness.core.errors import InputError, RigError
from harness.core.flights import Flights
from harness.core.inputs import RateInputs
from harness.rigs.autopilot import AutopilotConfig
from harness.rigs.autopilot.craft import Craft, sample_hz
from harness.rigs.autopilot.session import Session
from harness.rigs.autopilot.wiring import read_wiring
from harness.rigs.base import Rig
from harness.rigs.batches import Traces, one_by_one
from harness.rigs.outside import AircraftKeys
from harness.scenario.draw import Episodes, draw
from harness.scenario.fields import Uniform, bounds
from harness.sim.clock import physics_hz
from harness.sim.free_flight import FreeFlight

HEIGHT_M = 25.0
MAX_TILT_DEG = 60
MAX_EPISODES = 1000
MAX_DURATION_S = 120
MAX_UNANSWERED = 0.02  # of a scored flight's samples

_GROUNDED = "it touched the ground"
# These would read 0 whatever happened. Firmware clips its commands before we see them, and
# ArduCopter's saturate at MOT_SPIN_MIN and MOT_SPIN_MAX, short of the ends that are scored.
_UNSEEN = {"px4": {"out_of_range_pct"}, "ardupilot": {"out_of_range_pct", "saturation_pct"}}
_THRUST_IS_THRUST = 8  # a bit of ArduCopter's GUID_OPTIONS; without it, thrust is a climb rate


class _StickKeys(AircraftKeys, Protocol):
    """The further keys of a scenario in which firmware is given rate setpoints."""

    link_hz: float | Uniform

    def duration_bounds_s(self) -> tuple[float, float]: ...


class AutopilotMotorRig(Rig):
    """Other controllers fly the same free body without firmware, so that they can be compared."""

    config: AutopilotConfig

    def _firmware(self, controller: str) -> str | None:
        spec = self.scenario.controllers[controller]
        return spec.firmware if isinstance(spec, FirmwareSpec) and not spec.loads else None

    def supplies(self, controller: str) -> bool:
        return self._firmware(controller) is not None

    def check(self) -> None:
        firmwares = set(filter(None, map(self._firmware, self.scenario.controllers)))
        if not firmwares:
            raise InputError(
                "the autopilot rig needs a controller with `firmware: px4` or `ardupilot`. "
                "Stock firmware cannot be flown by motor commands, so a policy does not run on it"
            )
        if len(firmwares) > 1 and self.config.link is not None:
            raise InputError(
                "--link reaches one firmware; leave it out to use both SITLs' own ports"
            )
        self._wirings = {name: read_wiring(self.config, 1, name) for name in firmwares}
        self._refuse_the_impossible()
        self._sessions: dict[str, tuple[Session, _FirmwareLoop]] = {}

    def measures(self, controller: str) -> set[str]:
        firmware = self._firmware(controller)
        return super().measures(controller) - _UNSEEN.get(firmware or "", set())

    def fly(self, episodes: Episodes, controller: str, traces: Traces = True) -> Flights:
        firmware = self._firmware(controller)
        if firmware is None:
            return one_by_one(episodes, partial(self._fly_alone, controller), traces)
        session, loop = self._sessions.get(firmware) or self._start(firmware, episodes)
        return one_by_one(episodes, partial(self._fly_firmware, session, loop), traces)

    def _start(self, firmware: str, episodes: Episodes) -> tuple[Session, "_FirmwareLoop"]:
        first = episodes.subset([0])
        session = Session(self._wirings[firmware], first, self.config, self.folder)
        loop = _FirmwareLoop(session.crafts[0])
        with session.starting():
            if firmware == "ardupilot":
                loop.thrust = _ardupilot_thrust(session, session.crafts[0])
        self._sessions[firmware] = session, loop
        return session, loop

    def _fly_firmware(
        self, session: Session, loop: "_FirmwareLoop", episode: Episodes, traced: bool
    ) -> Flights:
        craft = session.crafts[0]
        craft.plant.refit(episode, faults=False)
        session.hover([HEIGHT_M])
        start_s, unanswered = craft.t_s, craft.simulator.unanswered
        flights = self.task.fly(episode, loop, _AlreadyFlying(craft.plant), traced=traced)
        missed = (craft.simulator.unanswered - unanswered) / ((craft.t_s - start_s) * craft.hz)
        for name in _UNSEEN[craft.wiring.firmware]:
            del flights.metrics[name]
        flights.lose(craft.plant.touched_ground, _GROUNDED)
        if not flights.diverged[0]:
            # The heartbeat that tells of a failsafe in the last second is still to come.
            craft.plant.refit(episode, faults=False)
            session.hold([HEIGHT_M], seconds=1.2)
            if missed > MAX_UNANSWERED:
                raise RigError(
                    f"the firmware missed {missed:.0%} of its samples, so its score would be this "
                    "computer's; close other programs"
                )
        flights.facts = {"kind": "firmware", **session.facts}
        return flights

    def _fly_alone(self, controller: str, episode: Episodes, traced: bool) -> Flights:
        loaded = self.controllers[controller]
        plant = FreeFlight(physics_hz(loaded.loop_hz), HEIGHT_M)
        flights = self.task.fly(episode, loaded.start(episode), plant, traced=traced)
        flights.facts = {**loaded.facts, "flown": "in free flight, without firmware"}
        flights.lose(plant.touched_ground, _GROUNDED)
        return flights

    def _refuse_the_impossible(self) -> None:
        scenario = cast(_StickKeys, self.scenario)
        airframe = scenario.airframe
        problems: dict[str, object] = {
            "a pivoted airframe (`airframe.pivoted`), which cannot fly free": airframe.pivoted,
            "a twin without its mass (`airframe.scale_known`)": not airframe.scale_known,
            f"more than {MAX_EPISODES} `episodes`": self.scenario.episodes > MAX_EPISODES,
            f"episodes over {MAX_DURATION_S} s": scenario.duration_bounds_s()[1] > MAX_DURATION_S,
        }
        for name, spec in self.scenario.controllers.items():
            if isinstance(spec, FirmwareSpec) and not spec.loads:
                hz = sample_hz(spec.firmware)
                own_rate = f"`loop_hz` for {name}, which keeps its own rate; give it to the others"
                problems[own_rate] = spec.loop_hz or scenario.loop_hz
                problems[f"`link_hz` over {hz:g} on {name}"] = bounds(scenario.link_hz)[1] > hz
        for problem, present in problems.items():
            if present:
                raise InputError(f"the autopilot rig cannot fly {problem}")
        if (tilt_deg := self.task.greatest_tilt_deg(draw(self.scenario))) > MAX_TILT_DEG:
            raise InputError(
                f"`maneuver`: these sticks tilt the aircraft by {tilt_deg:.0f}°, but in free "
                f"flight it stays airborne only up to {MAX_TILT_DEG}°; see autopilot_doublets"
            )

    def close(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1][0].close()


class _FirmwareLoop:
    """The firmware as a rate controller: setpoints by MAVLink, the gyro by the simulator link."""

    def __init__(self, craft: Craft) -> None:
        self._craft = craft
        self.loop_hz = craft.hz
        self.motor_range = 0.0, 1.0
        self.extras: dict[str, Floats32] = {}
        self.thrust: Callable[[float], float] = float  # PX4's thrust is the mean motor command

    def reset(self, inputs: RateInputs) -> None:
        self._craft.guidance = None

    def step(self, inputs: RateInputs) -> Floats32:
        if inputs.frame[0]:
            self._craft.send_rates(inputs.setpoint_dps[0], self.thrust(inputs.throttle[0, 0]))
        return self._craft.exchange(inputs.gyro_dps[0])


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
