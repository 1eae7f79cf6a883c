"""The sections of a report.

A module here has one or both of these functions, each yielding `Section`s for a record:

- `summary(record)`: tables and text for the terminal, Markdown and the top of the HTML page;
- `figures(record)`: the rest of the HTML page.

The module named after a record's kind and the one named after its scenario's task are used
without being listed anywhere.
"""

import importlib
import pkgutil
from typing import Literal

from harness.judge.record import Record
from harness.report.blocks import Section
from harness.tasks import TASKS

_FIRST = ("verdicts", "scores", "conditions")
_LAST = ("tracking", "spread", "setup")


def collect(record: Record, part: Literal["summary", "figures"]) -> list[Section]:
    """The sections that have something to say about this record, in order."""
    present = [module.name for module in pkgutil.iter_modules(__path__)]
    first = dict.fromkeys([*_FIRST, *[record.kind] * (record.kind in present)])
    sources: list[object] = [importlib.import_module(f"{__name__}.{name}") for name in first]
    sources.append(TASKS.get(record.scenario.get("task", "")))
    sources += [importlib.import_module(f"{__name__}.{name}") for name in _LAST]
    sections: list[Section] = []
    for source in sources:
        if hasattr(source, part):
            sections += getattr(source, part)(record)
    return [section for section in sections if section.blocks]
