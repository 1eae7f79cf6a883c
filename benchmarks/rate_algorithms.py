"""RAEARL against its rivals on the rate task, from the shipped warm start and at its budget.

    python -m benchmarks.rate_algorithms [--seeds N] [ALGORITHM...]
    python -m benchmarks.rate_algorithms --ppo

Each policy takes about half a CPU-minute. They are cached, so an interrupted run goes on where it
stopped. With --ppo, it shows what PPO alone does to the weights.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import yaml

from benchmarks.rate_attack import attack
from harness.core.shipped import locate
from harness.jobs.train.job import trained_policy
from harness.rigs.base import make_rig
from harness.scenario.draw import draw
from harness.scenario.load import changed, load_scenario
from harness.scenario.training import RecipeOverrides
from harness.tasks.rate.training.policy import load_policy

RIVALS = ("backprop", "domain_randomisation", "nr_mdp")
ATTACK_STRENGTH, ATTACK_STEPS = 0.25, 600_000
# After the first, each is a fault that `train_nf1` lacks, or one far beyond its range.
CASES = {
    "Calm": {},
    "Random torque": {"faults.push.torque_nm": [0.02, 0.025, 0.03]},
    "20 % motor noise": {"noise.motor_pct": 20},
    "Half a motor": {"faults.motor.thrust_loss_pct": 50, "faults.motor.start_s": 2},
    "Gyro dropouts": {"faults.gyro_dropout.loss_pct": 30, "faults.gyro_dropout.burst_ms": 10},
}


def trained(**recipe: object) -> Path:
    return trained_policy(load_scenario("train_nf1"), RecipeOverrides.model_validate(recipe))


def score(policy: Path, seed: int = 0, attacked: bool = True) -> np.ndarray:
    """Rows of error and activity: in each case, and then against a fresh adversary."""
    scenario = changed(
        load_scenario("payload_163g", ["episodes=64", "maneuver.duration_s=6"]),
        {"gates": [], "controllers": {"it": {"policy": policy}}},
    )
    cases = [changed(scenario, changes) for changes in CASES.values()]
    flown = [make_rig(case).fly(draw(case), "it", traces=False) for case in cases]
    if attacked:
        flown += [attack(scenario, policy, strength=ATTACK_STRENGTH, steps=ATTACK_STEPS, seed=seed)]
    return np.array(
        [[each.metrics[name].mean() for name in ("mae_dps", "motor_activity")] for each in flown]
    )


def show(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def compare(start: Path, rivals: list[str], seeds: range) -> None:
    def row(name: str, policies: list[Path]) -> None:
        scores = np.array([score(policy, seed) for seed, policy in enumerate(policies)])
        errors, activities = scores.transpose(2, 1, 0)
        cells = (
            f"{error.mean():.2f} ± {np.ptp(error) / 2:.2f} ({activity.mean():.1f})"
            for error, activity in zip(errors, activities, strict=True)
        )
        show(name, *cells)

    def seeded(algorithm: str, **recipe: object) -> list[Path]:
        return [
            trained(algorithm=algorithm, seed=n, start_from=str(start), **recipe) for n in seeds
        ]

    print("Mean error in deg/s ± half its range over the seeds, and motor activity in brackets.")
    show("Algorithm", *CASES, "Fresh adversary")
    row("Warm start", [start])
    row("raearl", policies := seeded("raearl"))
    # The warm start goes on for as many steps as RAEARL flew, with those of its adversaries.
    steps = yaml.safe_load((policies[0] / "policy.yaml").read_bytes())["cost"]["steps"]
    for name in rivals:
        row(name, seeded(name, steps=steps) if name == "backprop" else seeded(name))


def ppo_alone(start: Path) -> None:
    """Two seeds that follow a signal move the weights alike. Two that follow noise do not."""

    def weights(policy: Path) -> torch.Tensor:
        parameters = load_policy(str(policy), 1000).network.parameters()
        return torch.nn.utils.parameters_to_vector(parameters).detach()

    ppo = {"algorithm": "domain_randomisation", "plant_updates": 0}
    recipes = {f"PPO at a rate of {rate:g}": ppo | {"learning_rate": rate} for rate in (1e-5, 1e-3)}
    recipes["Back-propagation"] = {"algorithm": "backprop", "steps": 1_500_000}
    show("1.5 million steps of", "Weights moved, %", "Cosine between two seeds", *CASES)
    for name, recipe in recipes.items():
        policies = [trained(seed=seed, start_from=str(start), **recipe) for seed in (0, 1)]
        first, second = (weights(policy) - weights(start) for policy in policies)
        moved_pct = 100 * first.norm() / weights(start).norm()
        errors = (f"{error:.2f}" for error, _ in score(policies[0], attacked=False))
        show(name, f"{moved_pct:.2g}", f"{torch.cosine_similarity(first, second, 0):.2f}", *errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rivals", nargs="*", default=RIVALS, metavar="ALGORITHM")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--ppo", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    start = locate("policy", "raearl_nf1") / "warm_start"
    if options.ppo:
        ppo_alone(start)
    else:
        compare(start, options.rivals, range(options.seeds))


if __name__ == "__main__":
    main()
