"""The schema of what the pilot does."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from harness.core.arrays import Floats
from harness.core.errors import InputError
from harness.core.rates import FASTEST_DPS, RateCurve
from harness.logs.sticks import Sticks, read_sticks
from harness.scenario.faults import MAX_DURATION_S, Seconds
from harness.scenario.fields import KeyProblem, Number, Section, Within, bounds
from harness.scenario.margins import AXES

MAX_MOVES = 16
PILOT_DURATION_S = 14.0
# GymFC's step task: rest, one target, rest.
STEP_START_S, STEP_END_S, _GYMFC_STEP_S = 0.512, 2.56, 4.608
MAX_SIZES = 8
STEPS_A_SIZE = 6  # three axes, both ways
_HOLD_S = 0.6
_SIZE_TOLERANCE = 0.05  # a radio sends whole microseconds, so few sizes can be met exactly

Stick = Annotated[Number, Within(-1, 1)]
# From small to large, so that what is left of a large step is not charged to a small one.
Sizes = Annotated[
    list[Annotated[float, Within(1, FASTEST_DPS)]],
    Field(min_length=1, max_length=MAX_SIZES),
    AfterValidator(lambda sizes: sorted(set(sizes))),
]

_KEYS = {
    "pilot": {"duration_s", "style"},
    "steps": {"sizes_dps", "hold_s"},
    "sticks": {"duration_s", "path", "flight", "from_s", "to_s"},
    "moves": {"duration_s", "moves"},
}


class Move(Section):
    """The sticks travel to a new place and stay there. They start centred, at hover throttle."""

    at_s: Seconds
    over_s: Seconds = 0.05
    roll: Stick = 0.0
    pitch: Stick = 0.0
    yaw: Stick = 0.0
    throttle: Annotated[Number | None, Within(0, 1)] = None
    """Default: hover."""


class Maneuver(Section):
    kind: Literal["pilot", "steps", "sticks", "moves"] = "pilot"
    """A synthetic pilot, steps, a stick file or flight log, or listed moves."""
    duration_s: Annotated[Number | None, Within(0.01, MAX_DURATION_S)] = None
    """Of an episode, settling included. Default: 14, or the whole of a stick file."""
    style: Literal["freestyle", "gentle"] | None = None
    """`pilot`: flips, chops and punch-outs (the default), or slow turns near hover throttle."""
    sizes_dps: Sizes | None = None
    """`steps`: fly each of these on each axis, both ways. Default: GymFC's one random step."""
    hold_s: Annotated[float | None, Within(0.1, 10)] = None
    """With `sizes_dps`: how long each step lasts, and the rest after it. Default: 0.6."""
    path: str | None = None
    """`sticks`: a CSV of `t_s,roll,pitch,yaw,throttle`, or a flight log."""
    flight: Annotated[int | None, Within(1, 10_000)] = None
    """`sticks`: which log of a file that holds several."""
    from_s: Annotated[float | None, Within(0, MAX_DURATION_S)] = None
    """`sticks`: fly from this time after the first sample; `train` and `tune` use the rest."""
    to_s: Annotated[float | None, Within(0, MAX_DURATION_S)] = None
    """`sticks`: fly up to this time."""
    moves: list[Move] | None = Field(None, min_length=1, max_length=MAX_MOVES)
    """`moves`: in order of time."""

    @model_validator(mode="before")
    @classmethod
    def _default_duration(cls, data: object) -> object:
        if not isinstance(data, dict) or data.get("duration_s") is not None:
            return data
        timed = str(data.get("kind", "pilot")).lower() in ("pilot", "moves")
        return {**data, "duration_s": PILOT_DURATION_S} if timed else data

    @model_validator(mode="after")
    def _keys_fit_kind(self) -> "Maneuver":
        for key, value in self:
            if key != "kind" and value is not None and key not in _KEYS[self.kind]:
                raise KeyProblem((key,), f"a `{self.kind}` maneuver has no such key")
        for kind, key in (("sticks", "path"), ("moves", "moves")):
            if self.kind == kind and getattr(self, key) is None:
                raise KeyProblem((key,), f"a `{kind}` maneuver needs this key")
        if self.hold_s is not None and self.sizes_dps is None:
            raise KeyProblem(("hold_s",), "this needs `sizes_dps`")
        if self.kind == "sticks" and not isinstance(self.duration_s, float | None):
            raise KeyProblem(("duration_s",), "a stick file is cut at one length, not a range")
        for index, (earlier, move) in enumerate(pairwise(self.moves or ()), 1):
            if bounds(move.at_s)[0] < bounds(earlier.at_s)[1]:
                message = "must not be before the move above; `at_s` counts from the start"
                raise KeyProblem(("moves", index, "at_s"), message)
        return self

    @property
    def hold_ms(self) -> int:
        """How long a step lasts."""
        seconds = (self.hold_s or _HOLD_S) if self.sizes_dps else STEP_END_S - STEP_START_S
        return round(1000 * seconds)

    @property
    def steps_s(self) -> float:
        """How long an episode of `steps` lasts after `settle_s`."""
        if self.sizes_dps is None:
            return _GYMFC_STEP_S
        return len(self.sizes_dps) * STEPS_A_SIZE * 2 * self.hold_ms / 1000

    def step_sticks(self, rates: RateCurve) -> Floats:
        """The sticks [steps, 3] for `sizes_dps`: by size, then by axis, one way and the other."""
        wanted = np.array(self.sizes_dps or [])[:, None] * np.ones(3)
        sticks = rates.nearest_sticks(wanted)
        given = rates.setpoint_dps(sticks)
        for size, axis in np.argwhere(np.abs(given - wanted) > _SIZE_TOLERANCE * wanted):
            raise InputError(
                f"maneuver.sizes_dps: no stick asks for {wanted[size, axis]:g} deg/s of "
                f"{AXES[axis]}; the nearest is {given[size, axis]:.4g}. Change the size, or `rates`"
            )
        return np.asarray(np.einsum("sa,w,ab->sawb", sticks, [1, -1], np.eye(3))).reshape(-1, 3)

    def sticks(self, rates: RateCurve) -> Sticks:
        """All of the stick file."""
        return read_sticks(Path(self.path or ""), self.flight, rates)

    def window_ms(self, sticks: Sticks) -> tuple[int, int]:
        """The part of the stick file that `run` scores."""
        end = len(sticks) if self.to_s is None else min(round(self.to_s * 1000), len(sticks))
        return round((self.from_s or 0) * 1000), end
