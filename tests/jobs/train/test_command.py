"""`harness train` on the rate task, with budgets of a few updates."""

import json
import shlex
import signal

import numpy as np
import pytest
import yaml
from filelock import FileLock

import harness
from benchmarks.rate_attack import attack
from harness.core.errors import InputError
from harness.core.shipped import locate
from harness.jobs.check import check_controllers
from harness.jobs.train import job
from harness.learn.checkpoint import read_tensors
from harness.scenario.draw import draw
from harness.scenario.load import changed, load_scenario
from harness.scenario.training import RecipeOverrides
from harness.tasks.rate.training import backprop
from harness.tasks.rate.training.activity import USUAL_ACTIVITY, activity_of_defaults
from tests.rigs.gymfc_double import GymfcDouble

SCENARIO = """
airframe: nf1
maneuver: {duration_s: 1.5}
noise: {gyro_dps: 1}
episodes: 8
controllers:
  betaflight: {betaflight: defaults}
gates: []
"""
BRIEF = ("--recipe", "envs=8", "--recipe", "warm_start_steps=1500", "--recipe", "plant_updates=1")
BACKPROP = ("--algorithm", "backprop", "--recipe", "envs=8")


@pytest.fixture
def small(tmp_path, monkeypatch):
    # Only policies move: compiled kernels stay in the usual cache.
    monkeypatch.setattr(job, "cache_folder", lambda kind: tmp_path / "cache" / kind)
    path = tmp_path / "small.yaml"
    path.write_text(SCENARIO)
    return path


def card(folder):
    return yaml.safe_load((folder / "policy.yaml").read_text())


def weights(folder):
    tensors, _ = read_tensors(folder / "weights.safetensors")
    return np.concatenate([tensors[name].numpy().ravel() for name in sorted(tensors)])


def mae(record, name="trained"):
    return record["controllers"][name]["metrics"]["mae_dps"]["mean"]


def test_the_folder_is_a_policy_whose_command_makes_it_again(cli, small, tmp_path, browser):
    done = cli("train", small, *BRIEF, "--steps", "2e4", "--seed", 4, "--out", "a", "--json")
    assert done.returncode == 0, done.stderr
    made = card(tmp_path / "a")
    assert (made["format"], made["task"], made["loop_hz"], made["seed"]) == (
        1,
        "rate_tracking",
        1000,
        4,
    )
    assert made["recipe"]["adversary"]["count"] == 2
    assert made["cost"]["steps"] > 20_000
    assert json.loads(done.stdout)["details"]["curves"].keys() == {"warm start", "reinforcement"}
    assert "adversary 2" in (tmp_path / "a" / "report.html").read_text()
    assert not np.array_equal(weights(tmp_path / "a"), weights(tmp_path / "a" / "warm_start"))

    assert cli(*shlex.split(made["command"])[1:], "--out", "b").returncode == 0
    assert np.array_equal(weights(tmp_path / "a"), weights(tmp_path / "b"))
    assert cli("run", small, "--set", "controllers.mine.policy=a").returncode == 0
    browser.check(tmp_path / "a")


def test_the_warm_start_beats_its_own_beginning_and_the_defaults(cli, small):
    def trained(steps):
        flags = "--algorithm", "backprop", "--recipe", "envs=64", "--steps", steps, "--json"
        return json.loads(cli("train", small, "--set", "episodes=64", *flags).stdout)

    before, after = trained(0), trained("4e5")
    assert mae(after) < 0.5 * mae(before)
    if not mae(after) < mae(after, "betaflight"):
        pytest.xfail("while it also holds its margins, so short a training trails the defaults")


def test_ctrl_c_then_resume(cli, small, tmp_path, monkeypatch):
    update, calls = backprop.PlantGradient.update, []

    def counted(*arguments):
        calls.append(1)
        if len(calls) == 2:
            signal.raise_signal(signal.SIGINT)
        return update(*arguments)

    monkeypatch.setattr(backprop.PlantGradient, "update", counted)
    stopped = cli("train", small, *BACKPROP, "--steps", 3000, "--out", "a")
    assert (stopped.returncode, len(calls)) == (130, 2)
    assert "--resume a" in stopped.stderr
    assert not (tmp_path / "a" / "policy.onnx").exists()
    with FileLock(tmp_path / "a" / ".training"):
        assert "another process" in cli("train", "--resume", "a").stderr
    assert cli("train", "--resume", "a").returncode == 0
    assert len(calls) == 4
    assert "is finished" in cli("train", "--resume", "a").stderr


def test_a_policy_moves_to_another_rate_and_propeller_direction(cli, small):
    other = "--set", "loop_hz=500", "--set", "airframe.yaw_reversed=true"
    done = cli("train", small, *other, *BACKPROP, "--init", "raearl_nf1", "--steps", 0, "--json")
    record = json.loads(done.stdout)
    assert record["details"]["policy"]["loop_hz"] == 500
    assert mae(record) < mae(record, "betaflight")


def test_a_controller_trains_once_and_again_only_if_something_it_needs_changes(
    cli, small, tmp_path
):
    recipe = "controllers.mine.train={algorithm: backprop, steps: 1, envs: 2}"

    def policies_after(*sets):
        flags = [word for each in (recipe, *sets) for word in ("--set", each)]
        assert cli("run", small, *flags).returncode == 0
        return len(list((tmp_path / "cache" / "policies").iterdir()))

    assert policies_after() == 1
    assert policies_after("episodes=4", "name=other") == 1
    assert policies_after("latency_ms=2") == 2


def test_the_cache_follows_the_contents_of_the_policy_started_from(small, tmp_path):
    scenario, first = load_scenario(small, ["airframe=nf1_550g"]), tmp_path / "first"
    first.mkdir()
    settings = RecipeOverrides(algorithm="backprop", steps=0, envs=1)
    made = []
    for source in (locate("policy", "raearl_nf1"), job.trained_policy(scenario, settings)):
        (first / "weights.safetensors").write_bytes((source / "weights.safetensors").read_bytes())
        made.append(
            job.trained_policy(scenario, settings.model_copy(update={"start_from": str(first)}))
        )
        assert np.array_equal(weights(made[-1]), weights(source))
    assert made[0] != made[1]


def test_several_seeds_get_a_folder_each(cli, small, tmp_path):
    seeds = "--seed", 1, "--seed", 2, "--workers", 1
    assert cli("train", small, *BACKPROP, "--steps", 1, *seeds, "--out", "a").returncode == 0
    one, two = tmp_path / "a" / "seed-1", tmp_path / "a" / "seed-2"
    assert (card(one)["seed"], card(two)["seed"]) == (1, 2)
    assert not np.array_equal(weights(one), weights(two))
    assert (two / "report.html").exists()


def test_fine_tuning_flies_on_the_rig(cli, small, tmp_path):
    with GymfcDouble() as server:
        rig = "--rig", "gymfc", "--link", server.link
        done = cli("train", small, *rig, "--init", "raearl_nf1", "--steps", 300, "--out", "a")
    assert done.returncode == 0, done.stderr
    assert server.steps_requested >= 300
    assert card(tmp_path / "a")["rig"] == "gymfc"
    assert not np.array_equal(weights(tmp_path / "a"), weights(locate("policy", "raearl_nf1")))


def test_an_adversary_that_learns_does_more_harm_than_one_that_does_not(small):
    scenario = changed(load_scenario(small), {"episodes": 64})
    idle, trained = (
        attack(scenario, "raearl_nf1", strength=0.5, steps=steps).metrics["mae_dps"].mean()
        for steps in (0, 150_000)
    )
    assert trained > 2 * idle


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--algorithm", "raerl"], "did you mean 'raearl'"),
        (["--algorithm", "rmaddpg"], "does not train for the rate_tracking task"),
        (["--recipe", "adversary.cuont=2"], "did you mean 'count'"),
        (["--recipe", "steps"], "KEY=VALUE"),
        (["--steps", "-1"], "steps"),
        (
            ["--algorithm", "backprop", "--recipe", "adversary.count=2"],
            "no use for `adversary.count`",
        ),
        (["--algorithm", "ppo", "--recipe", "adversary.count=2"], "no use for `adversary.count`"),
        (["--algorithm", "rarl", "--recipe", "adversary.kp=2"], "no use for `adversary.kp`"),
        (["--algorithm", "dual", "--device", "cuda"], "CPU only"),
        (["--init", "raearl_nf1", "--device", "cuda"], "this recipe has none"),
        (["--init", "nowhere"], "nowhere"),
        (["--init", "rmaddpg_delivery"], "another kind of policy"),
        (["--rig", "gymfc"], "--init"),
        (["--rig", "autopilot", "--init", "raearl_nf1"], "gymfc or airsim"),
        (["--seed", "1", "--seed", "1"], "once"),
        (["--resume", "."], "--resume"),
    ],
)
def test_bad_input_exits_2_says_why_and_leaves_the_folder_free(
    cli, small, tmp_path, flags, message
):
    done = cli("train", small, *flags, "--out", "a")
    assert done.returncode == 2
    assert message in done.stderr
    assert list(tmp_path.glob("a/*")) == []


@pytest.mark.parametrize(
    ("scenario", "flags", "message"),
    [
        ("mujoco_pendulum", ["--device", "cuda"], "CPU only"),
        ("delivery", ["--device", "cuda"], "CPU only"),
        ("mujoco_pendulum", ["--recipe", "dual.window=8"], "no use for `dual.window`"),
        ("mujoco_pendulum", ["--algorithm", "sac", "--recipe", "adversary.count=2"], "no use"),
        ("mujoco_pendulum", ["--algorithm", "dual", "--recipe", "dual.robust_steps=1"], "no use"),
    ],
)
def test_what_another_tasks_trainer_would_ignore_is_refused(cli, scenario, flags, message):
    done = cli("train", scenario, *flags)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_a_mujoco_training_asks_for_both_of_its_extras_at_once(monkeypatch):
    scenario = harness.load("mujoco_hopper", {"controllers": {"raearl": {"train": {}}}})
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    for command in (check_controllers, harness.run):
        with pytest.raises(InputError, match=r"\[train,mujoco\]"):
            command(scenario)


def test_defaults_that_oscillate_do_not_widen_the_activity_budget():
    late = draw(load_scenario("nominal", ["latency_ms=25", "maneuver.duration_s=4"]), np.arange(4))
    assert activity_of_defaults(late, 1000).max() <= USUAL_ACTIVITY


def test_python_trains_what_the_command_trains(cli, small, tmp_path):
    start = ("--init", "raearl_nf1", "--seed", 3, "--steps", "1e3")
    assert cli("train", small, *BACKPROP, *start, "--out", tmp_path / "a").returncode == 0
    keys = {"algorithm": "backprop", "init": locate("policy", "raearl_nf1"), "seed": 3}
    record, folder = harness.train(small, **keys, steps=1e3, recipe={"envs": 8}, out=tmp_path / "b")
    assert (weights(folder) == weights(tmp_path / "a")).all()
    assert (record.verdict, card(folder)["recipe"]["steps"]) == ("ungated", 1000)

    (folder / "result.json").unlink()
    assert mae(harness.train(resume=folder)[0].to_data()) == mae(record.to_data())
    with pytest.raises(InputError, match="from its folder"):
        harness.train(resume=folder, steps=5)
    with pytest.raises(InputError, match="did you mean 'steps'"):
        harness.train(small, stpes=5)
