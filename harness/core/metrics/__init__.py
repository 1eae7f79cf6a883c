"""The catalogue of metrics. Each module here lists those of one task or source as `METRICS`.

A name belongs to its source: a flight log, the bench, or the tasks. Gate files and records always
say which, so two sources may share a name, and only `meaning` tells which metric it then is.
"""

import importlib
import pkgutil
from dataclasses import replace
from functools import cache

from harness.core.metrics.kinds import Metric
from harness.tasks import TASKS

__all__ = ["Metric", "catalogue", "meaning"]

_OWN_NAMES = ("log", "bench")  # modules named after a kind of record; the rest are the tasks'


@cache
def catalogue(*groups: str) -> dict[str, Metric]:
    """The metrics of the named modules by name, or of all modules."""
    found: dict[str, Metric] = {}
    sources = set()
    modules = [m.name for m in pkgutil.iter_modules(__path__) if m.name != "kinds"]
    for group in groups or [*TASKS, *modules]:
        module = importlib.import_module(f"{__name__}.{group}") if group in modules else None
        for metric in module.METRICS if module else TASKS[group].metrics:
            key = metric.name, group if group in _OWN_NAMES else "tasks"
            other, unworded = found.get(metric.name), replace(metric, meaning="")
            # The judge knows only the name, so both must be judged alike.
            if other and (key in sources or replace(other, meaning="") != unworded):
                raise ValueError(f"two metrics are called {metric.name}")
            found[metric.name] = unworded if other else metric
            sources.add(key)
    return found


def meaning(name: str, kind: str) -> str:
    """What a metric means in a record of this kind."""
    own = catalogue(kind) if kind in _OWN_NAMES else {}
    metric = own.get(name) or catalogue().get(name)
    return metric.meaning if metric else ""
