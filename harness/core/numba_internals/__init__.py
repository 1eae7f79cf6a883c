"""All that relies on Numba's internals, which is why pyproject.toml caps its version.

Before raising the cap, run tests/core/test_compiled.py and `python -m benchmarks`.
"""

import logging
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

from harness.core.numba_internals import units

logger = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., object])

_config: Any = numba.config  # whose attributes are made as it is imported
CUDA_SIMULATED = bool(_config.ENABLE_CUDASIM)

# NaN and infinity keep their meaning, so divergence can be seen; sums keep their order, so an
# episode's result does not depend on its lane.
_jit = partial(numba.njit, fastmath={"contract", "nsz"}, error_model="numpy")
_INNER = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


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
    users_folder, _config.CACHE_DIR = _config.CACHE_DIR, str(folder)
    try:
        compiled = jit(function)
        compiled._cache = _QuickCache(function)  # type: ignore[no-untyped-call]
    finally:
        _config.CACHE_DIR = users_folder
    return cast(Function, compiled)


def _compiler(name: str) -> Callable[..., object]:
    """A run that finds its kernels in the cache never imports `compilers`, which takes 0.2 s."""
    return lambda *arguments: getattr(import_module(f"{__name__}.compilers"), name)(*arguments)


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
