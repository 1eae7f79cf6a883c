import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.dual_policy import Dual, FixedGate, detection_auroc, errors, fly
from firmware_bridge.policy.file import cpu_session, open_policy
from harness.core.shipped import locate
from harness.judge.intervals import ratio_interval
from harness.learn.adversarial import TrainingSetup, reinforce
from harness.learn.checkpoint import Checkpointed
from harness.learn.dual.detection import auroc
from harness.learn.dual.detector import Detector
from harness.learn.networks import network
from harness.learn.offpolicy.learner import ALGORITHMS
from harness.learn.offpolicy.player import ReplaySettings
from harness.learn.ppo import PpoSettings
from harness.learn.recipes import DUAL, Adversaries, ReinforcementRecipe
from harness.learn.rollout import StepResult
from harness.learn.session import TrainingSession

torch.set_num_threads(1)


@torch.no_grad()
def test_the_detector_is_causal_and_the_same_tick_by_tick():
    torch.manual_seed(0)
    detector, observed = Detector(64, 16), torch.randn(2, 50, 64)
    assert 45_000 < sum(each.numel() for each in detector.parameters()) < 55_000
    whole, memory = detector.sequence(observed), torch.zeros(2, detector.memory_size)
    for tick in range(50):
        output, memory = detector(observed[:, tick], memory)
        assert torch.allclose(output, whole[:, tick], atol=1e-5)
    observed[:, 10] += 5
    affected = (detector.sequence(observed) != whole).any(2).any(0).nonzero()[:, 0]
    assert (affected.min(), affected.max()) == (10, 10 + detector.reach)


def test_auroc_counts_pairs_and_halves_ties():
    assert auroc(np.array([0.1, 0.4, 0.4, 0.9]), np.array([0, 0, 1, 1])) == 3.5 / 4
    assert np.isnan(auroc(np.ones(3), np.ones(3)))


class Balance(Checkpointed):
    """The controller should answer +0.4, and a push of the observation's sign hurts it."""

    saved = ("random",)
    envs, observation_size, action_size, push_size, push_hold, best_reward = 32, 1, 1, 1, 1, 1.0

    def __init__(self, seed):
        self.random, self.strengths = np.random.default_rng(seed), []
        self.observed = np.ones((self.envs, 1), np.float32)

    def observe(self):
        return self.observed

    def step(self, action, push, strength):
        assert np.abs(push).max() <= 1
        self.strengths.append(strength)
        reward = 1 - np.abs(action - 0.4) - strength * push * self.observed
        self.observed = self.random.choice(np.float32([-1, 1]), (self.envs, 1))
        ended = np.ones(self.envs, bool)
        return StepResult(reward[:, 0], ended, ~ended)


@pytest.mark.parametrize("algorithm", DUAL)
def test_each_algorithm_trains_both_sides_under_a_rising_budget(tmp_path, algorithm):
    env, session = Balance(0), TrainingSession(None, 0, tmp_path, quiet=True)
    recipe = ReinforcementRecipe(algorithm=algorithm, steps=4096, envs=env.envs, learning_rate=1)
    settings = PpoSettings(3e-3, discount=0.5, epochs=3, exploration=0.3)
    if recipe.update_rule != "ppo":
        rates = {"actor_rate": 2e-3, "critic_rate": 1e-2, "exploration": 0.3}
        settings = ReplaySettings(replace(ALGORITHMS[recipe.update_rule], **rates), 16, -1)
    actor, setup = network(1, 1, hidden=16), TrainingSetup(lambda _: env, 8, 0, settings, settings)
    ensemble = Adversaries(count=1, target="both", max_strength=0.5)
    _, (adversary,) = reinforce(session, recipe, actor, setup, ensemble, phase="robust")
    signs = torch.tensor([[-1.0], [1.0]])
    with torch.no_grad():
        action = actor(signs) if algorithm == "dual" else actor(signs).tanh()
        assert (action - 0.4).abs().max() < 0.2
        assert (adversary(signs) * signs).min() > 0.3
    assert env.strengths == sorted(env.strengths)
    assert env.strengths[0] < 0.1 < env.strengths[-1] == 0.5


@pytest.mark.parametrize(
    ("scenario", "algorithm", "recipe", "fly_sets"),
    [
        (
            "train_dual_nf1",
            "dual_sac",
            ["warm_start_steps=1", "dual.robust_steps=400", "envs=8", "plant_updates=1"],
            ["maneuver.duration_s=1.1"],
        ),
        ("mujoco_pendulum", "dual", ["envs=2", "dual.gate=mlp", "adversary.count=2"], []),
    ],
)
def test_training_gives_an_ordinary_policy(cli, monkeypatch, scenario, algorithm, recipe, fly_sets):
    monkeypatch.setattr("harness.tasks.rate.training.dual.FLIGHT_S", 0.04)
    monkeypatch.setattr("harness.tasks.gymnasium.training.trainer.FLIGHT_STEPS", 20)
    small = ["steps=1", "dual.logged_steps=1", "dual.detector_updates=2", "dual.gate_generations=1"]
    keys = [word for key in small + recipe for word in ("--recipe", key)]
    trained = cli(
        "train", scenario, "--algorithm", algorithm, *keys, "--set", "episodes=1", "--out", "new"
    )
    assert trained.returncode == 0, trained.stderr
    sets = ["controllers={dual: {policy: new}}", "episodes=1", *fly_sets]
    flown = cli("run", scenario, "--json", *(word for each in sets for word in ("--set", each)))
    assert json.loads(flown.stdout)["controllers"]["dual"]["diverged"] == 0
    assert {"blend", "disturbance_size"} < set(open_policy(locate("policy", "new")).outputs)


@pytest.fixture(scope="module")
def shipped():
    return Dual.load("dual_nf1")


def test_the_shipped_graph_is_its_weights_and_a_full_blend_is_the_robust_policy(shipped):
    graphs = {
        "file": open_policy(locate("policy", "dual_nf1")).model,
        "weights": shipped.graph().SerializeToString(),
        "full blend": shipped.graph(FixedGate(1.0)).SerializeToString(),
        "robust": shipped.robust.to_onnx().SerializeToString(),
    }
    motors = {}
    for name, graph in graphs.items():
        session, random = cpu_session(graph), np.random.default_rng(0)
        state = np.zeros((4, session.get_inputs()[-1].shape[1]), np.float32)
        for _ in range(50):
            setpoint, gyro = random.standard_normal((2, 4, 3), np.float32)
            feeds = {"setpoint_dps": setpoint, "gyro_dps": gyro, "state": state}
            feeds["throttle"] = np.full((4, 1), 0.4, np.float32)
            motors[name], state, *_ = session.run(None, feeds)
    assert motors["weights"] == pytest.approx(motors["file"], abs=1e-5)
    assert motors["full blend"] == pytest.approx(motors["robust"], abs=1e-5)


@pytest.mark.parametrize(
    ("condition", "best", "other"), [("calm", "nominal", "robust"), ("pushed", "robust", "nominal")]
)
def test_the_shipped_policy_is_as_good_as_the_better_of_its_two(shipped, condition, best, other):
    graphs = {name: getattr(shipped, name).to_onnx() for name in (best, other)}
    graphs["dual"] = shipped.graph()
    flown = {name: errors(fly(graph, condition, 32)) for name, graph in graphs.items()}
    assert ratio_interval(flown[other], flown[best]).low > 1
    assert ratio_interval(flown["dual"], flown[best]).high < 1.05


def test_the_shipped_detector_knows_a_push(shipped):
    assert detection_auroc(fly(shipped.graph(), "comes and goes", 16, traces=True)) > 0.95
