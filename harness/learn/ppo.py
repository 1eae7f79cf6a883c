"""Proximal policy optimisation (Schulman et al. 2017), for either player of a `TwoPlayerEnv`."""

import copy
import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from harness.learn.checkpoint import Checkpointed
from harness.learn.networks import update_normalisers
from harness.learn.optimisers import descend, set_learning_rate
from harness.learn.rollout import Actor, Rollout

VALUE_RANGE = 5  # rewards are scaled so that the best possible discounted return is this
MAX_GRADIENT_NORM = 0.5


@dataclass(frozen=True)
class PpoSettings:
    learning_rate: float = 3e-4
    critic_learning_rate: float = 1e-3
    discount: float = 0.99  # for each of the player's own decisions
    gae_lambda: float = 0.95
    clip: float = 0.2
    epochs: int = 10
    minibatch: int = 256
    exploration: float = 0.6  # first standard deviation of the action
    max_kl: float = 0.05  # the actor stops for this update once it has moved this far


class GaussianPolicy(nn.Module):
    """A deterministic actor with exploration noise."""

    def __init__(self, actor: nn.Module, actions: int, exploration: float) -> None:
        super().__init__()
        self.actor = actor
        self.log_deviation = nn.Parameter(torch.full((actions,), math.log(exploration)))

    def sampler(self, explore: bool = True) -> Actor:
        """A function from observations to actions, valid until the next update."""
        # An actor may offer a quicker form of itself for as long as its weights stand still.
        actor: Actor = getattr(self.actor, "frozen", lambda: self.actor)()
        if not explore:
            return actor
        deviation = self.log_deviation.detach().exp()

        def sample(observation: Tensor) -> Tensor:
            mean = actor(observation)
            return torch.addcmul(mean, deviation, torch.randn_like(mean))

        return sample

    def log_density(self, observation: Tensor, action: Tensor) -> Tensor:
        """Up to a constant."""
        z: Tensor = (action - self.actor(observation)) / self.log_deviation.exp()
        return -0.5 * z.square().sum(-1) - self.log_deviation.sum()


class PpoPlayer(Checkpointed):
    """Trains `actor` by PPO. Its mirror is the policy as it was before the last update."""

    saved = ("policy", "mirror", "critic", "optimiser")

    def __init__(
        self, actor: nn.Module, critic: nn.Module, actions: int, settings: PpoSettings
    ) -> None:
        self.policy = GaussianPolicy(actor, actions, settings.exploration)
        self.mirror = copy.deepcopy(self.policy)
        self.critic, self.settings = critic, settings
        self.optimiser = torch.optim.Adam(self.policy.parameters(), eps=1e-5, fused=True)
        self.optimiser.add_param_group(
            {"params": critic.parameters(), "lr": settings.critic_learning_rate}
        )

    def actor(self, *, explore: bool = True, mirror: bool = False) -> Actor:
        return (self.mirror if mirror else self.policy).sampler(explore)

    def update(self, rollout: Rollout, decay: float = 1) -> None:
        """Learn from a rollout, with the actor's learning rate multiplied by `decay`."""
        settings = self.settings
        self.mirror.load_state_dict(self.policy.state_dict())
        set_learning_rate(self.optimiser, settings.learning_rate * decay)
        observation = rollout.observation[:-1].flatten(0, 1)
        action = rollout.action.flatten(0, 1)
        with torch.no_grad():
            before = self.policy.log_density(observation, action)
            # After `before`, so that the clipping also sees the move that this causes.
            update_normalisers(observation, self.policy, self.critic)
            value = self.critic(rollout.observation)[..., 0]
            advantage = advantages(rollout, value, settings).flatten()
            target = advantage + value[:-1].flatten()
            advantage = (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8)
        actor_learns = True
        for _ in range(settings.epochs):
            for rows in torch.randperm(len(action)).split(settings.minibatch):
                inputs, gain = observation[rows], advantage[rows]
                loss = (self.critic(inputs)[:, 0] - target[rows]).square().mean()
                if actor_learns:
                    after = self.policy.log_density(inputs, action[rows])
                    change = (after - before[rows]).clamp(max=20)
                    ratio = change.exp()
                    actor_learns = float((ratio - 1 - change).detach().mean()) < settings.max_kl
                if actor_learns:
                    clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
                    loss = loss - (ratio * gain).minimum(clipped * gain).mean()
                descend(self.optimiser, loss, MAX_GRADIENT_NORM)


def advantages(rollout: Rollout, value: Tensor, settings: PpoSettings) -> Tensor:
    """Generalised advantage estimates [T, N], from the critic's `value` [T + 1, N]."""
    reward = rollout.reward * (1 - settings.discount) * VALUE_RANGE
    # The observation after a time limit is the next episode's, so the one before stands in.
    following = torch.where(rollout.truncated, value[:-1], value[1:]) * ~rollout.terminated
    advantage = reward + settings.discount * following - value[:-1]
    ended = rollout.terminated | rollout.truncated
    carried = ~ended * (settings.discount * settings.gae_lambda)
    for t in range(len(advantage) - 2, -1, -1):
        advantage[t] += carried[t] * advantage[t + 1]
    return advantage
