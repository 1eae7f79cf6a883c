"""Reading and writing a vehicle's parameters.

A parameter travels in a float field. ArduPilot casts integers to float; PX4 puts the integer's
own bytes there, and some of those patterns do not survive being a Python float. So values are
taken from, and put into, the frame's bytes.
"""

import struct

from firmware_bridge.errors import RigError
from firmware_bridge.mavlink.link import Message, mavlink
from firmware_bridge.mavlink.vehicle import Vehicle

# By MAV_PARAM_TYPE, each padded to the field's four bytes.
_INTEGER_FORMATS = {1: "<B3x", 2: "<b3x", 3: "<H2x", 4: "<h2x", 5: "<I", 6: "<i"}
_CAST, _BYTEWISE = 131072, 16  # bits of AUTOPILOT_VERSION.capabilities
_ATTEMPTS = 10
_REPLY_S = 0.4
_BATCH = 20  # ArduPilot queues this many requests and drops the rest


def _format(vehicle: Vehicle, kind: int) -> str:
    version = vehicle.latest.get("AUTOPILOT_VERSION")
    declared = 0 if version is None else version.capabilities & (_CAST | _BYTEWISE)
    # ArduCopter 4.6 declares neither.
    bytewise = declared == _BYTEWISE if declared else vehicle.firmware == "px4"
    return _INTEGER_FORMATS.get(kind, "<f") if bytewise else "<f"


def _field(message: Message) -> bytes:
    frame = message.get_msgbuf()
    start = 10 if frame[0] == mavlink.PROTOCOL_MARKER_V2 else 6
    return bytes(frame[start : start + 4])


def _value(vehicle: Vehicle, message: Message) -> float:
    value: float = struct.unpack(_format(vehicle, message.param_type), _field(message))[0]
    return int(value) if message.param_type in _INTEGER_FORMATS else value


def _fetch(vehicle: Vehicle, name: str) -> Message:
    for _ in range(_ATTEMPTS):
        vehicle.link.mav.param_request_read_send(*vehicle.target, name.encode(), -1)
        if message := vehicle.wait_for("PARAM_VALUE", _REPLY_S, lambda m: m.param_id == name):
            return message
    raise RigError(f"the vehicle did not send the parameter {name}; it may not have one")


def read_parameter(vehicle: Vehicle, name: str) -> float:
    return _value(vehicle, _fetch(vehicle, name))


def write_parameter(vehicle: Vehicle, name: str, value: float) -> None:
    """Set a parameter in the vehicle's own type, and see the new value come back."""
    kind = _fetch(vehicle, name).param_type
    layout = _format(vehicle, kind)
    field = struct.pack(layout, value if layout == "<f" else round(value))
    mav = vehicle.link.mav
    message = mav.param_set_encode(*vehicle.target, name.encode(), 0, kind)
    payload = field + struct.pack("<BB16sB", *vehicle.target, name.encode(), kind)
    message.pack = lambda *_, **__: message._pack(mav, message.crc_extra, payload)
    for _ in range(_ATTEMPTS):
        vehicle.link.send(message)
        # PX4 echoes twice, so the name alone could be the answer to an earlier write.
        if vehicle.wait_for(
            "PARAM_VALUE", _REPLY_S, lambda m: m.param_id == name and _field(m) == field
        ):
            return
    raise RigError(f"the vehicle did not take the value {value:g} for {name}")


def download_parameters(vehicle: Vehicle) -> dict[str, float]:
    """Every parameter. Those lost on the way are asked for again; a partial list is an error."""
    by_index: dict[int, Message] = {}
    count = 0

    def keep(message: Message) -> None:
        nonlocal count
        # Index 65535 marks PX4's hash and ArduPilot's echo of a write.
        if message.get_type() == "PARAM_VALUE" and message.param_index < message.param_count:
            if message.param_count != count:  # enabling a feature renumbers the list
                by_index.clear()
            count = message.param_count
            by_index[message.param_index] = message

    def collect(wanted: list[int]) -> bool:
        """Wait until these have come, or nothing new does. Returns whether anything came."""
        before = seen = len(by_index)
        while vehicle.wait(_REPLY_S, until=lambda: len(by_index) != seen):  # noqa: B023
            seen = len(by_index)
            if seen == count or (wanted and all(index in by_index for index in wanted)):
                break
        return seen != before

    mav, fruitless = vehicle.link.mav, 0
    with vehicle.listening(keep):
        while not count or len(by_index) < count:
            gaps = [index for index in range(count) if index not in by_index][:_BATCH]
            if not count:
                mav.param_request_list_send(*vehicle.target)
            for index in gaps:
                mav.param_request_read_send(*vehicle.target, b"", index)
            fruitless = 0 if collect(gaps) else fruitless + 1
            if fruitless == _ATTEMPTS:
                raise RigError(
                    f"the vehicle sent {len(by_index)} of its {count or 'unknown number of'} "
                    "parameters and then no more"
                )
    return {message.param_id: _value(vehicle, message) for message in by_index.values()}
