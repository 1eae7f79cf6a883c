"""The kind `policy`: an ONNX graph."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from firmware_bridge.policy.envelope import outside
from firmware_bridge.policy.model import model_sha256
from harness.controllers.base import Controller, Interface, LoadedController, Observed
from harness.controllers.rows import keeps_rows_apart
from harness.core.arrays import Floats32, Ints
from harness.core.errors import InputError
from harness.core.shipped import locate
from harness.scenario.controllers import ControllerSpec
from harness.scenario.draw import Episodes
from harness.scenario.files import PolicyKey, Reference

if TYPE_CHECKING:
    from firmware_bridge.policy.file import PolicyFile, Runner


class PolicySpec(ControllerSpec):
    kind = "policy"
    file_keys = (PolicyKey("policy"),)

    policy: Reference
    """A shipped policy, `raptor`, a policy folder or an ONNX file."""
    tensors: dict[str, str] = Field(default_factory=dict)
    """Policy: the graph's own name for each input or output that it names differently."""

    def sha256(self) -> str:
        return model_sha256(locate("policy", self.policy))

    def load(self, interface: Interface) -> LoadedOnnx:
        # Imported late, so that reading a scenario does not wait for ONNX Runtime.
        from firmware_bridge.policy.file import Signature, open_policy

        signature = Signature(
            interface.inputs, interface.output, interface.output_width, interface.optional_inputs
        )
        path = locate("policy", self.policy)
        policy = open_policy(self._renamed(path, interface), interface.task, signature)
        loop_hz = interface.rate_of(path, policy.loop_hz, self.loop_hz)
        if loop_hz is None:
            raise InputError(
                f"{path} has no `loop_hz` in its ONNX metadata; give its rate as `loop_hz` here"
            )
        return LoadedOnnx(interface, loop_hz, policy)

    def _renamed(self, path: Path, interface: Interface) -> Path:
        if not self.tensors:
            return path
        from harness.controllers.onnx_names import renamed_policy

        return renamed_policy(path, self.tensors, interface)


class LoadedOnnx(LoadedController):
    advice = "Export it in evaluation mode, without sampling."
    policy: PolicyFile

    def __init__(self, interface: Interface, loop_hz: float, policy: PolicyFile) -> None:
        super().__init__(interface, loop_hz)
        self.policy = policy
        self.inputs = tuple(name for name in policy.inputs if name != "state")
        self.facts["sha256"] = policy.sha256
        if policy.trained_for:
            self.warnings += outside(policy.trained_for, interface.aircraft())
        mirrored = self.is_mirrored(policy.yaw_reversed)
        self._yaw_reversed = policy.yaw_reversed != mirrored

    def start(self, episodes: Episodes | None = None) -> Controller:
        # Imported late, so that checking a scenario does not wait for LLVM.
        from harness.controllers.graph.compiled import trusted_code
        from harness.controllers.graph.controller import GraphController

        code = trusted_code(self.policy, self._yaw_reversed, self.interface)
        return GraphController(self.policy, self.loop_hz, code) if code else self.in_onnx_runtime()

    def check_on_loading(self) -> None:
        # Compiled code flies each row by itself, and so would hide a graph that does not.
        if not keeps_rows_apart(self.in_onnx_runtime, self.interface):
            raise InputError(self.rows_mixed())

    def in_onnx_runtime(self) -> Controller:
        run = self.policy.for_propellers(self._yaw_reversed)
        return OnnxController(self.policy, self.loop_hz, run)


class OnnxController(Controller):
    """`run` may be another runtime for the same graph, such as its C export."""

    state: Floats32

    def __init__(self, policy: PolicyFile, loop_hz: float, run: Runner | None = None) -> None:
        super().__init__(loop_hz)
        self._inputs = [name for name in policy.inputs if name != "state"]
        self._output, self._state_size = next(iter(policy.outputs)), policy.inputs["state"]
        self._run, self.adapts_s = run or policy.run, policy.adapts_s

    def reset(self, observed: Observed) -> None:
        self.state = np.zeros((len(observed[self._inputs[0]]), self._state_size), np.float32)

    def step(self, observed: Observed, rows: Ints | None = None) -> Floats32:
        feeds = {name: observed[name] for name in self._inputs}
        feeds["state"] = self.state if rows is None else self.state[rows]
        self.extras = outputs = self._run(feeds)
        if rows is None:
            self.state = outputs.pop("next_state")
        else:
            self.state[rows] = outputs.pop("next_state")
        return outputs.pop(self._output)
