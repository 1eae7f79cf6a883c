"""The training loops of R-MADDPG: TD3 on the joint action, and optional imitation before it."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Generic, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor, nn

from harness.learn.checkpoint import Checkpointed, Stateful
from harness.learn.offpolicy.learner import ALGORITHMS, ActorCritic, Transitions
from harness.learn.offpolicy.replay import ReplayBuffer
from harness.learn.optimisers import descend, set_learning_rate
from harness.learn.recipes import MaddpgRecipe
from harness.learn.session import TrainingSession

TD3 = replace(ALGORITHMS["td3"], smoothing=0.05, target_rate=0.05)
BATCH_EPISODES = 64
REPLAY_EPISODES = 8192
ROUND_STEPS = 10_000  # flown between bouts of updates
IMITATION_UPDATES, IMITATION_RATE = 16, 5e-3
TD3_UPDATES, CRITIC_RATE = 24, 2e-3
CRITIC_ALONE_ROUNDS = 60  # or half of a shorter phase: a raw critic would undo the imitation
RAMP_ROUNDS = 5  # over which the actor's learning rate then rises
SHAPED_ROUNDS = 40  # over which shaping fades; an untrained actor never reaches the goal by chance

Input = TypeVar("Input")


class Aids(NamedTuple):
    """How training episodes differ from scored ones."""

    noise: float = 0.0  # the standard deviation of each action
    expert_share: float = 0.0  # of the episodes, which the expert flies in the actor's place
    shaping: float = 0.0  # the weight of the task's reward for coming near its goal


class TeamEnv(Protocol[Input]):
    """A task for several agents, with an expert that knows the true state."""

    joint_action_size: int

    def collect(
        self, replay: ReplayBuffer, seed: int, episodes: int, aids: Aids
    ) -> tuple[int, dict[str, float]]:
        """Add whole episodes to `replay`. Returns the steps taken, and figures to log."""

    def sample(
        self, replay: ReplayBuffer, episodes: int, imitation_weight: float
    ) -> tuple[Transitions[Input], Callable[[Tensor], Tensor]]:
        """Every step of some random episodes, and the supervised loss of the actor's output."""


class MaddpgTrainer(Checkpointed, Generic[Input]):
    saved = ("_replay", "_episodes")

    def __init__(
        self, session: TrainingSession, recipe: MaddpgRecipe, env: TeamEnv[Input], actor: nn.Module
    ) -> None:
        self._session, self._recipe, self._env, self._actor = session, recipe, env, actor
        self._replay = ReplayBuffer(REPLAY_EPISODES)
        self._episodes = ROUND_STEPS // 10  # of the next round

    def imitate(self) -> None:
        """DAgger (Ross et al. 2011): the actor soon flies, and learns the expert's actions."""
        rounds = math.ceil(self._recipe.warm_start_steps / ROUND_STEPS)
        optimiser = torch.optim.Adam(self._actor.parameters(), fused=True)
        keep: dict[str, Stateful] = {"actor": self._actor, "optimiser": optimiser, "trainer": self}
        for done in self._session.phase("imitation", rounds, keep):
            self._collect("imitation", done, Aids(TD3.exploration, max(0, 1 - 10 * done / rounds)))
            set_learning_rate(optimiser, IMITATION_RATE * min(1, 1.5 * (1 - done / rounds)))
            for _ in range(IMITATION_UPDATES):
                batch, supervised_loss = self._env.sample(self._replay, BATCH_EPISODES, 1.0)
                loss = supervised_loss(self._actor(batch.actor_input))
                descend(optimiser, loss, max_norm=0.5)
                self._session.log(imitation_loss=loss.item())

    def reinforce(self, critic: nn.Module) -> None:
        """Every agent's action follows the gradient of one critic of the whole team."""
        recipe, rounds = self._recipe, math.ceil(self._recipe.steps / ROUND_STEPS)
        learner = ActorCritic(self._actor, critic, self._env.joint_action_size, TD3)
        pretrained = recipe.warm_start_steps or recipe.start_from
        alone = min(CRITIC_ALONE_ROUNDS, rounds // 2) if pretrained else 0
        for done in self._session.phase("maddpg", rounds, {"learner": learner, "trainer": self}):
            shaping = 0 if pretrained else max(0, 1 - done / SHAPED_ROUNDS)
            self._collect("maddpg", done, Aids(TD3.exploration, shaping=shaping))
            left, ramp = 1 - done / rounds, min(1, max(0, done + 1 - alone) / RAMP_ROUNDS)
            set_learning_rate(learner.actor_optimiser, recipe.learning_rate * left * ramp)
            set_learning_rate(learner.critic_optimiser, CRITIC_RATE * max(left, 0.1))
            for _ in range(TD3_UPDATES):
                batch, loss = self._env.sample(self._replay, BATCH_EPISODES, recipe.advice_weight)
                self._session.log(0, **learner.update(batch, actor=done >= alone, extra_loss=loss))

    def _collect(self, phase: str, done: int, aids: Aids) -> None:
        seed = self._session.seed("fly", phase, done)
        steps, figures = self._env.collect(self._replay, seed, self._episodes, aids)
        self._session.log(steps, **figures)
        self._episodes = min(round(ROUND_STEPS * self._episodes / steps), REPLAY_EPISODES)
