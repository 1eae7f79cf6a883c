"""Short hovers in which the loop is opened between the controller and the motors.

Each trial flies twice with the same random numbers, once with every signal negated. Half the
difference is the response alone, free of trim, noise and even-order distortion.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from threading import Event
from typing import Any, Protocol

import numpy as np

from harness.core.arrays import Array, Bools, Floats, Floats32
from harness.core.compiled import F, kernel
from harness.core.multisine import Multisine
from harness.scenario.draw import Episodes
from harness.scenario.margins import AXES
from harness.sim.aircraft import ROTOR_SIDES, ROTOR_SPINS
from harness.stability.hover import OperatingPoints

SETTLE_S = 1.5
# The pattern of the four commands that moves each of `FREE_AXES`. Its sign does not matter.
MIXER = np.array([ROTOR_SIDES[:, 1], ROTOR_SIDES[:, 0], ROTOR_SPINS, np.ones(4)], np.float32)

_TOP_HZ = 500
_KICK, _KICK_FROM_S, _KICK_TO_S = 0.02, 0.1, 0.13  # of the commands' range, on every axis


@dataclass(frozen=True)
class Excitations:
    """What is done at each operating point. Each array has a row for each trial."""

    inject: Floats  # [trials, axes]: RMS of the sines added to each axis's commands
    ask: Floats  # [trials, axes]: 1 where the setpoint follows the sines
    kick: Floats  # [trials]: 1 for a single pulse
    settle_s: float = SETTLE_S  # flown before the window, and at most the probe's own


@dataclass(frozen=True)
class Responses:
    """The last `window_s` of each trial: [ticks, points, trials, axes]."""

    commands: Array  # the controller's own
    injected: Array
    setpoint_dps: Array
    rate_dps: Array
    runaway_dps: Floats  # [points, trials]: the largest rate at the end, of either flight


class HoverLoop(Protocol):
    """Aircraft and their controller, with the motor commands between them left to the caller."""

    rate_dps: Floats32  # [N, axes], updated in place; for the height, the climb in cm/s
    setpoint_dps: Floats32
    adapts_s: float  # that the controller needs to find its gains

    def command(self, tick: int) -> Floats32: ...

    def step(self, motors: Floats32) -> None: ...


class Probe(ABC):
    """A task's subclass says how its aircraft hover."""

    window_s = 2.0
    axes: tuple[str, ...] = AXES
    is_free = False  # if so, its thrust is its weight, and it has no setpoint of rate

    def __init__(
        self,
        start: Callable[[Episodes], Any],
        loop_hz: float,
        stop: Event,
        settle_s: float = SETTLE_S,
    ) -> None:
        self._start, self._loop_hz, self._stop = start, loop_hz, stop
        self.sines = Multisine(loop_hz, self.window_s, min(_TOP_HZ, 0.45 * loop_hz))
        ticks = round(settle_s * loop_hz) + self.sines.samples
        t_s = np.arange(ticks) / loop_hz
        kick = _KICK * ((t_s >= _KICK_FROM_S) & (t_s < _KICK_TO_S))
        self._waves = np.stack([self.sines.wave(ticks), kick], 1).astype(np.float32)

    @abstractmethod
    def hover(self, points: OperatingPoints, ask: Floats32) -> HoverLoop:
        """With a new controller. `ask` [N, axes] is ±1 where the setpoint follows the sines."""

    def wanders(self, points: OperatingPoints) -> Bools:
        """Of aircraft that fly free: which ones slowly leave their place."""
        raise NotImplementedError

    def lasting(self, settle_s: float) -> "Probe":
        """The same, for longer trials."""
        return type(self)(self._start, self._loop_hz, self._stop, settle_s)

    def fly(
        self,
        points: OperatingPoints,
        trials: Excitations,
        gain_db: Floats | None = None,
        delay_ms: Floats | None = None,
    ) -> Responses:
        """`gain_db` and `delay_ms` [points, trials] are added to the loop, on all axes."""
        shape, axes = (len(points), len(trials.kick), 2), len(self.axes)

        def lanes(values: Floats) -> Floats32:
            """[trials, width] for every point, each row followed by its negative."""
            signed = np.stack([values, -values], 1).reshape(-1, values.shape[1])
            return np.tile(signed, (len(points), 1)).astype(np.float32)

        flown = points.subset(np.indices(shape)[0].ravel())
        loop = self.hover(flown, lanes(trials.ask))
        kicks = np.outer(trials.kick, MIXER[:axes].sum(0))
        patterns = np.stack([lanes(trials.inject @ MIXER[:axes]), lanes(kicks)])
        gain = delay_ticks = trim = np.zeros(0, np.float32)
        if gain_db is not None and delay_ms is not None:
            gain = (10 ** (gain_db / 20)).repeat(2).astype(np.float32)
            delay_ticks = (delay_ms * self._loop_hz / 1000).repeat(2).astype(np.float32)
        past = np.empty((int(delay_ticks.max(initial=0)) + 2, len(gain), 4), np.float32)

        window, half = self.sines.samples, len(flown) // 2
        first = round(trials.settle_s * self._loop_hz)
        kept = np.empty((window, 3, half, axes), np.float32)
        sent = np.empty((len(flown), 4), np.float32)
        with np.errstate(all="ignore"):  # an unstable loop may overflow
            # It adapts to the added delay, which an aircraft has all along. The added gain comes
            # suddenly, as it does with the throttle, or the controller would cancel and hide it.
            lead, same = round(loop.adapts_s * self._loop_hz), np.ones_like(gain)
            for tick in range(lead):
                if self._stop.is_set():
                    raise KeyboardInterrupt
                np.copyto(sent, loop.command(0))
                if len(gain):
                    _add_gain_and_delay(sent, trim, same, delay_ticks, past, tick)
                loop.step(sent)
            for tick, row in enumerate(range(-first, window)):
                if self._stop.is_set():
                    raise KeyboardInterrupt
                np.copyto(sent, loop.command(tick))
                if row >= 0:
                    _keep(sent, loop.rate_dps, loop.setpoint_dps, kept[row])
                if len(gain):
                    if self.is_free and tick == 0:
                        trim = sent.mean(1)
                    _add_gain_and_delay(sent, trim, gain, delay_ticks, past, lead + tick)
                _inject(sent, patterns, self._waves[tick])
                loop.step(sent)

            commands, rates, setpoints = kept.reshape(window, 3, *shape[:2], axes).swapaxes(0, 1)
            return Responses(
                commands,
                self._waves[first : first + window, 0, None, None, None]
                * trials.inject.astype(np.float32),
                setpoints,
                rates,
                np.abs(loop.rate_dps).reshape(*shape, axes).max((2, 3)),
            )


@kernel
def _keep(motors: Floats32, rate_dps: Floats32, setpoint_dps: Floats32, kept: Floats32) -> None:
    """Write each pair's commands by axis, its rate and its setpoint to `kept` [3, pairs, axes]."""
    for pair in range(kept.shape[1]):
        n = 2 * pair
        for a in range(kept.shape[2]):
            command = F(0)
            for m in range(4):
                command += (motors[n, m] - motors[n + 1, m]) * MIXER[a, m]
            kept[0, pair, a] = command / F(8)
            kept[1, pair, a] = (rate_dps[n, a] - rate_dps[n + 1, a]) / F(2)
            kept[2, pair, a] = setpoint_dps[n, a]


@kernel
def _inject(motors: Floats32, patterns: Floats32, waves: Floats32) -> None:
    flat, sines, kick = motors.ravel(), patterns[0].ravel(), patterns[1].ravel()
    for n in range(len(flat)):
        flat[n] += waves[0] * sines[n] + waves[1] * kick[n]


@kernel
def _add_gain_and_delay(
    motors: Floats32,
    trim: Floats32,
    gain: Floats32,
    delay_ticks: Floats32,
    past: Floats32,
    tick: int,
) -> None:
    """Scale the commands' differences from `trim`, and delay them by any part of a tick.

    Without a trim it is their differences from their mean, which leaves the throttle as it is.
    """
    length = len(past)
    now = tick % length
    for n in range(len(motors)):
        mean = F(0.25) * (motors[n, 0] + motors[n, 1] + motors[n, 2] + motors[n, 3])
        centre = trim[n] if len(trim) else mean
        whole = min(int(delay_ticks[n]), tick)
        part = delay_ticks[n] - F(whole) if whole < tick else F(0)
        newer = now - whole + (length if now < whole else 0)
        older = (newer if newer else length) - 1 if whole < tick else newer
        for m in range(4):
            past[now, n, m] = centre + gain[n] * (motors[n, m] - centre)
            motors[n, m] = past[newer, n, m] + part * (past[older, n, m] - past[newer, n, m])
