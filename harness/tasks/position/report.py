"""The report of position tracking: the main errors, and each flight in 3-D and over time."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.flights import Trace
from harness.judge.record import Record
from harness.report import plots, signals
from harness.report.blocks import Block, Plot, Section, Table, Text
from harness.report.sections.scores import extent, mean_cell

_COLUMNS = {
    "position_rms_m": "True error, m",
    "estimate_rms_m": "Believed error, m",
    "position_max_m": "Greatest, m",
    "oscillation_dps": "Oscillation, deg/s",
    "motor_activity": "Motor activity, 1/s",
}
_TARGET_COLOUR = "#c3cad4"  # pale and wide, so that it shows from under a path that matches it
_FRAMES, _PATH_POINTS = 150, 1000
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


def scores(record: Record) -> Section:
    shown = [metric for metric in _COLUMNS if metric in record.measured_metrics()]
    rows = [
        [name, *(mean_cell(record, name, metric, metric == shown[0]) for metric in shown)]
        for name in record.controllers
    ]
    table = Table(["Controller", *(_COLUMNS[metric] for metric in shown)], rows)
    return Section(f"Distance from the path{extent(record)}", [table])


def plot_episode(
    traces: Mapping[str, Trace], colours: Mapping[str, str], timeline: signals.Timeline
) -> list[Block]:
    subject, first = next(iter(traces.items()))
    panels: signals.Panels = {}

    def add(label: str, name: str, values: Array, **style: object) -> None:
        curve = plots.line(traces[name].t_s, values, name, colours[name], width=1.2, **style)
        panels.setdefault(label, []).append(curve)

    for axis, label in enumerate(("x, m", "y, m", "height, m")):
        target = first.signals["target_m"][:, axis]
        panels[label] = [plots.line(first.t_s, target, "target", _TARGET_COLOUR, width=3.5)]
        for name, trace in reversed(list(traces.items())):  # so that the subject is drawn on top
            add(label, name, trace.signals["position_m"][:, axis])
    for name, trace in traces.items():
        seen = trace.signals
        for place, dash in (("position_m", "solid"), ("believed_m", "dot")):
            add("error, m", name, np.linalg.norm(seen[place] - seen["target_m"], axis=1), dash=dash)
        add("body rate,\ndeg/s", name, np.linalg.norm(seen["rate_dps"], axis=1))
        if "tension_n" in seen:
            add("rope, N", name, seen["tension_n"])
    panels |= signals.motor_panel(subject, traces)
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
    across, up = (_VIEW @ np.reshape(world_m, (-1, 3)).T).round(3)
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
    target, every = first.signals["target_m"], -(-len(first.t_s) // _PATH_POINTS)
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

    def moment(row: int) -> list[plots.Series]:
        ring: plots.Layout = {"symbol": "circle-open", "size": 12, "opacity": 1}
        series = [plots.points(*_on_page(target[row]), "target", plots.INK, **ring)]
        for name, trace in traces.items():
            shape = _aircraft(trace, min(row, len(trace.t_s) - 1), 0.045 * size_m)
            series += [
                plots.line(*_on_page(shape), name, colours[name], width=3),
                plots.points(*_on_page(shape[-1]), name, colours[name], size=11, opacity=1),
            ]
        return series

    still = [
        plots.line(*_on_page(np.array(edges)), "", plots.GREY, width=0.5),
        plots.line(*_on_page(target[::every]), "target", _TARGET_COLOUR, width=4),
    ]
    for name, trace in traces.items():
        path = trace.signals["position_m"][::every]
        shadow = path * [1, 1, 0] + [0, 0, low[2]]
        still += [
            plots.line(*_on_page(shadow), "", plots.GREY, width=0.6),
            plots.line(*_on_page(path), name, colours[name], width=1.2),
        ]
    ends = [(0, 4), (0, 2), (2, 3)]
    labels = [
        {"x": x[0], "y": y[0], "showarrow": False, "bgcolor": "white"}
        | {"text": f"{axis}: {low[a]:.1f} to {high[a]:.1f} m"}
        for a, (axis, pair) in enumerate(zip(("x", "y", "height"), ends, strict=True))
        for x, y in [_on_page(corners[list(pair)].mean(0))]
    ]
    rows = np.unique(np.linspace(0, len(target) - 1, _FRAMES).astype(int)).tolist()
    across, up = ([values.min(), values.max()] for values in _on_page(corners))
    plot = plots.chart(
        [*still, *moment(rows[-1])],
        "",
        "",
        height=560,
        annotations=labels,
        xaxis={"range": across, "visible": False},
        yaxis={"range": up, "visible": False, "scaleanchor": "x"},
        **plots.playback(first.t_s[rows]),
    )
    moving = list(range(len(still), len(plot.data)))
    frames = [{"name": str(n), "data": moment(row), "traces": moving} for n, row in enumerate(rows)]
    return replace(plot, frames=frames)
