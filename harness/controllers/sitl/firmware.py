"""Betaflight's SITL protocol: its packets, its command line and MSP."""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from operator import xor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from firmware_bridge.msp.protocol import Command, decode, encode
from harness.controllers.sitl.process import FirmwareEnded, LockstepProcess, SitlBinary
from harness.core.arrays import Array
from harness.core.errors import InputError, RigError

EEPROM = "eeprom.bin"
LONGEST_TICK_US = 25_000

# The time, which stays 0 so that the firmware does not rescale its clock, and the body rates.
_STATE = struct.Struct("<8x3d")
# Then a level aircraft at rest: specific force, attitude, velocity, position and air pressure.
_AT_REST = struct.pack("<14d", 0, 0, -9.80665, 1, 0, 0, 0, *[0] * 6, 101325)
_COUNTS_PER_DPS = 32768 / 2000  # as the firmware reads its gyro
_RADIANS_PER_COUNT = math.radians(1 / 16.4)  # as SITL makes counts of a packet
_CHANNELS = struct.Struct("<8H")
_SET_RAW_RC = 200
_PROMPT = b"\r\n# "
_POLL_US, _POLLS = 10_000, 1000  # it has ten of its own seconds to answer


def state_packets(gyro_dps: Array, yaw_sign: int) -> list[bytes]:
    """A packet for each row [N, 3], from which the firmware reads the nearest gyro count."""
    counts = np.rint(gyro_dps * _COUNTS_PER_DPS)
    # SITL cuts off fractions, and takes forward-right-down axes or, by build, another yaw.
    radians = (counts + np.copysign(0.5, counts)) * _RADIANS_PER_COUNT
    return [_STATE.pack(x, -y, yaw_sign * z) + _AT_REST for x, y, z in radians.tolist()]


def sticks_packet(channels_us: Sequence[int]) -> bytes:
    """One link frame for the UDP port: roll, pitch, throttle, yaw and four switches."""
    return bytes(8) + _CHANNELS.pack(*channels_us) + _CHANNELS.pack(*[1000] * 8)


def sticks_message(channels_us: Sequence[int]) -> bytes:
    """The same for the serial port, in MSP version 1, whose checksum is quick to compute."""
    body = bytes((_CHANNELS.size, _SET_RAW_RC)) + _CHANNELS.pack(*channels_us)
    return b"$M<" + body + bytes((reduce(xor, body),))


@contextmanager
def working_folder(eeprom: bytes | None) -> Iterator[Path]:
    """Where the firmware finds its saved settings. It needs the folder only to start and save."""
    with TemporaryDirectory(prefix="harness-sitl-") as name:
        if eeprom is not None:
            Path(name, EEPROM).write_bytes(eeprom)
        yield Path(name)


class SitlFirmware(LockstepProcess):
    """A Betaflight that has started and answers on its serial port."""

    def __init__(self, binary: SitlBinary, folder: Path) -> None:
        super().__init__(binary, folder)
        year, month, patch = self.ask(Command.FC_VERSION)[:3]
        self.version = (year + 2000 if year >= 25 else year, month, patch)
        self._folder, self._in_cli = folder, False

    def ask(self, command: Command) -> bytes:
        received = bytearray()
        for poll in range(_POLLS):
            # A request is lost if the port is not yet open, so it is repeated.
            received += self.run(_POLL_US, serial=b"" if poll % 10 else encode(command)).serial
            while frame := decode(received):
                if frame[:2] == (b">", command):
                    return frame[2]
        self.close()
        raise InputError(f"{self.binary}: it does not answer MSP on UART1, as Betaflight SITL does")

    def command(self, line: str) -> str | None:
        """Run a line in the CLI. Returns the firmware's complaint, if it has one."""
        if not self._in_cli:
            self._type("#")
            self._in_cli = True
        _, error, complaint = self._type(line + "\n").partition("###ERROR")
        return complaint.partition(":")[2].partition("###")[0].strip().lower() if error else None

    def save(self) -> bytes:
        """End it with the CLI's `save`, and return what it stored."""
        with suppress(FirmwareEnded):
            complaint = self.command("save")
            raise InputError(f"{self.binary}: it did not save its settings: {complaint}")
        if self.exit_status:
            raise self.ended()
        return (self._folder / EEPROM).read_bytes()

    def _type(self, text: str) -> str:
        received = b""
        for poll in range(_POLLS):
            received += self.run(_POLL_US, serial=b"" if poll else text.encode()).serial
            if received.endswith(_PROMPT):
                return received.decode("ascii", "replace")
        raise RigError(f"{self.binary}: its CLI did not answer `{text.strip()}`")
