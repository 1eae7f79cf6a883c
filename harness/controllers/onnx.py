"""An ONNX policy as a rate controller."""

import numpy as np

from firmware_bridge.policy.file import PolicyFile, Runner
from harness.core.arrays import Floats32
from harness.core.inputs import RateInputs


class PolicyController:
    """`run` may be another runtime for the same graph, such as its C export."""

    def __init__(self, policy: PolicyFile, loop_hz: float, run: Runner | None = None) -> None:
        self.loop_hz = loop_hz
        self.extras: dict[str, Floats32] = {}
        self._state_size = policy.inputs["state"]
        self._run = run or policy.run

    def reset(self, inputs: RateInputs) -> None:
        self._state = np.zeros((len(inputs.frame), self._state_size), np.float32)

    def step(self, inputs: RateInputs) -> Floats32:
        self.extras = outputs = self._run(
            {
                "setpoint_dps": inputs.setpoint_dps,
                "gyro_dps": inputs.gyro_dps,
                "throttle": inputs.throttle,
                "state": self._state,
            }
        )
        self._state = outputs.pop("next_state")
        motors: Floats32 = outputs.pop("motors")
        return motors
