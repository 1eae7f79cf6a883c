"""Betaflight as a `RateController`, for rigs that step one tick at a time."""

from collections.abc import Sequence

import numpy as np

from harness.controllers.betaflight.configure import new_loops
from harness.controllers.betaflight.loop import WHOLE_TICK, step, throttle_channel
from harness.core.arrays import Array, Floats32
from harness.core.betaflight import Settings
from harness.core.compiled import LANES, kernel, take
from harness.core.inputs import RateInputs
from harness.core.rates import RateCurve

# The signals that traces keep, in thousandths of the motor range, and their fields in a block.
TERMS = {f"{term}_term": term for term in "pidf"}


@kernel
def _step_all(
    blocks: Array,
    frame: Array,
    sticks_us: Array,
    setpoint_dps: Array,
    throttle: Array,
    gyro_dps: Array,
    rpm: Array,
    motors: Array,
) -> None:
    for index in range(len(blocks)):
        b, first = blocks[index], index * LANES
        lanes = min(LANES, len(frame) - first)
        for i in range(lanes):
            b.frame[i] = frame[first + i]
            b.throttle_us[i] = throttle_channel(throttle[first + i, 0], b.min_check)
            for a in range(3):
                b.sticks_us[a, i] = sticks_us[first + i, a]
                b.setpoint_dps[a, i] = setpoint_dps[first + i, a]
                b.gyro_dps[a, i] = gyro_dps[first + i, a]
            for m in range(4):
                b.rpm[m, i] = rpm[first + i, m]
        step(b, WHOLE_TICK)
        for i in range(lanes):
            for m in range(4):
                motors[first + i, m] = b.motors[m, i]


class BetaflightController:
    """One tune at one loop rate. `rates` is the curve that made the inputs' setpoints.

    With `by_block`, each block of `LANES` aircraft has its own tune instead.
    """

    def __init__(
        self,
        settings: Settings,
        loop_hz: float,
        rates: RateCurve,
        by_block: Sequence[Settings] = (),
    ) -> None:
        self._tunes = by_block or settings
        self.settings, self.loop_hz, self.rates = settings, loop_hz, rates

    @property
    def extras(self) -> dict[str, Floats32]:
        return {name: take(self.blocks, term, self._count) for name, term in TERMS.items()}

    def reset(self, inputs: RateInputs) -> None:
        self._count = len(inputs.frame)
        self.blocks = new_loops(
            self._tunes, self.loop_hz, inputs.link_hz, inputs.throttle, self.rates
        )

    def step(self, inputs: RateInputs) -> Floats32:
        motors = np.empty((len(inputs.frame), 4), np.float32)
        _step_all(
            self.blocks,
            inputs.frame,
            inputs.sticks_us,
            inputs.setpoint_dps,
            inputs.throttle,
            inputs.gyro_dps,
            inputs.rpm,
            motors,
        )
        return motors
