"""The fixed first stage of the actor: boxes as directions, and dead reckoning from its commands.

It has no weights and estimates neither the markers nor the height: that is left to the LSTM.
"""

import math

import torch
from torch import Tensor

from firmware_bridge.delivery import (
    DOWN,
    FOCAL_PX,
    FRONT,
    HEIGHT_PX,
    MAX_SPEED_MPS,
    MAX_YAW_DPS,
    WIDTH_PX,
    slots_of,
)
from harness.tasks.delivery.scripted.guidance import dead_reckon

# Odometry, in the axes of the start: x, y and yaw; their rates; the sum of the GPS fixes; steps.
ODOMETRY_SIZE = 9
FEATURES = 2 * 3 * 7 + 14


def turned(vector: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Vectors [..., 2] rotated to the left, by an angle whose cosine and sine are [..., 1]."""
    x, y = vector[..., 0:1], vector[..., 1:2]
    return torch.cat([cos * x - sin * y, sin * x + cos * y], -1)


def encode(observation: Tensor, odometry: Tensor) -> Tensor:
    """Features [B, FEATURES], each of about unit size."""
    cos, sin = odometry[:, 2:3].cos(), odometry[:, 2:3].sin()
    slots = slots_of(observation)
    first, second, third = slots[:, :, 0], slots[:, :, 1], slots[:, :, 2]
    # Leftmost, rightmost and any box between, so that a lone box stands for either marker.
    last = third + (1 - third[..., :1]) * (second + (1 - second[..., :1]) * first)
    boxes = torch.stack([first, last, second * third[..., :1]], 2)
    present, x1, y1, x2, y2 = (boxes[..., i : i + 1] for i in range(5))
    left, up = (WIDTH_PX - x1 - x2) / (2 * FOCAL_PX), (HEIGHT_PX - y1 - y2) / (2 * FOCAL_PX)
    shared = torch.cat([present, 2 * left, 3 * up, (x2 - x1) / 80, (y2 - y1) / 80], -1)

    # Where a box lies on the ground, in flight heights; the 0.15 keeps the horizon finite.
    ahead = 0.5 / ((-up[:, FRONT]).clamp(min=0) + 0.15)
    front = torch.cat([ahead, 2 * ahead * left[:, FRONT]], -1)
    down = 2 * torch.cat([up[:, DOWN], left[:, DOWN]], -1)
    ground = torch.stack([front, down], 1)
    ground = turned(ground, cos[:, None, None], sin[:, None, None])
    detections = (torch.cat([shared, ground], -1) * present).flatten(1)

    steps = odometry[:, 8:9]
    fix = turned(observation[:, :2], cos, sin)
    own = [
        (fix / 4).clamp(-3, 3),
        ((odometry[:, 6:8] + fix) / (3 * (steps + 1))).clamp(-3, 3),
        odometry[:, 0:1] / 8,
        odometry[:, 1:2] / 3,
        odometry[:, 3:5],
        turned(odometry[:, 3:5], cos, -sin),
        2 * odometry[:, 5:6],
        cos,
        2 * sin,
        steps / 10,
    ]
    return torch.cat([detections, *own], 1)


def advance(odometry: Tensor, observation: Tensor, action: Tensor) -> Tensor:
    """The odometry one step later. `action` is in shares of its limits."""
    cos, sin = odometry[:, 2:3].cos(), odometry[:, 2:3].sin()
    velocity = turned(action[:, :2] * MAX_SPEED_MPS, cos, sin)
    command = torch.cat([velocity, action[:, 2:] * math.radians(MAX_YAW_DPS)], 1)
    moved, rate = dead_reckon(odometry[:, 3:6], command)
    fixes = odometry[:, 6:8] + turned(observation[:, :2], cos, sin)
    return torch.cat([odometry[:, :3] + moved, rate, fixes, odometry[:, 8:9] + 1], 1)
