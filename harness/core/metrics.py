"""How a metric is described. Each task, and each job that measures its own, lists its metrics."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from harness.core.flights import Flights


@dataclass(frozen=True)
class Metric:
    """A per-episode number that gates can use. Its unit is in its name."""

    name: str
    meaning: str
    better: Literal["lower", "higher"] = "lower"
    # "value": any number, and NaN means that it was not measured.
    # "outcome": 0 or 100 in each episode, so its mean is a binomial percentage.
    # "conditional": NaN marks episodes to which it does not apply, and these are left out.
    kind: Literal["value", "outcome", "conditional"] = "value"
    fails: str = ""  # for an outcome that is a way to fail: the outcome that counts the successes
    # For a dangerous way to fail: the most that a gate on the successes alone allows of it.
    tolerated_pct: float | None = None
    any_rig: bool = True  # if not, it takes `Task.examine`, which only the built-in rig calls
    absent: str = ""  # why an episode may have no value, as a clause

    @property
    def sign(self) -> int:
        """The factor that makes worse values larger."""
        return 1 if self.better == "lower" else -1


class Catalogue(dict[str, Metric]):
    """The metrics that some flights can have, by name. The first is the headline.

    `widening` is `Task.widening`.
    """

    def __init__(
        self, metrics: Iterable[Metric], widening: Callable[[Flights, str], float]
    ) -> None:
        self.widening = widening
        for metric in metrics:
            if self.setdefault(metric.name, metric) != metric:
                raise ValueError(f"two metrics are called {metric.name}")

    def describe(self, name: str) -> Metric:
        """The metric of this name; one that is not listed counts as a plain value."""
        return self.get(name) or Metric(name, "")


# Of a controller that answers over a link in real time, in any task. Settling is included.
TIMING_METRICS = (
    Metric("missed_deadlines_pct", "ticks whose valid answer had not come by the next tick"),
    Metric("latency_p50_ms", "median time from sending a sample to its answer, or a newer one"),
    Metric("latency_p99_ms", "99th percentile of that time"),
    Metric("latency_max_ms", "the longest such time"),
)
