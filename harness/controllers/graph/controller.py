"""A controller that runs a graph's machine code."""

from dataclasses import dataclass

import numpy as np

from firmware_bridge.policy.file import PolicyFile
from harness.controllers.base import Controller, Observed
from harness.controllers.graph.machine import VECTOR_LANES, LinkedCode
from harness.core.arrays import Array, Floats32, Ints, aligned_zeros


@dataclass(frozen=True)
class Calls:
    """Successive steps of a `MachineCode`, for compiled code to make."""

    function: int  # its address
    contexts: Ints  # the address of each step's
    extras: dict[str, Floats32]  # [steps, rows, width]: the outputs beside the command
    kept_alive: list[Array]  # what those addresses point at


class GraphController(Controller):
    """A row's results are the same, to the bit, whatever other rows fly with it."""

    command: Floats32

    def __init__(self, policy: PolicyFile, loop_hz: float, code: LinkedCode) -> None:
        super().__init__(loop_hz)
        self._policy, self._code, self.adapts_s = policy, code, policy.adapts_s
        self._widths = {name: width for name, width in policy.inputs.items() if name != "state"}
        outputs = {name: width for name, width in policy.outputs.items() if name != "next_state"}
        self._command_width, self._extra_widths = outputs.pop(next(iter(outputs))), outputs

    def reset(self, observed: Observed) -> None:
        self._count = count = len(observed[next(iter(self._widths))])
        groups = -(-count // VECTOR_LANES)
        self._memory = aligned_zeros((groups, len(self._code.memory), VECTOR_LANES), np.float32)
        self._memory[:] = self._code.memory[:, None]
        self._state = self._memory[:, : self._policy.inputs["state"]]
        self._flying = aligned_zeros((groups * VECTOR_LANES,), np.int32)
        self._flying[:count] = -1
        self.command = np.zeros((count, self._command_width), np.float32)
        self._inputs = {name: np.zeros((count, n), np.float32) for name, n in self._widths.items()}
        calls = self.attach(self._inputs, 1)
        self._calls, self._context_address = calls, int(calls.contexts[0])
        self._extras = {name: values[0] for name, values in calls.extras.items()}

    def step(self, observed: Observed, rows: Ints | None = None) -> Floats32:
        chosen = slice(None) if rows is None else rows
        for name, values in self._inputs.items():
            values[chosen] = observed[name]
        if rows is None:
            self._code.call(self._context_address, 0, self._count)
            self.extras = self._extras
            return self.command
        self._flying[:] = 0
        self._flying[rows] = -1
        self._code.call(self._context_address, 0, self._count)
        self._flying[: self._count] = -1
        self.extras = {name: values[rows] for name, values in self._extras.items()}
        return self.command[rows]

    def states(self) -> Floats32:
        """A copy [N, width] of what it remembers."""
        groups, width, _ = self._state.shape
        by_row = np.array(self._state.swapaxes(1, 2), order="C")
        return by_row.reshape(groups * VECTOR_LANES, width)[: self._count]

    def set_states(self, states: Floats32) -> None:
        rows = np.arange(self._count)
        self._state[rows // VECTOR_LANES, :, rows % VECTOR_LANES] = states

    def attach(self, observed: Observed, steps: int) -> Calls:
        """So many calls, each of which reads these very arrays and writes `command`."""
        inputs = [observed[name] for name in self._widths]
        for (name, width), array in zip(self._widths.items(), inputs, strict=True):
            fits = array.shape == (self._count, width) and array.dtype == np.float32
            if not (fits and array.flags.c_contiguous):
                raise ValueError(f"{name} must be a contiguous float32 array with a row each")
        extras = {
            name: np.zeros((steps, self._count, width), np.float32)
            for name, width in self._extra_widths.items()
        }
        shared = [self._memory, self._code.tables, self._flying, *inputs, self.command]
        columns = [np.full(steps, array.ctypes.data, np.int64) for array in shared]
        addresses = np.column_stack([*columns, *map(_row_addresses, extras.values())])
        return Calls(self._code.address, _row_addresses(addresses), extras, [addresses, *shared])


def _row_addresses(array: Array) -> Ints:
    return array.ctypes.data + array.strides[0] * np.arange(len(array), dtype=np.int64)
