"""The sections of a report.

A module here has one or both of these functions, each yielding `Section`s for a record:

- `summary(record)`: tables and text for the terminal, Markdown and the top of the HTML page;
- `figures(record)`: the rest of the HTML page.

A job's module is named after its kind of record, and is used without being listed. A task has
methods of the same names.
"""

import importlib
import pkgutil
from typing import Literal

from harness.judge.record import Record
from harness.report.blocks import Section

_LEADING = ("compare", "explain")  # kinds whose own sections matter more than the scores


def collect(record: Record, part: Literal["summary", "figures"]) -> list[Section]:
    """The sections that have something to say about this record, in order."""
    present = {module.name for module in pkgutil.iter_modules(__path__)}

    def modules(*names: str) -> list[object]:
        return [importlib.import_module(f"{__name__}.{name}") for name in names if name in present]

    general = ["verdicts", "failures", "scores", "conditions"]
    first = [record.kind, *general] if record.kind in _LEADING else [*general, record.kind]
    sources = [*modules(*first, "flights"), record.task, *modules("spread", "setup")]
    found = (getattr(source, part)(record) for source in sources if hasattr(source, part))
    return [section for sections in found for section in sections if section.blocks]
