"""A policy's model as one string of bytes, which is what is flown, hashed, sent and exported."""

import hashlib
from pathlib import Path

from firmware_bridge.errors import InputError

MAX_POLICY_MB = 256


def read_model(path: Path) -> bytes:
    """The ONNX file, or a folder's `policy.onnx`, with any weights that are kept beside it."""
    if path.is_dir():
        path = path / "policy.onnx"
    try:
        if path.stat().st_size > MAX_POLICY_MB << 20:
            raise InputError(f"{path}: larger than the limit of {MAX_POLICY_MB} MB")
        model = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if b"location" not in model:  # the key that names a side file; most models spare the import
        return model
    from firmware_bridge.policy.side_weights import with_side_weights

    return with_side_weights(model, path, MAX_POLICY_MB)


def model_sha256(path: Path) -> str:
    return hashlib.sha256(read_model(path)).hexdigest()
