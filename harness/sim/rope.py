"""A point load on a rope that cannot stretch or push. It snaps tight without a bounce.

In each tick the rope gives the impulse, along itself, that leaves it no longer than its length.
That is the SHAKE method (Ryckaert, Ciccotti and Berendsen, 1977), which keeps a swing's energy.
"""

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.compiled import LANES, Block, F, Layout, per_lane, put, stage
from harness.core.constants import AIR_KG_M3, GRAVITY_MPS2
from harness.scenario.draw import Episodes
from harness.sim.body import to_body, to_world
from harness.sim.clock import whole_ms

_BOX_DRAG_COEFFICIENT = 1.05

# An impulse is a small difference of positions over a tick, so float32 would make it noisy.
LAYOUT: Layout = {
    "load_at": per_lane(3, dtype=np.float64),  # m from the aircraft's centre of mass, world axes
    "load_velocity": per_lane(3, dtype=np.float64),
    "load_inverse_mass": per_lane(),
    "load_drag": per_lane(),  # deceleration per squared airspeed, 1/m
    "rope_length": per_lane(),
    "rope_knot": per_lane(3),  # m from the centre of mass, body axes
    "rope_until_ms": per_lane(dtype=np.int32),  # 0 without a rope
    "tension": per_lane(),  # N
    # Shared by a block's episodes
    "has_rope": np.bool_,
}


def slung_kg(episodes: Episodes) -> Floats:
    """The payload's mass where it is on a rope, and otherwise 0."""
    return episodes.value("payload.mass_g") / 1000 * (episodes.value("payload.rope_m") > 0)


def set_up_rope(blocks: Array, episodes: Episodes) -> None:
    """For a level aircraft. The load starts with the aircraft's velocity."""
    mass_kg, length_m = slung_kg(episodes), episodes.value("payload.rope_m")
    inverse_mass = (mass_kg > 0) / np.where(mass_kg > 0, mass_kg, 1)
    knot_m = episodes.vector("payload.offset_mm") / 1000
    swing = np.radians(episodes.value("payload.swing_deg"))
    along = np.stack([np.sin(swing), 0 * swing, -np.cos(swing)], 1)
    size_m = episodes.vector("payload.size_mm") / 1000
    area_m2 = (size_m * np.roll(size_m, 1, 1)).mean(1)
    put(blocks, "load_at", knot_m + length_m[:, None] * along)
    put(blocks, "load_inverse_mass", inverse_mass)
    put(blocks, "load_drag", AIR_KG_M3 / 2 * _BOX_DRAG_COEFFICIENT * area_m2 * inverse_mass)
    put(blocks, "rope_length", length_m)
    put(blocks, "rope_knot", knot_m)
    put(blocks, "rope_until_ms", whole_ms(episodes.value("payload.release_s")) * (mass_kg > 0))
    blocks["load_velocity"] = blocks["velocity"]
    blocks["has_rope"] = blocks["rope_until_ms"].any(1)


@stage
def pull_rope(b: Block) -> None:
    """Move the load by one tick, and add its pull to the body's rate and `specific_force`.

    Call it between `move_body` and `translate`.
    """
    dt, c, force = b.dt, b.inverse_inertia, b.specific_force
    for i in range(LANES):
        # Where both would be after this tick without the rope.
        ax, ay, az = to_world(b, i, force[0, i], force[1, i], force[2, i])
        wx, wy, wz = to_world(b, i, b.air[0, i], b.air[1, i], b.air[2, i])
        vx, vy, vz = b.load_velocity[0, i], b.load_velocity[1, i], b.load_velocity[2, i]
        wx, wy = wx + F(vx - b.velocity[0, i]), wy + F(vy - b.velocity[1, i])
        wz += F(vz - b.velocity[2, i])
        slowing = min(b.load_drag[i] * np.sqrt(wx * wx + wy * wy + wz * wz) * dt, F(1))
        vx, vy, vz = vx - slowing * wx, vy - slowing * wy, vz - slowing * wz
        sx = (vx - b.velocity[0, i] - ax * dt) * dt
        sy = (vy - b.velocity[1, i] - ay * dt) * dt
        sz = (vz - b.velocity[2, i] - az * dt) * dt

        kx, ky, kz = b.rope_knot[0, i], b.rope_knot[1, i], b.rope_knot[2, i]
        p, q, r = b.rate[0, i], b.rate[1, i], b.rate[2, i]
        nx, ny, nz = to_world(b, i, kx, ky, kz)
        tx, ty, tz = to_world(b, i, q * kz - r * ky, r * kx - p * kz, p * ky - q * kx)
        ex, ey, ez = b.load_at[0, i] - nx, b.load_at[1, i] - ny, b.load_at[2, i] - nz
        dx, dy, dz = ex + sx - tx * dt, ey + sy - ty * dt, ez + sz - tz * dt
        scale = 1 / np.sqrt(ex * ex + ey * ey + ez * ez + 1e-18)
        ex, ey, ez = ex * scale, ey * scale, ez * scale

        # How far it must be drawn in along the rope, and how readily both ends give way.
        along, length = dx * ex + dy * ey + dz * ez, np.float64(b.rope_length[i])
        aside2 = dx * dx + dy * dy + dz * dz - along * along
        excess = F(max(along - np.sqrt(max(length * length - aside2, 0.0)), 0.0))
        ux, uy, uz = to_body(b, i, F(ex), F(ey), F(ez))
        mx, my, mz = ky * uz - kz * uy, kz * ux - kx * uz, kx * uy - ky * ux
        jx = c[0, 0, i] * mx + c[0, 1, i] * my + c[0, 2, i] * mz
        jy = c[0, 1, i] * mx + c[1, 1, i] * my + c[1, 2, i] * mz
        jz = c[0, 2, i] * mx + c[1, 2, i] * my + c[2, 2, i] * mz
        linear = b.inverse_mass[i] + b.load_inverse_mass[i]
        tied = F(b.ms < b.rope_until_ms[i])
        impulse = tied * excess / (dt * (linear + mx * jx + my * jy + mz * jz))

        b.tension[i] = impulse / dt
        pull, back = b.tension[i] * b.inverse_mass[i], impulse * b.load_inverse_mass[i]
        force[0, i] += pull * ux
        force[1, i] += pull * uy
        force[2, i] += pull * uz
        b.rate[0, i], b.rate[1, i] = p + impulse * jx, q + impulse * jy
        b.rate[2, i] = r + impulse * jz
        b.load_velocity[0, i], b.load_velocity[1, i] = vx - back * ex, vy - back * ey
        b.load_velocity[2, i] = vz - back * ez - GRAVITY_MPS2 * dt
        drawn_in = impulse * linear * dt
        b.load_at[0, i] += sx - drawn_in * ex
        b.load_at[1, i] += sy - drawn_in * ey
        b.load_at[2, i] += sz - drawn_in * ez
