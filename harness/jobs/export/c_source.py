"""A policy as C for a flight controller, and that C compiled here so that it can be flown."""

import ctypes
import platform
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from emx_onnx_cgen.compiler import Compiler, CompilerOptions
from emx_onnx_cgen.errors import CompilerError
from jinja2 import Environment, PackageLoader, StrictUndefined

from firmware_bridge.policy.file import PolicyFile
from firmware_bridge.serve.loops import INPUT_LIMIT
from harness.controllers.compiler import c_compiler
from harness.core.arrays import Floats32
from harness.core.errors import InputError, RigError
from harness.jobs.export.agreement import command_limits

FLAGS = ("-std=c99", "-O3", "-Wall", "-Werror")
# Wider vectors halve the time of the check's flight. They change no sum's order.
NATIVE = ("-march=native",) if platform.machine() == "x86_64" else ()
_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


@dataclass(frozen=True)
class StepFunction:
    """What `policy_step` takes and gives."""

    inputs: dict[str, int]  # widths, without the state
    output: str
    width: int
    state_size: int
    limits: tuple[list[float], list[float]]  # the output is clipped to these
    loop_hz: float
    yaw_reversed: bool
    sha256: str

    @property
    def state_slots(self) -> int:
        """C has no empty arrays, so a policy without a state gets one unused number."""
        return max(self.state_size, 1)


def interface_of(policy: PolicyFile, loop_hz: float, yaw_reversed: bool) -> StepFunction:
    inputs = dict(policy.inputs)
    state_size = inputs.pop("state")
    output, width = next(iter(policy.outputs.items()))
    limits = command_limits(policy)
    return StepFunction(
        inputs, output, width, state_size, limits, float(loop_hz), yaw_reversed, policy.sha256
    )


def c_files(model: onnx.ModelProto, interface: StepFunction) -> dict[str, str]:
    """policy.h and policy.c, by name."""
    options = CompilerOptions(
        model_name="policy_graph", large_temp_threshold_bytes=0, large_weight_threshold=0
    )
    try:
        graph = Compiler(options).compile(_one_anonymous_row(model, interface))
    except CompilerError as error:
        raise InputError(f"this policy cannot be turned into C: {error}") from None
    # Only the interface is visible to the firmware's linker, which has no files to load from.
    graph = re.sub(r"_Bool policy_graph_load\(.*?\n}\n", "", graph, flags=re.DOTALL)
    graph = re.sub(r"^extern const .*\n", "", graph, flags=re.MULTILINE)
    graph = re.sub(r"^(const |void policy_graph)", r"static \1", graph, flags=re.MULTILINE)
    # The library's versions are calls, and would turn a NaN into a plausible number.
    graph = graph.replace("fmaxf(a, b)", "a < b || b != b ? b : a")
    graph = graph.replace("fminf(a, b)", "a > b || b != b ? b : a")
    # Before C23, an array of arrays becomes one of const arrays only by a cast.
    writable = re.compile(rf"\b(tmp\d+_\w+|{interface.output}|next_state)\b")
    calls = re.compile(r"^ +node\d+_\w+\(.*\);$", re.MULTILINE)
    graph = calls.sub(lambda call: writable.sub(r"(void *)\1", call[0]), graph)
    values = vars(interface) | {"state_slots": interface.state_slots, "input_limit": INPUT_LIMIT}
    return {
        name: _TEMPLATES.get_template(f"{name}.jinja").render(values, graph=graph)
        for name in ("policy.h", "policy.c")
    }


def _one_anonymous_row(model: onnx.ModelProto, interface: StepFunction) -> onnx.ModelProto:
    """The graph for a batch of one, with none of its author's text, which would reach the C."""
    inputs, outputs = [*interface.inputs, "state"], [interface.output, "next_state"]
    extractor = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model))
    graph = extractor.extract_model(inputs, outputs).graph
    names = {name: name for name in ["", *inputs, *outputs]}

    def plain(name: str) -> str:
        return names.setdefault(name, f"t{len(names)}")

    for tensor in graph.initializer:
        tensor.name = plain(tensor.name)
    for node in graph.node:
        node.name = ""
        node.input[:], node.output[:] = map(plain, node.input), map(plain, node.output)
        for attribute in node.attribute:
            if attribute.HasField("g") or not re.fullmatch(rb"\w*", attribute.s):
                raise InputError(f"the C export cannot hold the policy's {node.op_type} node")
            if attribute.HasField("t"):
                attribute.t.name = ""
    widths = {**interface.inputs, interface.output: interface.width}

    def row(name: str) -> onnx.ValueInfoProto:
        shape = [1, widths.get(name, interface.state_size)]
        return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    ends = [row(name) for name in inputs], [row(name) for name in outputs]
    return onnx.helper.make_model(
        onnx.helper.make_graph(graph.node, "policy", *ends, graph.initializer),
        opset_imports=[each for each in model.opset_import if each.domain in ("", "ai.onnx")],
        ir_version=model.ir_version,
    )


class CompiledC:
    """The exported files, built by this computer's compiler, as a runtime.

    The library is not cached, since `NATIVE` ties it to this processor.
    """

    def __init__(
        self, files: Mapping[str, str], interface: StepFunction, flags: Sequence[str] = ()
    ) -> None:
        self._interface = interface
        compiler = [*c_compiler(), *flags]
        self.name = " ".join([Path(compiler[0]).name, *compiler[1:], *FLAGS])
        rows = _TEMPLATES.get_template("rows.c.jinja").render(vars(interface))
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for name, text in {**files, "rows.c": rows}.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            shared = ["-shared", "-fPIC", "policy.c", "rows.c", "-o", "policy.so", "-lm"]
            built = subprocess.run(
                [*compiler, *FLAGS, *shared], cwd=folder, capture_output=True, text=True
            )
            if built.returncode:
                raise RigError(f"the exported C does not compile:\n{built.stderr[-2000:]}")
            self._step_rows = ctypes.CDLL(str(Path(folder, "policy.so"))).policy_step_rows

    def run(self, feeds: Mapping[str, Floats32]) -> dict[str, Floats32]:
        interface = self._interface
        rows, width = feeds["state"].shape
        state = np.zeros((rows, interface.state_slots), np.float32)
        state[:, :width] = feeds["state"]
        output = np.empty((rows, interface.width), np.float32)
        inputs = [np.ascontiguousarray(feeds[name], np.float32) for name in interface.inputs]
        self._step_rows(rows, *(array.ctypes for array in [state, *inputs, output]))
        return {interface.output: output, "next_state": state[:, :width]}
