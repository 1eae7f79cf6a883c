"""What the rigs share in which PX4 or ArduCopter is the controller that is scored."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Protocol, cast

from harness.controllers.firmware import FirmwareSpec
from harness.core.errors import InputError, RigError
from harness.core.flights import Flights
from harness.rigs.autopilot import AutopilotConfig
from harness.rigs.autopilot.session import Session
from harness.rigs.autopilot.wiring import read_wiring
from harness.rigs.base import Rig
from harness.rigs.batches import Traces, one_by_one
from harness.rigs.outside import AircraftKeys
from harness.scenario.draw import Episodes

MAX_EPISODES = 1000
MAX_DURATION_S = 120
MAX_UNANSWERED = 0.02  # of a scored flight's samples

# These would read 0 whatever happened. Firmware clips its commands before we see them, and
# ArduCopter's saturate at MOT_SPIN_MIN and MOT_SPIN_MAX, short of the ends that are scored.
_UNSEEN = {"px4": {"out_of_range_pct"}, "ardupilot": {"out_of_range_pct", "saturation_pct"}}

# Flies one episode, with a trace or without.
FlyOne = Callable[[Episodes, bool], Flights]


class _TimedKeys(AircraftKeys, Protocol):
    def duration_bounds_s(self) -> tuple[float, float]: ...


class FirmwareRig(Rig):
    """Other controllers fly the same aircraft without firmware, so that they can be compared."""

    config: AutopilotConfig

    @abstractmethod
    def impossible(self, firmwares: dict[str, str]) -> Iterator[str]:
        """Name what else of the scenario it cannot fly. `firmwares` is by controller."""

    @abstractmethod
    def prepare(self, session: Session) -> FlyOne:
        """Set up the proven firmware before it is armed, and say how it flies an episode."""

    @abstractmethod
    def fly_alone(self, controller: str, episode: Episodes, traced: bool) -> Flights:
        """Fly one episode with a controller that is not firmware."""

    def _firmware(self, controller: str) -> str | None:
        spec = self.scenario.controllers[controller]
        return spec.firmware if isinstance(spec, FirmwareSpec) and not spec.loads else None

    def supplies(self, controller: str) -> bool:
        return self._firmware(controller) is not None

    def check(self) -> None:
        named = {name: each for name in self.scenario.controllers if (each := self._firmware(name))}
        firmwares = set(named.values())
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
        problems = chain(self._impossible_for_any_task(named), self.impossible(named))
        if problem := next(problems, None):
            raise InputError(f"the autopilot rig cannot fly {problem}")
        self._sessions: dict[str, tuple[Session, FlyOne]] = {}

    def _impossible_for_any_task(self, firmwares: dict[str, str]) -> Iterator[str]:
        scenario = cast(_TimedKeys, self.scenario)
        if scenario.airframe.pivoted:
            yield "a pivoted airframe (`airframe.pivoted`), which cannot fly free"
        if not scenario.airframe.scale_known:
            yield "a twin without its mass (`airframe.scale_known`)"
        if self.scenario.episodes > MAX_EPISODES:
            yield f"more than {MAX_EPISODES} `episodes`"
        if scenario.duration_bounds_s()[1] > MAX_DURATION_S:
            yield f"episodes over {MAX_DURATION_S} s"
        for name in firmwares:
            if self.scenario.controllers[name].loop_hz or scenario.loop_hz:
                yield f"`loop_hz` for {name}, which keeps its own rate; give it to the others"

    def measures(self, controller: str) -> set[str]:
        firmware = self._firmware(controller)
        return super().measures(controller) - _UNSEEN.get(firmware or "", set())

    def fly(self, episodes: Episodes, controller: str, traces: Traces = True) -> Flights:
        firmware = self._firmware(controller)
        if firmware is None:
            return one_by_one(episodes, partial(self.fly_alone, controller), traces)
        if firmware not in self._sessions:
            first = episodes.subset([0])
            session = Session(self._wirings[firmware], first, self.config, self.folder)
            with session.starting():
                fly_one = self.prepare(session)
            self._sessions[firmware] = session, fly_one
        return one_by_one(episodes, self._sessions[firmware][1], traces)

    def close(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1][0].close()


def from_a_hover(
    session: Session, height_m: float, fly: FlyOne, episode: Episodes, traced: bool
) -> Flights:
    """Bring the episode's aircraft to rest, `fly` it, and see that the firmware really flew it."""
    craft = session.crafts[0]
    craft.plant.refit(episode, faults=False)
    session.hover([height_m])
    start_s, unanswered = craft.t_s, craft.simulator.unanswered
    craft.guidance = None
    flights = fly(episode, traced)
    missed = (craft.simulator.unanswered - unanswered) / ((craft.t_s - start_s) * craft.hz)
    for name in _UNSEEN[craft.wiring.firmware]:
        del flights.metrics[name]
    if not flights.diverged[0]:
        # The heartbeat that tells of a failsafe in the last second is still to come.
        craft.plant.refit(episode, faults=False)
        session.hold([height_m], seconds=1.2)
        if missed > MAX_UNANSWERED:
            raise RigError(
                f"the firmware missed {missed:.0%} of its samples, so its score would be this "
                "computer's; close other programs"
            )
    flights.facts = {"kind": "firmware", **session.facts}
    return flights
