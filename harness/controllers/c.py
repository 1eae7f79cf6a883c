"""The kind `c`: a user's folder of C with a policy.h like the export's, compiled here."""

from __future__ import annotations

import _ctypes
import ctypes
import posixpath
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from harness.controllers import worker
from harness.controllers.base import DEFAULT_LOOP_HZ, Controller, Interface, Observed
from harness.controllers.c_source import HEADER, CFolderKey, Header, read_header
from harness.controllers.compiler import shared_library
from harness.controllers.user_code import CodeController, CodeSpec, LoadedCode, Signals
from harness.controllers.worker import CALLS, ROW, CodeFailure, running_users_code
from harness.core.arrays import Floats32
from harness.scenario.files import Reference

if TYPE_CHECKING:
    from harness.scenario.draw import Episodes

_FLAGS = (
    "-O3",
    "-ffp-contract=off",  # so that every processor rounds alike
    "-fvisibility=hidden",  # or a function named `step` would be taken for the C library's
    "-Werror=implicit-function-declaration",
    "-Werror=incompatible-pointer-types",
    "-Werror=int-conversion",
    "-Werror=return-type",
)
_DRIVER = Path(__file__).with_name("driver.c")


class CSpec(CodeSpec):
    kind = "c"
    file_keys = (CFolderKey("c"),)

    c: Reference
    """A folder of C sources, with a `policy.h` like that of `harness export`."""

    def load(self, interface: Interface) -> LoadedC:
        return LoadedC(interface, self)


class LoadedC(LoadedCode):
    advice = (
        "Keep all state in policy_t, not in static or global variables, and draw no random numbers."
    )

    def __init__(self, interface: Interface, spec: CSpec) -> None:
        sources = spec.sources()
        folder = sources.reference
        header = read_header(sources.files[posixpath.normpath(f"{folder}/{HEADER}")], interface)
        loop_hz = interface.rate_of(spec.c, header.loop_hz, spec.loop_hz) or DEFAULT_LOOP_HZ
        super().__init__(interface, loop_hz, spec, sources, header.yaw_reversed)
        self.header, self.inputs = header, tuple(header.inputs)
        own = [n for n in sources.files if posixpath.dirname(n) == folder.removesuffix(".")]
        files = {**sources.files, "harness_driver.c": _driver(header)}
        compiled = [name for name in (*own, "harness_driver.c") if name.endswith(".c")]
        self.library = shared_library(files, compiled, [*_FLAGS, f"-I./{folder}"]).read_bytes()

    def open(self) -> Callable[[Episodes | None], Controller]:
        return lambda episodes: _CController(self)


def _driver(header: Header) -> bytes:
    """driver.c, after the macros that fit it to the arguments of this `policy_step`."""
    widths = {**header.inputs, **header.outputs}
    at = {name: f"signals[{list(widths).index(name)}] + {widths[name]} * row" for name in widths}
    macros = (
        f"#define SIGNALS {len(widths)}\n"
        f"#define OUTPUT {len(header.inputs)}\n"
        f"#define WIDTHS {', '.join(map(str, widths.values()))}\n"
        f"#define ARGUMENTS {', '.join(at[name] for name in header.arguments)}\n"
        f"#define HARNESS_LOOP_HZ {int(header.loop_hz or 0)}\n"
        f"#define HARNESS_YAW_REVERSED {int(header.yaw_reversed)}\n"
    )
    return macros.encode() + _DRIVER.read_bytes()


class _Batch(ctypes.Structure):
    """As in driver.c."""

    _fields_ = (
        ("rows", ctypes.c_int64),
        ("row", ctypes.c_void_p),
        ("policies", ctypes.c_void_p),
        ("signals", ctypes.c_void_p),
        ("step_alone", ctypes.c_void_p),
    )


class _CController(CodeController):
    def __init__(self, code: LoadedC) -> None:
        super().__init__(code)
        self._code = code

    def begin(self, count: int) -> None:
        header = self._code.header
        # One more row holds the last aircraft again, for the second copy of the library.
        widths = {**header.inputs, **header.outputs}
        self._memory = [np.zeros((count + 1, width), np.float32) for width in widths.values()]
        self._signals = {name: all[:count] for name, all in zip(widths, self._memory, strict=True)}
        self._inputs = [(name, self._signals[name]) for name in header.inputs]
        self._extras = {name: self._signals[name] for name in list(header.outputs)[1:]}
        self._pointers = np.array([array.ctypes.data for array in self._memory], np.uintp)
        with running_users_code():
            library, second = self._new_copy(), self._new_copy()
            self._policies = np.zeros((count + 2) * library.harness_policy_size(), np.uint8)
            self._batch = _Batch(
                count,
                ctypes.addressof(ctypes.c_int64.from_buffer(worker.progress, 8 * ROW)),
                self._policies.ctypes.data,
                self._pointers.ctypes.data,
                ctypes.cast(second.harness_step_row, ctypes.c_void_p),
            )
            self._argument = ctypes.byref(self._batch)
            library.harness_reset(self._argument, 0, count)
            second.harness_reset(self._argument, count, count + 1)
        self._step = library.harness_step

    def copies_of(self, observed: Observed) -> Signals:
        for name, buffer in self._inputs:
            buffer[...] = observed[name]
        return self._signals

    def advance(self, observed: Signals) -> Floats32:
        progress = worker.progress
        progress[CALLS] += 1
        is_alike = self._step(self._argument)
        progress[CALLS] += 1
        if not is_alike:
            did = "gave an aircraft other commands in a batch than alone"
            raise CodeFailure(did, self._code.advice)
        self.extras = self._extras
        return observed[self._output]

    def _new_copy(self) -> ctypes.CDLL:
        """The library under a new name, which gives it static variables of its own."""
        with tempfile.NamedTemporaryFile(suffix=".so") as file:
            file.write(self._code.library)
            file.flush()
            library = ctypes.CDLL(file.name)
        weakref.finalize(self, _ctypes.dlclose, library._handle)
        return library
