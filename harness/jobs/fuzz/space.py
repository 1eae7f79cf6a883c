"""What the fuzzer may vary: a scenario's ranges and seeds, and the sticks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import BaseModel

from harness.core.arrays import Floats, Ints
from harness.scenario.common import Scenario
from harness.scenario.draw import draw, lookup, ranges
from harness.scenario.faults import motor_at
from harness.scenario.fields import Uniform, bounds
from harness.scenario.load import changed
from harness.tasks.rate.scenario import STEPS_DURATION_S, RateScenario
from harness.tasks.rate.sticks.maneuver import Move

_MOTOR = "faults.motor.index"
_MOVES = 5
_MOVE_S = 0.4
_CENTRED_S = 1.5  # for the aircraft to come to rest in
# Yaw is weak: reversing a full stick takes any controller longer than "diverged" allows.
_MOST_YAW = 0.6
_CRUISE_THROTTLE = 0.3


@dataclass(frozen=True)
class Points:
    """Episodes to fly: a value for each ranged path, and an index, which decides the rest."""

    values: Floats  # [N, paths]
    index: Ints

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Any) -> "Points":
        return Points(self.values[rows], self.index[rows])

    @staticmethod
    def join(parts: list["Points"]) -> "Points":
        values = np.concatenate([part.values for part in parts])
        return Points(values, np.concatenate([part.index for part in parts]))


class Space:
    """A scenario's ranges. Nominal is the key's default, or the nearest value in its range."""

    def __init__(self, scenario: Scenario, nominal: Mapping[str, float] | None = None) -> None:
        self.scenario = scenario
        spans = ranges(scenario)
        self.paths = list(spans)
        self.low = np.array([span.low for span in spans.values()])
        self.high = np.array([span.high for span in spans.values()])
        usual = [(nominal or {}).get(p, _default(scenario, p, span)) for p, span in spans.items()]
        self.nominal = np.clip(np.array(usual, np.float64), self.low, self.high)

    def unguided(self, index: Ints) -> Points:
        """These episodes as `run` would draw them."""
        drawn = draw(self.scenario, index).drawn
        values = np.array([drawn[path] for path in self.paths]).reshape(-1, len(index))
        return Points(values.T, index)

    def overrides(self, points: Points) -> dict[str, Floats]:
        return dict(zip(self.paths, points.values.T, strict=True))

    def one_episode(self, values: Floats, index: int, changes: Mapping[str, Any]) -> Scenario:
        """A scenario that flies just this point."""
        fixed = dict(zip(self.paths, values.tolist(), strict=True))
        if isinstance(self.scenario, RateScenario):
            if _MOTOR in fixed:
                fixed[_MOTOR] = motor_at(fixed[_MOTOR])
            fixed |= _without_late_events(self.scenario, fixed)
        return changed(self.scenario, {**fixed, "episodes": 1, "first_episode": index, **changes})


def _without_late_events(scenario: RateScenario, fixed: Mapping[str, float]) -> dict[str, Any]:
    """The changes that take out what this episode ends too early to meet."""

    def value(path: str) -> Any:
        return fixed.get(path, lookup(scenario, path))

    end_s = fixed.get("maneuver.duration_s", scenario.duration_bounds_s()[0])
    if scenario.maneuver.kind == "steps":
        end_s = value("settle_s") + STEPS_DURATION_S
    late = {path for path in scenario.event_paths() if value(path) >= end_s}
    changes: dict[str, Any] = {
        path.removesuffix(".start_s"): {} for path in late if path.startswith("faults.")
    }
    if "payload.release_s" in late:
        changes["payload.release_s"] = None
    if any(path.startswith("maneuver.") for path in late):
        paths = (f"maneuver.moves.{move}" for move in range(len(scenario.maneuver.moves or ())))
        made = [
            {key: value(f"{path}.{key}") for key in Move.model_fields}
            for path in paths
            if f"{path}.at_s" not in late
        ]
        changes["maneuver.moves"] = made or [{"at_s": 0}]  # which leaves the sticks centred
    return changes


def _default(scenario: Scenario, path: str, span: Uniform) -> float:
    parts = path.split(".")
    item = int(parts.pop()) if parts[-1].isdecimal() else None
    section = lookup(scenario, ".".join(parts[:-1])) if parts[:-1] else scenario
    default: Any = ...
    if isinstance(section, BaseModel):
        default = type(section).model_fields[parts[-1]].get_default(call_default_factory=True)
    if isinstance(default, tuple) and item is not None:
        default = default[item]
    if default is None:  # an event that by default never happens
        return span.high
    is_airframe = parts[0] == "airframe"  # its ranges are doubt about one aircraft
    if is_airframe or not isinstance(default, int | float):
        return (span.low + span.high) / 2
    return float(default)


def stick_space(scenario: RateScenario) -> Space:
    """The scenario with its maneuver replaced by quick, free moves that end at the centre."""
    # A range of times is cut where the scenario's own episodes end.
    longest_s = scenario.duration_bounds_s()[1]
    events = {path: lookup(scenario, path) for path in scenario.fault_event_paths()}
    events |= {
        path: replace(time_s, high=min(time_s.high, longest_s))
        for path, time_s in events.items()
        if isinstance(time_s, Uniform)
    }
    earliest_s, latest_s = (max(ends) for ends in zip(*map(bounds, events.values()), strict=True))
    # The moves straddle the last event, so that they meet the aircraft before and after it.
    start_s = max(bounds(scenario.settle_s)[1], earliest_s - _MOVES // 2 * _MOVE_S)
    moves: list[dict[str, Any]] = [
        {
            "at_s": round(start_s + move * _MOVE_S, 3),
            "over_s": Uniform(0.02, _MOVE_S),
            "roll": Uniform(-1, 1),
            "pitch": Uniform(-1, 1),
            "yaw": Uniform(-_MOST_YAW, _MOST_YAW),
            "throttle": Uniform(0, 1),
        }
        for move in range(_MOVES)
    ]
    centre_s = round(start_s + _MOVES * _MOVE_S, 3)
    moves.append({"at_s": centre_s})
    duration_s = max(centre_s, latest_s) + _CENTRED_S
    maneuver = {"kind": "moves", "duration_s": duration_s, "moves": moves}
    nominal = {f"maneuver.moves.{move}.over_s": _MOVE_S for move in range(_MOVES)}
    nominal |= {f"maneuver.moves.{move}.throttle": _CRUISE_THROTTLE for move in range(_MOVES)}
    return Space(changed(scenario, {**events, "maneuver": maneuver, "gates": []}), nominal)
