"""Each kind of operation as the statements of a C function.

Each operation is a function that is never inlined, and takes its buffers as pointers that may
overlap. The compiler then keeps no number from one to the next, which would fill the stack.
"""

import textwrap
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from harness.controllers.graph.operations import SPAN, Elementwise, Product

# Every one of these passes a NaN on, so that `policy_step` can refuse the result.
EXPRESSIONS = {
    "Abs": "POLICY_ABS({0})",
    "Add": "{0} + {1}",
    "Clip": "policy_clip({0}, {1}, {2})",
    "Div": "{0} / {1}",
    "Elu": "{0} < 0.0f ? {1} * (policy_exp({0}) - 1.0f) : {0}",
    "Exp": "policy_exp({0})",
    "Identity": "{0}",
    "LeakyRelu": "{0} < 0.0f ? {1} * {0} : {0}",
    "Max": "policy_max({0}, {1})",
    "Min": "policy_min({0}, {1})",
    "Mul": "{0} * {1}",
    "MultiplyAdd": "POLICY_MULTIPLY_ADD({0}, {1}, {2})",
    "Neg": "-({0})",
    "Reciprocal": "1.0f / {0}",
    "Relu": "{0} < 0.0f ? 0.0f : {0}",
    "Sigmoid": "1.0f / (1.0f + policy_exp(-({0})))",
    "Sqrt": "POLICY_SQRT({0})",
    "Sub": "{0} - {1}",
    "Tanh": "policy_tanh({0})",
}
_SHORTEST_LOOP = 4
_WIDEST_TILE = 16  # sums held at once: half of a Cortex-M's floating-point registers
_MOST_UNROLLED = 4096  # weights of one product; each takes 12 bytes of flash, and time to compile


def literal(value: float) -> str:
    if np.isnan(value):
        return "(POLICY_INFINITY - POLICY_INFINITY)"
    return f"{np.float32(value)!s}f".replace("inff", "POLICY_INFINITY")


def table(declaration: str, items: Iterable[str]) -> list[str]:
    lines = textwrap.wrap(", ".join(items), 88, break_on_hyphens=False)
    return [f"static const {declaration}[] = {{", *indented(lines), "};"]


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def elementwise(operation: Elementwise, element: Callable[[int, int], str]) -> Iterator[str]:
    """A loop for each run of evenly spaced addresses.

    `element` gives the C for the number at an address, plus a stride times `i`.
    """
    addresses = np.stack([tensor.ravel() for tensor in operation.tensors], 1)
    strides = np.diff(addresses, axis=0).tolist()
    start = 0
    while start < len(addresses):
        end = start
        while end < len(strides) and strides[end] == strides[start]:
            end += 1
        count = end - start + 1
        is_loop = count >= _SHORTEST_LOOP and max(map(abs, strides[start])) < SPAN // 2
        steps = strides[start] if is_loop else [0] * addresses.shape[1]
        result, *operands = map(element, addresses[start].tolist(), steps)
        statement = f"{result} = {EXPRESSIONS[operation.function].format(*operands)};"
        yield f"for (int i = 0; i < {count}; ++i) {statement}" if is_loop else statement
        start += count if is_loop else 1


def product(operation: Product) -> Iterator[str]:
    """One row, from `x` to `y`, without the weights that are zero.

    Columns that use much the same inputs share a loop, which reads each input once and the weights
    in the order in which they lie in flash. The other columns are written out term by term.
    """
    used = operation.weights != 0
    tiles = list(operation.tiles(_WIDEST_TILE))
    small = [t for t in tiles if min(len(t), used[:, t].any(1).sum()) < _SHORTEST_LOOP]
    unroll = sum(used[:, tile].sum() for tile in small) <= _MOST_UNROLLED
    for tile in tiles:
        if (unroll and tile in small) or not used[:, tile].any():
            for column in tile:
                yield from _unrolled(operation, column)
        else:
            yield from ("{", *indented(_looped(operation, tile)), "}")


def _unrolled(operation: Product, column: int) -> Iterator[str]:
    weights = operation.weights[:, column]
    yield "{ float sum = 0.0f;"
    for row in np.flatnonzero(weights):
        yield f"  sum = POLICY_MULTIPLY_ADD(x[{row}], {literal(weights[row])}, sum);"
    yield f"  y[{column}] = sum{_plus(operation.bias[column])}; }}"


def _looped(operation: Product, tile: list[int]) -> Iterator[str]:
    rows = np.flatnonzero(operation.weights[:, tile].any(1))
    yield from table(
        "float weights", map(literal, operation.weights[rows][:, tile].ravel().tolist())
    )
    source = f"x[{rows[0]} + i]"
    if (np.diff(rows) != 1).any():
        yield from table(
            f"unsigned {'short' if rows[-1] < 1 << 16 else 'long'} rows", map(str, rows)
        )
        source = "x[rows[i]]"
    yield from (f"float sum{column} = 0.0f;" for column in tile)
    yield f"for (int i = 0; i < {len(rows)}; ++i) {{"
    yield f"    const float value = {source}, *w = weights + {len(tile)} * i;"
    for place, column in enumerate(tile):
        yield f"    sum{column} = POLICY_MULTIPLY_ADD(value, w[{place}], sum{column});"
    yield "}"
    yield from (f"y[{column}] = sum{column}{_plus(operation.bias[column])};" for column in tile)


def _plus(bias: float) -> str:
    """A bias is added last, as ONNX Runtime adds it, so that the two round alike."""
    return f" + {literal(bias)}" if bias else ""
