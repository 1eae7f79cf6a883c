"""Keys whose values name files, and how such files are found, packed and hashed."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from firmware_bridge.policy.model import read_model
from harness.core.files import cache_folder, existing_path, read_bytes
from harness.core.shipped import RAPTOR, Kind, Located, locate, shipped

FILE_LIMIT_MB = 1024

# Loading has made it an absolute path, or found that it means what ships.
Reference = Annotated[str, AfterValidator(Located)]


@dataclass(frozen=True)
class Packed:
    """The files that a key names, by relative path, and the key's value in their folder."""

    reference: str
    files: Mapping[str, bytes]

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for name, content in sorted(self.files.items()):
            digest.update(name.encode() + b"\0" + hashlib.sha256(content).digest())
        return digest.hexdigest()


class FileKey:
    """A key that names one file. `at` is the key's path within its section."""

    def __init__(self, *at: str) -> None:
        self.at = at

    def resolve(self, reference: str, base: Path) -> str:
        """The value as it is kept: one that means the same from any folder."""
        found = existing_path(reference, base)  # if not, `--set` or a child may yet replace it
        return str(found.resolve() if found else (base / reference).absolute())

    def pack(self, reference: str) -> Packed:
        path = Path(reference)
        return Packed(path.name, {path.name: read_bytes(path, FILE_LIMIT_MB)})


class ShippedOrFileKey(FileKey):
    """A key that names something that ships, a file, or a folder that holds `in_folder`."""

    kind: Kind
    in_folder: tuple[str, ...]

    def resolve(self, reference: str, base: Path) -> str:
        name, file = reference.lower(), locate(self.kind, reference, base)
        is_raptor = name == RAPTOR and file.is_relative_to(cache_folder("onnx"))
        is_named = is_raptor or shipped(self.kind).get(name) == file
        return Located(name if is_named else file.resolve())

    def pack(self, reference: str) -> Packed:
        """What ships is packed too, since another machine's copy may differ."""
        path = locate(self.kind, Located(reference))
        files = [path / name for name in self.in_folder] if path.is_dir() else [path]
        contents = {
            file.relative_to(path.parent).as_posix(): self.read(file, named=file == path)
            for file in files
            if file.is_file()
        }
        return Packed(path.name, contents)

    def read(self, file: Path, *, named: bool) -> bytes:
        return read_bytes(file, FILE_LIMIT_MB)


class PolicyKey(ShippedOrFileKey):
    kind = "policy"
    in_folder = ("policy.onnx", "policy.yaml", "weights.safetensors")

    def read(self, file: Path, *, named: bool) -> bytes:
        is_model = named or file.suffix == ".onnx"
        return read_model(file) if is_model else super().read(file, named=named)


@dataclass(frozen=True)
class NamedFile:
    """One file that a scenario names. `at` is the whole path of its key."""

    at: tuple[str, ...]
    key: FileKey
    reference: str

    def pack(self) -> Packed:
        return self.key.pack(self.reference)
