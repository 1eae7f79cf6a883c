"""How often gates and `compare` are wrong, on the errors of simulated flights.

    python -m benchmarks.calibration [SEED]

Many episodes are flown once. Each trial draws a run from them with replacement, so the true value
and its standard error are known exactly.
"""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from harness.core.arrays import Floats, Ints
from harness.core.flights import Flights
from harness.jobs.compare.changes import find_changes
from harness.judge.gates import judge_gate
from harness.rigs.base import make_rig
from harness.scenario.common import Gate
from harness.scenario.draw import draw
from harness.scenario.load import load_scenario
from harness.tasks import TASKS
from harness.tasks.rate.task import TASK

TRIALS = 2000
POLICY, BASELINE = "raearl", "betaflight"
Population = dict[str, Flights]


@dataclass(frozen=True)
class Case:
    name: str
    metric: str
    ratio: bool = False
    side: str = "max"


CASES = (
    Case("mean error", "mae_dps"),
    Case("mean error, `min`", "mae_dps", side="min"),
    Case("ratio of errors", "mae_dps", ratio=True),
    Case("ratio of activity", "motor_activity", ratio=True),
    Case("percentage", "completion_pct", side="min"),
    Case("ratio of percentages", "completion_pct", ratio=True, side="min"),
)


def fly_population(episodes: int, duration_s: float, seed: int = 0) -> Population:
    sets = [f"episodes={episodes}", f"maneuver.duration_s={duration_s}", f"seed={seed}"]
    scenario = load_scenario("payload_163g", sets)
    with make_rig(scenario) as rig:
        return {name: rig.fly(draw(scenario), name, traces=False) for name in (POLICY, BASELINE)}


def gate_rates(population: Population, case: Case, n: int, trials: int) -> tuple[float, float]:
    """How often a gate passes with the truth just outside its limit, and 4 standard errors in."""
    values = _values(population, case.metric)
    x, y = values[POLICY], values[BASELINE] if case.ratio else np.ones(len(values[POLICY]))
    truth = float(x.mean() / y.mean())
    error = float((x - truth * y).std() / y.mean()) / math.sqrt(n)
    inward = 1 if case.side == "max" else -1
    gate = Gate.model_validate(
        {
            "controller": POLICY,
            "metric": case.metric,
            "relative_to": BASELINE if case.ratio else None,
            case.side: truth - inward * 1e-6 * error,
        }
    )
    catalogue = (TASKS["delivery"] if case.metric == "completion_pct" else TASK).catalogue()
    wrong = right = 0
    for rows in _runs(len(x), n, trials):
        calm, pilot_s = np.zeros(n, bool), population[POLICY].pilot_s[rows]
        run = {
            name: Flights({case.metric: each[rows]}, calm, pilot_s=pilot_s)
            for name, each in values.items()
        }
        result = judge_gate(run, gate, catalogue)
        wrong += result.verdict == "pass"
        right += inward * (result.ci95[case.side == "max"] - truth) <= 4 * error
    return wrong / trials, right / trials


def worst_other_metric(population: Population, n: int, trials: int) -> tuple[float, str]:
    """The most wrong passes of a mean or a ratio, and of which metric."""
    varying = [name for name, values in population[POLICY].metrics.items() if values.std() > 0]
    return max(
        (gate_rates(population, Case("", name, ratio), n, trials)[0], name)
        for name in varying
        for ratio in (False, True)
        if name != "mae_dps"
    )


def compare_rates(population: Population, n: int, trials: int) -> tuple[float, float, float]:
    """How often `compare` flags anything with nothing changed, and finds a regression.

    The two runs are drawn independently. The regression is of four standard errors of their
    difference in one metric of one controller: first added to each episode, then as a factor.
    """
    error = population[POLICY].metrics["mae_dps"]
    shift = 4 * float(error.std()) * math.sqrt(2 / n)
    # A factor also widens the second run's spread: (factor − 1) mean = 4 SD √((1 + factor²) / n).
    share = 16 * float(error.var() / error.mean() ** 2) / n
    factor = (1 + math.sqrt(share * (2 - share))) / (1 - share)
    counts = np.zeros(3)
    for rows in _runs(len(error), 2 * n, trials):
        runs = {name: (_run(f, rows[:n]), _run(f, rows[n:])) for name, f in population.items()}
        counts[0] += any(
            change.outcome != "same" for change in find_changes(runs, TASK.catalogue())
        )
        after = error[rows[n:]]
        for column, worse in ((1, after + shift), (2, after * factor)):
            runs[POLICY][1].metrics["mae_dps"] = worse
            counts[column] += any(
                (change.controller, change.metric, change.outcome) == (POLICY, "mae_dps", "worse")
                for change in find_changes(runs, TASK.catalogue())
            )
    flagged, added, scaled = (counts / trials).tolist()
    return flagged, added, scaled


def _values(population: Population, metric: str) -> dict[str, Floats]:
    if metric != "completion_pct":
        return {name: flights.metrics[metric] for name, flights in population.items()}
    # An outcome from the same flights: tracking as closely as the policy does in 9 episodes of 10.
    limit = np.quantile(population[POLICY].metrics["mae_dps"], 0.9)
    return {name: 100.0 * (f.metrics["mae_dps"] <= limit) for name, f in population.items()}


def _runs(size: int, n: int, trials: int) -> Iterator[Ints]:
    yield from np.random.default_rng(n).integers(size, size=(trials, n))


def _run(flights: Flights, rows: Ints) -> Flights:
    return Flights(
        {m: values[rows] for m, values in flights.metrics.items()}, flights.diverged[rows]
    )


def main(seed: int = 0) -> None:
    populations = {duration_s: fly_population(4096, duration_s, seed) for duration_s in (14, 4)}
    for duration_s, population in populations.items():
        error = population[POLICY].metrics["mae_dps"]
        skew = ((error - error.mean()) ** 3).mean() / error.std() ** 3
        print(
            f"{duration_s} s: mean {error.mean():.2f}, largest {error.max():.1f}, skew {skew:.1f}"
        )
    print("\nPasses in %: just outside the limit (at most 5) / 4 SE inside (at least 80)")
    runs = [(duration_s, n) for duration_s in populations for n in (128, 32)]
    _print_row("Gate", *(f"{n} episodes of {duration_s} s" for duration_s, n in runs))
    for case in CASES:
        rates = [gate_rates(populations[duration_s], case, n, TRIALS) for duration_s, n in runs]
        _print_row(case.name, *(f"{100 * wrong:.1f} / {100 * right:.0f}" for wrong, right in rates))
    cells = [worst_other_metric(populations[duration_s], n, TRIALS) for duration_s, n in runs]
    _print_row("the worst of all other metrics", *(f"{100 * w:.1f} ({m})" for w, m in cells))
    print("\nFlags of `compare` in %")
    _print_row(
        "Episodes of 14 s", "No change (at most 5)", "4 SE added (at least 70)", "As a factor"
    )
    for n in (128, 32):
        flagged = compare_rates(populations[14], n, TRIALS)
        _print_row(str(n), *(f"{100 * rate:.1f}" for rate in flagged))


def _print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
