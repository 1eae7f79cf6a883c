"""ArduPilot DataFlash logs, binary or as text, through pymavlink."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pymavlink import DFReader

from harness.core.arrays import Array
from harness.core.constants import GRAVITY_MPS2
from harness.logs.log import DATAFLASH_START, FRD_TO_FLU, Log, latest, new_trace, quietly

# The names of RATE's desired and actual rates, now and before 3.3.
_RATE_FIELDS = (
    ("RDes", "PDes", "YDes", "R", "P", "Y"),
    ("RllDes", "PitDes", "YawDes", "Rll", "Pit", "Yaw"),
)
_IMU_FIELDS = ("GyrX", "GyrY", "GyrZ", "AccX", "AccY", "AccZ")
_FLYING_AFTER = {11: False, 18: False, 28: True}  # events: disarmed, landed, not landed


def read_dataflash(path: Path, data: bytes, binary: bool) -> Log:
    notes: dict[str, str] = {}
    start = DATAFLASH_START if binary else b"FMT, 128, 89,"
    with _from(path, data, data.index(start)) as file, quietly(path, "a DataFlash log", notes):
        reader = (DFReader.DFReader_binary if binary else DFReader.DFReader_text)(str(file))
        try:
            firmware, rows, imu = _read_rows(reader)
            # Formats have carried units since 3.6, by when RATE had long been in deg/s.
            old = len(rows) > 0 and "FMTU" not in reader.messages
            centi = old and _in_centidegrees(imu[:, 1:4], rows[:, 4:7], firmware)
            if binary and _ends_inside_a_message(reader):
                notes["cut"] = "cut off in the middle of a message"
        finally:
            reader.close()
    if len(rows) == 0:
        notes["empty"] = "holds no RATE messages; set bit 0 or 1 of LOG_BITMASK"
        return Log(1, "dataflash", firmware, None, notes=notes)
    scale = FRD_TO_FLU / (100 if centi else 1)
    signals = {"setpoint_dps": rows[:, 1:4] * scale, "rate_dps": rows[:, 4:7] * scale}
    if np.isfinite(rows[:, 7]).all():
        signals["throttle"] = np.clip(rows[:, 7] / (1000 if centi else 1), 0, 1)
    if rows[:, 8].any() or "throttle" not in signals:
        signals["flying"] = rows[:, 8] == 1
    if np.nan_to_num(imu[:, 4:]).any():
        signals["accel_g"] = latest(imu[:, 0], imu[:, 4:], rows[:, 0]) * FRD_TO_FLU / GRAVITY_MPS2
    return Log(1, "dataflash", firmware, new_trace(rows[:, 0], signals), notes=notes)


@contextmanager
def _from(path: Path, data: bytes, start: int) -> Iterator[Path]:
    """The log as a file without what comes before it, such as a console's text."""
    if start == 0:
        yield path
        return
    with TemporaryDirectory() as folder:
        Path(folder, "log").write_bytes(memoryview(data)[start:])
        yield Path(folder, "log")


def _read_rows(reader: Any) -> tuple[str, Array, Array]:
    """The firmware, a row for each RATE, and one for each sample of the first IMU.

    The former have time, desired rates, actual rates, throttle and flying; the latter have time,
    gyro and acceleration.
    """
    firmware, flying, rows, imu = "", False, [], []
    while (message := reader.recv_match(type=["RATE", "EV", "MSG", "IMU"])) is not None:
        if message.get_type() == "EV":
            flying = _FLYING_AFTER.get(message.Id, flying)
        elif message.get_type() == "MSG":
            if not firmware and str(message.Message).startswith(("Ardu", "APM:")):
                firmware = message.Message
        else:
            fields = message.to_dict()
            t_s = fields["TimeUS"] / 1e6 if "TimeUS" in fields else fields["TimeMS"] / 1e3
            if message.get_type() == "RATE":
                names = _RATE_FIELDS[0] if "RDes" in fields else _RATE_FIELDS[1]
                throttle = fields.get("AOut", fields.get("AccOut", np.nan))
                rows.append([t_s, *(fields[name] for name in names), throttle, flying])
            elif fields.get("I", 0) == 0:
                imu.append([t_s, *(fields.get(name, np.nan) for name in _IMU_FIELDS)])
    return firmware or "ArduPilot", np.array(rows, np.float64), np.reshape(imu, (-1, 7))


def _in_centidegrees(gyro: Array, rates: Array, firmware: str) -> bool:
    """The unit changed between 3.3 and 3.4. The IMU, always in rad/s, tells which it is."""
    if len(gyro) == 0:
        return "V3.3" in firmware
    return bool(np.nanmean(np.abs(rates)) > 10 * np.nanmean(np.abs(np.degrees(gyro))))


def _ends_inside_a_message(reader: Any) -> bool:
    ends = [
        found[-1] + reader.formats[kind].len for kind, found in enumerate(reader.offsets) if found
    ]
    rest = reader.data_map[max(ends, default=0) :][:2]
    return bool(max(ends, default=0) > reader.data_len or rest in (b"\xa3", b"\xa3\x95"))
