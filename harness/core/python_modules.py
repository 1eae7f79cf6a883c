"""Forgetting the modules that a user's code found on `sys.path`.

A worker outlives a run. It would otherwise fly a module as it was before an edit, or give one
project another's module of the same name.
"""

import importlib
import site
import sys
import sysconfig
from collections import defaultdict
from functools import cache

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def forget_users_modules() -> None:
    """Restore `sys.path`, and drop what was imported since the first call and is not installed."""
    path, ours = _at_first()
    sys.path[:] = path
    packages: dict[str, dict[str, str]] = defaultdict(dict)
    for name, module in list(sys.modules.items()):
        if (package := name.partition(".")[0]) not in ours:
            packages[package][name] = getattr(module, "__dict__", {}).get("__file__") or ""
    for modules in packages.values():
        files = [file for file in modules.values() if file]
        # A package with a compiled extension cannot be imported twice.
        if files and all(f.endswith(".py") and not f.startswith(_INSTALLED) for f in files):
            for name in modules:
                del sys.modules[name]
    importlib.invalidate_caches()


@cache
def _at_first() -> tuple[list[str], set[str]]:
    """The search path and the packages, before any of a user's code had run."""
    return list(sys.path), {name.partition(".")[0] for name in sys.modules}
