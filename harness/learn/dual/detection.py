"""Training the detector and the gate, on flights whose disturbances come and go."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import mannwhitneyu
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from harness.core.arrays import Array
from harness.learn.dual.blend import Blend
from harness.learn.dual.detector import Detector
from harness.learn.dual.disturbances import DisturbanceProfile, DisturbedEnv
from harness.learn.optimisers import descend, set_learning_rate
from harness.learn.session import TrainingSession

SIZE_WEIGHT = 2.0  # λ, on the squared error of the size
PIECE_TICKS, PIECES = 96, 24  # one update's batch
LEARNING_RATE = 2e-3
GATE_POPULATION = 8


class LabelledRollouts(NamedTuple):
    """Flights as [flight, tick, …]. Each label is the push that led to that observation."""

    observation: Tensor
    disturbed: Tensor
    size: Tensor


@torch.no_grad()
def log_flights(
    blend: Blend, profile: DisturbanceProfile, steps: int, seed: int
) -> LabelledRollouts:
    """At least `steps` steps, flown with blends that say nothing about the disturbance.

    Otherwise the detector would learn to recognise the robust policy, and then never let it go.
    """
    random = np.random.default_rng(seed)
    batches: list[LabelledRollouts] = []
    while sum(each.disturbed.numel() for each in batches) < max(steps, 1):
        flight = DisturbedEnv(profile, int(random.integers(2**32)))
        envs = flight.env.envs
        share, rows = np.zeros((envs, 1), np.float32), []
        for step in range(profile.rollout_steps):
            turns = random.random((envs, 1)) < (2 / profile.period_steps if step else 1)
            share = np.where(turns, random.uniform(-1, 2, (envs, 1)).clip(0, 1), share)
            observation = torch.from_numpy(flight.env.observe())
            labels = (torch.tensor(each[:, 0]).float() for each in (flight.disturbed, flight.size))
            rows.append((observation, *labels))
            flight.step(observation, blend.mixed(observation, torch.from_numpy(share).float()))
        batches.append(
            LabelledRollouts(*(torch.stack(column, 1) for column in zip(*rows, strict=True)))
        )
    return LabelledRollouts(*(torch.cat(column) for column in zip(*batches, strict=True)))


def train_detector(
    session: TrainingSession, detector: Detector, logged: LabelledRollouts, updates: int
) -> None:
    """Cross-entropy on whether there is a disturbance, plus squared error on its size."""
    detector.normaliser.update(detector.prepare(logged.observation.flatten(0, 1)))
    optimiser = torch.optim.AdamW(detector.parameters(), LEARNING_RATE, fused=True)
    flights, ticks = logged.disturbed.shape
    length = min(PIECE_TICKS + detector.reach, ticks)
    for update in session.phase("detector", updates, {"net": detector, "optimiser": optimiser}):
        decay = min((update + 1) / 20, (1 + math.cos(math.pi * update / updates)) / 2)
        set_learning_rate(optimiser, LEARNING_RATE * decay)
        rows = torch.randint(flights, (PIECES, 1))
        times = torch.randint(ticks - length + 1, (PIECES, 1)) + torch.arange(length)
        logit, size = detector.sequence(logged.observation[rows, times]).unbind(2)
        detection = functional.binary_cross_entropy_with_logits(
            logit, logged.disturbed[rows, times]
        )
        sizing = functional.mse_loss(size, logged.size[rows, times])
        descend(optimiser, detection + SIZE_WEIGHT * sizing, max_norm=1.0)
        session.log(cross_entropy=detection.item(), size_error=sizing.item() ** 0.5)


def auroc(scores: Array, positive: Array) -> float:
    """The chance that a disturbed tick scores higher than a calm one; NaN without both."""
    disturbed, calm = (scores.ravel()[(positive.ravel() != 0) == side] for side in (True, False))
    pairs = len(disturbed) * len(calm)
    return float(mannwhitneyu(disturbed, calm).statistic / pairs) if pairs else math.nan


@torch.no_grad()
def detector_auroc(detector: Detector, logged: LabelledRollouts) -> float:
    logits = torch.cat([detector.sequence(some)[..., 0] for some in logged.observation.split(8)])
    return auroc(logits.numpy(), logged.disturbed.numpy())


@torch.no_grad()
def mean_reward(blend: Blend, profile: DisturbanceProfile, seed: int) -> float:
    flight = DisturbedEnv(profile, seed)
    memory, total = torch.zeros(flight.env.envs, blend.detector.memory_size), 0.0
    for _ in range(profile.rollout_steps):
        observation = torch.from_numpy(flight.env.observe())
        decision = blend(observation, memory)
        reward, ended = flight.step(observation, decision.action)
        memory = decision.memory * torch.from_numpy(~ended)[:, None]
        total += float(reward.mean())
    return total / (profile.rollout_steps * flight.env.best_reward)


def train_gate(
    session: TrainingSession, blend: Blend, profile: DisturbanceProfile, generations: int
) -> None:
    """An evolution strategy on the reward in closed loop, where the gate's few weights act.

    A generation's candidates come in mirrored pairs and meet the same disturbances.
    """
    weights = list(blend.gate.parameters())
    for generation in session.phase("gate", generations, {"gate": blend.gate}):
        centre = parameters_to_vector(weights).detach().clone()
        half = torch.randn(GATE_POPULATION // 2, len(centre))
        trials, rewards = torch.cat([half, -half]), []
        for trial in trials:
            vector_to_parameters(centre + trial, weights)
            rewards.append(mean_reward(blend, profile, session.seed("gate", generation)))
        best = torch.tensor(rewards).argsort(descending=True)[: GATE_POPULATION // 2]
        vector_to_parameters(centre + trials[best].mean(0), weights)
        session.log(reward_share=float(np.mean(rewards)))
