"""Flying candidate tunes on training episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Event

import numpy as np
from numpy.typing import ArrayLike

from harness.core.arrays import Bools, Floats, Ints
from harness.core.betaflight import Settings, Tune
from harness.core.compiled import LANES
from harness.core.flights import Flights, join
from harness.core.threads import in_threads, thread_count
from harness.scenario.draw import Episodes, draw, lookup
from harness.scenario.fields import bounds
from harness.tasks.rate.loop.fused import fly_betaflight
from harness.tasks.rate.scenario import RateScenario

SCORED_S = 5  # of an episode that can be cut short; many short ones tell more than a few long ones
_MOST_BLOCKS = 32  # in one call


@dataclass(frozen=True)
class Trials:
    scenario: RateScenario
    loop_hz: float
    nominal_latency_ms: float | None = None  # what extra latency adds to; else each episode's own

    @property
    def late_cases(self) -> dict[str, bool]:
        """The conditions with extra latency, and whether each carries the payload."""
        has_payload = bounds(self.scenario.payload.mass_g)[1] > 0
        return {"_late_loaded": True, "_late_unloaded": False} if has_payload else {"_late": True}

    def episodes(self, indices: Ints, extra_ms: int = 0, loaded: bool | Bools = True) -> Episodes:
        """Training episodes: never the seeds or the stretch of a stick file that `run` scores."""
        drawn = draw(self.scenario, indices, training=True)
        overrides: dict[str, ArrayLike] = {}
        if self.scenario.maneuver.kind in ("pilot", "sticks"):
            # Cut no earlier than this, or a late fault would never be met.
            events = (lookup(self.scenario, path) for path in self.scenario.fault_event_paths())
            last_event_s = max(bounds(event)[1] for event in events)
            longest_s = np.maximum(drawn.value("settle_s"), last_event_s) + SCORED_S
            overrides["maneuver.duration_s"] = np.fmin(
                drawn.value("maneuver.duration_s"), longest_s
            )
        if extra_ms:
            own_ms, nominal_ms = drawn.value("latency_ms"), self.nominal_latency_ms
            overrides["latency_ms"] = extra_ms + (own_ms if nominal_ms is None else nominal_ms)
            overrides["payload.mass_g"] = drawn.value("payload.mass_g") * loaded
        return draw(self.scenario, indices, training=True, overrides=overrides)

    def settings(self, tune: Tune) -> Settings:
        """The airframe, not the tune, says which way the propellers turn."""
        return tune.settings.changed({"yaw_motors_reversed": self.scenario.airframe.yaw_reversed})

    def fly(
        self, tunes: Sequence[Tune], indices: Ints, extra_ms: int = 0
    ) -> dict[str, dict[str, Floats]]:
        """By case and metric, values [tunes, episodes]. The usual case is named by "".

        `lost` is 1 for an episode that was lost, and else 0.

        `indices` fills whole blocks, each of which flies one tune.
        """
        # Loaded and unloaded episodes share a block, each filling every other lane.
        cases = self.late_cases if extra_ms else {"": True}
        loaded = np.resize(list(cases.values()), len(indices))
        episodes, count = self.episodes(indices, extra_ms, loaded), len(indices)
        each_block = [s for s in map(self.settings, tunes) for _ in range(count // LANES)]
        size = min(_MOST_BLOCKS, -(-len(each_block) // thread_count()))

        def fly_piece(first: int, stop: Event) -> Flights:
            settings = each_block[first : first + size]
            positions = (first * LANES + np.arange(len(settings) * LANES)) % count
            return fly_betaflight(episodes.subset(positions), settings, self.loop_hz, stop=stop)

        flights = join(in_threads(fly_piece, range(0, len(each_block), size)))
        metrics = {
            name: np.nan_to_num(flights.metrics[name], nan=1e4).clip(1e-6, 1e4).reshape(-1, count)
            for name in ("mae_dps", "motor_activity")
        }
        metrics["lost"] = flights.diverged.reshape(-1, count).astype(np.float64)
        return {
            case: {name: values[:, loaded == load] for name, values in metrics.items()}
            for case, load in cases.items()
        }
