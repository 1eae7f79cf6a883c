"""One summary of several records."""

from collections.abc import Sequence

from harness.judge.gates import Verdict, overall
from harness.judge.record import Record
from harness.report import wording
from harness.report.blocks import Block, ReportSection, Table, Text, number
from harness.report.sections.failures import explanation, remedies


def overview(records: Sequence[Record]) -> ReportSection:
    """A row for each record with its first metric, and a line for all that went wrong."""
    rows = []
    problems: list[Block] = []
    names = list(dict.fromkeys(name for record in records for name in record.controllers))
    for record in records:
        metric = record.headline_metric()
        passed = sum(gate.verdict == "pass" for gate in record.gates)
        row = [Text(record.verdict.upper(), record.verdict), record.name]
        row += [f"{passed}/{len(record.gates)}", Text(metric, "muted")]
        rows.append(row + [_score(record, name, metric) for name in names])
        failed = [wording.outcome(gate) for gate in record.gates if gate.verdict == "fail"]
        if record.verdict in ("fail", "error"):
            lines = failed + [record.headline] * (not failed or wording.has_losses(record))
            problems += [Text(f"{record.name}: {line}", record.verdict) for line in lines]
            problems += [*explanation(record, record.failures), *remedies(record, record.failures)]
    blocks: list[Block] = [Table(["Verdict", "Scenario", "Gates", "Metric", *names], rows)]
    return ReportSection("Summary", [*blocks, *problems])


def conclusion(verdicts: Sequence[Verdict]) -> tuple[Verdict, str]:
    """The verdict of them all, and the count of each."""
    words = {"pass": "passed", "fail": "failed", "error": "did not finish", "ungated": "ungated"}
    counts = {word: sum(each == verdict for each in verdicts) for verdict, word in words.items()}
    return overall(verdicts), ", ".join(f"{n} {word}" for word, n in counts.items() if n) + "."


def _score(record: Record, name: str, metric: str) -> Text:
    if name not in record.controllers:
        return Text("")
    if record.controllers[name]["diverged"]:
        return Text("lost", "fail")
    return Text(number(record.controllers[name]["metrics"].get(metric, {}).get("mean")))
