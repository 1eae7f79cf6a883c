"""The report of position tracking: the main errors, and each flight in 3-D and over time."""

from collections.abc import Mapping
from itertools import product

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.flights import Trace
from harness.judge.record import Record
from harness.report import plots, signals
from harness.report.blocks import Block, ReportSection, Table, Text
from harness.report.charts import Axis, Dash, Frame, Note, Plot, Series
from harness.report.sections.scores import extent, mean_cell

_COLUMNS = {
    "position_rms_m": "True error, m",
    "estimate_rms_m": "Believed error, m",
    "position_max_m": "Greatest, m",
    "oscillation_dps": "Oscillation, deg/s",
    "motor_activity": "Motor activity, 1/s",
}
_FRAMES = 300
# From world axes to the page, seen from behind, to the right and above.
_AROUND, _ABOVE = np.radians(25), np.radians(30)
_VIEW = np.array(
    [
        [np.cos(_AROUND), -np.sin(_AROUND), 0],
        [np.sin(_AROUND) * np.sin(_ABOVE), np.cos(_AROUND) * np.sin(_ABOVE), np.cos(_ABOVE)],
    ]
)
_GAP = np.full(3, np.nan)
_ARMS = np.array([[1, 1, 0], [-1, -1, 0], _GAP, [1, -1, 0], [-1, 1, 0], _GAP, [0, 0, 0], [0, 0, 1]])


def scores(record: Record) -> ReportSection:
    shown = [metric for metric in _COLUMNS if metric in record.measured_metrics()]
    rows = [
        [name, *(mean_cell(record, name, metric, metric == shown[0]) for metric in shown)]
        for name in record.controllers
    ]
    table = Table(["Controller", *(_COLUMNS[metric] for metric in shown)], rows)
    return ReportSection(f"Distance from the path{extent(record)}", [table])


def plot_episode(
    traces: Mapping[str, Trace], colours: Mapping[str, str], timeline: signals.Timeline
) -> list[Block]:
    first = next(iter(traces.values()))
    panels: signals.Panels = {}

    def add(label: str, name: str, values: Array, dash: Dash = "solid") -> None:
        curve = plots.line(traces[name].t_s, values, name, colours[name], width=1.2, dash=dash)
        panels.setdefault(label, []).append(curve)

    for axis, label in enumerate(("x, m", "y, m", "height, m")):
        target = first.signals["target_m"][:, axis]
        panels[label] = [plots.line(first.t_s, target, "target", plots.PALE, width=3.5)]
        for name, trace in reversed(list(traces.items())):  # so that the subject is drawn on top
            add(label, name, trace.signals["position_m"][:, axis])
    for name, trace in traces.items():
        seen = trace.signals
        true_m, believed_m = (
            seen[each] - seen["target_m"] for each in ("position_m", "believed_m")
        )
        add("error, m", name, np.linalg.norm(true_m, axis=1))
        add("error, m", name, np.linalg.norm(believed_m, axis=1), "dot")
        add("body rate, deg/s", name, np.linalg.norm(seen["rate_dps"], axis=1))
        if "tension_n" in seen:
            add("rope, N", name, seen["tension_n"])
    panels |= signals.motor_panels(traces)
    about = (
        "The flight in 3-D, with its shadow on the bottom of the box. The aircraft is not to "
        "scale, and the ring is its target. Below, a dotted error is the one that it believed."
    )
    own = signals.controller_panels(traces, colours)
    return [
        Text(about, "muted"),
        _in_space(traces, colours),
        *signals.over_time(panels | own, timeline),
    ]


def _on_page(world_m: Array) -> tuple[Floats, Floats]:
    across, up = np.moveaxis(world_m @ _VIEW.T, -1, 0)
    return across, up


def _aircraft(trace: Trace, row: int, arm_m: float) -> Floats:
    """A cross with a mast, and the rope, as one line with gaps."""
    centre, (w, *vector) = trace.signals["position_m"][row], trace.signals["attitude"][row]
    twice = 2 * np.cross(vector, _ARMS)
    shape = centre + arm_m * (_ARMS + w * twice + np.cross(vector, twice))
    load = trace.signals["load_m"][row] if "load_m" in trace.signals else _GAP
    return np.vstack([shape, _GAP, centre, load])


def _in_space(traces: Mapping[str, Trace], colours: Mapping[str, str]) -> Plot:
    first = next(iter(traces.values()))
    target = first.signals["target_m"]
    flown = [
        each.signals.get(n, target) for each in traces.values() for n in ("position_m", "load_m")
    ]
    # One that flew away must not shrink the path to a dot.
    near = np.clip(np.concatenate([target, *flown]), target.min(0) - 3, target.max(0) + 3)
    low, high = np.nanmin(near, 0), np.nanmax(near, 0)
    size_m = max(float((high - low).max()), 0.5)
    low, high = low - 0.12 * size_m, high + 0.12 * size_m
    corners = np.array(list(product(*zip(low, high, strict=True))))
    edges = [
        (corners[a], corners[a | bit], _GAP) for a in range(8) for bit in (1, 2, 4) if ~a & bit
    ]

    rows = np.unique(np.linspace(0, len(target) - 1, _FRAMES).astype(int))
    series: list[Series] = [
        plots.line(*_on_page(np.concatenate(edges)), "", plots.GREY, width=0.5),
        plots.line(*_on_page(target), "target", plots.PALE, width=4),
        plots.points(*_on_page(target[rows, None]), "target", symbol="ring", size=12, opacity=1),
    ]
    for name, trace in traces.items():
        path = trace.signals["position_m"]
        shadow = path * [1, 1, 0] + [0, 0, low[2]]
        shapes = np.array(
            [_aircraft(trace, row, 0.045 * size_m) for row in rows.clip(max=len(path) - 1)]
        )
        series += [
            plots.line(*_on_page(shadow), "", plots.GREY, width=0.6),
            plots.line(*_on_page(path), name, colours[name], width=1.2),
            plots.line(*_on_page(shapes), name, colours[name], width=3),
            plots.points(*_on_page(shapes[:, -1:]), name, colours[name], size=11, opacity=1),
        ]
    middles = _on_page(corners[[[0, 4], [0, 2], [2, 3]]].mean(axis=1))
    notes = [
        Note(x, y, f"{axis}: {start:.1f} to {end:.1f} m")
        for axis, x, y, start, end in zip(("x", "y", "height"), *middles, low, high, strict=True)
    ]
    across, up = (Axis(range=(v.min(), v.max()), visible=False) for v in _on_page(corners))
    return plots.chart(
        series,
        "",
        "",
        xaxis=across,
        yaxis=up,
        shapes=notes,
        height=480,
        to_scale=True,
        frames=[Frame(t_s) for t_s in first.t_s[rows]],
    )
