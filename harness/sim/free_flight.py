"""Free-flying aircraft that Python steps, for rigs whose firmware needs every sensor."""

from collections.abc import Mapping

import numpy as np

from harness.core.arrays import Array, Bools, Floats, Floats32
from harness.core.compiled import LANES, block_dtype, kernel, new_blocks, put
from harness.core.constants import GRAVITY_MPS2, RAD_S_PER_RPM
from harness.scenario.draw import Episodes
from harness.sim.clock import NEVER_MS, next_tick, set_up_clock
from harness.sim.model import LAYOUT, move_aircraft, set_up_aircraft

_BLOCK = block_dtype(LAYOUT)
_MOTION = ("position", "velocity", "attitude", "rate", "speed", "specific_force", "ground_rate")


class FreeFlight:
    """A plant of up to `LANES` aircraft. Its arrays are copies, with a row for each episode."""

    lag_ticks = 0

    def __init__(self, tick_hz: float, height_m: float = 0.0) -> None:
        self.tick_hz, self._height_m = tick_hz, height_m

    def reset(self, episodes: Episodes, throttle: Floats) -> None:
        """Level and still at the starting height."""
        self._build(episodes, throttle, faults=True)
        put(self._blocks, "specific_force", [[0, 0, GRAVITY_MPS2]])

    def refit(self, episodes: Episodes, *, faults: bool) -> None:
        """Become these episodes' aircraft, at their time zero, and carry on from this motion."""
        before = self._blocks
        self._build(episodes, np.zeros(len(episodes)), faults)
        for name in _MOTION:
            self._blocks[name] = before[name]

    def _build(self, episodes: Episodes, throttle: Floats, faults: bool) -> None:
        if len(episodes) > LANES:
            raise ValueError(f"at most {LANES} aircraft can be stepped from Python at once")
        self._count, self._blocks = len(episodes), new_blocks(_BLOCK, len(episodes))
        start_m = np.array([[0, 0, self._height_m]])
        set_up_clock(self._blocks, self.tick_hz, self.tick_hz)
        set_up_aircraft(self._blocks, episodes, throttle, free_at_m=start_m, disturbed=faults)

    def step(self, motors: Floats32, ticks: int = 1) -> tuple[Array, Array]:
        """Hold the commands [N, 4], and return the body rates in deg/s and the rotors' rpm."""
        self._blocks["applied"][0, :, : self._count] = motors.T
        _advance(self._blocks, ticks)
        return self.rate_dps, self.rpm

    def place(self, motion: Mapping[str, Floats]) -> None:
        """Set these fields of every aircraft's motion, each from one vector."""
        for name, values in motion.items():
            self._blocks[name] = values[:, None]

    def blow(self, wind_mps: Floats) -> None:
        """Set a steady wind [N, 3], in world axes."""
        put(self._blocks, "wind", wind_mps)
        put(self._blocks, "wind_ms", [[0, NEVER_MS]])

    def turn_on_ground(self, rate_dps: Floats) -> None:
        """Turn aircraft that have landed at these body rates [N, 3], as if by hand."""
        put(self._blocks, "ground_rate", np.radians(rate_dps))

    def _read(self, name: str) -> Floats:
        return np.array(self._blocks[name][0, ..., : self._count].T, np.float64)

    @property
    def position_m(self) -> Floats:
        return self._read("position")

    @property
    def velocity_mps(self) -> Floats:
        return self._read("velocity")

    @property
    def attitude(self) -> Floats:
        """w, x, y, z, from body to world."""
        return self._read("attitude")

    @property
    def yaw_rad(self) -> Floats:
        w, x, y, z = self.attitude.T
        return np.asarray(np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)))

    @property
    def rate_dps(self) -> Floats:
        return np.degrees(self._read("rate"))

    @property
    def rpm(self) -> Floats:
        return self._read("speed") / RAD_S_PER_RPM

    @property
    def specific_force_mps2(self) -> Floats:
        """What a perfect accelerometer reads."""
        return self._read("specific_force")

    @property
    def touched_ground(self) -> Bools:
        """Since the last `reset` or `refit`."""
        return self._read("touched_ground") > 0


@kernel
def _advance(blocks: Array, ticks: int) -> None:
    for _ in range(ticks):
        next_tick(blocks[0])
        move_aircraft(blocks[0])
