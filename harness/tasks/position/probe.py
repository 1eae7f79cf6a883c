"""The hover in which a position controller's margins are measured."""

import numpy as np

from harness.controllers.base import Controller
from harness.core.arrays import Floats32
from harness.stability.hover import OperatingPoints
from harness.stability.probe import HoverLoop, Probe
from harness.tasks.position.loop.world import PositionWorld

_SETTLE_S = 3.0  # for a controller to find its hover, before anything is added


class PositionProbe(Probe):
    window_s = 4.0  # with too little gain, a position loop sways at under 1 Hz
    is_free = True

    def hover(self, points: OperatingPoints, ask: Floats32) -> HoverLoop:
        return _Hovering(
            PositionWorld(points.episodes, self._loop_hz), self._start(points.episodes)
        )


class _Hovering:
    def __init__(self, world: PositionWorld, controller: Controller) -> None:
        self._world, self._controller = world, controller
        self.rate_dps = world["gyro_dps"]  # which has no noise here
        self.setpoint_dps = np.zeros_like(self.rate_dps)
        controller.reset(world)
        for _ in range(round(_SETTLE_S * world.loop_hz)):
            world.step(controller.step(world))

    def command(self, tick: int) -> Floats32:
        return self._controller.step(self._world)

    def step(self, motors: Floats32) -> None:
        self._world.step(motors)
