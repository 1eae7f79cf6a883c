"""Nested state in one safetensors file: tensors as tensors, the rest as JSON. No pickle."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from harness.core.errors import InputError, RigError
from harness.core.files import write_whole

FORMAT = 1


@runtime_checkable
class Stateful(Protocol):
    """A module, an optimiser, or anything else whose state is tensors, arrays and JSON values."""

    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


class Checkpointed:
    """A `Stateful` whose state is the attributes that `saved` names."""

    saved: ClassVar[tuple[str, ...]]

    def state_dict(self) -> dict[str, object]:
        return {name: snapshot(name, getattr(self, name)) for name in self.saved}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name in self.saved:
            part = getattr(self, name)
            if isinstance(part, Stateful):
                part.load_state_dict(state[name])
            elif isinstance(part, np.random.Generator):
                part.bit_generator.state = state[name]
            elif isinstance(part, torch.nn.Parameter):
                part.data.copy_(state[name])
            else:
                setattr(self, name, state[name])


def snapshot(name: str, part: object) -> object:
    """What a checkpoint holds of `part`."""
    if isinstance(part, torch.nn.Module):
        require_finite(part.state_dict(), name.strip("_"))
    if isinstance(part, np.random.Generator):
        return part.bit_generator.state
    return part.state_dict() if isinstance(part, Stateful) else part


def require_finite(tensors: Mapping[str, torch.Tensor], name: str) -> None:
    """Stop, and so keep the last good checkpoint, rather than save weights that are not finite."""
    if not all(value.isfinite().all() for value in tensors.values()):
        raise RigError(f"training diverged: the {name} is not finite; try a lower learning_rate")


def write_checkpoint(path: Path, state: object) -> None:
    tensors: dict[str, torch.Tensor] = {}

    def encode(value: object) -> object:
        if isinstance(value, np.ndarray):
            return {"array": encode(torch.from_numpy(value))}
        if isinstance(value, torch.Tensor):
            if value.ndim == 2 and not value.is_contiguous() and value.T.is_contiguous():
                return {"transposed": encode(value.T)}  # its layout decides how products round
            name = str(len(tensors))
            tensors[name] = value.detach().cpu().contiguous().clone()
            return {"tensor": name}
        if isinstance(value, dict):
            # As pairs, because an optimiser's keys are integers and JSON's are not.
            return {"items": [[key, encode(item)] for key, item in value.items()]}
        return [encode(item) for item in value] if isinstance(value, list | tuple) else value

    metadata = {"format": str(FORMAT), "state": json.dumps(encode(state))}
    write_whole(path, save(tensors, metadata))


def read_checkpoint(path: Path) -> Any:
    tensors, metadata = read_tensors(path)

    def decode(value: object) -> Any:
        if isinstance(value, dict):
            if "tensor" in value:
                return tensors[value["tensor"]]
            if "transposed" in value:
                return decode(value["transposed"]).T
            if "array" in value:
                return decode(value["array"]).numpy()
            return {key: decode(item) for key, item in value["items"]}
        return [decode(item) for item in value] if isinstance(value, list) else value

    if "state" not in metadata:
        raise InputError(f"{path}: not a checkpoint of `harness train`")
    return decode(json.loads(metadata["state"]))


def read_tensors(path: Path) -> tuple[dict[str, torch.Tensor], dict[str, str]]:
    """The tensors of a safetensors file, and its metadata."""
    try:
        with safe_open(path, "pt") as file:  # type: ignore[no-untyped-call, unused-ignore]
            names, metadata = file.keys(), file.metadata() or {}
            # Copied, because a tensor's alignment in the file would decide how products round.
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: cannot be read as safetensors ({error})") from None
    if metadata.get("format", str(FORMAT)) != str(FORMAT):
        raise InputError(f"{path}: format {metadata['format']} needs a newer quad-harness")
    return tensors, metadata
