"""Charts as JSON for the page, with every sample of every curve. `page/unpack.js` reads it."""

import base64
import json
import math
import zlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import TypedDict

import numpy as np

from harness.core.arrays import Floats
from harness.core.json_data import plain
from harness.report.blocks import printable
from harness.report.charts import Plot

_LONG = 2000  # samples, from which an array is worth rounding
_STEPS_TO_PEAK = 10_000  # at least, so that four digits are kept
_STEPS_PER_TICK = 100  # of a clock or any other rising series, whose samples must stay apart


class PackedArray(TypedDict):
    """32-bit words, split into four planes of bytes, deflated and written in base64.

    If `step` is 0 they are floats. Otherwise a word is 0 for a gap, or 1 more than the zigzag code
    of the change from the last value, counted in steps; the first is counted from `start` steps.
    """

    shape: list[int]
    step: float
    start: float
    words: str


class ChartData:
    """The charts of one page. An array that several use, such as a clock, is stored once."""

    def __init__(self) -> None:
        self._plots: list[object] = []
        self._arrays: list[PackedArray] = []
        self._positions: dict[tuple[tuple[int, ...], bytes], int] = {}

    def add(self, plot: Plot) -> int:
        """The plot's position in the page's list."""
        self._plots.append(self._encode(plot))
        return len(self._plots) - 1

    def to_json(self) -> str:
        data = {"plots": self._plots, "arrays": self._arrays}
        return json.dumps(data, separators=(",", ":"), allow_nan=False)

    def _encode(self, value: object) -> object:
        if is_dataclass(value):
            items = {each.name: self._encode(getattr(value, each.name)) for each in fields(value)}
            return {"type": type(value).__name__, **items}
        if isinstance(value, np.ndarray):
            key = value.shape, value.tobytes()
            if key not in self._positions:
                self._positions[key] = len(self._arrays)
                self._arrays.append(_pack(value))
            return {"array": self._positions[key]}
        if isinstance(value, Mapping):
            return self._encode(list(value.items()))
        if isinstance(value, list | tuple):
            return [self._encode(item) for item in value]
        return printable(value) if isinstance(value, str) else plain(value)


def _pack(array: Floats) -> PackedArray:
    values = array.ravel()
    known = np.isfinite(values)
    step = _step(values[known]) if known.sum() >= _LONG else 0.0
    if step:
        counts = np.rint(values[known] / step).astype(np.int64)
        changes = np.diff(counts, prepend=counts[0])
        words = np.zeros(len(values), "<u4")
        words[known] = ((changes << 1) ^ (changes >> 63)) + 1
    else:
        with np.errstate(over="ignore"):
            words = values.astype("<f4").view("<u4")
    # Noise has no repeats to search for, so this is as small as the default, and much quicker.
    deflate = zlib.compressobj(strategy=zlib.Z_RLE)
    planes = words.view(np.uint8).reshape(-1, 4).T
    data = b"".join(deflate.compress(p.tobytes()) + deflate.flush(zlib.Z_BLOCK) for p in planes)
    return {
        "shape": list(array.shape),
        "step": step,
        "start": float(counts[0]) if step else 0.0,
        "words": base64.b64encode(data + deflate.flush()).decode(),
    }


def _step(values: Floats) -> float:
    """A round number that keeps four digits of the peak; 0 if no one step suits these values."""
    sizes = np.abs(values)
    peak = float(sizes.max())
    usual = float(np.percentile(sizes[:: 1 + len(sizes) // _LONG], 90))
    if not 1e-30 < peak < 1e30:
        return 0.0
    finest = peak / _STEPS_TO_PEAK
    if usual:  # a crash or a flip must not coarsen the rest of the flight
        finest = min(finest, max(usual / 100, finest / 1e4))
    changes = np.diff(values)
    if changes.min() > 0:
        finest = min(finest, float(np.median(changes)) / _STEPS_PER_TICK)
    power = 10.0 ** math.floor(math.log10(finest))
    step = power * next((factor for factor in (5, 2) if factor * power <= finest), 1)
    return step if np.abs(changes).max() / step < 2**30 and peak / step < 2**52 else 0.0
