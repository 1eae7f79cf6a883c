"""The rate environment as `QuadRate-v0` shows it.

What comes before and after a tick is compiled. In NumPy it would take fifteen times as long as
the tick itself.
"""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from harness.core.arrays import Array, Bools, Floats32
from harness.core.compiled import F, clip, kernel, scalar
from harness.tasks.rate.loop.world import Row
from harness.tasks.rate.scenario import RateScenario
from harness.tasks.rate.training.environment import ACTIVITY_COST_DPS, RateEnvironment, reward_for

if TYPE_CHECKING:
    from torch import Tensor

_Rates = TypeVar("_Rates", float, "Tensor")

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


def observe_axis(
    setpoint_dps: _Rates, gyro_dps: _Rates, last_error: _Rates
) -> tuple[_Rates, _Rates, _Rates]:
    """The error, its change and the setpoint: of numbers here, of tensors in a wrapped actor."""
    error = (setpoint_dps - gyro_dps) / 100
    return error, (error - last_error) * 10, setpoint_dps / 500


_observe_axis, _reward_for = scalar(observe_axis), scalar(reward_for)


class ObservedBatch:
    """Episodes under way. It keeps no views of the world's arrays, so that it can be copied."""

    def __init__(self, scenario: RateScenario, envs: int, random: np.random.Generator) -> None:
        self._env = env = RateEnvironment(scenario, envs, random)
        self.tumbled, self._any_tumbled = np.zeros(envs, np.bool_), False
        self._motors = np.repeat(env.world.inputs.throttle, 4, axis=1)
        memory, cost_dps = np.zeros((envs, MEMORY_SIZE), np.float32), np.zeros(envs, np.float32)
        self._arrays = env.world.shared, self.tumbled, memory, self._motors, cost_dps

    @property
    def out_of_time(self) -> bool:
        """A tick early if a tumbled aircraft would start again only to be cut off at once."""
        return self._env.steps_left <= self._any_tumbled

    def step(self, action: Array) -> None:
        env = self._env
        if action.shape != self._motors.shape or not act(action, *self._arrays, env.loop_hz):
            raise ValueError("an action is 4 finite numbers for each environment")
        if self._any_tumbled:
            env.catch(self.tumbled)
        env.step(self._motors)

    def sense(self) -> tuple[Floats32, Floats32, Floats32]:
        """New arrays of the observation, the columns of `INFO` and the reward."""
        envs = len(self.tumbled)
        observation = np.empty((envs, OBSERVATION_SIZE), np.float32)
        info, reward = np.empty((envs, INFO_SIZE), np.float32), np.empty(envs, np.float32)
        self._any_tumbled = sense(*self._arrays, observation, info, reward)
        return observation, info, reward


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
