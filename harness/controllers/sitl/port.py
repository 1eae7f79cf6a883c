"""A SITL build's serial port as a link for the bench, with its clock kept to the computer's.

On its own clock, SITL can take a second to answer when the computer is idle.
"""

import select
import socket
import time
from contextlib import closing, suppress
from pathlib import Path
from threading import Thread

import numpy as np

from firmware_bridge.ports.address import Address
from firmware_bridge.ports.port import Port
from harness.controllers.sitl.firmware import EEPROM, SitlFirmware, state_packets, working_folder
from harness.controllers.sitl.process import SitlBinary
from harness.core.errors import RigError
from harness.core.files import read_bytes

_TICK_US = 1000
_MOST_BYTES = 256  # in a tick, which is well within the firmware's buffer


class SitlPort(Port):
    """It has the settings that were saved in the working directory, and changes none of them."""

    def __init__(self, binary: Path) -> None:
        super().__init__(Address("serial", f"sitl:{binary}"))
        saved = read_bytes(Path(EEPROM), 1) if Path(EEPROM).exists() else None
        with working_folder(saved) as folder:
            firmware = SitlFirmware(SitlBinary(binary), folder)
        self._stream, far_end = socket.socketpair()
        self._thread = Thread(target=_run_in_real_time, args=(firmware, far_end), daemon=True)
        self._thread.start()

    def _read(self, timeout_s: float) -> bytes:
        if not select.select([self._stream], [], [], timeout_s)[0]:
            return b""
        if data := self._stream.recv(4096):
            return data
        raise ConnectionResetError(0, "the firmware ended")

    def _write(self, data: bytes) -> None:
        self._stream.sendall(data)

    def silence_hint(self) -> str:
        return "check that UART1 is set to MSP"

    def fileno(self) -> int:
        return self._stream.fileno()

    def close(self) -> None:
        with suppress(OSError):
            self._stream.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._stream.close()


def _run_in_real_time(firmware: SitlFirmware, stream: socket.socket) -> None:
    """Pass bytes both ways for an aircraft at rest, until either side ends."""
    (at_rest,) = state_packets(np.zeros((1, 3)), 1)
    with stream, closing(firmware), suppress(RigError, OSError):
        report = firmware.run(_TICK_US)
        start_s = time.perf_counter() - report.now_us / 1e6
        while True:
            time.sleep(max(0, start_s + report.now_us / 1e6 - time.perf_counter()))
            received = b""
            if select.select([stream], [], [], 0)[0] and not (received := stream.recv(_MOST_BYTES)):
                return
            report = firmware.run(_TICK_US, at_rest, serial=received)
            stream.sendall(report.serial)
