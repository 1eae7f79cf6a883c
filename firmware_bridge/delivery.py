"""What a delivery drone observes and commands: the same on the aircraft and in every simulator.

Body axes are forward and left, and yaw is positive to the left. Pixels count right and down from
an image's upper-left corner. The front camera is level; the top of the down camera's image is
forward.

    observation[0:2]    the other drone's position relative to this one, in metres, body axes
    observation[2:17]   three slots for the front camera: (1, x1, y1, x2, y2), or five zeros
    observation[17:32]  three slots for the down camera
    action              forward m/s, left m/s, yaw deg/s

Boxes fill the first slots, from left to right, so that their order says nothing of their identity.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from firmware_bridge.errors import InputError

if TYPE_CHECKING:
    from firmware_bridge.policy.file import PolicyFile

STEP_S = 0.8  # an action is held this long
MAX_SPEED_MPS = 1.5  # on each body axis
MAX_YAW_DPS = 30.0
ACTION_LIMITS = np.array([MAX_SPEED_MPS, MAX_SPEED_MPS, MAX_YAW_DPS], np.float32)
ACTION_SIZE = 3

FRONT, DOWN = 0, 1
WIDTH_PX, HEIGHT_PX = 640, 480
FOCAL_PX = 320.0  # a horizontal field of view of 90°
SLOTS = 3  # two markers and one false positive
OBSERVATION_SIZE = 2 + 2 * SLOTS * 5


def check_policy(policy: "PolicyFile") -> None:
    """Refuse a policy made for another layout or step."""
    sizes = policy.inputs["observation"], policy.outputs["action"]
    if sizes != (OBSERVATION_SIZE, ACTION_SIZE):
        raise InputError(
            f"{policy.path}: a delivery policy takes {OBSERVATION_SIZE} numbers and gives "
            f"{ACTION_SIZE}, but this one takes {sizes[0]} and gives {sizes[1]}"
        )
    if policy.loop_hz not in (None, 1 / STEP_S):
        raise InputError(
            f"{policy.path}: delivery runs at {1 / STEP_S:g} Hz, but this policy at "
            f"{policy.loop_hz:g} Hz"
        )


def pack_observation(other_m: ArrayLike, boxes_px: ArrayLike) -> NDArray[np.float32]:
    """Observations [..., 32] from `other_m` [..., 2] and `boxes_px` [..., 2 cameras, K, 4].

    A box is (x1, y1, x2, y2), or NaN where there is none. A camera's first three are kept.
    """
    boxes = np.asarray(boxes_px, np.float32)
    if boxes.shape[-2] > SLOTS:
        present_first = np.argsort(np.isnan(boxes).any(-1), axis=-1, kind="stable")
        boxes = np.take_along_axis(boxes, present_first[..., :SLOTS, None], -2)
    left_to_right = np.argsort(boxes[..., 0] + boxes[..., 2], axis=-1)  # NaN sorts last
    boxes = np.take_along_axis(boxes, left_to_right[..., None], -2)
    slots = np.zeros((*boxes.shape[:-2], SLOTS, 5), np.float32)
    filled = slots[..., : boxes.shape[-2], :]
    filled[..., 0] = ~np.isnan(boxes[..., 0])
    filled[..., 1:] = np.where(filled[..., :1], boxes, 0)
    flat = slots.reshape(*slots.shape[:-3], 2 * SLOTS * 5)
    return np.concatenate([np.asarray(other_m, np.float32), flat], -1)


def slots_of(observation: Any) -> Any:
    """The box slots [B, 2 cameras, 3, 5] of observations [B, 32], in NumPy or torch."""
    return observation[:, 2:].reshape(-1, 2, SLOTS, 5)


def turned(vector: ArrayLike, yaw_rad: ArrayLike) -> NDArray[np.float64]:
    """Body-axis vectors [..., 2] in world axes. Negate the yaw to go the other way."""
    pairs = np.asarray(vector, np.float64)
    x, y = pairs[..., 0], pairs[..., 1]
    cos, sin = np.cos(yaw_rad), np.sin(yaw_rad)
    forward = cos * x - sin * y
    result = np.empty((*forward.shape, 2))  # `np.stack` would take most of the time
    result[..., 0], result[..., 1] = forward, sin * x + cos * y
    return result
