"""Data in JSON's own types."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any, TypeAlias

import numpy as np

# A JSON object whose keys belong to something else: a task's scenario, a job's details.
JsonObject: TypeAlias = dict[str, Any]


def plain(value: object) -> Any:
    """The same data in JSON's own types. A number that is not finite becomes None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, PurePath) else value


def leaves(data: object, path: str = "") -> Iterator[tuple[str, object]]:
    """Each value inside nested mappings, with its dotted path. A range or a list is one value."""
    if isinstance(data, Mapping) and not isinstance(data.get("uniform"), list):
        for key, value in data.items():
            yield from leaves(value, f"{path}.{key}" if path else key)
    else:
        yield path, data


def to_json(data: object) -> str:
    """Strict JSON, which any parser reads."""
    return json.dumps(data, indent=1, allow_nan=False) + "\n"
