"""The rules that a tune must keep: as gates for the verdict, and as a cost for the search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np

from harness.core.arrays import Bools, Floats
from harness.core.compiled import LANES
from harness.jobs.tune.trials import Trials
from harness.jobs.tune.tunable import Candidate
from harness.scenario.common import Gate

EXTRA_LATENCY_MS = 5
LATE_ERROR, LATE_ACTIVITY = 1.0, 1.25  # the most, as ratios to the baseline's under the same delay
OVER_START_ACTIVITY = 1.25
# A tune oscillates when extra latency multiplies its error or activity by more than this.
_ERROR_GROWTH, _ACTIVITY_GROWTH = 2.0, 1.5
_FAR_WORSE = 4  # or when, even without it, it has this many times the error of another

# The search aims this far inside each limit, as the verdict needs a whole interval inside it.
_MARGIN, _LATE_MARGIN = 0.985, 0.95
_PENALTY = 3  # what a ratio's excess costs, against the same share of error


@dataclass(frozen=True)
class Rule:
    case: str
    metric: str
    baseline: str  # "defaults" or "start"
    limit: float

    def gate(self) -> Gate:
        return Gate(
            controller=f"tuned{self.case}",
            relative_to=f"{self.baseline}{self.case}",
            metric=self.metric,
            max=self.limit,
        )


@dataclass(frozen=True)
class Scores:
    """One value for each candidate."""

    error: Floats  # as a ratio to the defaults'
    activity: Floats
    excess: Floats  # the sum of the logarithms of the ratios by which the search's aims are passed
    keeps_rules: Bools
    lost: Floats  # the share of episodes, summed over the cases

    @property
    def cost(self) -> Floats:
        return np.asarray(np.log(self.error) + _PENALTY * self.excess)


class Rules(Generic[Candidate]):
    """Stability is judged against the defaults with 5 ms more latency, where they can fly so.

    Where they oscillate, any smaller oscillation would pass. The baseline is then the starting
    tune, at the latency where it begins to oscillate: the result must have no less margin.
    """

    def __init__(
        self, trials: Trials[Candidate], start: Candidate, activity_limit: float, *, full: bool
    ) -> None:
        self.trials, self.extra_ms, late_baseline = trials, EXTRA_LATENCY_MS, "defaults"
        error, activity = trials.goals.error, trials.goals.activity
        defaults = trials.tunable.defaults
        self.baselines = {"defaults": defaults}
        if not trials.tunable.is_default(start):
            self.baselines["start"] = start
        errors = trials.fly([defaults, start], np.arange(LANES))[""][error].mean(1)
        already = errors[0] > _FAR_WORSE * errors[1]
        self.defaults_oscillate = already or self._oscillates(defaults, EXTRA_LATENCY_MS)
        if self.defaults_oscillate:
            late_baseline = list(self.baselines)[-1]
            onsets = (ms for ms in range(1, EXTRA_LATENCY_MS) if self._oscillates(start, ms))
            self.extra_ms = next(onsets, EXTRA_LATENCY_MS)

        self.all = [Rule("", activity, "defaults", activity_limit)]
        same_law = trials.tunable.same_law
        if "start" in self.baselines and same_law and not full:
            # Under vibration the defaults, with no notches, are busy enough to allow anything.
            self.all.append(Rule("", activity, "start", OVER_START_ACTIVITY))
        # Another law may never track as the defaults do, or may be allowed to be busier than they.
        error_baseline = late_baseline if same_law else list(self.baselines)[-1]
        late_activity = LATE_ACTIVITY * (1 if same_law else max(1, activity_limit))
        for case in trials.late_cases:
            self.all.append(Rule(case, error, error_baseline, LATE_ERROR))
            self.all.append(Rule(case, activity, late_baseline, late_activity))

    def gates(self) -> list[Gate]:
        """Ratios alone would pass a tune that oscillates, as long as its baseline does too."""
        steady = self.trials.goals.steady
        return [
            Gate(controller="tuned", metric=steady.metric, max=steady.max),
            *(rule.gate() for rule in self.all),
        ]

    def caveat(self) -> str:
        if not self.defaults_oscillate:
            return ""
        return (
            f"Not shown to be stable with {EXTRA_LATENCY_MS} ms more latency: the defaults "
            "oscillate there. It is only checked against the starting tune, "
            f"with {self.extra_ms} ms more."
        )

    def score(self, tunes: Sequence[Candidate], first_episode: int, blocks: int = 1) -> Scores:
        """Fly all tunes, and the baselines, on the same `blocks` of episodes."""
        indices, names = first_episode + np.arange(blocks * LANES), list(self.baselines)
        everyone = [*self.baselines.values(), *tunes]
        flown = self.trials.fly(everyone, indices) | self.trials.fly(
            everyone, indices, self.extra_ms
        )

        def ratio(case: str, metric: str, baseline: str) -> Floats:
            values = flown[case][metric]
            ours, theirs = values[len(names) :], values[names.index(baseline)]
            # In one sum, so that a baseline's ratio to itself is exactly 1, which is a limit.
            means = values.mean(1)
            overall: Floats = means[len(names) :] / means[names.index(baseline)]
            if metric != self.trials.goals.activity:
                return overall
            # A mean alone would let a saving under vibration pay for busy motors in calm flight.
            busiest_quarter = np.sort(ours / theirs)[:, -(len(theirs) // 4) :]
            return np.asarray(np.maximum(overall, busiest_quarter.mean(1)))

        ratios = np.array([ratio(rule.case, rule.metric, rule.baseline) for rule in self.all])
        limits = np.array([[rule.limit] for rule in self.all])
        aims = np.array(
            [[rule.limit * (_LATE_MARGIN if rule.case else _MARGIN)] for rule in self.all]
        )
        shares = np.sum([case["lost"].mean(1) for case in flown.values()], axis=0)
        lost = shares[len(names) :]
        # A loss shows in the ratios, unless the baseline is lost too.
        hidden = lost * shares[: len(names)].any()
        return Scores(
            ratio("", self.trials.goals.error, "defaults"),
            ratios[0],
            np.log(np.maximum(ratios / aims, 1)).sum(0) + hidden,
            np.asarray((ratios <= limits).all(0) & (lost == 0)),
            lost,
        )

    def _oscillates(self, tune: Candidate, extra_ms: int) -> bool:
        indices = np.arange(LANES)
        usual, late = (
            self.trials.fly([tune], indices)[""],
            self.trials.fly([tune], indices, extra_ms),
        )
        goals = self.trials.goals
        return any(
            case[metric].mean() > growth * usual[metric].mean()
            for case in late.values()
            for metric, growth in ((goals.error, _ERROR_GROWTH), (goals.activity, _ACTIVITY_GROWTH))
        )
