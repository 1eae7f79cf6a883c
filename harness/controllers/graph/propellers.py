"""A policy's graph for the other propeller direction."""

import onnx
from onnx import helper, numpy_helper

from firmware_bridge.policy.file import NEGATE_YAW, RATE_INPUTS


def reverse_yaw(model: onnx.ModelProto, yaw_reversed: bool) -> None:
    """Negate the yaw inputs inside the graph, and state the direction that it is now for."""
    graph = model.graph
    taken = {tensor.name for tensor in graph.initializer}
    sign = "yaw_sign"
    while sign in taken:  # it was reversed before
        sign += "_"
    signed = {name: f"{sign}/{name}" for name in RATE_INPUTS}
    _read_instead(graph, signed)
    graph.initializer.append(numpy_helper.from_array(NEGATE_YAW, sign))
    for name, new in signed.items():
        graph.node.insert(0, helper.make_node("Mul", [name, sign], [new]))
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    helper.set_model_props(model, metadata | {"yaw_reversed": str(yaw_reversed).lower()})


def _read_instead(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        for attribute in node.attribute:
            if attribute.HasField("g"):  # a branch or a loop, which may read the inputs too
                _read_instead(attribute.g, names)
