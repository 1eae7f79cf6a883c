"""Our PPO, TD3 and SAC beside stable-baselines3's and sbx's, on Gymnasium's own physics.

    python -m benchmarks.mujoco_learners LIBRARY [--algorithm A] [--env E] [--target R] ...

LIBRARY is `harness`, `stable_baselines3` or `sbx` (`pip install sbx-rl`). Every 10,240 steps the
policy is scored without exploration on 5 unseen episodes. A seed stops at the target return, or at
the limit of steps or CPU time. Scoring, imports and sbx's first compilation are not timed.
"""

import argparse
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.mujoco_peers import Policy, learning
from harness.learn.adversarial import reinforce
from harness.learn.networks import network
from harness.learn.session import TrainingSession
from harness.scenario.load import load_scenario
from harness.scenario.training import RecipeOverrides, recipe_for
from harness.tasks.gymnasium.scenario import GymnasiumScenario
from harness.tasks.gymnasium.training.recipes import GymnasiumRecipe
from harness.tasks.gymnasium.training.trainer import training_setup
from harness.tasks.gymnasium.world import Conditions, GymnasiumWorld

EVERY, EPISODES, FIRST_SEED = 10_240, 5, 1000


class Finished(Exception):
    """A run has reached its target or its limit."""


@dataclass
class Scorer:
    """Scores a run as it goes, and counts the CPU time between scores."""

    world: GymnasiumWorld
    limits: argparse.Namespace
    cpu_s: float = 0.0
    steps: int = 0
    returns: list[float] = field(default_factory=list)
    began: float = field(default_factory=time.process_time)

    def score(self, steps: int, policy: Policy) -> None:
        self.cpu_s += time.process_time() - self.began
        rows, total = np.arange(EPISODES), 0.0
        for row in range(EPISODES):
            self.world.start(row, Conditions(FIRST_SEED + row))
        while len(rows):
            reward, *ends = self.world.step(rows, policy(self.world.observation[rows]))
            rows, total = rows[~np.any(ends, 0)], total + reward.sum()
        self.steps, limits = steps, self.limits
        self.returns.append(total / EPISODES)
        if self.returns[-1] >= limits.target or self.cpu_s > limits.cpu_s or steps >= limits.steps:
            raise Finished
        self.began = time.process_time()


def ours(scenario: GymnasiumScenario, algorithm: str, seed: int, scorer: Scorer) -> None:
    """With the recipe's defaults, and so its schedule for the learning rate."""
    recipe = recipe_for(scenario, RecipeOverrides(algorithm=algorithm, seed=seed, euler=False))
    assert isinstance(recipe, GymnasiumRecipe)
    setup, world, steps = training_setup(scenario, recipe), scorer.world, 0

    @torch.no_grad()
    def policy(observation: np.ndarray) -> np.ndarray:
        action: torch.Tensor = actor(torch.from_numpy(observation))
        return (action if algorithm == "ppo" else action.tanh()).numpy()

    def after_update(*_: object) -> None:
        nonlocal steps
        steps += setup.horizon * recipe.envs
        if steps // EVERY > scorer.steps // EVERY:
            scorer.score(steps, policy)

    with tempfile.TemporaryDirectory() as folder:
        session = TrainingSession(scenario, seed, Path(folder), quiet=True)
        actor = network(world.observation.shape[1], len(world.action_low))
        reinforce(session, recipe, actor, replace(setup, after_update=after_update), None)


def theirs(library: str, algorithm: str, env_id: str, seed: int, scorer: Scorer) -> None:
    run = learning(library, algorithm, env_id, seed, EVERY)
    next(run)
    scorer.began = time.process_time()
    for steps, policy in run:
        scorer.score(steps, policy)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["harness", "stable_baselines3", "sbx"])
    parser.add_argument("--algorithm", choices=["ppo", "td3", "sac"], default="ppo")
    parser.add_argument("--env", choices=["hopper", "half_cheetah"], default="hopper")
    parser.add_argument("--target", type=float, default=2000)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--cpu-s", type=float, default=np.inf)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    given = parser.parse_args()
    torch.set_num_threads(1)
    scenario = load_scenario(f"mujoco_{given.env}")
    assert isinstance(scenario, GymnasiumScenario)
    for seed in given.seeds:
        scorer = Scorer(GymnasiumWorld(scenario, EPISODES), given)
        with suppress(Finished):
            if given.library == "harness":
                ours(scenario, given.algorithm, seed, scorer)
            else:
                theirs(given.library, given.algorithm, scenario.env, seed, scorer)
        print(
            f"{given.library} {given.algorithm} on {scenario.env}, seed {seed}: "
            f"{scorer.steps:,} steps in {scorer.cpu_s:.1f} CPU-seconds, "
            f"last return {scorer.returns[-1]:.0f}, best {max(scorer.returns):.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
