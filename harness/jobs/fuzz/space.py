"""What the fuzzer may vary: a scenario's ranges and seeds."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from harness.core.arrays import Bools, Floats, Ints
from harness.scenario.common import Scenario
from harness.scenario.draw import draw, lookup, ranges
from harness.scenario.faults import motor_at
from harness.scenario.fields import Uniform
from harness.scenario.load import changed
from harness.tasks import TASKS

_MOTOR = "faults.motor.index"


@dataclass(frozen=True)
class Points:
    """Episodes to fly: a value for each ranged path, and an index, which decides the rest."""

    values: Floats  # [N, paths]
    index: Ints

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Ints | Bools) -> "Points":
        return Points(self.values[rows], self.index[rows])

    @staticmethod
    def join(parts: list["Points"]) -> "Points":
        values = np.concatenate([part.values for part in parts])
        return Points(values, np.concatenate([part.index for part in parts]))


class Space:
    """A scenario's ranges. Nominal is the key's default, or the nearest value in its range."""

    def __init__(self, scenario: Scenario, nominal: Mapping[str, float] | None = None) -> None:
        self.scenario = scenario
        spans = ranges(scenario)
        self.paths = list(spans)
        self.low = np.array([span.low for span in spans.values()])
        self.high = np.array([span.high for span in spans.values()])
        usual = [(nominal or {}).get(p, _default(scenario, p, span)) for p, span in spans.items()]
        self.nominal = np.clip(np.array(usual, np.float64), self.low, self.high)

    def unguided(self, index: Ints) -> Points:
        """These episodes as `run` would draw them."""
        drawn = draw(self.scenario, index).drawn
        values = np.array([drawn[path] for path in self.paths]).reshape(-1, len(index))
        return Points(values.T, index)

    def overrides(self, points: Points) -> dict[str, Floats]:
        return dict(zip(self.paths, points.values.T, strict=True))

    def one_episode(self, values: Floats, index: int, changes: Mapping[str, object]) -> Scenario:
        """A scenario that flies just this point."""
        fixed = dict(zip(self.paths, values.tolist(), strict=True))
        if _MOTOR in fixed:
            fixed[_MOTOR] = motor_at(fixed[_MOTOR])
        unreached = TASKS[self.scenario.task].without_late_events(self.scenario, fixed)
        alone = {"episodes": 1, "first_episode": index}
        return changed(self.scenario, {**fixed, **unreached, **alone, **changes})


def _default(scenario: Scenario, path: str, span: Uniform) -> float:
    parts = path.split(".")
    item = int(parts.pop()) if parts[-1].isdecimal() else None
    section = lookup(scenario, ".".join(parts[:-1])) if parts[:-1] else scenario
    default: object = ...
    if isinstance(section, BaseModel):
        default = type(section).model_fields[parts[-1]].get_default(call_default_factory=True)
    if isinstance(default, tuple) and item is not None:
        default = default[item]
    is_airframe = parts[0] == "airframe"  # its ranges are doubt about one aircraft
    if default is None and not is_airframe:  # an event that by default never happens
        return span.high
    if is_airframe or not isinstance(default, int | float):
        return (span.low + span.high) / 2
    return float(default)
