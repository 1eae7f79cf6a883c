"""What the fuzzer checks in every rate-tracking flight, and the stick inputs that it tries."""

from collections.abc import Mapping
from dataclasses import replace

from harness.scenario.draw import lookup
from harness.scenario.fields import Uniform, bounds
from harness.tasks.base import InputSearch, Invariant
from harness.tasks.rate.metrics import OSCILLATION_DPS, STEP_METRICS, sized_step_metrics
from harness.tasks.rate.scenario import RateScenario
from harness.tasks.rate.sticks.maneuver import Move

UNSETTLED_DPS = 10.0

_MOVES = 5
_MOVE_S = 0.4
_CENTRED_S = 1.5  # for the aircraft to come to rest in
# Yaw is weak: reversing a full stick takes any controller longer than "diverged" allows.
_MOST_YAW = 0.6
_CRUISE_THROTTLE = 0.3


def invariants(scenario: RateScenario) -> list[Invariant]:
    always = [Invariant("motors out of range", "out_of_range_pct", 0.0)]
    if not scenario.scores_at_least_s(1):
        return always
    return [*always, Invariant("oscillates", "oscillation_dps", OSCILLATION_DPS)]


def without_late_events(scenario: RateScenario, fixed: Mapping[str, float]) -> dict[str, object]:
    """The changes that take out what this episode ends too early to meet."""

    def value(path: str) -> float:
        return fixed.get(path, lookup(scenario, path))

    end_s = fixed.get("maneuver.duration_s", scenario.duration_bounds_s()[0])
    if scenario.maneuver.kind == "steps":
        end_s = value("settle_s") + scenario.maneuver.steps_s
    late = {path for path in scenario.event_paths() if value(path) >= end_s}
    changes = scenario.without_faults_after(end_s, fixed)
    if any(path.startswith("maneuver.") for path in late):
        paths = (f"maneuver.moves.{move}" for move in range(len(scenario.maneuver.moves or ())))
        made = [
            {key: value(f"{path}.{key}") for key in Move.model_fields}
            for path in paths
            if f"{path}.at_s" not in late
        ]
        changes["maneuver.moves"] = made or [{"at_s": 0}]  # which leaves the sticks centred
    return changes


def stick_search(scenario: RateScenario) -> InputSearch:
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
    moves: list[dict[str, object]] = [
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
    of_steps = STEP_METRICS + sized_step_metrics(scenario.maneuver.sizes_dps or ())
    return InputSearch(
        changes={**events, "maneuver": maneuver},
        nominal=nominal,
        invariants=[Invariant("does not settle", "final_error_dps", UNSETTLED_DPS)],
        unmeasured={metric.name for metric in of_steps},
    )
