"""The position policy: fixed signals and filters, and a network that weighs them.

Each of roll, pitch, yaw and thrust is a weighted sum of `SIGNALS`. The network gives the weights
from what the aircraft shows of itself, such as its hover throttle, so it flies many aircraft.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from harness.core.constants import GRAVITY_MPS2
from harness.core.position_inputs import WIDTHS
from harness.core.quaternions import rotation_terms
from harness.sim.aircraft import ROTOR_SIDES, ROTOR_SPINS

LOOP_HZ = 100.0
AXES = 4  # roll, pitch, yaw and thrust
ACTION_UNIT = 0.1  # of the hover throttle
# From the axes to the motors.
MIXER = torch.tensor(
    np.array([ROTOR_SIDES[:, 1], -ROTOR_SIDES[:, 0], -ROTOR_SPINS, np.ones(4)]), dtype=torch.float32
)

# Each signal's first weight and the size of a learned change, for tilt, yaw and thrust. The first
# weights are a plain cascade with low gains, which is enough for most aircraft to stay up.
SIGNALS = {
    "position error": ((0.12, 0, 2.5), (0.15, 0, 2)),
    "velocity error": ((0.12, 0, 1.6), (0.1, 0, 1)),
    "integral": ((0.05, 0, 0), (0.1, 0, 0)),
    "force": ((0.6, -1.5, 4), (0.4, 1.5, 3)),  # that the path takes, and for yaw the heading
    "acceleration": ((0, 0, 0), (0.1, 0, 2)),
    "jerk": ((0.15, 0, 0), (0.1, 0, 0.3)),
    "snap": ((0.01, 0, 0), (0.02, 0, 0)),
    "felt": ((-0.4, 0, -4), (0.4, 0, 3)),
    "rate": ((-0.15, -0.8, 0), (0.1, 0.6, 0)),
    "change of rate": ((-0.5, 0, 0), (0.5, 0, 0)),
    "rotor speeds": ((0, 0, 0), (5, 3, 0)),
    "last command": ((0, 0, 0), (3, 3, 3)),
    "command before": ((0, 0, 0), (3, 3, 3)),
    "slow command": ((0, 0, 0), (3, 3, 0)),
}
_PHYSICAL = 10  # the first signals, whose weights must follow the aircraft's authority
_CONTEXT = 4
OBSERVATION_SIZE = len(SIGNALS) * AXES + _CONTEXT
# The memory: the integral, the felt force, the gyro, three commands, and the hover throttle twice.
_MEMORY = (3, 3, 3, AXES, AXES, AXES, 1, 1)
STATE_SIZE = sum(_MEMORY)
_FIRST_HOVER, _HOVER_S, _SLOW_S, _FELT_S = 0.58, 0.2, 0.7, 0.03
_MOST_ERROR_M, _MOST_ERROR_MPS = 0.7, 2.0
_TO_AXES = torch.tensor([[0.0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 0, 1]])  # from a vector in body axes
_UP = torch.tensor([0.0, 0, 1])
_ROTATION = torch.tensor(rotation_terms(), dtype=torch.float32)
_MOST = torch.tensor([1, 1, 0.15, 1])  # on each axis, of the hover throttle


def rotation(attitude: Tensor) -> Tensor:
    """[N, 3, 3], from body to world axes."""
    return ((attitude[:, :, None] * attitude[:, None, :]).flatten(1) @ _ROTATION).view(-1, 3, 3)


def observe(seen: Mapping[str, Tensor], state: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The network's input, and the memory for `command` to finish."""
    integral, felt, last_rate, last, before, slow, hover, slow_hover = state.split(_MEMORY, 1)
    error = (seen["target_m"] - seen["position_m"]).clamp(-_MOST_ERROR_M, _MOST_ERROR_M)
    lag = (seen["target_mps"] - seen["velocity_mps"]).clamp(-_MOST_ERROR_MPS, _MOST_ERROR_MPS)
    integral = (integral + error / LOOP_HZ).clamp(-2, 2)
    now = (seen["accel_mps2"] / GRAVITY_MPS2 - _UP).clamp(-1, 2)
    felt = felt + (now - felt) / (_FELT_S * LOOP_HZ)
    accel, jerk, snap = (seen[f"target_mps{order}"] / GRAVITY_MPS2 for order in (2, 3, 4))
    force, attitude = accel + _UP, seen["attitude"]
    vectors = torch.stack([error, lag, integral, force, accel, jerk, snap], 1) @ rotation(attitude)
    rate = seen["gyro_dps"] * (np.pi / 180)
    rpm = seen["rotor_rpm"].mean(1, keepdim=True) + 100
    speeds = (seen["rotor_rpm"] / rpm) @ (MIXER[:3].T / 4)
    turning = torch.stack([rate, rate - last_rate, speeds], 1) @ torch.eye(3, AXES)
    heading = 2 * attitude[:, :1] * attitude[:, 3:]
    offsets = heading * torch.eye(AXES)[2] - torch.eye(AXES)[3]
    along = (torch.cat([vectors, felt[:, None]], 1) @ _TO_AXES).flatten(1)
    context = [
        (rpm / 10_000).log(),
        4 * slow_hover,
        2 * (force * force).sum(1, keepdim=True).clamp(max=4).sqrt() - 2,
        2 * (error * error).sum(1, keepdim=True),
    ]
    at = AXES * list(SIGNALS).index("force")
    parts = [along[:, :at], along[:, at : at + AXES] + offsets, along[:, at + AXES :]]
    observation = torch.cat([*parts, turning.flatten(1), last, before, slow, *context], 1)
    return observation, [integral, felt, rate, last, slow, hover, slow_hover]


def command(action: Tensor, memory: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The motor commands, and the next state."""
    integral, felt, rate, last, slow, hover, slow_hover = memory
    throttle = hover + _FIRST_HOVER
    motors = throttle * (1 + (_MOST * (ACTION_UNIT / _MOST * action).tanh()) @ MIXER)
    # Turning comes before thrust.
    motors = (motors - (motors.max(1, keepdim=True).values - 1).relu()).clamp(0, 1)
    given = (motors / throttle - 1) @ (MIXER.T / 4)
    hover = (hover + throttle * given[:, 3:] / (_HOVER_S * LOOP_HZ)).clamp(min=0.1 - _FIRST_HOVER)
    slow = slow + (given - slow) / (_SLOW_S * LOOP_HZ)
    slow_hover = slow_hover + (hover - slow_hover) / (_SLOW_S * LOOP_HZ)
    return motors, torch.cat([integral, felt, rate, given, last, slow, hover, slow_hover], 1)


class PositionActor(nn.Module):
    """From `observe`'s observation to `command`'s action. Roll and pitch share their weights."""

    def __init__(self, hidden: int = 32) -> None:
        super().__init__()
        self.hidden = nn.Linear(_CONTEXT, hidden)
        self.weights = nn.Linear(hidden, 3 * (len(SIGNALS) + 1))
        self.by_size = nn.Parameter(torch.tensor([-1.2, -0.7, 0]))  # faster rotors mean more gain
        nn.init.zeros_(self.weights.weight)
        nn.init.zeros_(self.weights.bias)
        first, change = torch.tensor(list(SIGNALS.values()), dtype=torch.float32).unbind(1)
        self._first, self._change = first, change
        self._scaled = (torch.arange(len(SIGNALS)) < _PHYSICAL).float()[:, None]
        self._to_axes = torch.tensor([[1.0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])

    def forward(self, observation: Tensor) -> Tensor:
        signals, context = observation.split([len(SIGNALS) * AXES, _CONTEXT], 1)
        context = context.detach().clamp(-2, 2)
        learned = self.weights(self.hidden(context).tanh()).view(-1, len(SIGNALS) + 1, 3)
        changes, log_gain = learned.split([len(SIGNALS), 1], 1)
        log_gain = log_gain + context[:, None, :1] * self.by_size
        weights = (self._first + self._change * changes) * (self._scaled * log_gain).exp()
        action: Tensor = ((weights @ self._to_axes) * signals.view(-1, len(SIGNALS), AXES)).sum(1)
        return action


class PositionPolicy(nn.Module):
    """The whole controller, which takes the task's inputs in their order and then its state."""

    def __init__(self, actor: PositionActor) -> None:
        super().__init__()
        self.actor = actor

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        observation, memory = observe(dict(zip(WIDTHS, inputs, strict=False)), inputs[-1])
        return command(self.actor(observation), memory)
