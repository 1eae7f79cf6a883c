"""The report of the delivery task: outcomes by cause, and flights seen from above."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.flights import Trace
from harness.judge.record import Record
from harness.report import plots, signals
from harness.report.blocks import Block, PlotRow, ReportSection, Table, Text
from harness.report.charts import Axis, Frame, Plot, Series
from harness.tasks.delivery.rules import ARRIVED_M, CLOSEST_M, FARTHEST_M

CAUSES = {
    "completed": "completion_pct",
    "too close": "too_close_pct",
    "too far": "too_far_pct",
    "out of time": "out_of_time_pct",
}
_ENDINGS = (*CAUSES, "lost")
_CAUSE_COLOURS = ("green", plots.RED, "orange", plots.GREY, plots.INK)
_DRONES = (("left drone", plots.PALETTE[0]), ("right drone", plots.PALETTE[1]))


def summary(record: Record) -> Iterator[ReportSection]:
    if counts := _counts(record):
        rows = [[name, *row] for name, row in counts.items()]
        yield ReportSection("Outcomes", [Table(["Episodes", *_ENDINGS], rows)])


def figures(record: Record) -> Iterator[ReportSection]:
    if counts := _counts(record):
        columns = zip(_ENDINGS, np.array(list(counts.values())).T, _CAUSE_COLOURS, strict=True)
        bars = [plots.bars(list(counts), heights, cause, ink) for cause, heights, ink in columns]
        chart = plots.chart(bars, "", "episodes")
        yield ReportSection("Outcomes by cause", [chart])


def plot_episode(
    traces: Mapping[str, Trace], colours: Mapping[str, str], timeline: signals.Timeline
) -> list[Block]:
    about = (
        "Flights from above. Arrows are the drones and their headings; the dotted line is the "
        "load and its ropes. A cross is where a drone's GPS put its partner. Each drone must "
        "stop inside a circle."
    )
    placed = {name: trace for name, trace in traces.items() if "markers_m" in trace.signals}
    maps = [_from_above(trace, name * (len(traces) > 1)) for name, trace in placed.items()]
    own = signals.over_time(signals.controller_panels(traces, colours), timeline)
    if not placed:
        return own
    apart = [plots.line(t.t_s, _separation_m(t), name, colours[name]) for name, t in placed.items()]
    limits = [
        plots.rule("y", CLOSEST_M, label=f"too close, under {CLOSEST_M:g} m"),
        plots.rule("y", FARTHEST_M, label=f"too far, over {FARTHEST_M:g} m"),
    ]
    separation = plots.chart(apart, "time, s", "separation, m", shapes=limits, height=230)
    slung = {name: trace for name, trace in placed.items() if "load_m" in trace.signals}
    more = [_whole_aircraft(slung, colours)] if slung else []
    return [Text(about, "muted"), PlotRow(maps), separation, *more, *own]


def _whole_aircraft(traces: Mapping[str, Trace], colours: Mapping[str, str]) -> PlotRow:
    tilts, heights = [], []
    for name, trace in traces.items():
        tilt_deg = np.degrees(np.arccos(np.cos(np.radians(trace.signals["tilt_deg"])).prod(2)))
        lowest_m = trace.signals["load_m"][..., 2].min(1)
        tilts.append(plots.line(trace.t_s, tilt_deg.max(1), name, colours[name]))
        heights.append(plots.line(trace.t_s, lowest_m, name, colours[name]))
    return PlotRow(
        [
            plots.chart(tilts, "time, s", "larger tilt of a camera, deg", height=230),
            plots.chart(heights, "time, s", "height of the load, m", height=230),
        ]
    )


def _counts(record: Record) -> dict[str, list[int]]:
    return {
        name: [int((flights.metrics[metric] > 0).sum()) for metric in CAUSES.values()]
        + [int(flights.diverged.sum())]
        for name, flights in record.flights.items()
        if flights.metrics.keys() >= set(CAUSES.values())
    }


def _separation_m(trace: Trace) -> Floats:
    left, right = trace.signals["position_m"].swapaxes(0, 1)
    return np.asarray(np.linalg.norm(left - right, axis=1), np.float64)


def _on_page(world_m: Array) -> tuple[Array, Array]:
    """Forward is up the page, and left is left."""
    return -world_m[..., 1], world_m[..., 0]


def _from_above(trace: Trace, title: str) -> Plot:
    """Each series that moves has a row for each step."""
    position, believed = trace.signals["position_m"], trace.signals["believed_m"]
    markers = trace.signals["markers_m"][0]
    ends = trace.signals["load_m"][..., :2] if "load_m" in trace.signals else position
    hanging = np.concatenate([position[:, :1], ends, position[:, 1:]], 1)
    series: list[Series] = [
        *(
            plots.circle(x, y, ARRIVED_M, plots.INK)
            for x, y in zip(*_on_page(markers), strict=True)
        ),
        plots.points(*_on_page(markers), "markers", symbol="square", size=7),
        plots.line(*_on_page(hanging), "rope", plots.GREY, dash="dot"),
    ]
    so_far = np.tri(len(position), dtype=bool)[..., None]
    for drone, (name, ink) in enumerate(_DRONES):
        arrow = plots.points(*_on_page(position[:, [drone]]), name, ink, symbol="arrow", size=20)
        series += [
            plots.line(*_on_page(np.where(so_far, position[:, drone], np.nan)), name, ink, width=2),
            replace(arrow, opacity=1, turn_deg=(-trace.signals["yaw_deg"][:, drone]).tolist()),
            plots.points(*_on_page(believed[:, [drone]]), name, ink, symbol="x", size=8),
        ]
    places = np.concatenate([markers, *position])
    across, along = (
        Axis(range=(each.min() - 2, each.max() + 2))
        for each in _on_page(places[np.isfinite(places).all(1)])
    )
    moments = zip(trace.t_s, _separation_m(trace), strict=True)
    return plots.chart(
        series,
        "to the right, m",
        "forward, m",
        title,
        xaxis=across,
        yaxis=along,
        height=520,
        to_scale=True,
        frames=[Frame(t_s, f"{apart_m:.2f} m apart") for t_s, apart_m in moments],
    )
