"""The exported C, compiled for this computer so that it can be flown."""

import ctypes
import platform
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from harness.controllers.compiler import c_compiler
from harness.core.arrays import Floats32
from harness.core.errors import RigError
from harness.jobs.export.c.source import TEMPLATES, CExport

FLAGS = ("-std=c99", "-O3", "-Wall", "-Werror")
# Wider vectors shorten the check's flight. They change no sum's order.
NATIVE = ("-march=native",) if platform.machine() == "x86_64" else ()


def build(command: Sequence[str], folder: str, files: Mapping[str, str]) -> None:
    """Run a compiler on these files, in a folder of their own."""
    for name, text in files.items():
        Path(folder, name).write_text(text, encoding="utf-8")
    built = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if built.returncode:
        raise RigError(f"the exported C does not compile:\n{built.stderr[-2000:]}")


class CompiledC:
    """The library is not cached, since `NATIVE` ties it to this processor."""

    def __init__(self, export: CExport, flags: Sequence[str] = ()) -> None:
        self._export = export
        compiler = [*c_compiler(), *flags, *FLAGS]
        self.name = " ".join([Path(compiler[0]).name, *compiler[1:]])
        rows = TEMPLATES.get_template("rows.c.jinja").render(vars(export.interface))
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            shared = ["-shared", "-fPIC", "policy.c", "rows.c", "-o", "policy.so", "-lm"]
            build([*compiler, *shared], folder, {**export.files, "rows.c": rows})
            self._step_rows = ctypes.CDLL(str(Path(folder, "policy.so"))).policy_step_rows

    def run(self, feeds: Mapping[str, Floats32]) -> dict[str, Floats32]:
        interface = self._export.interface
        policy = np.full(self._export.policy_bytes // 4, np.nan, np.float32)
        state = np.array(feeds["state"], np.float32, order="C")
        output = np.empty((len(state), interface.width), np.float32)
        inputs = [np.ascontiguousarray(feeds[name], np.float32) for name in interface.inputs]
        self._step_rows(len(state), *(array.ctypes for array in [policy, state, *inputs, output]))
        return {interface.output: output, "next_state": state}
