"""RAPTOR (Eschmann, Albani and Loianno, 2025), the position policy of `foundation-policy`.

Its weights stay in that package. They are read from there into an ONNX graph in the cache, with the
conventions of its authors' PX4 module around them, and that graph flies like any other policy.
"""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from foundation_policy import Raptor
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from harness.core.files import cache_folder, write_whole
from harness.core.position_inputs import INPUTS
from harness.core.quaternions import rotation_terms

LOOP_HZ = 100
_MOST_ERROR_M, _MOST_ERROR_MPS = 0.5, 1.0  # on each axis
_ITS_MOTOR = [1, 0, 2, 3]  # for each of ours; its own are front right, rear right, rear left, …


class _Graph:
    """Each call adds a node, and gives the name of its result. Numbers become constants."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, operator: str, *inputs: ArrayLike, name: str = "", **options: int) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        name = name or f"value_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **options))  # type: ignore[arg-type]
        return name

    def _constant(self, values: ArrayLike) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(values, np.float32), name))
        return name

    def error(self, value: str, target: str, most: float) -> str:
        return self("Clip", self("Sub", value, target), -most, most)


def _model() -> onnx.ModelProto:
    """Its state is the hidden one, less its first value, and then the last action."""
    first, gru, last = Raptor().layers
    hidden, node = gru.hidden_dim, _Graph()
    pick = np.eye(hidden + 4)
    memory = node("Add", node("MatMul", "state", pick[:, :hidden]), gru.initial_hidden_state)
    rows, columns = np.eye(4).repeat(4, 1), np.tile(np.eye(4), 4)
    products = node("Mul", node("MatMul", "attitude", rows), node("MatMul", "attitude", columns))
    observation = node(
        "Concat",
        node.error("position_m", "target_m", _MOST_ERROR_M),
        node("MatMul", products, rotation_terms()),
        node.error("velocity_mps", "target_mps", _MOST_ERROR_MPS),
        node("Mul", "gyro_dps", np.pi / 180),
        node("MatMul", "state", pick[:, hidden:]),
        axis=1,
    )
    features = node("Relu", node("Gemm", observation, first.weights.T, first.biases))
    gates = [slice(at, at + hidden) for at in range(0, 3 * hidden, hidden)]  # reset, update, new
    given = [node("Gemm", features, gru.weights_input[g].T, gru.biases_input[g]) for g in gates]
    kept = [node("Gemm", memory, gru.weights_hidden[g].T, gru.biases_hidden[g]) for g in gates]
    reset, update = (node("Sigmoid", node("Add", given[g], kept[g])) for g in range(2))
    new = node("Tanh", node("Add", given[2], node("Mul", reset, kept[2])))
    memory = node("Add", new, node("Mul", update, node("Sub", memory, new)))
    action = node("Clip", node("Gemm", memory, last.weights.T, last.biases), -1, 1)
    node("Gemm", action, np.eye(4)[:, _ITS_MOTOR] / 2, [0.5] * 4, name="motors")
    node("Concat", node("Sub", memory, gru.initial_hidden_state), action, axis=1, name="next_state")

    def tensors(widths: dict[str, int]) -> list[onnx.ValueInfoProto]:
        real = onnx.TensorProto.FLOAT
        return [helper.make_tensor_value_info(n, real, ["B", width]) for n, width in widths.items()]

    inputs = tensors({**INPUTS, "state": hidden + 4})
    outputs = tensors({"motors": 4, "next_state": hidden + 4})
    graph = helper.make_graph(node.nodes, "raptor", inputs, outputs, node.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {"task": "position_tracking", "loop_hz": str(LOOP_HZ)})
    return model


@cache
def _content() -> bytes:
    return _model().SerializeToString()


def raptor_folder() -> Path:
    """A policy folder in the cache."""
    folder = cache_folder("onnx") / hashlib.sha256(_content()).hexdigest()[:32] / "raptor"
    if not (folder / "policy.onnx").is_file():
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(folder / "policy.onnx", _content())
    return folder
