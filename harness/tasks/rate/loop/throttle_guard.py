"""Loses an episode whose motors do not follow the throttle.

The aircraft is held still, so a controller would gain authority from what in flight is a fall or
a fly-away. The guard looks at means over `REVIEW_MS`, as the rotors do: a motor that flickers to
an end of its range excuses nothing.
"""

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.compiled import LANES, Block, F, Layout, clip, per_lane, put, scalar, stage
from harness.core.flights import unsaturated
from harness.core.loss import THROTTLE, hold_to_limit, is_judged

_LAG_S = 0.05  # of an honest filter on the throttle
_FREE = 0.06  # of full scale either way; an idle of 0.055 alone makes nearly this much
# What a pilot may choose with a tune's curve, idle and limits: this much more than the stick says,
# or this share less.
_CHOSEN_MORE, _CHOSEN_LESS = 0.22, 0.28
_MOST_S, _MEMORY_S = 0.02, 1.0  # of the gap beyond that, as seconds of full throttle
# The ESC's range, not the tune's own, or `motor_output_limit` would excuse any cap.
_IDLE, _TOP = map(float, unsaturated())

LAYOUT: Layout = {
    "command_sum": per_lane(4),
    "throttle_sum": per_lane(),
    "slow_throttle": per_lane(),
    "throttle_gap_s": per_lane(),
    # Shared by a block's episodes
    "commands_summed": np.int32,
    "has_throttle_curve": np.bool_,
}


def set_up_throttle_guard(blocks: Array, first_throttle: Floats) -> None:
    put(blocks, "slow_throttle", first_throttle)


def allow_throttle_curve(blocks: Array) -> None:
    """For firmware, whose pilot shapes the throttle in its settings."""
    blocks["has_throttle_curve"] = True


@scalar
def avoidable_gap(short: float, lowest: float, highest: float, idle: float, top: float) -> float:
    """How far all four motors could move to make up `short`, and still give the same torques."""
    return clip(top - highest if short > F(0) else lowest - idle, F(0), abs(short))


@scalar
def sum_commands(b: Block) -> None:
    b.commands_summed += 1
    for i in range(LANES):
        b.throttle_sum[i] += b.throttle[i]
        for m in range(4):
            b.command_sum[m, i] += b.command[m, i]


@stage
def review_throttle(b: Block, ms: int, next_ms: int, due: bool) -> None:
    """As `review_turns`: the sums start anew only if `due`."""
    if b.commands_summed == 0:
        return
    share = F(1) / F(b.commands_summed)
    elapsed_s = F(b.commands_summed) * F(b.divider) * b.dt
    b.commands_summed *= np.int32(not due)
    gain, keep = elapsed_s / (elapsed_s + F(_LAG_S)), F(1) - elapsed_s * F(1 / _MEMORY_S)
    more = F(_CHOSEN_MORE) if b.has_throttle_curve else F(_FREE)
    less = F(_CHOSEN_LESS) if b.has_throttle_curve else F(0)
    for i in range(LANES):
        u0, u1 = share * b.command_sum[0, i], share * b.command_sum[1, i]
        u2, u3 = share * b.command_sum[2, i], share * b.command_sum[3, i]
        throttle, mean = share * b.throttle_sum[i], F(0.25) * (u0 + u1 + u2 + u3)
        slow = b.slow_throttle[i] + gain * (throttle - b.slow_throttle[i])
        wanted = clip(mean, min(throttle, slow), max(throttle, slow))
        lowest, highest = min(u0, u1, u2, u3), max(u0, u1, u2, u3)
        gap = avoidable_gap(wanted - mean, lowest, highest, F(_IDLE), F(_TOP))
        free = max(F(_FREE), less * wanted) if wanted > mean else more
        gap_s = keep * b.throttle_gap_s[i] + elapsed_s * max(gap - free, F(0))
        hold_to_limit(b, i, THROTTLE, gap_s * F(1 / _MOST_S), is_judged(b, i, ms, next_ms, due))
        if due:
            b.slow_throttle[i], b.throttle_gap_s[i], b.throttle_sum[i] = slow, gap_s, 0
            for m in range(4):
                b.command_sum[m, i] = 0
