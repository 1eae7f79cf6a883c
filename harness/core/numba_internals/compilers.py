"""Numba's compiler, with our lowering and linking in place of its own."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from numba.core import compiler, typed_passes, types, untyped_passes

from harness.core.numba_internals.linking import InnerLibrary, KernelLibrary
from harness.core.numba_internals.lowering import ShortLowering
from harness.core.numba_internals.signatures import remembering_signatures

_Compiler: Any = compiler.Compiler  # which has no annotations

# Numba writes out its arguments' types before each pass. A block has hundreds of fields, and its
# name, which is made once, says as much.
types.Record.__repr__ = types.Record.__str__  # type: ignore[method-assign]


@contextmanager
def _not_collecting() -> Iterator[None]:
    """Compiling makes millions of objects, and searching them for cycles takes a tenth of it."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            if not gc.get_freeze_count():  # else this would thaw what the caller has frozen
                gc.freeze()
                gc.unfreeze()  # into the oldest generation, which is seldom searched
            gc.enable()


class KernelCompiler(_Compiler):  # type: ignore[misc]
    library: type = KernelLibrary
    skipped: tuple[type, ...] = ()

    def compile_extra(self, function: FunctionType) -> object:
        library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        self.state.library, self.state.reload_init = library, library.units
        with _not_collecting(), remembering_signatures(self.state.typingctx):
            return super().compile_extra(function)

    def define_pipelines(self) -> object:
        pipeline: Any = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (ShortLowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
            if step not in self.skipped
        ]
        pipeline.finalize()
        return [pipeline]


class UnitCompiler(KernelCompiler):
    # These serve closures, `with`, and expressions over whole arrays, which a stage cannot have.
    skipped = (
        untyped_passes.WithLifting,
        untyped_passes.InlineClosureLikes,
        untyped_passes.MakeFunctionToJitFunction,
        untyped_passes.InlineInlinables,
        untyped_passes.FindLiterallyCalls,
        untyped_passes.LiteralUnroll,
        untyped_passes.LiteralPropagationSubPipelinePass,
        typed_passes.InlineOverloads,
        typed_passes.NopythonRewrites,
        typed_passes.AnnotateTypes,
    )


class InnerCompiler(UnitCompiler):
    library = InnerLibrary
