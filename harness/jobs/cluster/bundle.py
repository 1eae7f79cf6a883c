"""A scenario together with the files that it names, so that it can fly on another machine."""

import copy
import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from firmware_bridge.policy.model import read_model
from harness.core.files import read_bytes
from harness.core.shipped import Located, locate
from harness.scenario.common import Scenario
from harness.scenario.load import from_data, to_data

FILE_LIMIT_MB = 1024
_WEIGHTS = "weights.safetensors"
_FOLDER_FILES = {"policy": ("policy.onnx", "policy.yaml", _WEIGHTS), "tune": ("tune.txt",)}
_ROOT = Path(__file__).resolve().parents[3]
_DECIDE_NOTHING = {"cli", "report", "testing"}  # packages of `harness`


@dataclass(frozen=True)
class Bundle:
    """Scenario data whose paths are relative, and the content hash of the file at each."""

    data: dict[str, Any]
    files: dict[str, str]

    def unpack(self, contents: Mapping[str, bytes], folder: Path) -> Scenario:
        """Write the files, given by hash, under `folder`, and load the scenario from there."""
        for name, digest in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(contents[digest])
        return from_data(copy.deepcopy(self.data), folder)


class Packer:
    """Packs scenarios. Each file is read once, so a later edit cannot split a job in two."""

    def __init__(self) -> None:
        self.contents: dict[str, bytes] = {}  # by hash
        self._digests: dict[Path, str] = {}

    def pack(self, scenario: Scenario) -> Bundle:
        data = to_data(scenario)
        files: dict[str, str] = {}
        for position, (holder, key, kind, path) in enumerate(_references(data)):
            holder[key] = name = f"{position}/{path.name}"
            if path.is_dir():
                present = [part for part in _FOLDER_FILES[kind] if (path / part).is_file()]
                for part in present:
                    files[f"{name}/{part}"] = self._read(path / part, part == "policy.onnx")
                continue
            files[name] = self._read(path, kind == "policy")
            if key == "start_from" and path.with_name(_WEIGHTS).is_file():
                files[f"{position}/{_WEIGHTS}"] = self._read(path.with_name(_WEIGHTS), False)
        return Bundle(data, files)

    def _read(self, path: Path, is_model: bool) -> str:
        if path not in self._digests:
            content = read_model(path) if is_model else read_bytes(path, FILE_LIMIT_MB)
            self._digests[path] = hashlib.sha256(content).hexdigest()
            self.contents[self._digests[path]] = content
        return self._digests[path]


def fingerprint(*inputs: object) -> str:
    """A hash of JSON data and scenarios, of the files that these name, and of the code."""
    packer = Packer()
    text = json.dumps([code_digest(), inputs], default=lambda each: vars(packer.pack(each)))
    return hashlib.sha256(text.encode()).hexdigest()


@cache
def code_digest() -> str:
    """A hash of the code that decides a result. Installs from git all share a version number."""
    digest = hashlib.sha256()
    for package in ("firmware_bridge", "harness"):
        for file in sorted((_ROOT / package).rglob("*.py")):
            name = file.relative_to(_ROOT)
            if name.parts[1] not in _DECIDE_NOTHING:
                digest.update(f"{name.as_posix()}\0{file.read_text(encoding='utf-8')}\0".encode())
    return digest.hexdigest()[:16]


def _references(data: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str, str, Path]]:
    """Each key that names a file. Shipped ones travel too: a worker's copy may be another."""
    if "path" in data.get("maneuver", {}):
        yield data["maneuver"], "path", "sticks", Path(data["maneuver"]["path"])
    for controller in data["controllers"].values():
        if controller.get("betaflight", "defaults") != "defaults":
            tune = locate("tune", Located(controller["betaflight"]))
            yield controller, "betaflight", "tune", tune
        for holder, key in ((controller, "policy"), (controller.get("train", {}), "start_from")):
            if key in holder:
                yield holder, key, "policy", locate("policy", Located(holder[key]))
