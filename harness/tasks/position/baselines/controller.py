"""The baselines as controllers, tuned from the airframe's figures alone.

They know each episode's `airframe`, except its imbalance, and nothing of its payload or faults.
"""

from typing import TYPE_CHECKING, cast

import numpy as np

from harness.controllers.base import Controller, Observed
from harness.controllers.geometric.law import steer
from harness.controllers.geometric.tune import tuned_laws
from harness.core.arrays import Array, Floats32, Ints
from harness.core.compiled import LANES, kernel
from harness.core.inputs import SENSOR_WIDTHS
from harness.core.position_inputs import STARTS, WIDTHS

if TYPE_CHECKING:
    from harness.tasks.position.loop.world import PositionWorld


class Baseline(Controller):
    """With `gives_rates` it commands a rate controller, and otherwise the motors."""

    def __init__(self, loop_hz: float, *, incremental: bool, gives_rates: bool) -> None:
        super().__init__(loop_hz)
        self._incremental, self._gives_rates = incremental, gives_rates
        self._inputs = [name for name in WIDTHS if incremental or name not in SENSOR_WIDTHS]

    def tuned_for(self, world: "PositionWorld") -> Array:
        """Its blocks, for the compiled loop. This switches on the sensors that it reads."""
        episodes = world.episodes
        self._joined = np.zeros((len(episodes), sum(WIDTHS.values())), np.float32)
        self._join(world)
        return tuned_laws(
            episodes, self.loop_hz, incremental=self._incremental, gives_rates=self._gives_rates
        )

    def reset(self, observed: Observed) -> None:
        self._laws = self.tuned_for(cast("PositionWorld", observed))
        self._output = np.empty((len(self._joined), 4), np.float32)

    def step(self, observed: Observed, rows: Ints | None = None) -> Floats32:
        self._join(observed)
        _steer_all(self._laws, self._joined, self._output)
        return self._output

    def _join(self, observed: Observed) -> None:
        for name in self._inputs:
            self._joined[:, STARTS[name] : STARTS[name] + WIDTHS[name]] = observed[name]


@kernel
def _steer_all(laws: Array, observed: Floats32, output: Floats32) -> None:
    for number in range(len(laws)):
        law, first = laws[number], number * LANES
        used = min(LANES, len(output) - first)
        for column in range(observed.shape[1]):
            for i in range(LANES):
                law.observed[column, i] = observed[first + min(i, used - 1), column]
        steer(law)
        for i in range(used):
            for m in range(4):
                output[first + i, m] = law.output[m, i]
