"""The loops that a compiled graph is made of, as LLVM IR.

A kernel takes `memory`, which has a vector for each number of the graph, and a `table` of 32-bit
words, which holds weights and byte offsets into `memory`. One kernel thus serves every operation of
its kind, and the time to compile hardly grows with the graph.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from llvmlite import ir

from harness.controllers.graph.maths import FLOAT, FLOATS, FUNCTIONS, INT, INTS, Vector

LONG, BYTES, WORDS = ir.IntType(64), ir.IntType(8).as_pointer(), INT.as_pointer()


@dataclass
class LoopVariables:
    index: ir.Value
    carried: list[ir.Value]  # assign to these what the next pass, or the code after it, is to see


class Code(ir.IRBuilder):  # type: ignore[misc]
    """Writes the body of a new function."""

    def __init__(self, module: ir.Module, name: str, result: ir.Type, *arguments: ir.Type) -> None:
        function = ir.Function(module, ir.FunctionType(result, arguments), name)
        function.attributes.add("nounwind")
        super().__init__(function.append_basic_block())

    @contextmanager
    def repeat(self, count: ir.Value, *first: ir.Value) -> Iterator[LoopVariables]:
        """A loop that runs at least once, and whose carried values start as `first`."""
        before, body, after = self.block, self.append_basic_block(), self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        starts = [LONG(0), *first]
        phis = [self.phi(start.type) for start in starts]
        variables = LoopVariables(phis[0], phis[1:])
        yield variables
        following = self.add(variables.index, LONG(1))
        for phi, start, value in zip(phis, starts, [following, *variables.carried], strict=True):
            phi.add_incoming(start, before)
            phi.add_incoming(value, self.block)
        self.cbranch(self.icmp_signed("<", following, count), body, after)
        self.position_at_end(after)

    def at(self, pointer: ir.Value, index: ir.Value | int) -> ir.Value:
        return self.gep(pointer, [LONG(index) if isinstance(index, int) else index])

    def word(self, table: ir.Value, index: ir.Value | int) -> ir.Value:
        return self.zext(self.load(self.at(table, index)), LONG)

    def slot(self, memory: ir.Value, table: ir.Value, index: ir.Value | int) -> ir.Value:
        """A pointer to the vector whose offset is this word of the table."""
        return self.bitcast(self.at(memory, self.word(table, index)), FLOATS.as_pointer())

    def read(self, pointer: ir.Value) -> Vector:
        return Vector(self, self.load(pointer))

    def weight(self, table: ir.Value, index: int) -> Vector:
        """This word of the table, as a float in every lane."""
        number = self.load(self.bitcast(self.at(table, index), FLOAT.as_pointer()))
        one = self.insert_element(FLOATS(ir.Undefined), number, INT(0))
        return Vector(self, self.shuffle_vector(one, FLOATS(ir.Undefined), INTS([0] * INTS.count)))

    def operands(self, memory: ir.Value, table: ir.Value, constant: Sequence[bool]) -> list[Vector]:
        return [
            self.weight(table, n) if is_constant else self.read(self.slot(memory, table, n))
            for n, is_constant in enumerate(constant)
        ]


def _kernel(module: ir.Module, name: str, result: ir.Type, *more: ir.Type) -> Code:
    """Its arguments are the memory, the table and the number of the table's entries."""
    code = Code(module, name, result, BYTES, WORDS, LONG, *more)
    code.function.linkage = "internal"
    return code


def elementwise(module: ir.Module, name: str, function: str, *constant: bool) -> ir.Function:
    """An entry is a result's offset, then each operand's, or its value if it is `constant`."""
    code = _kernel(module, name, ir.VoidType())
    memory, table, count = code.function.args
    with code.repeat(count, table) as each:
        [entry] = each.carried
        given = code.operands(memory, code.at(entry, 1), constant)
        code.store(FUNCTIONS[function](*given).value, code.slot(memory, entry, 0))
        each.carried[0] = code.at(entry, 1 + len(constant))
    code.ret_void()
    return code.function


def fold(module: ir.Module, name: str, function: str, place: int, *constant: bool) -> ir.Function:
    """Running results, which stay in registers, and are the function's operand at `place`.

    An entry is a result's offset, then the other operands of each of its terms, as above. One more
    argument is the number of terms.
    """
    code = _kernel(module, name, ir.VoidType(), LONG)
    memory, table, count, terms = code.function.args
    with code.repeat(count, table) as each:
        [entry] = each.carried
        result = code.slot(memory, entry, 0)
        with code.repeat(terms, code.at(entry, 1), code.load(result)) as term:
            words, running = term.carried
            given = code.operands(memory, words, constant)
            given.insert(place, Vector(code, running))
            term.carried[:] = code.at(words, len(constant)), FUNCTIONS[function](*given).value
        each.carried[0], running = term.carried
        code.store(running, result)
    code.ret_void()
    return code.function


def any_not_finite(module: ir.Module, name: str) -> ir.Function:
    """An entry is an offset."""
    code = _kernel(module, name, ir.IntType(1))
    memory, table, count = code.function.args
    with code.repeat(count, INTS(0)) as each:
        x = code.read(code.slot(memory, table, each.index))
        # The difference is zero or NaN, and the bits of a NaN survive an `or`.
        each.carried[0] = code.or_(each.carried[0], code.bitcast((x - x).value, INTS))
    code.ret(Vector(code, code.bitcast(each.carried[0], FLOATS)).is_nan().any())
    return code.function


def product(module: ir.Module, name: str, width: int) -> ir.Function:
    """Tiles of `width` columns of a matrix product, whose sums stay in registers.

    An entry is a tile: its number of inputs; each input's offset and weights; then each column's
    offset and bias. Those offsets count from two more arguments, the source and the result.
    """
    code = _kernel(module, name, ir.VoidType(), LONG, LONG)
    memory, table, count, *offsets = code.function.args
    source, result = (code.at(memory, offset) for offset in offsets)
    with code.repeat(count, table) as tile:
        [entry] = tile.carried
        with code.repeat(code.word(entry, 0), code.at(entry, 1), *[FLOATS(0.0)] * width) as each:
            row, *sums = each.carried
            x = code.read(code.slot(source, row, 0))
            each.carried[0] = code.at(row, 1 + width)
            for n, total in enumerate(sums, 1):
                each.carried[n] = x.times_plus(code.weight(row, n), Vector(code, total)).value
        ends, *sums = each.carried
        for n, total in enumerate(sums):
            # The bias is added last, as ONNX Runtime adds it, so that the two round alike.
            biased = Vector(code, total) + code.weight(ends, 2 * n + 1)
            code.store(biased.value, code.slot(result, ends, 2 * n))
        tile.carried[0] = code.at(ends, 2 * width)
    code.ret_void()
    return code.function


def product_of_one(module: ir.Module, name: str, vectors: int) -> ir.Function:
    """The same bits for a lone aircraft, with a column in each lane where the others would be.

    The table is each input's weights and then the biases, for as many columns as fill `vectors`.
    The count is of inputs. Three more arguments are the source, the result and its columns.
    """
    code = _kernel(module, name, ir.VoidType(), LONG, LONG, LONG)
    memory, table, count, *offsets, columns = code.function.args
    source, result = (code.bitcast(code.at(memory, at), FLOATS.as_pointer()) for at in offsets)
    totals, weights = code.alloca(FLOATS, vectors), code.bitcast(table, FLOATS.as_pointer())

    def stored(row: ir.Value, n: int) -> Vector:
        return Vector(code, code.load(code.at(row, n), align=4))

    with code.repeat(count, weights, *[FLOATS(0.0)] * vectors) as each:
        row, *sums = each.carried
        x = code.weight(code.at(source, each.index), 0)
        each.carried[0] = code.at(row, vectors)
        for n, total in enumerate(sums):
            each.carried[1 + n] = x.times_plus(stored(row, n), Vector(code, total)).value
    biases, *sums = each.carried
    for n, total in enumerate(sums):
        code.store((Vector(code, total) + stored(biases, n)).value, code.at(totals, n))
    with code.repeat(columns) as column:
        total = code.weight(code.at(code.bitcast(totals, WORDS), column.index), 0)
        code.store(total.value, code.at(result, column.index))
    code.ret_void()
    return code.function
