"""What records from the first release lack, worked out from what they hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from harness.core.arrays import Array, Floats
from harness.tasks.rate.sticks.maneuver import PILOT_DURATION_S


def pilot_s(scenario: Mapping[str, Any], parameters: Mapping[str, Array], episodes: int) -> Floats:
    """Each episode's scored time with the synthetic pilot, from the stored scenario.

    Where a range's draws were not stored, the shortest flight stands in: it stretches most.
    """
    maneuver = scenario.get("maneuver", {})
    if maneuver.get("kind") != "pilot":
        return np.empty(0)

    def drawn(path: str, written: Any, end: int) -> Any:
        if path in parameters:
            return parameters[path][:episodes]
        return written["uniform"][end] if isinstance(written, Mapping) else written

    duration_s = drawn("maneuver.duration_s", maneuver.get("duration_s") or PILOT_DURATION_S, 0)
    return np.full(episodes, duration_s - drawn("settle_s", scenario["settle_s"], 1), np.float64)
