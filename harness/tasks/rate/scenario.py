"""The schema of the rate-tracking task."""

from collections.abc import Collection
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from harness.core.errors import InputError
from harness.core.metrics import Metric
from harness.core.rates import RateCurve, RatesType
from harness.scenario.aircraft import AircraftScenario
from harness.scenario.fields import KeyProblem, Number, Section, Within, bounds
from harness.scenario.files import FileKey
from harness.tasks.rate.metrics import AXIS_STEP_METRICS, STEP_METRICS, sized_step_metrics
from harness.tasks.rate.sticks.maneuver import Maneuver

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


class RateScenario(AircraftScenario):
    """Track the pilot's body rates. The centre of mass is held still, as in GymFC."""

    extra_kinds = ("betaflight", "firmware")
    file_keys = (FileKey("maneuver", "path"),)
    inferred_keys = (*AircraftScenario.inferred_keys, RATES, PROPELLERS)

    task: Literal["rate_tracking"] = "rate_tracking"
    maneuver: Maneuver = Field(default_factory=lambda: Maneuver.model_validate({}))
    rates: Rates = Field(default_factory=Rates)
    """For all controllers. Default: those of the scenario's tunes, if one has its own."""
    link_hz: Annotated[Number, Within(15, 1000)] = 250.0
    """Radio frames a second."""

    @model_validator(mode="after")
    def _possible(self) -> "RateScenario":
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
        self._check_flight(("maneuver", "duration_s"))
        return self

    def own_metrics(self) -> tuple[Metric, ...]:
        return sized_step_metrics(self.maneuver.sizes_dps or ()) + super().own_metrics()

    def inferring(self, keys: Collection[str]) -> "RateScenario":
        from harness.tasks.rate.tunes import following_tunes  # which imports this module

        return following_tunes(super().inferring(keys), keys)

    def outdated_by(self, paths: Collection[str]) -> set[str]:
        def reaches(key: str) -> bool:
            return any(f"{path}.".startswith(f"{key}.") for path in paths)

        outdated = super().outdated_by(paths)
        tunes = (name for name, spec in self.controllers.items() if spec.kind in self.extra_kinds)
        if any(reaches(f"controllers.{name}") for name in tunes):
            outdated |= {key for key in self.left_open() if not reaches(key)}
        # Pieces of a stick file are counted again, or most of a longer one would go unflown.
        changes_sticks = self.maneuver.kind == "sticks" and reaches("maneuver")
        if changes_sticks and self.episodes == _pieces(self.maneuver, self.rates):
            outdated.add("episodes")
        return outdated

    def _check_all_is_scored(self) -> None:
        super()._check_all_is_scored()
        settle_s = bounds(self.settle_s)[0]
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

    def hovering(self) -> dict[str, object]:
        return {"maneuver": Maneuver.model_validate({"kind": "moves", "moves": [{"at_s": 0}]})}

    def event_paths(self) -> list[str]:
        moves = range(len(self.maneuver.moves or ()))
        return self.fault_event_paths() + [f"maneuver.moves.{move}.at_s" for move in moves]

    def duration_bounds_s(self) -> tuple[float, float]:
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
