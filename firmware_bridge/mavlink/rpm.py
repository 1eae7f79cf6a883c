"""Motor speeds as the ESCs report them."""

import struct
from typing import ClassVar

from firmware_bridge.mavlink.link import Message, mavlink

RPM_STREAMS = {"px4": "ESC_STATUS", "ardupilot": "ESC_TELEMETRY_1_TO_4"}

_ARDUPILOT_FIRST = {f"ESC_TELEMETRY_{n + 1}_TO_{n + 4}": n for n in range(0, 32, 4)}


class EscStatus(mavlink.MAVLink_message):  # type: ignore[misc]
    """PX4's ESC_STATUS, which pymavlink leaves out because it is marked as work in progress."""

    id = 291
    msgname = "ESC_STATUS"
    fieldnames: ClassVar = ["index", "time_usec", "rpm", "voltage", "current"]
    orders: ClassVar = [4, 0, 1, 2, 3]
    lengths: ClassVar = [1, 4, 4, 4, 1]
    crc_extra = 10
    unpacker = struct.Struct("<Q4i4f4fB")

    def __init__(self, *values: object) -> None:
        super().__init__(self.id, self.msgname)
        self._fieldnames = self.fieldnames
        for name, value in zip(self.fieldnames, values, strict=True):
            setattr(self, name, value)


mavlink.mavlink_map.setdefault(EscStatus.id, EscStatus)


def reported_rpm(message: Message) -> dict[int, float]:
    """By ESC, from 0; empty for any other message."""
    kind = message.get_type()
    first = message.index if kind == "ESC_STATUS" else _ARDUPILOT_FIRST.get(kind)
    return {} if first is None else {first + n: abs(rpm) for n, rpm in enumerate(message.rpm)}
