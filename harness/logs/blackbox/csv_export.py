"""Blackbox logs as CSV, from `blackbox_decode` or from Blackbox Explorer."""

from pathlib import Path

import numpy as np

from harness.core.arrays import Array
from harness.core.constants import GRAVITY_MPS2
from harness.core.errors import InputError
from harness.logs.blackbox.modes import FAILSAFE_PHASE, MODES
from harness.logs.blackbox.signals import FIELDS, blackbox_log
from harness.logs.log import Log
from harness.logs.table import CsvTable

_GYRO = ("gyroADC[0]", "gyroADC[1]", "gyroADC[2]")
_COUNTS_A_G = 2048
# What turns a column in each unit back into logged counts. No unit means that it is in counts.
_ROTATION = {"deg/s": 1.0, "rad/s": 180 / np.pi}
_UNITS = {
    "time": {"us": 1.0, "µs": 1.0, "ms": 1e3, "s": 1e6},
    "gyroADC": _ROTATION,
    "gyroUnfilt": _ROTATION,
    "setpoint": _ROTATION,
    "accSmooth": {"g": _COUNTS_A_G, "m/s/s": _COUNTS_A_G / GRAVITY_MPS2},
    "vbatLatest": {"v": 100.0, "mv": 0.1},
}


def read_blackbox_csv(path: Path) -> Log:
    table = CsvTable(path, ["time", *_GYRO])
    # `blackbox_decode` turns these into words, which name other modes than the firmware's.
    flags = [name for name in (MODES, FAILSAFE_PHASE) if table.unit(name).lower() != "flags"]
    # Explorer writes its settings above the columns, as `"name",value`.
    header = {row[0]: ",".join(filter(None, row[1:])) for row in table.preamble if len(row) > 1}
    columns: dict[str, Array] = dict(table.read(sorted(FIELDS.difference(_GYRO)), flags))
    for name, values in table.columns.items():
        if (unit := table.unit(name)).lower() in ("", "raw"):
            continue
        factors = _UNITS.get(name.partition("[")[0], {})
        if unit.lower() not in factors:
            raise InputError(f"{path}: {name} is in '{unit}'; export it in raw units")
        columns[name] = values * factors[unit.lower()]
        if name.startswith("accSmooth"):
            header["acc_1G"] = str(_COUNTS_A_G)
    columns |= {name: columns[name].astype(np.int64) for name in flags if name in columns}
    time_us = columns.pop("time")
    table.require(np.diff(time_us, prepend=-np.inf) >= 0, "time", "must not go backwards")
    return blackbox_log(1, "blackbox_csv", header, time_us / 1e6, columns, {}, {})
