"""A `harness serve` on this computer, for a run that names no link."""

import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from firmware_bridge.policy.file import PolicyFile
from harness.core.errors import RigError
from harness.rigs.companion import CompanionConfig


@dataclass(frozen=True)
class Served:
    """What a `harness serve` must be running."""

    policy: PolicyFile
    loop_hz: float
    yaw_reversed: bool | None = None  # the airframe's; None for a policy that commands no motors


def loopback_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


class LocalServe:
    """It calls the rig over TCP, and so ends by itself even if the rig is killed."""

    def __init__(self, served: Served, address: str, config: CompanionConfig) -> None:
        # With -m, a folder named `harness` in the user's working folder would be run instead.
        root = Path(__file__).resolve().parents[3]
        command = [sys.executable, "-m", "harness", "serve", str(served.policy.path.resolve())]
        command += ["--link", f"tcp:{address}", "--loop-hz", repr(served.loop_hz)]
        command += ["--runtime", config.runtime or "onnxruntime", "--task", served.policy.task]
        if served.yaw_reversed is not None:
            command += ["--props-out" if served.yaw_reversed else "--props-in"]
        if config.key_file is not None:
            command += ["--key-file", str(config.key_file.resolve())]
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the process)
        self._process = subprocess.Popen(
            command,
            cwd=root,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
            start_new_session=True,  # Ctrl-C is the rig's to handle
        )

    def require_running(self) -> None:
        if self._process.poll() is not None:
            self._errors.seek(0)
            said = self._errors.read().decode(errors="replace").strip().removeprefix("error: ")
            raise RigError(f"the local `harness serve` ended: {said[-1000:] or 'it was killed'}")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._errors.close()
