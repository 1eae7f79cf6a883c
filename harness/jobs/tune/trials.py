"""Flying candidates on training episodes."""

from collections.abc import Sequence
from typing import Generic

import numpy as np

from harness.core.arrays import Floats, Ints
from harness.jobs.tune.tunable import Candidate, Tunable
from harness.scenario.draw import Episodes, draw
from harness.tasks import TASKS

SCORED_S = 5  # of an episode that can be cut short; many short ones tell more than a few long ones


class Trials(Generic[Candidate]):
    def __init__(self, tunable: Tunable[Candidate]) -> None:
        self.tunable, self.scenario = tunable, tunable.scenario
        self._task = TASKS[self.scenario.task]
        assert self._task.tuning is not None
        self.goals = self._task.tuning

    def episodes(self, indices: Ints) -> Episodes:
        """Training episodes: never the seeds or the stretch of a stick file that `run` scores."""
        overrides = self._task.shortened(draw(self.scenario, indices, training=True), SCORED_S)
        return draw(self.scenario, indices, training=True, overrides=overrides)

    def fly(self, candidates: Sequence[Candidate], indices: Ints) -> dict[str, Floats]:
        """By metric, values [candidates, episodes]. `lost` is 1 for a lost episode, and else 0."""
        flights = self.tunable.fly_each(self.episodes(indices), candidates)
        metrics = {
            name: np.nan_to_num(flights.metrics[name], nan=1e4).clip(1e-6, 1e4)
            for name in (self.goals.error, self.goals.activity)
        }
        metrics["lost"] = flights.diverged.astype(np.float64)
        return {name: values.reshape(-1, len(indices)) for name, values in metrics.items()}
