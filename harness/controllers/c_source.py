"""A user's folder of C: its files, and what its policy.h declares."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from harness.controllers.base import Interface
from harness.core.errors import InputError, suggest
from harness.core.files import existing_path, read_bytes
from harness.core.shipped import Located
from harness.scenario.files import FILE_LIMIT_MB, FileKey, Packed

HEADER = "policy.h"
_INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">\n]+)[">]', re.MULTILINE)
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_STEP = re.compile(r"(\w+)\s+policy_step\s*\(([^()]*)\)")
_ARGUMENT = re.compile(r"(\w+)\s*(?:\[\s*(\w*)[^\]]*\])?\s*$")


class CFolderKey(FileKey):
    def resolve(self, reference: str, base: Path) -> str:
        folder = existing_path(reference, base)
        if folder is None or not (folder / HEADER).is_file():
            raise InputError(f"'{reference}' is not a folder with a {HEADER}, in {base.resolve()}")
        return Located(folder.resolve())

    def pack(self, reference: str) -> Packed:
        """The folder's own sources and headers, and all that they include, from wherever."""
        folder, files = Path(reference), {}
        waiting = [folder / HEADER, *folder.glob("[!.]*.[ch]")]
        while waiting:
            if (file := Path(os.path.normpath(waiting.pop()))) not in files:
                files[file] = read_bytes(file, FILE_LIMIT_MB)
                for name in map(os.fsdecode, _INCLUDE.findall(files[file])):
                    if Path(name).is_absolute():
                        raise InputError(f"{file}: include {name} by a relative path")
                    waiting += (at / name for at in (file.parent, folder) if (at / name).is_file())
        # Named from inside, so that the hash is the same wherever the folder is.
        root = Path(os.path.commonpath([file.parent for file in files]))
        contents = {file.relative_to(root).as_posix(): files[file] for file in files}
        return Packed(folder.relative_to(root).as_posix(), contents)


@dataclass(frozen=True)
class Header:
    """What policy.h declares."""

    arguments: tuple[str, ...]  # of `policy_step` after the first, by the harness's names
    inputs: dict[str, int]  # widths
    outputs: dict[str, int]  # the task's, then any extra signals
    loop_hz: float | None
    yaw_reversed: bool


def read_header(source: bytes, interface: Interface) -> Header:
    """Arguments are matched by name, or else by the order of the task's inputs and output."""
    text = _COMMENT.sub(" ", source.decode(errors="replace"))
    usual = {**interface.inputs, interface.output: interface.output_width}
    known = {**usual, **interface.optional_inputs}
    step = _STEP.search(text)
    if step is None or step[1] not in ("bool", "_Bool"):
        listed = (f"{'const ' * (n in interface.inputs)}float {n}[{w}]" for n, w in usual.items())
        raise InputError(
            f"{HEADER} must declare: bool policy_step(policy_t *policy, {', '.join(listed)});"
        )
    declared = [(each, _ARGUMENT.search(each)) for each in step[2].split(",")[1:]]
    names = [found[1] if found else "" for _, found in declared]
    pairs = list(zip(names, usual, strict=False))
    if len(names) == len(usual) and all(a == b or a not in known for a, b in pairs):
        names = list(usual)
    inputs: dict[str, int] = {}
    outputs = {interface.output: interface.output_width}
    for name, (argument, found) in zip(names, declared, strict=True):
        width = int(found[2]) if found and (found[2] or "").isdecimal() else None
        if name not in known and (width is None or "const" in argument.split()):
            raise InputError(f"{HEADER}: there is no input '{name}'; {suggest(name, known)}")
        if name in known and width not in (None, known[name]):
            raise InputError(f"{HEADER}: {name} has {known[name]} numbers, not {width}")
        is_input = name in known and name != interface.output
        (inputs if is_input else outputs)[name] = known.get(name) or width or 0
    if interface.output not in names or not inputs:
        raise InputError(f"{HEADER}: policy_step needs inputs, and the output '{interface.output}'")
    loop_hz, yaw_reversed = (_number(text, f"POLICY_{n}") for n in ("LOOP_HZ", "YAW_REVERSED"))
    if loop_hz is not None and not 0 < loop_hz <= 8000:
        raise InputError(f"{HEADER}: its POLICY_LOOP_HZ, {loop_hz:g}, is not a rate up to 8000")
    return Header(tuple(names), inputs, outputs, loop_hz, bool(yaw_reversed))


def _number(text: str, macro: str) -> float | None:
    values = re.findall(rf"#\s*define\s+{macro}\b(.*)", text)
    if not values:
        return None
    try:
        [value] = values
        return float(value.strip().strip("()").rstrip("fFuUlL"))
    except ValueError:
        raise InputError(f"{HEADER}: define {macro} once, as a plain number") from None
