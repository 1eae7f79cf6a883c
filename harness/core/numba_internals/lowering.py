"""Short LLVM IR for `b.field[a, i]` and `for i in range(n)`, which is most of what a stage says.

Numba spends about a hundred instructions on each, for LLVM to remove again. A field's offset and
shape are constants, so a few are enough. The meaning is Numba's, with negative indices too.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, lowering, types
from numba.core.compiler_machinery import register_pass
from numba.core.typed_passes import NativeLowering

_Lower: Any = lowering.Lower  # which has no annotations
_ZERO, _ONE = cgutils.intp_t(0), cgutils.intp_t(1)


class _ShortLower(_Lower):  # type: ignore[misc]
    def pre_lower(self) -> None:
        super().pre_lower()
        # LLVM's time grows much faster than a function's length, and a call costs a stage little.
        if self.flags.no_cpython_wrapper and not self.flags.forceinline:
            self.function.attributes.add("noinline")
        # Told a block's size, LLVM reads both sides of a conditional expression without a mask.
        for kind, argument in zip(self.fndesc.argtypes, self.fnargs, strict=True):
            if isinstance(kind, types.Record):
                argument.attributes.dereferenceable, argument.attributes.align = kind.size, 4

    def lower_expr(self, result: Any, expression: Any) -> ir.Value:
        if expression.op == "getattr" and isinstance(result, types.NestedArray):
            record = self.typeof(expression.value.name)
            if isinstance(record, types.Record):
                return self._field(result, expression.value, record.offset(expression.attr))
        elif expression.op == "call" and result == types.range_state64_type:
            called = getattr(self.typeof(expression.func.name), "typing_key", None)
            if called is range and len(expression.args) == 1:
                stop = self._cast_var(expression.args[0], types.int64)
                return self._struct(result, start=_ZERO, stop=stop, step=_ONE)
        elif expression.op == "getiter" and result == types.range_iter64_type:
            counted = self._count_up(result, self.loadvar(expression.value.name))
            if counted is not None:
                return counted
        return super().lower_expr(result, expression)

    def lower_getitem(self, result: Any, expression: Any, array: Any, index: Any, call: Any) -> Any:
        if (address := self._element(array, index)) is None:
            return super().lower_getitem(result, expression, array, index, call)
        kind = self.typeof(array.name).dtype
        value = self.context.unpack_value(self.builder, kind, address)
        return self.context.cast(self.builder, value, kind, result)

    def lower_setitem(self, array: Any, index: Any, value: Any, call: Any) -> None:
        if (address := self._element(array, index)) is None:
            super().lower_setitem(array, index, value, call)
        else:
            kind = self.typeof(array.name).dtype
            self.context.pack_value(self.builder, kind, self._cast_var(value, kind), address)

    def delvar(self, name: str) -> None:
        if self.context.enable_nrt:  # without it, there is no reference to release
            super().delvar(name)

    def _field(self, field: Any, block: Any, offset: int) -> ir.Value:
        element = self.context.get_data_type(field.dtype)
        data = cgutils.get_record_member(self.builder, self.loadvar(block.name), offset, element)
        sizes = {"nitems": field.nitems, "itemsize": field.strides[-1]}
        return self._struct(field, data=data, shape=field.shape, strides=field.strides, **sizes)

    def _element(self, array: Any, index: Any) -> ir.Value | None:
        """The address of one number in a field; None for any other indexing."""
        field, indexed_by = self.typeof(array.name), self.typeof(index.name)
        is_tuple = isinstance(indexed_by, types.BaseTuple)
        kinds = list(indexed_by) if is_tuple else [indexed_by]
        if not (
            isinstance(field, types.NestedArray)
            and isinstance(field.dtype, types.Number)
            and len(kinds) == field.ndim
            and all(isinstance(kind, types.Integer) for kind in kinds)
        ):
            return None
        builder, indices = self.builder, self.loadvar(index.name)
        places = [_ZERO]
        for axis, (kind, size) in enumerate(zip(kinds, field.shape, strict=True)):
            place = self._member(indices, axis) if is_tuple else indices
            place = self.context.cast(builder, place, kind, types.intp)
            if kind.signed and not (isinstance(place, ir.Constant) and place.constant >= 0):
                from_end = builder.add(place, cgutils.intp_t(size))
                place = builder.select(builder.icmp_signed("<", place, _ZERO), from_end, place)
            places.append(place)
        whole = self.context.get_data_type(field.dtype)
        for size in reversed(field.shape):
            whole = ir.ArrayType(whole, size)
        position = self.context.data_model_manager[field].get_field_position("data")
        data = self._member(self.loadvar(array.name), position)
        return builder.gep(builder.bitcast(data, whole.as_pointer()), places, inbounds=True)

    def _count_up(self, iterator: Any, span: ir.Value) -> ir.Value | None:
        """An iterator over a range that is known to run from 0 in steps of 1."""
        start, stop, step = (self._member(span, position) for position in range(3))
        if (start, step) != (_ZERO, _ONE):
            return None
        following, left = (
            cgutils.alloca_once_value(self.builder, first) for first in (start, stop)
        )
        return self._struct(iterator, iter=following, stop=stop, step=step, count=left)

    def _struct(self, kind: Any, **members: object) -> ir.Value:
        """A value of one of Numba's types. Members that are not given are zero."""
        model = self.context.data_model_manager[kind]
        given = {model.get_field_position(name): value for name, value in members.items()}
        computed = {at: v for at, v in given.items() if isinstance(v, ir.NamedValue)}
        constants = [None if at in computed else given.get(at) for at in range(model.field_count)]
        struct = ir.Constant(model.get_value_type(), constants)
        for position, value in computed.items():
            struct = self.builder.insert_value(struct, value, position)
        return struct

    def _member(self, struct: ir.Value, position: int) -> ir.Value:
        """As `extract_value`, but with no instruction where the member is already at hand."""
        while isinstance(struct, ir.InsertValue):
            if list(struct.indices) == [position]:
                return struct.value
            struct = struct.aggregate
        if isinstance(struct, ir.Constant) and isinstance(struct.constant, list | tuple):
            return struct.constant[position]
        return self.builder.extract_value(struct, position)


@register_pass(mutates_CFG=True, analysis_only=False)
class ShortLowering(NativeLowering):
    _name = "harness_short_lowering"
    lowering_class = _ShortLower
