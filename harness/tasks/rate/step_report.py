"""The table of responses to steps of chosen sizes."""

import math
from collections.abc import Iterator

from harness.judge.record import Record
from harness.report.blocks import ReportSection, Table, Text, number
from harness.scenario.margins import AXES
from harness.tasks.rate.metrics import of_step

_COLUMNS = {
    "overshoot_pct": "Overshoot, %",
    "rise_time_ms": "Rise, ms",
    "settling_time_ms": "Settling, ms",
}


def summary(record: Record) -> Iterator[ReportSection]:
    def cell(name: str, metric: str, size: float) -> Text:
        metrics = record.flights[name].metrics
        means = [float(metrics[of_step(metric, axis, size)].mean()) for axis in AXES]
        words = ["never" if math.isnan(mean) else number(mean) for mean in means]
        return Text(" / ".join(words), "fail" if "never" in words else "")

    sizes = record.scenario.get("maneuver", {}).get("sizes_dps")
    if not sizes or record.kind != "run":  # other jobs keep only chosen episodes
        return
    rows = [
        [name * (size == sizes[0]), f"{size:g}", *(cell(name, metric, size) for metric in _COLUMNS)]
        for name in record.flights
        for size in sizes
    ]
    about = (
        'Each figure is the worse of the two ways, as a mean over the episodes. "never": some '
        "episode did not reach the step, or did not settle, while it was held."
    )
    table = Table(["Controller", "Step, deg/s", *_COLUMNS.values()], rows)
    yield ReportSection("Steps in roll / pitch / yaw", [table, Text(about, "muted")])
