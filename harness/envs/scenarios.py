"""The scenario of an environment."""

from collections.abc import Iterable
from pathlib import Path

from harness.core.errors import InputError
from harness.scenario.common import AnyScenario
from harness.scenario.load import load_scenario


def load_for(
    schema: type[AnyScenario],
    source: str | Path | AnyScenario,
    sets: Iterable[str],
    render_mode: None,
) -> AnyScenario:
    """`source` is a name, a file or a loaded scenario, and `sets` is like `--set`."""
    if render_mode is not None:
        # On a TypeError, stable-baselines3 tries again without the mode that it asked for.
        raise TypeError("nothing is rendered, so render_mode must be None")
    assignments = [sets] if isinstance(sets, str) else list(sets)
    if isinstance(source, str | Path):
        loaded = load_scenario(source, assignments)
    elif assignments:
        raise InputError("`sets` is for a name or a file; change a scenario as you load it")
    else:
        loaded = source
    if not isinstance(loaded, schema):
        task = schema.model_fields["task"].default.replace("_", "-")
        raise InputError(f"{loaded.name} is not a {task} scenario")
    return loaded
