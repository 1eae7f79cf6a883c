"""Disturbances that come and go, for training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from harness.core.arrays import Array
from harness.learn.checkpoint import Checkpointed
from harness.learn.rollout import Actor, TwoPlayerEnv

WEAKEST = 0.2  # of the budget


@dataclass(frozen=True)
class DisturbanceProfile:
    """Where the disturbances act, who makes them, and their strength and timing."""

    new_env: Callable[[int], TwoPlayerEnv]  # from a seed
    adversaries: Sequence[Actor]
    budget: float
    period_steps: int  # the mean length of a calm or a disturbed period
    gust_steps: tuple[float, float]  # the shortest and longest memory of a random push
    rollout_steps: int  # how long one batch of environments is flown


class RandomPushes(Checkpointed):
    """A push for each environment, from an adversary in half of the periods and random otherwise.

    The random ones keep what is trained on them from overfitting to one adversary.
    """

    saved = ("_random", "_traits", "_gust")

    def __init__(self, profile: DisturbanceProfile, env: TwoPlayerEnv, seed: int) -> None:
        self._profile, self._hold = profile, env.push_hold
        self._random = np.random.default_rng(seed)
        self._traits = self._random.random((env.envs, 3))
        self._gust = self._random.standard_normal((env.envs, env.push_size))
        self.switched = np.zeros((env.envs, 1), np.bool_)  # where a period has just begun

    def __call__(self, observation: Tensor) -> Tensor:
        """The next push, within ±1. Call it once in every `push_hold` steps."""
        profile, random = self._profile, self._random
        self.switched = random.random(self.switched.shape) < self._hold / profile.period_steps
        self._traits = np.where(self.switched, random.random(self._traits.shape), self._traits)
        strength, slowness, source = np.split(self._traits, 3, axis=1)
        shortest, longest = profile.gust_steps
        kept = np.exp(-self._hold / (shortest * (longest / shortest) ** slowness))
        fresh = random.standard_normal(self._gust.shape)
        self._gust = kept * self._gust + np.sqrt(1 - kept**2) * fresh
        push = self._gust / 2
        for index, adversary in enumerate(profile.adversaries):
            own = np.floor(2 * source * len(profile.adversaries)) == index
            push = np.where(own, adversary(observation).numpy(), push)
        return torch.from_numpy((WEAKEST + (1 - WEAKEST) * strength) * push.clip(-1, 1)).float()


class DisturbedEnv:
    """Environments that are each by turns calm and pushed. A seed fixes the periods."""

    def __init__(self, profile: DisturbanceProfile, seed: int) -> None:
        self.env = profile.new_env(seed)
        self.disturbed = np.arange(self.env.envs)[:, None] % 2 == 1
        self._budget = profile.budget
        self._pushes = RandomPushes(profile, self.env, seed)
        self._push = np.zeros((self.env.envs, self.env.push_size), np.float32)
        self._steps = 0

    @property
    def size(self) -> Array:
        """The root mean square [N, 1] of the present push, as a share of the budget."""
        return np.asarray(np.sqrt(np.square(self._push).mean(1, keepdims=True)))

    def step(self, observation: Tensor, action: Tensor) -> tuple[Array, Array]:
        """The reward, and where an episode ended."""
        if self._steps % self.env.push_hold == 0:
            push = self._pushes(observation).numpy()
            self.disturbed = self.disturbed ^ self._pushes.switched
            self._push = push * self.disturbed
        self._steps += 1
        reward, terminated, truncated = self.env.step(action.numpy(), self._push, self._budget)
        return reward, terminated | truncated
