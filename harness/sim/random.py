"""Random numbers as a hash of (episode key, purpose, time).

With no generator state, a draw cannot depend on the batch, the thread or the controller.
"""

from statistics import NormalDist
from typing import Any

import numpy as np

from harness.core.arrays import Array, Floats32
from harness.core.compiled import LANES, Block, F, kernel, scalar, stage

U32: Any = np.uint32

# 4,096 equally likely values, reaching 3.7 standard deviations, scaled to unit variance.
_QUANTILES = np.array([NormalDist().inv_cdf((i + 0.5) / 4096) for i in range(4096)])
_NORMAL = (_QUANTILES / _QUANTILES.std()).astype(np.float32)


@scalar
def _mix(x: int) -> int:
    """Chris Wellons's `lowbias32` (public domain). Numba widens integers, hence the casts."""
    x = U32(U32(x ^ (x >> U32(16))) * U32(0x7FEB352D))
    x = U32(U32(x ^ (x >> U32(15))) * U32(0x846CA68B))
    mixed: int = U32(x ^ (x >> U32(16)))
    return mixed


@scalar
def salt(stream: int, counter: int | np.integer) -> int:
    """What all lanes share of a draw: its purpose and its place in time."""
    return _mix(U32(_mix(U32(counter)) + U32(stream) * U32(0x9E3779B9)))


@scalar
def uniform(key: int, salted: int) -> float:
    """From 0 up to 1."""
    draw: float = F(np.int32(_mix(U32(key ^ salted)) >> U32(8))) * F(2.0**-24)
    return draw


@scalar
def _quantile(key: int, salted: int) -> int:
    return _mix(U32(key ^ salted)) >> 20


@scalar
def normal(key: int, salted: int) -> float:
    draw: float = _NORMAL[_quantile(key, salted)]
    return draw


@stage
def draw_normals(b: Block, stream: int, counter: int) -> None:
    """Fill `drawn` as `normal` would. In one loop with the look-up, the hash is not vectorised."""
    salted = salt(stream, counter)
    for i in range(LANES):
        b.quantile[i] = _quantile(b.key[i], salted)
    for i in range(LANES):
        b.drawn[i] = _NORMAL[b.quantile[i]]


@kernel
def _fill(keys: Array, stream: int, step: int, gaussian: bool, out: Floats32) -> None:
    for column in range(out.shape[1]):
        salted = salt(stream * 4096 + column, step)
        for row in range(len(keys)):
            out[row, column] = normal(keys[row], salted) if gaussian else uniform(keys[row], salted)


def draws(keys: Array, stream: int, step: int, count: int, *, gaussian: bool = False) -> Floats32:
    """[episodes, count] uniform or normal draws, for callers in Python."""
    out = np.empty((len(keys), count), np.float32)
    _fill(np.ascontiguousarray(keys), stream, step, gaussian, out)
    return out
