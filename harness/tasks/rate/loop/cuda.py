"""A `RateWorld` moved to the GPU."""

from typing import Any

import numpy as np
from numba import cuda

from harness.core.compiled import LANES
from harness.core.cuda import from_one_lane_each, launch, on_device, one_lane_each
from harness.tasks.rate.loop.world import WHOLE_STEP, RateWorld, advance_block

_cuda: Any = cuda
_advance_block = on_device(advance_block)


class CudaWorld:
    """Flies on from where `world` is, which is not changed. The arrays are device arrays."""

    def __init__(self, world: RateWorld) -> None:
        self.episodes = count = len(world.episodes)
        by_episode = np.moveaxis(world.delay_line, -1, 1).reshape(-1, *world.delay_line.shape[1:3])
        self.blocks = _cuda.to_device(one_lane_each(world.blocks, count))
        self.shared = _cuda.to_device(world.shared)  # laid out as the world's
        self.motors = _cuda.to_device(np.zeros((count, 4), np.float32))
        self._lines = _cuda.to_device(by_episode[:count, :, :, None].copy())
        self._recording = _cuda.to_device(world.recording.copy())
        self._no_trace = _cuda.to_device(np.zeros((1, 0, 1), np.float32))

    def copy_to(self, world: RateWorld) -> None:
        """Bring the world that this was made from to the same tick."""
        from_one_lane_each(self.blocks.copy_to_host(), world.blocks)
        world.shared[:] = self.shared.copy_to_host()
        block, lane = np.divmod(np.arange(self.episodes), LANES)
        world.delay_line[block, :, :, lane] = self._lines.copy_to_host()[..., 0]

    def step(self) -> None:
        """One controller tick with the commands in `motors`."""
        arrays = self.blocks, self._lines, self._recording, self._no_trace, self.shared, self.motors
        launch(_advance, self.episodes, *arrays)


@_cuda.jit  # type: ignore[untyped-decorator]
def _advance(blocks: Any, lines: Any, recording: Any, trace: Any, shared: Any, motors: Any) -> None:
    n = cuda.grid(1)  # type: ignore[attr-defined]
    if n < len(blocks):
        _advance_block(blocks[n], lines[n], recording, trace, 1, shared, motors, WHOLE_STEP, n)
