"""Which metrics of two controllers' flights differ beyond noise."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from harness.core.arrays import Floats
from harness.core.flights import Flights
from harness.core.metrics import Catalogue
from harness.judge.changes import mean_changes
from harness.judge.intervals import Interval

ROUNDING_PCT = 0.001  # float32 arithmetic differs by about this much between processors
_DIVERGED = "diverged_pct"


@dataclass(frozen=True)
class Change:
    controller: str
    metric: str
    before: float
    after: float
    interval: tuple[float, float]  # of after − before
    outcome: str  # "worse", "better" or "same"
    tolerated: bool  # it moved beyond noise and rounding, and is "same" only by the tolerance


def find_changes(
    flights: Mapping[str, tuple[Flights, Flights]],
    catalogue: Catalogue,
    tolerance_pct: float = ROUNDING_PCT,
) -> list[Change]:
    """Test every metric of every controller's flights, before and after, as one family."""
    samples = [
        (name, *sample) for name, pair in flights.items() for sample in _samples(*pair, catalogue)
    ]
    differences = [new - old for _, _, old, new, _ in samples]
    if differences and len(differences[0]) == 1:
        found = [Interval(*[float(each[0])] * 3) for each in differences]
    else:
        found = mean_changes(differences)
    changes = []
    for (name, metric, old, new, broke), interval in zip(samples, found, strict=True):
        both = np.isfinite(old) & np.isfinite(new)
        means = [_mean(each[both] if both.any() else each) for each in (old, new)]
        outcome = "same"
        moved = interval.low > 0 or interval.high < 0
        if moved and abs(interval.value) > abs(means[0]) * tolerance_pct / 100:
            rose = interval.value > 0
            outcome = (
                "worse" if rose == (catalogue.describe(metric).better == "lower") else "better"
            )
        bounds = (interval.low, interval.high)
        if broke:
            outcome, bounds = "worse", (-math.inf, math.inf)
            means = [_mean(old), _mean(new) if metric == _DIVERGED else math.nan]
        real = moved and abs(interval.value) > abs(means[0]) * ROUNDING_PCT / 100
        tolerated = bool(real) and outcome == "same"
        changes.append(Change(name, metric, means[0], means[1], bounds, outcome, tolerated))
    return changes


def _samples(
    old: Flights, new: Flights, catalogue: Catalogue
) -> Iterator[tuple[str, Floats, Floats, bool]]:
    """Each metric's values, NaN where they cannot be used, and whether it is worse outright."""
    if old.diverged.any() or new.diverged.any():
        a, b = (np.where(each.diverged, 100.0, 0.0) for each in (old, new))
        yield _DIVERGED, a, b, bool(b.sum() > a.sum())
    for metric, values in old.metrics.items():
        a, b = (
            np.where(np.isfinite(each) & ~flights.diverged, each, np.nan)
            for each, flights in ((values, old), (new.metrics.get(metric, np.nan), new))
        )
        if np.isnan(a).all():
            continue
        lost = np.isnan(b) & ~np.isnan(a) & ~new.diverged
        conditional = catalogue.describe(metric).kind == "conditional"
        yield metric, a, b, bool(np.isnan(b).all() or (lost.any() and not conditional))


def _mean(values: Floats) -> float:
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if len(finite) else math.nan
