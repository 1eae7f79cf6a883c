"""Which YAML files are scenarios. pytest asks in every project, and a scenario may be broken.

So this looks at words and not at structure, and imports nothing slow.
"""

import difflib
import re
from pathlib import Path

from harness.core.files import MEGABYTE, existing_path
from harness.core.shipped import shipped

_KEYS = {
    *("task", "airframe", "maneuver", "controllers", "gates", "controller", "metric"),
    *("betaflight", "policy", "scripted"),
}
_TELLING = _KEYS - {"task", "controller", "metric", "policy"}  # which other tools use as well
_ENOUGH = 3
_YAML = (".yaml", ".yml")


def is_ours(file: Path, top: Path | None = None) -> bool:
    """Whether it reads as a scenario, or has a trace of one and lies beside one that does.

    One in a folder above it, up to `top`, counts as beside it.
    """
    if _reads_as_scenario(file, ()):
        return True
    folders = (each for each in file.parents if each.is_relative_to(top or file.parent))
    beside = (f for each in folders for f in each.iterdir() if f.suffix.lower() in _YAML)
    words = _words(file)
    has_trace = _parent(words) or not {"payload", "faults", *_TELLING}.isdisjoint(words)
    return bool(has_trace) and any(_reads_as_scenario(each, ()) for each in beside)


def _parent(words: dict[str, str]) -> str:
    """What it extends, even if that key is misspelt."""
    keys = difflib.get_close_matches("extends", words, cutoff=0.8)
    return words[keys[0]] if keys else ""


def _reads_as_scenario(file: Path, children: tuple[Path, ...]) -> bool:
    words = _words(file)
    if len(_KEYS & words.keys()) >= _ENOUGH and not _TELLING.isdisjoint(words):
        return True
    if words.get("airframe", "").lower() in shipped("airframe"):
        return True
    if not (parent := _parent(words)) or file.resolve() in children:
        return False
    path = existing_path(parent, file.parent)
    if path and path.is_file():
        return _reads_as_scenario(path, (*children, file.resolve()))
    name = Path(parent).stem.lower()
    return bool(difflib.get_close_matches(name, shipped("scenario"), cutoff=0.8))


def _words(file: Path) -> dict[str, str]:
    """Each key at any depth, with the text after it."""
    try:
        with file.open("rb") as opened:
            data = opened.read(MEGABYTE).replace(b"\0", b"")  # so that UTF-16 is read too
    except OSError:
        return {}
    text = re.sub(r"(?m)(^|\s)#.*", "", data.decode(errors="ignore"))
    pairs = re.findall(r"""\b(\w+)["']?[ \t]*:(?=([^\r\n,}]{0,300}))""", text)
    return {key.lower(): value.strip().strip("\"'") for key, value in reversed(pairs)}
