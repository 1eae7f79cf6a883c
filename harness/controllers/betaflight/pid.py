"""The PID controller, and the parts of it that follow the throttle."""

import numpy as np

from harness.controllers.betaflight.block import (
    FEEDFORWARD,
    RELAX_OFF,
    RELAX_SETPOINT,
    SETPOINT,
    THROTTLE,
)
from harness.controllers.betaflight.rc import TINY
from harness.core.compiled import LANES, Block, F, blend, clip, scalar, stage


@scalar
def limited_throttle(command: float, scale: float, limit: float) -> float:
    # A true division, as in the firmware: the last bit decides which percent 1405 rounds to.
    return clip((command - F(1000)) / F(1000) * scale, F(0), limit)


@stage
def follow_throttle(b: Block) -> None:
    """Anti-gravity, TPA and the throttle that the dynamic cutoffs use."""
    k, per_s, wait = b.anti_gravity_gain, F(1) / b.dt, b.cutoff_ticks
    high_from, high_slope = b.tpa_breakpoint, b.tpa_slope
    low_until, low_slope, low_always = b.tpa_low_breakpoint, b.tpa_low_slope, b.tpa_low_always
    throttle_scale, throttle_limit = b.throttle_scale, b.throttle_limit
    moved = False
    for i in range(LANES):
        t = limited_throttle(b.smoothed[THROTTLE, i], throttle_scale, throttle_limit)
        rise, room = t - b.last_throttle[i], F(1) - t
        b.last_throttle[i] = t
        throttle_speed = abs(rise) * per_s * room * room * (F(0.5) * room if rise > 0 else F(1))
        b.anti_gravity[0, i] += k * (throttle_speed + F(TINY) - b.anti_gravity[0, i])
        b.anti_gravity[1, i] += k * (b.anti_gravity[0, i] - b.anti_gravity[1, i])

        low_tpa = b.low_tpa[i]
        low_tpa = max(low_tpa, low_always) if t < low_until else F(0)
        b.low_tpa[i] = low_tpa
        high = high_slope * max(F(0), t - high_from)
        b.tpa[i] = F(1) - (low_slope * (low_until - t) if low_tpa > 0 else high)

        percent, current = np.rint(F(100) * t), b.cutoff_throttle[i]
        ticks = b.ticks_since_cutoff[i] + F(1)
        due = (percent != current) & (ticks >= wait)
        b.cutoff_throttle[i] = blend(F(due), percent, current)
        b.ticks_since_cutoff[i] = F(0) if due else ticks
        moved |= due
    if moved:
        b.gyro_lpf1.is_current = b.dterm_lpf1.is_current = 0


@stage
def proportional_and_integral(b: Block) -> None:
    k, rising_only, windup_slope, tpa_on_p = (
        b.relax_gain,
        b.relax_rising_only,
        b.windup_slope,
        b.tpa_on_p,
    )
    for a in range(3):
        relax, kp, ki, limit = b.relax[a], b.kp[a], b.ki[a], b.iterm_limit[a]
        p_gain, p_boost, i_boost = b.p_lowpass_gain[a], b.p_boost[a], b.i_boost[a]
        for i in range(LANES):
            setpoint, gyro = b.smoothed[SETPOINT + a, i], b.filtered[a, i]
            error, throttle_speed, integral = setpoint - gyro, b.anti_gravity[1, i], b.i[a, i]

            p = kp * error * (F(1) + tpa_on_p * (b.tpa[i] - F(1)))
            p = b.p_lowpass[a, i] + p_gain * (p - b.p_lowpass[a, i])
            b.p_lowpass[a, i] = p
            p *= F(1) + p_boost * throttle_speed / max(F(1), abs(setpoint) * F(1 / 50))
            b.p[a, i] = p

            slow = b.relax_lowpass[a, i] + k * (setpoint - b.relax_lowpass[a, i])
            b.relax_lowpass[a, i] = slow
            fast = abs(setpoint - slow)
            by_setpoint = error * max(F(0), F(1) - fast * F(1 / 40))
            by_gyro = slow - gyro - clip(slow - gyro, -fast, fast)
            relaxed = by_setpoint if relax == RELAX_SETPOINT else by_gyro
            unwinding = rising_only * integral * error < 0
            relaxed = error if (relax == RELAX_OFF) | unwinding else relaxed
            windup = clip((F(1) - b.mix_range[i]) * windup_slope, F(0), F(1))
            windup = windup if windup_slope > 0 else F(1)
            integral = clip(
                integral + (ki + i_boost * throttle_speed) * windup * relaxed, -limit, limit
            )
            b.pidsum[a, i] = p + integral
            b.i[a, i] = integral * (F(1) - b.iterm_reset[i])


@stage
def derivative_and_feedforward(b: Block) -> None:
    gyro_gain, setpoint_gain = b.d_gyro_gain, b.d_setpoint_gain
    k_range, k_boost, per_s = b.d_range_gain, b.d_boost_gain, F(1) / b.dt
    for a in range(3):
        kd, kf, least = b.kd[a], b.kf[a], b.d_min_share[a]
        for i in range(LANES):
            slope = (b.last_dterm[a, i] - b.dterm[a, i]) * per_s + F(TINY)
            b.last_dterm[a, i] = b.dterm[a, i]
            speed = b.smoothed[FEEDFORWARD + a, i]

            # D rises from its minimum with sharp motion of the gyro or the sticks.
            first = b.d_boost[0, a, i] + k_range * (slope - b.d_boost[0, a, i])
            sharp = b.d_boost[1, a, i] + k_range * (first - b.d_boost[1, a, i])
            boost = max(gyro_gain * abs(sharp), setpoint_gain * abs(speed))
            wanted = least + (F(1) - least) * boost
            rising = b.d_boost[2, a, i] + k_boost * (wanted - b.d_boost[2, a, i])
            share = b.d_boost[3, a, i] + k_boost * (rising - b.d_boost[3, a, i])
            b.d_boost[0, a, i], b.d_boost[1, a, i] = first, sharp
            b.d_boost[2, a, i], b.d_boost[3, a, i] = rising, share

            d, f = kd * slope * min(F(1), share) * b.tpa[i], kf * speed
            b.d[a, i], b.f[a, i] = d, f
            b.pidsum[a, i] += d + f
