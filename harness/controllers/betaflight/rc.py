"""Link frames, the estimate of their rate, and the smoothing of what they hold."""

import math

import numpy as np

from harness.controllers.betaflight.block import THROTTLE
from harness.controllers.betaflight.filters import CASCADE_CORRECTION
from harness.core.compiled import LANES, Block, F, blend, stage

LOWEST_CHANNEL_US = 750
LONGEST_INTERVAL_S = 65.5e-3
FASTEST_DPS = 4000  # the widest range of a gyro
# Added to signals that rest at zero: filters would decay into denormals, which are slow.
TINY = 1e-20
_PT3_RADIANS = 2 * math.pi * CASCADE_CORRECTION[2]


@stage
def read_frames(b: Block) -> None:
    """Take in the frames that are pending. Lanes without one keep what they hold."""
    raised_us, airmode, min_check = b.raised_us, b.airmode, b.min_check
    for i in range(LANES):
        channel, arrived = b.throttle_us[i], b.pending[i] > 0
        raised = max(b.throttle_raised[i], F(arrived & (channel >= raised_us)))
        reset = F((channel < min_check) & (raised * airmode == 0))
        b.throttle_raised[i] = raised
        b.iterm_reset[i] += b.pending[i] * (reset - b.iterm_reset[i])
        within = min(channel, F(2000)) if channel > LOWEST_CHANNEL_US else F(LOWEST_CHANNEL_US)
        b.curve_row[i] = np.int32(within) - np.int32(LOWEST_CHANNEL_US)
    for i in range(LANES):
        curved = b.throttle_curve[np.uint32(b.curve_row[i])]
        b.held[THROTTLE, i] = blend(b.pending[i], curved, b.held[THROTTLE, i])
    if b.since_2025:
        _follow_link_since_2025(b)
    else:
        for i in range(LANES):
            b.link_hz[i] += b.pending[i] * F(0.1) * (F(1) / b.interval_s[0, i] - b.link_hz[i])
            b.tuned_hz[i] = b.link_hz[i]
    # Up to 4.5 the estimate never quite settles, and rounding could cost a whole cutoff a hertz.
    margin_hz = F(0) if b.since_2025 else F(1e-3)
    for n in range(3 if b.smoothing_on else 0):
        fixed_hz, per_link_hz = b.smoothing_fixed_hz[n], b.smoothing_per_link_hz[n]
        per_hz = F(_PT3_RADIANS) * b.dt
        for i in range(LANES):
            auto_hz = max(F(15), np.floor(b.tuned_hz[i] * per_link_hz + margin_hz))
            w = per_hz * (fixed_hz if fixed_hz > 0 else auto_hz)
            b.smoothing_gain[n, i] = w / (F(1) + w)


@stage
def _follow_link_since_2025(b: Block) -> None:
    """Intervals that are 20 % off are ignored, unless three in a row are off the same way.

    The filters are tuned to the estimate after every third interval in a row that agrees with it.
    """
    shortest, smoothing_s = b.shortest_interval_s, b.speed_smoothing_s
    for i in range(LANES):
        interval, estimate, outliers = b.interval_s[0, i], b.link_hz[i], b.outliers[i]
        hz = F(1e6) / np.rint(interval * F(1e6))
        valid = (interval > shortest) & (interval < F(LONGEST_INTERVAL_S))
        agrees = valid & (abs(hz - estimate) <= F(0.2) * estimate)
        side = F(1) if hz > estimate else F(-1)
        outliers = outliers + side if valid & (not agrees) & (outliers * side >= 0) else F(0)
        agreeing = b.agreeing[i] + F(1) if agrees else F(0)
        estimate = estimate + F(0.1) * (hz - estimate) if agrees else estimate
        new = b.pending[i]
        b.link_hz[i] = blend(new, hz if abs(outliers) == 3 else estimate, b.link_hz[i])
        b.outliers[i] = blend(new, F(0) if abs(outliers) == 3 else outliers, b.outliers[i])
        b.tuned_hz[i] = blend(new * F(agreeing == 3), estimate, b.tuned_hz[i])
        b.agreeing[i] = blend(new, F(0) if agreeing == 3 else agreeing, b.agreeing[i])
        b.speed_gain[i] = F(1) / (F(1) + smoothing_s * b.tuned_hz[i])


@stage
def smooth(b: Block) -> None:
    for row in range(7):
        for i in range(LANES):
            k, first, second = (
                b.smoothing_gain[row // 3, i],
                b.smoothing[0, row, i],
                b.smoothing[1, row, i],
            )
            first += k * (b.held[row, i] - first)
            second += k * (first - second)
            b.smoothing[0, row, i], b.smoothing[1, row, i] = first, second
            b.smoothed[row, i] += k * (second - b.smoothed[row, i])
