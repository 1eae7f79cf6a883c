"""The schema of the path, and the reader of a user's own."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import model_validator

from harness.core.arrays import Floats
from harness.core.errors import InputError
from harness.logs.table import CsvTable
from harness.scenario.faults import MAX_DURATION_S
from harness.scenario.fields import KeyProblem, Number, Section, Within, bounds

COLUMNS = ("t_s", "x_m", "y_m", "z_m")
_UNITS = {"s": ("s", "sec", "seconds"), "m": ("m", "meters", "metres")}
_FURTHEST_M = 10_000  # beyond which float32 would round a position by a millimetre

_FIGURE = {"size_m": 1.0, "period_s": 5.5, "laps": 2, "height_m": 2.0}
_DEFAULTS: dict[str, dict[str, float | None]] = {
    "figure_eight": {**_FIGURE},
    "circle": {**_FIGURE},
    "hover": {"duration_s": 5.0, "height_m": 2.0},
    "csv": {"path": None},
}


class Trajectory(Section):
    """Where the aircraft should be. Its heading should stay along x, with y left and z up."""

    kind: Literal["figure_eight", "circle", "hover", "csv"] = "figure_eight"
    """The eight is x = size·cos s, y = size·sin s·cos s. A figure's speed builds for 3 s."""
    size_m: Annotated[Number | None, Within(0, 1000)] = None
    """A figure's greatest distance from its centre. Default: 1."""
    period_s: Annotated[Number | None, Within(0.5, MAX_DURATION_S)] = None
    """Of one lap. Default: 5.5."""
    laps: Annotated[int | None, Within(1, 1000)] = None
    """That are scored. Default: 2."""
    height_m: Annotated[Number | None, Within(0.05, 1000)] = None
    """Of a figure or a hover, above the ground. Default: 2."""
    duration_s: Annotated[Number | None, Within(0.01, MAX_DURATION_S)] = None
    """`hover`: the time that is scored. Default: 5."""
    path: str | None = None
    """`csv`: a file of `t_s,x_m,y_m,z_m`, whose first row is reached at `settle_s`."""

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_kind(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        defaults = _DEFAULTS.get(str(data.get("kind", "figure_eight")).lower(), {})
        return data | {key: value for key, value in defaults.items() if data.get(key) is None}

    @model_validator(mode="after")
    def _keys_fit_kind(self) -> "Trajectory":
        for key, value in self:
            if key != "kind" and value is not None and key not in _DEFAULTS[self.kind]:
                raise KeyProblem((key,), f"a `{self.kind}` trajectory has no such key")
        if self.kind == "csv" and self.path is None:
            raise KeyProblem(("path",), "a `csv` trajectory needs this key")
        return self

    def points(self) -> Floats:
        """The rows [count, 4] of its file, with time counted from the first."""
        path = Path(self.path or "")
        try:
            status = path.stat()
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        return _read(path, (status.st_mtime_ns, status.st_size))

    def scored_bounds_s(self) -> tuple[float, float]:
        """The least and the most time that is scored."""
        if self.path is not None:
            return (float(self.points()[-1, 0]),) * 2
        shortest, longest = bounds(self.period_s or self.duration_s or 0)
        return shortest * (self.laps or 1), longest * (self.laps or 1)

    def lowest_m(self) -> float:
        return float(self.points()[:, 3].min()) if self.path else bounds(self.height_m or 0)[0]


@lru_cache(maxsize=4)
def _read(path: Path, _version: tuple[int, int]) -> Floats:
    table = CsvTable(path, COLUMNS)
    for name in COLUMNS:
        units = _UNITS[name[-1]]
        if table.unit(name).lower() not in ("", *units):
            raise InputError(f"{path}: {name} is in '{table.unit(name)}'; give it in {units[-1]}")
    t_s, *place = table.read().values()
    table.require(np.diff(t_s, prepend=-np.inf) > 0, "t_s", "must be later than in the row above")
    for name, column in zip(COLUMNS[1:], place, strict=True):
        table.require(np.abs(column) <= _FURTHEST_M, name, f"must be within {_FURTHEST_M:,} m of 0")
    table.require(place[2] > 0, "z_m", "is the height, and must be above the ground at 0")
    if len(t_s) < 2:
        raise InputError(f"{path}: a path needs two rows or more")
    if t_s[-1] - t_s[0] > MAX_DURATION_S:
        raise InputError(f"{path}: longer than the limit of {MAX_DURATION_S} s; is t_s in seconds?")
    points = np.stack([t_s - t_s[0], *place], 1)
    points.flags.writeable = False
    return points
