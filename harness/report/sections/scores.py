"""Each controller's metrics."""

from collections.abc import Iterator
from typing import Any

from harness.core.metrics import meaning
from harness.judge.estimates import describe
from harness.judge.losses import losses_in_words
from harness.judge.record import Record
from harness.report.blocks import Block, Section, Table, Text, interval, number

_TRACKING_COLUMNS = {
    "mae_roll_dps": "Roll",
    "mae_pitch_dps": "Pitch",
    "mae_yaw_dps": "Yaw",
    "mae_dps": "All axes",
    "motor_activity": "Motor activity, 1/s",
}


def summary(record: Record) -> Iterator[Section]:
    if record.kind == "fuzz":  # whose flights are separate failures, and no rivals
        return
    metrics = measured_metrics(record)
    warnings: list[Block] = [
        Text(f"{losses_in_words(name, each)}.", "fail")
        for name, each in record.controllers.items()
        if each["diverged"]
    ]
    warnings += [
        Text(f"{name} asked for motor commands outside 0 to 1, {number(share)} % of the time.")
        for name in record.controllers
        if (share := _entry(record, name, "out_of_range_pct").get("mean"))
    ]
    if "mae_dps" in metrics:
        shown = [metric for metric in _TRACKING_COLUMNS if metric in metrics]
        rows = [
            [name, *(_mean(record, name, metric, metric == "mae_dps") for metric in shown)]
            for name in record.controllers
        ]
        table = Table(["Controller", *(_TRACKING_COLUMNS[metric] for metric in shown)], rows)
        yield Section(f"Mean absolute error in deg/s{_extent(record)}", [table, *warnings])
    else:
        rows = [
            [metric, *(_mean(record, name, metric) for name in record.controllers)]
            for metric in metrics
        ]
        tables = [Table(["Metric", *record.controllers], rows)] if rows else []
        yield Section(f"Results{_extent(record)}", [*tables, *warnings])


def all_metrics(record: Record) -> list[Block]:
    """Every measured metric with its meaning and its worst episode."""
    metrics = measured_metrics(record)
    several = any(each["episodes"] > 1 for each in record.controllers.values())
    header = ["Metric"]
    for name in record.controllers:
        header += [name, "worst"] if several else [name]
    rows = []
    for metric in metrics:
        row = [Text(metric)]
        for name in record.controllers:
            row.append(_mean(record, name, metric))
            if several:
                row.append(Text(number(_entry(record, name, metric).get("worst")), "muted"))
        rows.append([*row, Text(meaning(metric, record.kind), "muted")])
    about = "Bold is the best, where its interval overlaps no other's."
    notes = (
        [Text(about, "muted")] if any(cell.tone == "best" for row in rows for cell in row) else []
    )
    return [Table([*header, "Meaning"], rows), *notes] if rows else []


def measured_metrics(record: Record) -> list[str]:
    """The metrics for which some controller has a mean."""
    found = (
        metric
        for each in record.controllers.values()
        for metric, entry in each["metrics"].items()
        if entry["mean"] is not None
    )
    return list(dict.fromkeys(found))


def _entry(record: Record, controller: str, metric: str) -> dict[str, Any]:
    return dict(record.controllers[controller]["metrics"].get(metric, {}))


def _mean(record: Record, controller: str, metric: str, with_interval: bool = True) -> Text:
    entry = _entry(record, controller, metric)
    mean = entry.get("mean")
    if mean is None:
        return Text("-", "muted")
    best = _is_clearly_best(record, controller, metric)
    aside = interval(entry["ci95"]) if with_interval else ""
    return Text(number(mean), "best" if best else "", aside)


def _is_clearly_best(record: Record, controller: str, metric: str) -> bool:
    """Whether its interval lies on the good side of every other's, so that noise wins nothing."""
    spans = {
        name: _entry(record, name, metric).get("ci95", [None])
        for name, each in record.controllers.items()
        if not each["diverged"]
    }
    own = spans.pop(controller, [None])
    if not spans or record.kind == "fuzz" or any(None in span for span in (own, *spans.values())):
        return False
    if describe(metric).better == "lower":
        return all(own[1] < low for low, _ in spans.values())
    return all(own[0] > high for _, high in spans.values())


def _extent(record: Record) -> str:
    counts = sorted({each["episodes"] for each in record.controllers.values()})
    if counts in ([], [1]):
        return ""
    return f", over {' or '.join(f'{count:,}' for count in counts)} episodes (95 % intervals)"
