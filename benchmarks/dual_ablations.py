"""The tables of docs/results-rate.md, on a small budget: about eight CPU-minutes, one seed.

    python -m benchmarks.dual_ablations [parts] [windows] [adversaries]

Trainings are kept in results/dual_ablations, and go on from there if they were interrupted.
"""

import copy
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from benchmarks.dual_policy import CONDITIONS, Dual, FixedGate, detection_auroc, errors, fly
from harness.jobs.train.job import request_for, train
from harness.learn.dual.blend import BlendGate
from harness.learn.dual.detection import log_flights, train_detector, train_gate
from harness.learn.dual.detector import Detector
from harness.learn.dual.disturbances import DisturbanceProfile
from harness.learn.policy_folder import TrainingResult, write_policy
from harness.learn.session import TrainingSession
from harness.scenario.load import load_scenario
from harness.scenario.training import RecipeOverrides
from harness.tasks.rate.training import dual as rate
from harness.tasks.rate.training.environment import RateEnvironment
from harness.tasks.rate.training.features import FeatureEnv
from harness.tasks.rate.training.filters import FEATURES

FOLDER = Path("results/dual_ablations")
EPISODES = 32
ALGORITHMS = {"PPO": "dual", "DDPG": "dual_ddpg", "TD3": "dual_td3", "SAC": "dual_sac"}
Row = list[str]


class HardSwitch(nn.Module):
    def forward(self, estimate: Tensor) -> Tensor:
        return (estimate[:, :1] > 0.5).float()


def scores(graph: onnx.ModelProto) -> Row:
    flown = [fly(graph, condition, EPISODES) for condition in CONDITIONS]
    return [
        f"{errors(each).mean():.2f} ({each.metrics['motor_activity'].mean():.1f})" for each in flown
    ]


def session_for(name: str) -> TrainingSession:
    (FOLDER / name).mkdir(parents=True, exist_ok=True)
    return TrainingSession(load_scenario("train_dual_nf1"), 0, FOLDER / name, quiet=True)


def random_pushes(dual: Dual) -> DisturbanceProfile:
    """The shipped policy does not hold its adversary."""
    flight = partial(RateEnvironment, load_scenario("train_dual_nf1"), 128, varied=True)
    return rate.random_disturbances(
        lambda seed: FeatureEnv(flight(seed), dual.nominal), 500, budget=1
    )


def trained(name: str, scenario: str, **recipe: Any) -> Path:
    folder = FOLDER / name
    folder.mkdir(parents=True, exist_ok=True)
    request = request_for(load_scenario(scenario), RecipeOverrides.model_validate(recipe))
    train(request, folder, quiet=True)
    return folder


def parts() -> Iterator[Row]:
    dual = Dual.load("dual_nf1")
    yield ["Policy", *CONDITIONS]
    yield ["nominal alone", *scores(dual.nominal.to_onnx())]
    yield ["robust alone", *scores(dual.robust.to_onnx())]
    yield ["fixed blend of 0.5", *scores(dual.graph(FixedGate(0.5)))]
    yield ["hard switch at a probability of 0.5", *scores(dual.graph(HardSwitch()))]
    yield ["linear gate, as shipped", *scores(dual.graph())]
    session, mlp = session_for("mlp"), BlendGate("mlp")
    mlp.linear, dual.blend.gate = copy.deepcopy(dual.blend.gate.linear), mlp
    train_gate(session, rate.frozen(dual.blend), random_pushes(dual), generations=1)
    yield ["MLP gate, one generation on from it", *scores(dual.graph())]


def windows() -> Iterator[Row]:
    dual = Dual.load("dual_nf1")
    logged = log_flights(rate.frozen(dual.blend), random_pushes(dual), 500_000, seed=0)
    yield ["Window", "AUROC", "comes and goes"]
    for window in (8, 16, 32, 64):
        session = session_for(f"window_{window}")
        dual.blend.detector = Detector(FEATURES, window, dual.blend.detector.prepare)
        train_detector(session, dual.blend.detector, logged, updates=200)
        flights = fly(dual.graph(), "comes and goes", EPISODES, traces=True)
        yield [str(window), f"{detection_auroc(flights):.3f}", f"{errors(flights).mean():.2f}"]


def adversaries() -> Iterator[Row]:
    """Robust policies alone, each trained anew from the shipped nominal one."""
    nominal, start = Dual.load("dual_nf1").nominal, FOLDER / "nominal"
    write_policy(start, TrainingResult(nominal.to_onnx(), nominal.network.state_dict(), None))

    def row(label: str, robust_steps: int = 500_000, **recipe: Any) -> Row:
        dual = {"robust_steps": robust_steps, "logged_steps": 1}
        dual |= {"detector_updates": 0, "gate_generations": 0}
        recipe = {"algorithm": "dual", "steps": 100_000, "plant_updates": 2} | recipe
        name = label.replace(" ", "_")
        folder = trained(name, "train_dual_nf1", start_from=str(start), dual=dual, **recipe)
        return [label, *scores(Dual.load(folder).robust.to_onnx())]

    yield ["Robust policy", *CONDITIONS]
    for budget in (0.1, 0.3, 1):
        yield row(f"budget {budget}", adversary={"max_strength": budget})
    yield row("three adversaries", adversary={"count": 3})
    for label in ("DDPG", "TD3", "SAC"):
        yield row(f"budget 1, by {label}", algorithm=ALGORITHMS[label])
    for label, algorithm in ALGORITHMS.items():
        yield row(f"{label} alone", 0, algorithm=algorithm, plant_updates=0, learning_rate=1e-4)


def print_table(rows: Iterable[Row]) -> None:
    for index, row in enumerate(rows):
        print(
            f"| {' | '.join(row)} |" + ("" if index else "\n" + "|---" * len(row) + "|"), flush=True
        )
    print()


def main() -> None:
    torch.set_num_threads(1)
    tables = {table.__name__: table for table in (parts, windows, adversaries)}
    for name in sys.argv[1:] or tables:
        print_table(tables[name]())


if __name__ == "__main__":
    main()
