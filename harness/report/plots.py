"""Small helpers that make `Plot` blocks."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from harness.core.arrays import Array, Ints
from harness.report.blocks import Plot, PlotlyObject

Series = PlotlyObject  # a plotly.js trace
Layout = PlotlyObject

# Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a6ff0")
INK, GREY, RED = "#1c2430", "#8a94a3", "#c62f3e"
_BUCKETS = 1200  # about one for each pixel across a plot


def colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each name. Pass `record.controllers`, so that all plots agree."""
    return {name: PALETTE[position % len(PALETTE)] for position, name in enumerate(names)}


def thin(values: Array, buckets: int = _BUCKETS) -> Ints:
    """Positions of the samples to draw: each stretch's lowest and highest, and any gap in it."""
    n = len(values)
    if n <= 2 * buckets:
        return np.arange(n)
    width = -(-n // buckets)
    stretches = np.pad(values, (0, -n % width), mode="edge").reshape(-1, width)
    gaps = ~np.isfinite(stretches)
    lowest = np.where(gaps, np.inf, stretches).argmin(axis=1)
    highest = np.where(gaps, -np.inf, stretches).argmax(axis=1)
    first_gap = np.where(gaps.any(axis=1), gaps.argmax(axis=1), lowest)
    kept = np.stack([lowest, highest, first_gap]) + width * np.arange(len(stretches))
    return np.unique(np.r_[0, kept.ravel().clip(max=n - 1), n - 1])


def line(x: ArrayLike, y: ArrayLike, name: str, colour: str = INK, **style: object) -> Series:
    """A curve, thinned if it is long. `style` is plotly's `line`: `dash`, `width`, `shape`."""
    values = np.asarray(y, dtype=np.float64)
    kept = thin(values)
    return {
        "mode": "lines",
        "x": np.asarray(x)[kept],
        "y": values[kept],
        "name": name,
        "legendgroup": name,
        "line": {"color": colour, "width": 1.6, **style},
    }


def points(x: ArrayLike, y: ArrayLike, name: str, colour: str = INK, **style: object) -> Series:
    """A scatter. `style` is plotly's `marker`: `size`, `symbol`, `opacity`."""
    return {
        "mode": "markers",
        "x": np.asarray(x),
        "y": np.asarray(y),
        "name": name,
        "legendgroup": name,
        "marker": {"color": colour, "size": 5, "opacity": 0.65, **style},
    }


def band(x: ArrayLike, low: ArrayLike, high: ArrayLike, name: str, colour: str) -> Series:
    """A shaded interval behind the curve of the same name."""
    across, below, above = (np.asarray(each, dtype=np.float64) for each in (x, low, high))
    known = np.isfinite(below + above)
    return {
        "mode": "none",
        "x": np.r_[across[known], across[known][::-1]],
        "y": np.r_[below[known], above[known][::-1]],
        "fill": "toself",
        "fillcolor": colour,
        "opacity": 0.15,
        "legendgroup": name,
        "hoverinfo": "skip",
    }


def bars(labels: Sequence[str], heights: ArrayLike, name: str, colour: str = INK) -> Series:
    return {
        "type": "bar",
        "x": list(labels),
        "y": np.asarray(heights),
        "name": name,
        "marker": {"color": colour},
    }


def rule(axis: str, value: float, colour: str = RED) -> Layout:
    """A dashed line across a chart at a value of `axis`, "x" or "y"; one of a layout's `shapes`."""
    other = "y" if axis == "x" else "x"
    ends = {f"{axis}0": value, f"{axis}1": value, f"{other}0": 0, f"{other}1": 1}
    style = {"color": colour, "width": 1.2, "dash": "dash"}
    return {"type": "line", f"{other}ref": "paper", "line": style, **ends}


def shade(start: float, end: float) -> Layout:
    """A grey stretch of the x axis; one of a layout's `shapes`."""
    ends = {"x0": start, "x1": end, "yref": "paper", "y0": 0, "y1": 1}
    return {"type": "rect", "fillcolor": GREY, "opacity": 0.15, "line": {"width": 0}, **ends}


def playback(t_s: Array) -> Layout:
    """A chart's slider and buttons, for frames that are named "0", "1", … at these times."""

    def play(frames: list[str | None] | None, frame_ms: float = 0) -> Layout:
        pace = {"frame": {"duration": frame_ms, "redraw": False}, "transition": {"duration": 0}}
        return {"method": "animate", "args": [frames, {"mode": "immediate", **pace}]}

    steps = [{"label": f"{at_s:.1f}", **play([str(frame)])} for frame, at_s in enumerate(t_s)]
    frame_ms = min(1000 * float(np.ptp(t_s)) / len(t_s), 400)
    buttons = [{"label": "Play", **play(None, frame_ms)}, {"label": "Pause", **play([None])}]
    shown = {"prefix": "time: ", "suffix": " s", "xanchor": "right"}
    slider = {"active": len(steps) - 1, "steps": steps, "currentvalue": shown, "pad": {"t": 40}}
    place = {"x": 0, "xanchor": "left", "y": 0, "yanchor": "top", "pad": {"t": 36}}
    menu = {"type": "buttons", "direction": "left", "buttons": buttons, **place}
    return {"sliders": [slider], "updatemenus": [menu]}


def value_axis(values: Array) -> Layout:
    """An axis's layout: logarithmic if a few large values would flatten the rest, else empty."""
    finite = values[np.isfinite(values)]
    if not len(finite) or finite.min() <= 0 or finite.max() < 30 * finite.min():
        return {}
    decades = range(int(np.log10(finite.min())) - 2, int(np.log10(finite.max())) + 3)
    steps = (1, 3) if len(decades) < 9 else (1,)
    return {"type": "log", "tickvals": [step * 10.0**power for power in decades for step in steps]}


def chart(series: Iterable[Series], x: str, y: str, title: str = "", **settings: object) -> Plot:
    """One pair of axes. `settings` is plotly's layout, as in `yaxis={"type": "log"}`."""
    layout: Layout = settings
    for axis, label in (("xaxis", x), ("yaxis", y)):
        layout[axis] = {"title": {"text": label}, **layout.get(axis, {})}
    return Plot(_one_legend_entry_each(series), {"height": 320, **layout}, title)


def stack(
    panels: Mapping[str, Iterable[Series]], x: str, title: str = "", **settings: object
) -> Plot:
    """Panels above each other that zoom together. Each key labels a y axis."""
    data: list[Series] = []
    layout: Layout = {**settings, "height": 90 + 135 * len(panels), "hovermode": "x"}
    share, suffix = 1 / len(panels), ""
    for position, (label, series) in enumerate(panels.items()):
        suffix = str(position + 1) if position else ""
        top = 1 - position * share
        domain = [max(top - 0.9 * share, 0), top]
        layout[f"yaxis{suffix}"] = {"title": {"text": label}, "domain": domain}
        data += [{**each, "yaxis": f"y{suffix}"} for each in series]
    layout["xaxis"] = {"title": {"text": x}, "anchor": f"y{suffix}"}
    return Plot(_one_legend_entry_each(data), layout, title)


def _one_legend_entry_each(series: Iterable[Series]) -> list[Series]:
    seen, data = {""}, []
    for each in series:
        data.append({"showlegend": each.get("name", "") not in seen, **each})
        seen.add(each.get("name", ""))
    return data
