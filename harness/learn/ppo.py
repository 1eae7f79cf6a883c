"""Proximal policy optimisation (Schulman et al. 2017), for either player of a `TwoPlayerEnv`."""

import copy
import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from harness.learn.checkpoint import Checkpointed
from harness.learn.networks import Normaliser, update_normalisers
from harness.learn.optimisers import descend, set_learning_rate
from harness.learn.rollout import Actor, Rollout

VALUE_RANGE = 5  # rewards are scaled so that the best possible discounted return is this
MAX_GRADIENT_NORM = 0.5
ADAM_EPSILON = 1e-5


@dataclass(frozen=True)
class PpoSettings:
    learning_rate: float = 3e-4
    critic_learning_rate: float = 1e-3
    discount: float = 0.99  # for each of the player's own decisions
    final_discount: float | None = None  # which the discount approaches as the learning rate decays
    gae_lambda: float = 0.95
    clip: float = 0.2
    epochs: int = 10
    minibatch: int = 256
    exploration: float = 0.6  # first standard deviation of the action
    max_kl: float = 0.05  # the actor stops for this update once it has moved this far
    # Rewards are scaled by the spread of the returns so far, and not by the best possible reward.
    normalise_rewards: bool = False


class PpoBatch(NamedTuple):
    """A rollout's decisions, as rows."""

    observation: Tensor
    action: Tensor
    log_density: Tensor  # of the action, when it was taken
    advantage: Tensor
    target: Tensor  # of the critic


class ReturnScale(Checkpointed):
    """The standard deviation of the discounted return since each episode began."""

    saved = ("_spread", "_running")

    def __init__(self) -> None:
        self._spread, self._running = Normaliser(1), torch.zeros(())

    def update(self, rollout: Rollout, discount: float) -> Tensor:
        returns, kept = rollout.reward.clone(), ~(rollout.terminated | rollout.truncated) * discount
        for now, share in zip(returns, kept, strict=True):
            self._running = now.add_(self._running) * share
        self._spread.update(returns.reshape(-1, 1))
        return self._spread.deviation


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

    saved: ClassVar[tuple[str, ...]] = ("policy", "mirror", "critic", "returns", "optimiser")

    def __init__(
        self, actor: nn.Module, critic: nn.Module, actions: int, settings: PpoSettings
    ) -> None:
        self.policy = GaussianPolicy(actor, actions, settings.exploration)
        self.mirror = copy.deepcopy(self.policy)
        self.critic, self.settings = critic, settings
        self.returns = ReturnScale()
        self._make_optimiser(settings)

    def _make_optimiser(self, settings: PpoSettings) -> None:
        self.optimiser = torch.optim.Adam(self.policy.parameters(), eps=ADAM_EPSILON, fused=True)
        self.optimiser.add_param_group(
            {"params": self.critic.parameters(), "lr": settings.critic_learning_rate}
        )

    def actor(self, *, explore: bool = True, mirror: bool = False) -> Actor:
        return (self.mirror if mirror else self.policy).sampler(explore)

    def update(self, rollout: Rollout, decay: float = 1) -> None:
        """Learn from a rollout, with the actor's learning rate multiplied by `decay`."""
        settings = self.settings
        if (final := settings.final_discount) is not None:
            settings = replace(settings, discount=final + decay * (settings.discount - final))
        self.mirror.load_state_dict(self.policy.state_dict())
        if settings.normalise_rewards:
            spread = self.returns.update(rollout, settings.discount)
            rollout = replace(rollout, reward=rollout.reward / spread)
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
        batch = PpoBatch(observation, action, before, advantage, target)
        self._learn(batch, settings.learning_rate * decay)

    def _learn(self, batch: PpoBatch, learning_rate: float) -> None:
        settings, (observation, action, before, advantage, target) = self.settings, batch
        set_learning_rate(self.optimiser, learning_rate)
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
    reward = rollout.reward
    if not settings.normalise_rewards:
        reward = reward * (1 - settings.discount) * VALUE_RANGE
    # The observation after a time limit is the next episode's, so the one before stands in.
    following = torch.where(rollout.truncated, value[:-1], value[1:]) * ~rollout.terminated
    advantage = reward + settings.discount * following - value[:-1]
    ended = rollout.terminated | rollout.truncated
    carried = ~ended * (settings.discount * settings.gae_lambda)
    for t in range(len(advantage) - 2, -1, -1):
        advantage[t] += carried[t] * advantage[t + 1]
    return advantage
