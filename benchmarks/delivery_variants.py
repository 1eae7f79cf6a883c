"""The table of variants in docs/results-papers.md. It takes about 4 minutes of one core a seed.

Policies are cached, so an interrupted run goes on where it stopped.
"""

import argparse

import numpy as np

from harness.jobs.train.job import trained_policy
from harness.rigs.base import make_rig
from harness.scenario.draw import draw
from harness.scenario.load import changed, load_scenario
from harness.scenario.training import RecipeOverrides
from harness.tasks.delivery.training.recipes import VARIANTS

STEPS = 500_000


def score(name: str, policy: str, seed: int) -> list[float]:
    """Completion and its steps, on a scenario's 1,000 scored episodes of this seed."""
    changes = {"gates": [], "controllers": {"it": {"policy": policy}}, "seed": seed}
    flown = changed(load_scenario(name), changes)
    metrics = make_rig(flown).fly(draw(flown), "it", traces=False).metrics
    steps = metrics["completion_steps"][metrics["completion_pct"] > 0]
    return [metrics["completion_pct"].mean(), steps.mean() if len(steps) else np.nan]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    rows: dict[str, list[list[float]]] = {name: [] for name in VARIANTS}
    for seed in range(parser.parse_args().seeds):
        print(f"| seeds 0 to {seed} | completed, % | steps | delivery_full | steps |")
        for name, scores in rows.items():
            recipe = RecipeOverrides(algorithm=name, steps=STEPS, seed=seed)
            policy = str(trained_policy(load_scenario("delivery"), recipe))
            scores.append(score("delivery", policy, seed) + score("delivery_full", policy, seed))
            cells = [", ".join(f"{each:.2f}" for each in column) for column in np.array(scores).T]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
