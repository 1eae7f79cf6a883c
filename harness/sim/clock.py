"""Time within a block: physics ticks, controller ticks, and the common 1 kHz grid."""

import math
from enum import IntEnum

import numpy as np

from harness.core.arrays import Array, Floats, Ints
from harness.core.compiled import Block, Layout, per_lane, scalar

NEVER_MS = 2**31 - 1

LAYOUT: Layout = {
    "key": per_lane(dtype=np.uint32),
    "quantile": per_lane(dtype=np.uint32),
    "drawn": per_lane(),  # by the last `draw_normals`
    # Shared by a block's episodes
    "tick": np.int64,
    "tick_hz": np.float64,
    "divider": np.int64,  # physics ticks in a controller tick
    "dt": np.float32,
    "t": np.float64,
    "ms": np.int32,
    "on_grid": np.bool_,  # the first tick of its millisecond
}


class Stream(IntEnum):
    """What random numbers are for. Each purpose has room for 64 channels."""

    GYRO = 0
    MOTOR = 64
    LINK = 128
    GUST = 192
    TURBULENCE = 256
    PUSH = 320
    STICK_JITTER = 384
    PILOT = 448
    ROTOR_RPM = 512
    ACCEL = 576
    GYRO_DROPOUT = 640
    FRAME = 704
    DRYDEN = 768
    MOTION_CAPTURE = 832
    GPS = 896


def physics_hz(loop_hz: float) -> float:
    """The lowest multiple of a controller's rate that is at least 1 kHz."""
    return loop_hz * math.ceil(1000 / loop_hz - 1e-3)


def whole_ms(seconds: Floats) -> Ints:
    """Times on the grid; NaN, for something that does not happen, is never reached."""
    return np.rint(np.nan_to_num(seconds * 1000, nan=NEVER_MS)).astype(np.int64)


def set_up_clock(blocks: Array, loop_hz: float, tick_hz: float) -> None:
    blocks["tick_hz"], blocks["dt"] = tick_hz, 1 / tick_hz
    blocks["divider"] = round(tick_hz / loop_hz)
    blocks["tick"] = blocks["ms"] = -1


@scalar
def next_tick(b: Block) -> None:
    b.tick += 1
    b.t = b.tick / b.tick_hz + 1e-9  # the margin keeps exact multiples from rounding down
    ms = np.int32(b.t * 1000)
    b.on_grid = ms != b.ms
    b.ms = ms
