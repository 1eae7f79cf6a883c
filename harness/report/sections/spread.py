"""How the episodes differ: the spread of each gated metric, and what it depends on."""

from collections.abc import Iterator

import numpy as np

from harness.core.arrays import Array, Floats, Ints
from harness.judge.record import Record
from harness.report import plots
from harness.report.blocks import PlotRow, ReportSection, Text
from harness.report.charts import Plot, Series
from harness.report.sections.scores import all_metrics
from harness.report.units import capitalised, in_words, label

_MAX_POINTS = 1200  # for each controller in a scatter
_EXTREMES = 10  # of each side, which are drawn however many others are left out
_TREND_BINS = 8


def figures(record: Record) -> Iterator[ReportSection]:
    metrics = [] if record.kind == "fit" else _leading_metrics(record)  # a flight has no spread
    spreads = [
        _spread(record, name)
        for name in metrics
        if record.catalogue.describe(name).kind != "outcome"
    ]
    if spreads:
        about = (
            "The share of episodes at or under each value. Dashed lines are gates' limits; single "
            "episodes may cross one that is on the mean."
        )
        yield ReportSection("Spread over episodes", [Text(about, "muted"), PlotRow(spreads)])
    if metrics and record.parameters:
        charts = [
            _against(record, metrics[0], path, drawn)
            for path, drawn in record.parameters.items()
            if np.ndim(drawn) == 1
        ]
        about = "Each dot is an episode, and lines join local means. Crosses on top were lost."
        if any(len(each.diverged) >= _MAX_POINTS for each in record.flights.values()):
            about += " Of so many episodes, the dots are an even sample and the extremes."
        title = f"{capitalised(in_words(metrics[0]))} against each ranged parameter"
        yield ReportSection(title, [Text(about, "muted"), PlotRow(charts)])
    yield ReportSection("All metrics", all_metrics(record))


def _leading_metrics(record: Record) -> list[str]:
    """The task's first metric and the gated ones, where there are episodes to compare."""
    measured = [
        metric
        for flights in record.flights.values()
        for metric, values in flights.metrics.items()
        if len(values) > 1 and np.isfinite(values).any()
    ]
    wanted = [record.headline_metric(), *(gate.metric for gate in record.gates)]
    return [metric for metric in dict.fromkeys(wanted) if metric in measured] or measured[:1]


def _ends_and_sample(count: int) -> Ints:
    """The ranks of the episodes to draw, when there are too many to tell apart."""
    ranks = np.arange(count)
    evenly = ranks[:: 1 + count // _MAX_POINTS]
    return np.unique(np.r_[ranks[:_EXTREMES], evenly, ranks[-_EXTREMES:]])


def _values(record: Record, metric: str) -> dict[str, Floats]:
    flights = record.flights
    return {name: each.metrics[metric] for name, each in flights.items() if metric in each.metrics}


def _spread(record: Record, metric: str) -> Plot:
    colours, values = plots.colours(record.controllers), _values(record, metric)
    series = []
    for name, each in values.items():
        ordered = np.sort(each[np.isfinite(each)])
        # Episodes with no value keep the curve from reaching 100 %, unless they do not apply.
        total = (
            len(ordered) if record.catalogue.describe(metric).kind == "conditional" else len(each)
        )
        share = 100 * np.arange(1, len(ordered) + 1) / max(total, 1)
        kept = _ends_and_sample(len(ordered))
        series.append(
            plots.line(ordered[kept], share[kept], name, colours[name], width=2, stairs=True)
        )
    limits = [
        plots.rule("x", limit, colours.get(gate.controller, plots.RED))
        for gate in record.gates
        for limit in (gate.min, gate.max)
        if gate.metric == metric and gate.relative_to is None and limit is not None
    ]
    xaxis = plots.value_axis(np.concatenate(list(values.values())))
    return plots.chart(series, label(metric), "episodes, %", xaxis=xaxis, shapes=limits)


def _against(record: Record, metric: str, path: str, drawn: Array) -> Plot:
    colours, values = plots.colours(record.controllers), _values(record, metric)
    everything = np.concatenate(list(values.values()))
    top = everything[np.isfinite(everything)].max()
    series: list[Series] = []
    for name, each in values.items():
        n = min(len(each), len(drawn))  # a run that stopped early has fewer episodes than draws
        order = np.argsort(drawn[:n])
        x, y, diverged = drawn[order], each[order], record.flights[name].diverged[order]
        lost = x[diverged][:: 1 + int(diverged.sum()) // _MAX_POINTS]
        flown = np.isfinite(y) & ~diverged
        x, y = x[flown], y[flown]
        kept = np.argsort(y)[_ends_and_sample(len(y))]
        series.append(plots.points(x[kept], y[kept], name, colours[name], size=4, opacity=0.45))
        if len(x) >= 4 * _TREND_BINS:
            means = ([part.mean() for part in np.array_split(v, _TREND_BINS)] for v in (x, y))
            series.append(plots.line(next(means), next(means), name, colours[name], width=2.5))
        if len(lost):
            crosses = np.full(len(lost), top)
            series.append(plots.points(lost, crosses, name, colours[name], symbol="x", size=9))
    return plots.chart(series, label(path), label(metric), yaxis=plots.value_axis(everything))
