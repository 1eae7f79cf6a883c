import copy
from dataclasses import replace

import pytest
import torch

from harness.learn.checkpoint import read_checkpoint, write_checkpoint
from harness.learn.networks import update_normalisers
from harness.learn.offpolicy.learner import ALGORITHMS
from harness.learn.offpolicy.player import OffPolicyPlayer, ReplaySettings
from harness.learn.offpolicy.replay import ReplayBuffer


def new_agent(algorithm, critic_only_steps=0):
    """With experience of a task whose reward comes a step late: the state is the last action."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    rates = {"actor_rate": 1e-2, "critic_rate": 5e-3, "target_rate": 0.1}
    settings = replace(ALGORITHMS[algorithm], discount=0.5, temperature=0.02, **rates)
    agent = OffPolicyPlayer(
        torch.nn.Linear(1, 1), 1, 1, ReplaySettings(settings, 1, -1.0, critic_only_steps)
    )
    state, action = 2 * torch.rand(2, 2000, 1) - 1
    reward, ongoing = -(state[:, 0] - 0.4).abs(), torch.ones(2000)
    agent.replay.add(
        observation=state, action=action, reward=reward, ongoing=ongoing, following=action
    )
    update_normalisers(state, agent.learner.critic)
    return agent


STATES = torch.tensor([[-0.5], [0.5]])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_learns_from_a_delayed_reward(algorithm):
    agent = new_agent(algorithm)
    for _ in range(400):
        agent.learn()
    assert agent.learner.act(STATES, explore=False).numpy() == pytest.approx(0.4, abs=0.12)
    assert (agent.learner.act(STATES) != agent.learner.act(STATES, explore=False)).all()


def test_the_critic_can_learn_alone():
    agent = new_agent("td3", critic_only_steps=2000)
    before = agent.learner.act(STATES, explore=False)
    losses = [agent.learn()["critic_loss"] for _ in range(60)]
    assert (agent.learner.act(STATES, explore=False) == before).all()
    assert losses[-1] < losses[0] / 4


def test_a_later_stage_keeps_what_the_actor_has_learned():
    first = new_agent("sac")
    for _ in range(300):
        first.learn()
    actor = copy.deepcopy(first.learner.actor)
    later = OffPolicyPlayer(actor, 1, 1, ReplaySettings(first.learner.settings, 1), after=first)
    assert later.learner.temperature == pytest.approx(first.learner.temperature)
    for _ in range(20):
        later.learn()
    assert actor(STATES).tanh().detach().numpy() == pytest.approx(0.4, abs=0.15)


@pytest.mark.parametrize("algorithm", ["td3", "sac"])
def test_a_checkpoint_resumes_exactly(algorithm, tmp_path):
    first, second = new_agent(algorithm), new_agent(algorithm)
    for _ in range(5):
        first.learn()
    write_checkpoint(tmp_path / "saved", first.state_dict())
    second.load_state_dict(read_checkpoint(tmp_path / "saved"))
    figures = []
    for agent in (first, second):
        torch.manual_seed(1)
        figures.append([agent.learn() for _ in range(4)])
    assert figures[0] == figures[1]


def test_replay_keeps_the_newest():
    replay = ReplayBuffer(5)
    replay.add(number=torch.arange(3))
    assert set(replay.sample(200)["number"].tolist()) == {0, 1, 2}
    replay.add(number=torch.arange(3, 7))
    assert set(replay.sample(200)["number"].tolist()) == {2, 3, 4, 5, 6}
    replay.add(number=torch.arange(10, 22))
    assert set(replay.sample(200)["number"].tolist()) == {17, 18, 19, 20, 21}
