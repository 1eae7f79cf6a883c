"""What the rigs that supply a plant share: flying on it, and their refusals."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Protocol, cast

from harness.controllers.base import DEFAULT_LOOP_HZ
from harness.core.flights import Flights
from harness.core.shipped import shipped
from harness.rigs.base import Rig
from harness.rigs.batches import Traces, one_by_one
from harness.scenario.airframe import Airframe
from harness.scenario.draw import Episodes
from harness.scenario.faults import Faults, Timed
from harness.scenario.fields import Section, Uniform, bounds, children
from harness.scenario.navigation import FreeFaults, NavigationSensors
from harness.scenario.reading import read_model
from harness.sim.formation.plant import NOMINAL_LAG_S

# Each rig applies or refuses these.
_MASS_FAULTS = ("mass_error_pct", "inertia_error_pct")
# These describe an airframe, or are applied around the plant.
_NOT_PHYSICS = (
    "name",
    "scale_known",
    "validated",
    "flight_mae_dps",
    "twin_mae_dps",
    "fit_hash",
    "assumed",
    "rotor.delay_ms",
)


def differences(value: object, reference: object, path: str = "") -> Iterator[str]:
    """The dotted paths of the keys in which two sections differ."""
    if not isinstance(value, Section):
        # One number stands for a list of equal ones.
        if isinstance(value, tuple) and not isinstance(reference, tuple):
            reference = (reference,) * len(value)
        if value != reference:
            yield path
        return
    for name, child in children(value).items():
        yield from differences(child, getattr(reference, name), f"{path}.{name}".lstrip("."))


def airframe_differences(airframe: Airframe, shipped_name: str) -> list[str]:
    reference = read_model(shipped("airframe")[shipped_name], Airframe)
    return [
        f"airframe.{key}" for key in differences(airframe, reference) if key not in _NOT_PHYSICS
    ]


class OutsidePlant(Protocol):
    """A plant of any kind in another program. It holds one episode at a time."""

    def load(self, episode: Episodes) -> None:
        """Have the simulator ready for this episode."""

    def finish(self, flights: Flights) -> Mapping[str, object]:
        """Mark the episode as lost if the simulator saw it so, and give facts for the record.

        Raises `RigError` if the simulator did not fly it as asked.
        """

    def close(self) -> None: ...


class PlantRig(Rig):
    """Flies the task's own loop on an `OutsidePlant`."""

    _plant: OutsidePlant | None = None

    @abstractmethod
    def open(self) -> OutsidePlant:
        """Reach the simulator."""

    def plant(self) -> OutsidePlant:
        """The simulator, reached on first use and kept until `close`."""
        if self._plant is None:
            self._plant = self.open()
        return self._plant

    def fly(self, episodes: Episodes, controller: str, traces: Traces = True) -> Flights:
        loaded, plant = self.controllers[controller], self.plant()

        def fly_one(episode: Episodes, traced: bool) -> Flights:
            plant.load(episode)  # before any kernel compiles, so that a failure is told at once
            flights = self.task.fly(episode, loaded.start(episode), plant, traced=traced)
            flights.facts = {**loaded.facts, **flights.facts, **plant.finish(flights)}
            return flights

        return one_by_one(episodes, fly_one, traces)

    def close(self) -> None:
        plant, self._plant = self._plant, None
        if plant is not None:
            plant.close()


class _PayloadKeys(Protocol):
    mass_g: float | Uniform
    release_s: float | Uniform | None


class _NoiseKeys(Protocol):
    motor_pct: float | Uniform


class AircraftKeys(Protocol):
    """The keys of a scenario whose task needs the `MOTORS` or the `FLIGHT` plant."""

    airframe: Airframe
    payload: _PayloadKeys
    faults: Faults
    noise: _NoiseKeys
    latency_ms: float | Uniform
    loop_hz: float | None


class _NavigationNoiseKeys(_NoiseKeys, Protocol):
    gps_m: float | Uniform


class FlightKeys(AircraftKeys, Protocol):
    """The further keys of a scenario whose task needs the `FLIGHT` plant."""

    faults: FreeFaults
    noise: _NavigationNoiseKeys
    sensors: NavigationSensors
    drag_area_cm2: float | Uniform


class MotorRig(PlantRig):
    """Supplies a plant that takes motor commands, from another simulator's physics."""

    own_faults: tuple[str, ...] = ()  # those that the simulator can be given

    def check(self) -> None:
        self.aircraft = aircraft = cast(AircraftKeys, self.scenario)
        changed = differences(aircraft.faults, type(aircraft.faults)(), "faults")
        faults = {key: key.split(".")[1] for key in changed}
        possible = [
            name for name, each in aircraft.faults if isinstance(each, Timed) and each.any_plant
        ]
        possible += _MASS_FAULTS + self.own_faults
        keys = [key for key, name in faults.items() if name not in possible]
        keys += ["payload.release_s"] * (aircraft.payload.release_s is not None)
        self.refuse(keys, "its simulator has no such input")
        self.mass_faults = [key for key, name in faults.items() if name in _MASS_FAULTS]
        self.payload_keys = ["payload.mass_g"] * (aircraft.payload.mass_g != 0)
        ends = zip(
            bounds(aircraft.latency_ms), bounds(aircraft.airframe.rotor.delay_ms), strict=True
        )
        self.least_latency_s, self.most_latency_s = (sum(end) / 1e3 for end in ends)
        self.loops_hz = {
            name: self.controllers[name].loop_hz
            if name in self.controllers
            else spec.loop_hz or aircraft.loop_hz or DEFAULT_LOOP_HZ
            for name, spec in self.scenario.controllers.items()
        }


class VelocityRig(PlantRig):
    """Supplies the `VELOCITIES` plant with vehicles that have a velocity loop of their own."""

    def check(self) -> None:
        if getattr(self.scenario, "lag_s", NOMINAL_LAG_S) != NOMINAL_LAG_S:
            self.refuse(["lag_s"], "its vehicles follow commands with their own dynamics")
        if getattr(self.scenario, "dynamics", "lag") != "lag":
            self.refuse(["dynamics: full"], "its vehicles are its own, and carry no load")
