"""A sweep's curves and heat maps: of each gate's own value, and of the metrics' means."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from harness.core.arrays import Array
from harness.core.json_data import JsonObject
from harness.judge.record import Record
from harness.report import plots, wording
from harness.report.blocks import PlotRow, ReportSection, Tabs, Text
from harness.report.charts import Axis, Guide, HeatMap, Plot, Series
from harness.report.units import exact, in_words, label
from harness.scenario.common import Gate

if TYPE_CHECKING:
    from harness.jobs.sweep.grid import Value

_ABOUT_MAPS = (
    "A cell that fails says so, or has a cross. A dark one lost an episode and a grey one could "
    "not be measured, so neither has a value."
)
_ABOUT_CURVES = (
    "Bands are 95 % intervals, and a cell that fails has a cross. An upright line is a cell that "
    "lost an episode or could not be measured, and so has no value."
)


@dataclass(frozen=True)
class SweptQuantity:
    title: str
    axis: str
    lower_is_better: bool
    # By controller, in the grid's shape: value, lower and upper bound, whether it failed, and
    # whether an episode was lost, which leaves no value.
    grids: dict[str, Array]
    limits: Sequence[Guide] = ()


def sections(record: Record) -> Iterator[ReportSection]:
    paths, quantities = list(record.details["axes"]), list(_quantities(record))
    if len(paths) > 1:
        maps = {each.title: [PlotRow(_heat_maps(record, each))] for each in quantities}
        rest = (
            f" Each shows the worst over {wording.listed(map(in_words, paths[2:]))}."
            if paths[2:]
            else ""
        )
        yield ReportSection("Heat maps", [Text(_ABOUT_MAPS + rest, "muted"), Tabs(maps)])
    curves = {
        each.title: [PlotRow([_curves(record, each, axis) for axis in range(len(paths))])]
        for each in quantities
    }
    yield ReportSection("Curves", [Text(_ABOUT_CURVES, "muted"), Tabs(curves)])


def stated_gate(record: Record, position: int) -> Gate:
    return Gate.model_validate(record.scenario["gates"][position])


def limit_is_swept(record: Record, position: int) -> bool:
    return any(path.lower().startswith(f"gates.{position}.") for path in record.details["axes"])


def failed_cells(record: Record, position: int) -> list[JsonObject]:
    return [c for c in record.details["cells"] if c["gates"][position]["verdict"] != "pass"]


def is_lost(cell: JsonObject, gate: Gate) -> bool:
    """Whether the gate's controller or its baseline lost an episode in this cell."""
    names = filter(None, [gate.controller, gate.relative_to])
    return any(cell["controllers"][name]["diverged"] for name in names)


def _quantities(record: Record) -> Iterator[SweptQuantity]:
    """The gates, that which fails the most first, and then the metrics."""
    cells = record.details["cells"]
    shape = [len(values) for values in record.details["axes"].values()]

    def grid(rows: list[list[float | None]]) -> Array:
        columns = np.array(rows, dtype=np.float64).T
        columns[:3, columns[4] > 0] = np.nan
        return columns.reshape(5, *shape)

    positions = range(len(record.details["gates"]))
    for position in sorted(positions, key=lambda each: -len(failed_cells(record, each))):
        gate, results = stated_gate(record, position), [c["gates"][position] for c in cells]
        values = grid(
            [
                [each["value"], *each["ci95"], each["verdict"] != "pass", is_lost(cell, gate)]
                for cell, each in zip(cells, results, strict=True)
            ]
        )
        title, limits = wording.subject_in_words(gate), []
        if not limit_is_swept(record, position):
            words = wording.limit_in_words(gate)
            title += f": {words}"
            limits = [
                plots.rule("y", at, label=words) for at in (gate.min, gate.max) if at is not None
            ]
        axis = f"ratio to {gate.relative_to}" if gate.relative_to else label(gate.metric)
        yield SweptQuantity(title, axis, gate.max is not None, {gate.controller: values}, limits)
    for metric in record.details["metrics"]:
        grids = {}
        for name in record.controllers:
            rows = []
            for each in (cell["controllers"][name] for cell in cells):
                entry = each["metrics"][metric] or {"mean": None, "ci95": [None, None]}
                rows.append(
                    [entry["mean"], *entry["ci95"], each["verdict"] == "fail", each["diverged"]]
                )
            grids[name] = grid(rows)
        lower = record.catalogue.describe(metric).better == "lower"
        yield SweptQuantity(f"Every controller's {in_words(metric)}", label(metric), lower, grids)


def _positions(values: list[Value]) -> tuple[Array, Axis]:
    """Numbers lie at their own values, and names are evenly spaced. Each has a tick."""
    named = any(isinstance(value, str) for value in values)
    places = np.arange(len(values), dtype=np.float64) if named else np.array(values, np.float64)
    ticks = {at: exact(value, "") for at, value in zip(places.tolist(), values, strict=True)}
    return places, replace(plots.value_axis(places), ticks=ticks)


def _curves(record: Record, quantity: SweptQuantity, axis: int) -> Plot:
    axes = list(record.details["axes"].items())
    x, xaxis = _positions(axes[axis][1])
    along = tuple(slice(None) if each == axis else 0 for each in range(len(axes)))
    lines = {name: grid[(slice(None), *along)] for name, grid in quantity.grids.items()}
    means = np.array([line[0] for line in lines.values()])
    colours = plots.colours(record.controllers)
    series: list[Series] = []
    shapes = list(quantity.limits)
    for name, (mean, low, high, failed, lost) in lines.items():
        colour, crossed = colours[name], (failed > 0) & ~np.isnan(mean)
        shapes += [
            plots.rule("x", x[at], colour, f"{name}: {'lost' if lost[at] else 'not measured'}")
            for at in np.flatnonzero(np.isnan(mean))
        ]
        series += [
            plots.band(x, low, high, name, colour),
            plots.line(x, mean, name, colour, width=2),
            plots.points(x, mean, name, colour, opacity=1),
            plots.points(x[crossed], mean[crossed], name, colour, symbol="x", size=11, opacity=1),
        ]
    held = [
        f"{in_words(path)} at {exact(values[0], path)}"
        for path, values in axes
        if path != axes[axis][0]
    ]
    return plots.chart(
        series,
        label(axes[axis][0]),
        quantity.axis,
        f"With {wording.listed(held)}" if held else "",
        xaxis=xaxis,
        yaxis=plots.value_axis(means),
        shapes=shapes,
        height=340,
    )


def _heat_maps(record: Record, quantity: SweptQuantity) -> list[Plot]:
    (x_path, x_values), (y_path, y_values), *_ = record.details["axes"].items()
    (x, xaxis), (y, yaxis) = _positions(x_values), _positions(y_values)
    worst, failed, lost = {}, {}, {}
    for name, grid in quantity.grids.items():
        cells = grid.reshape(5, len(x), len(y), -1)
        worst[name] = cells[0].max(axis=2) if quantity.lower_is_better else cells[0].min(axis=2)
        failed[name] = np.argwhere(cells[3].any(axis=2)).tolist()
        lost[name] = np.argwhere(cells[4].any(axis=2)).tolist()
    # One scale for all, which is logarithmic if a few cells would take all of its colours.
    everything = np.array(list(worst.values()))
    finite = everything[np.isfinite(everything)].tolist() or [0.0]
    finite += [limit.value for limit in quantity.limits]  # so that red is near failing, or beyond
    good, bad = (min(finite), max(finite))[:: 1 if quantity.lower_is_better else -1]
    log = plots.value_axis(np.array(finite)).log
    return [
        plots.chart(
            [HeatMap(x, y, values, quantity.axis, good, bad, log, failed[name], lost[name])],
            label(x_path),
            label(y_path),
            name,
            xaxis=xaxis,
            yaxis=yaxis,
            height=340,
        )
        for name, values in worst.items()
    ]
