"""The rate policy: filters, a network that sets the gain on each of them, and an airmode mixer.

Each axis's command is a weighted sum of that axis's filters, as in a PID. The network chooses the
weights, every tick, from magnitudes that do not change when an axis changes sign. So the policy
treats left and right, and front and back, alike; it is silent at rest; and its gains are bounded.
An adaptive policy also has an `Estimator`, which scales its gains and informs its network. Its
tones are the one exception to that symmetry and that silence.
"""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import onnx
import torch
from torch import Tensor, nn

from firmware_bridge.policy.file import ADAPTS
from harness.learn.checkpoint import read_tensors
from harness.learn.policy_folder import load_weights, to_onnx, weights_file
from harness.tasks.rate.training.estimator import (
    ADAPTS_S,
    ESTIMATES,
    FOR_NETWORK,
    MEMORY,
    REFERENCE_AUTHORITY_DPS,
    Estimator,
)
from harness.tasks.rate.training.filters import (
    FEATURES,
    FEEDBACK_PROBES,
    IDLE,
    MIX,
    ROTORS,
    STATE,
    FilterBank,
)

AXIS_PROBES, SHARED_PROBES, HIDDEN, ADAPTIVE_HIDDEN = 10, 10, 32, 47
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
    to_axes: Tensor  # [FEATURES, 3]; if adaptive, [FEATURES, 2, 3], for the rates and the commands

    @property
    def adaptive(self) -> bool:
        return self.to_axes.dim() == 3


def probe(features: Tensor, weights: Tensor) -> Tensor:
    """1 for a quiet signal, falling toward 0 as it grows in either direction."""
    return ((features @ weights).abs() + 1).reciprocal()


def _layers(observed: Tensor, weights: FoldedWeights) -> tuple[Tensor, Tensor, Tensor]:
    """The probes, the hidden units and the gain on each feature.

    `observed` is the features, and then an adaptive policy's estimates.
    """
    if weights.adaptive:
        probes = probe(observed[:, :FEATURES], weights.probe)
        inputs = torch.cat([probes, observed[:, FEATURES + FOR_NETWORK :]], 1)
    else:
        probes = inputs = probe(observed, weights.probe)
    hidden = torch.addmm(weights.hidden_bias, inputs, weights.hidden).relu()
    return probes, hidden, torch.addmm(weights.gain_bias, hidden, weights.gain)


def commands(observed: Tensor, weights: FoldedWeights) -> tuple[Tensor, Tensor]:
    """Roll, pitch and yaw commands [B, 3] in full scales, and the probes that chose the gains."""
    probes, _, gains = _layers(observed, weights)
    if not weights.adaptive:
        return (gains * observed) @ weights.to_axes, probes
    sums = (gains * observed[:, :FEATURES]) @ weights.to_axes.reshape(FEATURES, 6)
    factors, tones = observed[:, FEATURES : FEATURES + 3], observed[:, FEATURES + 3 : FEATURES + 6]
    return sums[:, :3] * factors + sums[:, 3:] + tones, probes


def linear_gains(observed: Tensor, weights: FoldedWeights) -> tuple[Tensor, Tensor]:
    """Each [B, FEATURES]: the slope of an axis's command by each of that axis's features.

    The first is with the gains held. The second is what is added as the gains follow the features.
    """
    features = observed[:, :FEATURES]
    to_axes = weights.to_axes.reshape(FEATURES, -1, 3).permute(1, 2, 0)
    own = to_axes.sum(0) != 0
    worth = to_axes[-1]  # [3, FEATURES]
    if weights.adaptive:
        worth = worth + observed[:, FEATURES : FEATURES + 3, None] * to_axes[0]
    probes, hidden, gains = _layers(observed, weights)
    by_hidden = (worth * features[:, None]) @ weights.gain.T * (hidden > 0)[:, None]
    by_probes = by_hidden @ weights.hidden[: probes.size(1)].T
    slopes = -(features @ weights.probe).sign() * probes * probes
    following = (by_probes * slopes[:, None]) @ weights.probe.T
    return gains * worth.sum(-2), (following * own).sum(1)


class GainNetwork(nn.Module):
    """From features to axis commands."""

    authority_dps: Tensor  # [3]; dividing by it makes the gains mean the same on any airframe
    worth: Tensor
    is_command: Tensor
    axis_of: Tensor
    reaches: Tensor

    def __init__(self, filters: FilterBank, adaptive: bool = False) -> None:
        super().__init__()
        self.adaptive = adaptive
        features = filters.features
        axes = torch.tensor([3 if each.axis is None else each.axis for each in features])
        probe_axes = torch.tensor([0, 1, 2] * AXIS_PROBES + [3] * SHARED_PROBES)
        self.register_buffer("authority_dps", torch.tensor(REFERENCE_AUTHORITY_DPS))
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
        inputs = len(probe_axes) + (ESTIMATES - FOR_NETWORK) * adaptive
        units = ADAPTIVE_HIDDEN if adaptive else HIDDEN
        self.hidden = nn.Parameter(torch.randn(inputs, units) / inputs**0.5)
        self.hidden_bias = nn.Parameter(torch.full((units,), 0.2))
        self.gain = nn.Parameter(torch.zeros(units, len(features)))
        self.gain_bias = nn.Parameter(gain_bias)

    def worth_dps(self) -> Tensor:
        """What 1 of each feature is worth in deg/s, commands through the aircraft's authority."""
        return self.worth * torch.where(self.is_command, self.axis_of @ self.authority_dps, 1)

    def sizes(self) -> Tensor:
        """Factors that bring what is observed to the order of 1 in calm flight."""
        sizes = self.worth_dps() / (1 + (PROBE_DPS - 1) * self.axis_of.sum(1))
        return torch.cat([sizes, sizes.new_ones(ESTIMATES * self.adaptive)])

    def weights(self) -> FoldedWeights:
        """Make these once for a whole rollout; gradients flow through them."""
        hidden = 3 * self.hidden
        to_axes = self.axis_of * self.worth_dps()[:, None] / self.authority_dps
        if self.adaptive:
            is_command = self.is_command[:, None]
            to_axes = torch.stack([to_axes * ~is_command, to_axes * is_command], 1)
        return FoldedWeights(
            self.probe * self.reaches * self.sizes()[:FEATURES, None],
            hidden,
            self.hidden_bias - 0.6 * hidden.sum(0),  # centres the probes, which lie in 0 to 1
            self.gain / 4 * self.axis_of.sum(1),  # zeros, which an export skips, for unused gains
            self.gain_bias,
            to_axes,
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


def next_state(observed: Tensor, motors: Tensor, probes: Tensor, *memory: Tensor) -> Tensor:
    features = observed[:, :FEATURES] if memory else observed
    return torch.cat([features, motors, probes[:, :FEEDBACK_PROBES], *memory], 1)


class RatePolicy(nn.Module):
    def __init__(self, loop_hz: float, adaptive: bool = False) -> None:
        super().__init__()
        self.loop_hz = loop_hz
        self.filters = FilterBank(loop_hz)
        self.estimator = Estimator(loop_hz) if adaptive else None
        self.network = GainNetwork(self.filters, adaptive)
        self.state_size = STATE + MEMORY * adaptive
        self.observed_size = FEATURES + ESTIMATES * adaptive

    def observe(
        self, setpoint_dps: Tensor, gyro_dps: Tensor, throttle: Tensor, state: Tensor
    ) -> list[Tensor]:
        """The network's input and then, if there is an estimator, its next memory."""
        if self.estimator is None:
            return [self.filters(state, setpoint_dps, gyro_dps, throttle)]
        features = self.filters(state[:, :STATE], setpoint_dps, gyro_dps, throttle)
        motors, rotors = state[:, FEATURES : FEATURES + 4], features[:, ROTORS : ROTORS + 1]
        estimates, memory = self.estimator(state[:, STATE:], motors, gyro_dps, throttle, rotors)
        return [torch.cat([features, estimates], 1), memory]

    def forward(
        self, setpoint_dps: Tensor, gyro_dps: Tensor, throttle: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """One tick: the motors and the next state."""
        observed, *memory = self.observe(setpoint_dps, gyro_dps, throttle, state)
        axes, probes = commands(observed, self.network.weights())
        motors = mix(axes, throttle)
        return motors, next_state(observed, motors, probes, *memory)

    def to_onnx(self) -> onnx.ModelProto:
        frozen = copy.deepcopy(self)
        frozen.add_module("network", self.network.frozen())
        graph = rate_graph(frozen, self.state_size, self.loop_hz)
        if self.estimator is not None:
            graph.metadata_props.add(key=ADAPTS, value=str(ADAPTS_S))
        return graph


def load_policy(reference: str, loop_hz: float) -> RatePolicy:
    """A shipped policy or a policy folder, of whichever kind its weights are."""
    biases = read_tensors(weights_file(reference))[0].get("hidden_bias", ())
    policy = RatePolicy(loop_hz, adaptive=len(biases) == ADAPTIVE_HIDDEN)
    load_weights(policy.network, reference)
    return policy


def rate_graph(
    module: nn.Module, state_size: int, loop_hz: float, extras: Sequence[str] = ()
) -> onnx.ModelProto:
    """`module` has `RatePolicy`'s inputs and outputs, and then any extra outputs."""
    inputs = {"setpoint_dps": 3, "gyro_dps": 3, "throttle": 1, "state": state_size}
    outputs = ["motors", "next_state", *extras]
    return to_onnx(module, inputs, outputs, task="rate_tracking", loop_hz=loop_hz)
