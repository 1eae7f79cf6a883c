"""How a search for a tune flies the rate task."""

from collections.abc import Sequence
from threading import Event

import numpy as np

from harness.controllers.betaflight.controller import BetaflightController
from harness.core.arrays import Floats
from harness.core.compiled import LANES
from harness.core.flights import Flights
from harness.core.threads import thread_count
from harness.rigs.batches import in_batches
from harness.scenario.draw import Episodes, lookup
from harness.scenario.fields import bounds
from harness.tasks.rate.loop.fused import fly_betaflight

_MOST_BLOCKS = 32  # in one call


def shortened(episodes: Episodes, scored_s: float) -> dict[str, Floats]:
    scenario = episodes.scenario
    if scenario.maneuver.kind not in ("pilot", "sticks"):
        return {}
    # Cut no earlier than this, or a late fault would never be met.
    last_event_s = max(bounds(lookup(scenario, path))[1] for path in scenario.fault_event_paths())
    longest_s = np.maximum(episodes.value("settle_s"), last_event_s) + scored_s
    return {"maneuver.duration_s": np.fmin(episodes.value("maneuver.duration_s"), longest_s)}


def fly_tunes(episodes: Episodes, controllers: Sequence[BetaflightController]) -> Flights:
    """The episodes fill whole blocks. Each block has its own tune, so one call flies many."""
    count, loop_hz = len(episodes), controllers[0].loop_hz
    by_block = [each.settings for each in controllers for _ in range(count // LANES)]
    positions = np.tile(np.arange(count), len(controllers))

    def fly(rows: slice, stop: Event) -> Flights:
        settings = by_block[rows.start // LANES : rows.stop // LANES]
        return fly_betaflight(episodes.subset(positions[rows]), settings, loop_hz, stop=stop)

    blocks = min(_MOST_BLOCKS, -(-len(by_block) // thread_count()))
    return in_batches(len(positions), blocks * LANES, fly)
