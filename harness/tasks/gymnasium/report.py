"""The mass grid of a Gymnasium scenario, as in Zhai et al.'s Figure 3."""

from collections.abc import Iterator

import numpy as np

from harness.core.arrays import Floats
from harness.judge.record import Record
from harness.report import plots
from harness.report.blocks import PlotRow, ReportSection, Text
from harness.report.charts import HeatMap
from harness.report.units import label
from harness.tasks.gymnasium.scenario import Grid


def figures(record: Record) -> Iterator[ReportSection]:
    mass = record.scenario.get("mass") or {}
    if record.kind != "run" or not mass.get("grid"):
        return
    grid = Grid.model_validate(mass["grid"])
    rows = []
    for metric in ("success_pct", "episode_return"):
        means = {
            name: _cell_means(flights.metrics[metric], grid, record.scenario["first_episode"])
            for name, flights in record.flights.items()
            if np.isfinite(flights.metrics.get(metric, np.nan)).any()
        }
        if not means:
            continue
        everything = np.array(list(means.values()))
        best, worst = (
            (100, 0) if metric == "success_pct" else np.nanpercentile(everything, [100, 0])
        )
        across, up = (f"{body} mass ×" for body in mass["bodies"])
        factors = np.array(grid.factors, np.float64)
        charts = [
            plots.chart(
                [HeatMap(factors, factors, cells, label(metric), best, worst)], across, up, name
            )
            for name, cells in means.items()
        ]
        rows.append(PlotRow(charts))
    if rows:
        about = Text("The mean of each cell's episodes. Gymnasium's own masses are at 1.", "muted")
        yield ReportSection("Mass grid", [about, *rows])


def _cell_means(values: Floats, grid: Grid, first_episode: int) -> Floats:
    cells = tuple(np.array([grid.cell(first_episode + row) for row in range(len(values))]).T)
    total, count = np.zeros((2, grid.count, grid.count))
    np.add.at(total, cells, values)
    np.add.at(count, cells, 1)
    return total / np.where(count, count, np.nan)
