"""Plots of an episode's signals over time, for any task."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from harness.core.flights import Trace
from harness.report import plots
from harness.report.blocks import Block, Text

Panels: TypeAlias = dict[str, list[plots.Series]]  # by the label of each y axis

_MAX_COLUMNS = 8  # of one signal; the rest are in traces.npz
_MOTORS = ("rear right", "front right", "rear left", "front left")
_MOTOR_COLOURS = ("#5b4b9a", "#2a9d8f", "#e9a820", "#a8577e")
_DASHES = ("solid", "dash", "dot", "dashdot")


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
            columns = trace.signals[signal].reshape(len(trace.t_s), -1).T[:_MAX_COLUMNS]
            label = signal.replace(".", ".\n", 1).replace("_", "_\n", 1)
            for index, column in enumerate(columns):
                dash = _DASHES[index % len(_DASHES)]
                curve = plots.line(trace.t_s, column, name, colours[name], width=1.2, dash=dash)
                hover = {"hovertext": f"column {index}"} if len(columns) > 1 else {}
                found.setdefault(label, []).append(curve | hover)
    return found


def motor_panel(subject: str, traces: Mapping[str, Trace]) -> Panels:
    """The four motor commands of one of the traces, if it has them."""
    trace = traces[subject]
    if "motors" not in trace.signals:
        return {}
    each = zip(trace.signals["motors"].T, _MOTORS, _MOTOR_COLOURS, strict=False)
    curves = [plots.line(trace.t_s, command, name, ink, width=0.8) for command, name, ink in each]
    return {"motors" if len(traces) == 1 else f"motors of\n{subject}": curves}


def controller_panels(traces: Mapping[str, Trace], colours: Mapping[str, str]) -> Panels:
    """The signals that controllers report themselves. Their names have a dot: `policy.NAME`."""
    return panels(traces, colours, lambda signal: "." in signal)


def over_time(shown: Panels, timeline: Timeline) -> list[Block]:
    """The panels above each other, with a line at each event."""
    if not shown:
        return []
    hint = "Drag to zoom, and double-click to go back."
    shapes = [plots.rule("x", at_s, plots.INK) for at_s in timeline.events_s.values()]
    if timeline.scored_from_s:
        shapes.append(plots.shade(0, timeline.scored_from_s))
        hint = f"The shaded start is not scored. {hint}"
    style = {"yref": "paper", "y": 1, "xanchor": "left", "showarrow": False}
    labels = [
        {"x": at_s, "text": name, "yshift": -16 * row, "xshift": 2, **style}
        for row, (name, at_s) in enumerate(timeline.events_s.items())
    ]
    return [plots.stack(shown, "time, s", shapes=shapes, annotations=labels), Text(hint, "muted")]
