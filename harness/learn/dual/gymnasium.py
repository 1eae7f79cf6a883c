"""The dual policy's trainer for `task: gymnasium`."""

from typing import cast

from torch import nn

from harness.learn.cotraining import cotrain
from harness.learn.dual.blend import EXTRA_OUTPUTS
from harness.learn.dual.detector import Detector
from harness.learn.dual.recipe import (
    algorithm_of,
    new_blend,
    teach_detector_and_gate,
    with_dual_defaults,
)
from harness.learn.dual.weather import Climate
from harness.learn.gymnasium import OFF_POLICY_ENVS, contest_for
from harness.learn.gymnasium_game import GymnasiumGame, policy_graph
from harness.learn.networks import network
from harness.learn.policy_folder import Trained, load_weights
from harness.learn.session import Session
from harness.tasks.gymnasium.scenario import GymnasiumScenario

SPELL_STEPS, GUST_STEPS, FLIGHT_STEPS = 100, (1, 20), 400


def train(session: Session) -> Trained:
    scenario = cast(GymnasiumScenario, session.scenario)
    algorithm = algorithm_of(session.settings)
    on_policy = algorithm == "ppo"
    settings = with_dual_defaults(
        session.settings.filled(
            steps=500_000 if on_policy else 50_000,
            envs=16 if on_policy else OFF_POLICY_ENVS,
            learning_rate=1e-3,
        ),
        "body" if scenario.pushed_bodies else "motors",
        logged_steps=100_000,
        detector_updates=600,
        gate_generations=4,
    )
    assert settings.dual is not None and settings.dual.window is not None
    contest = contest_for(scenario, settings, algorithm)
    game = GymnasiumGame(scenario, 1, 0)
    nominal, robust = (network(game.observation_size, game.action_size) for _ in range(2))
    # Each policy's action is bounded as it was in training, before the two are blended.
    bound = nn.Hardtanh() if on_policy else nn.Tanh()
    detector = Detector(game.observation_size, settings.dual.window)
    blend, begun = new_blend(
        nn.Sequential(nominal, bound), nn.Sequential(robust, bound), detector, settings
    )
    if settings.start_from and not begun:
        load_weights(nominal, settings.start_from)

    steps, budget = settings.steps or 0, settings.adversary.max_strength or 0
    side, _ = cotrain(session, "nominal", nominal, contest, steps)
    if not begun:
        robust.load_state_dict(nominal.state_dict())
    count = settings.adversary.count or 1
    _, rivals = cotrain(
        session, "robust", robust, contest, steps, adversaries=count, budget=budget, after=side
    )

    climate = Climate(contest.arena.new_game, rivals, budget, SPELL_STEPS, GUST_STEPS, FLIGHT_STEPS)
    facts = teach_detector_and_gate(session, blend, climate, settings)
    graph = policy_graph(blend, game, detector.memory_size, EXTRA_OUTPUTS)
    return Trained(graph, blend.state_dict(), settings, {"env": scenario.env, **facts})
