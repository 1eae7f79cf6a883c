"""Training episodes: drawn, flown by the actor, and kept whole in the replay buffer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from firmware_bridge.delivery import ACTION_LIMITS, ACTION_SIZE, STEP_S, turned
from harness.core.arrays import Array, Floats
from harness.learn.maddpg.sequences import lay_out
from harness.learn.maddpg.trainer import TD3, Aids
from harness.learn.offpolicy.learner import Transitions
from harness.learn.offpolicy.replay import ReplayBuffer
from harness.scenario.common import Scenario
from harness.scenario.draw import Episodes, draw, ranges, uniform
from harness.sim.formation.plant import WIND_SHARE
from harness.tasks.delivery.rules import MAX_STEPS, Outcome
from harness.tasks.delivery.scripted.guidance import guide
from harness.tasks.delivery.training import encoding
from harness.tasks.delivery.training.networks import GUESSES, DroneActor, TeamSteps
from harness.tasks.delivery.world import SIDES, DeliveryWorld

REWARD_SCALE = 0.1  # brings values to about unit size
NEARNESS_REWARD = 1.0  # a step, for a drone on its marker, while shaping lasts
BREACH_COST = 20.0  # in training, beside the task's own punishment
_UNSAFE = [Outcome.TOO_CLOSE, Outcome.TOO_FAR, Outcome.DIVERGED]
UNAIDED = Aids()
LOOKAHEAD = 3  # steps of real reward before the critic's estimate
CUTS = (0, 11, 16, MAX_STEPS)  # for `lay_out`; most episodes end by the first of these steps
JOINT_ACTION = 2 * ACTION_SIZE
# A turn pays only steps later, so it is explored more widely than a velocity.
EXPLORATION_SHARES = torch.tensor([1.0, 1.0, 2.5])
# Where its tanh is flat, an action no longer learns: a drone that once turns at full rate would
# spin for good. So the output before the tanh costs its square, beyond these sizes.
FREE_OUTPUT, OUTPUT_COST = torch.tensor([2.5, 2.5, 0.0]), 0.01

# The paper's domain parameters, each with a typical size.
DOMAIN = {
    "noise.gps_m": 2.0,
    "noise.detection_px": 15.0,
    "noise.false_positive_pct": 5.0,
    "height_m": 2.0,
    "spacing_m": 4.0,
    "distance_m": 10.0,
}
# A stressed episode takes each of these with even odds, so that the policy does not rest on exact
# dead reckoning, which no real vehicle gives.
STRESSES = {
    "lag_s": (0.25, 1.0),
    "noise.gps_m": (0.0, 5.0),
    "noise.false_positive_pct": (0.0, 15.0),
    "faults.missed_detection_pct": (0.0, 25.0),
    "faults.gps.drift_mps": (0.0, 0.1),
    "faults.gps.dropout_pct": (0.0, 30.0),
    "faults.link.delay_s": (0.0, 1.0),
    "faults.wind.speed_mps": (0.0, 3.0),
    "faults.wind.direction_deg": (-180.0, 180.0),
    "faults.wind.gust_mps": (0.0, 1.5),
}


@dataclass
class DeliveryTrainingEnv:
    """The delivery task as a `maddpg.trainer.TeamEnv`, whose expert is the guidance law."""

    scenario: Scenario
    actor: DroneActor
    randomise: bool  # or else the domain parameters stay in the middle of their ranges
    stress_share: float
    joint_action_size = JOINT_ACTION

    def episodes(self, seed: int, count: int) -> Episodes:
        indices = (seed << 16) + np.arange(count)
        plain = draw(self.scenario, indices, training=True)
        overrides: dict[str, float | Floats] = {}
        if self.randomise:
            stressed = uniform(plain.key, "stressed") < self.stress_share
            for path, (low, high) in STRESSES.items():
                taken = stressed & (uniform(plain.key, f"takes {path}") < 0.5)
                value = low + (high - low) * uniform(plain.key, f"stress {path}")
                overrides[path] = np.where(taken, value, plain.value(path))
        else:
            for path, span in ranges(self.scenario).items():
                if path.startswith(tuple(DOMAIN)):
                    overrides[path] = (span.low + span.high) / 2
        return draw(self.scenario, indices, training=True, overrides=overrides)

    def collect(
        self, replay: ReplayBuffer, seed: int, episodes: int, aids: Aids
    ) -> tuple[int, dict[str, float]]:
        return fly(self.actor, self.episodes(seed, episodes), replay, aids)

    def sample(
        self, replay: ReplayBuffer, episodes: int, imitation_weight: float
    ) -> tuple[Transitions[TeamSteps], Callable[[Tensor], Tensor]]:
        """Every step of some random episodes, each leading to the one `LOOKAHEAD` steps later."""
        places = replay.choose(episodes)
        lengths, order = replay.fields["length"][places].sort(descending=True, stable=True)
        layout = lay_out(lengths, CUTS)
        place = places[order][layout.episode]
        cells = place * MAX_STEPS + layout.step
        features, truth, action, reward, expert_action = (
            replay.fields[name].flatten(0, 1).index_select(0, cells)
            for name in ("features", "truth", "action", "reward", "expert_action")
        )
        # The time limit is part of the task and the critic sees the step, so it is terminal too.
        left, row = lengths[layout.episode] - layout.step, torch.arange(len(cells))
        earned = torch.zeros_like(reward)
        for ahead in range(LOOKAHEAD):
            earned += TD3.discount**ahead * (ahead < left) * reward.roll(-ahead)
        ongoing = TD3.discount ** (LOOKAHEAD - 1) * (left > LOOKAHEAD)
        now = TeamSteps(layout, features, truth, replay.fields["domain"][place])
        following = now._replace(pick=row + LOOKAHEAD * (left > LOOKAHEAD))
        batch = Transitions(now, now, action, earned, ongoing, following, following)
        return batch, partial(_supervised_loss, truth, expert_action, imitation_weight)


@torch.no_grad()
def fly(
    actor: DroneActor,
    episodes: Episodes,
    replay: ReplayBuffer | None = None,
    aids: Aids = UNAIDED,
) -> tuple[int, dict[str, float]]:
    """Fly the episodes into `replay`; return the steps taken and figures to log."""
    world = DeliveryWorld(episodes)
    count = len(episodes)
    state = torch.zeros(2 * count, actor.state_size)
    by_expert = torch.rand(count) < aids.expert_share
    kept: dict[str, Tensor] = {}
    commanded_rad = np.zeros((count, 2))  # the heading that the commands so far lead to
    while len(rows := world.flying):
        step = world.steps
        observation = torch.from_numpy(world.observation[rows]).flatten(0, 1)
        features, action, memory = actor.decide(observation, state)
        action = action.view(-1, 2, 3)
        if replay is not None:
            truth, expert_action = _privileged(world, commanded_rad)
            action = torch.where(by_expert[rows, None, None], expert_action, action)
        action = (action + aids.noise * EXPLORATION_SHARES * torch.randn_like(action)).clamp(-1, 1)
        state = actor.carry(state, observation, action.flatten(0, 1), memory)
        command = action.numpy() * ACTION_LIMITS
        commanded_rad[rows] += np.radians(command[..., 2]) * STEP_S
        reward = world.step(command)
        state = state[torch.from_numpy(world.score.flying[rows].repeat(2))]
        if replay is not None:
            away_m = np.linalg.norm(world.course.markers_m - world.motion.position_m, axis=2)[rows]
            reward += aids.shaping * (NEARNESS_REWARD / (1 + away_m)).sum(1)
            reward -= (1 - aids.shaping) * BREACH_COST * np.isin(world.score.outcome[rows], _UNSAFE)
            now = {
                "features": features.view(len(rows), 2, -1),
                "truth": truth,
                "expert_action": expert_action,
                "action": action.flatten(1),
                "reward": _tensor(REWARD_SCALE * reward),
            }
            for name, values in now.items():
                if name not in kept:
                    kept[name] = torch.zeros(count, MAX_STEPS, *values.shape[1:])
                kept[name][rows, step] = values
    if replay is not None:
        replay.add(**kept, domain=_domain(world), length=torch.from_numpy(world.score.steps))
    metrics = world.score.metrics()
    figures = {name: float(metrics[name].mean()) for name in ("completion_pct", "team_reward")}
    lengths = metrics["completion_steps"][metrics["completion_pct"] > 0]
    if len(lengths):
        figures["completion_steps"] = float(lengths.mean())
    return int(world.score.steps.sum()), figures


def _supervised_loss(truth: Tensor, expert_action: Tensor, weight: float, output: Tensor) -> Tensor:
    """The errors of the actor's guesses, and with a `weight`, of its actions from the expert's."""
    raw = output[:, :JOINT_ACTION].view_as(expert_action)
    guesses = output[:, JOINT_ACTION:].view(-1, 2, GUESSES)
    markers = encoding.turned(
        truth[..., :4].unflatten(2, (2, 2)), truth[..., None, 8:9], -truth[..., None, 9:10]
    )
    # Far markers are shrunk, so that an error counts by its share of the distance.
    markers = markers / (1.5 + markers.norm(dim=3, keepdim=True) / 3)
    on_left = torch.from_numpy(SIDES > 0).float().expand(len(output), 2)
    return (
        weight * functional.smooth_l1_loss(raw.tanh(), expert_action, beta=0.1)
        + OUTPUT_COST * (raw.abs() - FREE_OUTPUT).relu().square().mean()
        + 0.5 * functional.smooth_l1_loss(guesses[..., :4], markers.flatten(2), beta=0.1)
        + 0.2 * functional.binary_cross_entropy_with_logits(guesses[..., 4], on_left)
    )


def _privileged(world: DeliveryWorld, commanded_rad: Floats) -> tuple[Tensor, Tensor]:
    """For the flying episodes, the critic's `truth` and the guidance law's action."""
    rows, motion = world.flying, world.motion
    position, velocity, yaw = (
        motion.position_m[rows],
        motion.velocity_mps[rows],
        motion.yaw_rad[rows],
    )
    markers, lag_s = world.course.markers_m[rows], world.course.lag_s[rows, None, None]
    own = markers - position
    others = [markers[:, ::-1] - position, position[:, ::-1] - position]
    heading = np.stack([np.cos(yaw), np.sin(yaw)], -1)
    coast_rad = commanded_rad[rows] - yaw
    truth = np.concatenate([own, *others, velocity, heading, coast_rad[..., None]], -1)

    coast = lag_s * velocity + WIND_SHARE * STEP_S * world.wind_mps[rows, None]
    expert_action = guide(turned(own, -yaw), turned(coast, -yaw), coast_rad, SIDES)
    return _tensor(truth), _tensor(expert_action / ACTION_LIMITS)


def _domain(world: DeliveryWorld) -> Tensor:
    course = world.course
    columns = [
        (course.height_m if path == "height_m" else world.episodes.value(path)) / size
        for path, size in DOMAIN.items()
    ]
    return _tensor(np.column_stack([*columns, course.lag_s, world.wind_mps / 2]))


def _tensor(values: Array) -> Tensor:
    return torch.from_numpy(values.astype(np.float32))
