"""A feedforward player that learns off-policy, with its own critics and replay buffer."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from harness.learn.checkpoint import Checkpointed
from harness.learn.networks import Normaliser, update_normalisers
from harness.learn.offpolicy.learner import ActorCritic, OffPolicySettings, Transitions
from harness.learn.offpolicy.replay import ReplayBuffer
from harness.learn.optimisers import set_learning_rate
from harness.learn.rollout import Actor, Rollout

CAPACITY, WIDTH, BATCH = 200_000, 64, 128


@dataclass(frozen=True)
class ReplaySettings:
    """How one player of a task learns from its replay buffer."""

    update_rule: OffPolicySettings
    steps_per_update: int
    log_std: float = 0.0  # where that of SAC's policy starts
    critic_only_steps: int = 0  # the actor learns once the buffer holds more than this
    random_start: bool = False  # until then, actions are uniform and not the actor's
    # These bring the observations and actions that the critics see to the order of 1.
    prepare: nn.Module | None = None
    action_scale: float = 1.0


def _perceptron(inputs: int, outputs: int) -> nn.Sequential:
    hidden = [nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(WIDTH, outputs))


class Critics(nn.Module):
    def __init__(self, scaler: nn.Module, inputs: int, count: int) -> None:
        super().__init__()
        self.scaler = scaler
        self.members = nn.ModuleList(_perceptron(inputs, 1) for _ in range(count))

    def forward(self, observation: Tensor, action: Tensor) -> Tensor:
        both = torch.cat([self.scaler(observation), action], 1)
        return torch.cat([member(both) for member in self.members], 1)


class _Scaled(nn.Module):
    def __init__(self, actor: nn.Module, scale: float) -> None:
        super().__init__()
        self.actor, self.scale = actor, scale

    def forward(self, observation: Tensor) -> Tensor:
        action: Tensor = self.actor(observation)
        return action * self.scale


class OffPolicyPlayer(Checkpointed):
    """Trains `actor`, which maps observations [B, inputs] to actions [B, outputs] before any tanh.

    `after` has trained a like actor, and hands on its critics and replay buffer: new critics would
    undo that training before they had learned what the actor is worth.
    """

    saved = ("learner", "replay")
    learner: ActorCritic
    replay: ReplayBuffer

    def __init__(
        self,
        actor: nn.Module,
        inputs: int,
        outputs: int,
        settings: ReplaySettings,
        after: "OffPolicyPlayer | None" = None,
    ) -> None:
        self._settings, self._outputs, rule = settings, outputs, settings.update_rule
        if after is not None:
            critics, spread, self.replay = after.learner.critic, after.learner.spread, after.replay
            rule = replace(rule, temperature=after.learner.temperature)
        else:
            scaler = nn.Sequential(settings.prepare or nn.Identity(), Normaliser(inputs))
            spread = None
            if rule.entropy:
                spread = nn.Sequential(scaler, _perceptron(inputs, outputs))
                nn.init.zeros_(spread.get_parameter("1.4.weight"))
                nn.init.constant_(spread.get_parameter("1.4.bias"), settings.log_std)
            critics = Critics(scaler, inputs + outputs, rule.critics)
            self.replay = ReplayBuffer(CAPACITY)
        actor = _Scaled(actor, settings.action_scale)
        self.learner = ActorCritic(actor, critics, outputs, rule, spread)

    @property
    def _actor_learns(self) -> bool:
        return len(self.replay) > self._settings.critic_only_steps

    def actor(self, *, explore: bool = True, mirror: bool = False) -> Actor:
        assert not mirror, "only PPO keeps a mirror"
        if explore and self._settings.random_start and not self._actor_learns:
            return lambda observation: 2 * torch.rand(len(observation), self._outputs) - 1
        scale = self._settings.action_scale
        return lambda observation: self.learner.act(observation, explore=explore) / scale

    def update(self, rollout: Rollout, decay: float = 1) -> None:
        """Store a rollout and learn, with the actor's learning rate multiplied by `decay`."""
        whole = ~rollout.truncated  # what follows a time limit is the next episode's observation
        observation = rollout.observation[:-1][whole]
        if not len(observation):
            return
        self.replay.add(
            observation=observation,
            action=rollout.action[whole] * self._settings.action_scale,
            reward=rollout.reward[whole],
            ongoing=(~rollout.terminated[whole]).float(),
            following=rollout.observation[1:][whole],
        )
        update_normalisers(observation, self.learner.actor, self.learner.critic)
        set_learning_rate(self.learner.actor_optimiser, self.learner.settings.actor_rate * decay)
        for _ in range(-(-len(observation) // self._settings.steps_per_update)):
            self.learn()

    def learn(self) -> dict[str, float]:
        """One gradient step on a sample of the buffer. Returns figures to log."""
        now, action, reward, ongoing, following = self.replay.sample(BATCH).values()
        batch = Transitions(now, now, action, reward, ongoing, following, following)
        return self.learner.update(batch, actor=self._actor_learns)
