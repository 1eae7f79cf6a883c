"""A scenario's aircraft in the figures by which an engineer can tell that it is theirs."""

from collections.abc import Iterator

import numpy as np

from harness.core.arrays import Floats
from harness.scenario.airframe import Airframe
from harness.scenario.common import Scenario
from harness.scenario.draw import draw, lookup
from harness.scenario.fields import Section, Uniform
from harness.sim import aircraft

_DRAWS = 4096  # enough to come near the corners of its ranges


def describe_aircraft(scenario: Scenario) -> Iterator[str]:
    """Lines of text, for a scenario with an `airframe`. The payload counts; faults do not."""
    calm = {"faults.mass_error_pct": 0, **{f"faults.inertia_error_pct.{a}": 0 for a in range(3)}}
    episodes = draw(scenario, range(_DRAWS), overrides=calm)
    airframe: Airframe = lookup(scenario, "airframe")
    yield (
        f"thrust to weight {_spread(aircraft.thrust_to_weight(episodes))}, "
        f"hover throttle {_spread(100 * aircraft.hover_throttle(episodes))} %, "
        f"rotor lag {_text(airframe.rotor.lag_ms)} ms"
    )
    axes = zip(("roll", "pitch", "yaw"), aircraft.authority_dps2(episodes).T, strict=True)
    each = ", ".join(f"{axis} {_spread(dps2)}" for axis, dps2 in axes)
    yield f"authority at hover, in deg/s² per unit command: {each}"
    for path, basis in airframe.assumptions().items():
        yield f"assumed {path}: {_text(lookup(scenario, f'airframe.{path}'))} ({basis})"


def _spread(values: Floats) -> str:
    return _text(Uniform(float(np.min(values)), float(np.max(values))))


def _text(value: object) -> str:
    if isinstance(value, Section):
        return ", ".join(f"{key} {_text(item)}" for key, item in value if item)
    if isinstance(value, tuple):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, Uniform):
        return " to ".join(dict.fromkeys([_text(value.low), _text(value.high)]))
    return f"{float(f'{value:.3g}'):,g}"
