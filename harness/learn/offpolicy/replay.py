"""A replay buffer whose items may be single transitions or whole episodes."""

from typing import TypedDict

import torch
from torch import Tensor


class _ReplayState(TypedDict):
    added: int
    fields: dict[str, Tensor]


class ReplayBuffer:
    """A ring of items with named fields. The first `add` fixes their shapes."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.fields: dict[str, Tensor] = {}
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    def add(self, **fields: Tensor) -> None:
        """Add a batch of items, over the oldest ones once the ring is full."""
        newest = {name: values[-self.capacity :] for name, values in fields.items()}
        count = len(next(iter(newest.values())))
        places = (self._added + torch.arange(count)) % self.capacity
        for name, values in newest.items():
            if name not in self.fields:
                self.fields[name] = values.new_empty(self.capacity, *values.shape[1:])
            self.fields[name][places] = values
        self._added += count

    def choose(self, count: int) -> Tensor:
        """The places of random items in `fields`."""
        return torch.randint(len(self), (count,))

    def sample(self, count: int) -> dict[str, Tensor]:
        places = self.choose(count)
        return {name: values[places] for name, values in self.fields.items()}

    def state_dict(self) -> _ReplayState:
        filled = {name: values[: len(self)] for name, values in self.fields.items()}
        return {"added": self._added, "fields": filled}

    def load_state_dict(self, state: _ReplayState) -> None:
        self.fields, self._added = {}, 0
        if state["fields"]:
            self.add(**state["fields"])
        self._added = state["added"]
