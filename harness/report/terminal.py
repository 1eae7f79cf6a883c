"""Records in the terminal."""

import io
import sys
from collections.abc import Sequence

import rich.box
import rich.console
import rich.table
import rich.text

from harness.judge.gates import Verdict
from harness.judge.record import Record
from harness.report.blocks import Code, ReportSection, Table, Text, one_line, printable
from harness.report.overview import conclusion, overview
from harness.report.sections import answer, collect, next_steps
from harness.report.wording import UNGATED

_STYLES = {
    "": "",
    "pass": "bold green",
    "fail": "bold red",
    "error": "bold yellow",
    "ungated": "bold blue",
    "best": "bold",
    "muted": "dim",
}
_LOG_WIDTH = 160  # a file or CI log has no width of its own


def print_records(records: Sequence[Record]) -> None:
    """Print one record in full, or one summary of several. The verdict comes last."""
    width = None if sys.stdout.isatty() else _LOG_WIDTH
    console = rich.console.Console(width=width, highlight=False)
    if len(records) == 1:
        found = [Text(each) for each in answer(records[0]) if each != records[0].headline]
        found += [Text(UNGATED, "muted")] * (records[0].verdict == "ungated")
        ending = (
            ReportSection("In short", found),
            ReportSection("What next", next_steps(records[0])),
        )
        sections = collect(records[0], "summary") + [each for each in ending if each.blocks]
        verdict, headline = records[0].verdict, f"{records[0].name}: {records[0].headline}"
    else:
        sections = [overview(records)]
        verdict, headline = conclusion([record.verdict for record in records])
    for section in sections:
        _print_section(console, section)
    for folder in (record.folder for record in records if record.folder):
        console.print(_text(Text(f"Report: {folder / 'report.html'}")), soft_wrap=True)
    console.print(_banner(verdict, headline), soft_wrap=True)


def as_text(record: Record) -> str:
    """Its tables, without colour."""
    text = io.StringIO()
    console = rich.console.Console(file=text, width=_LOG_WIDTH, color_system=None)
    for section in collect(record, "summary"):
        _print_section(console, section)
    return text.getvalue()


def _print_section(console: rich.console.Console, section: ReportSection) -> None:
    console.print(_text(Text(section.title, "best")))
    for block in section.blocks:
        if isinstance(block, Table):
            table = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, header_style="")
            for title in block.header:
                table.add_column(_text(Text(title)), overflow="fold")
            for row in block.cells():
                table.add_row(*map(_text, row))
            console.print(table)
        elif isinstance(block, Text):
            console.print(_text(block), soft_wrap=True)
        elif isinstance(block, Code):
            if block.lead:
                console.print(_text(Text(block.lead)), soft_wrap=True)
            console.print(rich.text.Text(printable(block.text)), soft_wrap=True)
    console.print()


def _banner(verdict: Verdict, headline: str) -> rich.text.Text:
    label = (verdict.upper(), f"{_STYLES[verdict]} reverse")
    return rich.text.Text.assemble(label, " ", _text(Text(headline)))


def _text(text: Text) -> rich.text.Text:
    words, aside = one_line(text.text), one_line(text.aside)
    return rich.text.Text.assemble((words, _STYLES[text.tone]), (aside and f" ({aside})", "dim"))
