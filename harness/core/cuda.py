"""The compiled stages again, for a GPU: one thread flies one episode.

Nothing is written twice. A stage's own Python function is compiled for CUDA with `LANES` set to 1,
so that its lane loops vanish, and blocks are repacked to one lane each to match.
"""

import math
import types
import warnings
from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from harness.core.arrays import Array
from harness.core.compiled import LANES, put, take
from harness.core.errors import InputError
from harness.core.numba_internals import CUDA_SIMULATED, Function, python_source

SIMULATED = CUDA_SIMULATED
_THREADS = 32  # in a CUDA block: one warp, so that even a small batch spreads over the GPU
_cuda: Any = cuda


def require_gpu(torch_has_one: bool) -> None:
    if not (SIMULATED or (torch_has_one and _cuda.is_available())):
        raise InputError(
            "--device cuda needs an NVIDIA GPU, a CUDA build of torch, and: "
            'pip install "numba-cuda[cu13]" "numpy<2.5"'
        )


@cache
def _numpy_for_device() -> types.ModuleType:
    """NumPy as stages use it. Its scalar functions do not compile for CUDA, but `math`'s do."""
    if SIMULATED:
        return np
    from numba.cuda import libdevice

    module = types.ModuleType("numpy_for_device")
    for name in ("float32", "float64", "int32", "int64", "uint32", "uint64", "pi", "inf"):
        setattr(module, name, getattr(np, name))
    vars(module).update(sqrt=math.sqrt, floor=math.floor, ceil=math.ceil, rint=libdevice.rintf)
    return module


@cache
def on_device(stage: Function) -> Function:
    """A `@stage` or `@scalar`, and all that it calls, as CUDA device functions."""
    source = python_source(stage)
    assert source is not None
    names = dict(source.__globals__, LANES=1, np=_numpy_for_device())
    for name in source.__code__.co_names:
        if python_source(names.get(name)):
            names[name] = on_device(names[name])
    copy = types.FunctionType(source.__code__, names, source.__name__)
    compiled: Function = _cuda.jit(device=True)(copy)
    return compiled


def one_lane_each(blocks: Array, episodes: int) -> Array:
    """The same episodes, each in a block of its own."""
    fields = {name: blocks.dtype[name] for name in blocks.dtype.names or () if name != "_pad"}
    per_lane = {name for name, kind in fields.items() if kind.shape[-1:] == (LANES,)}
    layout = [
        (name, kind.base, (*kind.shape[:-1], 1) if name in per_lane else kind.shape)
        for name, kind in fields.items()
    ]
    single = np.zeros(episodes, np.dtype(layout, align=True))
    for name, _, _ in layout:
        if name in per_lane:
            single[name] = take(blocks, name, episodes)[..., None]
        else:
            single[name] = blocks[name][np.arange(episodes) // LANES]
    return single


def from_one_lane_each(single: Array, blocks: Array) -> None:
    """The reverse, into the blocks that they came from."""
    for name in single.dtype.names or ():
        if blocks.dtype[name].shape[-1:] == (LANES,):
            put(blocks, name, single[name][..., 0])
        else:
            # Of what lanes share, only the times of their next events come to differ.
            blocks[name] = np.minimum.reduceat(single[name], range(0, len(single), LANES))


def launch(kernel: Any, episodes: int, *arguments: object) -> None:
    """Start a thread for each episode, and perhaps a few spare ones."""
    threads = min(_THREADS, episodes)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a small batch leaves most of the GPU idle
        kernel[-(-episodes // threads), threads](*arguments)
