"""A policy run on the live gyro, with its commands going nowhere. It has no link to send on."""

import math
import time

import numpy as np

from firmware_bridge.runtimes.runtime import LoadedPolicy

THROTTLE = 0.3  # near hover, where the mixer has room both ways; the sticks are centred
_CATCH_UP_S = 0.1  # a longer gap in the gyro is skipped, not stepped through


class Shadow:
    """Steps at the policy's rate on the gyro's clock, holding each sample until the next."""

    def __init__(self, policy: LoadedPolicy) -> None:
        self.policy = policy
        self.step_s: list[float] = []
        self.fresh = 0
        self.invalid = 0
        self.motors: list[np.typing.NDArray[np.float32]] = []  # one for each gyro sample
        self._inputs = policy.zero_inputs()
        self._inputs["throttle"][:] = THROTTLE
        self._start_s: float | None = None
        self._tick = -1
        self._last = np.full(4, np.nan, np.float32)

    def take(self, t_s: float, gyro_dps: tuple[float, float, float]) -> None:
        self._start_s = t_s if self._start_s is None else self._start_s
        tick = round((t_s - self._start_s) * self.policy.loop_hz)
        for _ in range(min(tick - self._tick - 1, math.ceil(_CATCH_UP_S * self.policy.loop_hz))):
            self._step()
        self._inputs["gyro_dps"][0] = gyro_dps
        if tick > self._tick:
            self._tick = tick
            self.fresh += 1
            self._step()
        self.motors.append(self._last)

    def _step(self) -> None:
        start = time.perf_counter()
        outputs = self.policy.run(self._inputs)
        self.step_s.append(time.perf_counter() - start)
        self._inputs["state"] = outputs["next_state"]
        self._last = np.array(outputs["motors"][0])
        self.invalid += not np.all(np.abs(self._last - 0.5) <= 0.500001)

    def metrics(self, seconds: float) -> dict[str, float]:
        if not self.step_s:
            return {}
        return {
            "shadow_fresh_pct": min(100, 100 * self.fresh / (seconds * self.policy.loop_hz)),
            "shadow_invalid_pct": 100 * self.invalid / len(self.step_s),
            "shadow_step_p99_ms": 1000 * float(np.percentile(self.step_s, 99)),
        }
