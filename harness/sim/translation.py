"""The motion of the centre of mass, for an aircraft that flies free above flat ground.

World axes are forward (north), left (west) and up, with the ground at zero height.
"""

import numpy as np

from harness.core.compiled import LANES, Block, F, Layout, per_lane, stage
from harness.core.constants import GRAVITY_MPS2
from harness.sim.body import to_body, to_world

LAYOUT: Layout = {
    "position": per_lane(3, dtype=np.float64),  # m; float32 would lose a slow drift far from home
    "velocity": per_lane(3),  # m/s; zero while the aircraft is held still
    "touched_ground": per_lane(),  # 1 once it has
    "ground_rate": per_lane(3),  # rad/s at which it is turned by hand while on the ground
    # Shared by a block's episodes
    "is_free": np.bool_,
}


@stage
def translate(b: Block) -> None:
    """Advance velocity and position by one tick, under gravity and `specific_force`."""
    dt, force, grounded = b.dt, b.specific_force, np.int32(0)
    for i in range(LANES):
        x, y, z = to_world(b, i, force[0, i], force[1, i], force[2, i])
        b.velocity[0, i] += x * dt
        b.velocity[1, i] += y * dt
        b.velocity[2, i] += (z - F(GRAVITY_MPS2)) * dt
    # In loops of its own, since a long loop over numbers of both widths is not vectorised.
    for a in range(3):
        for i in range(LANES):
            b.position[a, i] += b.velocity[a, i] * dt
    for i in range(LANES):
        grounded |= np.int32(b.position[2, i] <= 0)

    for i in range(LANES if grounded else 0):
        if b.position[2, i] <= 0:
            support = to_body(b, i, F(0), F(0), F(GRAVITY_MPS2))
            for a in range(3):
                b.position[a, i] -= b.velocity[a, i] * dt
                b.velocity[a, i], b.rate[a, i] = 0, b.ground_rate[a, i]
                b.specific_force[a, i] = support[a]
            b.position[2, i], b.touched_ground[i] = 0, 1
