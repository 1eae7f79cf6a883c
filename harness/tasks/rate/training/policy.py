"""The rate policy: filters, a network that sets the gain on each of them, and an airmode mixer.

Each axis's command is a weighted sum of that axis's filters, as in a PID. The network chooses the
weights, every tick, from magnitudes that do not change when an axis changes sign. So the policy
treats left and right, and front and back, alike; it is silent at rest; and its gains are bounded.
"""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import onnx
import torch
from torch import Tensor, nn

from harness.learn.policy_folder import to_onnx
from harness.tasks.rate.training.filters import FEEDBACK_PROBES, MIX, STATE, FilterBank

IDLE = 0.055  # Betaflight's DShot idle
AXIS_PROBES, SHARED_PROBES, HIDDEN = 10, 10, 32
PROBE_DPS = 5  # the size of signal at which a typical probe is half way
AUTHORITY_S = 0.025  # authority is the rate that a full command gives in this time

# A soft PID with feedforward, for training to start from. Yaw acts at once, so it needs no D.
_FIRST_GAINS = {"error": 0.6, "integral": 0.6, "setpoint 2": 0.3, "setpoint 3": 0.3}
_FIRST_DAMPING = {"gyro 2": -0.8, "setpoint 2": 1.0}
_FIRST_FEEDBACK = ("gyro 0", "command 1")


class FoldedWeights(NamedTuple):
    """A `GainNetwork`'s matrices, with every mask and scale folded in."""

    probe: Tensor
    hidden: Tensor
    hidden_bias: Tensor
    gain: Tensor
    gain_bias: Tensor
    to_axes: Tensor


def probe(features: Tensor, weights: Tensor) -> Tensor:
    """1 for a quiet signal, falling toward 0 as it grows in either direction."""
    return ((features @ weights).abs() + 1).reciprocal()


def commands(features: Tensor, weights: FoldedWeights) -> tuple[Tensor, Tensor]:
    """Roll, pitch and yaw commands [B, 3] in full scales, and the probes that chose the gains."""
    probes = probe(features, weights.probe)
    hidden = torch.addmm(weights.hidden_bias, probes, weights.hidden).relu()
    gains = torch.addmm(weights.gain_bias, hidden, weights.gain)
    return (gains * features) @ weights.to_axes, probes


class GainNetwork(nn.Module):
    """From features to axis commands."""

    authority_dps: Tensor  # [3]; dividing by it makes the gains mean the same on any airframe
    worth: Tensor
    is_command: Tensor
    axis_of: Tensor
    reaches: Tensor

    def __init__(self, filters: FilterBank) -> None:
        super().__init__()
        features = filters.features
        axes = torch.tensor([3 if each.axis is None else each.axis for each in features])
        probe_axes = torch.tensor([0, 1, 2] * AXIS_PROBES + [3] * SHARED_PROBES)
        self.register_buffer("authority_dps", torch.full((3,), 500.0))
        for name, constant in {
            "worth": torch.tensor([each.worth for each in features], dtype=torch.float32),
            "is_command": torch.tensor([each.kind == "command" for each in features]),
            "axis_of": (axes[:, None] == torch.arange(3)).float(),
            "reaches": (axes[:, None] == probe_axes).float(),
        }.items():
            self.register_buffer(name, constant, persistent=False)

        # Probes of many sizes, to tell noise from a turn and a turn from a flip.
        sizes = torch.empty(len(probe_axes)).uniform_(-3.5, 0).exp()
        first_probe = torch.randn(len(features), len(probe_axes)) * sizes / 2
        first_probe[:, :FEEDBACK_PROBES] = first_probe[:, -SHARED_PROBES:] = 0
        gain_bias = torch.zeros(len(features))
        throttle_end = [feature.name for feature in features].index("rotors")
        shared = iter(range(3 * AXIS_PROBES, len(probe_axes)))
        for row, feature in enumerate(features):
            if feature.axis is None:
                first_probe[row, next(shared)] = 1
                if feature.name.startswith("throttle"):
                    # With the slower bands added, so that the sign of a change is not lost.
                    first_probe[row:throttle_end, row - len(features)] = 1
                continue
            if feature.name in _FIRST_FEEDBACK:
                first_probe[row, 3 * _FIRST_FEEDBACK.index(feature.name) + feature.axis] = 5
            first = _FIRST_GAINS | (_FIRST_DAMPING if feature.axis < 2 else {})
            gain_bias[row] = first.get(feature.name, 0)
        self.probe = nn.Parameter(first_probe * self.reaches)
        self.hidden = nn.Parameter(torch.randn(len(probe_axes), HIDDEN) / len(probe_axes) ** 0.5)
        self.hidden_bias = nn.Parameter(torch.full((HIDDEN,), 0.2))
        self.gain = nn.Parameter(torch.zeros(HIDDEN, len(features)))
        self.gain_bias = nn.Parameter(gain_bias)

    def worth_dps(self) -> Tensor:
        """What 1 of each feature is worth in deg/s, commands through the aircraft's authority."""
        return self.worth * torch.where(self.is_command, self.axis_of @ self.authority_dps, 1)

    def sizes(self) -> Tensor:
        """Factors that bring the features to the order of 1 in calm flight."""
        return self.worth_dps() / (1 + (PROBE_DPS - 1) * self.axis_of.sum(1))

    def weights(self) -> FoldedWeights:
        """Make these once for a whole rollout; gradients flow through them."""
        hidden = 3 * self.hidden
        return FoldedWeights(
            self.probe * self.reaches * self.sizes()[:, None],
            hidden,
            self.hidden_bias - 0.6 * hidden.sum(0),  # centres the probes, which lie in 0 to 1
            self.gain / 4,
            self.gain_bias,
            self.axis_of * self.worth_dps()[:, None] / self.authority_dps,
        )

    def forward(self, features: Tensor) -> Tensor:
        return commands(features, self.weights())[0]

    def frozen(self) -> "FrozenNetwork":
        """This network as it is now, at half the cost and without gradients."""
        return FrozenNetwork(self)


class FrozenNetwork(nn.Module):
    """A network with its weights as constants, so that a graph holds only a tick's work."""

    def __init__(self, network: GainNetwork) -> None:
        super().__init__()
        self._weights = FoldedWeights(*(each.detach().clone() for each in network.weights()))
        for name, value in self._weights._asdict().items():
            self.register_buffer(name, value)

    def weights(self) -> FoldedWeights:
        return self._weights

    def forward(self, features: Tensor) -> Tensor:
        return commands(features, self.weights())[0]


MIXER = torch.tensor(MIX, dtype=torch.float32)


def mix(axes: Tensor, throttle: Tensor, mixer: Tensor = MIXER) -> Tensor:
    """Motors [B, 4]. Their mean follows the throttle, but moves as far as the axes need room."""
    spread = axes @ mixer
    lowest, highest = spread.min(1, keepdim=True)[0], spread.max(1, keepdim=True)[0]
    mean = (IDLE + (1 - IDLE) * throttle).maximum(IDLE - lowest).minimum(1 - highest)
    return (spread + mean).clamp(IDLE, 1)


def next_state(features: Tensor, motors: Tensor, probes: Tensor) -> Tensor:
    return torch.cat([features, motors, probes[:, :FEEDBACK_PROBES]], 1)


class RatePolicy(nn.Module):
    def __init__(self, loop_hz: float) -> None:
        super().__init__()
        self.loop_hz = loop_hz
        self.filters = FilterBank(loop_hz)
        self.network = GainNetwork(self.filters)

    def forward(
        self, setpoint_dps: Tensor, gyro_dps: Tensor, throttle: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """One tick: the motors and the next state."""
        features = self.filters(state, setpoint_dps, gyro_dps, throttle)
        axes, probes = commands(features, self.network.weights())
        motors = mix(axes, throttle)
        return motors, next_state(features, motors, probes)

    def to_onnx(self) -> onnx.ModelProto:
        frozen = copy.deepcopy(self)
        frozen.add_module("network", self.network.frozen())
        return rate_graph(frozen, STATE, self.loop_hz)


def rate_graph(
    module: nn.Module, state_size: int, loop_hz: float, extras: Sequence[str] = ()
) -> onnx.ModelProto:
    """`module` has `RatePolicy`'s inputs and outputs, and then any extra outputs."""
    inputs = {"setpoint_dps": 3, "gyro_dps": 3, "throttle": 1, "state": state_size}
    outputs = ["motors", "next_state", *extras]
    return to_onnx(module, inputs, outputs, task="rate_tracking", loop_hz=loop_hz)
