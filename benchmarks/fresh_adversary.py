"""Does the adversarial phase earn its place? About a minute of one core.

    python -m benchmarks.fresh_adversary [POLICY]

The policy and its own warm start each get new adversaries, trained against it alone, and are then
flown against them on the same episodes.
"""

import sys

import numpy as np

from benchmarks.rate_attack import attack
from harness.core.shipped import locate
from harness.judge.intervals import ratio_interval
from harness.scenario.load import load_scenario

STRENGTHS, ADVERSARY_SEEDS, STEPS = (0.25, 0.5), (0, 1), 2_000_000


def main() -> None:
    policy = locate("policy", sys.argv[1] if len(sys.argv) > 1 else "raearl_nf1")
    scenario = load_scenario("payload_163g", ["maneuver.duration_s=6"])
    print("| Strength | Warm start, deg/s | Policy, deg/s | Ratio | Paired 95 % interval |")
    print("|---|---|---|---|---|")
    for strength in STRENGTHS:
        before, after = (
            np.concatenate(
                [
                    attack(scenario, each, strength=strength, steps=STEPS, seed=seed).metrics[
                        "mae_dps"
                    ]
                    for seed in ADVERSARY_SEEDS
                ]
            )
            for each in (policy / "warm_start", policy)
        )
        ratio = ratio_interval(after, before)
        means = f"{before.mean():.2f} | {after.mean():.2f}"
        print(
            f"| {strength} | {means} | {ratio.value:.3f} | {ratio.low:.3f} to {ratio.high:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
