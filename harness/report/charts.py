"""What a chart is made of. `page/chart.js` draws these records, and `plots.py` helps to make them.

A colour is the name of a variable in `page/report.css`, which has a light and a dark value for it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from harness.core.arrays import Floats

Dash: TypeAlias = Literal["solid", "dash", "dot", "dashdot"]
Symbol: TypeAlias = Literal["circle", "ring", "square", "x", "arrow"]


@dataclass(frozen=True)
class Line:
    """Points joined in order, with a gap at any that is not finite.

    In a `Line` or a `Scatter` that moves, `x` and `y` have a row for each of the plot's frames.
    """

    x: Floats
    y: Floats
    name: str  # series of one name share an entry in the legend; without a name there is none
    colour: str
    width: float = 1.6
    dash: Dash = "solid"
    stairs: bool = False  # each value holds until the next
    detail: str = ""  # tells it from others of its name, under the pointer


@dataclass(frozen=True)
class Scatter:
    x: Floats
    y: Floats
    name: str
    colour: str
    size: float = 5
    symbol: Symbol = "circle"
    opacity: float = 0.65
    turn_deg: Sequence[float] = ()  # clockwise, for each frame


@dataclass(frozen=True)
class Band:
    """The area between two curves."""

    x: Floats
    low: Floats
    high: Floats
    name: str
    colour: str


@dataclass(frozen=True)
class Bars:
    """A bar for each label, with its height written on it. Several stand side by side."""

    labels: Sequence[str]
    y: Floats
    name: str
    colour: str


@dataclass(frozen=True)
class HeatMap:
    """A cell around each pair of `x` and `y`. `values` is [x, y]."""

    x: Floats
    y: Floats
    values: Floats
    name: str  # of the quantity
    good: float  # the values at the two ends of the colour scale
    bad: float
    log: bool = False
    failed: Sequence[Sequence[int]] = ()  # the positions [x, y] of the cells that get a cross
    lost: Sequence[Sequence[int]] = ()  # those of them that say so, in place of a value


Series: TypeAlias = Line | Scatter | Band | Bars | HeatMap


@dataclass(frozen=True)
class Guide:
    """A dashed line across a panel, at a value of one axis."""

    axis: Literal["x", "y"]
    value: float
    colour: str
    label: str = ""


@dataclass(frozen=True)
class Shade:
    """A grey stretch of the x axis."""

    start: float
    end: float


@dataclass(frozen=True)
class Note:
    """Words at a point."""

    x: float
    y: float
    text: str


Shape: TypeAlias = Guide | Shade | Note


@dataclass(frozen=True)
class Axis:
    label: str = ""  # the quantity, a comma and its unit
    log: bool = False
    range: tuple[float, float] | None = None  # by default, that of the data
    ticks: Mapping[float, str] = field(default_factory=dict)  # by default, round numbers
    visible: bool = True


@dataclass(frozen=True)
class Panel:
    y: Axis
    series: Sequence[Series]
    shapes: Sequence[Shape] = ()


@dataclass(frozen=True)
class Frame:
    """A moment of a plot that can be played."""

    t_s: float
    caption: str = ""


@dataclass(frozen=True)
class Plot:
    """Panels above each other, which share an x axis and zoom together. HTML only."""

    x: Axis
    panels: Sequence[Panel]
    title: str = ""
    height: int = 300  # pixels
    to_scale: bool = False  # a unit is as long on both axes
    frames: Sequence[Frame] = ()
