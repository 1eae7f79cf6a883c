"""The dual policy on HalfCheetah, beside its halves: `python -m benchmarks.mujoco_dual [FOLDER]`.

The policy is trained into the folder, unless it is there. Its variants differ only in the gate.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from scipy import stats

from benchmarks.mujoco_table import scores
from harness.jobs.train.job import request_for, train
from harness.scenario.load import changed, load_scenario
from harness.scenario.training import RecipeOverrides

SCENARIO = load_scenario("mujoco_half_cheetah", ["mass.grid=null"])
# The robust half gives up running against an adversary of 50 N, and the detector cannot tell a weak
# one from the gait. So a second training leaves the halves alone, and has strong random pushes.
ADVERSARY_N, RANDOM_PUSHES_N = 20, 120
EPISODES = 20
CONDITIONS: dict[str, dict[str, object]] = {
    "Calm": {},
    "Pushes of ±80 N": {"noise.force_n": 80},
    "±30 % mass": {"mass.factor": {"uniform": [0.7, 1.3]}},
    "Observation noise of 0.1": {"noise.observation": 0.1},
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


def trained(folder: Path, force_n: float, **keys: object) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    recipe = RecipeOverrides.model_validate({"algorithm": "dual", **keys})
    train(
        request_for(changed(SCENARIO, {"adversary.force_n": force_n}), recipe), folder, quiet=True
    )
    return folder


def main() -> None:
    root = Path(sys.argv[1] if len(sys.argv) > 1 else "results/mujoco_dual")
    no_detector = {"logged_steps": 1, "detector_updates": 0, "gate_generations": 0}
    halves = trained(root / "halves", ADVERSARY_N, dual=no_detector)
    folder = trained(root / "whole", RANDOM_PUSHES_N, start_from=str(halves), steps=0)
    print(f"| Policy | {' | '.join(CONDITIONS)} |\n" + "|---" * (len(CONDITIONS) + 1) + "|")
    with tempfile.TemporaryDirectory() as scratch:
        policies = {
            name: with_gate(folder, *gate, Path(scratch, f"{name}.onnx"))
            for name, gate in GATES.items()
        }
        for name, policy in (policies | {"Dual": folder}).items():
            cells = []
            for changes in CONDITIONS.values():
                returns = scores(SCENARIO, policy, 0, episodes=EPISODES, **changes)[
                    "episode_return"
                ]
                margin = stats.sem(returns) * stats.t.ppf(0.975, EPISODES - 1)
                cells.append(f"{returns.mean():,.0f} ± {margin:,.0f}")
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
