"""Nested state in one safetensors file: tensors as tensors, the rest as JSON. No pickle."""

import json
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from harness.core.errors import InputError
from harness.core.files import write_whole

FORMAT = 1


class Stateful(Protocol):
    """A module, an optimiser, or anything else whose state is tensors, arrays and JSON values."""

    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


def write_checkpoint(path: Path, state: Any) -> None:
    tensors: dict[str, torch.Tensor] = {}

    def encode(value: Any) -> Any:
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

    def decode(value: Any) -> Any:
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
