"""What the air does to an aircraft that flies free: Dryden turbulence, and the drag of its body."""

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.compiled import LANES, Block, F, Layout, per_lane, put, stage
from harness.core.constants import AIR_KG_M3
from harness.scenario.draw import Episodes, standard_normal
from harness.sim.body import to_body
from harness.sim.clock import Stream
from harness.sim.faults import active
from harness.sim.random import draw_normals

_DRYDEN = int(Stream.DRYDEN)
_FOOT_M = 0.3048
_LEAST_AIRSPEED_MPS = 1.0  # the model is of frozen air, which would never change in a hover
# Each axis mixes noise that has passed one lag and two. Along the wind that is 1/(1 + Ts), and
# across it (1 + √3·Ts)/(1 + Ts)², each with a variance of 1.
_MIX = np.array([[1, 0], *[[1.5**0.5, 0.5**0.5 - 1.5**0.5]] * 2], np.float32)

LAYOUT: Layout = {
    "dryden_state": per_lane(2, 3),
    "dryden_rms": per_lane(3),  # m/s: along the wind, across it, and up
    "dryden_per_m": per_lane(3),  # one over the scale length
    "dryden_gust": per_lane(3),  # m/s, in the same axes
    "wind_direction": per_lane(2),
    "passing_mps": per_lane(),  # the speed through the mean wind
    "body_drag": per_lane(),  # N per squared airspeed
    # Shared by a block's episodes
    "has_body_drag": np.bool_,
}


def set_up_air(blocks: Array, episodes: Episodes, height_m: Floats) -> None:
    put(blocks, "body_drag", AIR_KG_M3 / 2 * episodes.value("drag_area_cm2") / 1e4)
    blocks["has_body_drag"] = blocks["body_drag"].any(1)
    wind_mps = episodes.value("faults.dryden.wind_mps")
    if not wind_mps.any():
        return
    # MIL-F-8785C, which gives these from 10 to 1,000 ft.
    height_ft = np.clip(height_m / _FOOT_M, 10, 1000)
    level = np.stack([0.177 + 0.000823 * height_ft] * 2 + [np.ones_like(height_ft)], 1)
    put(blocks, "dryden_rms", 0.1 * wind_mps[:, None] / level**0.4)
    put(blocks, "dryden_per_m", level**1.2 / (height_ft[:, None] * _FOOT_M))
    heading = np.radians(episodes.value("faults.wind.heading_deg"))
    put(blocks, "wind_direction", np.stack([np.cos(heading), np.sin(heading)], 1))
    draws = [standard_normal(episodes.key, f"dryden {channel}") for channel in range(6)]
    first, other = np.reshape(draws, (2, 3, -1))
    put(blocks, "dryden_state", np.moveaxis(np.array([first, (first + other) / 2]), -1, 0))


@stage
def blow_dryden(b: Block) -> None:
    """Add this millisecond's turbulence to `air`, which `disturb` has just set."""
    for i in range(LANES):
        x, y, z = b.air[0, i], b.air[1, i], b.air[2, i]
        b.passing_mps[i] = max(np.sqrt(x * x + y * y + z * z), F(_LEAST_AIRSPEED_MPS))
    for a in range(3):
        draw_normals(b, _DRYDEN + a, b.ms)
        of_once, of_twice = _MIX[a, 0], _MIX[a, 1]
        for i in range(LANES):
            step = min(F(0.001) * b.passing_mps[i] * b.dryden_per_m[a, i], F(1))
            once, twice = b.dryden_state[0, a, i], b.dryden_state[1, a, i]
            kick = np.sqrt(F(2) * step) * b.drawn[i]
            b.dryden_state[0, a, i] = once - step * once + kick
            b.dryden_state[1, a, i] = twice + step * (once - twice)
            b.dryden_gust[a, i] = b.dryden_rms[a, i] * (of_once * once + of_twice * twice)
    for i in range(LANES):
        on = active(b.dryden_ms, i, b.ms)
        cos, sin = on * b.wind_direction[0, i], on * b.wind_direction[1, i]
        along, across, up = b.dryden_gust[0, i], b.dryden_gust[1, i], on * b.dryden_gust[2, i]
        x, y, z = to_body(b, i, cos * along - sin * across, sin * along + cos * across, up)
        b.air[0, i] -= x
        b.air[1, i] -= y
        b.air[2, i] -= z


@stage
def drag_body(b: Block) -> None:
    """Add a drag that grows with the square of airspeed to `specific_force`."""
    for i in range(LANES):
        x, y, z = b.air[0, i], b.air[1, i], b.air[2, i]
        per_s = b.body_drag[i] * b.inverse_mass[i] * np.sqrt(x * x + y * y + z * z)
        for a in range(3):
            b.specific_force[a, i] -= per_s * b.air[a, i]
