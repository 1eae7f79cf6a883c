"""A graph's operations as one LLVM function, and the tables that its kernels read."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import onnx
from llvmlite import ir

from harness.controllers.graph import kernels
from harness.controllers.graph.kernels import BYTES, LONG, WORDS, Code
from harness.controllers.graph.machine import ENTRY, VECTOR_LANES, MachineCode, Processor
from harness.controllers.graph.maths import FLOAT, FLOATS, INTS, LIBRARY_FUNCTIONS, Vector
from harness.controllers.graph.operations import (
    SPAN,
    Addresses,
    Elementwise,
    Operation,
    Product,
    Program,
    buffers_of,
)
from harness.controllers.graph.reader import read_graph
from harness.core.arrays import Array
from harness.core.errors import InputError

_VECTOR_BYTES = 4 * VECTOR_LANES
# With more, the unused lanes of a few episodes cost more than a call of ONNX Runtime.
MOST_PRODUCT_TERMS = 250_000


def compile_graph(
    model: onnx.ModelProto, inputs: dict[str, int], outputs: dict[str, int], processor: Processor
) -> MachineCode:
    """Raises `InputError` for a graph that is better left to ONNX Runtime."""
    # The state is advanced in place, so every other output is made before it.
    state_last = dict(sorted(outputs.items(), key=lambda output: output[0] == "next_state"))
    program = read_graph(model, inputs, state_last, LIBRARY_FUNCTIONS)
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
        self._code = Code(self._module, ENTRY, ir.VoidType(), LONG.as_pointer(), LONG, LONG)
        self._tables = self._pointer(1, WORDS)
        self.tables: list[Array] = []
        self._words = 0
        self._inputs = {
            buffer.argument: number * SPAN + np.arange(buffer.size)
            for number, buffer in enumerate(program.buffers)
            if buffer.argument
        }
        self._state = self._inputs.pop("state")

        starts, size = program.lay_out()
        first_values = [np.zeros(self._state.size + size, np.float32)]
        self._starts = np.zeros(len(program.buffers), np.int64)
        for number, buffer in enumerate(program.buffers):
            if buffer.is_temporary:
                self._starts[number] = self._state.size + starts.get(number, 0)
            elif buffer.argument != "state":
                self._starts[number] = sum(map(len, first_values))
                values = np.zeros(buffer.size, np.float32) if buffer.argument else buffer.values
                first_values.append(np.asarray(values))
        self.memory = np.concatenate(first_values)

    def assembly(self) -> str:
        code, lanes, outputs = self._code, LONG(VECTOR_LANES), dict(self._program.outputs)
        first_row, rows = code.function.args[1:]
        del outputs["next_state"]
        *operations, advance = self._program.operations
        with code.repeat(code.udiv(code.add(rows, LONG(VECTOR_LANES - 1)), lanes)) as each:
            done = code.mul(each.index, lanes)
            row, left = code.add(first_row, done), code.sub(rows, done)
            group, self._alone = code.udiv(row, lanes), code.icmp_signed("==", left, LONG(1))
            before = code.mul(group, LONG(self.memory.size * _VECTOR_BYTES))
            self._memory = code.at(self._pointer(0, BYTES), before)
            flying = code.load(code.at(self._pointer(2, INTS.as_pointer()), group))
            with code.if_then(Vector(code, code.icmp_signed("!=", flying, INTS(0))).any()):
                for place, tensor in enumerate(self._inputs.values(), 3):
                    self._copy_rows(tensor, place, row, left, inward=True)
                for operation in operations:
                    self._operation(operation)
                for place, tensor in enumerate(outputs.values(), 3 + len(self._inputs)):
                    self._copy_rows(tensor, place, row, left, inward=False)
                self._advance_state(*(tensor.ravel() for tensor in advance.tensors), flying=flying)
        code.ret_void()
        return str(self._module)

    def _advance_state(self, spare: Addresses, new: Addresses, *, flying: ir.Value) -> None:
        """Copy `new` over the state of the lanes that fly."""
        # What the copy would overwrite before it read it is first set aside.
        late = np.isin(new, self._state) & (new < self._state)
        self._elementwise(Elementwise("Identity", spare[late], (new[late],)))
        if new.size:
            code, table = self._code, self._table(self._offsets(np.where(late, spare, new)))
            with code.repeat(LONG(new.size)) as each:
                kept = code.at(self._vectors(self._state), each.index)
                places = kept, code.slot(self._memory, table, each.index)
                old, bits = (code.bitcast(code.load(place), INTS) for place in places)
                # A `select` would become a masked store, which is slow on AMD's Zen 3.
                chosen = code.xor(old, code.and_(code.xor(old, bits), flying))
                code.store(code.bitcast(chosen, FLOATS), kept)

    def _operation(self, operation: Operation) -> None:
        if isinstance(operation, Product):
            self._product(operation)
        elif isinstance(operation, Elementwise):
            self._elementwise(operation)
        else:
            nodes = sorted({node.op_type for node in operation.model.graph.node})
            raise InputError(f"there is no kernel for its use of {', '.join(nodes)}")

    def _elementwise(self, operation: Elementwise) -> None:
        function, result = operation.function, operation.result
        if not result.size:
            return
        others = [each for each in operation.operands if each is not result]
        constant = [self._is_constant(each) for each in others]
        words = [
            self.memory.view(np.int32)[offsets // _VECTOR_BYTES] if is_constant else offsets
            for offsets, is_constant in zip(map(self._offsets, others), constant, strict=True)
        ]
        if len(others) == len(operation.operands):
            kernel, more = self._kernel(kernels.elementwise, function, *constant), []
        else:
            place = [each is result for each in operation.operands].index(True)
            kernel = self._kernel(kernels.fold, function, place, *constant)
            result, more = result[..., 0], [LONG(result.shape[-1])]
        terms = np.stack(words, -1).reshape(result.size, -1)
        entries = np.column_stack([self._offsets(result).ravel(), terms])
        self._code.call(kernel, [*self._arguments(entries, len(entries)), *more])

    def _is_constant(self, tensor: Addresses) -> bool:
        return all(self._program.buffers[n].values is not None for n in buffers_of(tensor))

    def _product(self, operation: Product) -> None:
        with self._code.if_else(self._alone) as (alone, together):
            with alone:
                self._product_of_one(operation)
            with together:
                self._product_of_many(operation)

    def _product_of_one(self, operation: Product) -> None:
        whole = np.vstack([operation.weights, operation.bias]).view(np.int32)
        widest = VECTOR_LANES * self._widest_tile
        with self._each_row(operation) as (source, result):
            for first in range(0, whole.shape[1], widest):
                columns = min(widest, whole.shape[1] - first)
                tile = np.pad(whole[:, first:][:, :columns], [(0, 0), (0, -columns % VECTOR_LANES)])
                kernel = self._kernel(kernels.product_of_one, tile.shape[1] // VECTOR_LANES)
                into = self._code.add(result, LONG(first * _VECTOR_BYTES))
                more = source, into, LONG(columns)
                self._code.call(kernel, [*self._arguments(tile, len(tile) - 1), *more])

    def _product_of_many(self, operation: Product) -> None:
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
        with self._each_row(operation) as offsets:
            for width, table in tables.items():
                arguments = [*self._arguments(table[1:], int(table[0])), *offsets]
                self._code.call(self._kernel(kernels.product, width), arguments)

    @contextmanager
    def _each_row(self, operation: Product) -> Iterator[list[ir.Value]]:
        """A loop over the rows of a product, with the offsets of its source and its result."""
        starts = self._offsets(np.column_stack([operation.source[:, 0], operation.result[:, 0]]))
        rows = self._table(starts)
        with self._code.repeat(LONG(len(starts))) as each:
            row = self._code.at(rows, self._code.mul(each.index, LONG(2)))
            yield [self._code.word(row, n) for n in range(2)]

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
        self.tables.append(np.pad(words.astype(np.int32).ravel(), (0, -words.size % VECTOR_LANES)))
        self._words += self.tables[-1].size  # so that each table starts a cache line
        return pointer

    def _arguments(self, entries: Array, count: int) -> list[ir.Value]:
        return [self._memory, self._table(entries), LONG(count)]

    def _kernel(self, write: Callable[..., ir.Function], *settings: object) -> ir.Function:
        name = "_".join(map(str, (write.__name__, *settings)))
        return self._module.globals.get(name) or write(self._module, name, *settings)
