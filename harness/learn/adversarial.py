"""The training loop of a controller, alone or against adversaries.

It is RAEARL (Zhai et al. 2022, Algorithm 1). Its rivals, and the dual policy's stages, are other
`recipes.Method`s of the same loop, and each player may learn by PPO or off-policy.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from harness.learn.checkpoint import Stateful
from harness.learn.networks import network
from harness.learn.offpolicy.player import OffPolicyPlayer, ReplaySettings
from harness.learn.ppo import PpoPlayer, PpoSettings
from harness.learn.recipes import (
    Adversaries,
    AnnealedAdversaries,
    PidAdversaries,
    ReinforcementRecipe,
)
from harness.learn.rollout import Actor, Rollout, TwoPlayerEnv, collect, fly_episode
from harness.learn.session import TrainingSession

PHASE = "reinforcement"
CURRICULUM = 0.5  # the share of the training over which a curriculum's strength rises from zero
EVALUATE_EVERY = 10  # iterations, where whole episodes are flown only for the curves

Player = PpoPlayer | OffPolicyPlayer


@dataclass(frozen=True)
class TrainingSetup:
    """What a task gives the loop."""

    new_env: Callable[[int], TwoPlayerEnv]  # from a seed
    horizon: int  # steps of one rollout in each environment
    evaluation_steps: int  # steps over which the return that sets the strength is counted
    controller: PpoSettings | ReplaySettings
    adversary: PpoSettings | ReplaySettings
    new_network: Callable[[int, int], nn.Module] = network  # for adversaries and PPO's critics
    # Called after each of the controller's updates, with its opponent, the strength and the decay.
    after_update: Callable[[Actor | None, float, float], None] | None = None
    keep: Mapping[str, Stateful] = field(default_factory=dict)  # further state to checkpoint
    ppo_player: type[PpoPlayer] = PpoPlayer
    adversary_horizon: int | None = None  # of an adversary's own rollouts, if it is not `horizon`
    # With this source of a single environment, the loop keeps to Algorithm 1: all fly before any
    # learns, and a whole episode, of at most `evaluation_steps`, sets the strength.
    new_single_env: Callable[[int], TwoPlayerEnv] | None = None

    def new_player(
        self, env: TwoPlayerEnv, actor: nn.Module | None = None, after: Player | None = None
    ) -> Player:
        """The controller that trains `actor`, or without one, a new adversary."""
        inputs, outputs, settings = env.observation_size, env.action_size, self.controller
        if actor is None:
            outputs, settings = env.push_size, self.adversary
            actor = self.new_network(inputs, outputs)
        if isinstance(settings, PpoSettings):
            return self.ppo_player(actor, self.new_network(inputs, 1), outputs, settings)
        assert not isinstance(after, PpoPlayer)
        return OffPolicyPlayer(actor, inputs, outputs, settings, after)


class StrengthControl(nn.Module):
    """The PID on an adversary's strength: equations 3 to 5."""

    memory: Tensor  # strength, sum of errors, last error

    def __init__(self, settings: PidAdversaries) -> None:
        super().__init__()
        self.settings = settings
        first = torch.tensor([settings.min_strength, 0, 0], dtype=torch.float64)
        self.register_buffer("memory", first)

    @property
    def strength(self) -> float:
        return float(self.memory[0])

    def update(self, return_share: float) -> None:
        pid, (_, total, previous) = self.settings, self.memory.tolist()
        error = (return_share - pid.return_share) / pid.return_share
        # The paper's sum is unbounded; after a long time under the aim it would never recover.
        total = min(max(total + error, 0), pid.max_strength / pid.ki) if pid.ki else 0
        output = pid.kp * error + pid.ki * total + pid.kd * (error - previous)
        strength = min(max(output, pid.min_strength), pid.max_strength)
        self.memory.copy_(torch.tensor([strength, total, error]))


def curriculum_share(iteration: int, iterations: int) -> float:
    """The share of the full strength that a curriculum has reached."""
    return min((iteration + 1) / (CURRICULUM * iterations), 1)


def return_share(
    env: TwoPlayerEnv, controller: Actor, adversary: Actor | None, strength: float, steps: int
) -> float:
    """The mean return up to the first failure, as a share of the best possible."""
    rollout, _ = collect(env, controller, adversary, strength, steps)
    failed_before = rollout.terminated.cumsum(0) - rollout.terminated.long() > 0
    return float((rollout.reward * ~failed_before).mean())


def reinforce(
    session: TrainingSession,
    recipe: ReinforcementRecipe,
    actor: nn.Module,
    setup: TrainingSetup,
    ensemble: Adversaries | None,
    *,
    phase: str = PHASE,
    after: Player | None = None,
) -> tuple[Player, list[Actor]]:
    """Improve `actor`, from observations to actions, for `recipe.steps` of its own steps.

    An adversary's reward is the negative of the controller's. Returns the controller, for a later
    phase to come `after`, and the trained adversaries.
    """
    scheme, count = recipe.method.scheme, ensemble.count if ensemble else 0
    mirror, curriculum = scheme == "mirror", scheme == "curriculum"
    # The words that seed these streams stay as they are, so that a recipe gives the same weights.
    env = setup.new_env(session.seed(phase, "game") if curriculum else session.seed("game", "home"))
    new_test_env, as_published = setup.new_single_env or setup.new_env, bool(setup.new_single_env)
    test_env = env if curriculum else new_test_env(session.seed("game", "trial"))
    own_envs = [setup.new_env(session.seed("game", n)) if mirror else env for n in range(count)]
    torch.manual_seed(session.seed(phase, "players") if curriculum else session.seed("players"))
    controller = setup.new_player(env, actor, after)
    adversaries = [setup.new_player(env) for _ in range(count)]
    pids = [StrengthControl(ensemble) for _ in adversaries if isinstance(ensemble, PidAdversaries)]
    parts: list[Stateful] = [controller, *adversaries, *pids, env, test_env, *own_envs]
    keep = {f"{type(part).__name__} {n}": part for n, part in enumerate(dict.fromkeys(parts))}
    rollout_steps = setup.horizon * env.envs
    iterations = -(-recipe.steps // rollout_steps)

    def strength_of(index: int, iteration: int) -> float:
        if ensemble is None:
            return 0.0
        if pids:
            return pids[index].strength
        if isinstance(ensemble, AnnealedAdversaries):
            rise = ensemble.max_strength - ensemble.min_strength
            return ensemble.min_strength + rise * iteration / max(iterations - 1, 1)
        return ensemble.max_strength * (
            curriculum_share(iteration, iterations) if curriculum else 1
        )

    def train_adversaries(strengths: list[float], chosen: int, shared: Rollout) -> None:
        rival = controller.actor(mirror=mirror, explore=not curriculum)
        horizon = setup.adversary_horizon or setup.horizon
        for index, adversary in enumerate(adversaries):
            if scheme == "shared" and index == chosen:
                adversary.update(shared)
            elif scheme in ("mirror", "alternate") or index == chosen:
                sides = rival, adversary.actor()
                adversary.update(collect(own_envs[index], *sides, strengths[index], horizon)[1])
                budget = {"budget": strengths[chosen]} if curriculum else {}
                session.log(horizon * env.envs, **budget)

    def evaluate(chosen: int, strength: float) -> None:
        opponent = adversaries[chosen].actor(explore=False) if count else None
        sides, most = (controller.actor(explore=False), opponent), setup.evaluation_steps
        if as_published:
            total, steps = fly_episode(test_env, *sides, strength)
            share = total / (most * test_env.best_reward)
        else:
            share, steps = return_share(test_env, *sides, strength, most), most * test_env.envs
        if pids:
            pids[chosen].update(share)
        session.log(steps, return_share=share)

    for iteration in session.phase(phase, iterations, {**setup.keep, **keep}):
        decay = 1 - iteration / iterations
        strengths = [strength_of(index, iteration) for index in range(count)]
        chosen = iteration % (count or 1) if curriculum else int(torch.randint(count or 1, ()))
        strength = strength_of(chosen, iteration)
        opponent = adversaries[chosen].actor(mirror=mirror) if count else None

        own, theirs = collect(env, controller.actor(), opponent, strength, setup.horizon)
        # After the controller's update, its mirror is the one that flew above, and so no older.
        adversaries_first = as_published and mirror
        if adversaries_first:
            train_adversaries(strengths, chosen, theirs)
        controller.update(own, decay)
        if setup.after_update is not None:
            setup.after_update(opponent, strength, decay)
        if not adversaries_first:
            train_adversaries(strengths, chosen, theirs)

        if curriculum:
            session.log(rollout_steps, reward_share=float(own.reward.mean()))
            continue
        if pids or not as_published or (iterations - 1 - iteration) % EVALUATE_EVERY == 0:
            evaluate(chosen, strength)
        session.log(
            rollout_steps,
            **{f"strength_{index + 1}": value for index, value in enumerate(strengths)},
        )
    return controller, [adversary.actor(explore=False) for adversary in adversaries]
