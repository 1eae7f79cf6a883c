"""From LLVM IR to a function that this processor can call, by Numba's llvmlite."""

import ctypes
from dataclasses import dataclass
from functools import cache

import llvmlite
import numpy as np
from llvmlite import binding

from harness.core.arrays import Array, Floats32, aligned_zeros

VECTOR_LANES = 16  # aircraft that are worked out together; LLVM splits this over narrower registers
ENTRY = "step"


@dataclass(frozen=True)
class MachineCode:
    """A graph as `void step(int64 *context, int64 first_row, int64 rows)`.

    The context is the addresses of: the memory [groups, vectors, lanes], which starts with the
    state; `tables`; an int32 for each lane, -1 if its state is to advance and else 0; each input
    [rows, width]; and each output. `first_row` must be the first of a group.
    """

    object_file: Array  # bytes
    tables: Array
    memory: Floats32  # what every lane of each vector starts as


@dataclass(frozen=True)
class Processor:
    triple: str
    name: str
    features: str
    llvmlite: str = llvmlite.__version__

    @property
    def widest_tile(self) -> int:
        """How many vectors of sums fit in its registers, beside an input and a weight."""
        return 16 if "+avx512f" in self.features.split(",") else 6

    def target(self) -> binding.TargetMachine:
        relocation = "static" if self.triple.startswith("x86") else "default"  # as Numba has it
        return binding.Target.from_triple(self.triple).create_target_machine(
            self.name, self.features, opt=2, reloc=relocation, jit=True
        )

    def object_file(self, assembly: str) -> bytes:
        # Numba may be using the global context in another thread.
        with binding.create_context() as context, binding.parse_assembly(assembly, context) as code:
            target = self.target()
            code.triple, code.data_layout = self.triple, str(target.target_data)
            code.verify()
            return bytes(target.emit_object(code))


@cache
def this_processor() -> Processor:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    features = binding.get_host_cpu_features().flatten()
    return Processor(binding.get_process_triple(), binding.get_host_cpu_name(), features)


class LinkedCode:
    """Machine code in this process. `address` is valid for as long as this object lives."""

    def __init__(self, code: MachineCode) -> None:
        self.tables, self.memory = aligned_zeros(code.tables.shape, np.int32), code.memory
        self.tables[:] = code.tables
        # In the global context: the garbage collector may free any other before the engine.
        empty = binding.parse_assembly("")
        self._engine = binding.create_mcjit_compiler(empty, this_processor().target())
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code.object_file.tobytes()))
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address(ENTRY)
        self.call = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(self.address)
