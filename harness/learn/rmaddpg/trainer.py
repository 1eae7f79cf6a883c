"""The recipe: imitate a guidance law that knows the truth, then improve by R-MADDPG."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from firmware_bridge.delivery import ACTION_SIZE, OBSERVATION_SIZE, STEP_S
from harness.core.errors import InputError
from harness.learn.checkpoint import Stateful
from harness.learn.offpolicy import ALGORITHMS, Learner, Replay
from harness.learn.policy_folder import Trained, load_weights, to_onnx
from harness.learn.rmaddpg.encoding import turned
from harness.learn.rmaddpg.experience import DISCOUNT, Curriculum, Sample, fly, sample
from harness.learn.rmaddpg.networks import GUESSES, Actor, Critic, Policy
from harness.learn.session import Session
from harness.scenario.training import TrainSettings
from harness.tasks.delivery.world import SIDES


class Variant(NamedTuple):
    recurrent_actor: bool
    recurrent_critic: bool
    randomise: bool = True


VARIANTS = {  # with the paper's names
    "rmaddpg": Variant(True, True),  # RMRand
    "maddpg": Variant(False, False),  # MRand
    "maddpg_recurrent_actor": Variant(True, False),  # RARand
    "maddpg_recurrent_critic": Variant(False, True),  # RCRand
    "maddpg_no_randomisation": Variant(False, False, randomise=False),  # MADDPG
}

TD3 = replace(ALGORITHMS["td3"], discount=DISCOUNT, smoothing=0.05, target_rate=0.05)
BATCH_EPISODES = 128
REPLAY_EPISODES = 8192
ROUND_STEPS = 10_000  # flown between bouts of updates
IMITATION_UPDATES, IMITATION_RATE = 16, 5e-3
TD3_UPDATES, CRITIC_RATE = 16, 2e-3
CRITIC_ALONE_ROUNDS = 60  # or half of a shorter phase: a raw critic would undo the imitation
RAMP_ROUNDS = 20  # over which the actor's learning rate then rises
CHECK_EPISODES = 4096
JOINT_ACTION = 2 * ACTION_SIZE


def train(session: Session) -> Trained:
    if session.plant is not None:
        raise InputError("delivery trains only in the built-in simulator")
    algorithm = session.settings.algorithm
    variant = VARIANTS[algorithm]
    if session.settings.stress_share and not variant.randomise:
        raise InputError(f"{algorithm} stresses no episode; leave out `stress_share`")
    settings = session.settings.filled(
        warm_start_steps=0 if session.settings.start_from else 8_000_000,
        steps=5_000_000,
        learning_rate=2e-4,
        stress_share=0.3 if variant.randomise else 0.0,
        advice_weight=0.2,  # it keeps the actor where the critic has data
    )
    assert settings.warm_start_steps is not None and settings.stress_share is not None
    actor = Actor(variant.recurrent_actor)
    if settings.start_from:
        load_weights(actor, settings.start_from)
    school = School(
        session, Curriculum(session.scenario, variant.randomise, settings.stress_share), actor
    )

    school.imitate(math.ceil(settings.warm_start_steps / ROUND_STEPS))
    facts = {"before_maddpg": school.check()}
    critic = Critic(variant.recurrent_critic, TD3.critics)
    school.reinforce(critic, settings)
    facts["after_maddpg"] = school.check()

    inputs = {"observation": OBSERVATION_SIZE, "state": actor.state_size}
    graph = to_onnx(
        Policy(actor), inputs, ["action", "next_state"], task="delivery", loop_hz=1 / STEP_S
    )
    return Trained(graph, actor.state_dict(), settings, facts)


class School:
    def __init__(self, session: Session, curriculum: Curriculum, actor: Actor) -> None:
        self._session, self._curriculum, self._actor = session, curriculum, actor
        self._replay = Replay(REPLAY_EPISODES)
        self._episodes = ROUND_STEPS // 10

    def state_dict(self) -> dict[str, Any]:
        return {"replay": self._replay.state_dict(), "episodes": self._episodes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._replay.load_state_dict(state["replay"])
        self._episodes = state["episodes"]

    def imitate(self, rounds: int) -> None:
        """DAgger (Ross et al. 2011): the actor soon flies, and is told what it should have done."""
        optimiser = torch.optim.Adam(self._actor.parameters(), fused=True)
        keep: dict[str, Stateful] = {"actor": self._actor, "optimiser": optimiser, "school": self}
        for done in self._session.phase("imitation", rounds, keep):
            self._gather("imitation", done, advised=max(0.0, 1 - 10 * done / rounds))
            _set_rate(optimiser, IMITATION_RATE * min(1, 1.5 * (1 - done / rounds)))
            for _ in range(IMITATION_UPDATES):
                lesson = sample(self._replay, BATCH_EPISODES)
                loss = _supervised_loss(lesson, 1.0, self._actor(lesson.batch.seen))
                optimiser.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(self._actor.parameters(), 0.5, foreach=True)
                optimiser.step()
                self._session.log(imitation_loss=loss.item())

    def reinforce(self, critic: Critic, settings: TrainSettings) -> None:
        """Both drones' actions climb the slope of one critic of the whole team."""
        assert settings.steps is not None and settings.advice_weight is not None
        assert settings.learning_rate is not None
        rounds = math.ceil(settings.steps / ROUND_STEPS)
        learner = Learner(self._actor, critic, JOINT_ACTION, TD3)
        alone = min(CRITIC_ALONE_ROUNDS, rounds // 2)
        if not (settings.warm_start_steps or settings.start_from):
            alone = 0
        for done in self._session.phase("maddpg", rounds, {"learner": learner, "school": self}):
            self._gather("maddpg", done)
            left, ramp = 1 - done / rounds, min(1, max(0, done + 1 - alone) / RAMP_ROUNDS)
            _set_rate(learner.actor_optimiser, settings.learning_rate * left * ramp)
            _set_rate(learner.critic_optimiser, CRITIC_RATE * max(left, 0.1))
            for _ in range(TD3_UPDATES):
                lesson = sample(self._replay, BATCH_EPISODES)
                figures = learner.update(
                    lesson.batch,
                    actor=done >= alone,
                    extra_loss=partial(_supervised_loss, lesson, settings.advice_weight),
                )
                self._session.log(steps=0, **figures)

    def check(self) -> dict[str, float]:
        """Without noise, on the scenario as written, in episodes that nothing learns from."""
        written = Curriculum(self._session.scenario, randomise=True, stress_share=0)
        episodes = written.episodes(self._session.seed("check"), CHECK_EPISODES)
        return {name: round(value, 2) for name, value in fly(self._actor, episodes)[1].items()}

    def _gather(self, phase: str, done: int, advised: float = 0.0) -> None:
        episodes = self._curriculum.episodes(self._session.seed("fly", phase, done), self._episodes)
        steps, figures = fly(
            self._actor, episodes, self._replay, noise=TD3.exploration, advised=advised
        )
        self._session.log(steps=steps, **figures)
        self._episodes = min(round(ROUND_STEPS * len(episodes) / steps), REPLAY_EPISODES)


def _supervised_loss(lesson: Sample, advice_weight: float, output: Tensor) -> Tensor:
    """How far the actions are from the advice, and the actor's guesses from the truth."""
    action = output[:, :JOINT_ACTION].tanh().view_as(lesson.advice)
    guesses = output[:, JOINT_ACTION:].view(-1, 2, GUESSES)
    truth = lesson.batch.known.truth
    markers = turned(
        truth[..., :4].unflatten(2, (2, 2)), truth[..., None, 8:9], -truth[..., None, 9:]
    )
    # Far markers are shrunk, so that an error counts by its share of the distance.
    markers = markers / (1.5 + markers.norm(dim=3, keepdim=True) / 3)
    on_left = torch.from_numpy(SIDES > 0).float().expand(len(output), 2)
    return (
        advice_weight * functional.smooth_l1_loss(action, lesson.advice, beta=0.1)
        + 0.5 * functional.smooth_l1_loss(guesses[..., :4], markers.flatten(2), beta=0.1)
        + 0.2 * functional.binary_cross_entropy_with_logits(guesses[..., 4], on_left)
    )


def _set_rate(optimiser: torch.optim.Optimizer, rate: float) -> None:
    optimiser.param_groups[0]["lr"] = rate
