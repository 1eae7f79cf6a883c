"""Short hovers in which the loop is opened between the controller and the motors.

Each trial flies twice with the same random numbers, once with every signal negated. Half the
difference is the response alone, free of trim, noise and even-order distortion.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from threading import Event

import numpy as np

from harness.controllers.base import RateController
from harness.core.arrays import Array, Floats, Floats32
from harness.core.multisine import Multisine
from harness.core.rates import STICK_US
from harness.scenario.draw import Episodes
from harness.sim.aircraft import ROTOR_SIDES, ROTOR_SPINS
from harness.tasks.rate.loop.world import RateWorld
from harness.tasks.rate.margins.hover import OperatingPoints

SETTLE_S, WINDOW_S = 1.5, 2.0
# The pattern of the four commands that turns each axis. Its sign does not matter.
MIXER = np.array([ROTOR_SIDES[:, 1], ROTOR_SIDES[:, 0], ROTOR_SPINS], np.float32)

_TOP_HZ = 500
_KICK, _KICK_FROM_S, _KICK_TO_S = 0.02, 0.1, 0.13  # of the commands' range, on every axis
_SETPOINT_DPS = 10  # RMS: many steps of the sticks, yet far from saturating the motors
_SETPOINT_CORNER_HZ = 3  # above it the sines shrink, as feedforward amplifies them


@dataclass(frozen=True)
class Trials:
    """What is done at each operating point. Each array has a row for each trial."""

    inject: Floats  # [trials, 3]: RMS of the sines added to each axis's commands
    ask: Floats  # [trials, 3]: 1 where the setpoint follows the sines
    kick: Floats  # [trials]: 1 for a single pulse
    settle_s: float = SETTLE_S  # flown before the window, and at most this default


@dataclass(frozen=True)
class Responses:
    """The last `WINDOW_S` of each trial: [ticks, points, trials, axes]."""

    commands: Array  # the controller's own
    injected: Array
    setpoint_dps: Array
    rate_dps: Array
    runaway_dps: Floats  # [points, trials]: the largest rate at the end, of either flight


class Probe:
    def __init__(
        self, start: Callable[[Episodes], RateController], loop_hz: float, stop: Event
    ) -> None:
        self._start, self._loop_hz, self._stop = start, loop_hz, stop
        self.sines = Multisine(loop_hz, WINDOW_S, min(_TOP_HZ, 0.45 * loop_hz))
        ticks = round(SETTLE_S * loop_hz) + self.sines.samples
        t_s = np.arange(ticks) / loop_hz
        kick = _KICK * ((t_s >= _KICK_FROM_S) & (t_s < _KICK_TO_S))
        self._waves = np.stack([self.sines.wave(ticks), kick], 1).astype(np.float32)
        weights = 1 / np.hypot(1, self.sines.hz / _SETPOINT_CORNER_HZ)
        self._asked_dps = _SETPOINT_DPS * self.sines.wave(ticks, weights)

    def fly(
        self,
        points: OperatingPoints,
        trials: Trials,
        gain_db: Floats | None = None,
        delay_ms: Floats | None = None,
    ) -> Responses:
        """`gain_db` and `delay_ms` [points, trials] are added to the loop, on all axes."""
        shape = (2, len(points), len(trials.kick))

        def lanes(values: Floats) -> Floats32:
            """[trials, width] for every point, and then negated."""
            signed = np.multiply.outer([1, -1], np.broadcast_to(values, (shape[1], *values.shape)))
            return signed.reshape(-1, values.shape[1]).astype(np.float32)

        flown = points.subset(np.indices(shape)[1].ravel())
        world, controller = RateWorld(flown.episodes, self._loop_hz), self._start(flown.episodes)
        inputs = replace(
            world.inputs,
            setpoint_dps=np.zeros_like(world.rate_dps),
            sticks_us=np.zeros_like(world.rate_dps),
            throttle=flown.throttle.round(3).astype(np.float32)[:, None],
        )
        curve = flown.episodes.scenario.rates.curve
        sticks = curve.nearest_sticks(self._asked_dps[:, None] * np.ones(3))
        setpoint_dps, sticks_us = curve.setpoint_dps(sticks), (STICK_US * sticks).round()
        ask, asks = lanes(trials.ask), trials.ask.any()
        kicks = np.outer(trials.kick, MIXER.sum(0))
        patterns = np.stack([lanes(trials.inject @ MIXER).ravel(), lanes(kicks).ravel()])
        changed = None
        if gain_db is not None and delay_ms is not None:
            delay_ticks = delay_ms * self._loop_hz / 1000
            changed = _GainAndDelay(np.tile(gain_db.ravel(), 2), np.tile(delay_ticks.ravel(), 2))

        window, half = self.sines.samples, len(flown) // 2
        first = round(trials.settle_s * self._loop_hz)
        commands = np.empty((window, half, 4), np.float32)
        setpoints, rates = np.empty((2, window, half, 3), np.float32)
        controller.reset(inputs)
        with np.errstate(all="ignore"):  # an unstable loop may overflow
            for tick, row in enumerate(range(-first, window)):
                if self._stop.is_set():
                    raise KeyboardInterrupt
                if asks and inputs.frame.any():
                    arrived = inputs.frame[:, None] > 0
                    np.copyto(inputs.setpoint_dps, ask * setpoint_dps[tick], where=arrived)
                    np.copyto(inputs.sticks_us, ask * sticks_us[tick], where=arrived)
                motors = controller.step(inputs)
                if row >= 0:
                    np.subtract(motors[:half], motors[half:], commands[row])
                    np.subtract(world.rate_dps[:half], world.rate_dps[half:], rates[row])
                    setpoints[row] = inputs.setpoint_dps[:half]
                added = (self._waves[tick] @ patterns).reshape(-1, 4)
                world.step((motors if changed is None else changed(motors)) + added)

            by_trial = (window, *shape[1:], 3)
            return Responses(
                (commands.reshape(-1, 4) @ (MIXER.T / 8)).reshape(by_trial),
                self._waves[first : first + window, 0, None, None, None]
                * trials.inject.astype(np.float32),
                setpoints.reshape(by_trial),
                rates.reshape(by_trial) / 2,
                np.abs(world.rate_dps).reshape(*shape, 3).max((0, 3)),
            )


class _GainAndDelay:
    """Scales the commands' differences from their mean, and delays them by any part of a tick."""

    def __init__(self, gain_db: Floats, delay_ticks: Floats) -> None:
        self._gain = (10 ** (gain_db / 20)).astype(np.float32)[:, None]
        self._whole = delay_ticks.astype(int)
        self._part = (delay_ticks - self._whole).astype(np.float32)[:, None]
        self._lanes = np.arange(len(gain_db))
        self._past = np.empty((self._whole.max() + 2, len(gain_db), 4), np.float32)
        self._tick = 0

    def __call__(self, motors: Floats32) -> Floats32:
        mean = motors @ np.full((4, 1), 0.25, np.float32)
        length = len(self._past)
        self._past[self._tick % length if self._tick else ...] = mean + self._gain * (motors - mean)
        newer = self._past[(self._tick - self._whole) % length, self._lanes]
        older = self._past[(self._tick - self._whole - 1) % length, self._lanes]
        self._tick += 1
        return np.asarray(newer + self._part * (older - newer))
