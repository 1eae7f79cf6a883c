"""Plots of an episode's signals over time, for any task."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from harness.core.flights import Trace
from harness.report import plots
from harness.report.blocks import Block, Text
from harness.report.charts import Dash, Line, Series, Shade, Shape
from harness.report.units import in_words, label

Panels: TypeAlias = dict[str, list[Series]]  # by the label of each y axis

_MAX_COLUMNS = 8  # of one signal; the rest are in traces.npz
_MOTORS = ("rear right", "front right", "rear left", "front left")
_MOTOR_COLOURS = ("violet", "sky", "orange", "pink")
_DASHES: tuple[Dash, ...] = ("solid", "dash", "dot", "dashdot")
_DASH_KEY = (
    "A signal's first column is drawn solid, its second dashed and its third dotted. In "
    "Betaflight's P, I, D and F terms, those are roll, pitch and yaw."
)


@dataclass(frozen=True)
class Timeline:
    """When things happened in an episode."""

    scored_from_s: float = 0.0
    events_s: Mapping[str, float] = field(default_factory=dict)  # by name


def aircraft_timeline(values: Mapping[str, float]) -> Timeline:
    """The faults, the release and the settling time of a task that flies one aircraft."""
    events = {
        path: at_s
        for path, at_s in values.items()
        if at_s > 0 and path.endswith((".start_s", ".release_s"))
    }
    return Timeline(values.get("settle_s", 0.0), events)


def panels(
    traces: Mapping[str, Trace],
    colours: Mapping[str, str],
    wanted: Callable[[str], bool] = lambda signal: True,
) -> Panels:
    """A panel for each signal, with a colour for each controller and a dash for each column."""
    found: Panels = {}
    for name, trace in traces.items():
        for signal in filter(wanted, trace.signals):
            columns = trace.signals[signal].reshape(len(trace.t_s), -1).T
            title = label(signal.partition(".")[2] or signal)
            title += " (inside the controller)" * is_controllers_own(signal)
            if len(columns) > _MAX_COLUMNS:
                title += f" (the first {_MAX_COLUMNS} of its {len(columns)} columns in traces.npz)"
            for index, column in enumerate(columns[:_MAX_COLUMNS]):
                dash, detail = _DASHES[index % len(_DASHES)], f"column {index}" * (len(columns) > 1)
                found.setdefault(title, []).append(
                    plots.line(trace.t_s, column, name, colours[name], dash=dash, detail=detail)
                )
    return found


def motor_panels(traces: Mapping[str, Trace]) -> Panels:
    """The four motor commands of each trace that has them."""
    return {
        f"motors{f' of {name}' * (len(traces) > 1)}, 0 to 1": [
            plots.line(trace.t_s, command, motor, ink, width=0.8)
            for command, motor, ink in zip(
                trace.signals["motors"].T, _MOTORS, _MOTOR_COLOURS, strict=False
            )
        ]
        for name, trace in traces.items()
        if "motors" in trace.signals
    }


def is_controllers_own(signal: str) -> bool:
    """Whether a controller reported it itself. Such a name has a dot: `policy.NAME`."""
    return "." in signal


def controller_panels(traces: Mapping[str, Trace], colours: Mapping[str, str]) -> Panels:
    return panels(traces, colours, is_controllers_own)


def over_time(shown: Panels, timeline: Timeline) -> list[Block]:
    """The panels above each other, with a line at each event."""
    if not shown:
        return []
    hint = (
        "Drag or use two fingers to zoom, down to single samples. Shift-drag pans, a double click "
        "goes back, and a click on a name hides its curves."
    )
    shapes: list[Shape] = [
        plots.rule("x", at_s, plots.INK, in_words(name)) for name, at_s in timeline.events_s.items()
    ]
    if timeline.scored_from_s:
        shapes.append(Shade(0, timeline.scored_from_s))
        hint = f"The shaded start is not scored. {hint}"
    shown = {axis: [*map(_broken_at_pauses, series)] for axis, series in shown.items()}
    lines = (each for series in shown.values() for each in series if isinstance(each, Line))
    key = [Text(_DASH_KEY, "muted")] * any(line.detail.startswith("column") for line in lines)
    return [plots.stack(shown, "time, s", shapes=shapes), *key, Text(hint, "muted")]


def _broken_at_pauses(series: Series) -> Series:
    """No line is drawn across time in which a log has no samples."""
    if not isinstance(series, Line) or len(series.x) < 3:
        return series
    steps = np.diff(series.x)
    after = 1 + np.flatnonzero(steps > 10 * (np.median(steps[:1000]) or np.inf))
    x = np.insert(series.x, after, series.x[after] - steps[after - 1] / 2)
    return replace(series, x=x, y=np.insert(series.y, after, np.nan))
