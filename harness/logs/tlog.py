"""MAVLink telemetry logs: frames as a ground station received them, each after an 8-byte time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from harness.core.arrays import Array
from harness.logs.log import FRD_TO_FLU, TLOG_RECORD, Log, new_trace

STALE_S = 0.5  # a target older than this is no longer what the controller is following
_STAMP_BYTES = 8
_WANTED = {
    mavlink.MAVLINK_MSG_ID_HEARTBEAT,
    mavlink.MAVLINK_MSG_ID_ATTITUDE,
    mavlink.MAVLINK_MSG_ID_ATTITUDE_TARGET,
    mavlink.MAVLINK_MSG_ID_PID_TUNING,
    mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE,
}
_FIRMWARE = {mavlink.MAV_AUTOPILOT_PX4: "PX4", mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA: "ArduPilot"}


def read_tlog(data: bytes) -> list[Log]:
    """A log for each time that each vehicle was switched on, in the order first heard."""
    notes: dict[str, str] = {}
    messages = list(_messages(data, notes))
    beats = (m for m in messages if m.get_type() == "HEARTBEAT" and m.autopilot in _FIRMWARE)
    vehicles = {_sender(beat): _FIRMWARE[beat.autopilot] for beat in beats}
    if not vehicles:
        return [Log(1, "tlog", "", None, notes={**notes, "empty": "holds no autopilot's messages"})]
    boots = [
        (firmware, boot)
        for sender, firmware in vehicles.items()
        for boot in _boots([message for message in messages if _sender(message) == sender])
    ]
    return [_log(index, *boot, dict(notes)) for index, boot in enumerate(boots, 1)]


def _boots(messages: list[Any]) -> list[list[Any]]:
    boots: list[list[Any]] = [[]]
    last_ms = 0
    for message in messages:
        if message.get_type() == "ATTITUDE":
            if message.time_boot_ms < last_ms - 5000:
                boots.append([])
            last_ms = message.time_boot_ms
        boots[-1].append(message)
    return boots


def _sender(message: Any) -> tuple[int, int]:
    return message.get_srcSystem(), message.get_srcComponent()


def _messages(data: bytes, notes: dict[str, str]) -> Iterator[Any]:
    """The wanted messages. The others, positions among them, are stepped over undecoded."""
    decoder = mavlink.MAVLink(None)
    at = 0
    while record := TLOG_RECORD.search(data, at):
        start = record.start() + _STAMP_BYTES
        head = data[start : start + 10].ljust(10, b"\0")
        if head[0] == mavlink.PROTOCOL_MARKER_V1:
            size, kind = head[1] + 8, head[5]
        else:
            size, kind = head[1] + 12 + 13 * (head[2] & 1), int.from_bytes(head[7:], "little")
        if record.start() != at:
            notes["damaged"] = "damaged in places, which were skipped"
        at = start + size
        if kind in _WANTED and at <= len(data):
            try:
                yield decoder.decode(bytearray(data[start:at]))
            except mavlink.MAVError:
                notes["damaged"] = "damaged in places, which were skipped"
    if at != len(data):
        notes["cut"] = "cut off in the middle of a message"


def _log(index: int, firmware: str, messages: list[Any], notes: dict[str, str]) -> Log:
    """Each row is: time, target, measured rate, thrust, flying."""
    attitude: list[list[float]] = []
    tuning: list[list[float]] = []
    target, target_s = [np.nan] * 4, -np.inf
    axes = {}
    now_s, active, landed = 0.0, False, False
    # Messages are paired by their order, since PX4 leaves the time in its targets stale.
    for message in messages:
        kind = message.get_type()
        if kind == "HEARTBEAT":
            armed = message.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED
            active = bool(armed) and message.system_status != mavlink.MAV_STATE_STANDBY
        elif kind == "EXTENDED_SYS_STATE":
            landed = message.landed_state == mavlink.MAV_LANDED_STATE_ON_GROUND
        elif kind == "ATTITUDE_TARGET":
            rates = message.body_roll_rate, message.body_pitch_rate, message.body_yaw_rate
            target, target_s = [*rates, message.thrust], now_s
        elif kind == "ATTITUDE":
            now_s = message.time_boot_ms / 1000
            wanted = target[:3] if now_s - target_s <= STALE_S else [np.nan] * 3
            measured = message.rollspeed, message.pitchspeed, message.yawspeed
            attitude.append([now_s, *wanted, *measured, target[3], active and not landed])
        elif message.axis in (1, 2, 3):
            axes[message.axis] = message.desired, message.achieved
            if len(axes) == 3:
                pairs = [axes[axis][side] for side in (0, 1) for axis in (1, 2, 3)]
                tuning.append([now_s, *pairs, target[3], active and not landed])
                axes = {}
    if not attitude:
        return Log(index, "tlog", firmware, None, notes={**notes, "empty": "holds no ATTITUDE"})
    rows = np.array(attitude, np.float64)
    rows[:, 1:7] = np.degrees(rows[:, 1:7])
    if len(tuning) > 1:
        rows = _in_degrees(np.array(tuning, np.float64), rows)
    elif firmware == "ArduPilot":
        notes["shaped_target"] = (
            "without PID_TUNING for all three axes (GCS_PID_MASK 7), the setpoint is ArduPilot's "
            "shaped target and not its rate loop's input"
        )
    signals = {"rate_dps": rows[:, 4:7] * FRD_TO_FLU, "flying": rows[:, 8] == 1}
    lost_share = 0.0
    if np.isfinite(rows[:, 1:4]).any():
        signals["setpoint_dps"] = rows[:, 1:4] * FRD_TO_FLU
        # Some modes send no target. At either end of a flight that would leave no gap to count.
        lost_share = np.isnan(rows[signals["flying"], 1]).sum() / max(signals["flying"].sum(), 1)
    if np.isfinite(rows[:, 7]).any():
        signals["throttle"] = np.clip(np.nan_to_num(rows[:, 7]), 0, 1)
    return Log(index, "tlog", firmware, new_trace(rows[:, 0], signals), {}, notes, lost_share)


def _in_degrees(tuning: Array, attitude: Array) -> Array:
    """PID_TUNING is in deg/s or rad/s, by version; ATTITUDE's rates tell which."""
    same_time = np.minimum(np.searchsorted(attitude[:, 0], tuning[:, 0]), len(attitude) - 1)
    if 8 * np.nansum(np.abs(tuning[:, 4:7])) < np.nansum(np.abs(attitude[same_time, 4:7])):
        tuning[:, 1:7] = np.degrees(tuning[:, 1:7])
    return tuning
