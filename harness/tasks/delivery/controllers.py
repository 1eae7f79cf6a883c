"""What a delivery controller looks like to a rig, and a scenario's controllers by name."""

from typing import Protocol

import numpy as np

from firmware_bridge.delivery import HEIGHT_PX, STEP_S, check_policy, pack_observation
from firmware_bridge.policy.file import PolicyFile, Runner, open_policy
from harness.controllers.rows import require_separate_rows
from harness.core.arrays import Floats32, Ints
from harness.core.errors import InputError
from harness.core.shipped import locate
from harness.scenario.common import Scenario


class DeliveryController(Protocol):
    """Many drones, each by itself. Drone `2 × episode` starts on the left, but is not told so."""

    def reset(self, drones: int) -> None:
        """Start this many drones."""

    def step(self, observation: Floats32, rows: Ints) -> Floats32:
        """Actions [R, 3] for observations [R, 32] of the drones in `rows`: those still flying."""


class OnnxDelivery:
    """`run` may be another runtime for the same graph, such as its C export."""

    def __init__(self, policy: PolicyFile, run: Runner | None = None) -> None:
        self.policy = policy
        self._run = run or policy.run

    def reset(self, drones: int) -> None:
        self._state = np.zeros((drones, self.policy.inputs["state"]), np.float32)

    def step(self, observation: Floats32, rows: Ints) -> Floats32:
        outputs = self._run({"observation": observation, "state": self._state[rows]})
        self._state[rows] = outputs["next_state"]
        action: Floats32 = outputs["action"]
        return action


def _some_observations(drones: int = 6) -> Floats32:
    random = np.random.default_rng(0)
    boxes = np.sort(random.uniform(0, HEIGHT_PX, (drones, 2, 2, 4)))
    return pack_observation(random.normal(0, 3, (drones, 2)), boxes)


class DeliveryDesign:
    def __init__(self, scenario: Scenario, name: str) -> None:
        self.loop_hz, self.yaw_reversed = 1 / STEP_S, None
        self.facts: dict[str, object] = {}
        self.policy: PolicyFile | None = None
        if (reference := scenario.controllers[name].policy) is not None:
            try:
                self.policy = open_policy(locate("policy", reference), "delivery")
                check_policy(self.policy)
                require_separate_rows(self.policy, observation=_some_observations())
            except InputError as error:
                raise InputError(f"controllers.{name}: {error}") from None

    def controller(self, run: Runner | None = None) -> DeliveryController:
        if self.policy is not None:
            return OnnxDelivery(self.policy, run)
        # Imported late, so that checking a policy does not wait for Numba.
        from harness.tasks.delivery.scripted.controller import ScriptedDelivery

        return ScriptedDelivery()
