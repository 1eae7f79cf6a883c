"""The tables of docs/results-papers.md: `python -m benchmarks.mujoco_table pendulums|locomotion`.

Each takes 10 to 15 minutes of one core. Policies are kept under `--policies`, so an interrupted
run goes on where it stopped; empty that folder after a change to a trainer or a scenario.
"""

import argparse
from pathlib import Path

import numpy as np
import yaml

from harness.jobs.train.job import request_for, train
from harness.learn.recipes import METHODS
from harness.rigs.base import make_rig
from harness.scenario.common import Scenario
from harness.scenario.draw import draw
from harness.scenario.load import changed, load_scenario

# Each scenario with its actuator noise, in per cent.
TABLES = {
    "pendulums": ({"mujoco_pendulum": 40, "mujoco_double_pendulum": 15}, list(METHODS)),
    "locomotion": ({"mujoco_hopper": 15, "mujoco_half_cheetah": 15}, ["raearl", "ppo"]),
}
NOISY_EPISODES = 50


def trained(scenario: Scenario, algorithm: str, seed: int, root: Path) -> Path:
    """At the budget of the scenario's own `raearl` controller."""
    recipe = scenario.controllers["raearl"].train
    assert recipe is not None
    folder = root / scenario.name / f"{algorithm}-{seed}"
    folder.mkdir(parents=True, exist_ok=True)
    settings = recipe.model_copy(update={"algorithm": algorithm, "seed": seed})
    train(request_for(scenario, settings), folder, quiet=True)
    return folder


def figures(scenario: Scenario, policy: Path, seed: int, noise_pct: int) -> list[float]:
    on_grid = changed(
        scenario, {"controllers": {"it": {"policy": policy}}, "gates": [], "seed": seed}
    )
    noisy = changed(
        on_grid, {"mass": None, "noise.action_pct": noise_pct, "episodes": NOISY_EPISODES}
    )
    grid, noise = (make_rig(each).fly(draw(each), "it").metrics for each in (on_grid, noisy))
    cost = yaml.safe_load((policy / "policy.yaml").read_text())["cost"]
    means = (grid["success_pct"], grid["episode_return"], noise["success_pct"])
    return [*(float(values.mean()) for values in means), cost["steps"] / 1000, cost["cpu_s"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--policies", type=Path, default=Path("results/mujoco_table"))
    parser.add_argument("--seeds", type=int, default=3, help="how many")
    arguments = parser.parse_args()
    seeds = range(arguments.seeds)
    tasks, algorithms = TABLES[arguments.table]
    for name, noise_pct in tasks.items():
        scenario = load_scenario(name)
        print(
            f"\n{name}\n\n| Algorithm | Mass grid, success % | Mass grid, return | "
            f"{noise_pct} % actuator noise, success % | All steps, thousands | CPU s |\n"
            + "|---" * 6
            + "|"
        )
        for algorithm in algorithms:
            policies = [trained(scenario, algorithm, seed, arguments.policies) for seed in seeds]
            rows = [
                figures(scenario, *each, noise_pct) for each in zip(policies, seeds, strict=True)
            ]
            *scores, steps, cpu_s = np.array(rows).T
            cells = [f"{each.mean():.0f} ({each.min():.0f} to {each.max():.0f})" for each in scores]
            cells += [f"{steps.mean():.0f}", f"{cpu_s.mean():.0f}"]
            print(f"| `{algorithm}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
