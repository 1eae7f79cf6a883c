"""A graph in ONNX's own NumPy evaluator, for a device on which ONNX Runtime may not be imported.

Importing ONNX Runtime has aborted on Jetson Orin boards with cores offline. The evaluator is far
too slow to fly, but it checks a policy's tensors and a TensorRT engine's answers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator

from firmware_bridge.policy.file import Tensors


@dataclass(frozen=True)
class _TensorInfo:
    name: str
    shape: list[int | str]
    type: str


def _describe(value: onnx.ValueInfoProto) -> _TensorInfo:
    tensor = value.type.tensor_type
    shape = [d.dim_value if d.HasField("dim_value") else d.dim_param for d in tensor.shape.dim]
    element = onnx.TensorProto.DataType.Name(tensor.elem_type).lower()
    return _TensorInfo(value.name, shape, f"tensor({element})")


class ReferenceSession:
    """The calls of ONNX Runtime's `InferenceSession` that a `PolicyFile` makes."""

    def __init__(self, model: bytes) -> None:
        parsed = onnx.load_from_string(model)
        self.custom_metadata_map = {entry.key: entry.value for entry in parsed.metadata_props}
        self._graph, self._evaluator = parsed.graph, ReferenceEvaluator(parsed)

    def get_modelmeta(self) -> "ReferenceSession":
        return self

    def get_inputs(self) -> list[_TensorInfo]:
        weights = {tensor.name for tensor in self._graph.initializer}
        return [_describe(value) for value in self._graph.input if value.name not in weights]

    def get_outputs(self) -> list[_TensorInfo]:
        return [_describe(value) for value in self._graph.output]

    def run(self, names: Sequence[str] | None, feeds: Tensors) -> list[NDArray[np.float32]]:
        with np.errstate(all="ignore"):
            return cast(list[NDArray[np.float32]], self._evaluator.run(names, feeds))
