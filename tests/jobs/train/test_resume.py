"""A training that is interrupted after every update ends with the weights of an unbroken one."""

import signal

import pytest
import torch

from harness.core.errors import InputError
from harness.jobs.train.job import request_for, train
from harness.learn.checkpoint import read_checkpoint, write_checkpoint
from harness.learn.session import TrainingSession
from harness.scenario.load import load_scenario
from harness.scenario.training import RecipeOverrides

# Episodes so short that some end, and others are under way, at each interruption.
RATE = ("train_dual_nf1", ["maneuver.duration_s=0.21", "settle_s=0", "payload={}", "faults={}"])
PENDULUM = ("mujoco_pendulum", ["max_steps=20", "success={}", "gates=[]"])
DELIVERY = ("delivery", [])
WARM = {"envs": 4, "warm_start_steps": 700, "plant_updates": 1}
DUAL = {"robust_steps": 600, "logged_steps": 1, "detector_updates": 2, "gate_generations": 0}
GATED = {"logged_steps": 1, "detector_updates": 2, "gate_generations": 2}


def request(task, **recipe):
    return request_for(load_scenario(*task), RecipeOverrides.model_validate(recipe))


@pytest.fixture
def interrupt_every_update(monkeypatch):
    add_row = TrainingSession._add_row

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return add_row(*arguments)

    monkeypatch.setattr("harness.tasks.rate.training.dual.FLIGHT_S", 0.02)
    monkeypatch.setattr("harness.tasks.gymnasium.training.trainer.FLIGHT_STEPS", 10)
    monkeypatch.setattr("harness.tasks.delivery.training.trainer.CHECK_EPISODES", 4)
    few = {"ROUND_STEPS": 200, "BATCH_EPISODES": 8, "IMITATION_UPDATES": 2, "TD3_UPDATES": 2}
    for name, value in few.items():
        monkeypatch.setattr(f"harness.learn.maddpg.trainer.{name}", value)
    return lambda: monkeypatch.setattr(TrainingSession, "_add_row", interrupted)


@pytest.mark.parametrize(
    ("task", "recipe"),
    [
        (RATE, {"algorithm": "raearl", "steps": 20_000, **WARM}),
        (RATE, {"algorithm": "dual", "steps": 10_000, "dual": DUAL, **WARM}),
        (PENDULUM, {"algorithm": "raearl", "steps": 700, "envs": 2}),
        (PENDULUM, {"algorithm": "sac", "steps": 250, "envs": 2}),
        (PENDULUM, {"algorithm": "dual_td3", "steps": 200, "envs": 2, "dual": GATED}),
        (RATE, {"algorithm": "backprop", "steps": 2500, "envs": 4, "start_from": "raearl_nf1"}),
        (DELIVERY, {"algorithm": "rmaddpg", "warm_start_steps": 400, "steps": 400}),
    ],
)
def test_the_weights_are_the_same(tmp_path, interrupt_every_update, task, recipe):
    asked, whole, cut = request(task, **recipe), tmp_path / "whole", tmp_path / "cut"
    whole.mkdir()
    cut.mkdir()
    train(asked, whole, quiet=True)
    interrupt_every_update()
    interruptions = 0
    while not (cut / "policy.onnx").exists():
        try:
            train(asked, cut, quiet=True)
        except KeyboardInterrupt:
            interruptions += 1
    assert interruptions >= 3
    name = "weights.safetensors"
    assert (cut / name).read_bytes() == (whole / name).read_bytes()


def test_a_checkpoint_of_another_recipe_is_named(tmp_path, interrupt_every_update):
    interrupt_every_update()
    with pytest.raises(KeyboardInterrupt):
        train(request(RATE, algorithm="backprop", steps=800, envs=4), tmp_path, quiet=True)
    with pytest.raises(InputError, match="another recipe"):
        train(request(RATE, algorithm="backprop", steps=800, envs=8), tmp_path, quiet=True)


def test_restored_tensors_are_aligned_as_new_ones_are(tmp_path):
    """Matrix products round differently on memory that is aligned differently."""
    write_checkpoint(tmp_path / "state", [torch.ones(3, size).T for size in range(1, 9)])
    assert {each.data_ptr() % 64 for each in read_checkpoint(tmp_path / "state")} == {0}
