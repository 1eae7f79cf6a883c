"""The plain network of critics, adversaries and simple actors."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

CLIP = 10  # of a normalised input, in standard deviations


class Normaliser(nn.Module):
    """Scales by the running mean and standard deviation of the rows given to `update`."""

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))

    def update(self, rows: Tensor) -> None:
        self.count += len(rows)
        share, shift = len(rows) / float(self.count), rows.mean(0) - self.mean
        spread = rows.var(0, correction=0) + (1 - share) * shift**2
        self.variance += share * (spread - self.variance)
        self.mean += share * shift

    @property
    def deviation(self) -> Tensor:
        return (self.variance + 1e-8).sqrt()

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.mean) / self.deviation).clamp(-CLIP, CLIP)


def network(inputs: int, outputs: int, hidden: int = 64) -> nn.Sequential:
    """Two tanh layers on normalised inputs; the output starts near zero."""
    layers: list[nn.Module] = [Normaliser(inputs)]
    for index, (rows, columns) in enumerate(pairwise([inputs, hidden, hidden, outputs])):
        linear = nn.Linear(rows, columns)
        nn.init.orthogonal_(linear.weight, 0.01 if index == 2 else math.sqrt(2))
        nn.init.zeros_(linear.bias)
        layers += [linear] if index == 2 else [linear, nn.Tanh()]
    return nn.Sequential(*layers)


@torch.no_grad()
def update_normalisers(rows: Tensor, *modules: nn.Module) -> None:
    """Update each `Normaliser` in `modules` with these inputs, as the layers before leave them."""
    for layers in (each for module in modules for each in module.modules()):
        if isinstance(layers, nn.Sequential):
            for position, layer in enumerate(layers):
                if isinstance(layer, Normaliser):
                    layer.update(layers[:position](rows))
