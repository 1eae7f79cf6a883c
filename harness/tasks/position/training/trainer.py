"""The trainer for `task: position_tracking`."""

from dataclasses import replace
from functools import partial
from typing import cast

from harness.core.position_inputs import WIDTHS
from harness.learn.adversarial import TrainingSetup, reinforce
from harness.learn.policy_folder import TrainingResult, load_weights, to_onnx
from harness.learn.ppo import PpoSettings
from harness.learn.session import TrainingSession
from harness.tasks.position.envelope import position_envelope
from harness.tasks.position.scenario import PositionScenario
from harness.tasks.position.training.backprop import warm_start
from harness.tasks.position.training.environment import PositionGame, TrainingFlights
from harness.tasks.position.training.policy import (
    LOOP_HZ,
    STATE_SIZE,
    PositionActor,
    PositionPolicy,
)
from harness.tasks.position.training.recipes import PositionRecipe

HORIZON, EVALUATION_STEPS = 128, 128


def train(session: TrainingSession, recipe: PositionRecipe) -> TrainingResult:
    scenario, actor = session.scenario, PositionActor()
    if recipe.start_from:
        load_weights(actor, recipe.start_from)
    flights = TrainingFlights(scenario, recipe.envs, session.seed("warm"), recipe.any_aircraft)
    warm_start(session, actor, flights, recipe.warm_start_steps)

    target = recipe.adversary.target if recipe.adversary else "motors"
    new_env = partial(PositionGame, scenario, recipe.envs, recipe.any_aircraft, target)
    ppo = PpoSettings(recipe.learning_rate, epochs=3, minibatch=4096, exploration=0.1, max_kl=0.02)
    opponent = replace(PpoSettings(), learning_rate=1e-3, discount=0.85, epochs=4, minibatch=512)
    setup = TrainingSetup(new_env, HORIZON, EVALUATION_STEPS, ppo, opponent)
    reinforce(session, recipe, actor, setup, recipe.adversary)

    graph = to_onnx(
        PositionPolicy(actor),
        {**WIDTHS, "state": STATE_SIZE},
        ["motors", "next_state"],
        task=scenario.task,
        loop_hz=LOOP_HZ,
    )
    aircraft = position_envelope(cast(PositionScenario, scenario), recipe.any_aircraft)
    return TrainingResult(graph, actor.state_dict(), recipe).trained_for(aircraft)
