"""Fitting twins to parts of the same flights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from threading import Event

import numpy as np

from harness.core.arrays import Array, Bools, Floats, Ints
from harness.core.compiled import LANES
from harness.core.flights import Trace
from harness.core.response import spectrum
from harness.core.threads import in_threads
from harness.jobs.twin.flying import BlockFlier, FlownBlocks, Request
from harness.jobs.twin.model import GyroNoise, Twin
from harness.jobs.twin.source import BLOCK_MS, Source
from harness.logs.airborne import sample_s
from harness.logs.score import NOISE_ABOVE_HZ, noise_dps
from harness.logs.twin.dynamics import fit_dynamics
from harness.logs.twin.flight import HZ, joined
from harness.logs.twin.propellers import MIX
from harness.logs.twin.residual import fit_turbulence

# The motors' jitter in the lower band sets the broadband noise, and in the upper the resonance.
# Below both, motors mostly answer the aircraft's own motion.
_JITTER_EDGES_HZ = (60, 100, np.inf)
_RESONANCES_HZ, _USUAL_RESONANCE_HZ = (130, 400), 200.0
_RESONANCE_WIDTH = 0.2  # of its frequency, to either side
_TRIAL_RESONANCE_DPS = 3.0
_BROADBAND_ROUNDS = 2
_NOISE_DPS = (0.01, 100.0)
_FILTER_BAND_HZ = (5, 40)
_LOOPS_HZ = (1000.0, 2000.0, 4000.0)
_DELAY_WITHIN_MS = 0.1


@dataclass(frozen=True)
class Part:
    """Some blocks of each source."""

    blocks: Sequence[Ints]

    def times(self, sources: Sequence[Source]) -> Bools:
        """Which milliseconds it holds of the flights, one after another."""
        pairs = zip(sources, self.blocks, strict=True)
        return np.concatenate([np.isin(np.arange(len(s.flight)) // BLOCK_MS, b) for s, b in pairs])


def fit_twins(fliers: Sequence[BlockFlier], parts: Sequence[Part], arm_m: float) -> list[Twin]:
    """A twin for each part, which sees only that part.

    Dynamics and turbulence come from the log alone. The gyro's noise is known only by what got
    through the tune's filters, so the twins fly some blocks, and it is scaled until as much does.
    """
    sources = [flier.source for flier in fliers]
    whole = joined([source.flight for source in sources])

    def from_log(part: Part, _: Event) -> Twin:
        flight = whole.only(part.times(sources))
        dynamics = fit_dynamics(flight, arm_m, bool(sources[0].tune.props_out))
        low, high = np.percentile(dynamics.battery.charge(flight)[flight.valid], [10, 90])
        turbulence, noise = fit_turbulence(dynamics, flight), _first_noise(sources, part)
        if noise.total_dps is not None:  # most of it came at high thrust
            load = dynamics.load(flight)[flight.valid]
            total_dps = np.maximum(noise.total_dps / np.sqrt(np.mean(load**2)), _NOISE_DPS[0])
            noise = replace(noise, total_dps=total_dps, broadband_dps=total_dps)
        return Twin(dynamics, turbulence, (low, high), sources[0].loop_hz, noise)

    return _with_noise(fliers, parts, in_threads(from_log, parts))


def _with_noise(
    fliers: Sequence[BlockFlier], parts: Sequence[Part], twins: list[Twin]
) -> list[Twin]:
    sources = [flier.source for flier in fliers]

    def fly(twins: list[Twin]) -> list[Sequence[FlownBlocks]]:
        """For each twin, some blocks of its part of each source."""
        by_source = []
        for position, flier in enumerate(fliers):
            blocks = [_spread(part.blocks[position], LANES // len(parts)) for part in parts]
            by_source.append(flier.fly([*map(Request, twins, blocks)]))
        return list(zip(*by_source, strict=True))

    for _ in range(_BROADBAND_ROUNDS):
        for at, flown in enumerate(fly(twins)):
            twin, scale = twins[at], np.clip(1 / _jitter_ratio(sources, flown).max(axis=0), 0.1, 10)
            broadband_dps = np.clip(twin.noise.broadband_dps * scale, *_NOISE_DPS)
            noise = replace(twin.noise, broadband_dps=broadband_dps)
            twins[at] = replace(twin, noise=noise, filter_delay_ms=_filter_delay_ms(flown))
        loop_hz = _loop_hz(twins[-1])
        twins = [replace(twin, loop_hz=loop_hz) for twin in twins]

    # Powers add, so flights without a resonance and with one tell how much of it is missing.
    def resonating(twin: Twin, resonance_dps: Floats) -> Twin:
        return replace(twin, noise=replace(twin.noise, resonance_dps=resonance_dps))

    tried = fly([resonating(twin, np.full(3, _TRIAL_RESONANCE_DPS)) for twin in twins])
    for at, both in enumerate(zip(fly(twins), tried, strict=True)):
        without, added = (_jitter_ratio(sources, flown)[1] ** 2 for flown in both)
        missing = np.maximum(1 - without, 0) / np.maximum(added - without, 1e-3)
        twin = resonating(twins[at], np.minimum(_TRIAL_RESONANCE_DPS * missing**0.5, _NOISE_DPS[1]))
        twins[at] = replace(twin, filter_delay_ms=_filter_delay_ms(both[0]))
    return twins


def _spread(blocks: Ints, count: int) -> Ints:
    """At most `count` of them, from all through the flight."""
    return np.unique(blocks[np.linspace(0, len(blocks) - 1, count).round().astype(int)])


def _loop_hz(twin: Twin) -> float:
    """The slowest loop, and so the quickest to fly, that has no more delay than the real one."""
    possible = [hz for hz in _LOOPS_HZ if twin.loop_hz <= hz <= max(twin.board_hz, HZ)]
    enough = (hz for hz in possible if replace(twin, loop_hz=hz).rotor_delay_ms > -_DELAY_WITHIN_MS)
    return next(enough, possible[-1])


def _first_noise(sources: Sequence[Source], part: Part) -> GyroNoise:
    """The unfiltered gyro's noise, and the frequency at which the motors get the most."""
    totals, peaks = [], []
    for source, blocks in zip(sources, part.blocks, strict=True):
        rows = np.isin(source.sample_ms // BLOCK_MS, blocks)
        signals = {name: values[rows] for name, values in source.samples.signals.items()}
        trace = Trace(source.samples.t_s[rows], signals)
        if np.isfinite(total := noise_dps(trace, "gyro_dps")).all():
            # The logged noise is spread over all that the log can show, and not only above this.
            totals.append(total / np.sqrt(1 - 2 * NOISE_ABOVE_HZ * sample_s(trace.t_s)))
        found = spectrum(trace.t_s, signals["motors"] @ MIX)
        if found and found[0][-1] > _RESONANCES_HZ[1]:
            hz, power = found
            centres = np.arange(*_RESONANCES_HZ, 5.0)[:, None]
            nearness = np.maximum(1 - np.abs(hz / centres - 1) / _RESONANCE_WIDTH, 0)
            peaks.append(centres[np.argmax(nearness @ (power * hz)), 0])
    return GyroNoise(
        resonance_hz=float(np.median(peaks)) if peaks else _USUAL_RESONANCE_HZ,
        total_dps=np.mean(totals, axis=0) if totals else None,
    )


def _jitter_ratio(sources: Sequence[Source], flown: Sequence[FlownBlocks]) -> Floats:
    """The quick changes of a twin's commands over the logged ones, for each band and axis."""
    logged, simulated = np.full((2, 2, 3), 1e-9)
    for source, its in zip(sources, flown, strict=True):
        numbers, ms = np.divmod(source.sample_ms, BLOCK_MS)
        step_s = sample_s(source.samples.t_s)
        for block, motors in zip(its.blocks, np.nan_to_num(its.motors), strict=True):
            rows = numbers == block
            logged += _jitter(source.samples.signals["motors"][rows], step_s)
            simulated += _jitter(motors[ms[rows]], step_s)
    return np.asarray(simulated / logged)


def _jitter(motors: Array, step_s: float) -> Floats:
    changes = np.diff(motors, axis=0, prepend=motors[:1]) @ MIX
    hz = np.fft.rfftfreq(len(changes), step_s)[:, None]
    bands = np.array([(hz > low) & (hz <= high) for low, high in pairwise(_JITTER_EDGES_HZ)])
    parts = np.fft.irfft(bands * np.fft.rfft(changes, axis=0), len(changes), axis=1)
    return np.asarray(np.abs(parts).sum(axis=1))


def _filter_delay_ms(flown: Sequence[FlownBlocks]) -> float:
    """Of the modelled gyro filters in roll and pitch, with their notches where they flew."""
    hz = np.fft.rfftfreq(BLOCK_MS, 1 / HZ)
    band, taper = (hz >= _FILTER_BAND_HZ[0]) & (hz <= _FILTER_BAND_HZ[1]), np.hanning(BLOCK_MS)
    cross = np.zeros(band.sum(), complex)
    for its in flown:
        raw, filtered = (
            np.fft.rfft(np.nan_to_num(each[..., :2]) * taper[:, None], axis=1)[:, band]
            for each in (its.gyro_dps, its.rate_dps)
        )
        cross += np.sum(raw * np.conj(filtered), axis=(0, 2))
    return float(1000 * np.mean(np.angle(cross) / (2 * np.pi * hz[band])))
