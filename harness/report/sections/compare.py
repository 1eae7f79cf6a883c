"""What changed between two runs."""

from collections.abc import Iterator
from typing import Any

from harness.judge.record import Record
from harness.report.blocks import Block, Section, Table, Text, Tone, interval, number

_TONES: dict[str, Tone] = {"worse": "fail", "better": "pass", "tolerated": "", "same": "muted"}


def summary(record: Record) -> Iterator[Section]:
    details = record.details
    changed = details["changes"]  # without a verdict, the size of every difference is the result
    if not _side_by_side(record):
        outcomes = ("worse", "better", "tolerated")
        changed = [each for outcome in outcomes for each in changed if _outcome(each) == outcome]
    blocks: list[Block] = [Text(each, "fail") for each in details.get("new_failures", [])[1:]]
    blocks += [_table(record, changed)] if changed else []
    if details["episodes"] == 1:
        blocks.append(Text("Single episodes are compared by value: there is no interval.", "muted"))
    blocks += [Text(note, "error") for note in details["notes"]]
    yield Section("Differences" if _side_by_side(record) else "Changes", blocks)


def figures(record: Record) -> Iterator[Section]:
    same = [change for change in record.details["changes"] if _outcome(change) == "same"]
    if same and not _side_by_side(record):
        about = "An interval shows how large a change could be and still have gone unseen."
        yield Section("Within noise", [Text(about, "muted"), _table(record, same)])


def _side_by_side(record: Record) -> bool:
    return record.verdict == "ungated" or bool(record.details.get("side_by_side"))


def _outcome(change: dict[str, Any]) -> str:
    return "tolerated" if change.get("tolerated") else str(change["outcome"])


def _table(record: Record, changes: list[dict[str, Any]]) -> Table:
    rows = []
    for change in changes:
        before, after, outcome = change["before"], change["after"], _outcome(change)
        difference = None if None in (before, after) else after - before
        share = f"{100 * difference / abs(before):+,.1f} %" if before and difference else ""
        rows.append(
            [
                Text("in noise" if outcome == "same" and difference else outcome, _TONES[outcome]),
                change["controller"],
                change["metric"],
                number(before, 4),
                number(after, 4) if after is not None else "not measured",
                Text(number(difference), aside=interval(change["interval"])),
                share,
            ]
        )
    header = ["Change", "Controller", "Metric", *record.details["sides"], "Difference", "Relative"]
    return Table(header, rows)
