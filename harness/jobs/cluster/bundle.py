"""A scenario together with the files that it names, so that it can fly on another machine."""

import copy
import hashlib
import importlib
import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, reduce
from operator import getitem
from pathlib import Path
from typing import Any

from harness.scenario.common import Scenario
from harness.scenario.files import FileKey, NamedFile
from harness.scenario.load import from_data, to_data
from harness.tasks import TASKS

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
        self._packed: dict[tuple[FileKey, str], tuple[str, dict[str, str]]] = {}

    def pack(self, scenario: Scenario) -> Bundle:
        data = to_data(scenario)
        files: dict[str, str] = {}
        for position, named in enumerate(scenario.named_files()):
            reference, digests = self._read(named)
            if digests:
                reduce(getitem, named.at[:-1], data)[named.at[-1]] = f"{position}/{reference}"
                files |= {f"{position}/{name}": digest for name, digest in digests.items()}
        return Bundle(data, files)

    def _read(self, named: NamedFile) -> tuple[str, dict[str, str]]:
        """The relative reference, and the hash of each file."""
        key = named.key, named.reference
        if key not in self._packed:
            packed = named.pack()
            digests = {name: hashlib.sha256(b).hexdigest() for name, b in packed.files.items()}
            self.contents |= {digests[name]: content for name, content in packed.files.items()}
            self._packed[key] = packed.reference, digests
        return self._packed[key]


def fingerprint(*inputs: object) -> str:
    """A hash of JSON data and scenarios, of the files that these name, and of the code."""
    packer = Packer()
    text = json.dumps(
        [code_digest(), inputs], default=lambda each: [vars(packer.pack(each)), _added_code(each)]
    )
    return hashlib.sha256(text.encode()).hexdigest()


def _added_code(scenario: Scenario) -> list[str]:
    """Hashes of the other packages' source that supplies its task or its kinds of controller."""
    parts = (TASKS[scenario.task], *scenario.controllers.values())
    names = {type(part).__module__.partition(".")[0] for part in parts} - {"harness"}
    files: list[Path] = []
    for module in map(importlib.import_module, sorted(names)):
        folders = getattr(module, "__path__", ())
        files += [file for folder in folders for file in sorted(Path(folder).rglob("*.py"))]
        files += [] if folders else [Path(inspect.getfile(module))]
    return [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]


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
