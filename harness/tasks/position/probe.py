"""The hover in which a position controller's margins are measured."""

import numpy as np

from harness.controllers.base import Controller
from harness.core.arrays import Bools, Floats, Floats32
from harness.scenario.margins import FREE_AXES
from harness.stability.hover import OperatingPoints
from harness.stability.probe import MIXER, Probe
from harness.tasks.position.loop.world import PositionWorld

_SETTLE_S = 3.0  # for a controller to find its hover, before anything is added
_CM_PER_M = 100

_PUSH = 0.005  # of the commands' range, on every axis
_WINDOW_S, _SAMPLE_HZ = 10, 10  # three windows are flown, and the last two compared
# Motion above this, in cm or degrees, that has not shrunk to this share in a window is a drift.
_STILL, _DECAY = 0.1, 0.85
_RETURN = 0.98  # unless the distance shrinks to this share, as under a slow integrator


class PositionProbe(Probe):
    window_s = 4.0  # with too little gain, a position loop sways at under 1 Hz
    axes = FREE_AXES
    is_free = True

    def hover(self, points: OperatingPoints, ask: Floats32 | None = None) -> "_Hovering":
        return _Hovering(
            PositionWorld(points.episodes, self._loop_hz), self._start(points.episodes)
        )

    def wanders(self, points: OperatingPoints) -> Bools:
        """A steady push is added to the motors, after which position and heading must settle.

        That finds what is too slow for the frequency response, such as an integrator with the
        wrong sign, or a loop that damps the velocity but holds no position.
        """
        loop = self.hover(points.subset(np.arange(len(points)).repeat(2)))
        push = np.outer(np.resize([_PUSH, -_PUSH], 2 * len(points)), MIXER.sum(0))
        ticks, samples = max(round(self._loop_hz / _SAMPLE_HZ), 1), []
        with np.errstate(all="ignore"):  # an unstable loop may overflow
            for tick in range(round(3 * _WINDOW_S * self._loop_hz)):
                if self._stop.is_set():
                    raise KeyboardInterrupt
                loop.step((loop.command(tick) + push).astype(np.float32))
                if tick % ticks == 0:
                    samples.append(loop.place())
            places = np.array(samples)
            _, earlier, later = np.array_split((places[:, ::2] - places[:, 1::2]) / 2, 3)
            settles = later.std(0) < np.maximum(_STILL, _DECAY * earlier.std(0))
            returns = np.abs(later).max(0) < _RETURN * np.abs(earlier).max(0)
        return np.asarray(~(settles | returns).all(1) | loop.strayed().reshape(-1, 2).any(1))


class _Hovering:
    adapts_s = 0.0  # it has already settled when a trial begins

    def __init__(self, world: PositionWorld, controller: Controller) -> None:
        self._world, self._controller = world, controller
        self.rate_dps = np.zeros((len(world.episodes), len(FREE_AXES)), np.float32)
        self.setpoint_dps = np.zeros_like(self.rate_dps)
        controller.reset(world)
        for tick in range(round(_SETTLE_S * world.loop_hz)):
            self.step(self.command(tick))

    def command(self, tick: int) -> Floats32:
        return self._controller.step(self._world)

    def step(self, motors: Floats32) -> None:
        self._world.step(motors)
        # The gyro has no noise here, and the velocity's is the same in both flights of a trial.
        self.rate_dps[:, :3] = self._world["gyro_dps"]
        self.rate_dps[:, 3] = _CM_PER_M * self._world["velocity_mps"][:, 2]

    def place(self) -> Floats:
        """[N, 4]: the true position in cm, and the heading in degrees."""
        w, _, _, z = self._world.read("attitude").T
        return np.column_stack(
            [_CM_PER_M * self._world.read("position"), np.degrees(2 * np.arctan2(z, w))]
        )

    def strayed(self) -> Bools:
        """Two flights that run away together have no difference to show it."""
        error_m = self._world.read("position") - self._world["target_m"]
        return np.asarray(~((error_m**2).sum(1) < self._world.read("stray2")))
