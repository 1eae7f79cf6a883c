"""ONNX weights that are kept in a file beside the model ("external data"), moved into it.

Given a model as bytes, ONNX Runtime and TensorRT look for such files in the working folder.
A device has no `onnx` package, so this declares the few fields of onnx.proto that lead to a
tensor. Protobuf carries all the others through unread.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from firmware_bridge.errors import InputError

# The messages inside each, by field number. A single message reads as a list of one.
_HOLDS = {
    "Model": {7: "Graph", 25: "Function"},
    "Graph": {1: "Node", 5: "Tensor", 15: "Sparse"},
    "Function": {7: "Node", 11: "Attribute"},
    "Node": {5: "Attribute"},
    "Attribute": {5: "Tensor", 6: "Graph", 10: "Tensor", 11: "Graph", 22: "Sparse", 23: "Sparse"},
    "Sparse": {1: "Tensor", 2: "Tensor"},
}
_EXTERNAL = 1  # TensorProto.DataLocation


def with_side_weights(model: bytes, path: Path, limit_mb: int) -> bytes:
    """The model that was read from `path`, needing no other file; the same bytes if it has none."""
    try:
        parsed = _model_class().FromString(model)
    except DecodeError:
        raise InputError(f"{path}: not an ONNX model, or one that is cut short") from None
    outside = [tensor for tensor in _tensors(parsed) if tensor.data_location == _EXTERNAL]
    size = len(model)
    for tensor in outside:
        file, offset, length = _place(path, {each.key: each.value for each in tensor.external_data})
        size += length
        if size > limit_mb << 20:
            raise InputError(f"{path}: with its weights, larger than the limit of {limit_mb} MB")
        try:
            with file.open("rb") as weights:
                weights.seek(offset)
                tensor.raw_data = weights.read(length)
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}") from None
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return parsed.SerializeToString() if outside else model


def _place(path: Path, entries: dict[bytes, bytes]) -> tuple[Path, int, int]:
    """The file, offset and length of one tensor."""
    name = entries.get(b"location", b"").decode(errors="replace").replace("\0", "?")
    where = f"{path}: its weights are in '{name}', which"
    folder = path.resolve().parent
    try:
        file = (folder / name).resolve()
        # A model from a stranger could otherwise copy any of your files into an export.
        if not file.is_relative_to(folder):
            raise InputError(f"{where} is outside the model's folder; keep the two together")
        if not file.is_file():
            raise InputError(f"{where} is missing from {folder}; copy it with the model")
        size = file.stat().st_size
    except (OSError, RuntimeError) as error:
        raise InputError(f"{where} cannot be read: {error}") from None
    numbers = [entries[key] for key in (b"offset", b"length") if key in entries]
    if not all(number.isdigit() and len(number) < 20 for number in numbers):
        raise InputError(f"{where} it addresses with an offset or length that is not a number")
    offset = int(entries.get(b"offset", 0))
    length = int(entries.get(b"length", max(size - offset, 0)))
    if offset + length > size:
        raise InputError(f"{where} is cut short: it has {size:,} bytes of {offset + length:,}")
    return file, offset, length


def _tensors(message: Any) -> Iterator[Any]:
    if message.DESCRIPTOR.name == "Tensor":
        yield message
        return
    for _, children in message.ListFields():
        for child in children:
            yield from _tensors(child)


@cache
def _model_class() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    schema = descriptor_pb2.FileDescriptorProto(name="onnx_tensors.proto")
    for name, holds in _HOLDS.items():
        add = schema.message_type.add(name=name).field.add
        for number, kind in holds.items():
            add(name=f"f{number}", number=number, label=many, type_name=f".{kind}")
    add = schema.message_type.add(name="Tensor").field.add
    add(name="raw_data", number=9, label=one, type=field.TYPE_BYTES)
    add(name="external_data", number=13, label=many, type_name=".Entry")
    add(name="data_location", number=14, label=one, type=field.TYPE_INT32)
    add = schema.message_type.add(name="Entry").field.add
    add(name="key", number=1, label=one, type=field.TYPE_BYTES)
    add(name="value", number=2, label=one, type=field.TYPE_BYTES)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))
