"""Fixed steps from a simulator that has none.

`simContinueForTime` counts wall time, so it advances by less than was asked when the machine is
busy. But the physics loop never runs faster than its period, so a request just short of N periods
gives at most N steps. Asking again for what the timestamps say is missing lands on the step.
"""

import time
from collections import Counter

from harness.core.errors import RigError
from harness.rigs.airsim.client import Client, Kinematics
from harness.rigs.airsim.rpc import PATIENCE_S

SHORT_OF_A_PERIOD = 0.05
# A run with more of its steps off time than this was not flown at the rate that it claims.
MOST_OFF_TIME_PCT = 5.0
# Nothing is seen of the time that a step overruns, and the steps that it displaces repeat one
# state. A paused simulator cannot overrun by this much.
LONGEST_OVERRUN_S = 0.01


class AirsimClock:
    def __init__(self, client: Client, vehicle: str) -> None:
        self._client, self._vehicle = client, vehicle
        self._lengths_ns: Counter[int] = Counter()
        self._off_time = 0
        self._checked = 0, 0  # the steps, and those off time, that `require_held` has passed
        self.now_ns = self._due_ns = 0

    def start(self) -> None:
        """Count from the present, forgetting any lateness so far."""
        self.now_ns = self._due_ns = self._client.state(self._vehicle)[0]

    def advance(self, seconds: float) -> Kinematics:
        """Run to the physics step nearest to `seconds` after the last goal; errors never add up."""
        rpc, settings = self._client.rpc, self._client.settings
        step_ns = settings.physics_step_s * 1e9
        began_ns = self.now_ns
        self._due_ns += round(seconds * 1e9)
        kinematics, moved_at = None, time.monotonic()
        while (steps := round((self._due_ns - self.now_ns) / step_ns)) > 0:
            wall_s = (steps - SHORT_OF_A_PERIOD) * settings.wall_step_s
            rpc.wait(rpc.send("simContinueForTime", wall_s), extra_s=wall_s)
            before_ns = self.now_ns
            self.now_ns, kinematics = self._client.state(self._vehicle)
            if self.now_ns > before_ns:
                moved_at = time.monotonic()
            elif time.monotonic() > moved_at + PATIENCE_S:
                raise rpc.failure("is frozen: its clock stands still")
        if (overrun_s := -steps * settings.physics_step_s) > LONGEST_OVERRUN_S:
            raise RigError(
                f"AirSim ran on for {1e3 * overrun_s:.0f} ms that it was not asked to. "
                "Is another program driving it?"
            )
        self._lengths_ns[self.now_ns - began_ns] += 1
        self._off_time += steps != 0
        return kinematics or self._client.state(self._vehicle)[1]

    def require_held(self) -> None:
        """Judge the steps since the last call, so that good flights cannot cover for a bad one."""
        before, self._checked = self._checked, (self._lengths_ns.total(), self._off_time)
        steps, off_time = self._checked[0] - before[0], self._checked[1] - before[1]
        if 100 * off_time > MOST_OFF_TIME_PCT * steps:
            raise RigError(
                f"AirSim overran {off_time} of {steps} steps, so it cannot "
                "hold this rate here; use a lower loop_hz or ClockSpeed, or a quieter machine"
            )

    def facts(self) -> dict[str, float]:
        """The steps achieved so far, from the simulator's timestamps."""
        lengths = self._lengths_ns
        total_ns = sum(length * count for length, count in lengths.items())
        return {
            "step_ms": round(total_ns / lengths.total() / 1e6, 3),
            "shortest_step_ms": round(min(lengths) / 1e6, 3),
            "longest_step_ms": round(max(lengths) / 1e6, 3),
            "overrun_steps_pct": round(100 * self._off_time / lengths.total(), 3),
            "physics_step_ms": round(1e3 * self._client.settings.physics_step_s, 3),
        }
