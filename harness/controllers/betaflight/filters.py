"""Betaflight's low-pass and notch filters."""

import math

from harness.controllers.betaflight.block import BIQUAD, STATE_VARIABLE
from harness.core.arrays import Array
from harness.core.compiled import LANES, Block, F, scalar, stage

# What a cutoff is multiplied by so that 1, 2 or 3 stages together are 3 dB down there.
CASCADE_CORRECTION = (1.0, 1.553773974, 1.961459177)
HIGHEST_RADIANS = 0.96 * math.pi  # a moving biquad stays this far under the Nyquist rate
NYQUIST_SHARE_2026 = 0.95  # and from 2026.6, every second-order filter stays under this share


@scalar
def sine_and_versine(radians: float) -> tuple[float, float]:
    """sin and 1 − cos from 0 to π. A series in the half angle vectorises; the library does not."""
    h = F(0.5) * radians
    u = h * h
    sine = F(1 / 362880) - u * F(1 / 39916800)
    sine = h * (F(1) - u * (F(1 / 6) - u * (F(1 / 120) - u * (F(1 / 5040) - u * sine))))
    cosine = F(1 / 40320) - u * (F(1 / 3628800) - u * F(1 / 479001600))
    cosine = F(1) - u * (F(1 / 2) - u * (F(1 / 24) - u * (F(1 / 720) - u * cosine)))
    return F(2) * sine * cosine, F(2) * sine * sine


@stage
def apply_filter(f: Block, x: Array) -> None:
    """Filter three axes in place."""
    if f.kind == BIQUAD:
        for a in range(3):
            for i in range(LANES):
                x0, x1, y1 = x[a, i], f.state[0, a, i], f.state[2, a, i]
                y = (
                    f.coefficient[0, i] * x0
                    + f.coefficient[1, i] * x1
                    + f.coefficient[2, i] * f.state[1, a, i]
                    - f.coefficient[3, i] * y1
                    - f.coefficient[4, i] * f.state[3, a, i]
                )
                f.state[0, a, i], f.state[1, a, i] = x0, x1
                f.state[2, a, i], f.state[3, a, i] = y, y1
                x[a, i] = y
        return
    if f.kind == STATE_VARIABLE:
        # Two trapezoidal integrators in a loop (Zavalishin, The Art of VA Filter Design, 4.4).
        for a in range(3):
            for i in range(LANES):
                g, s1, s2 = f.coefficient[0, i], f.state[0, a, i], f.state[1, a, i]
                high = (x[a, i] - (F(math.sqrt(2)) + g) * s1 - s2) * f.coefficient[1, i]
                band = s1 + g * high
                low = s2 + g * band
                f.state[0, a, i], f.state[1, a, i] = band + g * high, low + g * band
                x[a, i] = low
        return
    for n in range(f.kind):
        for a in range(3):
            for i in range(LANES):
                y = f.state[n, a, i]
                y += f.coefficient[0, i] * (x[a, i] - y)
                f.state[n, a, i] = y
                x[a, i] = y


@scalar
def _dynamic_radians(percent: float, low: float, high: float, expo: float, per_hz: float) -> float:
    q = percent * F(0.01)
    curved = low + (high - low) * (q + q * (F(1) - q) * expo)
    plain = max(low, high * F(1.5) * q * (F(1) - q * q * F(1 / 3)))
    return per_hz * (curved if expo > 0 else plain)


@stage
def move_cutoff(f: Block, throttle_percent: Array) -> None:
    """Set a dynamic low-pass for the throttle."""
    low, high, expo, per_hz = f.min_hz, f.max_hz, f.expo, f.radians_per_hz
    if low == 0 or f.is_current:
        return
    f.is_current = 1
    if f.kind == STATE_VARIABLE:
        for i in range(LANES):
            w = _dynamic_radians(throttle_percent[i], low, high, expo, per_hz)
            sine, versine = sine_and_versine(min(w, F(NYQUIST_SHARE_2026 * math.pi)))
            g = versine / sine  # the tangent of half the angle
            f.coefficient[0, i], f.coefficient[1, i] = g, F(1) / (F(1) + g * (g + F(math.sqrt(2))))
        return
    if f.kind != BIQUAD:
        for i in range(LANES):
            w = _dynamic_radians(throttle_percent[i], low, high, expo, per_hz)
            f.coefficient[0, i] = w / (F(1) + w)
        return
    for i in range(LANES):
        w = _dynamic_radians(throttle_percent[i], low, high, expo, per_hz)
        sine, versine = sine_and_versine(min(w, F(HIGHEST_RADIANS)))
        alpha = sine * F(math.sqrt(0.5))
        scale = F(1) / (F(1) + alpha)
        f.coefficient[0, i] = F(0.5) * versine * scale
        f.coefficient[1, i] = versine * scale
        f.coefficient[2, i] = F(0.5) * versine * scale
        f.coefficient[3, i] = F(2) * (versine - F(1)) * scale
        f.coefficient[4, i] = (F(1) - alpha) * scale
