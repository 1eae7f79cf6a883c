"""Small helpers that make `Plot` blocks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from harness.core.arrays import Array, Floats
from harness.report.charts import (
    Axis,
    Band,
    Bars,
    Dash,
    Frame,
    Guide,
    Line,
    Panel,
    Plot,
    Scatter,
    Series,
    Shape,
    Symbol,
)

PALETTE = ("blue", "vermilion", "green", "pink", "orange", "sky", "violet")
INK, GREY, RED = "ink", "grey", "fail"
PALE = "pale"  # for a wide line that shows from under another that follows it

_AUTOMATIC = Axis()
_PANEL_PX, _X_AXIS_PX = 140, 45


def colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each name. Pass `record.controllers`, so that all plots agree."""
    return {name: PALETTE[position % len(PALETTE)] for position, name in enumerate(names)}


def line(
    x: ArrayLike,
    y: ArrayLike,
    name: str,
    colour: str = INK,
    *,
    width: float = 1.6,
    dash: Dash = "solid",
    stairs: bool = False,
    detail: str = "",
) -> Line:
    return Line(_floats(x), _floats(y), name, colour, width, dash, stairs, detail)


def points(
    x: ArrayLike,
    y: ArrayLike,
    name: str,
    colour: str = INK,
    *,
    size: float = 5,
    symbol: Symbol = "circle",
    opacity: float = 0.65,
) -> Scatter:
    return Scatter(_floats(x), _floats(y), name, colour, size, symbol, opacity)


def circle(x: float, y: float, radius: float, colour: str = GREY, dash: Dash = "solid") -> Line:
    edge = radius * np.exp(2j * np.pi * np.linspace(0, 1, 61))
    return line(x + edge.real, y + edge.imag, "", colour, width=1, dash=dash)


def band(x: ArrayLike, low: ArrayLike, high: ArrayLike, name: str, colour: str) -> Band:
    """A shaded interval behind the curve of the same name."""
    return Band(_floats(x), _floats(low), _floats(high), name, colour)


def bars(labels: Sequence[str], heights: ArrayLike, name: str, colour: str = INK) -> Bars:
    return Bars(labels, _floats(heights), name, colour)


def rule(axis: Literal["x", "y"], value: float, colour: str = RED, label: str = "") -> Guide:
    return Guide(axis, value, colour, label)


def value_axis(values: Array) -> Axis:
    """Logarithmic if a few large values would flatten the rest."""
    finite = values[np.isfinite(values)]
    return Axis(log=bool(len(finite) and finite.min() > 0 and finite.max() / 30 >= finite.min()))


def chart(
    series: Iterable[Series],
    x: str,
    y: str,
    title: str = "",
    *,
    xaxis: Axis = _AUTOMATIC,
    yaxis: Axis = _AUTOMATIC,
    shapes: Sequence[Shape] = (),
    height: int = 300,
    to_scale: bool = False,
    frames: Sequence[Frame] = (),
) -> Plot:
    """One pair of axes, labelled `x` and `y`."""
    panel = Panel(replace(yaxis, label=y), list(series), shapes)
    return Plot(replace(xaxis, label=x), [panel], title, height, to_scale, frames)


def stack(
    panels: Mapping[str, Iterable[Series]], x: str, title: str = "", *, shapes: Sequence[Shape] = ()
) -> Plot:
    """Panels above each other that zoom together. Each key labels a y axis."""
    each = [Panel(Axis(label), list(series), shapes) for label, series in panels.items()]
    return Plot(Axis(x), each, title, _X_AXIS_PX + _PANEL_PX * len(panels))


def _floats(values: ArrayLike) -> Floats:
    return np.atleast_1d(np.asarray(values, dtype=np.float64))
