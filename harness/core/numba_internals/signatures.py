"""Typing an operator or a library function once for each list of number types.

Numba tries every candidate again at each `a * b`, in each round of its inference.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from numba.core import types


@cache
def _signature(context: Any, function: types.Type, arguments: tuple[types.Type, ...]) -> object:
    return type(context).resolve_function_type(context, function, arguments, {})


@contextmanager
def remembering_signatures(context: Any) -> Iterator[None]:
    """Only while our own code compiles, since a user's may add candidates as it goes."""
    before = context.resolve_function_type

    def resolve(function: Any, arguments: Any, keywords: Any) -> object:
        if not keywords and all(isinstance(a, types.Number | types.Boolean) for a in arguments):
            return _signature(context, function, tuple(arguments))
        return type(context).resolve_function_type(context, function, arguments, keywords)

    context.resolve_function_type = resolve
    try:
        yield
    finally:
        context.resolve_function_type = before
