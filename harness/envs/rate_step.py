"""What `QuadRate-v0` does before and after a tick of the simulator, compiled.

In NumPy this would take fifteen times as long as the tick itself.
"""

from typing import Any

import numpy as np

from harness.core.arrays import Bools, Floats32
from harness.core.compiled import F, clip, kernel, scalar
from harness.envs.rate_flight import ACTIVITY_COST_DPS, reward_for
from harness.tasks.rate.loop.world import Row

OBSERVATION_SIZE = 14
MEMORY_SIZE = 7  # the last observation's error, and the last action
OBSERVATION_LIMIT = 100.0
TUMBLING_DPS = 2200  # beyond any setpoint, and beyond what a gyro can read
# The centre of mass is held still, so without this a policy could raise all four motors for free.
COLLECTIVE_COST_DPS = 10  # for each full scale between the motors' mean and the throttle

INFO = {  # columns of `sense`'s `info`
    "setpoint_dps": slice(0, 3),
    "gyro_dps": slice(3, 6),
    "error_dps": slice(6, 9),
    "throttle": slice(9, 10),
    "motors": slice(10, 14),
}
INFO_SIZE = 14
_SETPOINT, _GYRO, _THROTTLE, _RATE, _ERROR = map(
    int, (Row.SETPOINT, Row.GYRO, Row.THROTTLE, Row.RATE, Row.ERROR)
)


def observe_axis(setpoint_dps: Any, gyro_dps: Any, last_error: Any) -> tuple[Any, Any, Any]:
    """The error, its change and the setpoint: of numbers here, of tensors in a wrapped actor."""
    error = (setpoint_dps - gyro_dps) / 100
    return error, (error - last_error) * 10, setpoint_dps / 500


_observe_axis, _reward_for = scalar(observe_axis), scalar(reward_for)


@kernel
def act(
    action: Floats32,
    shared: Floats32,
    tumbled: Bools,
    memory: Floats32,
    motors: Floats32,
    cost_dps: Floats32,
    loop_hz: float,
) -> bool:
    """Set `motors`, and what they cost. False, with nothing set, if an action is not finite."""
    for value in action.flat:
        if not np.isfinite(value):
            return False
    for n in range(len(action)):
        throttle, change, total = shared[_THROTTLE, n], F(0), F(0)
        for m in range(4):
            memory[n, 3 + m] = F(0) if tumbled[n] else clip(action[n, m], F(-1), F(1))
            command = clip(throttle + memory[n, 3 + m], F(0), F(1))
            change += abs(command - motors[n, m])
            total += command
            motors[n, m] = command
        activity, collective = change / 4 * loop_hz, abs(total / 4 - throttle)
        cost_dps[n] = ACTIVITY_COST_DPS * activity + COLLECTIVE_COST_DPS * collective
    return True


@kernel
def sense(
    shared: Floats32,
    tumbled: Bools,
    memory: Floats32,
    motors: Floats32,
    cost_dps: Floats32,
    observation: Floats32,
    info: Floats32,
    reward: Floats32,
) -> bool:
    """Fill the last three, and move `tumbled` and `memory` on. True if any aircraft tumbles."""
    any_tumbled = False
    for n in range(len(reward)):
        restarted, tumbled[n], error_dps = tumbled[n], False, F(0)
        for a in range(3):
            setpoint_dps, gyro_dps = shared[_SETPOINT, 3 * n + a], shared[_GYRO, 3 * n + a]
            parts = _observe_axis(setpoint_dps, gyro_dps, F(0) if restarted else memory[n, a])
            for part in range(3):
                observation[n, 3 * part + a] = clip(
                    parts[part], -OBSERVATION_LIMIT, OBSERVATION_LIMIT
                )
            memory[n, a] = observation[n, a]
            info[n, a], info[n, 3 + a] = setpoint_dps, gyro_dps
            info[n, 6 + a] = shared[_ERROR, 3 * n + a]
            error_dps += abs(info[n, 6 + a]) / F(3)
            tumbled[n] |= not abs(shared[_RATE, 3 * n + a]) < TUMBLING_DPS
        for m in range(4):
            observation[n, 10 + m], info[n, 10 + m] = memory[n, 3 + m], motors[n, m]
        observation[n, 9] = info[n, 9] = shared[_THROTTLE, n]
        reward[n] = 0 if restarted else _reward_for(error_dps + cost_dps[n])
        any_tumbled |= tumbled[n]
    return any_tumbled
