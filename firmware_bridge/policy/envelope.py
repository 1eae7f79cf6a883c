"""The aircraft that a policy was trained for, as its ONNX metadata states them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from firmware_bridge.errors import InputError

Envelope: TypeAlias = Mapping[str, tuple[float, float]]  # the least and most of each figure

TRAINED_FOR = "trained_for"
EXPORTED_FOR = "exported_for"  # the aircraft of the scenario that an export was checked in
_SLACK_SHARE, _SLACK = 0.05, 0.5  # a figure may be this far outside, or half a millisecond


def read_envelope(path: Path, metadata: Mapping[str, str], key: str) -> Envelope:
    try:
        spans = json.loads(metadata.get(key, "{}"))
        return {name: (float(low), float(high)) for name, (low, high) in spans.items()}
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise InputError(
            f'{path}: its {key} is not of the form {{"figure": [low, high]}}'
        ) from None


def describe(envelope: Envelope) -> str:
    return ", ".join(f"{name} {_span(*ends)}" for name, ends in envelope.items())


def outside(trained_for: Envelope, aircraft: Envelope) -> list[str]:
    """A warning, if any figure of the aircraft goes beyond those that were trained for."""
    beyond = [
        f"{name} is {_span(*aircraft[name])}, and it was trained for {_span(low, high)}"
        for name, (low, high) in trained_for.items()
        if name in aircraft
        and (
            aircraft[name][0] < low * (1 - _SLACK_SHARE) - _SLACK
            or aircraft[name][1] > high * (1 + _SLACK_SHARE) + _SLACK
        )
    ]
    if not beyond:
        return []
    return [
        f"The policy was not trained for this aircraft: {'; '.join(beyond)}. "
        "`harness train` on the aircraft's scenario makes one that is."
    ]


def _span(low: float, high: float) -> str:
    return f"{low:,g}" if low == high else f"{low:,g} to {high:,g}"
