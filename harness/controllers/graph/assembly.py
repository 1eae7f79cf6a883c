"""A graph's operations as one LLVM function, and the tables that its kernels read."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import onnx
from llvmlite import ir

from harness.controllers.graph import kernels
from harness.controllers.graph.kernels import BYTES, LONG, WORDS, Code
from harness.controllers.graph.machine import ENTRY, VECTOR_LANES, MachineCode, Processor
from harness.controllers.graph.maths import FLOAT, FLOATS, LIBRARY_FUNCTIONS, Vector
from harness.controllers.graph.operations import (
    SPAN,
    Addresses,
    Elementwise,
    Operation,
    Product,
    Program,
)
from harness.controllers.graph.reader import read_graph
from harness.core.arrays import Array
from harness.core.errors import InputError

_VECTOR_BYTES = 4 * VECTOR_LANES
# With more, the unused lanes of a single episode cost more than a call of ONNX Runtime.
MOST_PRODUCT_TERMS = 250_000


def compile_graph(
    model: onnx.ModelProto, inputs: dict[str, int], outputs: dict[str, int], processor: Processor
) -> MachineCode:
    """Raises `InputError` for a graph that is better left to ONNX Runtime."""
    program = read_graph(model, inputs, outputs, LIBRARY_FUNCTIONS)
    products = [each for each in program.operations if isinstance(each, Product)]
    if sum(len(each.source) * each.weights.size for each in products) > MOST_PRODUCT_TERMS:
        raise InputError(f"a step takes over {MOST_PRODUCT_TERMS:,} multiplications")
    assembler = _Assembler(program, processor.widest_tile)
    object_file = processor.object_file(assembler.assembly())
    tables = np.concatenate(assembler.tables)
    return MachineCode(np.frombuffer(object_file, np.uint8), tables, assembler.memory)


class _Assembler:
    def __init__(self, program: Program, widest_tile: int) -> None:
        self._program, self._widest_tile = program, widest_tile
        self._module = ir.Module()
        self._code = code = Code(self._module, ENTRY, ir.VoidType(), LONG.as_pointer(), LONG, LONG)
        self._memory, self._tables = self._pointer(0, BYTES), self._pointer(1, WORDS)
        self.tables: list[Array] = []
        self._words = 0
        self._first_row, self._rows = code.function.args[1:]

        starts, size = program.lay_out()
        first_values = [np.zeros(size, np.float32)]
        self._starts = np.zeros(len(program.buffers), np.int64)
        self._inputs: dict[str, Addresses] = {}
        for number, buffer in enumerate(program.buffers):
            self._starts[number] = starts.get(number, size)
            if buffer.argument:
                self._inputs[buffer.argument] = number * SPAN + np.arange(buffer.size)
            if not buffer.is_temporary:
                values = np.zeros(buffer.size, np.float32) if buffer.argument else buffer.values
                first_values.append(np.asarray(values))
                size += buffer.size
        self.memory = np.concatenate(first_values)

    def assembly(self) -> str:
        code, lanes = self._code, LONG(VECTOR_LANES)
        inputs, outputs = dict(self._inputs), dict(self._program.outputs)
        state, next_state = inputs.pop("state"), outputs.pop("next_state")
        with code.repeat(code.udiv(code.add(self._rows, LONG(VECTOR_LANES - 1)), lanes)) as each:
            done = code.mul(each.index, lanes)
            row, left = code.add(self._first_row, done), code.sub(self._rows, done)
            group = code.udiv(row, lanes)
            kept = code.at(self._pointer(2, FLOATS.as_pointer()), code.mul(group, LONG(state.size)))
            flying = code.read(code.at(self._pointer(3, FLOATS.as_pointer()), group)) > 0
            with code.if_then(flying.any()):
                for place, tensor in enumerate(inputs.values(), 4):
                    self._copy_rows(tensor, place, row, left, inward=True)
                if state.size:
                    with code.repeat(LONG(state.size)) as n:
                        value = code.load(code.at(kept, n.index))
                        code.store(value, code.at(self._vectors(state), n.index))
                for operation in self._program.operations:
                    if isinstance(operation, Elementwise) and operation.result is next_state:
                        self._keep(operation.operands[0], kept, flying)
                    else:
                        self._operation(operation)
                for place, tensor in enumerate(outputs.values(), 4 + len(inputs)):
                    self._copy_rows(tensor, place, row, left, inward=False)
        code.ret_void()
        return str(self._module)

    def _keep(self, tensor: Addresses, kept: ir.Value, flying: Vector) -> None:
        """The copy that makes `next_state`, straight into the state of the lanes that fly."""
        if tensor.size:
            code, table = self._code, self._table(self._offsets(tensor))
            with code.repeat(LONG(tensor.size)) as each:
                old, new = code.at(kept, each.index), code.slot(self._memory, table, each.index)
                code.store(flying.choose(code.read(new), code.read(old)).value, old)

    def _operation(self, operation: Operation) -> None:
        if isinstance(operation, Product):
            self._product(operation)
        elif isinstance(operation, Elementwise):
            self._elementwise(operation)
        else:
            nodes = sorted({node.op_type for node in operation.model.graph.node})
            raise InputError(f"there is no kernel for its use of {', '.join(nodes)}")

    def _elementwise(self, operation: Elementwise) -> None:
        # Column by column, so that the rows of a reduction do not wait for one another.
        entries = np.stack([self._offsets(each).ravel("F") for each in operation.tensors], 1)
        if len(entries):
            kernel = self._kernel(kernels.elementwise, operation.function, len(operation.operands))
            self._code.call(kernel, self._arguments(entries, len(entries)))

    def _product(self, operation: Product) -> None:
        code, (height, width), widest = self._code, operation.weights.shape, self._widest_tile
        used = operation.weights != 0
        whole = np.array_split(np.arange(width), -(-width // widest))
        dense = self._tiles(operation, ((np.arange(height), columns) for columns in whole))
        if used.all():
            self._call_tiles(operation, dense)
            return
        tiles = [np.array(columns) for columns in operation.tiles(widest)]
        sparse = self._tiles(operation, ((np.flatnonzero(used[:, c].any(1)), c) for c in tiles))
        # Zero times infinity is NaN, so zeros are skipped only while all inputs are finite. A lane
        # whose own inputs are finite gets the same bits either way.
        sources = self._arguments(self._offsets(operation.source), operation.source.size)
        with code.if_else(code.call(self._kernel(kernels.any_not_finite), sources), False) as ways:
            for way, calls in zip(ways, (dense, sparse), strict=True):
                with way:
                    self._call_tiles(operation, calls)

    def _tiles(self, operation: Product, tiles: Iterable[tuple[Array, Array]]) -> dict[int, Array]:
        """For each width, the entries of the tiles that have it, from their rows and columns."""
        entries = defaultdict(list)
        for rows, columns in tiles:
            rows = rows if len(rows) else np.zeros(1, int)  # a loop runs at least once
            weights = operation.weights[np.ix_(rows, columns)]
            terms = np.column_stack([rows * _VECTOR_BYTES, weights.view(np.int32)])
            biases = operation.bias[columns]
            ends = np.column_stack([columns * _VECTOR_BYTES, biases.view(np.int32)])
            entries[len(columns)].append(np.concatenate([[len(rows)], terms.flat, ends.flat]))
        return {width: np.concatenate([[len(e)], *e]) for width, e in entries.items()}

    def _call_tiles(self, operation: Product, tables: Mapping[int, Array]) -> None:
        starts = self._offsets(np.column_stack([operation.source[:, 0], operation.result[:, 0]]))
        rows = self._table(starts)
        with self._code.repeat(LONG(len(starts))) as each:
            row = self._code.at(rows, self._code.mul(each.index, LONG(2)))
            offsets = [self._code.word(row, n) for n in range(2)]
            for width, table in tables.items():
                arguments = [*self._arguments(table[1:], int(table[0])), *offsets]
                self._code.call(self._kernel(kernels.product, width), arguments)

    def _copy_rows(
        self, tensor: Addresses, place: int, row: ir.Value, left: ir.Value, *, inward: bool
    ) -> None:
        """Between a tensor's vectors and the rows of the array at this place in the context.

        Spare lanes repeat the last row, so that they hold nothing slower to work with than it does.
        """
        if not tensor.size:
            return
        code, floats, width = self._code, FLOAT.as_pointer(), LONG(tensor.size)
        vectors, array = code.bitcast(self._vectors(tensor), floats), self._pointer(place, floats)
        full = code.icmp_signed(">", left, LONG(VECTOR_LANES))
        used = code.select(full, LONG(VECTOR_LANES), left)
        with code.repeat(LONG(VECTOR_LANES) if inward else used) as lane:
            is_used = code.icmp_signed("<", lane.index, used)
            own = code.select(is_used, lane.index, code.sub(used, LONG(1)))
            values = code.at(array, code.mul(code.add(row, own), width))
            in_lane = code.at(vectors, lane.index)
            with code.repeat(width) as column:
                inner = code.at(in_lane, code.mul(column.index, LONG(VECTOR_LANES)))
                outer = code.at(values, column.index)
                source, target = (outer, inner) if inward else (inner, outer)
                code.store(code.load(source), target)

    def _pointer(self, place: int, kind: ir.Type) -> ir.Value:
        """One of the context's."""
        code = self._code
        return code.inttoptr(code.load(code.at(code.function.args[0], place)), kind)

    def _offsets(self, tensor: Addresses) -> Array:
        return np.asarray((self._starts[tensor // SPAN] + tensor % SPAN) * _VECTOR_BYTES)

    def _vectors(self, tensor: Addresses) -> ir.Value:
        """A pointer to a contiguous tensor."""
        start = self._code.at(self._memory, int(self._offsets(tensor).flat[0]))
        return self._code.bitcast(start, FLOATS.as_pointer())

    def _table(self, words: Array) -> ir.Value:
        pointer = self._code.at(self._tables, self._words)
        self.tables.append(words.astype(np.int32).ravel())
        self._words += words.size
        return pointer

    def _arguments(self, entries: Array, count: int) -> list[ir.Value]:
        return [self._memory, self._table(entries), LONG(count)]

    def _kernel(self, write: Callable[..., ir.Function], *settings: object) -> ir.Function:
        name = "_".join(map(str, (write.__name__, *settings)))
        return self._module.globals.get(name) or write(self._module, name, *settings)
