"""One recording, whichever firmware made it."""

import io
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from harness.core.arrays import Array, Bools, Floats
from harness.core.errors import InputError
from harness.core.flights import Trace

FRD_TO_FLU = np.array([1.0, -1.0, -1.0])  # PX4 and ArduPilot use forward-right-down axes
# The notes that say why a trace has `off_curve`.
OFF_THE_CURVE = ("assisted", "rates_changed", "other_rates")

DATAFLASH_START = b"\xa3\x95\x80\x80\x59FMT"  # the format of all formats
# Microseconds since boot or between 2005 and 2041, and then the first byte of a MAVLink frame.
TLOG_RECORD = re.compile(rb"\x00[\x00\x04-\x07].{6}[\xfd\xfe]", re.DOTALL)


@dataclass(frozen=True)
class Log:
    """A log of a file, which may hold several.

    Time starts at zero. The trace always has `rate_dps`, the rate that the controller saw, and has
    these where they were logged: `setpoint_dps`, `gyro_dps`, `sticks`, `throttle`, `motors`,
    `rpm`, `accel_g` [T, 3], `battery_v` [T], `off_curve` [T] (true where the sticks, through the
    header's rates, do not give the setpoint) and `flying` [T] (the autopilot's own opinion).
    Positions are never read.

    `notes` maps a key that programs can test (`cut`, `damaged`, `header_damaged`, `empty`,
    `unreadable`, `setpoint_from_sticks`, `assisted`, `rates_changed`, `gains_changed`,
    `other_rates`, `rates_unknown`) to a sentence for the user.
    """

    index: int  # counts every log in the file from 1, empty ones too
    format: str  # blackbox, blackbox_csv, ulog, dataflash or tlog
    firmware: str
    trace: Trace | None
    header: dict[str, str] = field(default_factory=dict)  # a blackbox log's `H name:value` lines
    notes: dict[str, str] = field(default_factory=dict)
    lost_share: float = 0.0  # of a blackbox log's bytes, or of a tlog's flight, that is unusable


def latest(times: Array, values: Array, at: Array) -> Floats:
    """The last of `values` recorded at or before each of `at`; NaN before the first."""
    order = np.argsort(times, kind="stable")
    rows = np.searchsorted(times[order], at, side="right")
    missing = np.full((1, *values.shape[1:]), np.nan)
    return np.asarray(np.concatenate([missing, values[order]])[rows], np.float64)


def moving_forward(times: Array) -> Bools:
    """Which samples are later than all those before them."""
    return np.asarray(times > np.maximum.accumulate(np.r_[-np.inf, times[:-1]]))


def new_trace(t_s: Floats, signals: dict[str, Array]) -> Trace | None:
    """A trace of the samples that have finite rates and move time forward, if there are any."""
    keep = np.isfinite(t_s)
    for name in {"rate_dps", "setpoint_dps"} & signals.keys():
        keep &= np.isfinite(signals[name]).all(axis=1)
    keep[keep] = moving_forward(t_s[keep])
    if not keep.any():
        return None
    if not keep.all():
        t_s, signals = t_s[keep], {name: values[keep] for name, values in signals.items()}
    return Trace(t_s - t_s[0], signals)


@contextmanager
def quietly(path: Path, what: str, notes: dict[str, str]) -> Iterator[None]:
    """Run a library that prints its complaints about a file, and raises whatever it meets."""
    complaints = io.StringIO()
    try:
        with redirect_stdout(complaints), redirect_stderr(complaints), _c_stderr_to(complaints):
            yield
    except Exception as error:
        raise InputError(f"{path}: too damaged to read as {what} ({error!r:.100})") from None
    if complaints.tell():
        notes["damaged"] = "damaged in places, which were skipped"


@contextmanager
def _c_stderr_to(text: io.StringIO) -> Iterator[None]:
    """Compiled code writes to the file descriptor, past `sys.stderr`. Its first line is kept."""
    with tempfile.TemporaryFile() as file:
        original = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)
        file.seek(0)
        text.write(file.readline().decode(errors="replace"))
