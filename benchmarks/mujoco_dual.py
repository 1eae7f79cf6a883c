"""The dual policy on HalfCheetah, beside its halves: `python -m benchmarks.mujoco_dual [FOLDER]`.

Each seed is trained into the folder, unless it is there. Its variants differ only in the gate.
"""

import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from scipy import stats

from benchmarks.mujoco_table import scores
from harness.core.arrays import Array
from harness.jobs.train.job import request_for, train
from harness.scenario.load import changed, load_scenario
from harness.scenario.training import RecipeOverrides

SCENARIO = load_scenario("mujoco_half_cheetah", ["mass.grid=null"])
# Chosen on seed 100. Against an adversary of 20 N the robust half gives up running, so it meets a
# weak one and random pushes. The detector cannot tell a weak push from the gait, so a second
# training leaves the halves alone, and has strong gusts.
HALVES = {"adversary.force_n": 5, "noise.force_n": 80}
DETECTOR = {"adversary.force_n": 120}
SEEDS = 0, 1, 2
CONDITIONS: dict[str, dict[str, object]] = {
    "Calm": {"episodes": 20},
    "Pushes of ±80 N": {"noise.force_n": 80, "episodes": 100},
    "±30 % mass": {"mass.factor": {"uniform": [0.7, 1.3]}, "episodes": 20},
    "Observation noise of 0.1": {"noise.observation": 0.1, "episodes": 40},
}
# The gate's weight on the detector's probability, and its bias.
GATES = {"Nominal": (0, -50), "Robust": (0, 50), "Fixed blend": (0, 0), "Hard switch": (2e4, -1e4)}


def with_gate(policy: Path, weight: float, bias: float, file: Path) -> Path:
    model = onnx.load(policy / "policy.onnx")
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    for part, values in (("weight", [[weight, 0]]), ("bias", [bias])):
        name = f"policy.gate.linear.{part}"
        tensors[name].CopyFrom(onnx.numpy_helper.from_array(np.array(values, np.float32), name))
    onnx.save(model, file)
    return file


def trained(folder: Path, changes: Mapping[str, object], **keys: object) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    recipe = RecipeOverrides.model_validate({"algorithm": "dual", **keys})
    train(request_for(changed(SCENARIO, changes), recipe), folder, quiet=True)
    return folder


def returns(root: Path, seed: int) -> dict[str, list[Array]]:
    """Each variant's episodes, in each condition."""
    no_detector = {"logged_steps": 1, "detector_updates": 0, "gate_generations": 0}
    halves = trained(root / f"halves-{seed}", HALVES, seed=seed, dual=no_detector)
    whole = trained(root / f"whole-{seed}", DETECTOR, seed=seed, start_from=str(halves), steps=0)
    policies = {
        name: with_gate(whole, *GATES[name], root / f"{name}-{seed}.onnx") for name in GATES
    }
    return {
        name: [
            scores(SCENARIO, policy, seed, **met)["episode_return"] for met in CONDITIONS.values()
        ]
        for name, policy in (policies | {"Dual": whole}).items()
    }


def print_table(title: str, runs: list[dict[str, list[Array]]]) -> None:
    """Mean returns, with 95 % intervals over the episodes."""
    print(f"\n| {title} | {' | '.join(CONDITIONS)} |\n" + "|---" * (len(CONDITIONS) + 1) + "|")
    for name in runs[0]:
        cells = []
        for values in map(np.concatenate, zip(*(run[name] for run in runs), strict=True)):
            margin = stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
            cells.append(f"{values.mean():,.0f} ± {margin:,.0f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    root, runs = Path(sys.argv[1] if len(sys.argv) > 1 else "results/mujoco_dual"), []
    for seed in SEEDS:
        runs.append(returns(root, seed))
        print_table(f"Seed {seed}", runs[-1:])
    print_table("All seeds", runs)


if __name__ == "__main__":
    main()
