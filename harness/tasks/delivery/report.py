"""The report of the delivery task: outcomes by cause, and flights seen from above."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from harness.core.arrays import Array
from harness.core.flights import Trace
from harness.judge.record import Record
from harness.report import plots, signals
from harness.report.blocks import Block, Plot, Row, Section, Table, Text
from harness.tasks.delivery.rules import ARRIVED_M

CAUSES = {
    "completed": "completion_pct",
    "too close": "too_close_pct",
    "too far": "too_far_pct",
    "out of time": "out_of_time_pct",
}
_ENDINGS = (*CAUSES, "diverged")
_CAUSE_COLOURS = ("#009e73", plots.RED, "#e69f00", plots.GREY, plots.INK)
_DRONES = (("left drone", plots.PALETTE[0]), ("right drone", plots.PALETTE[1]))


def summary(record: Record) -> Iterator[Section]:
    if counts := _counts(record):
        rows = [[name, *row] for name, row in counts.items()]
        yield Section("Outcomes", [Table(["episodes", *_ENDINGS], rows)])


def figures(record: Record) -> Iterator[Section]:
    if counts := _counts(record):
        columns = zip(_ENDINGS, np.array(list(counts.values())).T, _CAUSE_COLOURS, strict=True)
        bars = [plots.bars(list(counts), heights, cause, ink) for cause, heights, ink in columns]
        labelled = [{**each, "texttemplate": "%{y}", "textposition": "auto"} for each in bars]
        chart = plots.chart(labelled, "", "episodes", xaxis={"type": "category"})
        yield Section("Outcomes by cause", [chart])


def plot_episode(
    traces: Mapping[str, Trace], colours: Mapping[str, str], timeline: signals.Timeline
) -> list[Block]:
    about = (
        "Flights from above. Arrows are the drones and their headings; the dotted line is the "
        "load's rope. A cross is where a drone's GPS put its partner. Each drone must stop inside "
        "a circle."
    )
    maps = [
        replace(_from_above(trace), title=name if len(traces) > 1 else "")
        for name, trace in traces.items()
        if "markers_m" in trace.signals
    ]
    own = signals.over_time(signals.controller_panels(traces, colours), timeline)
    return [Text(about, "muted"), Row(maps), *own] if maps else own


def _counts(record: Record) -> dict[str, list[int]]:
    return {
        name: [int((flights.metrics[metric] > 0).sum()) for metric in CAUSES.values()]
        + [int(flights.diverged.sum())]
        for name, flights in record.flights.items()
        if flights.metrics.keys() >= set(CAUSES.values())
    }


def _on_page(world_m: Array) -> tuple[list[float], list[float]]:
    """Forward is up the page, and left is left."""
    points = world_m.reshape(-1, 2).round(2)
    return (-points[:, 1]).tolist(), points[:, 0].tolist()


def _moment(trace: Trace, step: int) -> list[plots.Series]:
    position, believed = trace.signals["position_m"], trace.signals["believed_m"]
    series = [plots.line(*_on_page(position[step]), "rope", plots.GREY, dash="dot")]
    for drone, (name, ink) in enumerate(_DRONES):
        heading = -float(trace.signals["yaw_deg"][step, drone])
        arrow: plots.Layout = {"symbol": "arrow", "angle": heading, "size": 16, "opacity": 1}
        series += [
            plots.line(*_on_page(position[: step + 1, drone]), name, ink, width=2),
            plots.points(*_on_page(position[step, drone]), name, ink, **arrow),
            plots.points(*_on_page(believed[step, drone]), name, ink, symbol="x", size=8),
        ]
    return series


def _from_above(trace: Trace) -> Plot:
    markers = trace.signals["markers_m"][0]
    across, along = _on_page(markers)
    circles = [
        {
            "type": "circle",
            "line": {"color": plots.INK, "width": 1},
            "x0": x - ARRIVED_M,
            "x1": x + ARRIVED_M,
            "y0": y - ARRIVED_M,
            "y1": y + ARRIVED_M,
        }
        for x, y in zip(across, along, strict=True)
    ]
    places = np.concatenate([markers, *trace.signals["position_m"]])
    xs, ys = _on_page(places[np.isfinite(places).all(1)])
    last = len(trace.t_s) - 1
    plot = plots.chart(
        [*_moment(trace, last), plots.points(across, along, "markers", symbol="square", size=9)],
        "to the right, m",
        "forward, m",
        height=620,
        shapes=circles,
        # Fixed, so that the view stands still while the slider moves.
        xaxis={"range": [min(xs) - 3, max(xs) + 3]},
        yaxis={"range": [min(ys) - 3, max(ys) + 3], "scaleanchor": "x"},
        **plots.playback(trace.t_s),
    )
    frames = [{"name": str(step), "data": _moment(trace, step)} for step in range(last + 1)]
    return replace(plot, frames=frames)
