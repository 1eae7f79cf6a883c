"""From link frames to a smooth setpoint, feedforward and throttle."""

import math

import numpy as np

from harness.controllers.betaflight.block import FEEDFORWARD, SETPOINT, THROTTLE
from harness.controllers.betaflight.filters import CASCADE_CORRECTION
from harness.core.compiled import LANES, Block, F, clip, stage
from harness.core.rates import STICK_US

LOWEST_CHANNEL_US = 750
FASTEST_DPS = 4000  # the widest range of a gyro
# Added to signals that rest at zero: filters would decay into denormals, which are slow.
TINY = 1e-20
_PT3_RADIANS = 2 * math.pi * CASCADE_CORRECTION[2]


@stage
def read_frames(b: Block) -> None:
    """Take in the frames that are pending. Lanes without one keep what they hold."""
    airmode_us, min_check = b.airmode_us, b.min_check
    for i in range(LANES):
        channel, arrived = b.throttle_us[i], b.pending[i] > 0
        latched = max(b.airmode_latched[i], F(arrived & (channel >= airmode_us)))
        reset = F((channel < min_check) & (latched == 0))
        b.airmode_latched[i] = latched
        b.iterm_reset[i] += b.pending[i] * (reset - b.iterm_reset[i])
        within = min(channel, F(2000)) if channel > LOWEST_CHANNEL_US else F(LOWEST_CHANNEL_US)
        b.curve_row[i] = np.int32(within) - np.int32(LOWEST_CHANNEL_US)
    for i in range(LANES):
        if b.pending[i] > 0:
            b.held[THROTTLE, i] = b.throttle_curve[b.curve_row[i]]
    if not b.smoothing_on:
        return
    for i in range(LANES):
        b.link_hz[i] += b.pending[i] * F(0.1) * (F(1) / b.interval_s[0, i] - b.link_hz[i])
    for n in range(3):
        fixed_hz, per_link_hz = b.smoothing_fixed_hz[n], b.smoothing_per_link_hz[n]
        per_hz = F(_PT3_RADIANS) * b.dt
        for i in range(LANES):
            # The margin keeps rounding from costing a whole hertz when the product is whole.
            auto_hz = max(F(15), np.floor(b.link_hz[i] * per_link_hz + F(1e-3)))
            w = per_hz * (fixed_hz if fixed_hz > 0 else auto_hz)
            b.smoothing_gain[n, i] = w / (F(1) + w)


@stage
def feed_forward(b: Block) -> None:
    """Hold each new setpoint, and estimate how fast it is moving."""
    k, jitter, boost = b.speed_gain, b.jitter, b.feedforward_boost
    per_jitter = F(0.5) / max(jitter, F(1))
    w0, w1, w2, w3 = b.averaging[0], b.averaging[1], b.averaging[2], b.averaging[3]
    for a in range(3):
        top, per_us, limit_gain = b.max_rate_dps[a], b.transition_per_us[a], b.rate_limit_gain[a]
        for i in range(LANES):
            stick = clip(b.sticks_us[a, i], F(-STICK_US), F(STICK_US))
            setpoint = clip(b.setpoint_dps[a, i], F(-FASTEST_DPS), F(FASTEST_DPS))
            last_stick, last_setpoint = b.last_stick[a, i], b.held[SETPOINT + a, i]
            last_speed, last_acceleration = b.speed[a, i], b.acceleration[a, i]
            move, last_move = abs(stick - last_stick), b.last_move[a, i]
            interval, two_intervals = b.interval_s[0, i], b.interval_s[0, i] + b.interval_s[1, i]

            # A repeated frame may be a duplicate, so the first one carries the motion on, and
            # the frame after it spreads its change over two intervals.
            hz = F(1) / (interval if last_move > 0 else two_intervals)
            carried = last_speed + (last_acceleration if abs(setpoint) < F(0.95) * top else F(0))
            raw = (setpoint - last_setpoint) * hz if move > 0 else carried
            speed = last_speed + k * (raw - last_speed) if move + last_move > 0 else F(0)
            change = F(0.01) * hz * (speed - last_speed)
            acceleration = last_acceleration + k * (change - last_acceleration)
            acceleration = acceleration if move * last_move > 0 else F(0)

            still = max(F(0), F(1) - (move + last_move) * per_jitter)
            trust = F(1) - still * still if move < jitter else F(1)
            value = speed + acceleration * trust * boost
            value *= min(F(1), abs(stick) * per_us) if per_us > 0 else F(1)
            h1, h2 = b.feedforward_history[0, a, i], b.feedforward_history[1, a, i]
            h3 = b.feedforward_history[2, a, i]
            out = (w0 * value + w1 * h1 + w2 * h2 + w3 * h3) * trust
            room = max(F(0), top - abs(setpoint)) * limit_gain
            out = clip(out, -room, room) if limit_gain * out * setpoint > 0 else out

            if b.pending[i] > 0:
                b.held[SETPOINT + a, i] = setpoint + F(TINY)
                b.held[FEEDFORWARD + a, i] = out + F(TINY)
                b.last_stick[a, i], b.last_move[a, i] = stick, move
                b.speed[a, i], b.acceleration[a, i] = speed, acceleration
                b.feedforward_history[0, a, i] = value
                b.feedforward_history[1, a, i] = h1
                b.feedforward_history[2, a, i] = h2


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
