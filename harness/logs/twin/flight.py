"""A flight on the simulator's 1 ms grid, and its spectra second by second."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harness.core.arrays import Array, Bools, Floats
from harness.core.flights import Trace
from harness.logs.airborne import Airborne, moving_mean, sample_s

HZ = 1000
WINDOW = 1000  # samples, so that bin k of a spectrum is k Hz
TOP_HZ = 70
THINNING = 4
_SPIN_UP_MS = 200  # for modelled rotors to forget the flight before


@dataclass(frozen=True)
class Flight:
    signals: dict[str, Floats]  # named as in a log's trace
    valid: Bools  # airborne, away from impacts, and not in a gap of the log
    sample_hz: float  # of the log

    def __len__(self) -> int:
        return len(self.valid)

    def __getitem__(self, name: str) -> Floats:
        return self.signals[name]

    def only(self, kept: Bools) -> "Flight":
        """The same flight, in which no other time counts."""
        return replace(self, valid=self.valid & kept)

    def windows(self) -> Array:
        """The starts of the half-overlapping windows that are valid throughout."""
        starts = np.arange(0, len(self) - WINDOW + 1, WINDOW // 2)
        invalid = np.r_[0, np.cumsum(~self.valid)]
        return np.asarray(starts[invalid[starts + WINDOW] == invalid[starts]])


def on_grid(trace: Trace, airborne: Airborne, longest_s: float) -> Flight:
    """From take-off to landing, or as much of that as `longest_s`."""
    span = airborne.span()
    t_s, step_s = trace.t_s[span], sample_s(trace.t_s)
    grid = t_s[0] + np.arange(int(min(t_s[-1] - t_s[0], longest_s) * HZ) + 1) / HZ
    signals = {}
    for name, values in trace.signals.items():
        columns = values[span].reshape(len(t_s), -1)
        if name == "motors" and step_s < 0.4 / HZ:
            columns = moving_mean(columns, round(1 / HZ / step_s))  # or noise would fold down
        resampled = np.stack([np.interp(grid, t_s, column) for column in columns.T], axis=1)
        signals[name] = resampled.reshape(len(grid), *values.shape[1:])
    whole = airborne.scored[span] & (np.diff(t_s, append=t_s[-1]) < 4 * step_s)
    return Flight(signals, whole[np.searchsorted(t_s, grid, side="right") - 1], 1 / step_s)


def joined(flights: Sequence[Flight]) -> Flight:
    """One flight after another, with the signals that all of them have."""
    names = [name for name in flights[0].signals if all(name in each.signals for each in flights)]
    valid = [each.valid.copy() for each in flights]
    for earlier, later in pairwise(valid):
        earlier[-1] = later[:_SPIN_UP_MS] = False
    signals = {name: np.concatenate([each[name] for each in flights]) for name in names}
    return Flight(signals, np.concatenate(valid), min(each.sample_hz for each in flights))


def thinned(values: Array) -> Floats:
    """One row in THINNING of [T, columns], under a triangular window that keeps noise out."""
    groups = values[: len(values) // THINNING * THINNING].reshape(-1, THINNING, values.shape[1])
    rising = np.arange(THINNING) / THINNING**2
    means = (1 / THINNING - rising) @ groups
    means[1:] += rising @ groups[:-1]
    return np.asarray(means)


def spectra(values: Array, starts: Array) -> Array:
    """[windows, 0 to TOP_HZ, columns] of [T, columns], scaled so that |X|² is power per Hz."""
    taper = np.hanning(WINDOW // THINNING)
    pieces = sliding_window_view(thinned(values), len(taper), axis=0)[starts // THINNING]
    pieces = (pieces - pieces.mean(axis=2, keepdims=True)) * taper
    hz = np.arange(TOP_HZ + 1)
    passed = (np.sinc(hz * THINNING / HZ) / np.sinc(hz / HZ)) ** 2
    scale = np.sqrt(2 * THINNING / (HZ * np.sum(taper**2))) / passed
    return np.asarray((np.fft.rfft(pieces)[:, :, hz] * scale).transpose(0, 2, 1))


def slope(values: Array) -> Floats:
    """The change a second over the next sample, as the simulator steps it."""
    return np.asarray(np.diff(values, axis=0, append=values[-1:]) * HZ)
