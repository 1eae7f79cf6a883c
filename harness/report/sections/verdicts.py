"""The gates, and what their verdicts rest on."""

from collections.abc import Iterator

from harness.judge.record import Record
from harness.report import wording
from harness.report.blocks import Block, ReportSection, Table, Text

_WIDENED = "Short flights can miss rare, large errors, so these intervals are widened."
_CAVEATS = {
    "single episode": "A single episode is judged by its value: there is no interval.",
    "worst episode": "A gate on the worst episode is judged by its value. More episodes may "
    "find a worse one.",
    "equal episodes": "Where every episode gave the same value, the interval has no width.",
}


def summary(record: Record) -> Iterator[ReportSection]:
    if not record.gates:
        return
    rows = [
        [
            Text(gate.verdict.upper(), gate.verdict),
            Text(wording.subject(gate), spelled=wording.subject_in_words(gate)),
            wording.measured(gate),
            Text(wording.limit(gate), spelled=wording.limit_in_words(gate)),
            gate.reason,
        ]
        for gate in record.gates
    ]
    columns = 5 if any(gate.reason for gate in record.gates) else 4
    ranged = any(wording.measured(gate).aside for gate in record.gates)
    header = ["Verdict", "Gate", "Value" + " (95 % interval)" * ranged, "Limit", "Why"][:columns]
    blocks: list[Block] = [Table(header, [row[:columns] for row in rows])]
    methods = {gate.method for gate in record.gates}
    blocks += [Text(caveat, "muted") for method, caveat in _CAVEATS.items() if method in methods]
    if any(method.startswith("widened") for method in methods):
        blocks.append(Text(_WIDENED, "muted"))
    yield ReportSection("Gates", blocks)
