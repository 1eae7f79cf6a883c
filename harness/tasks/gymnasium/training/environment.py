"""A Gymnasium scenario as a `TwoPlayerEnv`, and an actor trained on it as a policy."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TypedDict

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from harness.core.arrays import Array, Floats, Floats32
from harness.core.errors import InputError, RigError
from harness.learn.policy_folder import to_onnx
from harness.learn.recipes import Target
from harness.learn.rollout import StepResult
from harness.scenario.draw import draw
from harness.tasks.gymnasium.scenario import GymnasiumScenario
from harness.tasks.gymnasium.world import Conditions, GymnasiumWorld, conditions

DRAWN_AT_ONCE = 1024


class _ActionHistory(TypedDict):
    """Gymnasium cannot save an environment, so this is what it takes to play each one again."""

    numbers: list[int]
    steps: Array
    actions: Array
    forces: Array  # empty if nothing pushes the body


class GymnasiumTrainingEnv:
    """Actions from −1 to 1 span the action space.

    As in the paper, the scenario's masses and noise are the test: unless `randomise` is set,
    training sees only Gymnasium's own model. With `blend`, a push on the motors replaces a share
    of the action; otherwise it is added.
    """

    push_hold = 1

    def __init__(
        self,
        scenario: GymnasiumScenario,
        envs: int,
        seed: int,
        *,
        target: Target = "motors",
        blend: bool = False,
        randomise: bool = False,
        euler: bool = False,
    ) -> None:
        if target != "motors" and not scenario.pushed_bodies:
            raise InputError(
                "an adversary that pushes on the body needs `pushed_bodies` in the scenario; "
                "or set its target to motors"
            )
        self.world = GymnasiumWorld(scenario, envs, euler=euler)
        self.envs, self.best_reward = envs, scenario.best_reward
        self.observation_size = self.world.observation.shape[1]
        self.action_size = len(self.world.action_low)
        self._motor_pushes = 0 if target == "body" else self.action_size
        self._body_pushes = self.world.force_size if target != "motors" else 0
        self.push_size = self._motor_pushes + self._body_pushes
        self.middle = (self.world.action_high + self.world.action_low) / 2
        self.half_span = (self.world.action_high - self.world.action_low) / 2
        self._adversary, self._blend = scenario.adversary, blend
        self._new_episodes = partial(_training_episodes, scenario, seed, randomise)
        self._episodes = enumerate(self._new_episodes())
        self._rows, self._numbers = np.arange(envs), [0] * envs  # each row's present episode
        self._history: deque[tuple[Floats32, Floats | None]] = deque(maxlen=scenario.max_steps)
        for row in range(envs):
            self._start(row)

    def _start(self, row: int) -> None:
        self._numbers[row], drawn = next(self._episodes)
        self.world.start(row, drawn)

    def observe(self) -> Floats32:
        return self.world.observation.copy()

    def step(self, action: Floats32, push: Floats32, strength: float) -> StepResult:
        if np.isnan(action).any():
            raise RigError("training diverged: an action is NaN; try a lower learning_rate")
        action, force_n = np.minimum(np.maximum(action, -1), 1), None
        if self._motor_pushes:
            share = strength * self._adversary.action_pct / 100
            action = action + share * (push[:, : self._motor_pushes] - action * self._blend)
        if self._body_pushes:
            force_n = push[:, self._motor_pushes :] * np.float64(strength * self._adversary.force_n)
        self._history.append((self.middle + self.half_span * action, force_n))
        reward, terminated, truncated = self.world.step(self._rows, *self._history[-1])
        for row in (terminated | truncated).nonzero()[0].tolist():
            self._start(row)
        return StepResult(reward.astype(np.float32), terminated, truncated)

    def state_dict(self) -> _ActionHistory:
        history = list(self._history)[len(self._history) - self.world.steps.max() :]
        return {
            "numbers": self._numbers,
            "steps": self.world.steps,
            "actions": np.array([action for action, _ in history]),
            "forces": np.array([force for _, force in history if force is not None]),
        }

    def load_state_dict(self, state: _ActionHistory) -> None:
        self._numbers, self._episodes = state["numbers"], enumerate(self._new_episodes())
        for number, drawn in islice(self._episodes, max(self._numbers) + 1):
            if number in self._numbers:
                self.world.start(self._numbers.index(number), drawn)
        self._history.clear()
        for tick, action in enumerate(state["actions"]):
            force_n = state["forces"][tick] if self._body_pushes else None
            self._history.append((action, force_n))
            rows = np.flatnonzero(state["steps"] >= len(state["actions"]) - tick)
            self.world.step(rows, action[rows], None if force_n is None else force_n[rows])


def _training_episodes(
    scenario: GymnasiumScenario, seed: int, randomise: bool
) -> Iterator[Conditions]:
    random = np.random.default_rng(seed)
    while True:
        episodes = draw(scenario, random.integers(2**53, size=DRAWN_AT_ONCE), training=True)
        yield from conditions(episodes) if randomise else map(Conditions, episodes.key.tolist())


class _InOwnUnits(nn.Module):
    def __init__(self, policy: nn.Module, env: GymnasiumTrainingEnv) -> None:
        super().__init__()
        self.policy = policy
        self.middle = torch.tensor(env.middle, dtype=torch.float32)
        self.half_span = torch.tensor(env.half_span, dtype=torch.float32)

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        action, *rest = self.policy(observation, state)
        return self.middle + self.half_span * action.clamp(-1, 1), *rest


class Memoryless(nn.Module):
    """An actor with a policy's signature. Its state is one unused number."""

    def __init__(self, actor: nn.Module) -> None:
        super().__init__()
        self.actor = actor

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self.actor(observation), state * 0


def policy_graph(
    policy: nn.Module, env: GymnasiumTrainingEnv, state_size: int = 1, extras: Sequence[str] = ()
) -> onnx.ModelProto:
    """`policy(observation, state)` gives the action, the next state and any extras."""
    return to_onnx(
        _InOwnUnits(policy, env),
        {"observation": env.observation_size, "state": state_size},
        ["action", "next_state", *extras],
        task="gymnasium",
        loop_hz=env.world.step_hz,
    )
