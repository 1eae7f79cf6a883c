"""Which interval a statistic of a metric gets, and when it gets none."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from harness.core.arrays import Floats
from harness.core.metrics import Metric
from harness.judge import intervals
from harness.judge.intervals import Interval
from harness.scenario.common import MIN_GATED_EPISODES, MIN_P95_EPISODES

Side = Literal["max", "min"]


@dataclass(frozen=True)
class Estimate:
    """A statistic over episodes. With a `problem`, it is no evidence for any gate."""

    interval: Interval
    episodes: int  # those that it was taken over
    method: str = "none"
    problem: str = ""


def no_estimate(problem: str, episodes: int = 0) -> Estimate:
    return Estimate(Interval(math.nan), episodes, problem=problem)


def estimate(
    metric: Metric,
    values: Floats,
    baseline: Floats | None = None,
    stat: str = "mean",
    side: Side = "max",
    stretch: float = 1.0,
) -> Estimate:
    """`stat` of the values, or of their ratio to a baseline flown on the same episodes.

    `p95` and `worst` look at the tail that faces the limit: the low one if `side` is "min".
    `stretch` is from `Task.widening`.
    """
    flown = len(values)
    if baseline is not None and len(baseline) != flown:
        return no_estimate(f"{flown} episodes cannot be paired with the baseline's {len(baseline)}")
    sample = np.array([values] if baseline is None else [values, baseline], dtype=np.float64)
    if metric.kind == "conditional":
        sample = sample[:, ~np.isnan(sample).any(axis=0)]
    n = sample.shape[1]
    if n == 0:
        return no_estimate("applies to no episode" if flown else "no episode was flown")
    if missing := int((~np.isfinite(sample)).any(axis=0).sum()):
        why = f": {metric.absent}" if metric.absent else ""
        return no_estimate(f"not measured in {missing} of {flown} episodes{why}", n)
    values, baseline = sample[0], None if baseline is None else sample[1]
    if baseline is not None and (problem := _baseline_problem(baseline, stat)):
        return no_estimate(problem, n)

    if stat != "mean" and baseline is not None:
        values, baseline = values / baseline, None
    if n < MIN_GATED_EPISODES:
        value = _value(values, baseline, stat, side)
        if flown == 1:
            return Estimate(Interval(value, value, value), n, "single episode")
        few = f"only {n} episodes" if n == flown else f"applies to only {n} of {flown} episodes"
        return Estimate(
            Interval(value), n, problem=f"{few}; an interval needs {MIN_GATED_EPISODES}"
        )
    if stat == "mean":
        return _mean(metric, values, baseline, stretch)
    if stat == "worst":
        value = _value(values, None, stat, side)
        return Estimate(Interval(value, value, value), n, "worst episode")
    interval = intervals.quantile_interval(values, _quantile(stat, side))
    needed = MIN_P95_EPISODES
    problem = f"{n} episodes cannot bound p95; fly at least {needed}" if n < needed else ""
    return Estimate(interval, n, "order statistics", problem)


def _baseline_problem(baseline: Floats, stat: str) -> str:
    # Dividing by a negative number would turn the limit round.
    if stat != "mean":
        count = int((baseline <= 0).sum())
        return f"the baseline is zero or negative in {count} episodes" if count else ""
    if baseline.mean() <= 0:
        return "the baseline is zero or negative, so there is no ratio"
    if baseline.min() < 0 and not intervals.mean_interval(baseline).low > 0:
        return "the baseline cannot be told from zero, so there is no ratio"
    return ""


def _quantile(stat: str, side: Side) -> float:
    return {"p95": (0.05, 0.95), "worst": (0.0, 1.0)}[stat][side == "max"]


def _value(values: Floats, baseline: Floats | None, stat: str, side: Side) -> float:
    if stat == "mean":
        return float(values.mean() / (1 if baseline is None else baseline.mean()))
    return float(np.quantile(values, _quantile(stat, side)))


def _mean(metric: Metric, values: Floats, baseline: Floats | None, stretch: float) -> Estimate:
    n = len(values)
    if metric.kind == "outcome":
        if baseline is None:
            interval = intervals.percentage_interval(int((values == 100).sum()), n)
            return Estimate(interval, n, "Clopper-Pearson")
        interval = intervals.percentage_ratio_interval(values == 100, baseline == 100)
        return Estimate(interval, n, "paired score")
    if baseline is None:
        interval, method = intervals.mean_interval(values, stretch), "bootstrap-t"
        if metric.name.endswith("_pct") and values.max() <= 100:
            interval = replace(interval, high=min(interval.high, 100.0))
    else:
        interval, method = intervals.ratio_interval(values, baseline, stretch), "paired bootstrap-t"
    if stretch > 1:
        method = f"widened {method}"
    return Estimate(interval, n, "equal episodes" if interval.low == interval.high else method)
