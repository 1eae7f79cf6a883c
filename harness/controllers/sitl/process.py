"""One SITL program, whose clock runs only while the harness waits for it. See `lockstep.c`."""

import hashlib
import os
import signal
import socket
import struct
import subprocess
import sys
import weakref
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.controllers.compiler import shared_library
from harness.core.errors import InputError, RigError
from harness.core.files import read_bytes

LIMIT_MB = 200
STUCK_S = 30  # of real time, for a step that takes microseconds

_REQUEST = struct.Struct("=IHHH2x")  # microseconds to wait, and the length of each part
_REPORT = struct.Struct("=QII16s")  # its clock, whether it sent motors, serial bytes, the motors
_MOST_REPORTED = _REPORT.size + 4096
_INTERPRETER = struct.pack("<I", 3)  # the type of the ELF segment that names the dynamic loader


class SitlBinary:
    """A program's bytes. They are read once, so that a rebuild cannot change a run midway."""

    def __init__(self, path: Path) -> None:
        if sys.platform != "linux":
            raise InputError(
                "a Betaflight `binary` flies only on Linux, which includes WSL 2 and containers; "
                "here, give the same tune to the model, as `betaflight:`"
            )
        self.path, self.code = path, read_bytes(path, LIMIT_MB)
        # Any other program would run without our library, and so would open its real ports.
        with Path("/proc/self/exe").open("rb") as python:
            ours = python.read(20)
        kind = self.code[:6], self.code[18:20]  # the mark, word size, byte order and processor
        if len(self.code) < 64 or kind != (b"\x7fELF\2\1", ours[18:20]):
            raise InputError(
                f"{path}: not a 64-bit Linux program for this computer; build Betaflight "
                "with `make TARGET=SITL`, and give obj/main/betaflight_SITL.elf"
            )
        first, size, count = struct.unpack_from("<Q14xHH", self.code, 32)
        starts = (first + n * size for n in range(count))
        if not any(self.code[at : at + 4] == _INTERPRETER for at in starts):
            raise InputError(
                f"{path}: a static program cannot be put in lockstep; build it without SITL_STATIC"
            )

    def sha256(self) -> str:
        return hashlib.sha256(self.code).hexdigest()


class FirmwareEnded(RigError):
    """The program exited or crashed."""


@dataclass(slots=True)
class LockstepReport:
    now_us: int
    motors_us: bytes  # four float32 pulse widths, or nothing if its time ran out first
    serial: bytes  # what it wrote to its first serial port


class LockstepProcess:
    """It ends with `close`, with the thread that made it, and with the harness in any case."""

    def __init__(self, binary: SitlBinary, folder: Path) -> None:
        self.binary = binary.path
        self._socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.allow(STUCK_S)
        with theirs, ExitStack() as opened:
            # From memory, neither depends on a file's mode, its path or how its disk is mounted.
            program, preloaded = (_in_memory(code, opened) for code in (binary.code, _library()))
            try:
                self._process = subprocess.Popen(
                    [binary.path],
                    executable=f"/proc/self/fd/{program}",
                    cwd=folder,
                    env={
                        "LD_PRELOAD": f"/proc/self/fd/{preloaded}",
                        "HARNESS_LOCKSTEP_FD": str(theirs.fileno()),
                    },
                    pass_fds=(theirs.fileno(), program, preloaded),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,  # Ctrl-C is for the harness, which then ends it
                )
            except OSError as error:
                self._socket.close()
                raise InputError(f"{binary.path}: cannot be run: {error.strerror}") from None
        self.close = weakref.finalize(self, _end, self._process, self._socket)
        self.receive()

    def allow(self, seconds: float) -> None:
        """How much real time it may take over a step, before it is taken to be stuck."""
        # The kernel's own timeout, unlike Python's, costs no system call for each message.
        limit = struct.pack("ll", *divmod(round(seconds * 1e6), 1_000_000))
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, limit)

    def send(
        self, wait_us: int, state: bytes = b"", sticks: bytes = b"", serial: bytes = b""
    ) -> None:
        """Deliver packets, and let it run until it sends motor commands or `wait_us` has passed."""
        sizes = _REQUEST.pack(wait_us, len(state), len(sticks), len(serial))
        try:
            self._socket.send(b"".join((sizes, state, sticks, serial)))
        except ConnectionError:
            raise self.ended() from None

    def receive(self) -> LockstepReport:
        try:
            message = self._socket.recv(_MOST_REPORTED)
        except BlockingIOError:
            self.close()
            raise RigError(
                f"{self.binary}: it is stuck, and has stopped reading its clock"
            ) from None
        except ConnectionError:
            message = b""
        if not message:
            raise self.ended()
        now_us, has_motors, _, motors_us = _REPORT.unpack_from(message)
        return LockstepReport(now_us, motors_us if has_motors else b"", message[_REPORT.size :])

    def run(
        self, wait_us: int, state: bytes = b"", sticks: bytes = b"", serial: bytes = b""
    ) -> LockstepReport:
        self.send(wait_us, state, sticks, serial)
        return self.receive()

    @property
    def exit_status(self) -> int | None:
        return self._process.returncode

    def ended(self) -> FirmwareEnded:
        """The error that says how it ended."""
        self.close()
        code = self._process.returncode
        how = f"crashed ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"
        return FirmwareEnded(f"{self.binary}: it {how}")


@cache
def _library() -> bytes:
    source = Path(__file__).with_name("lockstep.c")
    return shared_library({source.name: source.read_bytes()}, [source.name], ["-O2"]).read_bytes()


def _in_memory(content: bytes, opened: ExitStack) -> int:
    file = opened.enter_context(os.fdopen(os.memfd_create("sitl"), "wb"))
    file.write(content)
    file.flush()
    return file.fileno()


def _end(process: "subprocess.Popen[bytes]", connection: socket.socket) -> None:
    connection.close()
    process.kill()
    process.wait()
