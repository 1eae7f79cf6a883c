"""A record as one HTML page that opens offline."""

from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from harness.judge.record import Record
from harness.report.blocks import printable
from harness.report.packing import ChartData
from harness.report.sections import answer, collect, next_steps
from harness.report.wording import UNGATED

_TEMPLATES = Path(__file__).with_name("page")


def render_html(record: Record, files: Sequence[str] = ()) -> str:
    """`files` are those beside the page, to which it links."""
    charts = ChartData()
    return _template("report.html").render(
        record=record,
        answer=answer(record),
        ungated=UNGATED,
        steps=next_steps(record),
        sections=collect(record, "summary") + collect(record, "figures"),
        files=files,
        add_plot=charts.add,
        # Inside a script element, only "<" can end it.
        chart_data=lambda: Markup(charts.to_json().replace("<", "\\u003c")),
        asset=lambda name: Markup((_TEMPLATES / name).read_text(encoding="utf-8")),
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
