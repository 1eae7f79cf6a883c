from dataclasses import replace

import numpy as np
import pytest
import torch

from harness.learn.adversarial import TrainingSetup, reinforce
from harness.learn.checkpoint import Checkpointed
from harness.learn.dual.detection import auroc
from harness.learn.dual.detector import Detector
from harness.learn.networks import network
from harness.learn.offpolicy.learner import ALGORITHMS
from harness.learn.offpolicy.player import ReplaySettings
from harness.learn.ppo import PpoSettings
from harness.learn.recipes import DUAL, Adversaries, ReinforcementRecipe
from harness.learn.rollout import StepResult
from harness.learn.session import TrainingSession

torch.set_num_threads(1)


@torch.no_grad()
def test_the_detector_is_causal_and_the_same_tick_by_tick():
    torch.manual_seed(0)
    detector, observed = Detector(64, 16), torch.randn(2, 50, 64)
    assert 45_000 < sum(each.numel() for each in detector.parameters()) < 55_000
    whole, memory = detector.sequence(observed), torch.zeros(2, detector.memory_size)
    for tick in range(50):
        output, memory = detector(observed[:, tick], memory)
        assert torch.allclose(output, whole[:, tick], atol=1e-5)
    observed[:, 10] += 5
    affected = (detector.sequence(observed) != whole).any(2).any(0).nonzero()[:, 0]
    assert (affected.min(), affected.max()) == (10, 10 + detector.reach)


def test_auroc_counts_pairs_and_halves_ties():
    assert auroc(np.array([0.1, 0.4, 0.4, 0.9]), np.array([0, 0, 1, 1])) == 3.5 / 4
    assert np.isnan(auroc(np.ones(3), np.ones(3)))


class Balance(Checkpointed):
    """The controller should answer +0.4, and a push of the observation's sign hurts it."""

    saved = ("random",)
    envs, observation_size, action_size, push_size, push_hold, best_reward = 32, 1, 1, 1, 1, 1.0

    def __init__(self, seed):
        self.random, self.strengths = np.random.default_rng(seed), []
        self.observed = np.ones((self.envs, 1), np.float32)

    def observe(self):
        return self.observed

    def step(self, action, push, strength):
        assert np.abs(push).max() <= 1
        self.strengths.append(strength)
        reward = 1 - np.abs(action - 0.4) - strength * push * self.observed
        self.observed = self.random.choice(np.float32([-1, 1]), (self.envs, 1))
        ended = np.ones(self.envs, bool)
        return StepResult(reward[:, 0], ended, ~ended)


@pytest.mark.parametrize("algorithm", DUAL)
def test_each_algorithm_trains_both_sides_under_a_rising_budget(tmp_path, algorithm):
    env, session = Balance(0), TrainingSession(None, 0, tmp_path, quiet=True)
    recipe = ReinforcementRecipe(algorithm=algorithm, steps=4096, envs=env.envs, learning_rate=1)
    settings = PpoSettings(3e-3, discount=0.5, epochs=3, exploration=0.3)
    if recipe.update_rule != "ppo":
        rates = {"actor_rate": 2e-3, "critic_rate": 1e-2, "exploration": 0.3}
        settings = ReplaySettings(replace(ALGORITHMS[recipe.update_rule], **rates), 16, -1)
    actor, setup = network(1, 1, hidden=16), TrainingSetup(lambda _: env, 8, 0, settings, settings)
    ensemble = Adversaries(count=1, target="both", max_strength=0.5)
    _, (adversary,) = reinforce(session, recipe, actor, setup, ensemble, phase="robust")
    signs = torch.tensor([[-1.0], [1.0]])
    with torch.no_grad():
        action = actor(signs) if algorithm == "dual" else actor(signs).tanh()
        assert (action - 0.4).abs().max() < 0.2
        assert (adversary(signs) * signs).min() > 0.3
    assert env.strengths == sorted(env.strengths)
    assert env.strengths[0] < 0.1 < env.strengths[-1] == 0.5
