"""The RAEARL paper's Table I and actuator-noise curves: `python -m benchmarks.mujoco_table`.

Alone, that prints the runs in mujoco_table.csv. With `--algorithms` it first trains and scores
those that the file lacks, a row at a time, so it can be interrupted, or run twice side by side on
different runs. After a change to a trainer or a scenario, delete its rows and `--policies`.
"""

import argparse
import csv
from itertools import product
from pathlib import Path

import numpy as np
import yaml
from scipy import stats

from harness.core.arrays import Array
from harness.jobs.train.job import request_for, train
from harness.learn.recipes import METHODS
from harness.rigs.base import make_rig
from harness.scenario.common import Scenario
from harness.scenario.draw import draw
from harness.scenario.load import changed, load_scenario
from harness.scenario.training import RecipeOverrides

RUNS = Path(__file__).with_suffix(".csv")
# Three levels of actuator noise for each task, in per cent.
NOISE_PCT = {
    "pendulum": (40, 50, 60),
    "double_pendulum": (10, 20, 30),
    "hopper": (10, 20, 30),
    "half_cheetah": (30, 45, 60),
}
GRID_EPISODES, NOISY_EPISODES = 100, 20
FIRST_SEED = 1000  # the scenarios' own seed is kept for their gates
NOISY = ("low_noise_pct", "middle_noise_pct", "high_noise_pct")


def scores(scenario: Scenario, policy: Path, seed: int, **changes: object) -> dict[str, Array]:
    flown = {"controllers": {"it": {"policy": policy}}, "gates": [], "seed": FIRST_SEED + seed}
    scenario = changed(scenario, flown | changes)
    return make_rig(scenario).fly(draw(scenario), "it").metrics


def run(task: str, algorithm: str, seed: int, root: Path) -> list[object]:
    """A row of `RUNS`."""
    scenario, folder = load_scenario(f"mujoco_{task}"), root / task / f"{algorithm}-{seed}"
    folder.mkdir(parents=True, exist_ok=True)
    command = f"harness train {scenario.name} --algorithm {algorithm} --seed {seed}"
    request = request_for(scenario, RecipeOverrides(algorithm=algorithm, seed=seed))
    train(request, folder, quiet=True, description={"command": command})
    cost = yaml.safe_load((folder / "policy.yaml").read_text())["cost"]
    grid = scores(scenario, folder, seed, episodes=GRID_EPISODES)
    columns = [grid["success_pct"], grid["episode_return"]]
    for level in NOISE_PCT[task]:
        noisy = {"mass": None, "noise.action_pct": level, "episodes": NOISY_EPISODES}
        columns.append(scores(scenario, folder, seed, **noisy)["success_pct"])
    return [
        task,
        algorithm,
        seed,
        cost["steps"],
        cost["cpu_s"],
        *(round(c.mean()) for c in columns),
    ]


def saved(task: str, algorithm: str) -> list[dict[str, str]]:
    with RUNS.open(newline="") as file:
        rows = csv.DictReader(file)
        return [row for row in rows if (row["task"], row["algorithm"]) == (task, algorithm)]


def with_interval(rows: list[dict[str, str]], column: str) -> str:
    """The mean, and Student's 95 % interval over the seeds."""
    values = [float(row[column]) for row in rows]
    if len(values) < 2:
        return f"{values[0]:.0f}" if values else ""
    return f"{np.mean(values):.1f} ± {stats.sem(values) * stats.t.ppf(0.975, len(values) - 1):.1f}"


def means(rows: list[dict[str, str]], *columns: str) -> str:
    found = (np.mean([float(row[column]) for row in rows]) for column in columns if rows)
    return ", ".join(f"{value:.0f}" for value in found)


def median_seed(rows: list[dict[str, str]]) -> int:
    """By success, and then by return. Of an even number, the worse of the middle two."""
    ranked = sorted(rows, key=lambda row: (float(row["success_pct"]), float(row["episode_return"])))
    return int(ranked[(len(ranked) - 1) // 2]["seed"])


def print_tables() -> None:
    tables = {
        "Success on the grid of masses, %": lambda rows: with_interval(rows, "success_pct"),
        "Return on the grid": lambda rows: with_interval(rows, "episode_return"),
        f"Success, %, with noise of {NOISE_PCT}": lambda rows: means(rows, *NOISY),
        "Median seed": lambda rows: str(median_seed(rows)) if rows else "",
        "Seeds: all steps, CPU-seconds": lambda rows: (
            f"{len(rows)}: {means(rows, 'steps', 'cpu_s')}"
        ),
    }
    for title, cell in tables.items():
        print(f"\n{title}\n\n| Algorithm | {' | '.join(NOISE_PCT)} |\n" + "|---" * 5 + "|")
        for algorithm in METHODS:
            if any(runs := [saved(task, algorithm) for task in NOISE_PCT]):
                print(f"| `{algorithm}` | {' | '.join(map(cell, runs))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algorithms", nargs="+", choices=METHODS, default=[])
    parser.add_argument("--tasks", nargs="+", choices=NOISE_PCT, default=list(NOISE_PCT))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--policies", type=Path, default=Path("results/mujoco_table"))
    given = parser.parse_args()
    for seed, task, algorithm in product(given.seeds, given.tasks, given.algorithms):
        if all(row["seed"] != str(seed) for row in saved(task, algorithm)):
            row = run(task, algorithm, seed, given.policies)
            with RUNS.open("a") as file:
                print(*row, sep=",", file=file)
    print_tables()


if __name__ == "__main__":
    main()
