"""A controller that runs a graph's machine code."""

import math

import numpy as np

from firmware_bridge.policy.file import PolicyFile
from harness.controllers.base import Controller, Observed
from harness.controllers.graph.machine import VECTOR_LANES, LinkedCode
from harness.core.arrays import Floats32, Ints


class GraphController(Controller):
    """A row's results are the same, to the bit, whatever other rows fly with it."""

    command: Floats32

    def __init__(self, policy: PolicyFile, loop_hz: float, code: LinkedCode) -> None:
        super().__init__(loop_hz)
        self._policy, self._code, self.adapts_s = policy, code, policy.adapts_s
        self._widths = {name: width for name, width in policy.inputs.items() if name != "state"}
        self.has_extras = len(policy.outputs) > 2

    def reset(self, observed: Observed) -> None:
        self._count = count = len(observed[next(iter(self._widths))])
        groups = -(-count // VECTOR_LANES)
        self._memory = _vectors(len(self._code.memory))
        self._memory[:] = self._code.memory[:, None]
        self._state = _vectors(groups, self._policy.inputs["state"])
        self._flying = _vectors(groups).ravel()
        self._flying[:count] = 1
        self._outputs = {
            name: np.zeros((count, width), np.float32)
            for name, width in self._policy.outputs.items()
            if name != "next_state"
        }
        self._extras = dict(self._outputs)
        self.command = self._extras.pop(next(iter(self._outputs)))
        self._inputs = {name: np.zeros((count, n), np.float32) for name, n in self._widths.items()}
        self._point_at(self._inputs)

    def step(self, observed: Observed, rows: Ints | None = None) -> Floats32:
        chosen = slice(None) if rows is None else rows
        for name, values in self._inputs.items():
            values[chosen] = observed[name]
        if rows is None:
            self._code.call(self._context_address, 0, self._count)
            self.extras = self._extras
            return self.command
        self._flying[:] = 0
        self._flying[rows] = 1
        self._code.call(self._context_address, 0, self._count)
        self._flying[: self._count] = 1
        self.extras = {name: values[rows] for name, values in self._extras.items()}
        return self.command[rows]

    def states(self) -> Floats32:
        """A copy [N, width] of what it remembers."""
        groups, width, _ = self._state.shape
        by_row = np.array(self._state.swapaxes(1, 2), order="C")
        return by_row.reshape(groups * VECTOR_LANES, width)[: self._count]

    def attach(self, observed: Observed) -> tuple[int, int]:
        """The addresses of `MachineCode`'s function and context, for compiled code to call.

        Each call reads these very arrays, and writes `command`.
        """
        arrays = {name: observed[name] for name in self._widths}
        for name, array in arrays.items():
            fits = array.shape == (self._count, self._widths[name]) and array.dtype == np.float32
            if not (fits and array.flags.c_contiguous):
                raise ValueError(f"{name} must be a contiguous float32 array with a row each")
        self._point_at(arrays)
        return self._code.address, self._context_address

    def _point_at(self, inputs: dict[str, Floats32]) -> None:
        self._inputs = inputs
        arrays = [self._memory, self._code.tables, self._state, self._flying]
        arrays += [*inputs.values(), *self._outputs.values()]
        self._context = np.array([array.ctypes.data for array in arrays], np.uint64)
        self._context_address = self._context.ctypes.data


def _vectors(*shape: int) -> Floats32:
    """Zeros [*shape, lanes], aligned as the code expects vectors to be."""
    size = math.prod(shape) * VECTOR_LANES
    floats = np.zeros(size + VECTOR_LANES, np.float32)
    start = -(floats.ctypes.data // 4) % VECTOR_LANES
    return floats[start : start + size].reshape(*shape, VECTOR_LANES)
