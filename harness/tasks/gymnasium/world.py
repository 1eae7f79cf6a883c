"""A batch of Gymnasium environments, with a scenario's mass errors, noise and forces on top.

Rewards and terminations are Gymnasium's own. Its wrappers are left off, and where `rules` knows
the environment, so is its `step`. That leaves MuJoCo's physics as most of the cost.
"""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from harness.core.arrays import Array, Bools, Floats, Floats32, Ints
from harness.core.errors import InputError, require_extra, suggest
from harness.scenario.draw import Episodes
from harness.tasks.gymnasium.rules import RULES
from harness.tasks.gymnasium.scenario import GymnasiumScenario

FORCE_AXES = [0, 2]  # x and z, the plane that the benchmark's models move in


@dataclass(frozen=True)
class Conditions:
    """What one episode meets. The defaults are Gymnasium's own environment."""

    seed: int
    mass_factors: tuple[float, float] = (1.0, 1.0)
    action_share: float = 0.0
    observation_noise: float = 0.0
    force_n: float = 0.0


def conditions(episodes: Episodes) -> list[Conditions]:
    mass = episodes.scenario.mass
    factors = episodes.vector("mass.factor", 2) if mass else np.ones((len(episodes), 2))
    if mass and mass.grid:
        cells = [mass.grid.cell(int(index)) for index in episodes.index]
        factors = factors * np.array(mass.grid.factors)[cells]
    columns = (
        episodes.key.tolist(),
        map(tuple, factors.tolist()),
        episodes.value("noise.action_pct") / 100,
        episodes.value("noise.observation"),
        episodes.value("noise.force_n"),
    )
    return [Conditions(*row) for row in zip(*columns, strict=True)]


def make_environment(name: str) -> Any:
    require_extra("mujoco", "gymnasium")
    import gymnasium

    spec = gymnasium.registry.get(name)
    if spec is None:
        raise InputError(f"env: Gymnasium has no '{name}'; {suggest(name, gymnasium.registry)}")
    if "mujoco" in str(spec.entry_point):
        require_extra("mujoco", "mujoco")
        import mujoco

        # By default MuJoCo appends its warnings to a file in the working folder.
        mujoco.set_mju_user_warning(logging.getLogger("mujoco").info)
    try:
        environment = gymnasium.make(spec, disable_env_checker=True).unwrapped
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"env: cannot make '{name}': {error}") from None
    spaces: tuple[Any, Any] = environment.observation_space, environment.action_space
    flat = all(isinstance(box, gymnasium.spaces.Box) and len(box.shape) == 1 for box in spaces)
    if not flat or not spaces[1].is_bounded():
        raise InputError(f"env: '{name}' needs a vector observation and a bounded vector action")
    return environment


class Environment:
    """One environment, which runs episode after episode."""

    def __init__(self, scenario: GymnasiumScenario, *, euler: bool = False) -> None:
        """With `euler`, MuJoCo integrates by Euler's method, whatever the model asks for."""
        self.gym = make_environment(scenario.env)
        self._mujoco = hasattr(self.gym, "model") and hasattr(self.gym, "data")
        self._scaled = self._bodies("mass.bodies", scenario.mass.bodies if scenario.mass else ())
        pushed = self._bodies("pushed_bodies", scenario.pushed_bodies)
        self._pushed = (6 * pushed[:, None] + FORCE_AXES).ravel()  # a body has 3 torques too
        self._factors = (1.0, 1.0)
        if self._mujoco:
            import mujoco

            model, data = self.gym.model, self.gym.data
            if euler:
                model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
            self._nominal = model.body_mass.copy(), model.body_inertia.copy()
            self._forces, self._controls = data.xfrc_applied.reshape(-1), data.ctrl
            self._physics = partial(mujoco.mj_step, model, data, self.gym.frame_skip)
            fields = RULES[scenario.env].fields if scenario.env in RULES else ()
            self.state = [getattr(data, name).reshape(-1) for name in fields]  # live views

    def start(self, met: Conditions) -> Floats:
        """Begin an episode, and return its first observation."""
        self._met = met
        if met.mass_factors != self._factors:
            self._scale(met.mass_factors)
        if met.action_share or met.observation_noise or met.force_n:
            self._random = np.random.default_rng([met.seed, 1])  # apart from the reset's draws
        return self.sensed(self.gym.reset(seed=met.seed)[0])

    def step(self, action: Floats32, force_n: Floats | None) -> tuple[Floats, float, bool, bool]:
        """The observation, the reward, and whether the episode terminated or was truncated."""
        observation, reward, terminated, truncated, _ = self.gym.step(
            self._disturb(action, force_n)
        )
        return self.sensed(observation), reward, terminated, truncated

    def simulate(self, action: Floats32, force_n: Floats | None) -> Array:
        """Only the physics of a step. Returns the action as the noise left it."""
        self._controls[:] = applied = self._disturb(action, force_n)
        self._physics()
        return applied

    def _disturb(self, action: Floats32, force_n: Floats | None) -> Array:
        met = self._met
        if met.action_share:
            space = self.gym.action_space
            draw = self._random.uniform(space.low, space.high)
            action = action + met.action_share * (draw - action)
        if met.force_n:
            draw = self._random.uniform(-met.force_n, met.force_n, len(self._pushed))
            force_n = draw if force_n is None else force_n + draw
        if force_n is not None:
            self._forces[self._pushed] = force_n
        return action

    @property
    def blew_up(self) -> bool:
        """Whether MuJoCo warned in this episode. It then starts over or drops forces, silently."""
        return self._mujoco and bool(self.gym.data.warning.number.any())

    def sensed(self, observation: Floats) -> Floats:
        if deviation := self._met.observation_noise:
            return observation + self._random.normal(0, deviation, len(observation))
        return observation

    def _scale(self, factors: tuple[float, float]) -> None:
        import mujoco

        model, (mass, inertia), bodies = self.gym.model, self._nominal, self._scaled
        model.body_mass[bodies] = mass[bodies] * factors
        model.body_inertia[bodies] = inertia[bodies] * np.array(factors)[:, None]
        mujoco.mj_setConst(model, self.gym.data)  # subtree masses and constraint weights
        self._factors = factors

    def _bodies(self, key: str, names: tuple[str, ...] | list[str]) -> Ints:
        if names and not self._mujoco:
            raise InputError(f"{key}: only a MuJoCo environment has bodies")
        model = self.gym.model if names else None
        bodies = {model.body(i).name: i for i in range(1, model.nbody)} if model else {}
        for name in names:
            if name not in bodies:
                raise InputError(f"{key}: the model has no body '{name}'; {suggest(name, bodies)}")
        return np.array([bodies[name] for name in names], np.int64)


class GymnasiumWorld:
    """Environments stepped together. Actions are in the environment's own units."""

    def __init__(self, scenario: GymnasiumScenario, size: int, *, euler: bool = False) -> None:
        self.environments = [Environment(scenario, euler=euler) for _ in range(size)]
        self._rules = RULES.get(scenario.env)
        first = self.environments[0].gym
        self.action_low, self.action_high = first.action_space.low, first.action_space.high
        self.timed = hasattr(first, "dt")
        self.step_hz = 1 / float(first.dt) if self.timed else 1.0
        self.force_size = len(scenario.pushed_bodies) * len(FORCE_AXES)
        self.observation = np.zeros((size, *first.observation_space.shape), np.float32)
        self.steps = np.zeros(size, np.int64)
        self._noisy = np.zeros(size, bool)  # where observations are
        self._max_steps = scenario.max_steps

    def start(self, row: int, met: Conditions) -> None:
        self.observation[row] = self.environments[row].start(met)
        self.steps[row] = 0
        self._noisy[row] = met.observation_noise > 0

    def step(
        self, rows: Ints, action: Floats32, force_n: Floats | None = None
    ) -> tuple[Floats, Bools, Bools]:
        """Step some environments; returns their rewards, terminations and truncations."""
        bounded = np.minimum(np.maximum(action, self.action_low), self.action_high)
        forces = [None] * len(rows) if force_n is None else force_n
        chosen = [self.environments[row] for row in rows.tolist()]
        self.steps[rows] = steps = self.steps[rows] + 1
        truncated = steps >= self._max_steps
        if self._rules is None:
            results = map(Environment.step, chosen, bounded, forces)
            observation, reward, terminated, cut = map(np.array, zip(*results, strict=True))
            truncated |= cut
        else:
            before = np.array([each.state[0][0] for each in chosen])
            applied = np.array(list(map(Environment.simulate, chosen, bounded, forces)))
            state = np.concatenate([part for each in chosen for part in each.state])
            state = state.reshape(len(rows), -1)
            speed = (state[:, 0] - before) * self.step_hz
            observation, reward, terminated = self._rules.outcome(state, speed, applied)
            for index in self._noisy[rows].nonzero()[0]:
                observation[index] = chosen[index].sensed(observation[index])
        self.observation[rows] = observation
        return reward, terminated, truncated & ~terminated
