"""What the fuzzer found, and how much it looked."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from harness.judge.record import Record
from harness.report.blocks import Code, Section, Table, Text
from harness.report.sections.setup import warnings
from harness.report.wording import command

if TYPE_CHECKING:
    from harness.jobs.fuzz.job import Failure, FailureRate

_MARGINAL = "only in a batch, where a network rounds differently"


def summary(record: Record) -> Iterator[Section]:
    details = record.details
    failures: list[Failure] = details["failures"]
    unguided: dict[str, FailureRate] = details["unguided"]
    if failures:
        rows = [
            [
                failure["file"],
                Text(failure["cause"], "fail", "" if failure["repeats_alone"] else _MARGINAL),
                failure.get("lost_because", "")
                if failure["cause"] == "diverges"
                else failure["value"],
                ", ".join(f"{p} = {v['value']:g}" for p, v in failure["parameters"].items())
                or f"only episode {failure['episode']}",
            ]
            for failure in failures
        ]
        table = Table(["Scenario", "Cause", "Measured", "Away from nominal"], rows)
        folder = record.folder or Path()
        again = Code("\n".join(command("run", folder / each["file"]) for each in failures))
        yield Section("Failures", [table, Text("Each of these flies one again:"), again])
    rates = [
        [name, rate["flights"], rate["failures"], rate["at_most_pct"]]
        for name, rate in unguided.items()
    ]
    yield Section(
        "Failure rate in the scenario as written",
        [
            Table(["Controller", "Unguided flights", "Failed", "At most, %"], rates),
            Text(f"Looked for: {'; '.join(details['checks'])}.", "muted"),
        ],
    )
    yield warnings(details["warnings"])
