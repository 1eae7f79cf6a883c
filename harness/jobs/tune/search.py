"""CMA-ES over a controller's settings."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic

import numpy as np

from harness.core.compiled import LANES
from harness.jobs.tune.rules import Rules
from harness.jobs.tune.tunable import Candidate

POPULATION = 20
FINALISTS, FINAL_BLOCKS = 24, 8
# The training episodes below this index choose among the finalists and give the verdict.
FIRST_SEARCH_EPISODE = 1 << 16
FIRST_FINAL_EPISODE = 1 << 15


@dataclass(frozen=True)
class Generation(Generic[Candidate]):
    """The centre of the search, flown on that generation's episodes."""

    centre: Candidate
    error: float  # as a ratio to the defaults'
    activity: float


def generations(rules: Rules[Candidate], seed: int) -> Iterator[Generation[Candidate]]:
    """Each generation meets new episodes, so that no tune can be fitted to a few."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that it cannot plot
        import cma

    random = np.random.default_rng(seed)
    options = {
        "bounds": [0, 1],
        "CMA_diagonal_decoding": 1,  # learns each setting's own scale early
        "popsize": POPULATION,
        "randn": lambda *shape: random.standard_normal(shape),
        "seed": np.nan,  # or it would seed NumPy's global generator
        "verbose": -9,
    }
    tunable = rules.trials.tunable
    centre = tunable.first_point().clip(0.02, 0.98)
    strategy = cma.CMAEvolutionStrategy(centre, tunable.step, options)
    first_episode = FIRST_SEARCH_EPISODE
    while True:
        points = strategy.ask()
        tunes = [tunable.at(point) for point in (centre, *points)]
        scores = rules.score(tunes, first_episode)
        strategy.tell(points, scores.cost[1:].tolist())
        yield Generation(tunes[0], float(scores.error[0]), float(scores.activity[0]))
        centre, first_episode = strategy.result.xfavorite, first_episode + LANES


def choose(
    start: Candidate, history: list[Generation[Candidate]], rules: Rules[Candidate]
) -> Candidate:
    """The best of the later centres and the starting tune, on many more episodes.

    The centre wanders across the limits, so the last is not always the one to keep.
    """
    later = history[len(history) * 2 // 3 :]
    picks = np.unique(np.linspace(0, len(later) - 1, FINALISTS).round().astype(int))
    tunes = [start, *(later[index].centre for index in picks)]
    scores = rules.score(tunes, FIRST_FINAL_EPISODE, FINAL_BLOCKS)
    excess = scores.excess.copy()
    excess[0] *= not scores.keeps_rules[0]  # the starting tune may be a baseline, right at a limit
    return tunes[int(np.lexsort((scores.error, excess, scores.lost))[0])]
