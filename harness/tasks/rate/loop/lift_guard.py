"""Loses an episode whose aircraft could not hover, whatever its controller did.

The aircraft is held still, so no error would show that it falls. Hovering needs a total thrust
equal to the weight and no torque, which fixes the thrust of each rotor. The guard asks whether
every rotor can give that with the mass, damage, battery and wind of the moment. It does not look
at the sticks, so a chop or a flip costs nothing.
"""

import numpy as np

from harness.core.compiled import LANES, Block, F, Layout, per_lane, stage
from harness.core.constants import GRAVITY_MPS2
from harness.core.loss import FELL, REVIEW_MS, hold_to_limit, is_judged
from harness.sim.body import settled_speed
from harness.sim.disturbances import battery_supply

_LONGEST_MS = 500  # of lacking the thrust; time with enough of it counts back down
_LEVELS = 12  # a battery that sags may give the most speed below full power, so try several

LAYOUT: Layout = {
    "hover_speed_squared": per_lane(),  # of the rotor that must turn fastest
    "hover_load": per_lane(),  # the four rotors' mean square speed, as a share of that
    "top_speed": per_lane(),
    "underpowered_ms": per_lane(),
    # Shared by a block's episodes
    "top_command": np.float32,
}


@stage
def review_lift(b: Block, ms: int, next_ms: int, due: bool) -> None:
    """Judge as `review_turns` does. A flight that ends without the thrust is lost at once."""
    for i in range(LANES):
        air = np.sqrt(b.air[0, i] ** 2 + b.air[1, i] ** 2 + b.air[2, i] ** 2)
        kept = max(F(1) - air * b.thrust_fade[i], F(1e-6))
        quarter = b.mass[i] * F(GRAVITY_MPS2 / 4) / kept
        most, total = F(0), F(0)
        for m in range(4):
            nearer = b.centre[0, i] / b.rotor_at[m, 0, i] + b.centre[1, i] / b.rotor_at[m, 1, i]
            squared = quarter * (F(1) + nearer) / max(b.thrust_factor[m, i], F(1e-20))
            most, total = max(most, squared), total + squared
        b.hover_speed_squared[i], b.hover_load[i], b.top_speed[i] = most, F(0.25) * total / most, 0

    for level in range(_LEVELS if b.has_battery else 1):
        u = b.top_command * (F(1) - F(0.05) * F(level))
        short = False
        for i in range(LANES):
            supply = battery_supply(b, i, u * u * b.hover_load[i])
            b.top_speed[i] = max(b.top_speed[i], supply * settled_speed(b, i, u, True))
            short |= b.top_speed[i] * b.top_speed[i] < b.hover_speed_squared[i]
        if not short:
            break

    for i in range(LANES):
        needed = b.hover_speed_squared[i] / (b.top_speed[i] * b.top_speed[i])
        change_ms = F(REVIEW_MS) if needed > F(1) else F(-REVIEW_MS)
        b.underpowered_ms[i] = max(b.underpowered_ms[i] + change_ms * F(due), F(0))
        lasting = (b.underpowered_ms[i] >= F(_LONGEST_MS)) | (next_ms >= b.end_ms[i])
        share = needed if lasting else min(needed, F(1))
        hold_to_limit(b, i, FELL, share, is_judged(b, i, ms, next_ms, due))
