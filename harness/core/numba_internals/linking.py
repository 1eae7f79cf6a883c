"""One pass of LLVM for each kernel.

Numba optimises every function and makes machine code of it, and does both again in each caller.
Here a function that only compiled code can call stays as LLVM IR, until a kernel links it in.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite.binding import Linkage, ModuleRef
from numba.core.codegen import JITCodeLibrary

from harness.core.numba_internals.units import Unit, load_all

_JitLibrary: Any = JITCodeLibrary  # which has no annotations


class _Library(_JitLibrary):  # type: ignore[misc]
    def __init__(self, codegen: object, name: str) -> None:
        super().__init__(codegen, name)
        self.units: list[Unit] = []  # that it calls


class InnerLibrary(_Library):
    """The IR of one function, and the libraries of those that it calls."""

    # Numba asks this to fill in a pointer within the machine code, and there is none.
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class KernelLibrary(_Library):
    """A kernel or a unit, with its own copy of every stage that it calls.

    Numba would call whichever copy the process loaded first. Copies are optimised apart, and so
    round differently: a result would depend on what had been compiled or flown before it.
    """

    def finalize(self) -> None:
        # The list grows as it is read, so that calls at any depth are found.
        for library in self._linking_libraries:
            if isinstance(library, InnerLibrary):
                called = dict.fromkeys(library._linking_libraries)
                self._linking_libraries += (c for c in called if c not in self._linking_libraries)
                self.units += library.units
        self.units[:] = dict.fromkeys(self.units)
        super().finalize()

    def _optimize_final_module(self) -> None:
        module: ModuleRef = self._final_module
        for function in module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        load_all(self.units, meanwhile=super()._optimize_final_module)
