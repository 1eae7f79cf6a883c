"""The warm start's flights on a GPU: simulator, policy and their gradients.

The weights and their optimiser stay on the CPU, where their few thousand numbers are quick.
"""

from typing import Any

import numpy as np
import torch
from numba import cuda
from torch import Tensor

from harness.core.arrays import Array, Floats32
from harness.core.cuda import SIMULATED, launch, on_device
from harness.tasks.rate.loop.cuda import CudaWorld
from harness.tasks.rate.loop.world import Row, rows_of
from harness.tasks.rate.training.adjoint import GradientTape, step_back
from harness.tasks.rate.training.features import (
    BeforeTick,
    FeatureEnv,
    FeatureEnvState,
    Flown,
)
from harness.tasks.rate.training.policy import FoldedWeights

_cuda: Any = cuda
_step_back = on_device(step_back)


def _tensor(device_array: Any) -> Tensor:
    """The same memory, as torch sees it. Numba's CUDA simulator keeps it in a NumPy array."""
    if SIMULATED:
        return torch.from_numpy(device_array._ary)
    return torch.as_tensor(device_array, device="cuda")


class CudaFeatureEnv(FeatureEnv):
    """For `PlantGradient` without an adversary. Each batch is set up on the CPU, and then moved."""

    def _begin(self) -> None:
        super()._begin()
        self.world = CudaWorld(self.base.world)
        shared = _tensor(self.world.shared)
        self.rows: dict[Row, Tensor] = {row: rows_of(shared, row) for row in Row}
        self.setpoint_dps, self.gyro_dps, self.throttle = (
            self.rows[row] for row in (Row.SETPOINT, Row.GYRO, Row.THROTTLE)
        )
        self.commands = _tensor(self.world.motors)
        self.state = self.state.to(shared.device)

    def state_dict(self) -> FeatureEnvState:
        self.world.copy_to(self.base.world)
        return super().state_dict()

    def fly(self, ticks: int, weights: FoldedWeights, before_tick: BeforeTick) -> Flown:
        tape = _CudaGradientTape(self, ticks, self.gradient_limit)
        return self.fly_in_torch(tape, ticks, weights, before_tick)


class _CudaGradientTape(GradientTape):
    def __init__(self, env: CudaFeatureEnv, ticks: int, limit: float) -> None:
        self._on_gpu, self.limit, self.tick = env, np.float32(limit), 0
        history, rates, motors = (ticks, env.envs, 4), (env.envs, 3), (env.envs, 4)
        # In the order that `step_back` takes them.
        shapes = history, history, rates, rates, motors, history, motors
        self._arrays = [_cuda.device_array(shape, np.float32) for shape in shapes]
        tensors = [_tensor(array).zero_() for array in self._arrays]
        self._rpm, self._applied, self._by_new_rate, *_, self._by_motors = tensors

    def forward(self, motors: Tensor) -> tuple[Tensor, Tensor]:
        env, rows = self._on_gpu, self._on_gpu.rows
        self._rpm[self.tick] = rows[Row.RPM]
        env.commands.copy_(motors)
        env.world.step()
        env.base.steps_flown += 1
        self._applied[self.tick] = rows[Row.APPLIED]
        return rows[Row.GYRO].clone(), rows[Row.ERROR].clone()

    def backward(self, tick: int, by_new_rate: Tensor) -> Tensor:
        self._by_new_rate.copy_(by_new_rate)
        env = self._on_gpu
        launch(_all_back, env.envs, env.world.blocks, tick, self.limit, *self._arrays)
        return self._by_motors.clone()


@_cuda.jit  # type: ignore[untyped-decorator]
def _all_back(
    blocks: Array,
    tick: int,
    limit: float,
    rpm: Floats32,
    applied: Floats32,
    by_new_rate: Floats32,
    by_rate: Floats32,
    by_speed: Floats32,
    by_applied: Floats32,
    by_motors: Floats32,
) -> None:
    n = cuda.grid(1)  # type: ignore[attr-defined]
    if n < len(blocks):
        arrays = rpm, applied, by_new_rate, by_rate, by_speed, by_applied, by_motors
        _step_back(blocks[n], 0, n, tick, limit, arrays)
