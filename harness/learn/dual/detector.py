"""A causal transformer that says whether there is a disturbance, and how large it is.

Each layer attends to the last `window` observations, and knows their age rather than their
position. What it has worked out for one tick therefore holds for the next, and a tick costs one
token, not a whole window. The heads share their keys and values (Shazeer 2019), which keeps that
memory small.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.learn.networks import Normaliser

LAYERS, WIDTH, HEADS, FEEDFORWARD = 2, 64, 4, 104
_HEAD = WIDTH // HEADS
_TOKEN = 2 * _HEAD  # a key and a value


class _AttentionLayer(nn.Module):
    def __init__(self, window: int) -> None:
        super().__init__()
        self.window = window
        self.before_attention = nn.LayerNorm(WIDTH)
        self.query = nn.Linear(WIDTH, WIDTH)
        self.token = nn.Linear(WIDTH, _TOKEN)
        self.merge = nn.Linear(WIDTH, WIDTH)
        # Oldest first. The heads start with memories from short to long.
        slopes = 4.0 ** -torch.arange(HEADS)[:, None]
        self.age_bias = nn.Parameter(slopes * torch.arange(1 - window, 1))
        self.feedforward = nn.Sequential(
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, FEEDFORWARD),
            nn.ReLU(),
            nn.Linear(FEEDFORWARD, WIDTH),
        )

    def forward(self, x: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """One tick [B, WIDTH], after the tokens in `memory`."""
        normal = self.before_attention(x)
        context = torch.cat([memory, self.token(normal)], 1)
        return self._attend(x, normal, context.reshape(-1, self.window, _TOKEN)), context[
            :, _TOKEN:
        ]

    def sequence(self, x: Tensor) -> Tensor:
        """Every tick of [B, T, WIDTH] at once, from a memory of zeros."""
        normal = self.before_attention(x)
        tokens = functional.pad(self.token(normal), (0, 0, self.window - 1, 0))
        context = tokens.unfold(1, self.window, 1).transpose(2, 3).flatten(0, 1)
        return self._attend(x.flatten(0, 1), normal.flatten(0, 1), context).view_as(x)

    def _attend(self, x: Tensor, normal: Tensor, context: Tensor) -> Tensor:
        queries = self.query(normal).reshape(-1, HEADS, _HEAD)
        scores = queries @ context[:, :, :_HEAD].transpose(1, 2) * _HEAD**-0.5 + self.age_bias
        x = x + self.merge((scores.softmax(-1) @ context[:, :, _HEAD:]).reshape(-1, WIDTH))
        result: Tensor = x + self.feedforward(x)
        return result


class Detector(nn.Module):
    """Its two outputs are the logit of a disturbance, and its size as a share of the budget."""

    def __init__(
        self, observation_size: int, window: int, prepare: nn.Module | None = None
    ) -> None:
        """`prepare` is a fixed transformation of the observations."""
        super().__init__()
        self.prepare = prepare or nn.Identity()
        self.normaliser = Normaliser(observation_size)
        self.embed = nn.Linear(observation_size, WIDTH)
        self.first, self.second = _AttentionLayer(window), _AttentionLayer(window)
        self.read_out = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2))
        self.reach = LAYERS * (window - 1)  # ticks before the present that can affect an output
        self.memory_size = self.reach * _TOKEN

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        half = self.memory_size // LAYERS
        x, first = self.first(
            self.embed(self.normaliser(self.prepare(observation))), memory[:, :half]
        )
        x, second = self.second(x, memory[:, half:])
        return self.read_out(x), torch.cat([first, second], 1)

    def sequence(self, observations: Tensor) -> Tensor:
        """What `forward` gives tick by tick, for [B, T, O]."""
        x = self.embed(self.normaliser(self.prepare(observations)))
        result: Tensor = self.read_out(self.second.sequence(self.first.sequence(x)))
        return result
