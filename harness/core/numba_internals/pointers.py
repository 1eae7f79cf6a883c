"""Calling machine code that Numba did not compile, such as a policy's graph."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba.core import types
from numba.core.extending import intrinsic


def _call_address(_: object, address: Any, first: Any, second: Any, third: Any) -> Any:
    """Call the C function `void (int64, int64, int64)` at this address, from compiled code.

    Numba's own function types cost microseconds in each call of a kernel that is given one.
    """

    def write(context: Any, builder: ir.IRBuilder, _: object, arguments: list[ir.Value]) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 3)
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])
        return context.get_dummy_value()

    return types.none(*[types.int64] * 4), write


call_address = cast(Callable[[int, int, int, int], None], intrinsic(_call_address))
