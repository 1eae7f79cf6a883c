"""A record as Markdown, for pull requests and CI summaries."""

import re
from collections.abc import Iterable

from harness.judge.record import Record
from harness.report.blocks import Block, Code, Table, Text, printable
from harness.report.sections import answer, collect

# An underscore inside a word is no emphasis, and metric names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?!\d)|(?<=\d)[.)](?= )")
# GitHub links addresses and notifies @names even when they are escaped, but not across a joiner.
_LINK = re.compile(r"(@|:(?=//)|(?<=www)\.)", re.IGNORECASE)


def render_markdown(record: Record) -> str:
    # Without a verdict, the headline alone does not say what was found.
    found = answer(record) if record.verdict == "ungated" else []
    opening = " ".join(dict.fromkeys([*found, record.headline]))
    parts = [f"## {record.verdict.upper()}: {_escape(record.name)}", _escape(opening)]
    for section in collect(record, "summary"):
        parts += [f"### {_escape(section.title)}", *map(_block, section.blocks)]
    return "\n\n".join(part for part in parts if part) + "\n"


def _block(block: Block) -> str:
    if isinstance(block, Text):
        return _text(block)
    if isinstance(block, Table):
        head = [_row(map(_escape, block.header)), _row("---" for _ in block.header)]
        return "\n".join([*head, *(_row(map(_text, row)) for row in block.cells())])
    if isinstance(block, Code):
        fence = "```" + max(re.findall("`+", block.text), key=len, default="")
        return f"{fence}\n{printable(block.text).rstrip()}\n{fence}"
    return ""


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _text(text: Text) -> str:
    words = _escape(text.text)
    if words and text.tone in ("fail", "error", "best"):
        words = f"**{words}**"
    return f"{words} ({_escape(text.aside)})" if text.aside else words


def _escape(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split()))
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _LINK.sub("\\1\u2060", text)
