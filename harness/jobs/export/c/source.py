"""A policy's graph, printed as policy.c and policy.h."""

from dataclasses import dataclass

import numpy as np
import onnx
from jinja2 import Environment, PackageLoader, StrictUndefined

from firmware_bridge.serve.loops import INPUT_LIMIT
from harness.controllers.graph.operations import (
    SPAN,
    Addresses,
    Elementwise,
    Product,
    Program,
    Subgraph,
    buffers_of,
)
from harness.controllers.graph.reader import read_graph
from harness.core.errors import require_extra
from harness.jobs.export.c import kernels
from harness.jobs.export.c.chips import STACK_LIMIT_BYTES
from harness.jobs.export.c.interface import StepFunction

TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_C_TYPES = {"bool": "bool", "float16": "_Float16", "float64": "double"}  # and int8_t and its like


@dataclass(frozen=True)
class CExport:
    files: dict[str, str]  # by name
    interface: StepFunction
    policy_bytes: int  # the size of a policy_t, which begins with the state
    needs_c_library: bool


def write_c(model: onnx.ModelProto, interface: StepFunction) -> CExport:
    inputs = {**interface.inputs, "state": interface.state_size}
    outputs = {interface.output: interface.width, "next_state": interface.state_size}
    program = read_graph(model, inputs, outputs)
    printer = _Printer(program)
    for number, operation in enumerate(program.operations):
        name = f"policy_operation{number}"
        if isinstance(operation, Subgraph):
            printer.subgraph(name, operation)
        elif isinstance(operation, Product):
            printer.product(name, operation)
        elif operation.result.size:
            printer.elementwise(name, operation)
    state_slots = max(interface.state_size, 1)  # C has no empty arrays
    needs_c_library = any(isinstance(each, Subgraph) for each in program.operations)
    values = vars(interface) | {
        "state_slots": state_slots,
        "work_size": printer.work_size,
        "input_limit": INPUT_LIMIT,
        "stack_limit_bytes": STACK_LIMIT_BYTES,
        "needs_c_library": needs_c_library,
        "definitions": [*printer.constants.values(), *printer.functions],
        "calls": [*printer.locals.values(), *printer.calls],
        "result": printer.pointer(program.outputs[interface.output]),
        "next_state": printer.pointer(program.outputs["next_state"]),
    }
    names = ("policy.h", "policy.c")
    files = {name: TEMPLATES.get_template(f"{name}.jinja").render(values) for name in names}
    return CExport(files, interface, 4 * (state_slots + printer.work_size), needs_c_library)


class _Printer:
    """Gathers a function for each operation, and the calls of them."""

    def __init__(self, program: Program) -> None:
        self._buffers = program.buffers
        self._starts, self.work_size = program.lay_out()
        self.constants: dict[int, str] = {}  # declarations, by buffer
        self.locals: dict[int, str] = {}
        self.functions: list[str] = []
        self.calls: list[str] = []

    def pointer(self, tensor: Addresses) -> str:
        """To a contiguous tensor, from inside `policy_step`."""
        if not tensor.size:
            return "policy->work"
        number, place = divmod(int(tensor.flat[0]), SPAN)
        buffer = self._buffers[number]
        if number in self._starts:
            return f"policy->work + {self._starts[number] + place}"
        if buffer.argument:
            base = "policy->state" if buffer.argument == "state" else buffer.argument
        elif buffer.values is not None:
            base = self._constant(number)
        else:  # masks and indices, which cannot share the memory of floats
            base, element = f"local{number}", buffer.dtype.name
            self.locals[number] = f"{_C_TYPES.get(element, element + '_t')} {base}[{buffer.size}];"
        return f"{base} + {place}" if place else base

    def subgraph(self, name: str, operation: Subgraph) -> None:
        require_extra("export", "emx_onnx_cgen")
        from harness.jobs.export.c.subgraphs import subgraph_source

        self.functions.append(subgraph_source(operation.model, name))
        arguments = (f"(void *)({self.pointer(tensor)})" for tensor in operation.tensors)
        self.calls.append(f"{name}({', '.join(arguments)});")

    def product(self, name: str, operation: Product) -> None:
        unread = [] if operation.weights.any() else ["(void)x;"]
        self._define(name, ["float *y", "const float *x"], [*unread, *kernels.product(operation)])
        for result, source in zip(operation.result, operation.source, strict=True):
            self.calls.append(f"{name}({self.pointer(result)}, {self.pointer(source)});")

    def elementwise(self, name: str, operation: Elementwise) -> None:
        passed = [n for n in buffers_of(*operation.tensors) if self._buffers[n].values is None]
        [written] = buffers_of(operation.result)
        parameters = [f"{'const ' * (number != written)}float *b{number}" for number in passed]
        self._define(name, parameters, list(kernels.elementwise(operation, self._element)))
        arguments = (self.pointer(np.array([number * SPAN])) for number in passed)
        self.calls.append(f"{name}({', '.join(arguments)});")

    def _define(self, name: str, parameters: list[str], body: list[str]) -> None:
        head = f"POLICY_OPERATION {name}({', '.join(parameters)}) {{"
        self.functions.append("\n".join([head, *kernels.indented(body), "}"]))

    def _element(self, address: int, stride: int) -> str:
        number, place = divmod(address, SPAN)
        values = self._buffers[number].values
        if values is not None and not stride:
            return kernels.literal(values[place])
        base = f"b{number}" if values is None else self._constant(number)
        steps = {0: "", 1: " + i"}.get(stride, f" + {stride} * i")
        return f"{base}[{place}{steps}]"

    def _constant(self, number: int) -> str:
        name, values = f"policy_constant{number}", self._buffers[number].values
        if number not in self.constants and values is not None:
            lines = kernels.table(f"float {name}", map(kernels.literal, values))
            self.constants[number] = "\n".join(lines)
        return name
