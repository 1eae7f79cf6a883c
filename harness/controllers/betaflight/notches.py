"""The notches that move: the RPM filter and the dynamic notch.

Both follow Betaflight's documentation. No recording covers them, so where it is silent (the
window, and how a notch follows its peak) the choices are this model's.
"""

import math

from harness.controllers.betaflight.block import SPECTRUM_SAMPLES
from harness.controllers.betaflight.filters import HIGHEST_RADIANS, sine_and_versine
from harness.core.compiled import LANES, Block, F, clip, scalar, stage

FORGETTING = 0.9999  # each sample, so that rounding errors in the sliding spectrum die away
TICKS_PER_SEARCH = 4  # the axes take turns
FOLLOW_HZ, FASTEST_FOLLOW_HZ = 4, 40  # for a peak at the noise floor, and one far above it


@scalar
def _coefficients(radians: float, half_per_q: float) -> tuple[float, float]:
    """A notch's b0 and b1. The others follow: b2 = b0, a1 = b1 and a2 = 2·b0 − 1."""
    sine, versine = sine_and_versine(min(radians, F(HIGHEST_RADIANS)))
    b0 = F(1) / (F(1) + sine * half_per_q)
    return b0, F(2) * (versine - F(1)) * b0


@scalar
def _notched(x0: float, x1: float, x2: float, y1: float, y2: float, b0: float, b1: float) -> float:
    return b0 * (x0 + x2) + b1 * (x1 - y1) - (F(2) * b0 - F(1)) * y2  # type: ignore[no-any-return]


@stage
def follow_rotors(b: Block) -> None:
    """The rotor speeds after the telemetry's low-pass."""
    k = b.rotor_gain
    for m in range(4):
        for i in range(LANES):
            b.rotor_hz[m, i] += k * (abs(b.rpm[m, i]) * F(1 / 60) + F(1e-6) - b.rotor_hz[m, i])


@stage
def rpm_filter(b: Block) -> None:
    """A notch on each harmonic of each rotor, which fades out as it nears `min_hz`."""
    r = b.rpm_filter
    min_hz, fade_hz, half_per_q = r.min_hz, r.fade_hz, r.half_per_q
    per_hz = F(2 * math.pi) * b.dt
    for n in range(4 * r.harmonics):
        multiple, weight = F(n // 4 + 1), r.weights[n // 4]
        for i in range(LANES):
            hz = max(min_hz, multiple * b.rotor_hz[n % 4, i])
            r.b0[i], r.b1[i] = _coefficients(hz * per_hz, half_per_q)
            r.weight[i] = weight * ((hz - min_hz) / fade_hz if hz < min_hz + fade_hz else F(1))
        for a in range(3):
            s = r.state[n, a]
            for i in range(LANES):
                x, x1, y1 = b.filtered[a, i], s[0, i], s[2, i]
                y = _notched(x, x1, s[1, i], y1, s[3, i], r.b0[i], r.b1[i])
                s[0, i], s[1, i], s[2, i], s[3, i] = x, x1, y, y1
                b.filtered[a, i] = x + r.weight[i] * (y - x)


@stage
def dynamic_notch(b: Block) -> None:
    """Keep a sliding spectrum of each axis, and notch where `follow_peaks` has put the notches."""
    d = b.dynamic_notch
    d.tick += 1
    for a in range(3):
        for i in range(LANES):
            d.total[a, i] += b.filtered[a, i]
        if d.tick % d.decimation == 0:
            oldest, share = (
                d.history[a, d.tick // d.decimation % SPECTRUM_SAMPLES],
                F(1 / d.decimation),
            )
            for i in range(LANES):
                sample = share * d.total[a, i]
                d.change[i] = sample - F(FORGETTING**SPECTRUM_SAMPLES) * oldest[i]
                oldest[i], d.total[a, i] = sample, F(0)
            for k in range(d.first_bin - 1, d.last_bin + 2):
                cosine, sine, z = d.twiddle[k, 0], d.twiddle[k, 1], d.spectrum[a, k]
                for i in range(LANES):
                    real, imaginary = F(FORGETTING) * z[0, i] + d.change[i], F(FORGETTING) * z[1, i]
                    z[0, i] = real * cosine - imaginary * sine
                    z[1, i] = real * sine + imaginary * cosine
        for n in range(d.count):
            s = d.state[a, n]
            for i in range(LANES):
                x, x1, y1 = b.filtered[a, i], s[0, i], s[2, i]
                y = _notched(x, x1, s[1, i], y1, s[3, i], s[4, i], s[5, i])
                s[0, i], s[1, i], s[2, i], s[3, i] = x, x1, y, y1
                b.filtered[a, i] = y


@stage
def follow_peaks(d: Block, dt: float) -> None:
    """Move one axis's notches: each peak, from the highest down, draws the nearest free one."""
    a = d.tick // TICKS_PER_SEARCH % 3
    z, power = d.spectrum[a], d.power
    for i in range(LANES):
        d.floor[i], d.ceiling[i], d.taken[i] = F(0), F(math.inf), 0
    per_bin = F(1 / (d.last_bin - d.first_bin + 1))
    for k in range(d.first_bin, d.last_bin + 1):
        for i in range(LANES):  # a Hann window, applied to the spectrum
            real = z[k, 0, i] - F(0.5) * (z[k - 1, 0, i] + z[k + 1, 0, i])
            imaginary = z[k, 1, i] - F(0.5) * (z[k - 1, 1, i] + z[k + 1, 1, i])
            power[k, i] = real * real + imaginary * imaginary
            d.floor[i] += per_bin * power[k, i]

    for _ in range(d.count):
        for i in range(LANES):
            d.peak[i], d.peak_bin[i] = F(0), 0
        for k in range(d.first_bin + 1, d.last_bin):
            for i in range(LANES):
                height = power[k, i]
                others = max(d.peak[i], max(power[k - 1, i], power[k + 1, i]))
                best = (height > others) & (height < d.ceiling[i])
                d.peak[i] = height if best else d.peak[i]
                d.peak_bin[i] = k if best else d.peak_bin[i]
        for i in range(LANES):
            k, height = d.peak_bin[i], d.peak[i]
            d.ceiling[i] = height
            if k == 0:
                continue
            # The top of a parabola through the peak and its neighbours.
            before, after = power[k - 1, i], power[k + 1, i]
            offset = F(0.5) * (before - after) / (before - F(2) * height + after)
            hz = clip((F(k) + offset) * d.bin_hz, d.min_hz, d.max_hz)
            nearest, distance = 0, F(math.inf)
            for n in range(d.count):
                if not d.taken[i] >> n & 1 and abs(d.centre_hz[a, n, i] - hz) < distance:
                    nearest, distance = n, abs(d.centre_hz[a, n, i] - hz)
            d.taken[i] |= 1 << nearest
            follow_hz = clip(F(FOLLOW_HZ) * height / d.floor[i], F(FOLLOW_HZ), F(FASTEST_FOLLOW_HZ))
            w = F(2 * math.pi * 3 * TICKS_PER_SEARCH) * dt * follow_hz
            d.centre_hz[a, nearest, i] += w / (F(1) + w) * (hz - d.centre_hz[a, nearest, i])

    per_hz, half_per_q = F(2 * math.pi) * dt, d.half_per_q
    for n in range(d.count):
        s = d.state[a, n]
        for i in range(LANES):
            s[4, i], s[5, i] = _coefficients(per_hz * d.centre_hz[a, n, i], half_per_q)
