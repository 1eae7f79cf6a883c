"""The scenarios, policies, tunes and rigs that come with the package, found by bare name."""

import filecmp
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from harness.core.errors import InputError, require_extra, suggest
from harness.core.files import existing_path

Kind = Literal["scenario", "policy", "tune", "airframe", "rig", "bench"]

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the folders inside the package; a clone has them beside it.
ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent

_PATTERNS: dict[Kind, str] = {
    "scenario": "scenarios/*.yaml",
    "policy": "policies/*/policy.onnx",
    "tune": "policies/*/tune.txt",
    "airframe": "rigs/airframes/*.yaml",
    "rig": "rigs/*.yaml",
    "bench": "rigs/benches/*.yaml",
}
RAPTOR = "raptor"  # a policy that has a name like a shipped one, but comes from another package
_YAML = (".yaml", ".yml")
_SUFFIXES: dict[Kind, tuple[str, ...]] = {"policy": (".onnx",), "tune": (".txt",)}  # else YAML
_IN_FOLDER: dict[Kind, str] = {"policy": "policy.onnx", "tune": "tune.txt"}
# Keys that only one kind of YAML file has.
_OWN_KEYS: dict[Kind, bytes] = {
    "scenario": b"extends|controllers",
    "airframe": b"arm_mm|wheelbase_mm",
    "rig": b"rig",
}


class Located(str):
    """A name whose meaning is settled, so that no file in the working directory bears on it."""

    __slots__ = ()


def shipped(kind: Kind) -> dict[str, Path]:
    """What ships, by name. A policy is its folder; everything else is a file."""
    files = sorted(ROOT.glob(_PATTERNS[kind]))
    if kind == "policy":
        return {file.parent.name: file.parent for file in files}
    return {(file.parent.name if kind == "tune" else file.stem): file for file in files}


def locate(
    kind: Kind, reference: str | Path, base: Path = Path(), besides: Collection[Path] = ()
) -> Path:
    """A path relative to `base`, or a shipped name. One that could mean either is refused.

    `besides` holds the resolved files that cannot be meant, such as the one that names it.
    """
    names = shipped(kind)
    name = str(reference).lower()
    path = existing_path(reference, base)
    is_ours = reference in names or (isinstance(reference, Located) and reference == RAPTOR)
    if path and (isinstance(reference, Path) or not is_ours):
        return path
    if (kind, name) == ("policy", RAPTOR):
        return _raptor()
    if name not in names:
        raise InputError(
            f"'{reference}' is neither a file nor a shipped {kind}; "
            + suggest(Path(reference).stem, names)
        )
    if isinstance(reference, Located):
        return names[name]
    found = names[name]
    for own in _namesakes(kind, name, base):
        if own.resolve() not in (*besides, names[name].resolve()):
            if not _is_copy(kind, own, names[name]):
                raise _both(kind, str(reference), own)
            found = own  # as in a clone beside an installed package
    return found


def _raptor() -> Path:
    require_extra("raptor", "foundation_policy")
    from harness.core.raptor import raptor_folder

    return raptor_folder()


def refuse_namesake(kind: Kind, word: str, base: Path = Path()) -> None:
    """The same rule for a word that stands for no file, such as the tune `defaults`."""
    if not isinstance(word, Located):
        for own in _namesakes(kind, word.lower(), base):
            raise _both(kind, word, own)


def _both(kind: Kind, name: str, own: Path) -> InputError:
    return InputError(
        f"'{name}' is both a shipped {kind} and one of yours; "
        f"write ./{own.name} for yours, or rename it"
    )


def _namesakes(kind: Kind, name: str, base: Path) -> Iterator[Path]:
    """What a user may mean by this name: in any letter case, and with or without its suffix."""
    spellings = {name + suffix for suffix in ("", *_SUFFIXES.get(kind, _YAML))}
    with suppress(OSError):  # what cannot be read cannot be flown either
        for path in sorted(base.iterdir()):
            if path.name.lower() in spellings and _could_be(kind, path):
                yield path


def _could_be(kind: Kind, path: Path) -> bool:
    if kind in _IN_FOLDER:  # a policy's folder is empty until its training ends
        return kind == "policy" or path.is_file() or (path / _IN_FOLDER[kind]).exists()
    if path.is_dir():
        return kind == "scenario" and any(file.suffix.lower() in _YAML for file in path.rglob("*"))
    text = path.read_bytes()
    kinds = [k for k, keys in _OWN_KEYS.items() if re.search(rb"(?im)^(%s) *:" % keys, text)]
    return not kinds or kind in kinds


def _is_copy(kind: Kind, own: Path, ours: Path) -> bool:
    a, b = (path / _IN_FOLDER.get(kind, "") if path.is_dir() else path for path in (own, ours))
    return a.is_file() and filecmp.cmp(a, b, shallow=False)
