"""From a torch module to a policy folder, and from a folder's weights back to a module."""

import io
import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import onnx
import torch
import yaml
from pydantic import JsonValue
from safetensors.torch import save
from torch import nn

from firmware_bridge.policy.envelope import TRAINED_FOR, Envelope
from harness.core.errors import InputError
from harness.core.files import write_whole
from harness.core.shipped import locate
from harness.learn.checkpoint import FORMAT, read_tensors, require_finite
from harness.scenario.training import Recipe

OPSET = 17


@dataclass
class TrainingResult:
    """What a trainer returns."""

    graph: onnx.ModelProto  # from `to_onnx`
    weights: Mapping[str, torch.Tensor]  # all that further training needs
    recipe: Recipe | None
    facts: dict[str, JsonValue] = field(default_factory=dict)  # for policy.yaml and the report

    def trained_for(self, aircraft: Envelope) -> "TrainingResult":
        """State these aircraft in its graph and in policy.yaml."""
        stated = json.dumps(aircraft)
        self.graph.metadata_props.add(key=TRAINED_FOR, value=stated)
        self.facts[TRAINED_FOR] = json.loads(stated)
        return self


def to_onnx(
    module: nn.Module,
    inputs: Mapping[str, int | tuple[int, ...]],
    outputs: Sequence[str],
    *,
    task: str,
    loop_hz: float,
) -> onnx.ModelProto:
    """Trace `module(*inputs)`, given each input's shape without the batch, for any batch size."""
    shapes = [(shape,) if isinstance(shape, int) else shape for shape in inputs.values()]
    example = tuple(torch.zeros(2, *shape) for shape in shapes)
    buffer = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings():
        # The newer exporter starts at opset 18, which the Jetson's TensorRT does not fully read.
        warnings.simplefilter("ignore", DeprecationWarning)
        results = module(*example)
        torch.onnx.export(
            module,
            example,
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: {0: "batch"} for name in [*inputs, *outputs]},
            opset_version=OPSET,
            dynamo=False,
        )
    graph = onnx.load_model_from_string(buffer.getvalue())
    # Tracing leaves some widths symbolic, and readers size `state` from them.
    for output, result in zip(graph.graph.output, results, strict=True):
        dimensions = output.type.tensor_type.shape.dim[1:]
        for dimension, size in zip(dimensions, result.shape[1:], strict=True):
            dimension.dim_value = size
    onnx.helper.set_model_props(graph, {"task": task, "loop_hz": repr(float(loop_hz))})
    onnx.checker.check_model(graph)
    return graph


def write_policy(folder: Path, trained: TrainingResult, **description: JsonValue) -> None:
    """Write the three files of a policy; `description` is added to policy.yaml.

    policy.onnx is last, so a folder that has it is whole.
    """
    require_finite(trained.weights, "policy")
    properties = {entry.key: entry.value for entry in trained.graph.metadata_props}
    card: dict[str, JsonValue] = {
        "format": FORMAT,
        "task": properties["task"],
        "loop_hz": float(properties["loop_hz"]),
    }
    if trained.recipe is not None:
        card["seed"] = trained.recipe.seed
        card["recipe"] = trained.recipe.model_dump(mode="json", exclude_none=True)
    card |= trained.facts | description
    weights = {name: value.detach().contiguous().clone() for name, value in trained.weights.items()}
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(folder / "weights.safetensors", save(weights, {"format": str(FORMAT)}))
    write_whole(folder / "policy.yaml", yaml.safe_dump(card, sort_keys=False, allow_unicode=True))
    write_whole(folder / "policy.onnx", trained.graph.SerializeToString())


def weights_file(reference: str | Path) -> Path:
    """The weights of a shipped policy or a policy folder."""
    place = locate("policy", reference)
    path = (place if place.is_dir() else place.parent) / "weights.safetensors"
    if not path.is_file():
        raise InputError(f"{place} has no weights.safetensors, so it cannot be trained further")
    return path


def load_weights(module: nn.Module, reference: str | Path) -> None:
    """Start `module` from a policy that the same trainer made."""
    path = weights_file(reference)
    try:
        module.load_state_dict(read_tensors(path)[0])
    except RuntimeError:
        raise InputError(f"{path}: these are the weights of another kind of policy") from None
