"""Columns of numbers from a CSV file, as people and spreadsheets save one.

The `csv` module splits lines into cells, and NumPy reads plain rows in bulk. The dialect is not
guessed: it is the one in which a line names the required columns. `csv.Sniffer` would be misled
by title rows and decimal commas.
"""

import csv
import gzip
import io
import math
import re
import zlib
from collections.abc import Sequence
from itertools import compress, product
from pathlib import Path

import numpy as np

from harness.core.arrays import Bools, Floats
from harness.core.errors import InputError
from harness.core.files import MEGABYTE, decode, read_bytes

MAX_TABLE_MB = 200
# An empty row, or a comment; but a spreadsheet's error, such as #REF!, is no comment.
_SKIPPED = re.compile(r'[,; "\t]*$|\s*#(?![A-Z/0]+[!?]|N/A|##)')
_UNIT = re.compile(r"\((.*)\)")
_HEADER_WITHIN_LINES = 300  # a blackbox viewer's export has its settings above the header
_LONGEST_HEADER = 20_000


class CsvTable:
    """A CSV file, which may be gzipped, whose header has the `required` columns."""

    def __init__(self, path: Path, required: Sequence[str]) -> None:
        self.path, self.required = path, required
        self.columns: dict[str, Floats] = {}  # those that `read` was asked for
        lines = _text(path).splitlines()
        self._header_line, self._delimiter, self._header = _find_header(path, lines, required)
        self._names = [_name(cell) for cell in self._header]
        above = lines[: self._header_line - 1]
        self.preamble = [_cells(line[:_LONGEST_HEADER], self._delimiter) for line in above]
        kept = [_SKIPPED.match(line) is None for line in lines[self._header_line :]]
        self._rows = list(compress(lines[self._header_line :], kept))
        self._line_numbers = self._header_line + 1 + np.flatnonzero(kept)
        if not self._rows:
            raise InputError(f"{path}: no rows under the header")

    def unit(self, column: str) -> str:
        """What a column's heading has in parentheses, if anything."""
        found = _name(column) in self._names and _UNIT.search(self._header[self._position(column)])
        return found[1] if found else ""

    def read(self, optional: Sequence[str] = (), sparse: Sequence[str] = ()) -> dict[str, Floats]:
        """The required columns, and those of the others that the file has.

        A `sparse` column is 0 where a cell is empty or NaN.
        """
        wanted = [n for n in (*self.required, *optional, *sparse) if _name(n) in self._names]
        positions = {self._position(name): name in sparse for name in wanted}
        values = self._plain_numbers(positions)
        if values is None:
            values = np.array([self._numbers(row, positions) for row in range(len(self._rows))])
        self.columns = dict(zip(wanted, values.T, strict=True))
        return self.columns

    def require(self, valid: Bools, column: str, rule: str) -> None:
        """Refuse the first row that is not `valid`."""
        if not valid.all():
            row = int(np.argmin(valid))
            raise self._error(row, f"{column}: {rule}, but is {self.columns[column][row]:g}")

    def _error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}:{self._line_numbers[row]}: {problem}")

    def _position(self, column: str) -> int:
        if self._names.count(_name(column)) > 1:
            raise InputError(f"{self.path}:{self._header_line}: two columns are called {column}")
        return self._names.index(_name(column))

    def _plain_numbers(self, sparse: dict[int, bool]) -> Floats | None:
        """None unless every row is as wide as the header, with finite numbers in the usual form."""
        rows, delimiter, delimiters = self._rows, self._delimiter, len(self._names) - 1
        if any(row.count(delimiter) != delimiters for row in rows):
            return None
        if delimiter != ",":  # then a comma can only be a decimal one
            rows = [row.replace(",", ".") for row in rows]
        try:
            values = np.loadtxt(
                rows, delimiter=delimiter, usecols=[*sparse], quotechar='"', comments=None, ndmin=2
            )
        except ValueError:
            return None
        values[np.isnan(values) & list(sparse.values())] = 0
        return values if len(values) == len(rows) and np.isfinite(values).all() else None

    def _numbers(self, row: int, sparse: dict[int, bool]) -> list[float]:
        """One row, slowly, to read the rarer spellings or to name what is wrong."""
        cells, width = _cells(self._rows[row], self._delimiter), len(self._names)
        if any(cells[width:]):
            advice = "with decimal commas, separate the values by semicolons"
            raise self._error(row, f"{len(cells)} values under {width} headings; {advice}")
        numbers = []
        for at, may_be_empty in sparse.items():
            cell = cells[at] if at < len(cells) else ""
            numbers.append(0.0 if may_be_empty and cell.lower() in ("", "nan") else _number(cell))
            if not math.isfinite(numbers[-1]):
                found = f"expected a number, but found '{cell[:40]}'"
                raise self._error(row, f"{self._names[at]}: {found}")
        return numbers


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
    """The header's line number, delimiter and cells."""
    missing, nearest = list(required), 1
    for (number, line), delimiter in product(enumerate(lines[:_HEADER_WITHIN_LINES], 1), ",;\t|"):
        cells = _cells(line[:_LONGEST_HEADER], delimiter)
        names = set(map(_name, cells))
        absent = [column for column in required if _name(column) not in names]
        if not absent:
            return number, delimiter, cells
        if len(absent) < len(missing):
            missing, nearest = absent, number
    raise InputError(
        f"{path}:{nearest}: no column {', '.join(missing)}; the header needs {','.join(required)}"
    )


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # a cell of over 128 kB, which is then refused as no number
        return [line]
    return [cell.strip() for cell in cells]


def _name(heading: str) -> str:
    """A heading without its case, spaces and unit: ` gyroADC[0] (deg/s)` is `gyroadc[0]`."""
    return re.sub(r"[\s-]+", "_", _UNIT.sub("", heading).strip(' #"\t\xa0').lower())


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan
