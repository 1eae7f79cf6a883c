"""Columns of numbers from a CSV file, as people and spreadsheets save one."""

import csv
import gzip
import io
import math
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from harness.core.arrays import Floats, Ints
from harness.core.errors import InputError
from harness.core.files import MEGABYTE, decode, read_bytes

MAX_TABLE_MB = 200
# An empty row, or a comment; but a spreadsheet's error, such as #REF!, is no comment.
_SKIPPED = re.compile(r'[,; "\t]*$|\s*#(?![A-Z/0]+[!?]|N/A|##)')
_HEADER_WITHIN_LINES = 300  # a blackbox viewer's export has its settings above the header


@dataclass(frozen=True)
class Table:
    path: Path
    columns: dict[str, Floats]
    lines: Ints  # of each row in the file, from 1
    delimiter: str

    def require(self, valid: np.ndarray, column: str, rule: str) -> None:
        """Refuse the first row that is not `valid`."""
        if not valid.all():
            row = int(np.argmin(valid))
            value = self.columns[column][row]
            raise InputError(f"{self.path}:{self.lines[row]}: {column}: {rule}, but is {value:g}")


def column_name(cell: str) -> str:
    """A header cell without its case, spaces and unit: ` gyroADC[0] (deg/s)` is `gyroadc[0]`."""
    return re.sub(r"[\s-]+", "_", re.sub(r"\(.*\)", "", cell).strip(' #"\t\xa0').lower())


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), sparse: Sequence[str] = ()
) -> Table:
    """The named columns of a CSV file, which may be gzipped. Others are ignored.

    `sparse` columns are optional too, and are 0 where a cell is empty or NaN.
    """
    lines = _text(path).splitlines()
    header_line, delimiter, names = _find_header(path, lines, required)
    wanted = [name for name in (*required, *optional, *sparse) if column_name(name) in names]
    for name in wanted:
        if names.count(column_name(name)) > 1:
            raise InputError(f"{path}:{header_line}: two columns are called {name}")
    kept = [_SKIPPED.match(line) is None for line in lines[header_line:]]
    rows, numbers = (
        list(compress(lines[header_line:], kept)),
        header_line + 1 + np.flatnonzero(kept),
    )
    if not rows:
        raise InputError(f"{path}: no rows under the header")
    positions = [names.index(column_name(name)) for name in wanted]
    gappy = {at for at, name in zip(positions, wanted, strict=True) if name in sparse}
    values = _plain_numbers(rows, delimiter, positions, gappy, len(names))
    if values is None:
        values = np.array(
            [
                _row(row, delimiter, positions, gappy, names, f"{path}:{number}")
                for number, row in zip(numbers, rows, strict=True)
            ]
        )
    return Table(path, dict(zip(wanted, values.T, strict=True)), numbers, delimiter)


def _text(path: Path) -> str:
    data = read_bytes(path, MAX_TABLE_MB)
    if path.suffix.lower() == ".gz":
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_TABLE_MB * MEGABYTE + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path}: cannot be unpacked: {error}") from None
        if len(data) > MAX_TABLE_MB * MEGABYTE:
            raise InputError(f"{path}: unpacks to more than the limit of {MAX_TABLE_MB} MB")
    return decode(data, path)


def _find_header(
    path: Path, lines: list[str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    missing, nearest = list(required), 1
    for number, line in enumerate(lines[:_HEADER_WITHIN_LINES], 1):
        for delimiter in ",;\t|":
            names = [column_name(cell) for cell in line[:20_000].split(delimiter)]
            absent = [name for name in required if column_name(name) not in names]
            if not absent:
                return number, delimiter, names
            if len(absent) < len(missing):
                missing, nearest = absent, number
    raise InputError(
        f"{path}:{nearest}: no column {', '.join(missing)}; the header needs {','.join(required)}"
    )


def _plain_numbers(
    rows: list[str], delimiter: str, positions: list[int], gappy: set[int], width: int
) -> Floats | None:
    """None unless every row is as wide as the header, and has finite numbers in the usual form."""
    if any(row.count(delimiter) != width - 1 for row in rows):
        return None
    # With another delimiter, a comma can only be a decimal one.
    rows = rows if delimiter == "," else [row.replace(",", ".") for row in rows]
    try:
        values = np.loadtxt(
            rows, delimiter=delimiter, usecols=positions, quotechar='"', comments=None, ndmin=2
        )
    except ValueError:
        return None
    values[np.isnan(values) & np.isin(positions, list(gappy))] = 0
    return values if len(values) == len(rows) and np.isfinite(values).all() else None


def _row(
    row: str, delimiter: str, positions: list[int], gappy: set[int], names: list[str], where: str
) -> list[float]:
    """Slowly, to read the rarer spellings or to name what is wrong."""
    try:
        cells = next(csv.reader([row], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{where}: {error}") from None
    if any(cell.strip() for cell in cells[len(names) :]):
        raise InputError(
            f"{where}: {len(cells)} values under {len(names)} headings; "
            "with decimal commas, separate the values by semicolons"
        )
    cells += [""] * len(names)
    for at in gappy:
        cells[at] = "0" if cells[at].strip().lower() in ("", "nan") else cells[at]
    return [_number(cells[at].strip(), f"{where}: {names[at]}") for at in positions]


def _number(cell: str, where: str) -> float:
    try:
        value = float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{where}: expected a number, but found '{cell[:40]}'")
    return value
