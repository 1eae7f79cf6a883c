"""The sections of a report.

A module here has any of these functions:

- `answer(record)`: the sentences that say what was found, in place of the record's headline;
- `next_steps(record)`: what to do now, with commands that can be typed as they stand;
- `summary(record)`: sections of tables and text for the terminal, Markdown and the page's top;
- `figures(record)`: the rest of the HTML page;
- `shown(record)`: the record with its flights named as every section should name them.

A job's module is named after its kind of record, and is used without being listed. A task has the
methods `summary` and `figures`.
"""

import importlib
import pkgutil
from functools import cache
from types import ModuleType
from typing import Literal

from harness.judge.record import Record
from harness.report.blocks import ReportSection, Step
from harness.report.sections.flaws import has_margins

_LEADING = ("compare", "explain", "fit")  # kinds whose own sections matter more than the scores


def collect(record: Record, part: Literal["summary", "figures"]) -> list[ReportSection]:
    """The sections that have something to say about this record, in order."""
    for module in _modules(record.kind):
        record = module.shown(record) if hasattr(module, "shown") else record
    general = ["verdicts", "failures", "scores"]
    first = [record.kind, *general] if record.kind in _LEADING else [*general, record.kind]
    sources = [
        *_modules(*first, "flights"),
        record.task,
        *_modules("spread", "conditions", "setup"),
    ]
    if part == "summary" and record.kind == "run" and has_margins(record):
        sources.remove(record.task)  # whose table of margins is what such a run is for
        sources.insert(general.index("scores"), record.task)
    found = (getattr(source, part)(record) for source in sources if hasattr(source, part))
    return [section for sections in found for section in sections if section.blocks]


def answer(record: Record) -> list[str]:
    """What the reader came to find out, the most important first."""
    own = [module for module in _modules(record.kind) if hasattr(module, "answer")]
    return list(own[0].answer(record)) if own and record.error is None else [record.headline]


def next_steps(record: Record) -> list[Step]:
    """What to do about the answer. Every format shows these beside it."""
    own = [module for module in _modules(record.kind) if hasattr(module, "next_steps")]
    return list(own[0].next_steps(record)) if own and record.error is None else []


@cache
def _modules(*names: str) -> list[ModuleType]:
    present = {module.name for module in pkgutil.iter_modules(__path__)}
    return [importlib.import_module(f"{__name__}.{name}") for name in names if name in present]
