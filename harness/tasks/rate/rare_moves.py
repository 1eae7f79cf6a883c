"""How far to stretch an interval when the flights were too few to hold the pilot's rare moves.

Flips and spins decide a mean. A run that happens to lack the worst of them looks tame, and nothing
in its own sample shows that. These figures come from docs/results-statistics.md.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.flights import FINAL_MS, Flights
from harness.tasks.rate.sticks.maneuver import PILOT_DURATION_S

if TYPE_CHECKING:
    from harness.core.json_data import JsonObject

_AMPLE_S = 360.0
# Flips about one axis are rarer than flips about either, and these weigh the largest errors most.
_AMPLE_FOR_EXTREMES_S = 900.0
_EXTREMES = ("mae_roll_dps", "mae_pitch_dps", "rms_dps", "p99_dps")
# A spin that saturates the motors is rarer still, but adds less to the mean.
_AMPLE_FOR_YAW_S, _MOST_FOR_YAW = 20_000.0, 2.0


def stretch(flights: Flights, metric: str) -> float:
    """A factor of 1 or more on the distance from a mean to its bound."""
    flown_s = float(flights.pilot_s.sum())
    if not flown_s:
        return 1.0

    def short_of(ample_s: float) -> float:
        return math.pow(max(ample_s / flown_s, 1.0), 2 / 3)

    if window := re.search(r" for (\S+) s", metric):  # as `Gate.measured` writes it
        flown_s = min(flown_s, len(flights.pilot_s) * float(window[1]))
    metric = metric.partition(" ")[0]
    if metric == "final_error_dps":
        flown_s = min(flown_s, len(flights.pilot_s) * FINAL_MS / 1000)
    if metric == "mae_yaw_dps":
        return max(short_of(_AMPLE_S), min(short_of(_AMPLE_FOR_YAW_S), _MOST_FOR_YAW))
    return short_of(_AMPLE_FOR_EXTREMES_S if metric in _EXTREMES else _AMPLE_S)


def stored_pilot_s(scenario: JsonObject, parameters: Mapping[str, Array], episodes: int) -> Floats:
    """Each episode's scored time with the synthetic pilot, for a record that did not store it.

    Where a range's draws were not stored, the shortest flight stands in: it stretches most.
    """
    maneuver = scenario.get("maneuver", {})
    if maneuver.get("kind") != "pilot":
        return np.empty(0)

    def drawn(path: str, written: JsonObject | float, end: int) -> Array | float:
        if path in parameters:
            return parameters[path][:episodes]
        return float(written["uniform"][end]) if isinstance(written, dict) else written

    duration_s = drawn("maneuver.duration_s", maneuver.get("duration_s") or PILOT_DURATION_S, 0)
    return np.full(episodes, duration_s - drawn("settle_s", scenario["settle_s"], 1), np.float64)
