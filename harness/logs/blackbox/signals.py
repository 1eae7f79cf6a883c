"""From a blackbox log's fields, decoded or exported as CSV, to signals with units."""

import re
import struct

import numpy as np

from harness.core.arrays import Array, Floats, Floats32
from harness.core.rates import STICK_US
from harness.logs.blackbox.header import (
    betaflight_version,
    header_motor_range,
    header_number,
    header_numbers,
    motor_scale,
)
from harness.logs.blackbox.modes import SET_THE_THROTTLE, assisting_modes, first_changes
from harness.logs.blackbox.setpoint import settle_setpoint
from harness.logs.log import Log, new_trace

_WIDTHS = dict.fromkeys(("gyroADC", "gyroUnfilt", "debug", "accSmooth", "setpoint"), 3)
_WIDTHS |= {"rcCommand": 4, "eRPM": 4, "motor": 5}  # a fifth motor means that it is not a quad
FIELDS = frozenset(
    ["vbatLatest", *(f"{name}[{i}]" for name, width in _WIDTHS.items() for i in range(width))]
)

FASTEST_DPS = 4100  # beyond any gyro's range
_GYRO_SCALED = [6]  # the `debug_mode` that logged the raw gyro before it had a field
_HIGH_RESOLUTION = "blackbox_high_resolution"
# Lines that the firmware writes from a release on, each with one that it writes earlier. They show
# a header that lost whole lines, where a default would otherwise stand in for a setting.
_ALWAYS_WRITTEN = {
    "deadband": ((3, 1), "Firmware date"),
    "yaw_deadband": ((3, 1), "Firmware date"),
    "rate_limits": ((4, 0), "Firmware date"),
    "rates_type": ((4, 2), "rates"),
    "motor_poles": ((4, 3), "dshot_bidir"),
    "motor_output_limit": ((4, 3), "Firmware date"),
    _HIGH_RESOLUTION: ((4, 4), "Firmware date"),
}


def blackbox_log(
    index: int,
    form: str,
    header: dict[str, str],
    t_s: Floats,
    columns: dict[str, Array],
    notes: dict[str, str],
    adjusted_s: dict[int, float],
) -> Log:
    """A log from its fields' logged values and its in-flight adjustments. `notes` is added to."""
    trace = None
    if len(t_s) and _stack(columns, "gyroADC", 3) is None:
        notes["unreadable"] = "the gyro (gyroADC) was not logged"
    elif len(t_s) and (line := _lost_scale(header, columns)):
        notes["unreadable"] = f"its header lacks '{line}', which gives the unit of its rates"
    elif len(t_s):
        if form == "blackbox" and (lost := _lost_lines(header)):
            notes["header_damaged"] = f"its header is cut or damaged, and lacks {', '.join(lost)}"
        signals = _gyro_and_sticks(header, columns) | _motors_and_sensors(header, columns)
        if "header_damaged" in notes and not header_numbers(header, "motor_poles"):
            signals.pop("rpm", None)
        _mark_changes(header, t_s, columns, adjusted_s, signals, notes)
        if "sticks" in signals:
            settle_setpoint(form, header, t_s, signals, notes)
        for name in {"rate_dps", "setpoint_dps"} & signals.keys():
            impossible = np.abs(signals[name]) > FASTEST_DPS
            if impossible.any():
                signals[name][impossible] = np.nan
                notes.setdefault("damaged", "frames with impossible rates were dropped")
        trace = new_trace(t_s, signals)
    if trace is None and "unreadable" not in notes:
        notes["empty"] = "holds no frames"
    return Log(index, form, header.get("Firmware revision", ""), trace, header, notes)


def _lost_lines(header: dict[str, str]) -> list[str]:
    version = betaflight_version(header) or (0, 0)
    return [
        line
        for line, (since, earlier) in _ALWAYS_WRITTEN.items()
        if version >= since and earlier in header and not header_numbers(header, line)
    ]


def _lost_scale(header: dict[str, str], columns: dict[str, Array]) -> str:
    """The header line without which the logged rates have no unit, if it is missing."""
    version = betaflight_version(header)
    if version and version < (3, 1) and not header.keys() & {"gyro_scale", "gyro.scale"}:
        return "gyro_scale"
    shown = "rcCommand[3]" in columns or header_numbers(header, _HIGH_RESOLUTION)
    if version and version >= (4, 4) and "setpoint[0]" in columns and not shown:
        return _HIGH_RESOLUTION
    return ""


def _resolution(header: dict[str, str], columns: dict[str, Array]) -> int:
    """Counts for a unit. The throttle, which starts at 1000, shows it whatever the header lacks."""
    if "rcCommand[3]" in columns:
        return 10 if np.median(columns["rcCommand[3]"]) > 5000 else 1
    return 10 if header_number(header, _HIGH_RESOLUTION, 0) == 1 else 1


def _mark_changes(
    header: dict[str, str],
    t_s: Floats,
    columns: dict[str, Array],
    adjusted_s: dict[int, float],
    signals: dict[str, Array],
    notes: dict[str, str],
) -> None:
    """Add to `signals` and `notes` where the flight was not acro under the header's settings."""
    version = betaflight_version(header)
    modes = assisting_modes(version, columns)
    off_curve = list(modes.values())
    if modes:
        notes["assisted"] = f"it was flown with {' and '.join(modes)}"
    automatic = [modes[name] for name in SET_THE_THROTTLE if name in modes]
    if automatic and {"throttle", "motors"} <= signals.keys():
        idle, top = header_motor_range(header)
        given = np.clip((signals["motors"].mean(axis=1) - idle) / max(top - idle, 0.01), 0, 1)
        # The throttle stick may be down all the way home, which must not read as a landing.
        signals["throttle"] = np.maximum(signals["throttle"], given * np.any(automatic, axis=0))
    rates_s, gains_s = first_changes(version, adjusted_s)
    if rates_s is not None:
        notes["rates_changed"] = f"its rates were changed in flight, at {rates_s - t_s[0]:.1f} s"
        off_curve.append(t_s >= rates_s)
    if gains_s is not None:
        notes["gains_changed"] = f"its tune was changed in flight, at {gains_s - t_s[0]:.1f} s"
    if off_curve:
        signals["off_curve"] = np.any(off_curve, axis=0)


def _stack(columns: dict[str, Array], name: str, width: int) -> Floats32 | None:
    keys = [f"{name}[{i}]" for i in range(width)]
    if not all(key in columns for key in keys):
        return None
    return np.stack([columns[key] for key in keys], axis=1, dtype=np.float32, casting="unsafe")


def _gyro_scale(header: dict[str, str]) -> float:
    """Degrees a second per count. The header holds the bits of a float, which is 1 from 3.1 on."""
    text = header.get("gyro_scale", header.get("gyro.scale", ""))
    if not re.fullmatch(r"0x[0-9a-fA-F]{8}", text):
        return 1.0
    scale: float = struct.unpack(">f", bytes.fromhex(text[2:]))[0]
    return scale if 0.01 < scale < 1 else 1.0


def _gyro_and_sticks(header: dict[str, str], columns: dict[str, Array]) -> dict[str, Array]:
    resolution = _resolution(header, columns)
    signals: dict[str, Array] = {}
    for signal, name, scale in (
        ("rate_dps", "gyroADC", _gyro_scale(header)),
        ("gyro_dps", "gyroUnfilt", 1.0),
        ("setpoint_dps", "setpoint", 1.0),
    ):
        if (values := _stack(columns, name, 3)) is not None:
            signals[signal] = values * scale / resolution
    # The debug modes were numbered anew after 4.5.
    numbered_so = (betaflight_version(header) or (9, 9)) <= (4, 5)
    raw_in_debug = numbered_so and header_numbers(header, "debug_mode") == _GYRO_SCALED
    if raw_in_debug and (values := _stack(columns, "debug", 3)) is not None:
        signals.setdefault("gyro_dps", values)
    if (command := _stack(columns, "rcCommand", 4)) is not None:
        # The command is what is left after the deadband, and already has the body axes' signs.
        names = ("deadband", "deadband", "yaw_deadband")
        deadband = np.clip([header_number(header, name, 0) for name in names], 0, 100)
        travel = (resolution * (STICK_US - deadband)).astype(np.float32)
        signals["sticks"] = np.clip(command[:, :3] / travel, -1, 1)
        signals["throttle"] = np.clip(command[:, 3] / (1000 * resolution) - 1, 0, 1)
    return signals


def _motors_and_sensors(header: dict[str, str], columns: dict[str, Array]) -> dict[str, Array]:
    signals: dict[str, Array] = {}
    if "motor[4]" not in columns and (motors := _stack(columns, "motor", 4)) is not None:
        lowest = header_number(header, "motorOutput", float(np.percentile(motors, 1)))
        zero, full = motor_scale(lowest)
        signals["motors"] = np.clip((motors - zero) / (full - zero), 0, 1)
        if (erpm := _stack(columns, "eRPM", 4)) is not None and erpm.any():
            signals["rpm"] = erpm * (200 / max(header_number(header, "motor_poles", 14), 2))
    one_g = header_number(header, "acc_1G", 0)
    if one_g > 0 and (accel := _stack(columns, "accSmooth", 3)) is not None and accel.any():
        signals["accel_g"] = accel / one_g
    if "vbatLatest" in columns and columns["vbatLatest"].any():
        counts_a_volt = 100 if (betaflight_version(header) or (4, 0)) >= (4, 0) else 10
        signals["battery_v"] = columns["vbatLatest"].astype(np.float32) / counts_a_volt
    return signals
