"""The trainers for `task: gymnasium`: one actor, or the dual policy."""

from dataclasses import replace
from functools import partial
from typing import cast

from torch import nn

from harness.learn.adversarial import TrainingSetup, reinforce
from harness.learn.dual.blend import EXTRA_OUTPUTS
from harness.learn.dual.detector import Detector
from harness.learn.dual.disturbances import DisturbanceProfile
from harness.learn.dual.trainer import new_blend, train_detector_and_gate
from harness.learn.networks import network
from harness.learn.offpolicy.learner import ALGORITHMS
from harness.learn.offpolicy.player import ReplaySettings
from harness.learn.perceptron_ppo import PerceptronPlayer
from harness.learn.policy_folder import TrainingResult, load_weights
from harness.learn.ppo import PpoSettings
from harness.learn.session import TrainingSession
from harness.tasks.gymnasium.scenario import EnvironmentNoise, GymnasiumScenario
from harness.tasks.gymnasium.training.environment import (
    GymnasiumTrainingEnv,
    Memoryless,
    policy_graph,
)
from harness.tasks.gymnasium.training.recipes import GymnasiumDualRecipe, GymnasiumRecipe

OFF_POLICY_HORIZON = 32
ADVERSARY_EPOCHS, ADVERSARY_EXPLORATION = 4, 0.6
RANDOM_STEPS = 2000  # off-policy: uniform actions fill the replay buffer first
PERIOD_STEPS, GUST_STEPS, FLIGHT_STEPS = 100, (1, 20), 400  # of the dual policy's disturbances


def train_actor(session: TrainingSession, recipe: GymnasiumRecipe) -> TrainingResult:
    scenario = cast(GymnasiumScenario, session.scenario)
    env = GymnasiumTrainingEnv(scenario, 1, 0)
    actor = network(env.observation_size, env.action_size)
    if recipe.start_from:
        load_weights(actor, recipe.start_from)
    reinforce(session, recipe, actor, training_setup(scenario, recipe), recipe.adversary)
    flown = actor if recipe.update_rule == "ppo" else nn.Sequential(actor, nn.Tanh())
    graph = policy_graph(Memoryless(flown), env)
    return TrainingResult(graph, actor.state_dict(), recipe, {"env": scenario.env})


def train_dual(session: TrainingSession, recipe: GymnasiumDualRecipe) -> TrainingResult:
    scenario = cast(GymnasiumScenario, session.scenario)
    env, setup = GymnasiumTrainingEnv(scenario, 1, 0), training_setup(scenario, recipe)
    nominal, robust = (network(env.observation_size, env.action_size) for _ in range(2))
    # Each policy's action is bounded as it was in training, before the two are blended.
    bound = nn.Hardtanh() if recipe.update_rule == "ppo" else nn.Tanh()
    detector = Detector(env.observation_size, recipe.dual.window)
    blend, loaded = new_blend(
        nn.Sequential(nominal, bound), nn.Sequential(robust, bound), detector, recipe
    )
    if recipe.start_from and not loaded:
        load_weights(nominal, recipe.start_from)

    player, _ = reinforce(session, recipe, nominal, setup, None, phase="nominal")
    if not loaded:
        robust.load_state_dict(nominal.state_dict())
    pushed = training_setup(scenario, recipe, pushes=True)
    _, adversaries = reinforce(
        session, recipe, robust, pushed, recipe.adversary, phase="robust", after=player
    )

    if not recipe.steps:  # untrained ones hardly push, yet their periods would count as disturbed
        adversaries = []
    timing = PERIOD_STEPS, GUST_STEPS, FLIGHT_STEPS
    profile = DisturbanceProfile(setup.new_env, adversaries, recipe.adversary.max_strength, *timing)
    facts = train_detector_and_gate(session, blend, profile, recipe.dual)
    graph = policy_graph(blend, env, detector.memory_size, EXTRA_OUTPUTS)
    return TrainingResult(graph, blend.state_dict(), recipe, {"env": scenario.env, **facts})


def training_setup(
    scenario: GymnasiumScenario, recipe: GymnasiumRecipe, *, pushes: bool = False
) -> TrainingSetup:
    """With `pushes`, episodes have the scenario's `noise.force_n`, but no other of its tests."""
    if pushes:
        noise = EnvironmentNoise(force_n=scenario.noise.force_n)
        scenario = scenario.model_copy(update={"mass": None, "noise": noise})
    new_envs = partial(
        GymnasiumTrainingEnv,
        scenario,
        target=recipe.adversary.target if recipe.adversary else "motors",
        blend=recipe.method.blend,
        randomise=pushes or bool(recipe.method.randomise),
        euler=recipe.euler,
    )
    new_env = partial(new_envs, recipe.envs)
    if keys := recipe.ppo:
        count = recipe.adversary.count if recipe.adversary else 1
        ppo = PpoSettings(
            learning_rate=recipe.learning_rate,
            normalise_rewards=True,
            **keys.model_dump(exclude={"horizon"}),
        )
        return TrainingSetup(
            new_env,
            keys.horizon,
            scenario.max_steps,
            ppo,
            replace(ppo, epochs=ADVERSARY_EPOCHS, exploration=ADVERSARY_EXPLORATION),
            ppo_player=PerceptronPlayer,
            adversary_horizon=-(-keys.horizon // count),  # so an ensemble costs as much as one
            new_single_env=partial(new_envs, 1),
        )
    controller = ReplaySettings(
        replace(ALGORITHMS[recipe.update_rule], actor_rate=recipe.learning_rate),
        steps_per_update=2,
        critic_only_steps=RANDOM_STEPS,
        random_start=not recipe.start_from,
    )
    adversary = replace(controller, steps_per_update=8, random_start=True)
    return TrainingSetup(new_env, OFF_POLICY_HORIZON, 0, controller, adversary)
