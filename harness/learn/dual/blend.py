"""Two policies, the detector and the gate, as one network from observations to actions."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from harness.learn.dual.detector import Detector
from harness.learn.recipes import GateKind

EXTRA_OUTPUTS = ("blend", "disturbance_probability", "disturbance_size")
_GATE_UNITS = 4


class BlendGate(nn.Module):
    """From the detector's probability and size [B, 2] to the robust policy's share [B, 1]."""

    def __init__(self, kind: GateKind) -> None:
        super().__init__()
        # It starts by following the probability, with even shares at one half.
        self.linear = nn.Linear(2, 1)
        self.linear.load_state_dict(
            {"weight": torch.tensor([[8.0, 0.0]]), "bias": torch.tensor([-4.0])}
        )
        self.hidden = None
        if kind == "mlp":
            last = nn.Linear(_GATE_UNITS, 1, bias=False)
            nn.init.zeros_(last.weight)
            self.hidden = nn.Sequential(nn.Linear(2, _GATE_UNITS), nn.Tanh(), last)

    def forward(self, estimate: Tensor) -> Tensor:
        logit: Tensor = self.linear(estimate)
        return (logit if self.hidden is None else logit + self.hidden(estimate)).sigmoid()


class BlendOutput(NamedTuple):
    action: Tensor
    memory: Tensor
    blend: Tensor  # [B, 1]: 0 is the nominal policy, and 1 the robust one
    probability: Tensor
    size: Tensor


class Blend(nn.Module):
    def __init__(
        self, nominal: nn.Module, robust: nn.Module, detector: Detector, gate: nn.Module
    ) -> None:
        super().__init__()
        self.nominal, self.robust, self.detector, self.gate = nominal, robust, detector, gate

    def mixed(self, observation: Tensor, share: Tensor) -> Tensor:
        nominal: Tensor = self.nominal(observation)
        robust: Tensor = self.robust(observation)
        return nominal + share * (robust - nominal)

    def forward(self, observation: Tensor, memory: Tensor) -> BlendOutput:
        raw, memory = self.detector(observation, memory)
        probability, size = raw[:, :1].sigmoid(), raw[:, 1:].relu()
        share = self.gate(torch.cat([probability, size], 1))
        return BlendOutput(self.mixed(observation, share), memory, share, probability, size)
