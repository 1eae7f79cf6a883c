"""A record as one HTML page that opens offline."""

import base64
import html
import importlib.resources
import json
from collections.abc import Mapping
from pathlib import Path

import jinja2
import numpy as np
from markupsafe import Markup

from harness.core.arrays import Array
from harness.core.json_data import plain
from harness.judge.record import Record
from harness.report.blocks import Plot, printable
from harness.report.sections import collect

_TEMPLATES = Path(__file__).with_name("page")
_PLOTLY_MARKUP = ("hovertemplate", "texttemplate")  # never put a user's text in these


def render_html(record: Record) -> str:
    figures: list[str] = []

    def add_figure(plot: Plot) -> int:
        figure = {"data": plot.data, "layout": plot.layout, "frames": plot.frames}
        figures.append(json.dumps(_encode(figure), separators=(",", ":"), allow_nan=False))
        return len(figures) - 1

    return _template("report.html").render(
        record=record,
        sections=collect(record, "summary") + collect(record, "figures"),
        add_figure=add_figure,
        # Inside a script element, only "<" can end it.
        figures=lambda: Markup("[" + ",".join(figures).replace("<", "\\u003c") + "]"),
        has_figures=lambda: bool(figures),
        asset=lambda name: Markup((_TEMPLATES / name).read_text(encoding="utf-8")),
        plotly=_plotly,
    )


def render_summary(record: Record) -> str:
    """The terminal's tables as a fragment of HTML, for a notebook."""
    return _template("summary.html").render(record=record, sections=collect(record, "summary"))


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(name)


def _plotly() -> Markup:
    script = importlib.resources.files("plotly") / "package_data" / "plotly.min.js"
    return Markup(script.read_text(encoding="utf-8"))


def _encode(value: object) -> object:
    """A figure as JSON data. Plotly reads tags in any label, so all text is escaped for it."""
    if isinstance(value, str):
        return html.escape(printable(value), quote=False).replace("\n", "<br>")
    if isinstance(value, Mapping):
        return {k: v if k in _PLOTLY_MARKUP else _encode(v) for k, v in value.items()}
    if isinstance(value, np.ndarray):
        numeric = value.dtype.kind in "fiub" and value.size
        return _typed_array(value) if numeric else _encode(value.tolist())
    if isinstance(value, list | tuple):
        return [_encode(item) for item in value]
    return plain(value)


def _typed_array(values: Array) -> dict[str, str]:
    with np.errstate(over="ignore"):
        single = values.astype("<f4")
    single[~np.isfinite(single)] = np.nan
    shape = ",".join(map(str, values.shape))
    return {"dtype": "f4", "bdata": base64.b64encode(single.tobytes()).decode(), "shape": shape}
