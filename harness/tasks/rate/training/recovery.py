"""A loss that makes the policy push back against any large, lasting error.

Saturated motors pass no gradient, and training flights seldom stay saturated. Left alone, a gain
could there have the wrong sign, and spin the aircraft up for ever. So such states are made up.
"""

import torch
from torch import Tensor

from harness.tasks.rate.training.filters import (
    COMMAND_MS,
    FEATURES,
    GYRO_MS,
    RATE_LIMIT_DPS,
    SETPOINT_MS,
    FilterBank,
)
from harness.tasks.rate.training.policy import FoldedWeights, commands

ERROR_DPS = (100, 3000)
SETPOINT_DPS = 1200
# The least command toward the setpoint: it grows with the error, up to this, in full scales.
PUSH_BACK, PUSH_BACK_AT_DPS = 0.25, 500


def lost_states(filters: FilterBank, flown: Tensor) -> tuple[Tensor, Tensor]:
    """Features like `flown`, but far from the setpoint on some axes, and the errors [N, 3] there.

    The setpoint, past commands, integrals and all that the axes share take any value.
    """
    count, names = len(flown), [feature.name for feature in filters.features]

    def signed() -> Tensor:
        return 2 * torch.rand(count, 3) - 1

    low, high = ERROR_DPS
    lost = torch.rand(count, 3) < 0.6
    error = lost * signed().sign() * low * (high / low) ** torch.rand(count, 3)
    setpoint = SETPOINT_DPS * signed() ** 3
    features = flown.clone()
    for name, values in {
        f"setpoint {len(SETPOINT_MS)}": setpoint / RATE_LIMIT_DPS,
        f"gyro {len(GYRO_MS)}": (setpoint - error) / RATE_LIMIT_DPS,
        f"command {len(COMMAND_MS)}": signed() / 2,
        "error": error / RATE_LIMIT_DPS,
        "small error": error.sign(),
        "integral": (2 * signed()).clamp(-1, 1),
    }.items():
        columns = [index for index, each in enumerate(names) if each == name]
        features[:, columns] = torch.where(lost, values, flown[:, columns])
    slow = [
        index
        for index, name in enumerate(names)
        if name.startswith(("throttle 2", "rotors", "feedback"))
    ]
    features[:, slow] = torch.rand(count, len(slow))
    features[:, :FEATURES].clamp_(-1, 1)
    return features, error


def shortfall(features: Tensor, error_dps: Tensor, weights: FoldedWeights) -> Tensor:
    """By how much each command [N, 3] is under the least push toward the setpoint."""
    least = PUSH_BACK * (error_dps.abs() / PUSH_BACK_AT_DPS).clamp(max=1)
    return (least - error_dps.sign() * commands(features, weights)[0]).relu()
