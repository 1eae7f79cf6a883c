"""What the exported `policy_step` takes and gives."""

from dataclasses import dataclass

from firmware_bridge.policy.file import PolicyFile
from harness.controllers.graph.agreement import command_limits


@dataclass(frozen=True)
class StepFunction:
    inputs: dict[str, int]  # widths, without the state
    output: str
    width: int
    state_size: int
    limits: tuple[list[float], list[float]]  # the output is clipped to these
    loop_hz: float
    yaw_reversed: bool
    sha256: str


def interface_of(policy: PolicyFile, loop_hz: float, yaw_reversed: bool) -> StepFunction:
    inputs = dict(policy.inputs)
    state_size = inputs.pop("state")
    output, width = next(iter(policy.outputs.items()))
    limits = command_limits(policy)
    return StepFunction(
        inputs, output, width, state_size, limits, float(loop_hz), yaw_reversed, policy.sha256
    )
