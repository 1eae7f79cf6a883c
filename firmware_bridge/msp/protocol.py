"""Betaflight's serial protocol, in version 2, whose CRC guards a motor command better than v1's.

Outside a frame, `R` reboots a disarmed board into its bootloader and `#` opens its command line,
so nothing but whole frames is ever written.
"""

import struct
import time
from enum import IntEnum
from typing import Any

from firmware_bridge.errors import RigError
from firmware_bridge.ports.port import Port

_HEADER = struct.Struct("<3sBHH")  # marker, flag, command, length
_MAX_PAYLOAD = 1024  # our replies are far shorter, so more is a damaged length
_REPLY_S = 0.3
_ATTEMPTS = 8


class Command(IntEnum):
    """All that the harness can send. The two `SET_` commands belong to the motor test."""

    API_VERSION = 1
    FC_VARIANT = 2
    FC_VERSION = 3
    BOARD_INFO = 4
    FEATURE_CONFIG = 36
    MIXER_CONFIG = 42
    RX_CONFIG = 44
    ADVANCED_CONFIG = 90
    FILTER_CONFIG = 92
    PID_ADVANCED = 94
    SET_ARMING_DISABLED = 99
    STATUS = 101
    RAW_IMU = 102
    MOTOR = 104
    RC_TUNING = 111
    PID = 112
    RC_DEADBAND = 125
    BATTERY_STATE = 130
    MOTOR_CONFIG = 131
    MOTOR_TELEMETRY = 139
    SET_MOTOR = 214


class Unsupported(RigError):
    """The board answered that it does not know a command."""


def crc8(data: bytes | bytearray) -> int:
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = ((crc << 1) ^ (0xD5 if crc & 0x80 else 0)) & 0xFF
    return crc


def encode(command: int, payload: bytes = b"", direction: bytes = b"<") -> bytes:
    frame = _HEADER.pack(b"$X" + direction, 0, command, len(payload)) + payload
    return frame + bytes([crc8(frame[3:])])


def decode(buffer: bytearray) -> tuple[bytes, int, bytes] | None:
    """Take the first valid frame, and all before it, out of `buffer`: direction, command, data."""
    start = -1
    while (start := buffer.find(b"$X", start + 1)) >= 0 and len(buffer) > start + _HEADER.size:
        marker, _, command, length = _HEADER.unpack_from(buffer, start)
        end = start + _HEADER.size + length
        if end < len(buffer) and crc8(buffer[start + 3 : end]) == buffer[end]:
            payload = bytes(buffer[start + _HEADER.size : end])
            del buffer[: end + 1]
            return marker[2:], command, payload
    del buffer[: -(_HEADER.size + _MAX_PAYLOAD)]
    return None


class Msp:
    def __init__(self, port: Port) -> None:
        self.port = port
        self.sent = 0
        self.unanswered = 0

    def ask(self, command: Command, payload: bytes = b"") -> bytes | None:
        """Send once. Returns the reply, or None if none came in time."""
        deadline = time.perf_counter() + _REPLY_S
        # Replies carry no request number, so a late one must not pass for the next.
        while self.port.read(0) and time.perf_counter() < deadline:
            pass
        self.port.write(encode(command, payload))
        self.sent += 1
        buffer = bytearray()
        while (left_s := deadline - time.perf_counter()) > 0:
            buffer += self.port.read(left_s)
            while frame := decode(buffer):
                if frame[:2] == (b">", command):
                    return frame[2]
                if frame[:2] == (b"!", command):
                    raise Unsupported(f"this Betaflight build has no MSP_{command.name}")
        self.unanswered += 1
        return None

    def request(self, command: Command, payload: bytes = b"") -> bytes:
        """Send until answered."""
        for _ in range(_ATTEMPTS):
            if (reply := self.ask(command, payload)) is not None:
                return reply
        raise RigError(
            f"{self.port.address}: Betaflight stopped answering (MSP_{command.name}); check its "
            "power and the cable"
        )

    def read(self, command: Command, layout: str) -> tuple[Any, ...]:
        """The leading fields of a reply. Newer firmware appends more."""
        return unpack(command, layout, self.request(command))


def unpack(command: Command, layout: str, reply: bytes, offset: int = 0) -> tuple[Any, ...]:
    try:
        return struct.unpack_from(layout, reply, offset)
    except struct.error:
        raise RigError(f"the reply to MSP_{command.name} is too short") from None
