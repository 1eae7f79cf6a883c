"""What the rigs on other people's simulators share: their refusals, and flying a rate plant."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, Protocol

from firmware_bridge.ports.address import Address, parse_url
from harness.controllers.build import DEFAULT_LOOP_HZ, RateDesign
from harness.core.errors import InputError
from harness.core.flights import Flights
from harness.core.shipped import shipped
from harness.rigs.base import Rig, RigOptions
from harness.scenario.airframe import Airframe
from harness.scenario.draw import Episodes
from harness.scenario.faults import Faults
from harness.scenario.fields import Section, children
from harness.scenario.reading import read_model
from harness.tasks.rate.loop.stepped import Plant, fly_one_by_one, fly_stepped
from harness.tasks.rate.scenario import RateScenario

# Faults that act on sticks and gyro, and so on every rig; and those on mass, which each rig applies
# or refuses. Any other is taken to need the built-in physics, so that a new one is never ignored.
_AROUND_THE_PLANT = ("gyro_bias", "vibration", "link")
_MASS_FAULTS = ("mass_error_pct", "inertia_error_pct")
# These describe an airframe, or are applied around the plant.
_NOT_PHYSICS = ("name", "scale_known", "validated", "rotor.delay_ms")


def differences(value: Any, reference: Any, path: str = "") -> Iterator[str]:
    """The dotted paths of the keys in which two sections differ."""
    if not isinstance(value, Section):
        # One number stands for a list of equal ones.
        listed = isinstance(value, tuple) and not isinstance(reference, tuple)
        if value != ((reference,) * len(value) if listed else reference):
            yield path
        return
    for name, child in children(value).items():
        yield from differences(child, getattr(reference, name), f"{path}.{name}".lstrip("."))


def airframe_differences(airframe: Airframe, shipped_name: str) -> list[str]:
    reference = read_model(shipped("airframe")[shipped_name], Airframe)
    return [
        f"airframe.{key}" for key in differences(airframe, reference) if key not in _NOT_PHYSICS
    ]


def mass_faults(scenario: RateScenario) -> list[str]:
    keys = differences(scenario.faults, Faults(), "faults")
    return [key for key in keys if key.split(".")[1] in _MASS_FAULTS]


def refuse(rig: str, keys: list[str], reason: str) -> None:
    if keys:
        raise InputError(f"the {rig} rig cannot apply {', '.join(keys)}: {reason}")


def server_address(options: RigOptions, scheme: str, *also_used: str) -> Address | None:
    """The `--link` of a simulator's rig, after refusing the options that mean nothing to it."""
    used = ("rig", "link", "folder", *also_used)
    unused = [
        name
        for name, value in vars(options).items()
        if name not in used and value != getattr(RigOptions(), name)
    ]
    refuse(options.rig, unused, "it has no such option")
    address = parse_url(options.link) if options.link else None
    if address and address.scheme != scheme:
        raise InputError(f"--link {options.link}: the {options.rig} rig needs {scheme}:HOST:PORT")
    return address


class OutsidePlant(Plant, Protocol):
    """Holds one aircraft, so `reset` takes one episode."""

    def load(self, episode: Episodes) -> None:
        """Have the simulator ready for this episode. `reset` does it too."""

    def finish(self) -> dict[str, Any]:
        """Facts for the record. Raises `RigError` if the flight was not what it should be."""


class OutsideRateRig(Rig):
    scenario: RateScenario

    def __init__(self, scenario: RateScenario, options: RigOptions) -> None:
        super().__init__(scenario, options)
        faults = differences(scenario.faults, Faults(), "faults")
        keys = [key for key in faults if key.split(".")[1] not in _AROUND_THE_PLANT + _MASS_FAULTS]
        keys += ["payload.release_s"] * (scenario.payload.release_s is not None)
        refuse(options.rig, keys, "its simulator has no such input")
        self.designs: dict[str, RateDesign] = {}
        self.loops_hz: dict[str, float] = {}
        for name, spec in scenario.controllers.items():
            if spec.train is None:
                self.designs[name] = RateDesign(scenario, name)
                self.loops_hz[name] = self.designs[name].loop_hz
            else:
                self.loops_hz[name] = spec.loop_hz or scenario.loop_hz or DEFAULT_LOOP_HZ

    @abstractmethod
    def plant(self) -> OutsidePlant:
        """The simulator, reached on first use and kept until `close`."""

    def fly(self, episodes: Episodes, controller: str, traces: bool = True) -> Flights:
        design, plant = self.designs[controller], self.plant()

        def fly_one(episode: Episodes) -> Flights:
            plant.load(episode)  # before any kernel compiles, so that a failure is told at once
            flights = fly_stepped(episode, design.controller(), plant, traces=traces)
            flights.facts = {**design.facts, **plant.finish()}
            return flights

        return fly_one_by_one(episodes, fly_one)
