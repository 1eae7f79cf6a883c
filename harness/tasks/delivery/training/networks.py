"""The actor that each drone runs, and the centralised critic: Shi et al.'s Fig. 4."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from firmware_bridge.delivery import ACTION_LIMITS, ACTION_SIZE, MAX_SPEED_MPS, MAX_YAW_DPS, STEP_S
from harness.learn.maddpg.sequences import RecurrentBranch, SequenceLayout
from harness.tasks.delivery.rules import ARRIVED_M, ARRIVED_MPS, CLOSEST_M, FARTHEST_M
from harness.tasks.delivery.scripted.guidance import dead_reckon
from harness.tasks.delivery.training.encoding import (
    FEATURES,
    ODOMETRY_SIZE,
    advance,
    encode,
    turned,
)

WIDTH = 64
GUESSES = 5  # the actor's side outputs: its own and the other marker in body axes, and its side
# What only the critic is given, for each drone in world axes: its own marker, the other marker and
# the other drone relative to it; its velocity; the cosine and sine of its yaw; and the angle that
# it would still turn if left alone.
TRUTH_SIZE = 11
DOMAIN_SIZE = 10
_CONSEQUENCES = 19
_TURN_RAD = math.radians(MAX_YAW_DPS) * STEP_S


class TeamSteps(NamedTuple):
    """The R steps of some episodes, as the networks take them."""

    layout: SequenceLayout
    features: Tensor  # [R, 2 drones, FEATURES]
    truth: Tensor  # [R, 2 drones, TRUTH_SIZE]
    domain: Tensor  # [R, DOMAIN_SIZE]
    pick: Tensor | None = None  # the rows to answer for, if not all in order


def _picked(rows: Tensor, steps: TeamSteps) -> Tensor:
    return rows if steps.pick is None else rows.index_select(0, steps.pick)


class DroneActor(nn.Module):
    """One set of weights for both drones, each of which has its own features and memory."""

    def __init__(self, recurrent: bool) -> None:
        super().__init__()
        self.direct = nn.Linear(FEATURES, WIDTH)
        self.memory = RecurrentBranch(FEATURES, WIDTH) if recurrent else None
        self.hidden = nn.Linear(WIDTH * (1 + recurrent), WIDTH)
        self.output = nn.Linear(WIDTH, ACTION_SIZE + GUESSES)
        self.state_size = ODOMETRY_SIZE + 2 * WIDTH * recurrent

    def forward(self, steps: TeamSteps) -> Tensor:
        """For training: both drones' actions before the tanh, then both drones' guesses."""
        recalled = [] if self.memory is None else [self.memory(steps.features, steps.layout)]
        output = _picked(self._head(steps.features, recalled), steps)
        return torch.cat(
            [output[..., :ACTION_SIZE].flatten(1), output[..., ACTION_SIZE:].flatten(1)], 1
        )

    def decide(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For flying, a row a drone: the features, the action from −1 to 1, and the memory."""
        features = encode(observation, state[:, :ODOMETRY_SIZE])
        memory, recalled = state[:, ODOMETRY_SIZE:], []
        if self.memory is not None:
            memory = self.memory.step(features, memory)
            recalled = [memory[:, :WIDTH]]
        return features, self._head(features, recalled)[:, :ACTION_SIZE].tanh(), memory

    def carry(self, state: Tensor, observation: Tensor, action: Tensor, memory: Tensor) -> Tensor:
        """The state after `action` is flown. A memoryless actor has no dead reckoning either."""
        if self.memory is None:
            return torch.zeros_like(state)
        return torch.cat([advance(state[:, :ODOMETRY_SIZE], observation, action), memory], 1)

    def _head(self, features: Tensor, recalled: list[Tensor]) -> Tensor:
        joined = torch.cat([self.direct(features).relu(), *recalled], -1)
        output: Tensor = self.output(self.hidden(joined).relu())
        return output


class DronePolicy(nn.Module):
    """The graph that ships: (observation, state) to (action, next_state)."""

    def __init__(self, actor: DroneActor) -> None:
        super().__init__()
        self.actor = actor
        self._limits = torch.tensor(ACTION_LIMITS)

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        _, action, memory = self.actor.decide(observation, state)
        return action * self._limits, self.actor.carry(state, observation, action, memory)


class TeamCritic(nn.Module):
    """The team's value. Twin critics share the recurrent branch, which sees no actions."""

    def __init__(self, recurrent: bool, count: int) -> None:
        super().__init__()
        inputs = 2 * (FEATURES + TRUTH_SIZE)
        self.memory = RecurrentBranch(inputs, WIDTH) if recurrent else None
        self.direct = nn.Linear(inputs + DOMAIN_SIZE, WIDTH * count)
        self.acting = nn.Linear(2 * _CONSEQUENCES, WIDTH * count, bias=False)
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Linear(WIDTH * (1 + recurrent), WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))
            for _ in range(count)
        )
        scale = torch.tensor([0.2] * 6 + [1.0] * 5)
        self.truth_scale: Tensor
        self.register_buffer("truth_scale", scale, persistent=False)

    def forward(self, steps: TeamSteps, action: Tensor) -> Tensor:
        inputs = torch.cat([steps.features, steps.truth * self.truth_scale], 2).flatten(1)
        recalled = []
        if self.memory is not None:
            recalled = [_picked(self.memory(inputs[:, None], steps.layout)[:, 0], steps)]
        direct = _picked(self.direct(torch.cat([inputs, steps.domain], 1)), steps)
        direct = (direct + self.acting(_consequences(_picked(steps.truth, steps), action))).relu()
        branches = zip(self.heads, direct.split(WIDTH, 1), strict=True)
        return torch.cat([head(torch.cat([own, *recalled], 1)) for head, own in branches], 1)


def _consequences(truth: Tensor, action: Tensor) -> Tensor:
    """The joint action, encoded by where it nominally leads: [R, 2 × _CONSEQUENCES].

    A small critic is slow to find these sharp edges by itself, and the actor follows its slope.
    """
    action = action.view(-1, 2, ACTION_SIZE)
    command = turned(action[..., :2] * MAX_SPEED_MPS, truth[..., 8:9], truth[..., 9:10])
    moved, velocity = dead_reckon(truth[..., 6:8], command)
    offset = truth[..., 0:2] - moved
    distance, speed = _length(offset), _length(velocity)
    separation = _length(truth[..., 4:6] + moved.flip(1) - moved)
    near = torch.sigmoid((ARRIVED_M - distance) / 0.08)
    slow = torch.sigmoid((ARRIVED_MPS - speed) / 0.08)
    breached = torch.sigmoid(torch.maximum(CLOSEST_M - separation, separation - FARTHEST_M) / 0.15)
    # The heading decides what the cameras see, and the speed, whose limit is on each body axis.
    turn = truth[..., 10:11] + _TURN_RAD * action[..., 2:]
    heading = turned(truth[..., 8:10], turn.cos(), turn.sin())
    markers = torch.stack([offset, truth[..., 2:4] - moved], 2)
    in_body = turned(markers, heading[..., None, :1], -heading[..., None, 1:])
    longer_axis = in_body[:, :, 0].abs().amax(2, keepdim=True)
    bearings = (in_body / (_length(in_body) + 1)).flatten(2)
    terms = [velocity, offset.tanh(), action[..., 2:], distance / 3, distance.tanh(), turn]
    terms += [bearings, longer_axis / 3, distance - longer_axis]
    return torch.cat([*terms, near, slow, near * slow, separation / 3, breached], 2).flatten(1)


def _length(vector: Tensor) -> Tensor:
    return (vector[..., 0:1].square() + vector[..., 1:2].square() + 1e-4).sqrt()
