"""From the PID sums and the throttle to motor commands."""

from harness.controllers.betaflight.block import (
    MIXER_DYNAMIC,
    MIXER_EZLANDING,
    MIXER_LEGACY,
    THROTTLE,
)
from harness.controllers.betaflight.pid import limited_throttle
from harness.controllers.betaflight.rc import TINY
from harness.core.compiled import LANES, Block, F, clip, stage


@stage
def mix(b: Block) -> None:
    """Sums to motors: scaled down to fit the range, then shifted by the throttle to lie in it."""
    _demands(b)
    if b.mixer_type == MIXER_EZLANDING:
        _fit_for_landing(b)
    else:
        if b.mixer_type != MIXER_LEGACY:
            _lean_with_throttle(b)
        _fit(b)
    if b.idle_target_hz > 0:
        _dynamic_idle(b)
    linear, c0, c1, high = b.thrust_linear, b.thrust_curve[0], b.thrust_curve[1], b.motor_high
    for i in range(LANES):
        scale, collective, low = b.mix_scale[i], b.collective[i], b.idle[i]
        for m in range(4):
            out = b.motors[m, i] * scale + collective
            out *= F(1) + linear * (F(1) - out) * (c0 - c1 * out)
            b.motors[m, i] = clip(low + (high - low) * out, low, high)


@stage
def _demands(b: Block) -> None:
    """What the sums ask of each motor, into `motors`, and the throttle, into `collective`."""
    limit, yaw_limit, yaw_sign = b.pidsum_limit[0], b.pidsum_limit[2], b.yaw_sign
    boost, k, least = b.throttle_boost, b.boost_gain, b.least_throttle
    throttle_scale, throttle_limit = b.throttle_scale, b.throttle_limit
    for i in range(LANES):
        roll = clip(b.pidsum[0, i], -limit, limit) * F(0.001)
        pitch = clip(b.pidsum[1, i], -limit, limit) * F(0.001)
        yaw = clip(b.pidsum[2, i], -yaw_limit, yaw_limit) * F(0.001) * yaw_sign
        m1, m2 = -roll + pitch + yaw, -roll - pitch - yaw
        m3, m4 = roll + pitch - yaw, roll - pitch + yaw
        b.motors[0, i], b.motors[1, i], b.motors[2, i], b.motors[3, i] = m1, m2, m3, m4
        lowest, highest = min(min(m1, m2), min(m3, m4)), max(max(m1, m2), max(m3, m4))
        b.lowest[i], b.highest[i], b.mix_range[i] = lowest, highest, highest - lowest

        t = limited_throttle(b.smoothed[THROTTLE, i], throttle_scale, throttle_limit)
        b.boost_lowpass[i] += k * (t + F(TINY) - b.boost_lowpass[i])
        t = clip(t + boost * (t - b.boost_lowpass[i]), F(0), F(1))
        b.mixer_throttle[i] = t
        b.collective[i] = max(t, least)
    less, divisor = b.thrust_compensation[0], b.thrust_compensation[1]
    for i in range(LANES if b.thrust_linear else 0):
        room = F(1) - b.collective[i]
        b.collective[i] = b.collective[i] * (F(1) - less * room) / (F(1) + divisor * room * room)


@stage
def _fit(b: Block) -> None:
    least = b.least_authority
    for i in range(LANES):
        t = b.collective[i]
        scale = min(F(1), least + t) / max(F(1), b.mix_range[i])
        low, high = -b.lowest[i] * scale, F(1) - b.highest[i] * scale
        b.mix_scale[i], b.collective[i] = scale, low if t < low else min(t, high)


@stage
def _lean_with_throttle(b: Block) -> None:
    """LINEAR and DYNAMIC: motors mostly rise at low throttle, and mostly fall at high throttle."""
    least, dynamic = b.least_authority, b.mixer_type == MIXER_DYNAMIC
    for i in range(LANES):
        b.lowest[i], b.highest[i] = F(1e9), F(0)
    for m in range(4):
        for i in range(LANES):
            t, demand = b.collective[i], b.motors[m, i]
            shift = abs(demand) if dynamic else F(0.5) * min(F(1), least + t) * b.mix_range[i]
            demand += (F(1) - F(2) * t) * shift
            b.motors[m, i] = demand
            b.lowest[i], b.highest[i] = min(b.lowest[i], demand), max(b.highest[i], demand)


@stage
def _fit_for_landing(b: Block) -> None:
    """EZLANDING: with the sticks near centre, corrections shrink and raise the throttle little."""
    least, x, y, z = b.landing_limit, b.landing_per_us[0], b.landing_per_us[1], b.landing_per_us[2]
    for i in range(LANES):
        roll, pitch, yaw = b.last_stick[0, i], b.last_stick[1, i], b.last_stick[2, i]
        sticks = min(F(1), max(max(abs(roll) * x, abs(pitch) * y), abs(yaw) * z))
        t, scale = b.collective[i], F(1) / max(F(1), b.mix_range[i])
        most = min(max(max(least, sticks), t), F(1) - b.highest[i] * scale)
        needed = F(1e-6) - b.lowest[i] * scale
        b.mix_scale[i] = scale * min(F(1), most / needed)
        b.collective[i] = clip(t, min(most, needed), most)
        b.mix_range[i] = max(b.mix_range[i] * scale, needed / max(most, F(1e-9)))


@stage
def _dynamic_idle(b: Block) -> None:
    """A PID loop raises the lowest command until the slowest rotor holds its target speed."""
    target, high, k = b.idle_target_hz, b.motor_high, b.idle_lowpass_gain
    kp, ki, kd = b.idle_gains[0], b.idle_gains[1], b.idle_gains[2]
    before_takeoff, in_flight = b.idle_limits[0], b.idle_limits[1]
    for i in range(LANES):
        hz = min(min(b.rotor_hz[0, i], b.rotor_hz[1, i]), min(b.rotor_hz[2, i], b.rotor_hz[3, i]))
        most = in_flight if b.throttle_raised[i] > 0 else before_takeoff
        fall = k * (b.slowest_hz[i] - hz)
        b.slowest_hz[i] -= fall
        b.idle_integral[i] = clip(b.idle_integral[i] + ki * max(F(-0.1), target - hz), F(0), most)
        b.idle[i] = high * clip(kp * (target - hz) + b.idle_integral[i] + kd * fall, F(0), most)
