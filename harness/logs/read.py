"""Any flight log, recognised by its content."""

from pathlib import Path

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.betaflight.header import BLACKBOX_START
from harness.core.errors import InputError
from harness.core.files import read_bytes
from harness.core.flights import Trace
from harness.core.rates import RateCurve
from harness.logs.airborne import Airborne, find_airborne
from harness.logs.log import DATAFLASH_START, OFF_THE_CURVE, TLOG_RECORD, Log

MAX_LOG_MB = 1024
_START_BYTES = 1 << 16
_SUFFIXES = (".bbl", ".bfl", ".ulg", ".bin", ".tlog")


def is_log(path: Path) -> bool:
    """Whether a file is meant as a flight log, by its name or its first bytes."""
    if path.suffix.lower() in _SUFFIXES or not path.is_file():
        return path.suffix.lower() in _SUFFIXES
    with path.open("rb") as file:
        return _recognise(file.read(_START_BYTES)) is not None


def read_log(path: Path) -> list[Log]:
    """Every log in a file, empty ones too. Each reader is imported only when it is needed."""
    data = read_bytes(path, MAX_LOG_MB)
    match _recognise(data):
        case "ulog":
            from harness.logs.ulog import read_ulog

            return [read_ulog(path, data)]
        case "dataflash" | "dataflash_text" as form:
            from harness.logs.dataflash import read_dataflash

            return [read_dataflash(path, data, binary=form == "dataflash")]
        case "blackbox":
            from harness.logs.blackbox.binary import read_blackbox

            return read_blackbox(data)
        case "blackbox_csv":
            from harness.logs.blackbox.csv_export import read_blackbox_csv

            return [read_blackbox_csv(path)]
        case "tlog":
            from harness.logs.tlog import read_tlog

            return read_tlog(data)
    if len(data) < 20:
        raise InputError(f"{path}: empty, or cut off before its header")
    raise InputError(
        f"{path}: not a flight log; expected Betaflight blackbox (.bbl, .bfl, or CSV with gyroADC "
        "columns), PX4 .ulg, ArduPilot .bin or .log, or MAVLink .tlog"
    )


def _recognise(data: bytes) -> str | None:
    start = data[:_START_BYTES]
    signs = {
        "ulog": start.startswith(b"ULog\x01\x12\x35"),
        "dataflash": DATAFLASH_START in start,
        "dataflash_text": b"FMT, 128, 89," in start,
        "blackbox": BLACKBOX_START in data,  # other data may come first
        "blackbox_csv": b"gyroadc[" in start.lower(),
        "tlog": TLOG_RECORD.match(start) is not None,
    }
    return next((form for form, found in signs.items() if found), None)


def pick_log(path: Path, logs: list[Log], index: int) -> tuple[Log, Trace]:
    """The log with this number, which must hold something."""
    if not 1 <= index <= len(logs):
        raise InputError(f"{path}: there is no log {index}; the file holds {len(logs)}")
    log = logs[index - 1]
    if log.trace is None:
        raise InputError(f"{path}: log {index}: {'; '.join(log.notes.values())}")
    return log, log.trace


def pick_flight(path: Path, logs: list[Log], index: int | None) -> tuple[Log, Trace, Airborne]:
    """The flight with this number, or else the file's only flight."""
    if index is None and len(logs) > 1:
        flights = [log.index for log in logs if log.trace and not find_airborne(log.trace).why_not]
        if not flights:
            raise InputError(f"{path}: none of its {len(logs)} logs is a flight")
        if len(flights) > 1:
            raise InputError(
                f"{path}: logs {', '.join(map(str, flights))} are all flights; choose one with "
                "--flight, or in a scenario with `flight:`"
            )
        index = flights[0]
    log, trace = pick_log(path, logs, 1 if index is None else index)
    airborne = find_airborne(trace)
    if airborne.why_not:
        raise InputError(f"{path}: log {log.index} is not a flight: {airborne.why_not}")
    return log, trace, airborne


def flight_sticks(path: Path, index: int | None, rates: RateCurve) -> tuple[Floats, Floats]:
    """Time [T] from take-off to landing, and roll, pitch, yaw and throttle [T, 4]."""
    log, trace, airborne = pick_flight(path, read_log(path), index)
    signals = {name: values[airborne.span()] for name, values in trace.signals.items()}
    require_sticks(path, log, trace)
    t_s = trace.t_s[airborne.span()]
    sticks = np.column_stack([acro_sticks(signals, rates), signals["throttle"]])
    return t_s - t_s[0], sticks.astype(np.float64)


def require_sticks(path: Path, log: Log, trace: Trace) -> None:
    """Refuse a log that does not show what the aircraft was asked to do."""
    where, signals = f"{path}: log {log.index}", trace.signals
    if "throttle" not in signals or not {"sticks", "setpoint_dps"} & signals.keys():
        raise InputError(f"{where} lacks the throttle, or both sticks and setpoint")
    causes = [log.notes[key] for key in OFF_THE_CURVE if key in log.notes]
    if causes and "setpoint_dps" not in signals:
        raise InputError(
            f"{where} has no setpoint, and its sticks do not give one: {'; '.join(causes)}"
        )


def acro_sticks(signals: dict[str, Array], rates: RateCurve) -> Array:
    """The pilot's sticks or, where they did not set the rates, those that ask for the setpoint."""
    if "sticks" not in signals:
        return rates.nearest_sticks(signals["setpoint_dps"])
    if "off_curve" not in signals:
        return signals["sticks"]
    asked = rates.nearest_sticks(signals["setpoint_dps"])
    return np.where(signals["off_curve"][:, None], asked, signals["sticks"])
