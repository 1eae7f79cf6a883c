"""One step of a policy for one aircraft, as a list of operations on buffers.

A tensor is an array of addresses, each a buffer's number and a place in it. Slicing, joining and
broadcasting therefore only rearrange addresses, and cost nothing in flight.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray

from harness.core.arrays import Floats32

Addresses: TypeAlias = NDArray[np.int64]
SPAN = 1 << 32  # an address is its buffer's number times this, plus its place
_LEAST_FILL = 0.85  # of a tile, by weights that are not zero


@dataclass(frozen=True)
class Buffer:
    size: int
    dtype: np.dtype[np.generic]
    argument: str = ""  # the name of the graph's input that it is
    values: Floats32 | None = None  # of a constant

    @property
    def is_temporary(self) -> bool:
        return not self.argument and self.values is None


@dataclass(frozen=True)
class Elementwise:
    """`result[i] = function(operands[i])`, in order.

    A result that is itself an operand accumulates: it has one address along its last axis.
    """

    function: str  # by its name in ONNX, if it has one
    result: Addresses
    operands: tuple[Addresses, ...]

    @property
    def tensors(self) -> tuple[Addresses, ...]:
        return self.result, *self.operands


@dataclass(frozen=True)
class Product:
    """`result = source @ weights + bias`. Both tensors are contiguous matrices."""

    result: Addresses
    source: Addresses
    weights: Floats32
    bias: Floats32

    @property
    def tensors(self) -> tuple[Addresses, ...]:
        return self.result, self.source

    def tiles(self, widest: int) -> Iterator[list[int]]:
        """Groups of columns that use much the same inputs, so that zero weights can be skipped."""
        used = self.weights != 0
        tile: list[int] = []
        for column in np.lexsort(used).tolist():
            wider = used[:, [*tile, column]]
            filled = wider.sum() >= _LEAST_FILL * wider.any(1).sum() * wider.shape[1]
            if tile and (len(tile) == widest or not filled):
                yield tile
                tile = []
            tile.append(column)
        yield tile


@dataclass(frozen=True)
class Subgraph:
    """Any other operators, as a model of their own."""

    model: onnx.ModelProto
    tensors: tuple[Addresses, ...]  # its inputs and then its outputs, each contiguous


Operation: TypeAlias = Elementwise | Product | Subgraph


def buffers_of(*tensors: Addresses) -> list[int]:
    """The numbers of the buffers that these tensors lie in."""
    return sorted({int(number) for each in tensors for number in np.unique(each // SPAN)})


@dataclass
class Program:
    buffers: list[Buffer] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    outputs: dict[str, Addresses] = field(default_factory=dict)  # each a whole temporary buffer

    def new(
        self,
        shape: tuple[int, ...],
        dtype: DTypeLike = np.float32,
        argument: str = "",
        values: Floats32 | None = None,
    ) -> Addresses:
        size, first = int(np.prod(shape)), len(self.buffers) * SPAN
        self.buffers.append(Buffer(size, np.dtype(dtype), argument, values))
        return np.arange(first, first + size, dtype=np.int64).reshape(shape)

    def constant(self, values: Floats32 | float) -> Addresses:
        return self.new(np.shape(values), values=np.asarray(values, np.float32).ravel())

    def apply(self, function: str, *operands: Addresses) -> Addresses:
        alike = np.broadcast_arrays(*operands)
        result = self.new(alike[0].shape)
        self.operations.append(Elementwise(function, result, tuple(alike)))
        return result

    def reduce(self, function: str, tensor: Addresses, axes: tuple[int, ...]) -> Addresses:
        """The reduced axes are kept, with a length of one."""
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(tensor.shape))
        rows = np.moveaxis(tensor, axes, range(-len(axes), 0)).reshape(int(np.prod(shape)), -1)
        result = self.apply("Identity", rows[:, :1])
        running = np.broadcast_to(result, rows[:, 1:].shape)
        self.operations.append(Elementwise(function, running, (running, rows[:, 1:])))
        return result.reshape(shape)

    def dot(self, left: Addresses, right: Addresses) -> Addresses:
        """The sums of products along the last axis of two tensors of one shape."""
        result = self.apply("Mul", left[..., :1], right[..., :1])
        factors = left[..., 1:], right[..., 1:]
        running = np.broadcast_to(result, factors[0].shape)
        self.operations.append(Elementwise("MultiplyAdd", running, (*factors, running)))
        return result

    def contiguous(self, tensor: Addresses) -> Addresses:
        return tensor if (np.diff(tensor.ravel()) == 1).all() else self.apply("Identity", tensor)

    def lay_out(self) -> tuple[dict[int, int], int]:
        """Where each temporary float32 buffer starts in one work area, and that area's size.

        A buffer's place is given to others once its last reader is done.
        """
        uses = [buffers_of(*operation.tensors) for operation in self.operations]
        uses.append(buffers_of(*self.outputs.values()))
        last = {number: step for step, numbers in enumerate(uses) for number in numbers}
        starts: dict[int, int] = {}
        for step, numbers in enumerate(uses):
            for number in numbers:
                buffer = self.buffers[number]
                if number in starts or not buffer.is_temporary or buffer.dtype != np.float32:
                    continue
                start = 0
                for taken, other in sorted((at, n) for n, at in starts.items() if last[n] >= step):
                    if start + buffer.size <= taken:
                        break
                    start = taken + self.buffers[other].size
                starts[number] = start
        return starts, max(at + self.buffers[number].size for number, at in starts.items())
