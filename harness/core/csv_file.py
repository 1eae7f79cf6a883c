"""Writing CSV files. Each is whole or absent, and is gzipped if its name ends in `.gz`."""

import csv
import gzip
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.files import replacing

# Where a spreadsheet would start a formula. Some split cells at semicolons and tabs as well.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])")
_CHUNK_ROWS = 4096


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Rows of text and numbers. Text never becomes a formula, and None and NaN are empty cells."""
    write_table(path, header, zip(*rows, strict=True))


def write_table(path: Path, header: Sequence[str], columns: Iterable[Iterable[object]]) -> None:
    """The same, given by columns, of which those that are arrays are written far faster."""
    with _opened(path, header, "\r\n") as file:
        csv.writer(file).writerows(zip(*map(_cells, columns), strict=True))


def write_columns(path: Path, columns: Mapping[str, Array]) -> None:
    """Long columns of numbers. The first, which is time, is float64, and the others are float32.

    A column of whole numbers has no decimal points, and what is not finite is `nan`.
    """
    with _opened(path, list(columns), "\n") as file:
        file.flush()
        for start in range(0, max(map(len, columns.values())), _CHUNK_ROWS):
            chunk = [column[start : start + _CHUNK_ROWS] for column in columns.values()]
            file.buffer.write(_lines(np.array(chunk, np.float64)))


@contextmanager
def _opened(path: Path, header: Sequence[str], line_end: str) -> Iterator[io.TextIOWrapper]:
    packed = path.suffix.lower() == ".gz"
    with (
        replacing(path) as temporary,
        gzip.open(temporary, "wb", compresslevel=1) if packed else temporary.open("wb") as binary,
        io.TextIOWrapper(binary, encoding="utf-8", newline="") as file,
    ):
        csv.writer(file, lineterminator=line_end).writerow(map(_cell, header))
        yield file


def _cells(column: Iterable[object]) -> Iterable[str | int]:
    if isinstance(column, np.ndarray) and column.dtype == float and np.isfinite(column).all():
        return _lines(column[None]).decode().split()
    return map(_cell, column)


def _cell(value: object) -> str | int:
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else str(value)
    if isinstance(value, bool | int | np.bool_ | np.integer):
        return int(value)
    return "" if value is None else _FORMULA.sub(r"\1'", str(value))


def _lines(columns: Floats) -> bytes:
    """A JSON list of numbers is a row of CSV, and orjson writes it far faster than `np.savetxt`."""
    import orjson

    whole = ((columns == np.rint(columns)) & (np.abs(columns) < 1e15)).all(axis=1)
    types = np.where(whole, "int64", ["float64"] + ["float32"] * (len(columns) - 1))
    parts = []
    for kind, neighbours in groupby(range(len(columns)), types.__getitem__):
        rows = columns[list(neighbours)].T.astype(kind, order="C")
        parts.append(orjson.dumps(rows, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2].split(b"],["))
    text = b"\n".join(map(b",".join, zip(*parts, strict=True))) + b"\n"
    return text if np.isfinite(columns).all() else text.replace(b"null", b"nan")
