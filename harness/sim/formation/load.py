"""One load under two aircraft: a stiff bar with half of its mass at each end, or a point.

Lanes 2n and 2n + 1 are a pair. Each carries one end as the point load of `sim/rope.py`, so its rope
goes slack and snaps tight by itself. What is added here is the bar between the ends.
"""

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.compiled import LANES, Block, Layout, per_lane, put, stage

LAYOUT: Layout = {"bar_length": per_lane()}


def hanging_ends(drones_m: Floats, length_m: Floats, height_m: Floats) -> Floats:
    """From each drone [N, 2, 3] to its end of a level load at this height, in world axes.

    The ropes slope equally, so the load is at rest and each drone carries half of its weight.
    """
    across_m = drones_m[:, 1, :2] - drones_m[:, 0, :2]
    spare_m = across_m * (1 - length_m / np.linalg.norm(across_m, axis=1))[:, None]
    drop_m = drones_m[..., 2:] - height_m[:, None, None]
    inward_m = drop_m / drop_m.sum(1, keepdims=True) * np.stack([spare_m, -spare_m], 1)
    return np.concatenate([inward_m, -drop_m], 2)


def set_up_bar(blocks: Array, ends_m: Floats, length_m: Floats) -> None:
    """Call after `set_up_rope`, with the ropes as long as the `hanging_ends`."""
    put(blocks, "load_at", ends_m.reshape(-1, 3))
    put(blocks, "bar_length", length_m.repeat(2))


@stage
def join_ends(b: Block) -> None:
    """Give the ends the impulse that keeps them a bar's length apart. Call it before each tick."""
    dt, at, v = np.float64(b.dt), b.load_at, b.load_velocity
    for pair in range(LANES // 2):
        i, j = 2 * pair, 2 * pair + 1
        x = b.position[0, j] + at[0, j] - b.position[0, i] - at[0, i] + (v[0, j] - v[0, i]) * dt
        y = b.position[1, j] + at[1, j] - b.position[1, i] - at[1, i] + (v[1, j] - v[1, i]) * dt
        z = b.position[2, j] + at[2, j] - b.position[2, i] - at[2, i] + (v[2, j] - v[2, i]) * dt
        per_s = (1 - b.bar_length[i] / np.sqrt(x * x + y * y + z * z + 1e-18)) / (2 * dt)
        v[0, i], v[1, i], v[2, i] = v[0, i] + per_s * x, v[1, i] + per_s * y, v[2, i] + per_s * z
        v[0, j], v[1, j], v[2, j] = v[0, j] - per_s * x, v[1, j] - per_s * y, v[2, j] - per_s * z
