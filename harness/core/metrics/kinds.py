"""How a metric is described."""

from dataclasses import dataclass
from typing import Literal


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
