import json

import numpy as np
import pytest
import torch

from benchmarks.dual_policy import Dual, FixedGate, detection_auroc, errors, fly
from firmware_bridge.policy.file import cpu_session, open_policy
from harness.core.shipped import locate
from harness.judge.intervals import ratio_interval

torch.set_num_threads(1)


@pytest.mark.parametrize(
    ("scenario", "algorithm", "recipe", "fly_sets"),
    [
        (
            "train_dual_nf1",
            "dual_sac",
            ["warm_start_steps=1", "dual.robust_steps=400", "envs=8", "plant_updates=1"],
            ["maneuver.duration_s=1.1"],
        ),
        ("mujoco_pendulum", "dual", ["envs=2", "dual.gate=mlp", "adversary.count=2"], ["gates=[]"]),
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
