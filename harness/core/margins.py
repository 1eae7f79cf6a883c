"""Stability margins and bandwidth, read off frequency responses [..., frequencies]."""

from dataclasses import dataclass

import numpy as np

from harness.core.arrays import Array, Floats

MOST_GAIN_DB = 40.0  # larger margins, which nobody needs, are reported as these
MOST_DELAY_MS = 200.0
_POINTS_BETWEEN = 8  # for each measured frequency, so that a sharp peak is not stepped over


@dataclass(frozen=True)
class LoopMargins:
    """Of a stable loop with negative feedback. All are NaN if its gain never passes through 1."""

    gain_up_db: Floats
    gain_down_db: Floats
    phase_deg: Floats
    delay_ms: Floats
    disk: Floats  # the balanced disk margin, 1/max|S − ½|
    sensitivity_peak_db: Floats


def loop_margins(hz: Floats, loop: Array) -> LoopMargins:
    """`loop` is the gain round the broken loop. Where it crosses twice, the worse counts."""
    log_hz, gain_db, phase_deg = _interpolated(hz, loop)
    lead_deg = phase_deg % 360 - 180  # from the negative real axis

    at_unity = _crossings(gain_db)
    spare_deg = _at(at_unity, phase_deg) % 360 - 180
    delay_ms = spare_deg % 360 / 360 / np.exp(_at(at_unity, log_hz)) * 1000

    # The lead also changes sign where it wraps, on the positive real axis.
    at_half_turn = np.where(np.abs(np.diff(lead_deg)) < 180, _crossings(lead_deg), np.nan)
    critical_db = _at(at_half_turn, gain_db)
    # The phase may yet cross above the highest frequency, where the gain is taken to be no more.
    up_db = np.fmin(_least(np.where(critical_db < 0, -critical_db, np.nan)), -gain_db[..., -1])
    down_db = _least(np.where(critical_db >= 0, critical_db, np.nan))

    with np.errstate(all="ignore"):
        sensitivity = 1 / (1 + 10 ** (gain_db / 20) * np.exp(1j * np.radians(phase_deg)))
    found = np.isfinite(at_unity).any(-1) & np.isfinite(gain_db).all(-1) & (gain_db[..., -1] < 0)
    values = (
        np.fmin(up_db, MOST_GAIN_DB),
        np.fmin(down_db, MOST_GAIN_DB),
        _least(np.abs(spare_deg)),
        np.fmin(_least(delay_ms), MOST_DELAY_MS),
        1 / np.abs(sensitivity - 0.5).max(-1),
        20 * np.log10(np.abs(sensitivity).max(-1)),
    )
    return LoopMargins(*(np.where(found, value, np.nan) for value in values))


def bandwidth_hz(hz: Floats, response: Array) -> Floats:
    """Where a response to the setpoint first falls by 3 dB or lags by 90°; NaN if it starts so."""
    log_hz, gain_db, phase_deg = _interpolated(hz, response)
    room = np.minimum(gain_db / 3, phase_deg / 90) + 1
    first = np.fmin(_least(_at(_crossings(room), log_hz)), log_hz[-1])
    return np.where(room[..., 0] > 0, np.exp(first), np.nan)


def _interpolated(hz: Floats, response: Array) -> tuple[Floats, Floats, Floats]:
    """The logarithm of frequency, the gain in dB and the unwrapped phase, on a finer grid."""
    places = np.linspace(0, len(hz) - 1, _POINTS_BETWEEN * (len(hz) - 1) + 1)
    below = np.minimum(places.astype(int), len(hz) - 2)

    def finer(values: Floats) -> Floats:
        return np.asarray(values[..., below] + (places - below) * np.diff(values)[..., below])

    with np.errstate(all="ignore"):
        gain_db = 20 * np.log10(np.abs(response) + 1e-12)
        return finer(np.log(hz)), finer(gain_db), finer(np.degrees(np.unwrap(np.angle(response))))


def _crossings(values: Floats) -> Floats:
    """How far along each interval the values pass through zero; NaN where they do not."""
    before, after = values[..., :-1], values[..., 1:]
    with np.errstate(all="ignore"):
        return np.where((before > 0) != (after > 0), before / (before - after), np.nan)


def _at(crossings: Floats, values: Floats) -> Floats:
    return np.asarray(values[..., :-1] + crossings * np.diff(values))


def _least(values: Floats) -> Floats:
    """Along the last axis, leaving NaN out unless there is nothing else."""
    return np.asarray(np.fmin.reduce(values, -1))
