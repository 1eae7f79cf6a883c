"""A record as Markdown, for pull requests and CI summaries."""

import re
from collections.abc import Iterable

from harness.judge.record import Record
from harness.report.blocks import Block, Code, ReportSection, Table, Text, printable
from harness.report.sections import answer, collect, next_steps
from harness.report.wording import UNGATED

# An underscore inside a word is no emphasis, and metric names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?!\d)|(?<=\d)[.)](?= )")
# GitHub links addresses and notifies @names even when they are escaped, but not across a joiner.
_LINK = re.compile(r"(@|:(?=//)|(?<=www)\.)", re.IGNORECASE)
# Messages put a command between backticks. Any other backtick may be part of a user's name.
_TYPED = re.compile(r"(?<!`)(`harness [a-z0-9 -]+`)(?!`)")


def render_markdown(record: Record) -> str:
    opening = " ".join(dict.fromkeys([*answer(record), record.headline]))
    parts = [f"## {record.verdict.upper()}: {_name(record.name)}", _escape(opening)]
    parts += [UNGATED] * (record.verdict == "ungated")
    steps = ReportSection("What next", next_steps(record))
    for section in collect(record, "summary") + [steps] * bool(steps.blocks):
        parts += [f"### {_name(section.title)}", *map(_block, section.blocks)]
    return "\n\n".join(part for part in parts if part) + "\n"


def _block(block: Block) -> str:
    if isinstance(block, Text):
        return _text(block)
    if isinstance(block, Table):
        head = [_row(map(_name, block.header)), _row("---" for _ in block.header)]
        return "\n".join([*head, *(_row(map(_text, row)) for row in block.cells())])
    if isinstance(block, Code):
        fence = "```" + max(re.findall("`+", block.text), key=len, default="")
        return (
            f"{_escape(block.lead)}\n\n{fence}\n{printable(block.text).rstrip()}\n{fence}".lstrip()
        )
    return ""


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _text(text: Text) -> str:
    words = _escape(text.text)
    if words and text.tone in ("fail", "error", "best"):
        words = f"**{words}**"
    return f"{words} ({_escape(text.aside)})" if text.aside else words


def _name(text: str) -> str:
    """A heading holds users' names and no command, so all of it is escaped."""
    return _escape_prose(" ".join(printable(text).split()))


def _escape(text: str) -> str:
    parts = _TYPED.split(" ".join(printable(text).split()))
    return "".join(part if odd % 2 else _escape_prose(part) for odd, part in enumerate(parts))


def _escape_prose(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", text)
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _LINK.sub("\\1\u2060", text)
