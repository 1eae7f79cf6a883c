"""A pilot's sticks, from a CSV file or a flight log."""

from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

import numpy as np

from harness.core.arrays import Floats, Floats32
from harness.core.errors import InputError
from harness.core.rates import RateCurve
from harness.logs.read import flight_sticks, is_log
from harness.logs.table import CsvTable

# [milliseconds, 4]: roll, pitch and yaw from −1 to 1 with the body axes' signs; throttle 0 to 1.
Sticks: TypeAlias = Floats32

MAX_STICKS_S = 3600
STICK_COLUMNS = ("t_s", "roll", "pitch", "yaw", "throttle")


def read_sticks(path: Path, flight: int | None, rates: RateCurve) -> Sticks:
    """The sticks at each millisecond from the first sample, joined by straight lines."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return _read(path, (status.st_mtime_ns, status.st_size), flight, rates)


@lru_cache(maxsize=4)
def _read(path: Path, _version: tuple[int, int], flight: int | None, rates: RateCurve) -> Sticks:
    if is_log(path):
        t_s, samples = flight_sticks(path, flight, rates)
    elif flight not in (None, 1):
        raise InputError(f"{path}: a stick file holds one flight, so there is no flight {flight}")
    else:
        t_s, samples = _read_csv(path)
    if t_s[-1] - t_s[0] > MAX_STICKS_S:
        raise InputError(f"{path}: longer than the limit of {MAX_STICKS_S} s; is t_s in seconds?")
    grid = t_s[0] + np.arange(round((t_s[-1] - t_s[0]) * 1000) + 1) / 1000
    sticks = np.stack([np.interp(grid, t_s, column) for column in samples.T], 1).astype(np.float32)
    sticks.flags.writeable = False
    return sticks


def _read_csv(path: Path) -> tuple[Floats, Floats]:
    table = CsvTable(path, STICK_COLUMNS)
    t_s, *channels = table.read().values()
    table.require(np.diff(t_s, prepend=-np.inf) > 0, "t_s", "must be later than in the row above")
    for name in STICK_COLUMNS[1:]:
        low = 0 if name == "throttle" else -1
        column = table.columns[name]
        table.require((column >= low) & (column <= 1), name, f"must be from {low} to 1")
    return t_s, np.stack(channels, axis=1)
