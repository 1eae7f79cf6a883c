"""The rules that a tune must keep: as gates for the verdict, and as a cost for the search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np

from harness.core.arrays import Bools, Floats
from harness.core.compiled import LANES
from harness.jobs.tune.handling import TUNED, Handling
from harness.jobs.tune.trials import Trials
from harness.jobs.tune.tunable import Candidate
from harness.scenario.common import Gate

OVER_START_ACTIVITY = 1.25
_AIM = 0.985  # of a limit on activity, as the verdict needs a whole interval inside it
_PENALTY = 3  # what a ratio's excess costs, against the same share of error


@dataclass(frozen=True)
class Scores:
    """One value for each candidate."""

    error: Floats  # as a ratio to the defaults'
    activity: Floats
    excess: Floats  # the sum of the logarithms of the ratios by which the search's aims are passed
    handles_well: Bools  # it is estimated to hold its margins and step gates
    keeps_rules: Bools
    lost: Floats  # the share of episodes

    @property
    def cost(self) -> Floats:
        return np.asarray(np.log(self.error) + _PENALTY * self.excess)


class Rules(Generic[Candidate]):
    def __init__(
        self,
        trials: Trials[Candidate],
        handling: Handling[Candidate],
        activity_limit: float,
        *,
        full: bool,
    ) -> None:
        self.trials, self.handling, tunable = trials, handling, trials.tunable
        self.baselines = {"defaults": tunable.defaults}
        self._activity_limits = {"defaults": activity_limit}  # as ratios, by baseline
        if not tunable.is_default(tunable.start):
            self.baselines["start"] = tunable.start
            # Under vibration the defaults, with no notches, are busy enough to allow anything.
            if tunable.same_law and not full:
                self._activity_limits["start"] = OVER_START_ACTIVITY

    def gates(self) -> list[Gate]:
        """Those on the scenario as it is.

        Ratios alone would pass a tune that oscillates, as long as its baseline does too.
        """
        goals = self.trials.goals
        return [
            Gate(controller=TUNED, metric=goals.steady.metric, max=goals.steady.max),
            *(
                Gate(controller=TUNED, metric=goals.activity, relative_to=baseline, max=limit)
                for baseline, limit in self._activity_limits.items()
            ),
        ]

    def score(self, tunes: Sequence[Candidate], first_episode: int, blocks: int = 1) -> Scores:
        """Fly all tunes, and the baselines, on the same `blocks` of episodes."""
        indices, names = first_episode + np.arange(blocks * LANES), list(self.baselines)
        flown = self.trials.fly([*self.baselines.values(), *tunes], indices)

        def ratio(metric: str, baseline: str) -> Floats:
            values = flown[metric]
            ours, theirs = values[len(names) :], values[names.index(baseline)]
            # In one sum, so that a baseline's ratio to itself is exactly 1, which is a limit.
            means = values.mean(1)
            overall: Floats = means[len(names) :] / means[names.index(baseline)]
            if metric != self.trials.goals.activity:
                return overall
            # A mean alone would let a saving under vibration pay for busy motors in calm flight.
            busiest_quarter = np.sort(ours / theirs)[:, -(len(theirs) // 4) :]
            return np.asarray(np.maximum(overall, busiest_quarter.mean(1)))

        activity = self.trials.goals.activity
        ratios = np.array([ratio(activity, baseline) for baseline in self._activity_limits])
        limits = np.array(list(self._activity_limits.values()))[:, None]
        shares = flown["lost"].mean(1)
        lost = shares[len(names) :]
        # A loss shows in the ratios, unless the baseline is lost too.
        hidden = lost * shares[: len(names)].any()
        beyond_aims, beyond_limits = self.handling.excess(tunes)
        return Scores(
            error=ratio(self.trials.goals.error, "defaults"),
            activity=ratios[0],
            excess=np.log(np.maximum(ratios / limits / _AIM, 1)).sum(0) + hidden + beyond_aims,
            handles_well=beyond_limits == 0,
            keeps_rules=np.asarray((ratios <= limits).all(0) & (lost == 0) & (beyond_limits == 0)),
            lost=lost,
        )
