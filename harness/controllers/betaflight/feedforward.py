"""Feedforward: how fast the setpoint is moving, estimated once for each link frame.

The estimate differs in 4.2, up to 4.5 and from 2025.12. Each writes `estimate` and `attenuation`,
and `feed_forward` does what they have in common. They are inlined, since with the axis as an
argument their loops are not vectorised.
"""

from harness.controllers.betaflight.block import FEEDFORWARD, SETPOINT
from harness.controllers.betaflight.rc import FASTEST_DPS, TINY
from harness.core.compiled import LANES, Block, F, blend, clip, scalar, stage
from harness.core.rates import STICK_US


@scalar
def _within_rate_limit(value: float, setpoint: float, top: float, gain: float) -> float:
    """Feedforward fades as it pushes the setpoint toward its top rate, unless `gain` is 0."""
    room = max(F(0), top - abs(setpoint)) * gain
    return clip(value, -room, room) if gain * value * setpoint > 0 else value


@scalar
def _keep_motion(b: Block, a: int, i: int, move: float, speed: float, acceleration: float) -> None:
    new = b.pending[i]
    b.last_move[a, i] = blend(new, move, b.last_move[a, i])
    b.speed[a, i] = blend(new, speed, b.speed[a, i])
    b.acceleration[a, i] = blend(new, acceleration, b.acceleration[a, i])


@scalar
def _estimate_in_4_2(b: Block, a: int) -> None:
    """The boost does not grow with the link's rate, and is smoothed only once."""
    k, boost = b.speed_gain[0], b.feedforward_boost
    for i in range(LANES):
        measured = (b.new_setpoint[i] - b.held[SETPOINT + a, i]) / b.interval_s[0, i]
        change = k * (measured + F(TINY) - b.speed[a, i])
        b.estimate[i], b.attenuation[i] = b.speed[a, i] + (F(1) + boost) * change, F(1)
        b.speed[a, i] += b.pending[i] * change


@scalar
def _estimate_until_4_5(b: Block, a: int) -> None:
    k, jitter, boost, top = b.speed_gain[0], b.jitter, b.feedforward_boost, b.max_rate_dps[a]
    per_jitter = F(0.5) / max(jitter, F(1))
    for i in range(LANES):
        setpoint, move, last_move = b.new_setpoint[i], b.move[i], b.last_move[a, i]
        last_speed, last_acceleration = b.speed[a, i], b.acceleration[a, i]
        interval, two_intervals = b.interval_s[0, i], b.interval_s[0, i] + b.interval_s[1, i]

        # A repeated frame may be a duplicate, so the first one carries the motion on, and
        # the frame after it spreads its change over two intervals.
        hz = F(1) / (interval if last_move > 0 else two_intervals)
        carried = last_speed + (last_acceleration if abs(setpoint) < F(0.95) * top else F(0))
        raw = (setpoint - b.held[SETPOINT + a, i]) * hz if move > 0 else carried
        speed = last_speed + k * (raw - last_speed) if move + last_move > 0 else F(0)
        change = F(0.01) * hz * (speed - last_speed)
        acceleration = last_acceleration + k * (change - last_acceleration)
        acceleration = acceleration if move * last_move > 0 else F(0)

        still = max(F(0), F(1) - (move + last_move) * per_jitter)
        attenuation = F(1) - still * still if move < jitter else F(1)
        b.estimate[i], b.attenuation[i] = speed + acceleration * attenuation * boost, attenuation
        _keep_motion(b, a, i, move, speed, acceleration)


@scalar
def _estimate_since_2025(b: Block, a: int) -> None:
    top, limit_gain, fills_in = b.max_rate_dps[a], b.rate_limit_gain[a], b.fills_in_repeats > 0
    per_jitter, hold_s = F(1) / (F(1) + b.jitter), b.yaw_hold_s
    # Yaw has the hold in place of the boost.
    boost, hold = (F(0), b.yaw_hold_gain) if a == 2 else (b.feedforward_boost, F(0))
    for i in range(LANES):
        setpoint, move, last_move = b.new_setpoint[i], b.move[i], b.last_move[a, i]
        last_speed, last_acceleration = b.speed[a, i], b.acceleration[a, i]
        interval, k = b.interval_s[0, i], b.speed_gain[i]

        # The first of a run of repeated frames is taken for a duplicate, and the rest for rest.
        repeat, after_repeat = fills_in & (move == 0), fills_in & (b.repeated[a, i] > 0)
        duplicate = repeat & (not after_repeat) & (abs(setpoint) < F(0.9) * top)
        hz = F(1) / (interval + b.interval_s[1, i] if after_repeat & (not repeat) else interval)
        measured = (setpoint - b.held[SETPOINT + a, i]) * hz
        raw = last_speed + last_acceleration if duplicate else measured
        speed = last_speed + k * (raw + F(TINY) - last_speed)
        change = speed if repeat & after_repeat else speed - last_speed
        acceleration = last_acceleration + k * (change + F(TINY) - last_acceleration)

        move = last_move if duplicate else move
        attenuation = min(F(1), (F(0.5) * (move + last_move) + F(1)) * per_jitter)
        value = attenuation * (speed + acceleration * hz * boost)
        slow = b.slow_setpoint[a, i]
        slow += interval / (interval + hold_s) * (setpoint + F(TINY) - slow)
        value = _within_rate_limit(value, setpoint, top, limit_gain) + hold * (setpoint - slow)
        b.estimate[i], b.attenuation[i] = value, F(1)
        _keep_motion(b, a, i, move, speed, acceleration)
        b.repeated[a, i] = blend(b.pending[i], F(repeat), b.repeated[a, i])
        b.slow_setpoint[a, i] = blend(b.pending[i], slow, b.slow_setpoint[a, i])


@stage
def feed_forward(b: Block) -> None:
    """Hold each new setpoint, and its feedforward after the transition and the averaging."""
    w0, w1, w2, w3 = b.averaging[0], b.averaging[1], b.averaging[2], b.averaging[3]
    for a in range(3):
        for i in range(LANES):
            stick = clip(b.sticks_us[a, i], F(-STICK_US), F(STICK_US))
            b.new_setpoint[i] = clip(b.setpoint_dps[a, i], F(-FASTEST_DPS), F(FASTEST_DPS))
            b.new_stick[i], b.move[i] = stick, abs(stick - b.last_stick[a, i])
        if b.since_2025:
            _estimate_since_2025(b, a)
        elif b.is_4_2:
            _estimate_in_4_2(b, a)
        else:
            _estimate_until_4_5(b, a)

        top, per_us = b.max_rate_dps[a], b.transition_per_us[a]
        limit_gain = F(0) if b.since_2025 else b.rate_limit_gain[a]  # which has applied it
        for i in range(LANES):
            stick, setpoint = b.new_stick[i], b.new_setpoint[i]
            value = b.estimate[i] * (min(F(1), abs(stick) * per_us) if per_us > 0 else F(1))
            h1, h2 = b.feedforward_history[0, a, i], b.feedforward_history[1, a, i]
            h3 = b.feedforward_history[2, a, i]
            out = (w0 * value + w1 * h1 + w2 * h2 + w3 * h3) * b.attenuation[i]
            out = _within_rate_limit(out, setpoint, top, limit_gain)
            new, held = b.pending[i], b.held
            held[SETPOINT + a, i] = blend(new, setpoint + F(TINY), held[SETPOINT + a, i])
            held[FEEDFORWARD + a, i] = blend(new, out + F(TINY), held[FEEDFORWARD + a, i])
            b.last_stick[a, i] = blend(new, stick, b.last_stick[a, i])
            b.feedforward_history[0, a, i] = blend(new, value, h1)
            b.feedforward_history[1, a, i] = blend(new, h1, h2)
            b.feedforward_history[2, a, i] = blend(new, h2, h3)
