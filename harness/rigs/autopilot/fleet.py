"""The aircraft of one run on one simulated clock, and bringing them to a hover."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from firmware_bridge.mavlink.link import Link
from harness.core.arrays import Floats
from harness.rigs.autopilot.craft import Craft, Guidance

_CLIMB_MPS, _SINK_MPS, _TURN_DPS = 2.5, 1.25, 60.0
_GAIN_PER_S = 1.2
_HOVER_S, _STEADY_S = 60.0, 0.5  # simulated


def climb_mps(craft: Craft, height_m: float) -> float:
    error_m = height_m - craft.plant.position_m[0, 2]
    return float(np.clip(_GAIN_PER_S * error_m, -_SINK_MPS, _CLIMB_MPS))


def hovering(craft: Craft, height_m: float) -> Guidance:
    def guidance() -> tuple[Floats, float]:
        yaw_dps = -2 * _GAIN_PER_S * math.degrees(craft.plant.yaw_rad[0])
        velocity = np.array([0, 0, climb_mps(craft, height_m)])
        return velocity, float(np.clip(yaw_dps, -_TURN_DPS, _TURN_DPS))

    return guidance


class Fleet:
    """It is each vehicle's `Clock`, so that waiting on any of them moves all of them on."""

    def __init__(self, crafts: list[Craft]) -> None:
        self.crafts = crafts

    def now_s(self) -> float:
        return self.crafts[0].t_s

    def idle(self, link: Link, at_most_s: float) -> None:
        self.advance()

    def advance(self) -> None:
        for craft in self.crafts:
            craft.advance()

    def run(self, seconds: float, until: Callable[[], bool] = lambda: False) -> bool:
        """Returns whether `until` cut it short. It is asked every 20 ms."""
        hz = self.crafts[0].hz
        for sample in range(round(seconds * hz)):
            if sample % round(hz / 50) == 0 and until():
                return True
            self.advance()
        return False

    def hold(self, heights_m: Sequence[float], seconds: float) -> None:
        """Head for a hover for this long, and see that each is still flying as told."""
        for craft, height_m in zip(self.crafts, heights_m, strict=True):
            craft.guidance = hovering(craft, height_m)
        self.run(seconds)
        for craft in self.crafts:
            craft.require_flying()

    def hover(self, heights_m: Sequence[float]) -> None:
        """Bring each to rest at its height, facing forward."""
        self.hold(heights_m, seconds=0)
        moving_s = self.now_s()
        restless = self.crafts[:1]

        def steady() -> bool:
            nonlocal moving_s
            for craft, height_m in zip(self.crafts, heights_m, strict=True):
                craft.require_flying()
                plant = craft.plant
                if (
                    abs(plant.position_m[0, 2] - height_m) > max(0.2, 0.03 * height_m)
                    or np.abs(plant.velocity_mps).max() > 0.2
                    or np.abs(plant.rate_dps).max() > 3
                    or abs(math.degrees(plant.yaw_rad[0])) > 2
                ):
                    moving_s, restless[0] = self.now_s(), craft
            return self.now_s() - moving_s > _STEADY_S

        pairs = zip(self.crafts, heights_m, strict=True)
        furthest_m = max(abs(craft.plant.position_m[0, 2] - height_m) for craft, height_m in pairs)
        if not self.run(_HOVER_S + furthest_m / _SINK_MPS, until=steady):
            raise restless[0].trouble("did not hover steadily; do its gains suit this airframe?")
