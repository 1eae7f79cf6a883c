"""What a report is made of. Every string here is plain text; each output format escapes it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal, TypeAlias

from harness.report.charts import Plot

Tone: TypeAlias = Literal["", "pass", "fail", "error", "ungated", "best", "muted"]

# Control characters, direction overrides, and code points that XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


@dataclass(frozen=True)
class Text:
    """A paragraph, or a table's cell. `aside` follows it in a quieter style.

    A terminal is narrow, and shows keys as they are typed. A page shows `spelled`, the same in
    words, and a value's `unit`.
    """

    text: str
    tone: Tone = ""
    aside: str = ""
    spelled: str = ""
    unit: str = ""


@dataclass(frozen=True)
class Table:
    """Rows of `Text`, strings, numbers or None."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def cells(self) -> list[list[Text]]:
        return [[_cell(value) for value in row] for row in self.rows]


@dataclass(frozen=True)
class Code:
    """Text to copy, as it is laid out. `lead` comes first; a page folds it under `title`."""

    text: str
    title: str = ""
    lead: str = ""


@dataclass(frozen=True)
class PlotRow:
    """Plots side by side, wrapping when the page is full. HTML only."""

    plots: Sequence[Plot]


@dataclass(frozen=True)
class Tabs:
    """Alternatives, one shown at a time. HTML only."""

    pages: Mapping[str, Sequence["Block"]]


Step: TypeAlias = Text | Code  # what to do next: advice, or a command with its reason as `lead`
Block: TypeAlias = Text | Table | Code | Plot | PlotRow | Tabs


@dataclass(frozen=True)
class ReportSection:
    title: str
    blocks: Sequence[Block]


def printable(text: str) -> str:
    """Text that cannot steer a terminal or break a file."""
    return _UNPRINTABLE.sub("\ufffd", text)


def one_line(text: str) -> str:
    """Printable text that cannot start a line, and so pose as a verdict or a CI command."""
    return printable(text).replace("\n", " ")


def number(value: float | None, digits: int = 3) -> str:
    """A number to about `digits` significant figures; a dash if there is none."""
    if value is None or value - value != 0:
        return "-"
    if value == 0 or (isinstance(value, int) and abs(value) < 1e15):
        return str(int(value))
    if 10 ** (digits - 1) <= abs(value) < 1e7:
        return f"{value:.0f}"
    return f"{value:#.{digits}g}".rstrip(".")


def interval(bounds: Sequence[float | None], digits: int = 3) -> str:
    """Two bounds in words; empty if they say nothing."""
    low, high = (number(bound, digits) for bound in bounds)
    if bounds[0] == bounds[1] or low == high == "-":
        return ""
    if "-" in (low, high):
        return f"at most {high}" if low == "-" else f"at least {low}"
    return f"{low} to {high}"


def words(value: object, braces: bool = True) -> str:
    """A value of a scenario, written short. A range reads as "2 to 6"."""
    if isinstance(value, list):
        return f"[{', '.join(map(words, value))}]"
    if not isinstance(value, dict):
        return f"{value:.6g}" if isinstance(value, float) else str(value)
    if "uniform" in value:
        skew = f" (skew {value['skew']:g})" if "skew" in value else ""
        return " to ".join(map(words, value["uniform"])) + skew
    items = ", ".join(f"{key}: {words(item)}" for key, item in value.items())
    return f"{{{items}}}" if braces else items


def _cell(value: object) -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, bool):
        return Text("yes" if value else "no")
    if value is None or isinstance(value, int):
        return Text(number(value))
    return Text(number(float(value)) if isinstance(value, Real) else str(value))
