"""All that relies on Numba's internals, which is why pyproject.toml caps its version.

Before raising the cap, run `pytest tests/core` and `python -m benchmarks`.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba

from harness.core.numba_internals import units
from harness.core.numba_internals.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., object])

_config: Any = numba.config  # whose attributes are made as it is imported
CUDA_SIMULATED = bool(_config.ENABLE_CUDASIM)

# NaN and infinity keep their meaning, so divergence can be seen; sums keep their order, so an
# episode's result does not depend on its lane.
_jit = partial(numba.njit, fastmath={"contract", "nsz"}, error_model="numpy", no_cfunc_wrapper=True)
_INNER = {"_nrt": False, "no_cpython_wrapper": True}


def compile_inner(function: Function, *, inline: bool) -> Function:
    """Compile a function that allocates nothing, and that only compiled code can call."""
    # Numba's own `inline="always"` keeps the caller's loop from vectorising.
    jit = _jit(forceinline=inline, pipeline_class=_compiler("InnerCompiler"), **_INNER)
    return cast(Function, jit(function))


def compile_unit(function: Function, folder: Callable[[], Path]) -> Function:
    """The same for a function that returns nothing, but with machine code of its own."""
    jit = _jit(pipeline_class=_compiler("UnitCompiler"), **_INNER)
    declared = units.declare(cast(FunctionType, function), lambda f: _cached(jit, f, folder()))
    return cast(Function, declared)


def compile_cached(function: Function, folder: Path) -> Function:
    """Compile a function that releases the GIL, and keep its machine code in `folder`."""
    return _cached(_jit(nogil=True, pipeline_class=_compiler("KernelCompiler")), function, folder)


def python_source(value: object) -> FunctionType | None:
    """The Python function behind a compiled one; None for any other value."""
    return getattr(value, "py_func", None)


def _cached(jit: Callable[[Function], Any], function: Function, folder: Path) -> Function:
    compiled = jit(function)
    compiled._cache = KernelCache(cast(FunctionType, function), folder)
    return cast(Function, compiled)


def _compiler(name: str) -> Callable[..., object]:
    def make(*arguments: object) -> object:
        # Imported late, as it takes 0.2 s that a run with cached kernels need not spend.
        from harness.core.numba_internals import compilers

        return getattr(compilers, name)(*arguments)

    return make
