"""Recorded channels and gyro on an even clock, from a trace file or a flight log."""

from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np

from harness.controllers.betaflight.playback import channels_for
from harness.core.arrays import Array, Bools, Floats
from harness.core.betaflight import Settings
from harness.core.betaflight.settings import AXES
from harness.core.errors import InputError
from harness.core.flights import Trace
from harness.core.rates import RateCurve
from harness.logs.blackbox.header import header_link_hz
from harness.logs.log import Log, latest
from harness.logs.read import acro_sticks, require_sticks
from harness.logs.table import CsvTable

CHANNELS = tuple(f"rc_{name}" for name in (*AXES, "throttle"))
COUNTS = tuple(f"gyro_counts_{axis}" for axis in AXES)
RPM = tuple(f"rpm_{number}" for number in range(1, 5))
DPS_PER_COUNT = 2000 / 32768
SLOWEST_HZ, FASTEST_HZ = 50, 32_000
MAX_ROWS = 5_000_000


@dataclass(frozen=True)
class Recording:
    """One row for each gyro sample."""

    t_us: Floats
    frame: Bools
    channels_us: Floats  # [T, 4]: roll, pitch, yaw and throttle, held from the last frame
    gyro_dps: Floats  # [T, 3]
    rpm: Floats | None  # [T, 4]
    first_filter_row: int = -1  # where known; else as in the firmware, a whole PID period in
    gyro_is_filtered: bool = False
    notes: list[str] = field(default_factory=list)
    setpoint_dps: Floats | None = None  # [T, 3]: as logged, and NaN wherever the sticks give it

    @property
    def sample_hz(self) -> float:
        return float(1e6 * (len(self.t_us) - 1) / (self.t_us[-1] - self.t_us[0]))

    @property
    def link_hz(self) -> float:
        """Where the firmware's running estimate settles, leaving out lost frames."""
        rows = np.diff(np.flatnonzero(self.frame))
        return float(np.mean(self.sample_hz / rows[rows < np.median(rows) * 1.5 + 1]))


def read_trace(path: Path) -> Recording:
    table = CsvTable(path, ("t_us", "rc_frame", *CHANNELS, *COUNTS))
    columns = table.read(optional=("filter_ran", *RPM))
    t_us, frame = columns["t_us"], columns["rc_frame"] == 1
    table.require(frame | (columns["rc_frame"] == 0), "rc_frame", "must be 0 or 1")
    if frame.sum() < 2:
        raise InputError(
            f"{path}: needs at least two rows with rc_frame 1, to tell the link's rate"
        )
    period_us = np.median(np.diff(t_us))
    if not 1e6 / FASTEST_HZ <= period_us <= 1e6 / SLOWEST_HZ:
        raise InputError(
            f"{path}: t_us: rows are {period_us:g} µs apart, which is not a gyro rate from "
            f"{SLOWEST_HZ} to {FASTEST_HZ} Hz; is it in microseconds, with no thousands separator?"
        )
    even = np.abs(np.diff(t_us, prepend=t_us[0] - period_us) - period_us) < period_us / 2
    table.require(even, "t_us", f"must be {period_us:g} µs after the row above")
    for name in CHANNELS:
        valid = (columns[name] >= 750) & (columns[name] <= 2250)
        table.require(valid, name, "must be from 750 to 2250 µs")
    for name in COUNTS:
        table.require(np.abs(columns[name]) <= 2**17, name, "must be within ±131072 counts")

    def stack(names: tuple[str, ...]) -> Floats:
        return np.stack([columns[name] for name in names], axis=1)

    if 0 < len(columns.keys() & set(RPM)) < len(RPM):
        raise InputError(f"{path}: give all of {', '.join(RPM)}, or none")
    return Recording(
        t_us,
        frame,
        _held(stack(CHANNELS), frame),
        stack(COUNTS) * DPS_PER_COUNT,
        stack(RPM) if RPM[0] in columns else None,
        int(np.argmax(columns["filter_ran"])) if "filter_ran" in columns else -1,
    )


def from_log(
    path: Path,
    log: Log,
    trace: Trace,
    settings: Settings,
    rates: RateCurve,
    sample_hz: float | None,
) -> Recording:
    """A log at its own rate or `sample_hz`, with the channels that give `settings` its sticks.

    Where the pilot's sticks did not give the setpoint, those are used that do under `rates`.
    """
    signals, notes = trace.signals, list(log.notes.values())
    require_sticks(path, log, trace)
    if trace.t_s[-1] < 0.2:
        raise InputError(f"{path}: log {log.index} is too short to replay")
    steps = np.diff(trace.t_s)
    sample_hz = sample_hz or float(1 / steps[steps < 1.5 * np.median(steps)].mean())
    rows = round(trace.t_s[-1] * sample_hz) + 1
    if not SLOWEST_HZ * 0.9 <= sample_hz <= FASTEST_HZ or rows > MAX_ROWS:
        raise InputError(
            f"{path}: log {log.index} has {rows:,} samples at {sample_hz:.0f} Hz; replay takes up "
            f"to {MAX_ROWS:,}, at {SLOWEST_HZ} to {FASTEST_HZ} Hz"
        )
    t_s = np.arange(rows) / sample_hz

    def nearest(values: Array) -> Floats:
        return np.nan_to_num(latest(trace.t_s, values, t_s + 0.5 / sample_hz))

    sticks = nearest(acro_sticks(signals, rates))
    if "sticks" not in signals:
        notes.append("no sticks were logged; these are the ones that ask for the logged setpoint")
    elif "off_curve" in signals:
        notes.append("for that time, the sticks are the ones that ask for the logged setpoint")
    logged_dps = None
    if "sticks" not in signals or "off_curve" in signals:
        off_curve = nearest(signals.get("off_curve", np.ones(len(trace.t_s))))[:, None] > 0
        logged_dps = np.where(off_curve, nearest(signals["setpoint_dps"]), np.nan)
    channels_us = channels_for(settings, sticks, nearest(signals["throttle"]))
    frame = _likely_frames(channels_us[:, :3], sample_hz / header_link_hz(log.header))
    return Recording(
        np.rint(t_s * 1e6),
        frame,
        _held(channels_us, frame),
        nearest(signals.get("gyro_dps", signals["rate_dps"])),
        nearest(signals["rpm"]) if "rpm" in signals else None,
        gyro_is_filtered="gyro_dps" not in signals,
        notes=notes,
        setpoint_dps=logged_dps,
    )


def _likely_frames(sticks_us: Floats, period_rows: float) -> Bools:
    """A log does not mark frames: they are where the sticks change, and evenly in between."""
    changes = 1 + np.flatnonzero(np.diff(sticks_us, axis=0).any(axis=1))
    # Before 4.3 the logged sticks are smoothed, so they change between frames too.
    if len(changes) > 1 and np.percentile(np.diff(changes), 25) < 0.6 * period_rows:
        changes = changes[:0]
    frame = np.zeros(len(sticks_us), bool)
    for start, end in pairwise([0, *changes, len(frame)]):
        count = max(1, round((end - start) / period_rows))
        frame[start + np.arange(count) * (end - start) // count] = True
    return frame


def _held(channels_us: Floats, frame: Bools) -> Floats:
    return channels_us[np.maximum.accumulate(np.arange(len(frame)) * frame)]
