"""The keys and checks of every task that flies one whole aircraft, held still or free."""

from collections.abc import Collection, Mapping
from typing import Annotated, ClassVar

from pydantic import Field

from harness.core.flights import DIVERGED_MS
from harness.scenario.airframe import Airframe
from harness.scenario.common import TRACED_AT_ONCE, AnyScenario
from harness.scenario.draw import lookup
from harness.scenario.faults import MAX_DURATION_S, Faults, Seconds, Timed
from harness.scenario.fields import (
    KeyProblem,
    Levels,
    Location,
    Needs,
    Number,
    Section,
    Three,
    Within,
    bounds,
)
from harness.scenario.margins import HasMargins
from harness.scenario.sensors import OptionalSensors

# Beyond this, the loss of thrust to airspeed is far more than a real side wind causes.
_MOST_THRUST_FADE = 0.5
MAX_FLIGHT_HOURS = 5000  # per controller, over all episodes
_FIRST = "first_episode"
_TRACED_S = 2000  # of flight in a batch: about 300 MB of signals


class Payload(Section):
    """A solid box fixed to the aircraft."""

    mass_g: Annotated[Number, Within(0, 100_000)] = 0.0
    offset_mm: Annotated[Three, Within(-2000, 2000), Needs()] = (0.0, 0.0, 0.0)
    """Its centre, from the airframe's centre of mass: forward, left, up."""
    size_mm: Annotated[Three, Within(0, 2000), Needs()] = (70.0, 35.0, 35.0)
    release_s: Annotated[Number | None, Within(0, MAX_DURATION_S), Needs()] = None
    """When it is dropped. Default: never."""


class Noise(Section):
    gyro_dps: Annotated[Levels, Within(0, 500)] = 0.0
    """Standard deviation of white noise in each gyro sample."""
    motor_pct: Annotated[Number, Within(0, 100)] = 0.0
    """Each millisecond, each command gets a uniform draw of ± this share of full scale."""


class AircraftScenario(HasMargins):
    """A subclass says how long its episodes are, and calls `_check_flight` as it is validated."""

    inferred_keys: ClassVar[tuple[str, ...]] = (_FIRST,)

    airframe: Airframe
    """A shipped airframe, an airframe file, or its keys."""
    payload: Payload = Field(default_factory=Payload)
    noise: Noise = Field(default_factory=Noise)
    sensors: OptionalSensors = Field(default_factory=OptionalSensors)
    faults: Faults = Field(default_factory=Faults)
    loop_hz: Annotated[float | None, Within(50, 8000)] = None
    """The rate of controllers without one of their own. Default: 1000, or a policy's own."""
    latency_ms: Annotated[Number, Within(0, 100)] = 1.0
    """From gyro sample to motor, rounded to whole ticks."""
    settle_s: Seconds = 1.0
    """Time at the start that no score counts."""

    def duration_bounds_s(self) -> tuple[float, float]:
        """The lengths of the shortest and longest episode."""
        raise NotImplementedError

    def hovering(self) -> dict[str, object]:
        """Values, by dotted path, with which it only hovers, so that margins can be measured."""
        raise NotImplementedError

    def event_paths(self) -> list[str]:
        """The keys that say when something happens."""
        return self.fault_event_paths()

    def fault_event_paths(self) -> list[str]:
        """Those of them that hold whatever is flown."""
        timed = [
            f"faults.{name}.start_s" for name, fault in self.faults if isinstance(fault, Timed)
        ]
        return timed + ["payload.release_s"] * (self.payload.release_s is not None)

    def without_faults_after(self, end_s: float, fixed: Mapping[str, float]) -> dict[str, object]:
        """The changes that take out faults and a release that come too late, at `fixed` times."""
        late = [p for p in self.fault_event_paths() if fixed.get(p, lookup(self, p)) >= end_s]
        return {path.removesuffix(".start_s"): {} if "start_s" in path else None for path in late}

    def scores_at_least_s(self, seconds: float) -> bool:
        return self.duration_bounds_s()[0] - bounds(self.settle_s)[1] >= seconds

    def inferring(self: AnyScenario, keys: Collection[str]) -> AnyScenario:
        scenario = self.model_copy()
        scenario.model_fields_set.difference_update({_FIRST}.intersection(keys))
        return scenario

    def outdated_by(self, paths: Collection[str]) -> set[str]:
        return self.airframe.outdated_by(paths)

    def traced_at_once(self) -> int:
        return max(1, min(TRACED_AT_ONCE, int(_TRACED_S / self.duration_bounds_s()[1])))

    def _check_flight(self, duration_key: Location) -> None:
        self._check_aircraft()
        self._check_duration(duration_key)
        self._check_events()
        # One episode that is named repeats a flight that was found elsewhere, however it was timed.
        if self.gates and (self.episodes > 1 or _FIRST in self.left_open()):
            self._check_all_is_scored()

    def _check_aircraft(self) -> None:
        """Every aircraft that the ranges can give must be one that flies."""
        if bounds(self.payload.mass_g)[1] > 0 and not self.airframe.scale_known:
            raise KeyProblem(
                ("payload",),
                "this twin was fitted without its mass and size, so a payload has no meaning; "
                "give them to `harness log fit`",
            )
        airframe, faults = self.airframe, self.faults
        lightest = 1 + bounds(faults.mass_error_pct)[0] / 100
        bare_g, lift_g = self._heaviest_bare_g(), airframe.rotor.least_lift_g()
        loaded_g = bare_g + bounds(self.payload.mass_g)[1]
        # Where the centre of mass is held still, no metric would show that it falls.
        if loaded_g > lift_g:
            raise KeyProblem(
                ("airframe" if bare_g > lift_g else "payload", "mass_g"),
                f"an aircraft of {loaded_g:,.0f} g cannot hover: its rotors lift {lift_g:,.0f} g",
            )
        error_pct = faults.inertia_error_pct
        yaw_error_pct = bounds(error_pct[2] if isinstance(error_pct, tuple) else error_pct)[0]
        yaw = bounds(airframe.inertia_kg_m2[2])[0] * lightest * (1 + yaw_error_pct / 100)
        rotors = 4 * bounds(airframe.rotor.inertia_kg_m2)[1]
        if yaw <= rotors:
            raise KeyProblem(
                ("airframe", "inertia_kg_m2"),
                f"the yaw inertia, {yaw:.3g}, must be more than that of the four rotors in it, "
                f"{rotors:.3g}; check `rotor.inertia_kg_m2` too",
            )

    def outside_model(self) -> tuple[tuple[str, ...], str] | None:
        wind, rotor = self.faults.wind, self.airframe.rotor
        wind_mps = bounds(wind.speed_mps)[1] + 2 * bounds(wind.gust_mps)[1]
        loaded_g = self._heaviest_bare_g() + bounds(self.payload.mass_g)[1]
        most_fade = min(1 - loaded_g / rotor.least_lift_g(), _MOST_THRUST_FADE)
        most_mps = bounds(rotor.thrust_gone_mps)[0] * most_fade
        if wind_mps <= most_mps:
            return None
        return ("faults", "wind", "speed_mps" if wind.speed_mps else "gust_mps"), (
            f"a wind that reaches {wind_mps:g} m/s is outside the model, which holds for this "
            f"aircraft only to {most_mps:.1f} m/s: there its thrust has faded by {most_fade:.0%}; "
            "see `airframe.rotor.thrust_gone_mps`"
        )

    def _heaviest_bare_g(self) -> float:
        return bounds(self.airframe.mass_g)[1] * (1 + bounds(self.faults.mass_error_pct)[1] / 100)

    def _check_duration(self, duration_key: Location) -> None:
        shortest, longest = self.duration_bounds_s()
        if not self.scores_at_least_s(0.01):
            raise KeyProblem(
                duration_key,
                f"an episode of {shortest:g} s leaves nothing to score after `settle_s`",
            )
        if longest * self.episodes > MAX_FLIGHT_HOURS * 3600:
            raise KeyProblem(("episodes",), f"over the limit of {MAX_FLIGHT_HOURS:,} flight hours")

    def _check_events(self) -> None:
        """A gate must not pass on episodes that end before what they were meant to meet."""
        shortest, longest = self.duration_bounds_s()
        for path in self.event_paths():
            earliest, latest = bounds(lookup(self, path))
            if earliest >= longest:
                message = f"this is never reached: episodes end at {longest:g} s; move or delete it"
            elif self.gates and (latest > shortest or earliest == shortest):
                message = (
                    f"some episodes would end, at {shortest:g} s, before this happens at "
                    f"{latest:g} s; with gates, every episode must reach it"
                )
            else:
                continue
            raise KeyProblem(_keys(path), message)

    def _check_all_is_scored(self) -> None:
        """A gate must not pass on what no score saw."""
        settle_s, shortest = bounds(self.settle_s)[0], self.duration_bounds_s()[0]
        for path in self.fault_event_paths():
            latest = bounds(lookup(self, path))[1]
            if latest > max(shortest - DIVERGED_MS / 1000, 0):
                raise KeyProblem(
                    _keys(path),
                    f"too late to show: with gates, it must come {DIVERGED_MS / 1000:g} s or more "
                    f"before episodes end, at {shortest:g} s",
                )
        for gate in self.windowed_gates():
            after = lookup(self, gate.after) if isinstance(gate.after, str) else gate.after
            end_s = bounds(after or 0.0)[1] + (gate.for_s or 0.001)
            if end_s > shortest + 1e-9:
                raise KeyProblem(
                    ("gates", self.gates.index(gate), "for_s" if gate.for_s else "after"),
                    f"this window would last until {end_s:g} s, but episodes end at {shortest:g} s",
                )
        if self.payload.release_s is not None and bounds(self.payload.release_s)[1] < settle_s:
            message = f"the payload would be gone before scoring starts, at {settle_s:g} s"
            raise KeyProblem(("payload", "release_s"), message)
        for name, fault in self.faults:
            if isinstance(fault, Timed) and fault.is_over_by(bounds(self.settle_s)[1], shortest):
                message = f"this would be over before scoring starts, at {settle_s:g} s"
                raise KeyProblem(("faults", name), message)


def _keys(path: str) -> tuple[str | int, ...]:
    return tuple(int(key) if key.isdecimal() else key for key in path.split("."))
