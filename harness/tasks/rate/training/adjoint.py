"""Gradients through the real simulator.

Forward, a tick is `RateWorld.step`, with all its noise and faults. Backward, it is the transpose
of the rotor and body equations, linearised about what was flown. That leaves out the small terms:
rotor drag, gyroscopic coupling and the battery.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness.core.arrays import Array, Floats32
from harness.core.compiled import LANES, Block, F, clip, kernel, scalar
from harness.sim.body import DPS_PER_RAD_S, RPM_PER_RAD_S
from harness.tasks.rate.training.environment import RateEnvironment

# A command's gradient is limited as if it changed a body rate by this much in a tick.
COMMAND_LIMIT_DPS = 16


class GradientTape:
    """Steps an environment as part of torch's graph, for up to `ticks` and one backward pass.

    No episode's gradient on a body rate may pass `limit`, or one that oscillates would drown the
    rest of the batch.
    """

    def __init__(self, env: RateEnvironment, ticks: int, limit: float) -> None:
        self.env, self.limit = env, np.float32(limit)
        self.tick = 0
        self.rpm, self.applied, by_applied = np.zeros((3, ticks, env.envs, 4), np.float32)
        self.by_new_rate, by_rate = np.zeros((2, env.envs, 3), np.float32)
        by_speed, self.by_motors = np.zeros((2, env.envs, 4), np.float32)
        history, by_rates = (self.rpm, self.applied), (self.by_new_rate, by_rate)
        self.arrays = (*history, *by_rates, by_speed, by_applied, self.by_motors)  # for `step_back`

    def fly(self, tick: int, motors: Floats32) -> None:
        """Step the environment, and keep what the backward pass needs."""
        self.rpm[tick] = self.env.world.inputs.rpm
        self.env.step(motors)
        self.applied[tick] = self.env.world.applied

    def step(self, motors: Tensor) -> tuple[Tensor, Tensor]:
        """The next gyro sample and the true error, each [N, 3] in deg/s."""
        return _SimulatorStep.apply(motors, self)  # type: ignore[no-any-return, no-untyped-call]

    def forward(self, motors: Tensor) -> tuple[Tensor, Tensor]:
        world = self.env.world
        self.fly(self.tick, motors.numpy())
        gyro_dps, error_dps = world.inputs.gyro_dps.copy(), world.error_dps.copy()
        return torch.from_numpy(gyro_dps), torch.from_numpy(error_dps)

    def backward(self, tick: int, by_new_rate: Tensor) -> Tensor:
        self.by_new_rate[:] = by_new_rate.numpy()
        _all_back(self.env.world.blocks, tick, self.limit, self.arrays)
        return torch.tensor(self.by_motors)


class _SimulatorStep(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, motors: Tensor, tape: GradientTape) -> tuple[Tensor, Tensor]:
        context.tape, context.tick = tape, tape.tick
        sensed = tape.forward(motors.detach())
        tape.tick += 1
        return sensed

    @staticmethod
    def backward(context: Any, by_gyro: Tensor, by_error: Tensor) -> tuple[Tensor, None]:
        # Each tick's gyro feeds the next tick's motors, so torch calls these in reverse order.
        return context.tape.backward(context.tick, (by_gyro - by_error).contiguous()), None


@kernel
def _all_back(blocks: Array, tick: int, limit: Any, arrays: tuple[Floats32, ...]) -> None:
    for n in range(len(arrays[2])):
        step_back(blocks[n // LANES], n % LANES, n, tick, limit, arrays)


@scalar
def step_back(
    b: Block, i: int, n: int, tick: int, limit: float, arrays: tuple[Floats32, ...]
) -> None:
    """Undo one tick of `sim.body.move_body` for episode `n`, which is lane `i` of its block.

    `by_x` is the gradient of the loss by x.
    """
    rpm, applied, by_new_rate, by_rate, by_speed, by_applied, by_motors = arrays
    dt = b.dt * F(b.divider)
    for a in range(3):
        by_rate[n, a] = clip(by_rate[n, a] + by_new_rate[n, a], -limit, limit)
    by_roll = by_pitch = by_yaw = F(0)  # by the torques
    for a in range(3):
        by_impulse = by_rate[n, a] * DPS_PER_RAD_S * dt
        by_roll += b.inverse_inertia[a, 0, i] * by_impulse
        by_pitch += b.inverse_inertia[a, 1, i] * by_impulse
        by_yaw += b.inverse_inertia[a, 2, i] * by_impulse

    late_ticks = b.delay_ticks[i] + np.int32(F(1) / b.esc_gain[i] - F(0.5))  # its lag as a delay
    arrives = tick + (late_ticks + b.divider // 2) // b.divider
    for m in range(4):
        u, speed = applied[tick, n, m], rpm[tick, n, m] / RPM_PER_RAD_S
        root = np.sqrt(max(u, F(1e-3)))
        target = b.curve[0, i] + u * (b.curve[1, i] + u * b.curve[2, i]) + root * b.curve[3, i]
        slope = b.curve[1, i] + F(2) * u * b.curve[2, i] + F(0.5) * b.curve[3, i] / root
        inverse_lag = b.inverse_lag[m, i] * (F(1) + b.lag_skew[i] * np.sign(target - speed))
        free = -b.max_fall[i] < (target - speed) * inverse_lag < b.max_rise[i]
        by_accel = dt * by_speed[n, m] - b.spin[m] * b.rotor_inertia[i] * by_yaw
        by_target = inverse_lag * by_accel if free else F(0)

        x, y = b.rotor_at[m, 0, i] - b.centre[0, i], b.rotor_at[m, 1, i] - b.centre[1, i]
        by_thrust = y * by_roll - x * by_pitch - b.spin[m] * b.torque_per_thrust[i] * by_yaw
        by_speed[n, m] += F(2) * b.thrust_factor[m, i] * speed * by_thrust - by_target
        by_applied[tick, n, m] = slope * by_target
        by_motors[n, m] = by_applied[arrives, n, m] if arrives < len(applied) else F(0)
