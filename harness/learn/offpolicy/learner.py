"""The update rule: target networks, twin critics, delayed and smoothed or stochastic policies.

The learner never looks inside the networks' inputs, so they may be rows of observations or whole
episodes, and a centralised critic may know more than the actor sees.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.learn.checkpoint import Checkpointed
from harness.learn.optimisers import descend

LOG_STD_RANGE = (-6.0, 1.0)
GRADIENT_LIMIT = 10.0

Input = TypeVar("Input")


@dataclass(frozen=True)
class OffPolicySettings:
    critics: int = 2  # the target is the least of their values
    actor_every: int = 1  # critic updates to one of the actor and the targets
    exploration: float = 0.1  # standard deviation of the noise on a deterministic action
    smoothing: float = 0.0  # the same on the target's action, cut off at 2.5 deviations
    entropy: bool = False  # a Gaussian policy, rewarded for entropy at a tuned temperature
    temperature: float = 0.1  # where that tuning starts
    entropy_per_action: float = -1.0  # what it aims at
    squash: bool = True  # the action is tanh of the actor's output, or else the output itself
    discount: float = 0.99
    target_rate: float = 0.005
    actor_rate: float = 3e-4
    critic_rate: float = 1e-3


ALGORITHMS = {
    "ddpg": OffPolicySettings(critics=1),  # Lillicrap et al. 2015
    "td3": OffPolicySettings(actor_every=2, smoothing=0.2),  # Fujimoto et al. 2018
    "sac": OffPolicySettings(entropy=True),  # Haarnoja et al. 2018
}


@dataclass(frozen=True)
class Transitions(Generic[Input]):
    """B transitions."""

    actor_input: Input
    critic_input: Input
    action: Tensor  # [B, A]
    reward: Tensor  # [B]
    ongoing: Tensor  # [B], 0 where nothing follows
    next_actor_input: Input
    next_critic_input: Input


class ActorCritic(Checkpointed):
    """Trains `actor` in place.

    `actor(actor_input)` gives [B, A], and may add further columns for an `extra_loss`.
    `critic(critic_input, action)` gives [B, settings.critics]. With `settings.entropy`,
    `spread(actor_input)` gives the policy's log standard deviation, [B, A].
    """

    saved = (
        *("actor", "critic", "spread", "_target_actor", "_target_critic", "_log_temperature"),
        *("actor_optimiser", "critic_optimiser", "_temperature_optimiser", "_updates"),
    )

    def __init__(
        self,
        actor: nn.Module,
        critic: nn.Module,
        action_size: int,
        settings: OffPolicySettings,
        spread: nn.Module | None = None,
    ) -> None:
        if settings.entropy != (spread is not None):
            raise ValueError("`spread` goes with `settings.entropy`, and only with it")
        self.actor, self.critic, self.settings = actor, critic, settings
        self._action_size, self.spread = action_size, spread
        self._target_actor = copy.deepcopy(actor).requires_grad_(False)
        self._target_critic = copy.deepcopy(critic).requires_grad_(False)
        self._log_temperature = nn.Parameter(torch.tensor(math.log(settings.temperature)))
        policy = [*actor.parameters(), *(spread.parameters() if spread is not None else ())]
        self._policy = [parameter for parameter in policy if parameter.requires_grad]
        self.actor_optimiser = _adam(self._policy, settings.actor_rate)
        self.critic_optimiser = _adam(list(critic.parameters()), settings.critic_rate)
        self._temperature_optimiser = _adam([self._log_temperature], settings.critic_rate)
        self._updates = 0

    @property
    def temperature(self) -> float:
        return self._log_temperature.exp().item()

    def bounded(self, output: Tensor) -> Tensor:
        """The deterministic action that an output of the actor stands for."""
        mean = output[:, : self._action_size]
        return mean.tanh() if self.settings.squash else mean

    @torch.no_grad()
    def act(self, actor_input: object, *, explore: bool = True) -> Tensor:
        output = self.actor(actor_input)
        if not explore:
            return self.bounded(output)
        if self.settings.entropy:
            return self._sample(output, actor_input)[0]
        return self._noisy(self.bounded(output), self.settings.exploration)

    def update(
        self,
        batch: Transitions[Input],
        *,
        actor: bool = True,
        extra_loss: Callable[[Tensor], Tensor] | None = None,
    ) -> dict[str, float]:
        """One step for the critic, and for the actor when it is due. Returns figures to log.

        `actor=False` lets a new critic catch up with an actor that is already good. `extra_loss`
        takes the actor's whole output on the batch.
        """
        errors = self.critic(batch.critic_input, batch.action) - self._target(batch)[:, None]
        critic_loss = errors.square().mean()
        descend(self.critic_optimiser, critic_loss, GRADIENT_LIMIT)
        figures = {"critic_loss": critic_loss.item()}
        self._updates += 1
        if self._updates % self.settings.actor_every == 0:
            if actor:
                figures |= self._improve_actor(batch, extra_loss)
                self._update_target(self._target_actor, self.actor)
            self._update_target(self._target_critic, self.critic)
        return figures

    @torch.no_grad()
    def _target(self, batch: Transitions[Input]) -> Tensor:
        if self.settings.entropy:
            action, log_density = self._sample(
                self.actor(batch.next_actor_input), batch.next_actor_input
            )
            bonus = -self._log_temperature.exp() * log_density
        else:
            action = self.bounded(self._target_actor(batch.next_actor_input))
            action, bonus = self._noisy(action, self.settings.smoothing), torch.zeros(())
        value: Tensor = self._target_critic(batch.next_critic_input, action).amin(1) + bonus
        return batch.reward + self.settings.discount * batch.ongoing * value

    def _improve_actor(
        self, batch: Transitions[Input], extra_loss: Callable[[Tensor], Tensor] | None
    ) -> dict[str, float]:
        output = self.actor(batch.actor_input)
        self.critic.requires_grad_(False)
        figures = {}
        if self.settings.entropy:
            action, log_density = self._sample(output, batch.actor_input)
            value = self.critic(batch.critic_input, action).amin(1).mean()
            temperature = self.temperature
            loss = temperature * log_density.mean() - value
            wanted = self.settings.entropy_per_action * self._action_size
            surplus = -log_density.detach().mean() - wanted
            descend(self._temperature_optimiser, self._log_temperature * surplus, GRADIENT_LIMIT)
            figures["temperature"] = temperature
        else:
            value = self.critic(batch.critic_input, self.bounded(output)).mean()
            loss = -value
        self.critic.requires_grad_(True)
        descend(
            self.actor_optimiser, loss + extra_loss(output) if extra_loss else loss, GRADIENT_LIMIT
        )
        return {"value": value.item(), **figures}

    def _noisy(self, action: Tensor, deviation: float) -> Tensor:
        action = action + deviation * torch.randn_like(action).clamp(-2.5, 2.5)
        return action.clamp(-1, 1) if self.settings.squash else action

    def _sample(self, output: Tensor, actor_input: object) -> tuple[Tensor, Tensor]:
        """A draw from the Gaussian policy, and its log density."""
        assert self.spread is not None
        log_std = self.spread(actor_input).clamp(*LOG_STD_RANGE)
        noise = torch.randn_like(log_std)
        raw = output[:, : self._action_size] + log_std.exp() * noise
        log_density = -0.5 * (noise.square() + math.log(2 * math.pi)) - log_std
        if self.settings.squash:
            # log(1 − tanh²), in a form that stays finite where tanh saturates.
            log_density = log_density - 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
        return self.bounded(raw), log_density.sum(1)

    @torch.no_grad()
    def _update_target(self, target: nn.Module, source: nn.Module) -> None:
        for old, new in zip(target.parameters(), source.parameters(), strict=True):
            old.lerp_(new, self.settings.target_rate)
        for old_buffer, new_buffer in zip(target.buffers(), source.buffers(), strict=True):
            old_buffer.copy_(new_buffer)


def _adam(parameters: list[nn.Parameter], rate: float) -> torch.optim.Optimizer:
    return torch.optim.Adam(parameters, rate, fused=True)
