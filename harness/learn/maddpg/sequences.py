"""Episodes of unequal length as flat rows, and an LSTM that runs along them."""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

_ROUNDED = 4  # episodes, since torch prepares its LSTM anew for each shape that it has not met


class SequenceLayout(NamedTuple):
    """Where R rows, episode after episode, sit in the rectangles."""

    episode: Tensor  # [R], of each row
    step: Tensor  # [R]
    rectangles: list[tuple[int, int]]  # steps and episodes of each
    source: Tensor  # for each cell of the rectangles, its row; any row if it is padding
    cell: Tensor  # [R], the inverse


def lay_out(lengths: Tensor, cuts: tuple[int, ...]) -> SequenceLayout:
    """Lay out episodes, whose `lengths` must be in descending order.

    torch's LSTM is three times as fast on rectangles as on packed sequences. `cuts` are the steps
    at which a few ever narrower rectangles meet, from 0 to the greatest possible length.
    """
    valid = torch.arange(cuts[-1]) < lengths[:, None]
    episode, step = valid.nonzero(as_tuple=True)
    row = torch.full(valid.shape, -1)
    row[valid] = torch.arange(len(step))
    parts = [
        row[: _ROUNDED * math.ceil(count / _ROUNDED), start:end].T
        for start, end in pairwise(cuts)
        if (count := int((lengths > start).sum()))
    ]
    source = torch.cat([part.flatten() for part in parts])
    cell = source.argsort()[-len(step) :]
    rectangles = [(part.shape[0], part.shape[1]) for part in parts]
    return SequenceLayout(episode, step, rectangles, source.clamp(min=0), cell)


class RecurrentBranch(nn.Module):
    """An embedding, then an LSTM."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Linear(inputs, width)
        self.lstm = nn.LSTM(width, width)

    def forward(self, rows: Tensor, layout: SequenceLayout) -> Tensor:
        """[R, agents, width] from `rows` [R, agents, inputs]. Each agent has its own memory."""
        cells = self.embedding(rows).relu().index_select(0, layout.source)
        agents, width = cells.shape[1:]
        sizes = [steps * episodes for steps, episodes in layout.rectangles]
        outputs, state = [], None
        for part, (steps, episodes) in zip(cells.split(sizes), layout.rectangles, strict=True):
            if state is not None:
                state = tuple(half[:, : episodes * agents] for half in state)
            output, state = self.lstm(part.view(steps, -1, width), state)
            outputs.append(output.view(-1, agents, width))
        return torch.cat(outputs).index_select(0, layout.cell)

    def step(self, row: Tensor, state: Tensor) -> Tensor:
        """The next state [B, 2 × width]: the output, then the cell. It exports as plain Gemms."""
        output, cell = state[:, : self.lstm.hidden_size], state[:, self.lstm.hidden_size :]
        weight_in, weight_out, bias_in, bias_out = self.lstm.parameters()
        gates = nn.functional.linear(self.embedding(row).relu(), weight_in, bias_in)
        gates = gates + nn.functional.linear(output, weight_out, bias_out)
        admit, keep, candidate, show = gates.split(self.lstm.hidden_size, 1)
        cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
        return torch.cat([show.sigmoid() * cell.tanh(), cell], 1)
