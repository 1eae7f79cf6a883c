"""A motor timeout for firmware that has none, kept by a process that survives this one.

That process shares the open port, and it alone writes the frames that turn a motor, so none turns
without it. When they stop coming, for whatever reason, it stops the motors and ends.
"""

import os
import select
import subprocess
import sys

from firmware_bridge.bench.motors import watchdog as motor_guard_process
from firmware_bridge.errors import RigError
from firmware_bridge.ports.port import Port

LAPSE_S = 1.0  # longer than the replies that are waited for between two frames
_START_S = 10.0


class MotorGuard:
    """Ready once made. Every frame must be as long as `stop`."""

    def __init__(self, port: Port, stop: bytes) -> None:
        if os.name != "posix":
            raise RigError("only Linux and macOS can share a port with the motors' guard")
        arguments = (port.fileno(), stop.hex(), _START_S, LAPSE_S, *(port.peer or ()))
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", motor_guard_process.__file__, *map(str, arguments)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[port.fileno()],
                start_new_session=True,  # out of reach of the terminal and of a group's signals
            )
        except OSError as error:
            raise RigError(f"the motors' guard did not start, so none is run: {error}") from None
        assert self._process.stdin is not None and self._process.stdout is not None
        self._frames = self._process.stdin
        with self._process.stdout as said:
            ready = select.select([said], [], [], _START_S)[0] and said.read(5) == b"ready"
        if not ready:
            self._process.kill()
            self.close()
            raise RigError("the motors' guard did not start, so none is run")

    def drive(self, frame: bytes) -> None:
        try:
            self._frames.write(frame)
        except BrokenPipeError:
            raise RigError(
                f"the motors' guard has ended, as it does if this program pauses for {LAPSE_S:g} s"
            ) from None

    def stop(self) -> None:
        """Have it stop the motors, after any frame that it still holds."""
        self._frames.close()

    def close(self) -> None:
        self.stop()
        try:
            self._process.wait(_START_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
