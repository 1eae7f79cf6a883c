"""Controllers in a Gymnasium environment."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from harness.controllers.base import Controller, Interface
from harness.core.arrays import Bools, Floats, Floats32, Ints
from harness.core.errors import InputError
from harness.core.flights import Flights
from harness.scenario.common import MIN_GATED_EPISODES
from harness.scenario.draw import Episodes, draw
from harness.tasks.gymnasium.scenario import GymnasiumScenario, Success
from harness.tasks.gymnasium.world import GymnasiumWorld, conditions

Actor = Callable[[Ints], Floats32]  # the actions of some of a world's environments


# Making environments takes longer than a batch, so the last ones are kept for the next.
_idle: list[tuple[GymnasiumScenario, GymnasiumWorld]] = []


@contextmanager
def _borrowed_world(scenario: GymnasiumScenario, size: int) -> Iterator[GymnasiumWorld]:
    made_for, world = _idle.pop() if _idle else (None, None)
    if world is None or made_for != scenario or len(world.environments) < size:
        world = GymnasiumWorld(scenario, size)
    yield world
    _idle[:] = [(scenario, world)]


def interface(scenario: GymnasiumScenario) -> Interface:
    with _borrowed_world(scenario, 1) as world:
        return Interface(
            task=scenario.task,
            inputs={"observation": world.observation.shape[1]},
            output="action",
            output_width=len(world.action_low),
            loop_hz=world.step_hz,
            stepped_by=scenario.env if world.timed else None,
        )


def fly(episodes: Episodes, controller: Controller) -> Flights:
    def act(rows: Ints) -> Floats32:
        return controller.step({"observation": world.observation[rows]}, rows)

    with _borrowed_world(episodes.scenario, len(episodes)) as world:
        _start(world, episodes)
        controller.reset({"observation": world.observation[: len(episodes)]})
        flights = _fly(world, episodes, act)
    flights.facts = {"env": episodes.scenario.env}
    return flights


def require_telling_gates(scenario: GymnasiumScenario) -> None:
    with _borrowed_world(scenario, 1) as world:  # which also checks the environment and its bodies
        if scenario.episodes > 1:  # a single one is a replay, which keeps only the gate it failed
            _require_telling_gates(scenario, world)


def _require_telling_gates(scenario: GymnasiumScenario, world: GymnasiumWorld) -> None:
    """Refuse gates on which doing nothing is perfect, such as survival where nothing can fall."""
    perfect = {"success_pct": 100, "episode_steps": scenario.max_steps}  # a return has no best
    nothing = np.zeros((1, len(world.action_low)), np.float32)
    episodes = draw(scenario, np.arange(MIN_GATED_EPISODES))

    def fly_idle(episode: Episodes) -> Flights:
        _start(world, episode)
        return _fly(world, episode, lambda _: nothing)

    for name in scenario.controllers:
        own = [gate for gate in scenario.gates if gate.controller == name]
        gated = sorted({gate.metric for gate in own})
        if not own or not all(gate.metric in perfect and gate.max is None for gate in own):
            continue
        idle = (fly_idle(episodes.subset([n])) for n in range(len(episodes)))
        if all(each.metrics[metric][0] == perfect[metric] for each in idle for metric in gated):
            raise InputError(
                f"gates: in {scenario.env}, doing nothing has a perfect {' and '.join(gated)}, so "
                f"the gates say nothing of {name}; ask for a return that doing nothing does not "
                "earn, in `success.episode_return` or in a gate on episode_return"
            )


def _start(world: GymnasiumWorld, episodes: Episodes) -> None:
    for row, met in enumerate(conditions(episodes)):
        world.start(row, met)


def _fly(world: GymnasiumWorld, episodes: Episodes, act: Actor) -> Flights:
    count = len(episodes)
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
