"""Batched environments with a controller and an adversary, and rollouts from them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from harness.core.arrays import Bools, Floats32
from harness.learn.checkpoint import Stateful

Actor = Callable[[Tensor], Tensor]  # from observations to actions


class StepResult(NamedTuple):
    reward: Floats32  # [N], the controller's; the adversary gets its negative
    terminated: Bools  # [N], the episode failed or finished
    truncated: Bools  # [N], it ran out of time


class TwoPlayerEnv(Stateful, Protocol):
    """N environments. One whose episode ends starts another within the same `step`."""

    envs: int
    observation_size: int
    action_size: int
    push_size: int  # of the adversary's action
    push_hold: int  # steps for which an adversary keeps one push
    best_reward: float  # the most that one step can earn, above zero

    def observe(self) -> Floats32:
        """[N, observation_size], for both players. The caller may keep the array."""

    def step(self, action: Floats32, push: Floats32, strength: float) -> StepResult:
        """`action` is unclipped. `push` is within ±1, and `strength`, from 0 to 1, scales it."""


@dataclass(frozen=True)
class Rollout:
    """One player's T decisions in N environments."""

    observation: Tensor  # [T + 1, N, O]
    action: Tensor  # [T, N, A]
    reward: Tensor  # [T, N], as a share of the environment's best
    terminated: Tensor  # [T, N]
    truncated: Tensor  # [T, N]


@torch.no_grad()
def collect(
    env: TwoPlayerEnv, controller: Actor, adversary: Actor | None, strength: float, steps: int
) -> tuple[Rollout, Rollout]:
    """The controller's rollout and the adversary's. `steps` is a multiple of `push_hold`."""
    hold = env.push_hold
    observation = torch.empty(steps + 1, env.envs, env.observation_size)
    action = torch.empty(steps, env.envs, env.action_size)
    push = torch.zeros(steps // hold, env.envs, env.push_size)
    reward = torch.empty(steps, env.envs)
    terminated, truncated = torch.empty(2, steps, env.envs, dtype=torch.bool)
    observed, results = observation.numpy(), (reward.numpy(), terminated.numpy(), truncated.numpy())
    actions, pushes = action.numpy(), push.numpy()  # NumPy indexes several times faster
    for t in range(steps):
        observed[t] = env.observe()
        now = torch.from_numpy(observed[t])
        if t % hold == 0:
            if adversary is not None:
                pushes[t // hold] = adversary(now).numpy()
            bounded = _bounded(pushes[t // hold])
        actions[t] = chosen = controller(now).numpy()
        for column, new in zip(results, env.step(chosen, bounded, strength), strict=True):
            column[t] = new
    observed[steps] = env.observe()
    reward /= env.best_reward
    held = (-1, hold, env.envs)
    return Rollout(observation, action, reward, terminated, truncated), Rollout(
        observation[::hold],
        push,
        -reward.view(held).mean(1),
        terminated.view(held).any(1),
        truncated.view(held).any(1),
    )


@torch.no_grad()
def fly_episode(
    env: TwoPlayerEnv, controller: Actor, adversary: Actor | None, strength: float
) -> tuple[float, int]:
    """The return and the steps of the next episode of a single environment."""
    total, steps, push = 0.0, 0, np.zeros((1, env.push_size), np.float32)
    while True:
        now = torch.from_numpy(env.observe())
        if adversary is not None and steps % env.push_hold == 0:
            push = _bounded(adversary(now).numpy())
        reward, terminated, truncated = env.step(controller(now).numpy(), push, strength)
        total, steps = total + reward.item(), steps + 1
        if terminated.item() or truncated.item():
            return total, steps


def _bounded(push: Floats32) -> Floats32:
    return np.minimum(np.maximum(push, -1), 1)
