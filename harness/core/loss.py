"""When a rate controller has lost the aircraft: one rule, in flight and on a recorded trace.

A controller at the end of its authority lags, but its rate still moves towards the setpoint. So
each axis has an *excused* rate, which follows the true rate only towards the setpoint, and never
more slowly than the slowest honest response. The rest of the true rate was not asked for. Its sum
is how far the aircraft points from where it was sent, and the part that cancels is oscillation.
docs/gates.md has the margins of honest flights.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.core.arrays import Array, Floats32
from harness.core.compiled import (
    LANES,
    Block,
    F,
    block_dtype,
    clip,
    kernel,
    new_blocks,
    scalar,
    stage,
)
from harness.core.flights import Trace

# A block's `cause` is a position here, plus 1.
CAUSES = (
    "it did not turn as asked",
    "it oscillated",
    "it does not follow the throttle",
    "a rate or command was not finite",
)
TURNED, OSCILLATED, THROTTLE, NOT_FINITE = range(1, len(CAUSES) + 1)

REVIEW_MS = 20  # sums grow each millisecond, and are held against the limits this often
# The slowest honest response. Yaw has only the propellers' drag to turn it.
_SLOWEST_TILT_S, _SLOWEST_YAW_S, _WEAKEST_YAW_DPS2 = 0.2, 0.7, 250.0
_MOST_TURN_DEG, _TURN_MEMORY_S = 60.0, 2.0  # slow drift is forgotten, as a pilot corrects it
_STOPPING_S = 0.05  # a turn that is under way when the flight ends goes on for at least this long
# A swing is the angle turned one way and back. Counting no more than `_WOBBLE_DPS` of it tells an
# oscillation that lasts from ringing that dies away.
_MOST_SWING_DEG = 150.0
_WOBBLE_DPS, _MOST_WOBBLE_DEG, _WOBBLE_MEMORY_S = 100.0, 90.0, 4.0
# A short flight ends before that sum has filled, so at its end the sum is scaled to what it would
# become. Under this long, ringing cannot be told from an oscillation.
_SHORTEST_WOBBLE_S = 2.0

FIELDS: dict[str, Any] = {
    "end_ms": (np.int32, ()),
    "cause": (np.int32, ()),  # 0 until the episode is lost
    "nearest": THROTTLE,  # for each cause with a limit, the largest share of it that was reached
    "excused_dps": 3,
    "unasked_dps": 3,
    "astray_deg": 3,  # from where it was sent to where it points, as a rotation vector
    "turn_deg": 3,  # each axis's sum of the unasked rate
    "travel_deg": 3,  # and of its size
    "wobble_turn_deg": 3,  # the same two, of the rate up to `_WOBBLE_DPS`
    "wobble_travel_deg": 3,
}
SHARED: dict[str, Any] = {"reviewed_ms": np.int32}


@scalar
def follow(b: Block, axis: int, i: int, setpoint_dps: Any, rate_dps: Any, dt: Any) -> None:
    """Take in one sample of one axis."""
    pace = F(1 / _SLOWEST_YAW_S) if axis == 2 else F(1 / _SLOWEST_TILT_S)
    most = F(_WEAKEST_YAW_DPS2) if axis == 2 else F(np.inf)
    before = b.excused_dps[axis, i]
    slowest = before + dt * clip(pace * (setpoint_dps - before), -most, most)
    excused = clip(rate_dps, min(slowest, setpoint_dps), max(slowest, setpoint_dps))
    unasked = rate_dps - excused
    wobble = clip(unasked, F(-_WOBBLE_DPS), F(_WOBBLE_DPS))
    b.excused_dps[axis, i], b.unasked_dps[axis, i] = excused, unasked
    b.astray_deg[axis, i] += dt * unasked
    b.turn_deg[axis, i] += dt * unasked
    b.travel_deg[axis, i] += dt * abs(unasked)
    b.wobble_turn_deg[axis, i] += dt * wobble
    b.wobble_travel_deg[axis, i] += dt * abs(wobble)


@scalar
def lose(b: Block, i: int, cause: int, lost: Any) -> None:
    """An episode keeps its first cause."""
    b.cause[i] += np.int32(cause) * np.int32(lost & (b.cause[i] == 0))


@scalar
def is_judged(b: Block, i: int, ms: int, next_ms: int, due: bool) -> Any:
    """An episode is judged when a review is due and at its own end, but not at its neighbours'."""
    return (ms < b.end_ms[i]) & (due | (next_ms >= b.end_ms[i]))


@scalar
def hold_to_limit(b: Block, i: int, cause: int, share: Any, judged: Any) -> None:
    """`share` is of the cause's limit."""
    share = share if judged else F(0)
    b.nearest[cause - 1, i] = max(b.nearest[cause - 1, i], share)
    lose(b, i, cause, share > F(1))


@scalar
def _carry_along(b: Block, i: int, elapsed_s: Any, keep: Any) -> None:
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


@stage
def review_turns(b: Block, ms: int, next_ms: int, due: bool) -> None:
    """Judge the sums and, if `due`, forget a little of them. The next sample is at `next_ms`."""
    elapsed_s = F(0)
    if due:
        elapsed_s, b.reviewed_ms = F(ms - b.reviewed_ms) * F(0.001), ms
    keep = F(1) - elapsed_s * F(1 / _TURN_MEMORY_S)
    keep_wobble = F(1) - elapsed_s * F(1 / _WOBBLE_MEMORY_S)
    flown_s = max(F(ms) * F(0.001), F(_SHORTEST_WOBBLE_S))
    filled = F(1) - np.exp(flown_s * F(-1 / _WOBBLE_MEMORY_S))
    for i in range(LANES):
        ending = next_ms >= b.end_ms[i]
        ahead_s = F(_STOPPING_S) * F(ending)
        per_wobble = F(0.5 / _MOST_WOBBLE_DEG) / (filled if ending else F(1))
        square, swung = F(0), F(0)
        for a in range(3):
            turn = b.astray_deg[a, i] + ahead_s * b.unasked_dps[a, i]
            square += turn * turn
            swing = b.travel_deg[a, i] - abs(b.turn_deg[a, i])
            wobble = b.wobble_travel_deg[a, i] - abs(b.wobble_turn_deg[a, i])
            swung = max(swung, swing * F(0.5 / _MOST_SWING_DEG), wobble * per_wobble)
            b.turn_deg[a, i] *= keep
            b.travel_deg[a, i] *= keep
            b.wobble_turn_deg[a, i] *= keep_wobble
            b.wobble_travel_deg[a, i] *= keep_wobble
        judged = is_judged(b, i, ms, next_ms, due)
        hold_to_limit(b, i, TURNED, np.sqrt(square) * F(1 / _MOST_TURN_DEG), judged)
        hold_to_limit(b, i, OSCILLATED, swung, judged)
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
    known = np.isfinite(samples).all(1) & np.r_[False, (steps_s >= 0) & (steps_s <= longest_s)]
    # A gap is forgotten as so much time, but a long one must not cost a long loop.
    ms = np.rint(1000 * np.r_[0, np.clip(steps_s, 0, 5 * _WOBBLE_MEMORY_S).cumsum()])
    blocks = new_blocks(_TRACE_BLOCK, 1)
    blocks["end_ms"] = ms[-1] + 1
    row = _first_lost_row(
        blocks,
        np.ascontiguousarray(samples, np.float32),
        np.where(known, np.r_[0, steps_s], -1).astype(np.float32),
        np.r_[ms, ms[-1] + 1].astype(np.int32),
    )
    return None if row < 0 else Loss(CAUSES[blocks["cause"][0, 0] - 1], float(t_s[row]))


_TRACE_BLOCK = block_dtype(FIELDS, SHARED)


@kernel
def _first_lost_row(blocks: Array, samples: Floats32, lasts_s: Floats32, ms: Array) -> int:
    b, resuming = blocks[0], True
    for row in range(len(samples)):
        while ms[row] - b.reviewed_ms > 2 * REVIEW_MS:
            review_turns(b, b.reviewed_ms + REVIEW_MS, ms[row], True)
        known = lasts_s[row] >= 0
        for a in range(3):
            if resuming or not known:  # nothing says how it came to turn at this rate
                b.excused_dps[a, 0], b.unasked_dps[a, 0] = samples[row, 3 + a], 0
            if known:
                follow(b, a, 0, samples[row, a], samples[row, 3 + a], lasts_s[row])
        resuming = not known
        if ms[row] - b.reviewed_ms >= REVIEW_MS or row == len(samples) - 1:
            review_turns(b, ms[row], ms[row + 1], True)
        if b.cause[0]:
            return row
    return -1
