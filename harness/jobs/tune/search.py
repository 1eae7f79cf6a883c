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
_CONFIRMED = 4  # the most finalists whose margins and steps are measured in full
_WATCH_EVERY = 10  # generations
# The training episodes below this index choose among the finalists and give the verdict.
FIRST_SEARCH_EPISODE = 1 << 16
FIRST_FINAL_EPISODE = 1 << 15


@dataclass(frozen=True)
class Generation(Generic[Candidate]):
    """The centre of the search, flown on that generation's episodes."""

    centre: Candidate
    error: float  # as a ratio to the defaults'
    activity: float


def generations(rules: Rules[Candidate], count: int, seed: int) -> Iterator[Generation[Candidate]]:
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
    reached = False  # whether any candidate has held the margins
    for number in range(count):
        points = strategy.ask()
        tunes = [tunable.at(point) for point in (centre, *points)]
        if number % _WATCH_EVERY == 0:
            rules.handling.watch_worst_of(tunes[0])
        if number == count // 2 and not reached:
            rules.handling.give_up_defaults()
        scores = rules.score(tunes, FIRST_SEARCH_EPISODE + number * LANES)
        strategy.tell(points, scores.cost[1:].tolist())
        yield Generation(tunes[0], float(scores.error[0]), float(scores.activity[0]))
        centre, reached = strategy.result.xfavorite, reached or bool(scores.handles_well.any())


def choose(
    start: Candidate, history: list[Generation[Candidate]], rules: Rules[Candidate]
) -> Candidate:
    """The best of the later centres and the starting tune, on many more episodes.

    The centre wanders across the limits, so the last is not always the one to keep.
    """
    later = history[len(history) * 2 // 3 :]
    picks = np.unique(np.linspace(0, len(later) - 1, FINALISTS).round().astype(int))
    tunes = [start, *(later[index].centre for index in picks)]
    rules.handling.watch_worst_of(tunes[-1])
    scores = rules.score(tunes, FIRST_FINAL_EPISODE, FINAL_BLOCKS)
    excess = scores.excess.copy()
    excess[0] *= not scores.keeps_rules[0]  # the starting tune may be a baseline, right at a limit
    order = np.lexsort((scores.error, excess, ~scores.keeps_rules, scores.lost))
    best = [tunes[int(at)] for at in order[:_CONFIRMED]]

    def holds(tune: Candidate) -> bool:
        return all(gate.verdict == "pass" for gate in rules.handling.judge(tune))

    return next(filter(holds, [*best, start]), best[0])
