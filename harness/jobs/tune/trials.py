"""Flying candidates on training episodes."""

from collections.abc import Sequence
from typing import Generic

import numpy as np

from harness.core.arrays import Bools, Floats, Ints
from harness.jobs.tune.tunable import Candidate, Tunable
from harness.scenario.draw import Episodes, draw, lookup
from harness.scenario.fields import bounds
from harness.tasks import TASKS

SCORED_S = 5  # of an episode that can be cut short; many short ones tell more than a few long ones


class Trials(Generic[Candidate]):
    """Extra latency adds to `nominal_latency_ms`, or else to each episode's own."""

    def __init__(
        self, tunable: Tunable[Candidate], nominal_latency_ms: float | None = None
    ) -> None:
        self.tunable, self.scenario = tunable, tunable.scenario
        self._task, self._nominal_ms = TASKS[self.scenario.task], nominal_latency_ms
        assert self._task.tuning is not None
        self.goals = self._task.tuning
        # The conditions with extra latency, and whether each carries the payload.
        self.late_cases = {"_late": True}
        if bounds(lookup(self.scenario, "payload.mass_g"))[1] > 0:
            self.late_cases = {"_late_loaded": True, "_late_unloaded": False}

    def episodes(self, indices: Ints, extra_ms: int = 0, loaded: bool | Bools = True) -> Episodes:
        """Training episodes: never the seeds or the stretch of a stick file that `run` scores."""
        drawn = draw(self.scenario, indices, training=True)
        overrides = dict(self._task.shortened(drawn, SCORED_S))
        if extra_ms:
            own_ms = drawn.value("latency_ms")
            base_ms = own_ms if self._nominal_ms is None else np.full_like(own_ms, self._nominal_ms)
            overrides["latency_ms"] = base_ms + extra_ms
            overrides["payload.mass_g"] = drawn.value("payload.mass_g") * loaded
        return draw(self.scenario, indices, training=True, overrides=overrides)

    def fly(
        self, candidates: Sequence[Candidate], indices: Ints, extra_ms: int = 0
    ) -> dict[str, dict[str, Floats]]:
        """By case and metric, values [candidates, episodes]. The usual case is named by "".

        `lost` is 1 for an episode that was lost, and else 0.
        """
        # Loaded and unloaded episodes take turns, so that one batch flies both cases.
        cases = self.late_cases if extra_ms else {"": True}
        loaded = np.resize(list(cases.values()), len(indices))
        flights = self.tunable.fly_each(self.episodes(indices, extra_ms, loaded), candidates)
        metrics = {
            name: np.nan_to_num(flights.metrics[name], nan=1e4).clip(1e-6, 1e4)
            for name in (self.goals.error, self.goals.activity)
        }
        metrics["lost"] = flights.diverged.astype(np.float64)
        return {
            case: {
                name: values.reshape(-1, len(indices))[:, loaded == load]
                for name, values in metrics.items()
            }
            for case, load in cases.items()
        }
