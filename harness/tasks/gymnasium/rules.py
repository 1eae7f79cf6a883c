"""The observations, rewards and terminations of four MuJoCo environments, for a batch at once.

Gymnasium's own `step` spends up to two fifths of its time in Python. These follow its
documentation of each environment, and tests/tasks/gymnasium/test_rules.py compares them with it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from harness.core.arrays import Array, Bools, Floats

SPEED_LIMIT = 10  # where an observed speed is clipped


class Outcome(NamedTuple):
    observation: Floats
    reward: Floats
    terminated: Bools


class Rules(NamedTuple):
    fields: tuple[str, ...]  # of MuJoCo's data; a state is these, flattened and joined
    # From the states after a step, the first coordinate's mean speed in it, and the actions.
    outcome: Callable[[Floats, Floats, Array], Outcome]


def _limited(speeds: Floats) -> Floats:
    return np.minimum(np.maximum(speeds, -SPEED_LIMIT), SPEED_LIMIT)


def _pendulum(state: Floats, speed: Floats, action: Array) -> Outcome:
    upright = np.isfinite(state).all(1) & (np.abs(state[:, 1]) <= 0.2)
    return Outcome(state, upright.astype(float), ~upright)


def _double_pendulum(state: Floats, speed: Floats, action: Array) -> Outcome:
    angles, tip_x, tip_z = state[:, 1:3], state[:, 9], state[:, 11]
    # After the three speeds comes the force of the rail's end stop.
    seen = [state[:, :1], np.sin(angles), np.cos(angles), _limited(state[:, 3:7])]
    fallen = tip_z <= 1
    cost = 0.01 * tip_x**2 + (tip_z - 2) ** 2 + 1e-3 * state[:, 4] ** 2 + 5e-3 * state[:, 5] ** 2
    return Outcome(np.concatenate(seen, 1), 10.0 * ~fallen - cost, fallen)


def _hopper(state: Floats, speed: Floats, action: Array) -> Outcome:
    sizes = np.abs(state[:, 2:])
    healthy = (state[:, 1] > 0.7) & (sizes[:, 0] < 0.2) & (sizes.max(1) < 100)
    observation = np.concatenate([state[:, 1:6], _limited(state[:, 6:])], 1)
    return Outcome(observation, speed + healthy - 1e-3 * np.square(action).sum(1), ~healthy)


def _half_cheetah(state: Floats, speed: Floats, action: Array) -> Outcome:
    reward = speed - 0.1 * np.square(action).sum(1)
    return Outcome(state[:, 1:], reward, np.zeros(len(state), bool))


RULES = {
    "InvertedPendulum-v5": Rules(("qpos", "qvel"), _pendulum),
    "InvertedDoublePendulum-v5": Rules(
        ("qpos", "qvel", "qfrc_constraint", "site_xpos"), _double_pendulum
    ),
    "Hopper-v5": Rules(("qpos", "qvel"), _hopper),
    "HalfCheetah-v5": Rules(("qpos", "qvel"), _half_cheetah),
}
