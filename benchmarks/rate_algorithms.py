"""The table of algorithms on the rate task in docs/results-rate.md. About 6 minutes of one core.

Policies are cached, so an interrupted run goes on where it stopped.
"""

from pathlib import Path

import numpy as np

from benchmarks.rate_attack import attack
from harness.jobs.train.job import trained_policy
from harness.learn.recipes import METHODS
from harness.rigs.base import make_rig
from harness.scenario.draw import draw
from harness.scenario.load import changed, load_scenario
from harness.scenario.training import RecipeOverrides

SEEDS = (0, 1, 2)
WARM_START_STEPS, STEPS = 5_000_000, 320_000
ATTACK_STRENGTH, ATTACK_STEPS = 0.25, 300_000
RECIPES = {name: {"algorithm": name} for name in METHODS} | {
    "raearl, no plant updates": {"algorithm": "raearl", "plant_updates": 0}
}
CASES = {"163 g": {}, "10 % motor noise": {"noise.motor_pct": 10}, "5 ms more": {"latency_ms": 6}}


def score(policy: Path, seed: int) -> list[float]:
    """The error in each case and against a fresh adversary, and the first case's activity."""
    scenario = changed(
        load_scenario("payload_163g", ["episodes=64", "maneuver.duration_s=6"]),
        {"gates": [], "controllers": {"it": {"policy": policy}}},
    )
    flown = []
    for changes in CASES.values():
        case = changed(scenario, changes)
        flown.append(make_rig(case).fly(draw(case), "it", traces=False))
    flown.append(attack(scenario, policy, strength=ATTACK_STRENGTH, steps=ATTACK_STEPS, seed=seed))
    errors = [flights.metrics["mae_dps"].mean() for flights in flown]
    return [*errors, flown[0].metrics["motor_activity"].mean()]


def show(name: str, policies: list[Path]) -> None:
    scores = np.array([score(policy, seed) for policy, seed in zip(policies, SEEDS, strict=True)])
    cells = [f"{each.mean():.2f} ± {each.std(ddof=1):.2f}" for each in scores.T]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    scenario = load_scenario("train_nf1")
    print(f"| Algorithm | {' | '.join(CASES)} | Fresh adversary | Activity |\n" + "|---" * 6 + "|")
    warm = [
        RecipeOverrides(algorithm="backprop", seed=seed, steps=WARM_START_STEPS) for seed in SEEDS
    ]
    starts = [trained_policy(scenario, settings) for settings in warm]
    show("warm start alone", starts)
    for name, recipe in RECIPES.items():
        recipes = [
            RecipeOverrides.model_validate(
                {**recipe, "seed": seed, "steps": STEPS, "start_from": str(start)}
            )
            for seed, start in zip(SEEDS, starts, strict=True)
        ]
        show(name, [trained_policy(scenario, settings) for settings in recipes])


if __name__ == "__main__":
    main()
