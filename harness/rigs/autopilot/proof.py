"""Proof that the MAVLink peer is the firmware that we simulate, and not a real aircraft.

An address proves nothing, since a router can put any vehicle on loopback. So the landed aircraft is
turned at rates that nobody can foresee, and the peer's own gyro telemetry must follow every one.
"""

import random
import time

import numpy as np

from firmware_bridge.mavlink.link import Message
from firmware_bridge.mavlink.wire import gyro_sample
from harness.core.arrays import Floats
from harness.core.errors import RigError
from harness.rigs.autopilot.craft import Craft

TURNS = 3  # each there and back, on three axes; a guess matches one turn once in 1,000
LEAST_DPS, MOST_DPS = 10, 30
TOLERANCE_DPS = 2.0

_TELEMETRY_HZ = 50
_HOLD_S = 0.4
_AGREEING = 4  # the last samples of a turn, all of which must follow it
_CLOCK_SLIP_S = 1.0
# Fields that hold the sender's time since it started, each with its counts a second.
_CLOCKS = {
    "HIGHRES_IMU": ("time_usec", 1e6),
    "TIMESYNC": ("tc1", 1e9),
    "LOCAL_POSITION_NED": ("time_boot_ms", 1e3),
}


class Proof:
    """Exists only if the peer followed. It holds for as long as the peer keeps our time."""

    def __init__(self, craft: Craft) -> None:
        self._craft = craft
        self.in_doubt = False
        self._latest_s: dict[str, float] = {}
        craft.vehicle.stream("HIGHRES_IMU", _TELEMETRY_HZ)
        unforeseeable = random.SystemRandom()  # never the scenario's seed, which can be replayed
        for _ in range(TURNS):
            sizes = [unforeseeable.uniform(LEAST_DPS, MOST_DPS) for _ in range(3)]
            turn_dps = np.array([size * unforeseeable.choice((-1, 1)) for size in sizes])
            self._follow(turn_dps)
            self._follow(-turn_dps)
        self._offset_s = self._clock_offset_s()
        craft.vehicle.is_ground_station = True

    def _follow(self, turn_dps: Floats) -> None:
        craft = self._craft
        follows: list[bool] = []

        def compare(message: Message) -> None:
            if message.get_type() == "HIGHRES_IMU":
                error_dps = np.abs(gyro_sample(message)[1] - turn_dps)
                follows.append(bool(np.all(error_dps < TOLERANCE_DPS)))

        craft.plant.turn_on_ground(turn_dps[None])
        with craft.vehicle.listening(compare):
            for _ in range(20):
                # No faster than the wall clock, so that a real vehicle that shares this system id
                # has time to be heard disagreeing.
                due_s = time.perf_counter() + _HOLD_S / 20
                craft.vehicle.wait(_HOLD_S / 20 - 1e-6)
                time.sleep(max(due_s - time.perf_counter(), 0))
        craft.plant.turn_on_ground(np.zeros((1, 3)))
        since_first = follows[follows.index(True) :] if any(follows) else []
        # The first to agree may be a filter's overshoot passing through.
        if len(since_first) < _AGREEING or not all(since_first[2:]):
            raise self._refusal("its gyro did not follow the values that the simulator was given")

    def _clock_offset_s(self) -> float:
        message = self._craft.vehicle.wait_for("HIGHRES_IMU", 1)
        if message is None:
            raise self._refusal("its gyro telemetry stopped")
        return float(message.time_usec / 1e6 - self._craft.t_s)

    def renew(self) -> None:
        """Raise unless it is still the same firmware: another would have another clock."""
        if self.in_doubt or abs(self._clock_offset_s() - self._offset_s) > _CLOCK_SLIP_S:
            raise self._refusal("its clock no longer follows the simulator's")

    def watch(self, message: Message) -> None:
        """Raise if another vehicle joins under this id: two clocks make the time run backwards."""
        kind = message.get_type()
        if self.in_doubt or kind not in _CLOCKS:
            return
        field, per_s = _CLOCKS[kind]
        if t_s := getattr(message, field) / per_s:  # a TIMESYNC request has none
            if t_s < self._latest_s.get(kind, t_s) - _CLOCK_SLIP_S:
                raise self._refusal("a second vehicle answers under its system id")
            self._latest_s[kind] = t_s

    def _refusal(self, reason: str) -> RigError:
        self.in_doubt = True
        self._craft.guidance = None  # or closing down would still send it setpoints
        self._craft.vehicle.is_ground_station = False
        return RigError(
            f"{self._craft.link.port.address}: this may be a real aircraft, so it is left alone: "
            f"{reason}. Check that this link leads to the simulated firmware, and to nothing else"
        )
