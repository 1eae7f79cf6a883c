"""Metrics that accumulate in flight, in memory that does not grow.

Rates are scored on the 1 kHz grid, and motor commands at every tick of the controller.
"""

from collections import namedtuple
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harness.core.arrays import Array, Floats
from harness.core.compiled import LANES, Block, F, Layout, clip, per_lane, put, scalar, stage, take
from harness.core.flights import FINAL_MS, Flights, unsaturated
from harness.core.loss import CAUSES, NOT_FINITE, REVIEW_MS, THROTTLE, follow, lose, review_turns
from harness.sim.body import DPS_PER_RAD_S
from harness.sim.clock import whole_ms
from harness.tasks.rate.loop.lift_guard import review_lift
from harness.tasks.rate.loop.steps import score_steps, set_up_steps
from harness.tasks.rate.loop.throttle_guard import (
    allow_throttle_curve,
    avoidable_gap,
    review_throttle,
    set_up_throttle_guard,
    sum_commands,
)
from harness.tasks.rate.metrics import COMMAND_MEANS, METRICS, OSCILLATION_DPS, RATE_MEANS
from harness.tasks.rate.sticks.plan import StickPlan

_SLOW_HZ = 4  # error below this is tracking; above it, oscillation
_WINDOW_MS, _WINDOWS = 100, 8

# The rows of `sums`, by name. A mean's row sums its term, which for `_pct` is a fraction.
_MEANS = [metric.name for metric in RATE_MEANS + COMMAND_MEANS]
_OTHERS = ["samples", "commands", "square", "lag", "slope", "activity", "final", "final_samples"]
_SUMS = len(_MEANS + _OTHERS)
_ROW: Any = namedtuple("_ROW", _MEANS + _OTHERS)(*range(_SUMS))

# The histogram of errors has 16 bins an octave from 2⁻⁶ to 2¹², read off a float's leading bits.
_BIN_SHIFT = 19
_FIRST_BIN = int(np.float32(2.0**-6).view(np.int32)) >> _BIN_SHIFT
_BINS = 18 * 16

LAYOUT: Layout = {
    "settle_ms": per_lane(dtype=np.int32),
    "scored": per_lane(),
    "largest_error": per_lane(),
    "sums": per_lane(_SUMS),  # of the current window; float32 would lose digits over a whole flight
    "totals": per_lane(_SUMS, dtype=np.float64),
    "previous_command": per_lane(4),
    "slow_error": per_lane(3),
    "slow_setpoint": per_lane(3),
    "fast_error": per_lane(3),
    "recent_oscillation": per_lane(_WINDOWS),
    "oscillation": per_lane(),
    "faulty_ticks": per_lane(dtype=np.int32),
    "bin": per_lane(dtype=np.int32),
    "histogram": per_lane(_BINS + 1, dtype=np.int32),  # the last bin takes what is not scored
    # Shared by a block's episodes
    "window": np.int64,
    "unsaturated": (np.float32, 2),
}


def set_up_score(blocks: Array, plan: StickPlan) -> None:
    settle_s = plan.episodes.value("settle_s")
    put(blocks, "settle_ms", whole_ms(settle_s))
    put(blocks, "end_ms", whole_ms(plan.duration_s))
    blocks["unsaturated"] = unsaturated(F(0), F(1))
    blocks["top_command"] = 1
    set_up_throttle_guard(blocks, plan.first_throttle)
    set_up_steps(blocks, plan)


def score_as_firmware(blocks: Array, lowest: ArrayLike, highest: ArrayLike) -> None:
    """Its settings shape the throttle, and end its commands: two numbers, or two for each block."""
    allow_throttle_curve(blocks)
    blocks["top_command"] = highest
    blocks["unsaturated"][:, 0], blocks["unsaturated"][:, 1] = unsaturated(F(lowest), F(highest))


@stage
def check_commands(b: Block) -> None:
    """Note commands that no ESC could follow, and replace them with ones that it can."""
    ms, unusual = b.ms, False
    for m in range(4):
        for i in range(LANES):
            unusual |= not (b.command[m, i] >= F(0)) & (b.command[m, i] <= F(1))
    for i in range(LANES if unusual else 0):
        faulty, flying = False, ms < b.end_ms[i]
        for m in range(4):
            u = b.command[m, i]
            finite = abs(u) < F(np.inf)
            lose(b, i, NOT_FINITE, (not finite) & flying)
            faulty |= not abs(u - F(0.5)) <= F(0.500001)
            b.command[m, i] = clip(u, F(0), F(1)) if finite else F(0)
        b.faulty_ticks[i] += np.int32(faulty & flying)


@scalar
def _close_window(b: Block) -> None:
    slot = b.window % _WINDOWS
    b.window += 1
    for i in range(LANES):
        largest = max(b.fast_error[0, i], b.fast_error[1, i], b.fast_error[2, i])
        b.recent_oscillation[slot, i] = largest / max(b.sums[_ROW.samples, i], F(1))
        b.fast_error[0, i] = b.fast_error[1, i] = b.fast_error[2, i] = 0
        least = b.recent_oscillation[0, i]
        for window in range(1, _WINDOWS):
            least = min(least, b.recent_oscillation[window, i])
        b.oscillation[i] = max(b.oscillation[i], least)
    for row in range(_SUMS):
        for i in range(LANES):
            b.totals[row, i] += b.sums[row, i]
            b.sums[row, i] = 0


@stage
def score(b: Block) -> None:
    ms = b.ms
    if ms >= (b.window + 1) * _WINDOW_MS:
        _close_window(b)
    for i in range(LANES):
        b.scored[i] = F((ms >= b.settle_ms[i]) & (ms < b.end_ms[i]))
        b.largest_error[i] = 0

    dt = max(b.dt, F(0.001))
    gain = F(2 * np.pi * _SLOW_HZ) * dt
    for a in range(3):
        for i in range(LANES):
            rate_dps = b.rate[a, i] * DPS_PER_RAD_S
            error = b.sent_dps[a, i] - rate_dps
            follow(b, a, i, b.sent_dps[a, i], rate_dps, dt)
            # Infinity stands for NaN too, which `max` would drop.
            size = abs(error) if abs(error) < F(np.inf) else F(np.inf)
            b.largest_error[i] = max(b.largest_error[i], size)
            # A pure delay gives error = delay × slope; both are smoothed alike, and regressed.
            slope = b.sent_dps[a, i] - b.slow_setpoint[a, i]
            b.slow_setpoint[a, i] += gain * slope
            b.slow_error[a, i] += gain * (error - b.slow_error[a, i])
            on = b.scored[i] > F(0)
            b.sums[_ROW.mae_roll_dps + a, i] += size if on else F(0)
            b.sums[_ROW.square, i] += error * error if on else F(0)
            b.sums[_ROW.lag, i] += b.slow_error[a, i] * slope if on else F(0)
            b.sums[_ROW.slope, i] += slope * slope if on else F(0)
            b.fast_error[a, i] += abs(error - b.slow_error[a, i]) if on else F(0)

    next_ms: Any = np.int32(max(ms + 1, np.int32(1000 * (b.t + 1 / b.tick_hz))))
    final_from: Any = np.int32(ms + FINAL_MS)
    ending = False
    for i in range(LANES):
        b.sums[_ROW.samples, i] += b.scored[i]
        largest = b.largest_error[i]
        final = (b.scored[i] > F(0)) & (final_from >= b.end_ms[i])
        b.sums[_ROW.final, i] += largest if final else F(0)
        b.sums[_ROW.final_samples, i] += F(final)
        flying = ms < b.end_ms[i]
        lose(b, i, NOT_FINITE, flying & (largest == F(np.inf)))
        ending |= flying & (next_ms >= b.end_ms[i])
        bits = F(largest).view(np.int32)
        place = np.int32((bits >> _BIN_SHIFT) - _FIRST_BIN)
        found = min(max(place, np.int32(0)), np.int32(_BINS - 1))
        b.bin[i] = found if b.scored[i] > F(0) else np.int32(_BINS)

    for i in range(LANES):
        b.histogram[np.uint32(b.bin[i]), i] += 1
    if b.step_count:
        score_steps(b)
    due = ms - b.reviewed_ms >= REVIEW_MS
    if due or ending:
        review_turns(b, ms, next_ms, due)
        review_throttle(b, ms, next_ms, due)
        review_lift(b, ms, next_ms, due)


@stage
def score_commands(b: Block) -> None:
    has_previous = F(b.tick > 0)
    for m in range(4):
        for i in range(LANES):
            u = b.command[m, i]
            b.sums[_ROW.activity, i] += (
                abs(u - b.previous_command[m, i]) * b.scored[i] * has_previous
            )
            b.sums[_ROW.power_pct, i] += F(0.25) * u * u * b.scored[i]
            b.previous_command[m, i] = u

    idle, top = b.unsaturated[0], b.unsaturated[1]
    for i in range(LANES):
        u0, u1, u2, u3 = b.command[0, i], b.command[1, i], b.command[2, i], b.command[3, i]
        lowest, highest = min(u0, u1, u2, u3), max(u0, u1, u2, u3)
        b.sums[_ROW.saturation_pct, i] += F((lowest <= idle) | (highest >= top)) * b.scored[i]
        short = b.throttle[i] - F(0.25) * (u0 + u1 + u2 + u3)
        b.sums[_ROW.throttle_error_pct, i] += (
            avoidable_gap(short, lowest, highest, idle, top) * b.scored[i]
        )
        b.sums[_ROW.commands, i] += b.scored[i]
    sum_commands(b)


def read_scores(blocks: Array, episodes: int) -> Flights:
    def field(name: str) -> Floats:
        return take(blocks, name, episodes).astype(np.float64)

    sums = (field("totals") + field("sums")).T
    loop_hz = blocks["tick_hz"][0] / blocks["divider"][0]
    with np.errstate(all="ignore"):  # a flight that ended early or blew up gives NaN
        mean, per_command = sums / sums[_ROW.samples], sums / sums[_ROW.commands]
        metrics = {
            metric.name: means[getattr(_ROW, metric.name)] * (100 if "_pct" in metric.name else 1)
            for group, means in ((RATE_MEANS, mean), (COMMAND_MEANS, per_command))
            for metric in group
        }
        metrics |= {
            "mae_dps": mean[_ROW.mae_roll_dps : _ROW.mae_yaw_dps + 1].mean(0),
            "motor_activity": per_command[_ROW.activity] / 4 * loop_hz,
            "rms_dps": np.sqrt(mean[_ROW.square] / 3),
            "p99_dps": _percentile(take(blocks, "histogram", episodes)[:, :_BINS], 0.99),
            "delay_ms": 1000 * np.abs(sums[_ROW.lag] / sums[_ROW.slope]) / (2 * np.pi * _SLOW_HZ),
            "oscillation_dps": field("oscillation"),
            "final_error_dps": sums[_ROW.final] / sums[_ROW.final_samples],
            "out_of_range_pct": 100
            * field("faulty_ticks")
            / np.ceil(field("end_ms") * loop_hz / 1000),
        }
    too_short = field("end_ms") - field("settle_ms") < (_WINDOWS + 1) * _WINDOW_MS
    metrics["oscillation_dps"][too_short] = np.nan
    in_order = {metric.name: metrics[metric.name] for metric in METRICS if metric.name in metrics}
    flights = Flights(in_order, np.zeros(episodes, bool))
    # An oscillation that saturates the motors trips the throttle's guard before its own.
    shaken = (field("cause") == THROTTLE) & (metrics["oscillation_dps"] > OSCILLATION_DPS)
    flights.lose(shaken, "it oscillated and did not follow the throttle")
    for number, cause in enumerate(CAUSES, 1):
        flights.lose(field("cause") == number, cause)
    return flights


def _percentile(histogram: Array, share: float) -> Floats:
    bits = (np.arange(_BINS + 1, dtype=np.int32) + _FIRST_BIN) << _BIN_SHIFT
    edges = bits.view(np.float32).astype(np.float64)
    edges[0] = 0
    below = histogram.cumsum(1)
    rank = share * below[:, -1]
    found, rows = (below >= rank[:, None]).argmax(1), np.arange(len(histogram))
    beyond = (below[rows, found] - rank) / histogram[rows, found]
    return np.asarray(edges[found + 1] - beyond * np.diff(edges)[found])
