"""Training episodes of the position task, for the warm start and as a game against adversaries."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness.core.arrays import Array, Floats32
from harness.core.constants import GRAVITY_MPS2
from harness.core.position_inputs import WIDTHS
from harness.learn.recipes import Target
from harness.learn.rollout import StepResult
from harness.scenario.common import Scenario
from harness.scenario.draw import draw
from harness.tasks.position.loop.world import PositionWorld
from harness.tasks.position.training import policy
from harness.tasks.position.training.family import on_any_aircraft

_HALF_REWARD_M, _HALF_REWARD_CHANGE = 0.15, 0.15  # an error, and a change of command in one step
# At full strength: of the commands' range, and of the weight times the arm.
_MOST_MOTOR_PUSH, _MOST_BODY_PUSH = 0.03, np.array([0.04, 0.04, 0.004])


class TrainingFlights:
    """Batches of episodes, one after another. All start together, and end with the shortest."""

    def __init__(self, scenario: Scenario, envs: int, seed: int, any_aircraft: bool) -> None:
        self.envs, self._scenario, self._seed, self._any = envs, scenario, seed, any_aircraft
        self._batches = 0
        self.start()

    def start(self) -> None:
        first = (self._seed << 24) + self._batches * self.envs
        episodes = draw(self._scenario, first + np.arange(self.envs), training=True)
        self.world = PositionWorld(
            on_any_aircraft(episodes) if self._any else episodes, policy.LOOP_HZ
        )
        self.state = torch.zeros(self.envs, policy.STATE_SIZE)
        self.steps_left = int(self.world.read("end_ms").min() * policy.LOOP_HZ / 1000)
        self._batches += 1
        self.seen()  # which switches the sensors on

    def seen(self) -> dict[str, Tensor]:
        """A copy of the inputs. The limit keeps a lost aircraft's from being infinite."""
        return {name: torch.from_numpy(self.world[name].clip(-1e5, 1e5)) for name in WIDTHS}

    def fly(self, motors: Tensor) -> None:
        self.world.step(motors.detach().numpy())
        self.steps_left -= 1

    @property
    def lost(self) -> Array:
        return np.asarray(self.world.read("cause") > 0)

    def state_dict(self) -> dict[str, object]:
        counts = {"batches": self._batches, "steps_left": self.steps_left}
        return {**counts, "state": self.state.detach(), "world": list(self.world.memory())}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        self._batches = saved["batches"] - 1
        self.start()
        self.steps_left, self.state = saved["steps_left"], saved["state"]
        for memory, values in zip(self.world.memory(), saved["world"], strict=True):
            memory[...] = values


class PositionGame(TrainingFlights):
    """A `TwoPlayerEnv`. An aircraft that is lost earns nothing until its batch ends."""

    observation_size, action_size = policy.OBSERVATION_SIZE, policy.AXES
    push_size, push_hold, best_reward = 4 + 3, 16, 1.0

    def __init__(
        self, scenario: Scenario, envs: int, any_aircraft: bool, target: Target, seed: int
    ) -> None:
        super().__init__(scenario, envs, seed, any_aircraft)
        self._pushes_motors, self._pushes_body = target != "body", target != "motors"

    def start(self) -> None:
        super().start()
        arm_m = np.abs(self.world.read("rotor_at")[:, 0]).mean(1)
        self._body_nm = np.outer(self.world.read("mass") * GRAVITY_MPS2 * arm_m, _MOST_BODY_PUSH)

    def observe(self) -> Floats32:
        observation, self._memory = policy.observe(self.seen(), self.state)
        return observation.nan_to_num().clamp(-100, 100).numpy()

    def step(self, action: Floats32, push: Floats32, strength: float) -> StepResult:
        world, was_lost = self.world, self.lost
        world.push(
            strength * self._pushes_motors * _MOST_MOTOR_PUSH * push[:, :4],
            strength * self._pushes_body * self._body_nm * push[:, 4:],
        )
        motors, self.state = policy.command(torch.from_numpy(action), self._memory)
        change = np.linalg.norm(motors.numpy() - world.read("command"), axis=1)
        self.fly(motors)
        error_m, lost = np.linalg.norm(world["target_m"] - world["position_m"], axis=1), self.lost
        reward = 1 / (1 + error_m / _HALF_REWARD_M + (change / _HALF_REWARD_CHANGE) ** 2)
        result = StepResult(
            np.where(lost, 0, reward).astype(np.float32),
            lost & ~was_lost,
            np.full(self.envs, self.steps_left <= 0),
        )
        if self.steps_left <= 0:
            self.start()
        return result
