"""The keys of every fault in `Faults` and `FreeFaults`, as fields of a block.

A fault `NAME` with a key `KEY` needs no set-up of its own. A stage reads:

- `b.has_NAME`, which is false if no episode of the block has the fault;
- `active(b.NAME_ms, i, b.ms)`, which is 1 from its `start_s` to its `end_s`, and otherwise 0;
- `b.NAME_KEY[i]`, or `b.NAME_KEY[axis, i]` for a list. A key that ends in `_pct` loses that
  ending and becomes a fraction, so `faults.battery.drop_pct` is `b.battery_drop`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from harness.core.arrays import Array
from harness.core.compiled import F, Layout, per_lane, put, scalar
from harness.scenario.draw import Episodes
from harness.scenario.faults import Timed
from harness.scenario.fields import Numbers
from harness.scenario.navigation import FreeFaults
from harness.sim.clock import whole_ms

_FAULTS = {name: fault for name, fault in FreeFaults() if isinstance(fault, Timed)}
_NOT_AMOUNTS = ("start_s", "end_s", "index")


class _Key(NamedTuple):
    path: str
    field: str
    shape: tuple[int, ...]
    default: Array  # NaN for a key that may be absent


def _keys(fault: str) -> Iterator[_Key]:
    for key, info in type(_FAULTS[fault]).model_fields.items():
        if key not in _NOT_AMOUNTS:
            shape = tuple(mark.count for mark in info.metadata if isinstance(mark, Numbers))
            field = f"{fault}_{key.removesuffix('_pct')}"
            yield _Key(f"faults.{fault}.{key}", field, shape, np.array(info.default, float))


_KEYS = {fault: list(_keys(fault)) for fault in _FAULTS}
LAYOUT: Layout = {
    **{key.field: per_lane(*key.shape) for keys in _KEYS.values() for key in keys},
    **{f"{fault}_ms": per_lane(2, dtype=np.int32) for fault in _FAULTS},
    **{f"has_{fault}": np.bool_ for fault in _FAULTS},
}


def set_up_faults(blocks: Array, episodes: Episodes) -> None:
    """A fault whose keys all have their defaults keeps zeros, and so is never active."""
    for fault in filter(_KEYS.__contains__, type(episodes.scenario.faults).model_fields):
        keys = _KEYS[fault]
        values = [
            episodes.vector(key.path, *key.shape) if key.shape else episodes.value(key.path)
            for key in keys
        ]
        present = np.zeros(len(episodes), bool)
        for key, value in zip(keys, values, strict=True):
            present |= ((value != key.default) & ~np.isnan(value)).reshape(len(value), -1).any(1)
        if not present.any():
            continue
        for key, value in zip(keys, values, strict=True):
            put(blocks, key.field, value / 100 if key.path.endswith("_pct") else value)
        ends = [episodes.value(f"faults.{fault}.{end}") for end in ("start_s", "end_s")]
        put(blocks, f"{fault}_ms", whole_ms(np.stack(ends, 1)) * present[:, None])
        blocks[f"has_{fault}"] = blocks[f"{fault}_ms"].any(axis=(1, 2))


@scalar
def active(window_ms: Array, i: int, ms: int) -> float:
    on: float = F((ms >= window_ms[0, i]) & (ms < window_ms[1, i]))
    return on
