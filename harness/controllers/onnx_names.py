"""A graph with its own names for its tensors, wrapped in one that has the task's."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx.helper import make_node, make_tensor_value_info

from firmware_bridge.policy.model import read_model
from harness.controllers.base import Interface
from harness.core.errors import InputError, suggest
from harness.core.files import cache_folder, write_whole

_INNER = "inner/"  # keeps the graph's own names apart from the task's


def renamed_policy(path: Path, tensors: Mapping[str, str], interface: Interface) -> Path:
    """The wrapped graph, as a file in the cache that any runtime or device can open.

    `tensors` maps the task's names to the graph's. Inputs that share a tensor are joined in order.
    """
    try:
        model = onnx.load_model_from_string(read_model(path))
    except DecodeError:
        raise InputError(f"{path}: not an ONNX model, or one that is cut short") from None
    weights = {tensor.name for tensor in model.graph.initializer}
    takes = {each.name: each for each in model.graph.input if each.name not in weights}
    gives = [each.name for each in model.graph.output]
    widths = {**interface.inputs, **interface.optional_inputs}
    inputs, outputs = [*widths, "state"], [interface.output, "next_state"]
    for ours, theirs in tensors.items():
        if ours not in inputs + outputs:
            raise InputError(f"tensors: unknown name '{ours}'; {suggest(ours, inputs + outputs)}")
        if theirs not in (own := takes if ours in inputs else gives):
            raise InputError(f"tensors.{ours}: {path} has no '{theirs}'; {suggest(theirs, own)}")
    alike = {name: name for name in (*takes, *gives) if name not in (*tensors, *tensors.values())}
    names = {**tensors, **alike}

    widths["state"] = _width(takes[names["state"]]) if "state" in names else 1
    before = []
    for theirs in takes:
        if not (parts := [ours for ours in names if names[ours] == theirs and ours in inputs]):
            raise InputError(f"tensors: say which of {', '.join(inputs)} feeds '{theirs}'")
        given = sum(widths[ours] for ours in parts)
        if (width := _width(takes[theirs])) not in (0, given):
            named = " and ".join(parts)
            raise InputError(f"tensors: '{theirs}' has {width} numbers, but {named} give {given}")
        before.append(make_node("Concat", parts, [_INNER + theirs], axis=1))
    for ours in outputs[: 1 + ("state" in names)]:
        if ours not in names:
            raise InputError(f"tensors: say which of {', '.join(gives)} is '{ours}'")
    results = {ours: _INNER + names[ours] for ours in names if ours not in inputs}
    results.setdefault("next_state", "state")  # a graph without memory passes one number through
    after = [make_node("Identity", [inner], [ours]) for ours, inner in results.items()]

    graph = onnx.compose.add_prefix_graph(model.graph, _INNER)
    nodes = [*before, *graph.node, *after]
    taken = [name for name in inputs if name in (*names, *interface.inputs, "state")]
    real = onnx.TensorProto.FLOAT
    wrapped = onnx.helper.make_graph(
        nodes,
        graph.name,
        [make_tensor_value_info(name, real, ["B", widths[name]]) for name in taken],
        [onnx.helper.make_empty_tensor_value_info(name) for name in results],
        graph.initializer,
    )
    model.graph.CopyFrom(wrapped)
    model.ir_version = max(model.ir_version, 4)  # before which weights had to be inputs too
    content = model.SerializeToString()
    file = cache_folder("onnx") / f"{hashlib.sha256(content).hexdigest()[:32]}.onnx"
    file.parent.mkdir(parents=True, exist_ok=True)
    write_whole(file, content)
    return file


def _width(tensor: onnx.ValueInfoProto) -> int:
    """0 if the graph does not state it."""
    return next((size.dim_value for size in reversed(tensor.type.tensor_type.shape.dim)), 0)
