"""Warm-start steps a second with `--device cuda` and on the CPU, by batch size."""

import time

import torch

import harness
from harness.tasks.rate.training.activity import ActivityBudget
from harness.tasks.rate.training.backprop import PlantGradient
from harness.tasks.rate.training.cuda import CudaFeatureEnv
from harness.tasks.rate.training.environment import RateEnvironment
from harness.tasks.rate.training.features import FeatureEnv
from harness.tasks.rate.training.trainer import first_policy

UPDATES = 20


def main() -> None:
    torch.set_num_threads(1)  # as `harness train` does
    scenario = harness.load("train_nf1")
    print("| `envs` | CPU, million steps a second | GPU |\n|---|---|---|")
    for envs in (256, 1024, 4096):
        rates = []
        for on_device in (FeatureEnv, CudaFeatureEnv):
            base = RateEnvironment(scenario, envs, 0, varied=True)
            learner = PlantGradient(
                on_device(base, first_policy(scenario, None)), ActivityBudget(0.8)
            )
            learner.update(1e-3)
            start = time.perf_counter()
            for _ in range(UPDATES):
                learner.update(1e-3)
            rates.append(UPDATES * learner.steps / (time.perf_counter() - start) / 1e6)
        print(f"| {envs:,} | {rates[0]:.2f} | {rates[1]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
