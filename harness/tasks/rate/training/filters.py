"""The rate policy's memory: a bank of linear filters, written as one matrix.

The filters' state is also the network's input. Each entry is divided by its own limit, so one
clip to ±1 bounds everything and is the integrator's anti-windup.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from harness.core.arrays import Floats

# Motors (rear right, front right, rear left, front left) raised by roll, pitch and yaw.
MIX = np.array([[-1, -1, 1, 1], [1, -1, 1, -1], [1, -1, -1, 1]], np.float64)
IDLE = 0.055  # Betaflight's DShot idle

# Time constants of first-order lags in series.
SETPOINT_MS = (1.5, 3, 6, 14, 40)
GYRO_MS = (1, 2, 5, 14)
COMMAND_MS = (2.5, 10, 50)
THROTTLE_MS = (20, 100)
ROTOR_MS = 40
FEEDBACK_MS = 120

FEEDBACK_PROBES = 6  # of the network; their slow averages tell it of noise and oscillation
_PER_AXIS = len(SETPOINT_MS) + len(GYRO_MS) + len(COMMAND_MS) + 6
FEATURES = 3 * _PER_AXIS + 4 + FEEDBACK_PROBES  # 64, for SIMD
ROTORS = FEATURES - FEEDBACK_PROBES - 1  # the feature that follows the motors' mean
STATE = FEATURES + 4 + FEEDBACK_PROBES  # the filters, then the last tick's motors and probes

RATE_LIMIT_DPS = 4000  # twice what a gyro can read
WINDUP_ERROR_DPS = 25  # larger errors come from saturation, and are integrated as this
WINDUP_DEG = 12
INPUT_LIMIT = 1e5  # keeps the sums finite whatever the input


@dataclass(frozen=True)
class FilterOutput:
    name: str
    axis: int | None  # None for what all axes share
    kind: Literal["rate", "command", "shared"]
    # What an entry of 1 is worth: in deg/s, in full scales of command, or as a plain number.
    # It is weighted so that every feature needs a gain of the order of 1.
    worth: float


class _MatrixBuilder:
    """Builds the matrix a column at a time. A signal is a vector of weights on the input."""

    def __init__(self, loop_hz: float) -> None:
        self.dt_ms = 1000 / loop_hz
        self.input = np.eye(STATE + 7)
        self.columns: list[Floats] = []
        self.features: list[FilterOutput] = []

    def last(self, ahead: int = 0) -> Floats:
        """The last tick's value of the entry that is added next, or of one after it."""
        return self.input[len(self.columns) + ahead]  # type: ignore[no-any-return]

    def add(self, signal: Floats, feature: FilterOutput) -> None:
        self.columns.append(signal)
        self.features.append(feature)

    def lag(self, last: Floats, signal: Floats, time_constant_ms: float) -> Floats:
        return last + (1 - math.exp(-self.dt_ms / time_constant_ms)) * (signal - last)

    def bands(
        self, signal: Floats, time_constants_ms: tuple[float, ...], features: list[FilterOutput]
    ) -> list[Floats]:
        """Add what each lag takes out of `signal`, and then what is left. Returns the lags."""
        count = len(time_constants_ms)
        stages = [signal]
        for index, time_constant in enumerate(time_constants_ms):
            last = np.sum([self.last(k) for k in range(index + 1, count + 1)], axis=0)
            stages.append(self.lag(last, stages[-1], time_constant))
        slower = [*stages[1:], np.zeros_like(signal)]
        for stage, following, feature in zip(stages, slower, features, strict=True):
            self.add(stage - following, feature)
        return stages[1:]


def _add_axis(design: _MatrixBuilder, axis: int) -> None:
    def rates(name: str, weights: list[float]) -> list[FilterOutput]:
        return [
            FilterOutput(f"{name} {index}", axis, "rate", weight * RATE_LIMIT_DPS)
            for index, weight in enumerate(weights)
        ]

    setpoint = design.bands(
        design.input[STATE + axis] / RATE_LIMIT_DPS,
        SETPOINT_MS,
        rates("setpoint", [*(min(20 / ms, 4) for ms in SETPOINT_MS), 0.02]),
    )
    gyro = design.bands(
        design.input[STATE + 3 + axis] / RATE_LIMIT_DPS,
        GYRO_MS,
        rates("gyro", [0.3, 1, 1.5, 0.7, 0.02]),
    )
    command = MIX[axis] / 4 @ design.input[FEATURES : FEATURES + 4]
    worth = [0.5, 0.5, 0.3, 0.2]
    design.bands(
        command,
        COMMAND_MS,
        [
            FilterOutput(f"command {index}", axis, "command", each)
            for index, each in enumerate(worth)
        ],
    )
    error = setpoint[1] - gyro[1]
    design.add(error, FilterOutput("error", axis, "rate", RATE_LIMIT_DPS))
    small = design.last() * WINDUP_ERROR_DPS
    slow = design.lag(design.last(), error * RATE_LIMIT_DPS / WINDUP_ERROR_DPS, 5)
    design.add(slow, FilterOutput("small error", axis, "rate", WINDUP_ERROR_DPS / 2))
    integral = design.last() + small * design.dt_ms / 1000 / WINDUP_DEG
    design.add(integral, FilterOutput("integral", axis, "rate", 10 * WINDUP_DEG))


def design_filters(loop_hz: float) -> tuple[Floats, list[FilterOutput]]:
    """The matrix from [state, setpoint, gyro, throttle] to the new features, and their meaning."""
    design = _MatrixBuilder(loop_hz)
    for axis in range(3):
        _add_axis(design, axis)
    throttle = [FilterOutput(f"throttle {index}", None, "shared", 4) for index in range(3)]
    design.bands(design.input[STATE + 6], THROTTLE_MS, throttle)
    collective = design.input[FEATURES : FEATURES + 4].mean(0)
    design.add(
        design.lag(design.last(), collective, ROTOR_MS), FilterOutput("rotors", None, "shared", 4)
    )
    for index in range(FEEDBACK_PROBES):
        average = design.lag(design.last(), design.input[FEATURES + 4 + index], FEEDBACK_MS)
        design.add(average, FilterOutput(f"feedback {index}", None, "shared", 3))
    matrix = np.stack(design.columns, axis=1)
    return np.where(np.abs(matrix) > 1e-12, matrix, 0), design.features  # less rounding errors


class FilterBank(nn.Module):
    matrix: Tensor

    def __init__(self, loop_hz: float) -> None:
        super().__init__()
        matrix, self.features = design_filters(loop_hz)
        # Not saved with the weights, which then serve at any loop rate.
        self.register_buffer("matrix", torch.tensor(matrix, dtype=torch.float32), persistent=False)

    def forward(self, *parts: Tensor) -> Tensor:
        """The features [B, FEATURES], from state, setpoint, gyro and throttle, in that order."""
        return (torch.cat(parts, 1).clamp(-INPUT_LIMIT, INPUT_LIMIT) @ self.matrix).clamp(-1, 1)
