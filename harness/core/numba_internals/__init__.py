"""All that relies on Numba's internals, which is why pyproject.toml caps its version.

Before raising the cap, run tests/core/test_compiled.py and `python -m benchmarks`.
"""

import logging
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime.nrt import rtsys

logger = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., object])

_config: Any = numba.config  # whose attributes are made as it is imported
CUDA_SIMULATED = bool(_config.ENABLE_CUDASIM)

# NaN and infinity keep their meaning, so divergence can be seen; sums keep their order, so an
# episode's result does not depend on its lane.
_jit = partial(numba.njit, fastmath={"contract", "nsz"}, error_model="numpy")


def compile_inner(function: Function, *, inline: bool) -> Function:
    """Compile a function that allocates nothing, and that only compiled code can call."""
    unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    # Numba's own `inline="always"` keeps the caller's loop from vectorising.
    jit = _jit(forceinline=inline, _nrt=False, pipeline_class=_inner_compiler, **unwrapped)
    return cast(Function, jit(function))


def compile_cached(function: Function, folder: Path) -> Function:
    """Compile a function that releases the GIL, and keep its machine code in `folder`."""
    users_folder, _config.CACHE_DIR = _config.CACHE_DIR, str(folder)
    try:
        compiled = _jit(nogil=True, pipeline_class=_kernel_compiler)(function)
        compiled._cache = _QuickCache(function)  # type: ignore[attr-defined, no-untyped-call]
    finally:
        _config.CACHE_DIR = users_folder
    return cast(Function, compiled)


def python_source(value: object) -> FunctionType | None:
    """The Python function behind a compiled one; None for any other value."""
    return value.py_func if isinstance(value, Dispatcher) else None


# A run that finds its kernels in the cache never imports the compilers, which would take 0.2 s.
def _inner_compiler(*arguments: object) -> object:
    from harness.core.numba_internals.compilers import InnerCompiler

    return InnerCompiler(*arguments)


def _kernel_compiler(*arguments: object) -> object:
    from harness.core.numba_internals.compilers import KernelCompiler

    return KernelCompiler(*arguments)


class _QuickCache(FunctionCache):
    """Numba's cache, without first importing all that compiling would need, which takes 0.2 s."""

    def load_overload(self, sig: object, target_context: BaseContext) -> object:
        rtsys.initialize(target_context)
        found: object = self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        name = f"{self._py_func.__module__}.{self._py_func.__name__}"
        if found is None:
            _announce_compiling()
            logger.info("Compiling %s into %s", name, self.cache_path)
        else:
            logger.info("Loaded %s from the cache", name)
        return found


@cache
def _announce_compiling() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        logger.warning("Compiling for this machine. Later runs skip this.")
