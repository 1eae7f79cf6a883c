"""PPO and the adversarial trainer, on an environment whose answer is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from harness.learn.adversarial import PHASE, StrengthControl, TrainingSetup, reinforce
from harness.learn.checkpoint import Checkpointed
from harness.learn.networks import Normaliser, network
from harness.learn.ppo import VALUE_RANGE, PpoPlayer, PpoSettings, advantages
from harness.learn.recipes import METHODS, PidAdversaries, ReinforcementRecipe
from harness.learn.rollout import Rollout, StepResult, collect
from harness.learn.session import TrainingSession
from harness.tasks.rate.training.trainer import CompressFeatures

PPO = PpoSettings(learning_rate=5e-3, discount=0.5, epochs=3, minibatch=256, exploration=0.3)


class Aim(Checkpointed):
    """Repeat the number shown. The adversary's push is added to the answer."""

    saved = ("random",)
    envs, observation_size, action_size, push_size, push_hold, best_reward = 32, 1, 1, 1, 2, 1.0

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.show()

    def show(self):
        self.shown = self.random.uniform(-1, 1, (self.envs, 1)).astype(np.float32)

    def observe(self):
        return self.shown

    def step(self, action, push, strength):
        assert np.abs(push).max() <= 1
        miss = np.abs(action + strength * push - self.shown)[:, 0]
        self.show()
        never = np.zeros(self.envs, bool)
        return StepResult(1 - miss, never, never)


class SingleAim(Aim):
    """Its episodes fail after 8 steps."""

    envs, steps = 1, 0

    def step(self, action, push, strength):
        self.steps += 1
        result = super().step(action, push, strength)
        return result._replace(reward=np.ones(1), terminated=np.array([self.steps % 8 == 0]))


def train(folder, algorithm, iterations, return_share=0.7, single=None, **adversary):
    tuned = PidAdversaries(count=2, target="both", return_share=return_share, **adversary)
    steps = iterations * 16 * Aim.envs
    recipe = ReinforcementRecipe(algorithm=algorithm, steps=steps, envs=Aim.envs, learning_rate=1)
    session = TrainingSession(None, 0, folder, quiet=True)
    actor, setup = network(1, 1, hidden=16), TrainingSetup(Aim, 16, 16, PPO, PPO)
    setup = replace(setup, new_single_env=single)
    reinforce(session, recipe, actor, setup, METHODS[algorithm].default_adversaries(tuned))
    return actor, session.curves[PHASE]


def column(rows, name):
    return np.array([row[name] for row in rows])


def test_ppo_solves_the_task(tmp_path):
    actor, rows = train(tmp_path, "ppo", 20)
    shown = torch.linspace(-1, 1, 9)[:, None]
    assert (actor(shown) - shown).abs().mean() < 0.1
    assert "strength_1" not in rows[-1]


def test_raearl_raises_the_strength_until_the_return_is_at_its_aim(tmp_path):
    _, rows = train(tmp_path, "raearl", 40, return_share=0.7, min_strength=0.05, ki=0.4)
    strength = column(rows, "strength_1")
    assert strength[0] == 0.05
    assert strength[-10:].mean() > 0.15
    assert column(rows, "return_share")[-10:].mean() == pytest.approx(0.7, abs=0.12)


@pytest.mark.parametrize(
    ("algorithm", "strengths", "adversaries", "rollouts"),
    [
        ("annealing", [0.1, 0.55, 1], 2, 4),
        ("fixed_strength", [1, 1, 1], 2, 4),
        ("rarl", [1, 1, 1], 1, 3),
        ("nr_mdp", [1, 1, 1], 1, 2),
        ("no_mirror", [0.1, 0.1, 0.1], 2, 2),
    ],
)
def test_each_rival_has_its_schedule_and_its_rollouts(
    tmp_path, algorithm, strengths, adversaries, rollouts
):
    _, rows = train(tmp_path, algorithm, 3, return_share=0.99)
    assert column(rows, "strength_1") == pytest.approx(strengths)
    assert sum(name.startswith("strength") for name in rows[0]) == adversaries
    assert rows[0]["steps"] == rollouts * 16 * Aim.envs


def test_as_published_a_whole_episode_sets_the_strength_and_the_controller_learns_last(
    tmp_path, monkeypatch
):
    learners = []
    monkeypatch.setattr(PpoPlayer, "update", lambda _, rollout, *__: learners.append(rollout))
    _, rows = train(tmp_path, "raearl", 1, single=SingleAim)
    assert rows[0]["return_share"] == 8 / 16
    assert [len(each.action) for each in learners] == [8, 8, 16]  # an adversary holds each push


def test_a_mirror_is_one_update_behind():
    env, shown = Aim(0), torch.ones(1, 1)
    player = TrainingSetup(Aim, 16, 16, PPO, PPO).new_player(env, network(1, 1))
    for _ in range(2):
        before = player.actor(explore=False)(shown)
        player.update(collect(env, player.actor(), None, 0, 16)[0])
        assert player.actor(mirror=True, explore=False)(shown) == before
        assert player.actor(explore=False)(shown) != before


def test_the_adversary_holds_its_push_and_gets_the_negative_reward():
    own, theirs = collect(
        Aim(0), lambda observed: observed, lambda observed: torch.full_like(observed, 5), 0.25, 8
    )
    assert own.reward.numpy() == pytest.approx(0.75)
    assert theirs.reward.numpy() == pytest.approx(-0.75)
    assert theirs.action.shape == (4, Aim.envs, 1)


def test_strength_follows_the_papers_equations_and_does_not_wind_up():
    limits = {"min_strength": 0.1, "max_strength": 0.8, "return_share": 0.5}
    control = StrengthControl(
        PidAdversaries(count=1, target="both", kp=0.5, ki=0.2, kd=0.1, **limits)
    )
    control.update(0.75)
    assert control.strength == pytest.approx(0.5 * 0.5 + 0.2 * 0.5 + 0.1 * 0.5)
    for share, saturated in ((1, 0.8), (0, 0.1)):
        for _ in range(500):
            control.update(share)
        assert control.strength == pytest.approx(saturated)
    control.update(0.75)
    assert control.strength > 0.1


def test_advantages_stop_at_a_failure_and_bootstrap_at_a_time_limit():
    settings = PpoSettings(discount=0.5, gae_lambda=1)
    reward = torch.ones(2, 3) / (0.5 * VALUE_RANGE)
    first = torch.tensor([[True], [False]])
    ends = [first & torch.tensor(each) for each in ([False, True, False], [False, False, True])]
    value = torch.tensor([[2.0], [4], [8]]).expand(3, 3)
    found = advantages(Rollout(None, None, reward, *ends), value, settings)
    assert found[0].tolist() == pytest.approx([1 + 0.5 + 2 - 2, 1 - 2, 1 + 1 - 2])


def test_the_normaliser_matches_the_statistics_of_all_its_rows():
    rows = 3 + 2 * torch.randn(100, 4, generator=torch.Generator().manual_seed(0))
    normaliser = Normaliser(4)
    for part in rows.split(30):
        normaliser.update(part)
    assert torch.allclose(normaliser.mean, rows.mean(0), atol=1e-5)
    assert torch.allclose(normaliser.variance, rows.var(0, correction=0), atol=1e-4)


def test_a_normaliser_learns_the_scale_of_what_reaches_it():
    def new_network(inputs, outputs):
        return torch.nn.Sequential(CompressFeatures(torch.tensor([1e4])), *network(inputs, outputs))

    env = Aim(0)
    player = TrainingSetup(Aim, 16, 16, PPO, PPO, new_network).new_player(env, new_network(1, 1))
    experience, _ = collect(env, player.actor(), None, 0, 16)
    player.update(experience)
    for layers in (player.policy.actor, player.critic):
        assert layers[:2](experience.observation).std() == pytest.approx(1, abs=0.05)
