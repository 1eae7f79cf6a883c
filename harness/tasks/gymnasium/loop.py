"""Policies in a Gymnasium environment."""

import math
from collections.abc import Callable

import numpy as np

from firmware_bridge.policy.file import PolicyFile, open_policy
from harness.controllers.rows import require_separate_rows
from harness.core.arrays import Bools, Floats, Floats32, Ints
from harness.core.errors import InputError
from harness.core.flights import Flights, join
from harness.core.shipped import locate
from harness.rigs.base import Rig, RigOptions
from harness.scenario.common import MIN_GATED_EPISODES
from harness.scenario.draw import Episodes, draw
from harness.tasks.gymnasium.scenario import GymnasiumScenario, Success
from harness.tasks.gymnasium.world import GymnasiumWorld, conditions

BATCH = 50  # enough to hide the cost of calling the policy

Actor = Callable[[Ints], Floats32]  # the actions of some of a world's environments


class GymnasiumRig(Rig):
    scenario: GymnasiumScenario

    def __init__(self, scenario: GymnasiumScenario, options: RigOptions) -> None:
        super().__init__(scenario, options)
        self._world = GymnasiumWorld(scenario, 1)
        self._policies = {
            name: _fitting_policy(name, spec.policy, scenario, self._world)
            for name, spec in scenario.controllers.items()
            if spec.policy is not None
        }
        if scenario.episodes > 1:  # a single one is a replay, which keeps only the gate it failed
            _require_telling_gates(scenario, self._world)

    def fly(self, episodes: Episodes, controller: str, traces: bool = True) -> Flights:
        if len(self._world.environments) < (size := min(len(episodes), BATCH)):
            self._world = GymnasiumWorld(self.scenario, size)
        policy = self._policies[controller]
        starts = range(0, len(episodes), BATCH)
        batches = (episodes.subset(slice(start, start + BATCH)) for start in starts)
        flights = join([_fly(self._world, each, _actor(self._world, policy)) for each in batches])
        flights.facts = {"env": self.scenario.env, "sha256": policy.sha256}
        return flights


def _fitting_policy(
    name: str, reference: str, scenario: GymnasiumScenario, world: GymnasiumWorld
) -> PolicyFile:
    policy = open_policy(locate("policy", reference), "gymnasium")
    own = policy.inputs["observation"], policy.outputs["action"]
    needed = world.observation.shape[1], len(world.action_low)
    if own != needed:
        raise InputError(
            f"controllers.{name}: {policy.path} turns {own[0]} observations into {own[1]} actions, "
            f"but {scenario.env} has {needed[0]} and {needed[1]}"
        )
    if (
        policy.loop_hz
        and world.timed
        and not math.isclose(policy.loop_hz, world.step_hz, rel_tol=1e-3)
    ):
        raise InputError(
            f"controllers.{name}: {policy.path} runs at {policy.loop_hz:g} Hz, "
            f"but {scenario.env} steps at {world.step_hz:g} Hz"
        )
    some = np.random.default_rng(0).normal(0, 0.1, (6, own[0])).astype(np.float32)
    require_separate_rows(policy, observation=some)
    return policy


def _require_telling_gates(scenario: GymnasiumScenario, world: GymnasiumWorld) -> None:
    """Refuse gates on which doing nothing is perfect, such as survival where nothing can fall."""
    perfect = {"success_pct": 100, "episode_steps": scenario.max_steps}  # a return has no best
    nothing = np.zeros((1, len(world.action_low)), np.float32)
    episodes = draw(scenario, np.arange(MIN_GATED_EPISODES))
    for name in scenario.controllers:
        own = [gate for gate in scenario.gates if gate.controller == name]
        gated = sorted({gate.metric for gate in own})
        if not own or not all(gate.metric in perfect and gate.max is None for gate in own):
            continue
        idle = (_fly(world, episodes.subset([n]), lambda _: nothing) for n in range(len(episodes)))
        if all(each.metrics[metric][0] == perfect[metric] for each in idle for metric in gated):
            raise InputError(
                f"gates: in {scenario.env}, doing nothing has a perfect {' and '.join(gated)}, so "
                f"the gates say nothing of {name}; ask for a return that doing nothing does not "
                "earn, in `success.episode_return` or in a gate on episode_return"
            )


def _actor(world: GymnasiumWorld, policy: PolicyFile) -> Actor:
    state = np.zeros((len(world.environments), policy.inputs["state"]), np.float32)

    def act(rows: Ints) -> Floats32:
        outputs = policy.run({"observation": world.observation[rows], "state": state[rows]})
        state[rows] = outputs["next_state"]
        action: Floats32 = outputs["action"]
        return action

    return act


def _fly(world: GymnasiumWorld, episodes: Episodes, act: Actor) -> Flights:
    count = len(episodes)
    for row, met in enumerate(conditions(episodes)):
        world.start(row, met)
    returns = np.zeros(count)
    bad_action, bad_observation, terminated = np.zeros((3, count), bool)
    rows = np.arange(count)
    while len(rows):
        action = act(rows)
        sound = np.isfinite(action).all(1)
        bad_action[rows[~sound]] = True
        if len(rows := rows[sound]):
            reward, terminated[rows], truncated = world.step(rows, action[sound])
            returns[rows] += reward
            bad_observation[rows] = ~np.isfinite(world.observation[rows]).all(1)
            rows = rows[~(terminated[rows] | truncated | bad_observation[rows])]
    survived = (world.steps[:count] - terminated).astype(float)
    flights = Flights({"episode_return": returns, "episode_steps": survived}, np.zeros(count, bool))
    unstable = np.array([environment.blew_up for environment in world.environments[:count]])
    flights.lose(unstable, "MuJoCo became unstable")
    flights.lose(bad_action, "an action was not finite")
    flights.lose(
        bad_observation | ~np.isfinite(returns), "the environment's numbers were not finite"
    )
    success = episodes.scenario.success
    if success != Success():
        succeeded = _succeeded(success, survived, returns) & ~flights.diverged
        flights.metrics["success_pct"] = np.where(succeeded, 100.0, 0.0)
    return flights


def _succeeded(success: Success, survived: Floats, returns: Floats) -> Bools:
    least_return = -np.inf if success.episode_return is None else success.episode_return
    return (survived >= (success.steps or 0)) & (returns >= least_return)
