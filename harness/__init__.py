"""quad-harness: fly learned and classical flight controllers, and gate on the result."""

import importlib
from typing import TYPE_CHECKING, Any

from firmware_bridge.errors import InputError, RigError

if TYPE_CHECKING:
    from harness.jobs.api import (
        compare,
        explain,
        export,
        fit,
        fuzz,
        load,
        margins,
        read_record,
        run,
        sweep,
        train,
        tune,
    )

__all__ = [
    "InputError",
    "RigError",
    "compare",
    "explain",
    "export",
    "fit",
    "fuzz",
    "load",
    "margins",
    "read_record",
    "run",
    "sweep",
    "train",
    "tune",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `harness --help` and the pytest plugin start quickly.
    if name in __all__:
        return getattr(importlib.import_module("harness.jobs.api"), name)
    raise AttributeError(f"module 'harness' has no attribute '{name}'")
