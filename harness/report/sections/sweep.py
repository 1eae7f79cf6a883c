"""A sweep's boundaries, curves and heat maps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from harness.core.arrays import Array
from harness.judge.record import Record
from harness.report import plots
from harness.report.blocks import (
    Block,
    Row,
    Section,
    Table,
    Tabs,
    Text,
    Tone,
    interval,
    number,
)
from harness.report.charts import Axis, HeatMap, Plot, Series

if TYPE_CHECKING:
    from harness.jobs.sweep.cells import Boundary
    from harness.jobs.sweep.grid import Value

_MAX_ROWS = 30  # of a table; sweep.csv has them all


def summary(record: Record) -> Iterator[Section]:
    details = record.details
    path, *others = details["axes"]
    if not others and details["cells"]:
        yield Section(f"Mean {details['metrics'][0]} (95 % interval)", _by_value(record, path))
    yield Section("Gates", _gates(record))
    lines: dict[tuple[Value, ...], dict[str, Text]] = {}
    boundaries: list[Boundary] = details["boundaries"]
    for each in boundaries:
        tone: Tone = "fail" if not each["passes"] else "" if each["fails"] else "pass"
        line = lines.setdefault(tuple(each["at"].values()), {})
        line[each["controller"]] = Text(each["summary"], tone)
    if lines:
        header = [*others, *next(iter(lines.values()))]
        blocks = _limited(header, list(_merged(lines)))
        if path.lower() == "latency_ms" and any(
            isinstance(v, float) for v in details["axes"][path]
        ):
            blocks.append(Text("Latency flies in whole ticks: at 1 kHz, 9.4 ms is 9.", "muted"))
        yield Section(f"Where each controller's gates hold, along {path}", blocks)


def figures(record: Record) -> Iterator[Section]:
    details = record.details
    if not details["cells"] or record.error is not None:
        return
    paths, metrics = list(details["axes"]), details["metrics"]
    marks = "A cross marks a cell where the controller fails a gate or diverges."
    if len(paths) > 1:
        maps = {metric: [Row(_heat_maps(record, metric))] for metric in metrics}
        rest = f" Each shows the worst over {', '.join(paths[2:])}." if paths[2:] else ""
        yield Section("Heat maps", [Text(marks + rest, "muted"), Tabs(maps)])
    curves = {m: [Row([_curves(record, m, axis) for axis in range(len(paths))])] for m in metrics}
    yield Section("Curves", [Text(f"Means with 95 % intervals. {marks}", "muted"), Tabs(curves)])


def _merged(lines: dict[tuple[Value, ...], dict[str, Text]]) -> Iterator[list[object]]:
    """A row for each line; neighbours along the last axis that say the same share one."""
    for (leading, line), run in groupby(lines, lambda at: (at[:-1], lines[at])):
        last = [value for at in run for value in at[-1:]]
        label = ", ".join(map(_label, last))
        if len(last) > 2 and not any(isinstance(value, str) for value in last):
            label = f"{_label(last[0])} to {_label(last[-1])}"
        yield [*map(_label, leading), *([label] if last else []), *line.values()]


def _gates(record: Record) -> list[Block]:
    cells, rows = record.details["cells"], []
    for position, name in enumerate(record.details["gates"]):
        failed = [cell for cell in cells if cell["gates"][position]["verdict"] != "pass"]
        rows.append([name, Text(f"{len(failed)} of {len(cells)}", "fail" if failed else "pass")])
        if failed:
            at = ", ".join(map(_label, failed[0]["at"].values()))
            rows[-1].append(f"{at}: {failed[0]['gates'][position]['reason']}")
        else:
            rows[-1].append("")
    header = ["Gate", "Cells that fail", f"First, at {', '.join(record.details['axes'])}"]
    return [Table(header, rows)] if rows and cells else []


def _by_value(record: Record, path: str) -> list[Block]:
    rows = []
    for cell in record.details["cells"]:
        row = [_label(cell["at"][path]), Text(cell["verdict"].upper(), cell["verdict"])]
        for each in cell["controllers"].values():
            entry = each["metrics"][record.details["metrics"][0]]
            if each["diverged"] or entry is None:
                row.append(Text(f"{each['diverged']} diverged" if entry else "-", "fail"))
            else:
                row.append(Text(number(entry["mean"]), aside=interval(entry["ci95"])))
        rows.append(row)
    return _limited([path, "Verdict", *record.controllers], rows)


def _limited(header: list[str], rows: Sequence[Sequence[object]]) -> list[Block]:
    more = [Text(f"{len(rows) - _MAX_ROWS} more rows: see sweep.csv.", "muted")]
    return [Table(header, rows[:_MAX_ROWS]), *more * (len(rows) > _MAX_ROWS)]


def _label(value: Value) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _on_grid(record: Record, name: str, metric: str) -> Array:
    """Mean, lower bound, upper bound and whether it failed, each in the grid's shape."""
    rows = []
    for cell in record.details["cells"]:
        each = cell["controllers"][name]
        entry = each["metrics"][metric] or {"mean": None, "ci95": [None, None]}
        failed = each["verdict"] == "fail" or each["diverged"] > 0
        rows.append([entry["mean"], *entry["ci95"], failed])
    shape = [len(values) for values in record.details["axes"].values()]
    return np.array(rows, dtype=np.float64).T.reshape(4, *shape)


def _positions(values: list[Value]) -> tuple[Array, Axis]:
    """Where an axis's values lie on a plot, and the layout that labels them if they are names."""
    if not any(isinstance(value, str) for value in values):
        return np.array(values, dtype=np.float64), Axis()
    places = np.arange(len(values))
    return places, Axis(ticks=dict(enumerate(map(_label, values))))


def _curves(record: Record, metric: str, axis: int) -> Plot:
    axes = list(record.details["axes"].items())
    x, ticks = _positions(axes[axis][1])
    along = tuple(slice(None) if each == axis else 0 for each in range(len(axes)))
    lines = {
        name: _on_grid(record, name, metric)[(slice(None), *along)] for name in record.controllers
    }
    means = np.array([line[0] for line in lines.values()])
    top = np.max(means[np.isfinite(means)], initial=0)  # where a cell with no mean is crossed
    series: list[Series] = []
    for name, colour in plots.colours(record.controllers).items():
        mean, low, high, failed = lines[name]
        heights = np.nan_to_num(mean, nan=top)[failed > 0]
        series += [
            plots.band(x, low, high, name, colour),
            plots.line(x, mean, name, colour, width=2),
            plots.points(x, mean, name, colour, opacity=1),
            plots.points(x[failed > 0], heights, name, colour, symbol="x", size=13, opacity=1),
        ]
    limits = [
        plots.rule("y", gate.get("max", gate.get("min")), plots.GREY)
        for position, gate in enumerate(record.scenario["gates"])
        if not any(path.lower().startswith(f"gates.{position}.") for path, _ in axes)
        if gate["metric"] == metric and gate["stat"] == "mean" and "relative_to" not in gate
    ]
    held = [f"at {path} = {_label(values[0])}" for path, values in axes if path != axes[axis][0]]
    return plots.chart(
        series,
        axes[axis][0],
        metric,
        ", ".join(held),
        xaxis=ticks,
        yaxis=plots.value_axis(means),
        shapes=limits,
    )


def _heat_maps(record: Record, metric: str) -> list[Plot]:
    (x_path, x_values), (y_path, y_values), *_ = record.details["axes"].items()
    (x, x_ticks), (y, y_ticks) = _positions(x_values), _positions(y_values)
    lower = record.catalogue.describe(metric).better == "lower"
    means, failed = {}, {}
    for name in record.controllers:
        cells = _on_grid(record, name, metric).reshape(4, len(x), len(y), -1)
        means[name] = cells[0].max(axis=2) if lower else cells[0].min(axis=2)
        failed[name] = cells[3].any(axis=2)
    # One scale for all, which is logarithmic if a few cells would take all of its colours.
    everything = np.array(list(means.values()))
    finite = everything[np.isfinite(everything)]
    if not len(finite):
        return []
    log = plots.value_axis(finite).log
    good, bad = (finite.min(), finite.max())[:: 1 if lower else -1]
    maps = []
    for name, mean in means.items():
        heat = HeatMap(x, y, mean, metric, good, bad, log, np.argwhere(failed[name]).tolist())
        maps.append(plots.chart([heat], x_path, y_path, name, xaxis=x_ticks, yaxis=y_ticks))
    return maps
