import copy
from dataclasses import replace

import pytest
import torch
from torch.nn.utils import parameters_to_vector

from harness.learn.networks import network
from harness.learn.perceptron_ppo import PerceptronPlayer
from harness.learn.ppo import PpoPlayer, PpoSettings, ReturnScale
from harness.learn.rollout import Rollout

SETTINGS = PpoSettings(learning_rate=3e-3, epochs=3, minibatch=50, normalise_rewards=True)


def rollout_of(player):
    observation = 3 * torch.randn(17, 8, 5) + 1
    action = player.actor()(observation[:-1].flatten(0, 1)).detach().view(16, 8, 2)
    return Rollout(observation, action, action.sum(2), *(torch.rand(2, 16, 8) < 0.1))


def weights(player):
    return parameters_to_vector([*player.policy.parameters(), *player.critic.parameters()])


@pytest.mark.parametrize("changes", [{}, {"clip": 0.02}, {"max_kl": 0.003}])
def test_it_takes_the_steps_that_autograd_does(changes):
    torch.manual_seed(0)
    networks, found = (network(5, 2, hidden=16), network(5, 1, hidden=16)), []
    for kind in (PpoPlayer, PerceptronPlayer):
        player = kind(*copy.deepcopy(networks), 2, replace(SETTINGS, **changes))
        first = weights(player)
        torch.manual_seed(1)
        for decay in (1, 0.5):
            player.update(rollout_of(player), decay)
        found.append(weights(player) - first)
    assert found[0].abs().max() > 0.01
    assert torch.allclose(*found, atol=2e-5)


def test_the_discount_moves_to_its_final_value_as_the_learning_rate_decays():
    found = []
    for discounts in ({"discount": 0.5, "final_discount": 0.9}, {"discount": 0.8}):
        torch.manual_seed(0)
        player = PerceptronPlayer(network(5, 2), network(5, 1), 2, replace(SETTINGS, **discounts))
        player.update(rollout_of(player), decay=0.25)
        found.append(weights(player))
    assert torch.allclose(*found)


def test_rewards_are_scaled_by_the_spread_of_returns_across_rollouts():
    scale, ended = ReturnScale(), torch.tensor([[False], [True], [False]])
    for _ in range(2):
        spread = scale.update(Rollout(None, None, torch.ones(3, 1), ended, ended), 0.5)
    returns = torch.tensor([1, 1.5, 1, 1.5, 1.75, 1])
    assert spread.item() == pytest.approx(returns.std(correction=0).item())
