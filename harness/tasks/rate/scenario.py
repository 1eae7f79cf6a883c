"""The schema of the rate-tracking task."""

from collections.abc import Collection
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from harness.core.errors import InputError
from harness.core.flights import DIVERGED_MS
from harness.core.metrics import Metric
from harness.core.rates import RateCurve, RatesType
from harness.scenario.airframe import Airframe
from harness.scenario.draw import lookup
from harness.scenario.faults import MAX_DURATION_S, Faults, Seconds, Timed
from harness.scenario.fields import (
    KeyProblem,
    Levels,
    Needs,
    Number,
    Section,
    Three,
    Within,
    bounds,
)
from harness.scenario.files import FileKey
from harness.scenario.margins import HasMargins
from harness.scenario.sensors import OptionalSensors
from harness.tasks.rate.metrics import AXIS_STEP_METRICS, STEP_METRICS, sized_step_metrics
from harness.tasks.rate.sticks.maneuver import Maneuver

MAX_FLIGHT_HOURS = 5000  # per controller, over all episodes
RATES, PROPELLERS = "rates", "airframe.yaw_reversed"  # which a tune may decide

AxisSettings = Annotated[
    tuple[float, float, float],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value,) * 3),
]


class Rates(Section):
    """The curve from sticks to setpoint, in the units of Betaflight's CLI; one or one per axis."""

    type: RatesType = "ACTUAL"
    """`QUICK_RC_EXPO` is `QUICK` with `quickrates_rc_expo = ON`."""
    rc_rate: Annotated[AxisSettings, Within(1, 255)] = (7, 7, 7)
    """For ACTUAL, a tenth of the sensitivity at centre, in deg/s."""
    srate: Annotated[AxisSettings, Within(0, 255)] = (67, 67, 67)
    """For ACTUAL, a tenth of the rate at full stick."""
    expo: Annotated[AxisSettings, Within(0, 100)] = (0, 0, 0)
    limit_dps: Annotated[AxisSettings, Within(200, 1998)] = (1998, 1998, 1998)

    @property
    def curve(self) -> RateCurve:
        return RateCurve(self.type, self.rc_rate, self.srate, self.expo, self.limit_dps)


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


class RateScenario(HasMargins):
    """Track the pilot's body rates. The centre of mass is held still, as in GymFC."""

    extra_kinds = ("betaflight", "firmware")
    file_keys = (FileKey("maneuver", "path"),)
    inferred_keys = (RATES, PROPELLERS)

    task: Literal["rate_tracking"] = "rate_tracking"
    airframe: Airframe
    """A shipped airframe, an airframe file, or its keys."""
    payload: Payload = Field(default_factory=Payload)
    maneuver: Maneuver = Field(default_factory=lambda: Maneuver.model_validate({}))
    rates: Rates = Field(default_factory=Rates)
    """For all controllers. Default: those of the scenario's tunes, if one has its own."""
    noise: Noise = Field(default_factory=Noise)
    sensors: OptionalSensors = Field(default_factory=OptionalSensors)
    faults: Faults = Field(default_factory=Faults)
    loop_hz: Annotated[float | None, Within(50, 8000)] = None
    """The rate of controllers without one of their own. Default: 1000, or a policy's own."""
    link_hz: Annotated[Number, Within(15, 1000)] = 250.0
    """Radio frames a second."""
    latency_ms: Annotated[Number, Within(0, 100)] = 1.0
    """From gyro sample to motor, rounded to whole ticks."""
    settle_s: Seconds = 1.0
    """Time at the start that no score counts."""

    @model_validator(mode="after")
    def _possible(self) -> "RateScenario":
        if bounds(self.payload.mass_g)[1] > 0 and not self.airframe.scale_known:
            raise KeyProblem(
                ("payload",),
                "this twin was fitted without its mass and size, so a payload has no meaning; "
                "give them to `harness log fit`",
            )
        if bounds(self.faults.link.jitter_ms)[1] >= 1000 / bounds(self.link_hz)[1]:
            raise KeyProblem(
                ("faults", "link", "jitter_ms"),
                "must be less than the time between frames; `loss_pct` makes longer gaps",
            )
        for index, gate in enumerate(self.gates):
            if self.maneuver.kind != "steps" and gate.metric in {m.name for m in STEP_METRICS}:
                raise KeyProblem(("gates", index, "metric"), "only `steps` measures this")
            if not self.maneuver.sizes_dps and gate.metric in {m.name for m in AXIS_STEP_METRICS}:
                raise KeyProblem(("gates", index, "metric"), "this needs `maneuver.sizes_dps`")
        self._check_aircraft()
        self._check_duration()
        self._check_events()
        # One episode alone repeats a flight that was found elsewhere, however it was timed.
        if self.gates and self.episodes > 1:
            self._check_all_is_scored()
        return self

    def own_metrics(self) -> tuple[Metric, ...]:
        return sized_step_metrics(self.maneuver.sizes_dps or ()) + super().own_metrics()

    def inferring(self, keys: Collection[str]) -> "RateScenario":
        from harness.tasks.rate.tunes import following_tunes  # which imports this module

        return following_tunes(self, keys)

    def outdated_by(self, paths: Collection[str]) -> set[str]:
        inner = [path.removeprefix("airframe.") for path in paths if path.startswith("airframe.")]
        outdated = {f"airframe.{path}" for path in self.airframe.outdated_by(inner)}
        # Pieces of a stick file are counted again, or most of a longer one would go unflown.
        changes_sticks = self.maneuver.kind == "sticks" and any(
            path.startswith("maneuver") for path in paths
        )
        if changes_sticks and self.episodes == _pieces(self.maneuver, self.rates):
            outdated.add("episodes")
        return outdated

    def _check_aircraft(self) -> None:
        """Every aircraft that the ranges can give must be one that flies."""
        airframe, faults = self.airframe, self.faults
        lightest = 1 + bounds(faults.mass_error_pct)[0] / 100
        bare_g, lift_g = self._heaviest_bare_g(), airframe.rotor.least_lift_g()
        loaded_g = bare_g + bounds(self.payload.mass_g)[1]
        # The centre of mass is held still, so no metric would show that it falls.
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
        most_mps = bounds(rotor.thrust_gone_mps)[0] * (1 - loaded_g / rotor.least_lift_g())
        if wind_mps <= most_mps:
            return None
        return ("faults", "wind", "speed_mps" if wind.speed_mps else "gust_mps"), (
            f"a wind that reaches {wind_mps:g} m/s is outside the model: its thrust fades with "
            f"airspeed (`airframe.rotor.thrust_gone_mps`), and holds this aircraft up only to "
            f"{most_mps:.1f} m/s"
        )

    def _heaviest_bare_g(self) -> float:
        return bounds(self.airframe.mass_g)[1] * (1 + bounds(self.faults.mass_error_pct)[1] / 100)

    def _check_duration(self) -> None:
        shortest, longest = self.duration_bounds_s()
        if not self.scores_at_least_s(0.01):
            raise KeyProblem(
                ("maneuver", "duration_s"),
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
        if self.payload.release_s is not None and bounds(self.payload.release_s)[1] < settle_s:
            message = f"the payload would be gone before scoring starts, at {settle_s:g} s"
            raise KeyProblem(("payload", "release_s"), message)
        for name, fault in self.faults:
            if isinstance(fault, Timed) and fault.is_over_by(bounds(self.settle_s)[1], shortest):
                message = f"this would be over before scoring starts, at {settle_s:g} s"
                raise KeyProblem(("faults", name), message)
        if moves := self.maneuver.moves:
            last = moves[-1]
            over_s = bounds(last.at_s)[1] + bounds(last.over_s)[1]
            if len(moves) > 1 and over_s <= settle_s and last.roll == last.pitch == last.yaw == 0:
                message = f"all of them would be over before scoring starts, at {settle_s:g} s"
                raise KeyProblem(("maneuver", "moves"), message)
        if self.maneuver.kind == "sticks":
            pieces = _pieces(self.maneuver, self.rates)
            if self.episodes < pieces:
                raise KeyProblem(
                    ("episodes",),
                    f"{self.episodes} would fly only the start of the sticks, which make {pieces} "
                    "episodes; fly them all, or choose a stretch with `from_s` and `to_s`",
                )

    def event_paths(self) -> list[str]:
        """The keys that say when something happens."""
        moves = range(len(self.maneuver.moves or ()))
        return self.fault_event_paths() + [f"maneuver.moves.{move}.at_s" for move in moves]

    def fault_event_paths(self) -> list[str]:
        """Those of them that hold whatever the maneuver."""
        timed = [
            f"faults.{name}.start_s" for name, fault in self.faults if isinstance(fault, Timed)
        ]
        return timed + ["payload.release_s"] * (self.payload.release_s is not None)

    def scores_at_least_s(self, seconds: float) -> bool:
        return self.duration_bounds_s()[0] - bounds(self.settle_s)[1] >= seconds

    def duration_bounds_s(self) -> tuple[float, float]:
        """The lengths of the shortest and longest episode."""
        maneuver = self.maneuver
        if maneuver.kind == "steps":
            least, most = bounds(self.settle_s)
            return least + maneuver.steps_s, most + maneuver.steps_s
        if maneuver.kind == "sticks":
            length_s = sticks_length_s(maneuver, self.rates)
            if maneuver.duration_s is None:
                return length_s, length_s
            if bounds(maneuver.duration_s)[1] > length_s:
                message = f"longer than the {length_s:g} s of sticks"
                raise KeyProblem(("maneuver", "duration_s"), message)
        return bounds(maneuver.duration_s or 0.0)

    @model_validator(mode="before")
    @classmethod
    def _episodes_of_stick_file(cls, data: object) -> object:
        """Unless told otherwise, a stick file is flown once: whole, or piece by piece."""
        if not isinstance(data, dict) or "episodes" in data:
            return data
        try:
            maneuver = Maneuver.model_validate(data.get("maneuver", {}))
            if maneuver.kind != "sticks":
                return data
            pieces = _pieces(maneuver, Rates.model_validate(data.get("rates", {})))
        except ValueError:
            return data  # the fields' own validation reports it, with its line
        return {**data, "episodes": pieces}


def _keys(path: str) -> tuple[str | int, ...]:
    return tuple(int(key) if key.isdecimal() else key for key in path.split("."))


def _pieces(maneuver: Maneuver, rates: Rates) -> int:
    """How many episodes a stick file is cut into."""
    length_s = sticks_length_s(maneuver, rates)
    return max(1, int((length_s + 1e-9) // bounds(maneuver.duration_s or length_s)[1]))


def sticks_length_s(maneuver: Maneuver, rates: Rates) -> float:
    """How much of a stick file is scored."""
    try:
        sticks = maneuver.sticks(rates.curve)
    except InputError as error:
        raise KeyProblem(("maneuver", "path"), str(error)) from None
    start, end = maneuver.window_ms(sticks)
    if start >= end:
        message = f"nothing is left to fly of the {len(sticks) / 1000:g} s of sticks"
        raise KeyProblem(("maneuver", "from_s"), message)
    return (end - start) / 1000
