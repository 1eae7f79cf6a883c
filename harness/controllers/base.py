"""What every rate controller looks like to a rig."""

from typing import Protocol

from harness.core.arrays import Floats32
from harness.core.inputs import RateInputs


class RateController(Protocol):
    loop_hz: float
    extras: dict[str, Floats32]  # further outputs of the last step, [N, ...], kept in traces

    def reset(self, inputs: RateInputs) -> None:
        """Start N episodes, given their first inputs."""

    def step(self, inputs: RateInputs) -> Floats32:
        """Motor commands [N, 4], from 0 to 1."""
