"""Machine code on disk, in a file that is named after everything that it was made from.

Numba's own cache numbers its files through an index, so two processes that share it can each store
their code under the other's name. And where its folder is read-only it silently takes another.
"""

import hashlib
import logging
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core import serialize, types
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime.nrt import rtsys

from harness.core.files import write_whole

logger = logging.getLogger(__name__)

ArgumentTypes = Sequence[types.Type]


class KernelCache(NullCache):
    """A file that cannot be read or written costs only the time to compile."""

    def __init__(self, function: FunctionType, folder: Path) -> None:
        self._function, self._folder = function, folder
        self._name = f"{function.__module__}.{function.__name__}"
        self._source = hashlib.sha256(Path(function.__code__.co_filename).read_bytes()).hexdigest()

    def file(self, signature: ArgumentTypes, context: Any) -> Path:
        compiler = numba.__version__, sys.implementation.cache_tag, context.codegen().magic_tuple()
        made_from = self._name, self._source, [kind.name for kind in signature], compiler
        digest = hashlib.sha256(repr(made_from).encode()).hexdigest()[:16]
        return self._folder / f"{self._function.__name__}-{digest}.nbc"

    def load_overload(self, sig: ArgumentTypes, target_context: Any) -> object:
        # Numba would refresh the context, and so spend 0.2 s on imports that only compiling needs.
        rtsys.initialize(target_context)
        try:
            parts = pickle.loads(self.file(sig, target_context).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            _announce_compiling()
            logger.info("Compiling %s into %s", self._name, self._folder)
            return None
        logger.info("Loaded %s from the cache", self._name)
        return CompileResult._rebuild(target_context, *parts)

    def save_overload(self, sig: ArgumentTypes, cres: Any) -> None:
        if not cres.library.has_dynamic_globals:  # addresses that hold only in this process
            with suppress(OSError):
                self._folder.mkdir(parents=True, exist_ok=True)
                write_whole(self.file(sig, cres.target_context), serialize.dumps(cres._reduce()))


@cache
def _announce_compiling() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        logger.warning("Compiling for this machine. Later runs skip this.")
