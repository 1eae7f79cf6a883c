"""A test board that answers MSP as Betaflight 4.5.5 did in the recorded session."""

import random
import struct
from pathlib import Path

from firmware_bridge.msp.protocol import crc8, encode
from tests.firmware_bridge.wires import Device

SESSION = Path(__file__).parents[1] / "data" / "betaflight" / "msp_session.txt"


def session():
    """The recorded (request, reply) pairs, as frames."""
    lines = [line for line in SESSION.read_text().splitlines() if line[:1] in ("<", ">")]
    pairs = zip(lines[::2], lines[1::2], strict=True)
    return [(bytes.fromhex(a[2:]), bytes.fromhex(b[2:])) for a, b in pairs if "no reply" not in b]


def content(frame):
    """The command and payload of a frame of either version."""
    if frame[1:2] == b"M":
        return frame[4], frame[5:-1]
    return int.from_bytes(frame[4:6], "little"), frame[8:-1]


class Betaflight(Device):
    def __init__(self, wire, **state):
        super().__init__(wire)
        self.replies = dict(content(reply) for _, reply in reversed(session()) if reply[2] == 62)
        # Not in the recording; laid out as the simulator answers them.
        self.replies |= {
            4: b"S405",
            36: struct.pack("<I", 1 << 22 | 1 << 28),
            42: bytes([3, 0]),
            44: struct.pack("<BHHH23xBB", 0, 1900, 1500, 1050, 30, 1),
            90: struct.pack("<BBBBHH", 1, 1, 0, 7, 480, 550),
            125: bytes(5),
            130: struct.pack("<B8xH", 4, 1620),
            131: struct.pack("<HHHBBBB", 1070, 2000, 1000, 4, 14, 1, 0),
        }
        self.motors_us = [1000] * 4
        self.armed = self.busy = False
        self.flags = 0
        self.blocks_arming = True
        assert set(state) <= set(vars(self))
        vars(self).update(state)
        self.heard, self.stray = [], bytearray()
        self._buffer = bytearray()

    def spinning(self):
        return max(self.motors_us) > 1000

    def answer(self, command, payload):
        if command == 214:  # with no timeout, and whatever the arming flags
            self.motors_us = list(struct.unpack_from("<4H", payload))
        elif command == 99:
            self.flags |= self.blocks_arming << 16
        elif command == 104:
            return struct.pack("<4H8x", *self.motors_us)
        elif command == 139:
            return b"\4" + b"".join(struct.pack("<I9x", 40 * (us - 1000)) for us in self.motors_us)
        elif command == 102:
            return struct.pack("<6x3h6x", *(random.randint(-2, 2) for _ in range(3)))
        elif command == 101:
            status = bytearray(self.replies[101])
            status[6], status[17:21] = self.armed, struct.pack("<I", self.flags)
            return bytes(status)
        return self.replies.get(command)

    def serve(self):
        buffer = self._buffer
        buffer += self.read(0.01)
        while buffer:
            size = 9 + int.from_bytes(buffer[6:8], "little")
            if b"$X<".startswith(buffer[:3]) and len(buffer) < size:
                return
            if buffer[:3] != b"$X<" or crc8(buffer[3 : size - 1]) != buffer[size - 1]:
                self.stray.append(buffer.pop(0))  # where a real board may reboot, or open its CLI
                continue
            command, payload = content(bytes(buffer[:size]))
            del buffer[:size]
            self.heard.append((command, payload))
            reply = self.answer(command, payload)
            if not self.busy:
                self.write(encode(command, reply or b"", b"!" if reply is None else b">"))
