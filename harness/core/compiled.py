"""How numerical code is compiled, and how it gets SIMD.

Episodes fly in blocks of `LANES`. A block is one NumPy record whose fields are arrays with the
lane last, so `b.rate[axis, i]` sits at a constant offset and a plain innermost
`for i in range(LANES)` loop becomes packed instructions. Inside such a loop, keep to arithmetic,
`min`, `max`, `abs`, `np.sqrt` and conditional expressions, and write constants as `F(0.5)`: a bare
float is 64 bits wide and halves the speed. Branch on settings outside the loop, gather a flag as a
bool (`moved |= due`), update some lanes of a field with `blend`, and copy a whole field by
assigning it (`b.command = loop.motors`).
"""

import hashlib
import re
from collections.abc import Mapping
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from harness.core.arrays import Array, aligned_zeros
from harness.core.files import cache_folder
from harness.core.numba_internals import Function, compile_cached, compile_inner, compile_unit

LANES = 64  # and no more, since a stage may keep a bit for each lane in one word

F: Any = np.float32
Block: TypeAlias = Any  # one record of a `block_dtype` array, with fields as attributes
# Fields of a block: `per_lane(...)`, or any other NumPy type for what all its episodes share.
Layout: TypeAlias = Mapping[str, DTypeLike]

_ROOT = Path(__file__).resolve().parents[2]
_IMPORT = re.compile(r"^ *(?:from +([\w.]+) +)?import +(\([^)]*|.*)", re.MULTILINE)


def scalar(function: Function) -> Function:
    """Arithmetic on numbers, inlined into a lane loop. Only compiled code may call it."""
    return compile_inner(function, inline=True)


def stage(function: Function) -> Function:
    """A step over one block, which allocates nothing. Only compiled code may call it."""
    return compile_inner(function, inline=False)


def unit(function: Function) -> Function:
    """A large stage that returns nothing, compiled once for all the kernels that call it."""
    return compile_unit(function, lambda: _folder(function.__module__))


def kernel(function: Function) -> Function:
    """An entry point from Python: it releases the GIL and is cached on disk."""
    return compile_cached(function, _folder(function.__module__))


def _folder(module: str) -> Path:
    # A kernel holds stages from other files, so the name covers every file that the module imports.
    return cache_folder("kernels") / source_digest(module)


@cache
def source_digest(module: str) -> str:
    """A hash of a module of this package and of those that it imports, directly or not."""
    imported: set[str] = set()
    pending = [module]
    while pending:
        if (name := pending.pop()) not in imported:
            imported.add(name)
            pending += _source(name)[1]
    # The packages around a module run before it, but give it no names.
    around = {name.rsplit(".", up)[0] for name in imported for up in range(name.count(".") + 1)}
    sources = [(name, text) for name in sorted(around) if (text := _source(name)[0])]
    return hashlib.sha256(repr(sources).encode()).hexdigest()[:16]


@cache
def _source(module: str) -> tuple[str, list[str]]:
    """The text of a module of ours, and the names in its imports, of which some are modules."""
    if module.partition(".")[0] not in ("harness", "firmware_bridge"):
        return "", []
    place = _ROOT / module.replace(".", "/")
    file = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
    text = file.read_text(encoding="utf-8") if file.is_file() else ""
    names = []
    for parent, listed in _IMPORT.findall(text):
        children = re.findall(r"\w+(?:\.\w+)*", listed)
        if parent:
            parent = resolve_name(parent, module if place.is_dir() else module.rpartition(".")[0])
            children = [parent, *(f"{parent}.{child}" for child in children)]
        names += children
    return text, names


def per_lane(*shape: int, dtype: DTypeLike = np.float32) -> np.dtype[np.void]:
    """The type of a field of which each episode has its own, with this shape."""
    return np.dtype((dtype, (*shape, LANES)))


def block_dtype(*layouts: Layout) -> np.dtype[np.void]:
    """The record type of a block that has the fields of all these layouts."""
    fields = [(name, np.dtype(kind)) for layout in layouts for name, kind in layout.items()]
    fields.sort(key=lambda field: field[1].shape[-1:] != (LANES,))  # so that lanes stay aligned
    # Whole cache lines, so that every block of an array is aligned like the first.
    padding = 64 - np.dtype(fields, align=True).itemsize % 64
    return np.dtype([*fields, ("_pad", "u1", (padding,))], align=True)


def new_blocks(dtype: np.dtype[np.void], episodes: int) -> Array:
    """Zeroed blocks with room for `episodes`, aligned to cache lines."""
    return aligned_zeros((-(-episodes // LANES),), dtype)


def put(blocks: Array, name: str, values: ArrayLike) -> None:
    """Set a per-lane field from `values` [episodes, ...]. Spare lanes repeat the last episode."""
    values = np.asarray(values)
    rows = np.minimum(np.arange(len(blocks) * LANES), len(values) - 1)
    by_block = values[rows].reshape(len(blocks), LANES, *values.shape[1:])
    blocks[name] = np.moveaxis(by_block, 1, -1)


def take(blocks: Array, name: str, episodes: int) -> Array:
    """A copy of a per-lane field, as [episodes, ...]."""
    by_block = np.moveaxis(blocks[name], -1, 1)
    return np.array(by_block).reshape(-1, *by_block.shape[2:])[:episodes]


@scalar
def clip(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


@scalar
def blend(chosen: float, new: float, old: float) -> float:
    """`new` where `chosen` is 1, and `old` where it is 0. Both must be finite.

    A field that only some lanes update would get a masked store, which is slow on AMD's Zen 3.
    """
    rest: float = F(1) - chosen
    return chosen * new + rest * old
