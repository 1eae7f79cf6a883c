"""From trials in hover to each episode's margins."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import Protocol, runtime_checkable

import numpy as np

from harness.core.arrays import Array, Bools, Floats, Ints
from harness.core.flights import Flights
from harness.core.margins import (
    MOST_DELAY_MS,
    MOST_GAIN_DB,
    LoopMargins,
    bandwidth_hz,
    loop_margins,
)
from harness.core.threads import in_threads
from harness.scenario.draw import Episodes
from harness.scenario.margins import (
    FACT,
    FREE_MARGIN_METRICS,
    MARGIN_METRICS,
    OVERALL,
    Curve,
    MarginFacts,
    of_axis,
)
from harness.stability.confirm import drifts_away, oscillates, share_that_holds
from harness.stability.hover import OperatingPoints, distinct_aircraft, operating_points
from harness.stability.probe import SETTLE_S, Excitations, Probe

_TICKS_A_BATCH = 16_000  # aircraft times loop rate: about 40 MB of signals
QUICK_LANES = 16  # that `quick_margins` flies for each operating point: eight trials, twice
_QUICK_SETTLE_S = 0.75


class Looping(Protocol):
    loop_hz: float


Start = Callable[[Episodes | None], Looping]


@runtime_checkable
class Isolated(Protocol):
    """A controller in another process, where trials fly faster than with a message each tick."""

    def beside(
        self, trials: Callable[[Start, Event], "MeasuredMargins"], stop: Event
    ) -> "MeasuredMargins": ...


@dataclass(frozen=True)
class MeasuredMargins:
    """A row for each episode."""

    metrics: dict[str, Floats]
    limit_cycle: Bools  # it does not come to rest in hover, so it has no margins
    hz: Floats
    loop: Array  # [episodes, axes, frequencies], where each axis's disk margin is least
    tracking: Array  # likewise from setpoint to rate, where its bandwidth is least


def measure_margins(
    episodes: Episodes, start: Start, probe: type[Probe], *, quick: bool = False
) -> Flights:
    """`start` makes a new controller for each batch of trials. `quick` gives an estimate."""
    controller = start(None)
    loop_hz = controller.loop_hz
    aircraft, which = distinct_aircraft(episodes)

    def work(batch: slice, stop: Event) -> MeasuredMargins:
        trials = partial(_measure, aircraft.subset(batch), partial(probe, loop_hz=loop_hz), quick)
        if isinstance(controller, Isolated):
            return controller.beside(trials, stop)
        return trials(start, stop)

    size = max(2, round(_TICKS_A_BATCH / max(loop_hz, 1000)))
    if getattr(controller, "one_process_each", False):
        size = 1  # whose trials already take some forty processes
    parts = in_threads(work, [slice(at, at + size) for at in range(0, len(aircraft), size)])

    def joined(arrays: Iterable[Array]) -> Array:
        return np.asarray(np.concatenate(list(arrays))[which])

    names = [m.name for m in (FREE_MARGIN_METRICS if probe.is_free else MARGIN_METRICS)]
    measured = MeasuredMargins(
        {name: joined(part.metrics[name] for part in parts) for name in names},
        joined(part.limit_cycle for part in parts),
        parts[0].hz,
        joined(part.loop for part in parts),
        joined(part.tracking for part in parts),
    )
    facts = {FACT: _facts(measured, episodes, probe)}
    return Flights(measured.metrics, np.zeros(len(episodes), bool), facts=facts)


def _facts(measured: MeasuredMargins, episodes: Episodes, probe: type[Probe]) -> MarginFacts:
    missing = np.isnan([measured.metrics[m.name] for m in OVERALL if m.name in measured.metrics])
    causes = {
        "it does not come to rest in hover": measured.limit_cycle,
        "its response to small signals is too weak or too far from linear to measure": (
            missing.any(0) & ~measured.limit_cycle
        ),
    }
    disk = np.where(missing.any(0), np.inf, measured.metrics["disk_margin"])
    worst = int(disk.argmin())

    def curves(responses: Array) -> dict[str, Curve]:
        gain_db = 20 * np.log10(np.abs(responses[worst]) + 1e-12)
        phase_deg = np.degrees(np.unwrap(np.angle(responses[worst])))
        phase_deg -= 360 * (phase_deg[:, :1] > 90)  # a double integrator may start just past −180°
        return {
            axis: Curve(gain_db=gain.round(2).tolist(), phase_deg=phase.round(1).tolist())
            for axis, gain, phase in zip(probe.axes, gain_db, phase_deg, strict=True)
            if np.isfinite(disk[worst])
        }

    return MarginFacts(
        unmeasured={cause: int(which.sum()) for cause, which in causes.items() if which.any()},
        episode=int(episodes.index[worst]),
        hz=measured.hz.round(3).tolist(),
        loop=curves(measured.loop),
        tracking={} if probe.is_free else curves(measured.tracking),
    )


def _measure(
    episodes: Episodes, new_probe: Callable[..., Probe], quick: bool, start: Start, stop: Event
) -> MeasuredMargins:
    def by_episode(values: Array, keep: int = 1) -> Array:
        """[episodes, conditions], and then the last `keep` axes."""
        return values.reshape(len(episodes), -1, *values.shape[values.ndim - keep :])

    where, probe = episodes.scenario.margins, new_probe(start, stop=stop)
    points = operating_points(episodes, [100] if probe.is_free else where.thrust_pct)
    hz = probe.sines.hz
    loop, tracking, restless = _responses(probe, points, where.amplitude_pct, quick=quick)
    loop[restless] = tracking[restless] = np.nan
    found, bandwidth = loop_margins(hz, loop), bandwidth_hz(hz, tracking)
    values = (_unconfirmed(found) if quick else _confirmed(probe, points, found)) | {
        "disk_margin": found.disk,
        "sensitivity_peak_db": found.sensitivity_peak_db,
        "bandwidth_hz": bandwidth,
    }
    return MeasuredMargins(
        _worst({name: by_episode(each) for name, each in values.items()}, probe.axes),
        np.asarray(by_episode(restless, 0).any(1)),
        hz,
        _least(by_episode(loop, 2), by_episode(found.disk)),
        _least(by_episode(tracking, 2), by_episode(bandwidth)),
    )


def quick_margins(probe: Probe, points: OperatingPoints) -> dict[str, Floats]:
    """An estimate for each point, to steer a search: no margin is confirmed by trying it."""
    amplitudes, hz = points.episodes.scenario.margins.amplitude_pct, probe.sines.hz
    loop, tracking, restless = _responses(probe, points, amplitudes, quick=True)
    loop[restless] = tracking[restless] = np.nan
    found = loop_margins(hz, loop)
    return _worst(
        {
            **{name: each[:, None] for name, each in _unconfirmed(found).items()},
            "disk_margin": found.disk,
            "sensitivity_peak_db": found.sensitivity_peak_db,
            "bandwidth_hz": bandwidth_hz(hz, tracking)[:, None],
        },
        probe.axes,
    )


def _worst(values: Mapping[str, Floats], axes: tuple[str, ...]) -> dict[str, Floats]:
    """The metrics of each row, from the values of `OVERALL` as [rows, conditions, axes]."""
    metrics = {}
    for metric in OVERALL:
        worst = np.min if metric.better == "higher" else np.max
        by_axis = worst(values[metric.name], 1)
        metrics[metric.name] = worst(by_axis, 1)
        metrics |= {of_axis(metric.name, axis): by_axis[:, a] for a, axis in enumerate(axes)}
    return metrics


def _responses(
    probe: Probe, points: OperatingPoints, amplitude_pct: list[float], *, quick: bool = False
) -> tuple[Array, Array, Bools]:
    """The loop's gain [points, amplitudes, axes, frequencies], the same from setpoint to rate
    without the amplitudes, and whether each point has a limit cycle."""
    axes = len(probe.axes)
    amplitude_pct = [min(amplitude_pct), max(amplitude_pct)] if quick else amplitude_pct
    injections = np.kron(np.array(amplitude_pct)[:, None] / 100, np.eye(axes))
    loops = len(injections)
    # All axes at once, or each by itself. A free aircraft has no setpoint to ask anything of.
    asks = np.ones((1, axes)) if quick or probe.is_free else np.eye(axes)
    trials = Excitations(
        inject=np.pad(injections, ((0, len(asks) + 1), (0, 0))),
        ask=np.pad(asks, ((loops, 1), (0, 0))),
        kick=np.pad(np.ones(1), (loops + len(asks), 0)),
        settle_s=_QUICK_SETTLE_S if quick else SETTLE_S,
    )
    flown = probe.fly(points, trials)

    def own_axis(signal: Array, chosen: Ints) -> Array:
        return np.asarray(signal[:, :, chosen, np.arange(len(chosen)) % axes])

    broken, asked = np.arange(loops), loops + asks.argmax(0)
    returned = own_axis(flown.commands, broken)
    loop = probe.sines.response(-returned, returned + own_axis(flown.injected, broken))
    tracking = probe.sines.response(
        own_axis(flown.rate_dps, asked), own_axis(flown.setpoint_dps, asked)
    )
    restless = oscillates(flown)[:, -1]
    if not quick and len(calm := np.flatnonzero(~restless)):
        restless[calm] = drifts_away(probe, points.subset(calm), flown.rate_dps[:, calm, -1])
    return loop.reshape(len(points), -1, *tracking.shape[1:]), tracking, restless


def _unconfirmed(found: LoopMargins) -> dict[str, Floats]:
    """The gain, phase and delay margins [points, axes], as the frequency response has them."""
    return {
        "gain_margin_db": np.minimum(found.gain_up_db, found.gain_down_db).min(1),
        "phase_margin_deg": found.phase_deg.min(1),
        "delay_margin_ms": found.delay_ms.min(1),
    }


def _confirmed(probe: Probe, points: OperatingPoints, found: LoopMargins) -> dict[str, Floats]:
    """The gain, phase and delay margins [points, axes], corrected by trying them."""
    # [changes, points, axes]: more gain, less gain, and more delay.
    by_axis = np.stack([found.gain_up_db, found.gain_down_db, found.delay_ms]).min(2)
    least, most = by_axis.min(2), np.array([MOST_GAIN_DB, MOST_GAIN_DB, MOST_DELAY_MS])[:, None]
    tried = least < most
    tried[1] &= least[1] < least[0]
    change, point = np.nonzero(tried)
    share = np.ones_like(least)
    if tried.any():
        gain_db, delay_ms = np.array([[1, -1, 0], [0, 0, 1]])[:, change] * least[tried]
        share[tried] = share_that_holds(probe, points.subset(point), gain_db, delay_ms)
    # The worst axis takes the corrected margin, and no other can then have less.
    true = np.minimum(share * least, most)[..., None]
    up_db, down_db, delay_ms = np.where(by_axis == least[..., None], true, by_axis.clip(true))
    return {
        "gain_margin_db": np.minimum(up_db, down_db),
        # A delay is a phase lag at the crossover, so less of one is less of the other.
        "phase_margin_deg": found.phase_deg.min(1) * (delay_ms / by_axis[2]).clip(max=1),
        "delay_margin_ms": delay_ms,
    }


def _least(responses: Array, scores: Floats) -> Array:
    """Of each episode and axis, the response in the condition with the least score."""
    worst = np.nan_to_num(scores, nan=np.inf).argmin(1)
    return np.asarray(np.take_along_axis(responses, worst[:, None, :, None], 1)[:, 0])
