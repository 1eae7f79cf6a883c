"""The warm start's flights on a GPU: simulator, policy and their gradients.

The weights and their optimiser stay on the CPU, where their few thousand numbers are quick.
"""

import copy
from typing import Any

import numpy as np
import torch
from numba import cuda
from torch import Tensor

from harness.core.cuda import SIMULATED, launch, on_device
from harness.learn.rate_adjoint import Tape, step_back
from harness.learn.rate_game import RateGame
from harness.tasks.rate.loop.cuda import CudaWorld
from harness.tasks.rate.loop.world import Row, rows_of

_cuda: Any = cuda
_step_back = on_device(step_back)


def _tensor(device_array: Any) -> Tensor:
    """The same memory, as torch sees it. Numba's CUDA simulator keeps it in a NumPy array."""
    if SIMULATED:
        return torch.from_numpy(device_array._ary)
    return torch.as_tensor(device_array, device="cuda")


class CudaRateGame(RateGame):
    """For `PlantGradient` without an adversary. Each batch is set up on the CPU, and then moved."""

    def _begin(self) -> None:
        super()._begin()
        self.world = CudaWorld(self.flight.world)
        shared = _tensor(self.world.shared)
        self.rows: dict[Row, Tensor] = {row: rows_of(shared, row) for row in Row}
        self.setpoint_dps, self.gyro_dps, self.throttle = (
            self.rows[row] for row in (Row.SETPOINT, Row.GYRO, Row.THROTTLE)
        )
        self.commands = _tensor(self.world.motors)
        self.state = self.state.to(shared.device)
        self.filters = copy.deepcopy(self.policy.filters).to(shared.device)

    def state_dict(self) -> dict[str, Any]:
        self.world.copy_to(self.flight.world)
        return super().state_dict()

    def tape(self, ticks: int, limit: float) -> Tape:
        return _CudaTape(self, ticks, limit)


class _CudaTape(Tape):
    def __init__(self, game: CudaRateGame, ticks: int, limit: float) -> None:
        self.game, self.limit, self.tick = game, np.float32(limit), 0
        history, rates, motors = (ticks, game.envs, 4), (game.envs, 3), (game.envs, 4)
        # In the order that `step_back` takes them.
        shapes = history, history, rates, rates, motors, history, motors
        self._arrays = [_cuda.device_array(shape, np.float32) for shape in shapes]
        tensors = [_tensor(array).zero_() for array in self._arrays]
        self._rpm, self._applied, self._by_new_rate, *_, self._by_motors = tensors

    def forward(self, motors: Tensor) -> tuple[Tensor, Tensor]:
        game, rows = self.game, self.game.rows
        self._rpm[self.tick] = rows[Row.RPM]
        game.commands.copy_(motors)
        game.world.step()
        game.flight.steps_flown += 1
        self._applied[self.tick] = rows[Row.APPLIED]
        return rows[Row.GYRO].clone(), rows[Row.ERROR].clone()

    def backward(self, tick: int, by_new_rate: Tensor) -> Tensor:
        self._by_new_rate.copy_(by_new_rate)
        launch(_all_back, self.game.envs, self.game.world.blocks, tick, self.limit, *self._arrays)
        return self._by_motors.clone()


@_cuda.jit  # type: ignore[untyped-decorator]
def _all_back(
    blocks: Any,
    tick: int,
    limit: float,
    rpm: Any,
    applied: Any,
    by_new_rate: Any,
    by_rate: Any,
    by_speed: Any,
    by_applied: Any,
    by_motors: Any,
) -> None:
    n = cuda.grid(1)  # type: ignore[attr-defined]
    if n < len(blocks):
        arrays = rpm, applied, by_new_rate, by_rate, by_speed, by_applied, by_motors
        _step_back(blocks[n], 0, n, tick, limit, arrays)
