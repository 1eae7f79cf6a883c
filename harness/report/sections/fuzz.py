"""What the fuzzer found, and how much it looked."""

from collections.abc import Iterator

from harness.judge.record import Record
from harness.report.blocks import Section, Table, Text
from harness.report.sections.setup import warnings

_MARGINAL = "only in a batch, where a network rounds differently"


def summary(record: Record) -> Iterator[Section]:
    details = record.details
    if details["failures"]:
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
            for failure in details["failures"]
        ]
        table = Table(["Scenario", "Cause", "Measured", "Away from nominal"], rows)
        yield Section("Failures", [table, Text("`harness run` on one of these flies it again.")])
    rates = [
        [name, rate["flights"], rate["failures"], rate["at_most_pct"]]
        for name, rate in details["unguided"].items()
    ]
    yield Section(
        "Failure rate in the scenario as written",
        [
            Table(["Controller", "Unguided flights", "Failed", "At most, %"], rates),
            Text(f"Looked for: {'; '.join(details['checks'])}.", "muted"),
        ],
    )
    yield warnings(details["warnings"])
