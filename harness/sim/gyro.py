"""The gyro: the true rate with white noise, and then each of the gyro's faults in turn."""

import numpy as np

from harness.core.arrays import Array
from harness.core.compiled import LANES, Block, F, Layout, clip, per_lane, put, scalar, stage
from harness.scenario.draw import Episodes
from harness.scenario.draw import uniform as episode_draw
from harness.sim.aircraft import hover_speed
from harness.sim.body import DPS_PER_RAD_S
from harness.sim.clock import Stream
from harness.sim.faults import active
from harness.sim.random import draw_normals, salt, uniform
from harness.sim.rotor_effects import shake_frame

_GYRO, _DROPOUT = int(Stream.GYRO), int(Stream.GYRO_DROPOUT)
_DAMPING = 2**0.5  # of a second-order Butterworth filter

LAYOUT: Layout = {
    "gyro_dps": per_lane(3),
    "gyro_noise": per_lane(3),
    "vibration": per_lane(3),  # deg/s of each rotor's sine, per rad/s of its speed
    "rotor_turn": per_lane(4),  # from −½ to ½ of a revolution
    "lowpass_state": per_lane(2, 3),  # the outputs of the filter's two integrators
    "last_gyro_dps": per_lane(3),
}


def set_up_gyro(blocks: Array, episodes: Episodes) -> None:
    put(blocks, "gyro_noise", episodes.vector("noise.gyro_dps"))
    rms_dps = episodes.vector("faults.vibration.gyro_dps")
    if not rms_dps.any():
        return
    harmonic = episodes.value("faults.vibration.harmonic_pct") / 100
    # Four sines of amplitude a have an RMS of a·√2.
    per_speed = np.sqrt(2 * (1 + harmonic**2)) * hover_speed(episodes)
    put(blocks, "vibration", rms_dps / per_speed[:, None])
    turns = [episode_draw(episodes.key, f"rotor turn {m}") - 0.5 for m in range(4)]
    put(blocks, "rotor_turn", np.stack(turns, 1))


@scalar
def _sine(turn: float) -> float:
    """sin(2π·turn) within 2e-4, as a polynomial, since a library call would not vectorise."""
    turn -= np.rint(turn)
    x = F(2 * np.pi) * max(min(turn, F(0.5) - turn), F(-0.5) - turn)
    sine: float = x * (F(1) + x * x * (F(-0.16605) + x * x * F(0.00761)))
    return sine


@stage
def sample_gyro(b: Block) -> None:
    ms = b.ms
    microsecond = int(b.t * 1e6)  # so that loops at different rates share the draws they can
    for a in range(3):
        draw_normals(b, _GYRO + a, microsecond)
        for i in range(LANES):
            b.gyro_dps[a, i] = b.rate[a, i] * DPS_PER_RAD_S + b.gyro_noise[a, i] * b.drawn[i]

    for a in range(3 if b.has_gyro_bias else 0):
        for i in range(LANES):
            b.gyro_dps[a, i] += b.gyro_bias_rate_dps[a, i] * active(b.gyro_bias_ms, i, ms)

    for a in range(3 if b.has_gyro_scale else 0):
        for i in range(LANES):
            excess = b.gyro_scale_error[a, i] * active(b.gyro_scale_ms, i, ms)
            b.gyro_dps[a, i] += excess * b.rate[a, i] * DPS_PER_RAD_S

    if b.has_frame_noise and b.on_grid:
        shake_frame(b)
    for a in range(3 if b.has_frame_noise else 0):
        for i in range(LANES):
            b.gyro_dps[a, i] += b.frame_noise_dps[a, i]

    turns_per_rad = F(b.divider) * b.dt * F(0.5 / np.pi)
    for m in range(4 if b.has_vibration else 0):
        for i in range(LANES):
            turn = b.rotor_turn[m, i] + b.speed[m, i] * turns_per_rad
            b.rotor_turn[m, i] = turn - np.rint(turn)
            sin, cos = _sine(turn), _sine(turn + F(0.25))
            size = b.speed[m, i] * active(b.vibration_ms, i, ms)
            # An unbalanced rotor shakes roll and pitch a quarter of a turn apart.
            along = size * (sin + b.vibration_harmonic[i] * F(2) * sin * cos)
            across = size * (cos + b.vibration_harmonic[i] * (cos * cos - sin * sin))
            b.gyro_dps[0, i] += b.vibration[0, i] * along
            b.gyro_dps[1, i] += b.vibration[1, i] * across
            b.gyro_dps[2, i] += b.vibration[2, i] * F(0.70710678) * (along + across)

    for a in range(3 if b.has_gyro_clip else 0):
        for i in range(LANES):
            limit = b.gyro_clip_limit_dps[i] if active(b.gyro_clip_ms, i, ms) else F(np.inf)
            b.gyro_dps[a, i] = clip(b.gyro_dps[a, i], -limit, limit)

    # Trapezoidal integrators keep the filter's delay, and its stability, at any loop rate.
    half_radians_per_hz = F(np.pi) * F(b.divider) * b.dt
    for a in range(3 if b.has_gyro_lowpass else 0):
        for i in range(LANES):
            gain, raw = half_radians_per_hz * b.gyro_lowpass_cutoff_hz[i], b.gyro_dps[a, i]
            band, low = b.lowpass_state[0, a, i], b.lowpass_state[1, a, i]
            new_band = (band + gain * (raw - low)) / (F(1) + gain * (gain + F(_DAMPING)))
            filtered = low + gain * new_band
            b.lowpass_state[0, a, i] = F(2) * new_band - band
            b.lowpass_state[1, a, i] = F(2) * filtered - low
            b.gyro_dps[a, i] = filtered if active(b.gyro_lowpass_ms, i, ms) else raw

    for i in range(LANES if b.has_gyro_dropout else 0):
        burst = np.int64((b.t * 1000) / b.gyro_dropout_burst_ms[i])
        chance = b.gyro_dropout_loss[i] * active(b.gyro_dropout_ms, i, ms)
        lost = uniform(b.key[i], salt(_DROPOUT, burst)) < chance
        for a in range(3):
            b.gyro_dps[a, i] = b.last_gyro_dps[a, i] if lost else b.gyro_dps[a, i]
            b.last_gyro_dps[a, i] = b.gyro_dps[a, i]
