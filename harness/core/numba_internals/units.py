"""Stages that are compiled and cached on their own, and that kernels call by name.

Every kernel shares the one copy, so it is compiled once, and gives the same bits to all. A kernel
that needs several has them compiled side by side, as Numba holds a lock on the whole process.
"""

import hashlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any

from llvmlite import binding
from numba.core import cgutils, types
from numba.extending import intrinsic

from harness.core.threads import thread_count

_WORKER = (
    "import gc, os, sys; gc.disable(); sys.path[:] = sys.argv[2:]; "
    f"from {__name__} import compile_unclaimed; compile_unclaimed(sys.argv[1]); "
    "os._exit(0)"  # an orderly exit would first free all that compiling made
)


@dataclass(frozen=True)
class Unit:
    """One such stage, for one list of argument types. Numba calls it before loading a kernel."""

    module: str
    name: str
    argument_types: tuple[types.Type, ...]

    @property
    def symbol(self) -> str:
        names = " ".join(kind.name for kind in self.argument_types)
        return f"{self.module}.{self.name}_{hashlib.sha256(names.encode()).hexdigest()[:12]}"

    def is_cached(self) -> bool:
        dispatcher = _dispatcher(self)
        return os.access(dispatcher._cache.file(self.argument_types, dispatcher.targetctx), os.R_OK)

    def __call__(self) -> None:
        _dispatcher(self).compile(self.argument_types)
        compiled = _dispatcher(self).overloads[self.argument_types]
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        binding.add_symbol(self.symbol, address)


def declare(function: FunctionType, compiler: Callable[[FunctionType], object]) -> object:
    """What compiled code calls in place of `function`, which must return nothing."""

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> object:
        unit = Unit(function.__module__, function.__name__, tuple(signature.args[0]))
        context.active_code_library.units.append(unit)
        convention, takes = context.call_conv, (types.none, unit.argument_types)
        callee = cgutils.get_or_insert_function(
            builder.module, convention.get_function_type(*takes), unit.symbol
        )
        values = cgutils.unpack_tuple(builder, arguments[0])
        status, _ = convention.call_function(builder, callee, *takes, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    def typed(context: object, *arguments: types.Type) -> object:
        return types.none(types.StarArgTuple.from_types(arguments)), call

    declared: Any = intrinsic(typed)
    declared.py_func, declared.compiler = function, compiler
    return declared


@cache
def _dispatcher(unit: Unit) -> Any:
    declared = getattr(import_module(unit.module), unit.name)
    source = declared.py_func
    # Numba numbers types anew in each process, so its own names for two copies could be the same.
    copy = FunctionType(source.__code__, source.__globals__, source.__name__)
    copy.__qualname__ = unit.symbol.rpartition(".")[2]
    return declared.compiler(copy)


def load_all(units: Sequence[Unit], meanwhile: Callable[[], None]) -> None:
    """Make these callable. What a worker leaves undone, for any reason, is compiled here.

    `meanwhile` is other work for this process, which it does once no unit is left to begin.
    """
    missing = [unit for unit in units if not unit.is_cached()]
    with ExitStack() as running:
        started = []
        if workers := max(min(thread_count(), len(missing)) - 1, 0):
            folder = running.enter_context(tempfile.TemporaryDirectory())
            (Path(folder) / "units").write_bytes(pickle.dumps(missing))
            started = [_start_worker(folder, running) for _ in range(workers)]
            compile_unclaimed(folder)
        meanwhile()
        for worker in started:
            worker.wait()
    for unit in units:
        unit()


def compile_unclaimed(folder: str) -> None:
    """Go down the list in `folder`, and compile each unit that no other process has begun."""
    for number, unit in enumerate(pickle.loads((Path(folder) / "units").read_bytes())):
        with suppress(FileExistsError):
            (Path(folder) / str(number)).mkdir()
            unit()


def _start_worker(folder: str, running: ExitStack) -> "subprocess.Popen[bytes]":
    command, nothing = [sys.executable, "-c", _WORKER, folder, *sys.path], subprocess.DEVNULL
    worker = subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing)
    running.enter_context(worker)
    running.callback(worker.kill)
    return worker
