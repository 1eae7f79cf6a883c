"""Each controller's metrics."""

from collections.abc import Iterator
from dataclasses import replace

from harness.judge.losses import losses_in_words
from harness.judge.record import MetricSummary, Record
from harness.report.blocks import Block, ReportSection, Table, Text, interval, number
from harness.report.sections.flaws import oscillation
from harness.report.units import key_cell

# A fuzzer's flights are separate failures, and a twin is to match its flight and not to beat it.
_NO_RIVALS = ("fuzz", "fit")


def summary(record: Record) -> Iterator[ReportSection]:
    if record.kind in _NO_RIVALS:
        return
    losses = [
        Text(f"{losses_in_words(name, each)}.", "fail")
        for name, each in record.controllers.items()
        if each["diverged"]
    ]
    losses += [
        Text(f"{name} {clause}.", "fail")
        for name, each in record.controllers.items()
        if not each["diverged"] and (clause := oscillation(record, name))
    ]
    section = record.task.scores(record)
    yield replace(section, blocks=[*section.blocks, *losses])


def every_mean(record: Record) -> ReportSection:
    """A row for each metric and a column for each controller."""
    rows = [
        [key_cell(metric), *(mean_cell(record, name, metric) for name in record.controllers)]
        for metric in record.measured_metrics()
    ]
    tables = [Table(["Metric", *record.controllers], rows)] if rows else []
    return ReportSection(f"Results{extent(record)}", tables)


def all_metrics(record: Record) -> list[Block]:
    """Every measured metric with its meaning and its worst episode."""
    metrics = record.measured_metrics()
    several = any(each["episodes"] > 1 for each in record.controllers.values())
    header = ["Metric"]
    for name in record.controllers:
        header += [name, "worst"] if several else [name]
    rows = []
    for metric in metrics:
        row = [key_cell(metric)]
        for name in record.controllers:
            row.append(mean_cell(record, name, metric))
            if several:
                row.append(Text(number(_entry(record, name, metric).get("worst")), "muted"))
        meaning = record.catalogue.describe(metric).meaning
        rows.append([*row, Text(f"`{metric}`: {meaning}", "muted")])
    about = "Bold is the best, where its interval overlaps no other's."
    notes = (
        [Text(about, "muted")] if any(cell.tone == "best" for row in rows for cell in row) else []
    )
    return [Table([*header, "Its name in a gate, and meaning"], rows), *notes] if rows else []


def _entry(record: Record, controller: str, metric: str) -> MetricSummary:
    return record.controllers[controller]["metrics"].get(metric, {})


def mean_cell(record: Record, controller: str, metric: str, with_interval: bool = True) -> Text:
    entry = _entry(record, controller, metric)
    mean = entry.get("mean")
    if mean is None:
        return Text("-", "muted")
    best = is_clearly_best(record, controller, metric)
    aside = interval(entry["ci95"]) if with_interval else ""
    return Text(number(mean), "best" if best else "", aside)


def is_clearly_best(record: Record, controller: str, metric: str) -> bool:
    """Whether its interval lies on the good side of every other's, so that noise wins nothing."""
    sign, spans = record.catalogue.describe(metric).sign, {}
    for name, each in record.controllers.items():
        low, high = _entry(record, name, metric).get("ci95", [None, None])
        if each["diverged"]:
            continue
        if low is None or high is None or each["episodes"] == 1:
            return False
        spans[name] = sorted([sign * low, sign * high])
    own = spans.pop(controller, None)
    if own is None or not spans or record.kind in _NO_RIVALS:
        return False
    return all(own[1] < best for best, _ in spans.values())


def extent(record: Record) -> str:
    """The end of a table's title, which says how many episodes its means are over."""
    counts = sorted({each["episodes"] for each in record.controllers.values()})
    if counts in ([], [1]):
        return ""
    return f", over {' or '.join(f'{count:,}' for count in counts)} episodes (95 % intervals)"
