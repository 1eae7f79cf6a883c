"""When a rate controller has lost the aircraft: one rule, in flight and on a recorded trace.

A controller at the end of its authority lags, but its rate still moves towards the setpoint. So
each axis has an *excused* rate, which follows the true rate only towards the setpoint, and never
more slowly than the slowest honest response. The rest of the true rate was not asked for. Its sum
is how far the aircraft points from where it was sent, and the part that cancels is oscillation.
docs/results-statistics.md says how near honest flights come to each limit.
"""

from dataclasses import dataclass

import numpy as np

from harness.core.arrays import Array, Floats32
from harness.core.compiled import (
    LANES,
    Block,
    F,
    Layout,
    block_dtype,
    clip,
    kernel,
    new_blocks,
    per_lane,
    scalar,
    stage,
)
from harness.core.flights import Trace

# A block's `cause` is a position here, plus 1.
CAUSES = (
    "it did not turn as asked",
    "it oscillated",
    "it does not follow the throttle",
    "its rotors cannot hold it up",
    "a rate or command was not finite",
)
TURNED, OSCILLATED, THROTTLE, FELL, NOT_FINITE = range(1, len(CAUSES) + 1)

REVIEW_MS = 20  # sums grow each millisecond, and are held against the limits this often
# The slowest honest response. Yaw has only the propellers' drag to turn it.
_SLOWEST_TILT_S, _SLOWEST_YAW_S, _WEAKEST_YAW_DPS2 = 0.2, 0.7, 250.0
_MOST_TURN_DEG, _TURN_MEMORY_S = 60.0, 2.0  # slow drift is forgotten, as a pilot corrects it
_STOPPING_S = 0.05  # a turn that is under way when the flight ends goes on for at least this long
_MOST_SWING_DEG = 150.0  # a swing is the angle turned one way and back
# A milder drift or oscillation is a loss if it lasts. Its recent mean counts no more than
# `_RECENT_CLIP_DPS`, so that violent ringing is not remembered after it has died away.
_RECENT_S, _RECENT_CLIP_DPS = 0.2, 60.0
_DRIFT_DPS, _LONGEST_DRIFT_S = 18.0, 2.0
_OSCILLATION_DPS, _LONGEST_OSCILLATION_S = 30.0, 3.2  # the mean size of a sine of ±47 deg/s
# In a short flight, filling this share of it is lasting too. Under `_SHORTEST_S`, ringing cannot
# be told from an oscillation.
_MOST_OF_FLIGHT, _SHORTEST_S = 0.8, 2.0

LAYOUT: Layout = {
    "end_ms": per_lane(dtype=np.int32),
    "cause": per_lane(dtype=np.int32),  # 0 until the episode is lost
    "nearest": per_lane(
        FELL
    ),  # for each cause with a limit, the largest share of it that was reached
    "excused_dps": per_lane(3),
    "unasked_dps": per_lane(3),
    "astray_deg": per_lane(3),  # from where it was sent to where it points, as a rotation vector
    "turn_deg": per_lane(3),  # each axis's sum of the unasked rate
    "travel_deg": per_lane(3),  # and of its size
    "recent_dps": per_lane(3),  # the recent mean of the unasked rate
    "recent_size_dps": per_lane(3),  # and of its size
    "drifting_s": per_lane(),  # time with that mean over its level, less half of the rest
    "oscillating_s": per_lane(),
    # Shared by a block's episodes
    "reviewed_ms": np.int32,
}


@scalar
def follow(b: Block, axis: int, i: int, setpoint_dps: float, rate_dps: float, dt: float) -> None:
    """Take in one sample of one axis."""
    per_s = F(1 / _SLOWEST_YAW_S) if axis == 2 else F(1 / _SLOWEST_TILT_S)
    most = F(_WEAKEST_YAW_DPS2) if axis == 2 else F(np.inf)
    before = b.excused_dps[axis, i]
    slowest = before + dt * clip(per_s * (setpoint_dps - before), -most, most)
    excused = clip(rate_dps, min(slowest, setpoint_dps), max(slowest, setpoint_dps))
    unasked = rate_dps - excused
    clipped = clip(unasked, F(-_RECENT_CLIP_DPS), F(_RECENT_CLIP_DPS))
    gain = min(dt * F(1 / _RECENT_S), F(1))
    b.excused_dps[axis, i], b.unasked_dps[axis, i] = excused, unasked
    b.astray_deg[axis, i] += dt * unasked
    b.turn_deg[axis, i] += dt * unasked
    b.travel_deg[axis, i] += dt * abs(unasked)
    b.recent_dps[axis, i] += gain * (clipped - b.recent_dps[axis, i])
    b.recent_size_dps[axis, i] += gain * (abs(clipped) - b.recent_size_dps[axis, i])


@scalar
def lose(b: Block, i: int, cause: int, lost: bool) -> None:
    """An episode keeps its first cause."""
    b.cause[i] += np.int32(cause) * np.int32(lost & (b.cause[i] == 0))


@scalar
def is_judged(b: Block, i: int, ms: int, next_ms: int, due: bool) -> bool:
    """An episode is judged when a review is due and at its own end, but not at its neighbours'."""
    end_ms: int = b.end_ms[i]
    return (ms < end_ms) & (due | (next_ms >= end_ms))


@scalar
def hold_to_limit(b: Block, i: int, cause: int, share: float, judged: bool) -> None:
    """`share` is of the cause's limit."""
    share = share if judged else F(0)
    b.nearest[cause - 1, i] = max(b.nearest[cause - 1, i], share)
    lose(b, i, cause, share > F(1))


@scalar
def _carry_along(b: Block, i: int, elapsed_s: float, keep: float) -> None:
    """Turn `astray_deg` with the body, by Cayley's formula.

    An error across a fast roll then points each way in turn, and makes a small cone, not a tumble.
    """
    half = F(-np.pi / 360) * elapsed_s
    p, q, r = half * b.excused_dps[0, i], half * b.excused_dps[1, i], half * b.excused_dps[2, i]
    x, y, z = b.astray_deg[0, i], b.astray_deg[1, i], b.astray_deg[2, i]
    u, v, w = q * z - r * y, r * x - p * z, p * y - q * x
    gain = F(2) / (F(1) + p * p + q * q + r * r)
    b.astray_deg[0, i] = keep * (x + gain * (u + q * w - r * v))
    b.astray_deg[1, i] = keep * (y + gain * (v + r * u - p * w))
    b.astray_deg[2, i] = keep * (z + gain * (w + p * v - q * u))


@scalar
def _count(lasted_s: float, elapsed_s: float, goes_on: bool) -> float:
    lasted: float = max(lasted_s + (elapsed_s if goes_on else F(-0.5) * elapsed_s), F(0))
    return lasted


@stage
def review_turns(b: Block, ms: int, next_ms: int, due: bool) -> None:
    """Judge the sums and, if `due`, forget a little of them. The next sample is at `next_ms`."""
    elapsed_s = F(0)
    if due:
        elapsed_s, b.reviewed_ms = F(ms - b.reviewed_ms) * F(0.001), ms
    keep = F(1) - elapsed_s * F(1 / _TURN_MEMORY_S)
    for i in range(LANES):
        ahead_s = F(_STOPPING_S) * F(next_ms >= b.end_ms[i])
        square, swing, drift_square, size = F(0), F(0), F(0), F(0)
        for a in range(3):
            turn = b.astray_deg[a, i] + ahead_s * b.unasked_dps[a, i]
            square += turn * turn
            swing = max(swing, F(0.5) * (b.travel_deg[a, i] - abs(b.turn_deg[a, i])))
            drift_square += b.recent_dps[a, i] * b.recent_dps[a, i]
            size = max(size, b.recent_size_dps[a, i])
            b.turn_deg[a, i] *= keep
            b.travel_deg[a, i] *= keep
        b.drifting_s[i] = _count(b.drifting_s[i], elapsed_s, drift_square > F(_DRIFT_DPS**2))
        b.oscillating_s[i] = _count(b.oscillating_s[i], elapsed_s, size > F(_OSCILLATION_DPS))

        most_s = F(_MOST_OF_FLIGHT) * max(F(b.end_ms[i]) * F(0.001), F(_SHORTEST_S))
        drifted = b.drifting_s[i] / min(most_s, F(_LONGEST_DRIFT_S))
        lasted = b.oscillating_s[i] / min(most_s, F(_LONGEST_OSCILLATION_S))
        judged = is_judged(b, i, ms, next_ms, due)
        hold_to_limit(b, i, TURNED, max(np.sqrt(square) * F(1 / _MOST_TURN_DEG), drifted), judged)
        hold_to_limit(b, i, OSCILLATED, max(swing * F(1 / _MOST_SWING_DEG), lasted), judged)
        _carry_along(b, i, elapsed_s, keep)


@dataclass(frozen=True)
class Loss:
    cause: str
    at_s: float  # when the limit was crossed, on the trace's clock


def find_loss(trace: Trace) -> Loss | None:
    """The first loss in a trace's `setpoint_dps` and `rate_dps`, at any sample rate.

    Rows that are not finite, and gaps in time, count as flown without error.
    """
    t_s = trace.t_s
    if len(t_s) < 2:
        return None
    steps_s = np.diff(t_s)
    longest_s = max(10 * float(np.median(steps_s)), REVIEW_MS / 1000)
    samples = np.column_stack([trace.signals["setpoint_dps"], trace.signals["rate_dps"]])
    valid = np.isfinite(samples).all(1) & np.r_[False, (steps_s >= 0) & (steps_s <= longest_s)]
    # A gap is forgotten as so much time, but a long one must not cost a long loop.
    ms = np.rint(1000 * np.r_[0, np.clip(steps_s, 0, 10 * _TURN_MEMORY_S).cumsum()])
    blocks = new_blocks(_TRACE_BLOCK, 1)
    blocks["end_ms"] = ms[-1] + 1
    row = _first_lost_row(
        blocks,
        np.ascontiguousarray(samples, np.float32),
        np.where(valid, np.r_[0, steps_s], -1).astype(np.float32),
        np.r_[ms, ms[-1] + 1].astype(np.int32),
    )
    return None if row < 0 else Loss(CAUSES[blocks["cause"][0, 0] - 1], float(t_s[row]))


_TRACE_BLOCK = block_dtype(LAYOUT)


@kernel
def _first_lost_row(blocks: Array, samples: Floats32, lasts_s: Floats32, ms: Array) -> int:
    b, resuming = blocks[0], True
    for row in range(len(samples)):
        valid = lasts_s[row] >= 0
        for a in range(0 if valid else 3):
            b.recent_dps[a, 0] = b.recent_size_dps[a, 0] = 0
        while ms[row] - b.reviewed_ms > 2 * REVIEW_MS:
            review_turns(b, b.reviewed_ms + REVIEW_MS, ms[row], True)
        for a in range(3):
            if resuming or not valid:  # nothing says how it came to turn at this rate
                b.excused_dps[a, 0], b.unasked_dps[a, 0] = samples[row, 3 + a], 0
            if valid:
                follow(b, a, 0, samples[row, a], samples[row, 3 + a], lasts_s[row])
        resuming = not valid
        if ms[row] - b.reviewed_ms >= REVIEW_MS or row == len(samples) - 1:
            review_turns(b, ms[row], ms[row + 1], True)
        if b.cause[0]:
            return row
    return -1
