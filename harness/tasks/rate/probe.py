"""The hover in which a rate controller's margins are measured."""

from dataclasses import replace

import numpy as np

from harness.controllers.base import RateController
from harness.core.arrays import Floats, Floats32
from harness.core.rates import STICK_US
from harness.stability.hover import OperatingPoints
from harness.stability.probe import SETTLE_S, HoverLoop, Probe
from harness.tasks.rate.loop.world import RateWorld

_SETPOINT_DPS = 10  # RMS: many steps of the sticks, yet far from saturating the motors
_SETPOINT_CORNER_HZ = 3  # above it the sines shrink, as feedforward amplifies them


class RateProbe(Probe):
    def hover(self, points: OperatingPoints, ask: Floats32) -> HoverLoop:
        ticks = round(SETTLE_S * self._loop_hz) + self.sines.samples
        weights = 1 / np.hypot(1, self.sines.hz / _SETPOINT_CORNER_HZ)
        asked_dps = _SETPOINT_DPS * self.sines.wave(ticks, weights)
        world = RateWorld(points.episodes, self._loop_hz)
        return _HeldStill(world, self._start(points.episodes), points.throttle, ask, asked_dps)


class _HeldStill:
    def __init__(
        self,
        world: RateWorld,
        controller: RateController,
        throttle: Floats,
        ask: Floats32,
        asked_dps: Floats,
    ) -> None:
        self._world, self._controller, self._ask, self._asks = world, controller, ask, ask.any()
        self.rate_dps, self.setpoint_dps = world.rate_dps, np.zeros_like(world.rate_dps)
        self._inputs = replace(
            world.inputs,
            setpoint_dps=self.setpoint_dps,
            sticks_us=np.zeros_like(world.rate_dps),
            throttle=throttle.round(3).astype(np.float32)[:, None],
        )
        curve = world.episodes.scenario.rates.curve
        sticks = curve.nearest_sticks(asked_dps[:, None] * np.ones(3))
        self._asked_dps, self._asked_us = curve.setpoint_dps(sticks), (STICK_US * sticks).round()
        controller.reset(self._inputs)
        self.adapts_s: float = getattr(controller, "adapts_s", 0)

    def command(self, tick: int) -> Floats32:
        inputs = self._inputs
        if self._asks and inputs.frame.any():
            arrived = inputs.frame[:, None] > 0
            np.copyto(inputs.setpoint_dps, self._ask * self._asked_dps[tick], where=arrived)
            np.copyto(inputs.sticks_us, self._ask * self._asked_us[tick], where=arrived)
        return self._controller.step(inputs)

    def step(self, motors: Floats32) -> None:
        self._world.step(motors)
