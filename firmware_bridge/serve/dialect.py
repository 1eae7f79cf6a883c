"""Which messages carry a policy's inputs and commands, as its graph declares them."""

from enum import Enum, auto

from firmware_bridge.errors import InputError
from firmware_bridge.policy.file import PolicyFile

ARRAY_SIZE = 58  # the numbers in a DEBUG_FLOAT_ARRAY


class Dialect(Enum):
    RATES = auto()  # an autopilot's own: rate targets and gyro samples, and motor commands
    DELIVERY = auto()  # each drone's observation, and its velocity setpoint
    ARRAYS = auto()  # whatever the graph declares, as plain numbers


def dialect(policy: PolicyFile) -> Dialect:
    if policy.task == "delivery":
        return Dialect.DELIVERY
    plain_rates = policy.inputs.keys() == {"setpoint_dps", "gyro_dps", "throttle", "state"}
    if policy.task == "rate_tracking" and plain_rates:
        return Dialect.RATES
    if next(iter(policy.outputs.values())) > ARRAY_SIZE:
        raise InputError(f"{policy.path}: a link carries commands of up to {ARRAY_SIZE} numbers")
    return Dialect.ARRAYS


def input_widths(policy: PolicyFile) -> dict[str, int]:
    """The inputs that `Dialect.ARRAYS` carries, in the order in which it joins them."""
    return {name: policy.inputs[name] for name in sorted(policy.inputs) if name != "state"}
