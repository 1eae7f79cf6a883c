"""The table of variants in docs/results-papers.md. It takes about 20 minutes of one core.

Policies are cached, so an interrupted run goes on where it stopped.
"""

import numpy as np
import yaml

from harness.core.arrays import Floats
from harness.jobs.train.job import trained_policy
from harness.rigs.base import make_rig
from harness.scenario.common import Scenario
from harness.scenario.draw import draw
from harness.scenario.load import changed, load_scenario
from harness.scenario.training import RecipeOverrides
from harness.tasks.delivery.training.recipes import VARIANTS

SEEDS = (0, 1, 2)
BUDGET = {"warm_start_steps": 500_000, "steps": 1_000_000}
UNTAUGHT = {"warm_start_steps": 0, "steps": 1_500_000, "advice_weight": 0, "learning_rate": 1e-3}


def score(scenario: Scenario, controller: dict[str, str], seed: int) -> list[float]:
    """Completion and its steps, on the 1,000 scored episodes of this seed."""
    flown = changed(scenario, {"gates": [], "controllers": {"it": controller}, "seed": seed})
    metrics = make_rig(flown).fly(draw(flown), "it", traces=False).metrics
    steps = metrics["completion_steps"][metrics["completion_pct"] > 0]
    return [metrics["completion_pct"].mean(), steps.mean() if len(steps) else np.nan]


def show(name: str, seeds: Floats) -> None:
    cells = [f"{each.mean():.2f} ({each.min():.2f} to {each.max():.2f})" for each in seeds.T]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    scenario = load_scenario("delivery")
    recipes = {name: {"algorithm": name, **BUDGET} for name in VARIANTS}
    recipes["rmaddpg, no imitation"] = {"algorithm": "rmaddpg", **UNTAUGHT}
    print("| mean (range) | completed, % | steps | before MADDPG: completed, % | steps |")
    show("scripted", np.array([score(scenario, {"scripted": "delivery"}, s) for s in SEEDS]))
    for name, recipe in recipes.items():
        rows = []
        for seed in SEEDS:
            folder = trained_policy(scenario, RecipeOverrides(seed=seed, **recipe))
            before = yaml.safe_load((folder / "policy.yaml").read_text())["before_maddpg"]
            early = [before["completion_pct"], before.get("completion_steps", np.nan)]
            rows.append(score(scenario, {"policy": str(folder)}, seed) + early)
        show(name, np.array(rows))


if __name__ == "__main__":
    main()
