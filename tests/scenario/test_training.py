"""Recipes: their defaults, what a scenario may change in them, and stored ones."""

import subprocess
import sys

import pytest
import yaml

from harness.core.errors import InputError
from harness.core.shipped import shipped
from harness.scenario.fields import plain
from harness.scenario.load import changed, load_scenario
from harness.scenario.training import RecipeOverrides, recipe_for
from harness.tasks import TASKS

SCENARIOS = ("train_nf1", "delivery", "mujoco_pendulum")


def recipe(scenario, *sets, on_rig=False, **keys):
    return recipe_for(load_scenario(scenario, sets), RecipeOverrides(**keys), on_rig=on_rig)


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_recipe_has_every_value_and_can_be_read_back(name):
    scenario = load_scenario(name)
    for default in TASKS[scenario.task].recipes():
        unset = {key for key, value in default if value is None}
        assert unset <= {"start_from", "adversary", "ppo"}
        assert recipe_for(scenario, RecipeOverrides(**plain(default))) == default


@pytest.mark.parametrize("name", ["raearl_nf1", "dual_nf1", "rmaddpg_delivery"])
def test_the_defaults_are_what_trained_the_shipped_policies(name):
    card = yaml.safe_load((shipped("policy")[name] / "policy.yaml").read_text())
    default = recipe(card["scenario"], algorithm=card["recipe"]["algorithm"])
    assert recipe(card["scenario"], **card["recipe"]) == default


def test_defaults_follow_the_start_the_rig_and_the_scenario():
    assert recipe("train_nf1", start_from="raearl_nf1").warm_start_steps == 0
    assert recipe("train_nf1", start_from="raearl_nf1", warm_start_steps=5).warm_start_steps == 5
    assert recipe("train_nf1", algorithm="backprop", on_rig=True).envs == 1
    assert recipe("mujoco_pendulum").adversary.target == "body"
    assert recipe("mujoco_pendulum", "pushed_bodies=[]").adversary.target == "motors"
    assert recipe("delivery").algorithm == "rmaddpg"


def test_one_key_of_a_section_leaves_the_others_at_the_tasks_defaults():
    keys = {"algorithm": "No-Mirror", "adversary": {"target": "Motors"}, "steps": None, "dual": {}}
    made = recipe("train_nf1", **keys)
    assert (made.adversary.target, made.adversary.count, made.steps) == ("motors", 2, 1_500_000)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("adversary: {min_strength: 0.9, max_strength: 0.2}", "adversary: min_strength .* is over"),
        ("{algorithm: nr_mdp, adversary: {target: body}}", "adversary.target: .* must be motors"),
        ("adversary: {count: 17}", "adversary.count: expected less than or equal to 16"),
        ("adversary: {target: bdy}", "adversary.target: .* did you mean 'body'"),
        ("adversary: 3", "adversary: expected keys and values"),
        ("stpes: 3", "stpes: raearl has no use for `stpes`.* did you mean 'steps'"),
        ("steps: {uniform: [1, 2]}", "steps: this cannot be a range"),
    ],
)
def test_a_bad_recipe_is_refused_at_its_line(tmp_path, keys, message):
    path = tmp_path / "mine.yaml"
    path.write_text(f"extends: train_nf1\ncontrollers:\n  mine:\n    train:\n      {keys}\n")
    with pytest.raises(InputError, match=rf"mine.yaml:5: controllers.mine.train.{message}"):
        load_scenario(path)


def test_a_rival_without_a_pid_has_its_own_limit_on_the_pendulum():
    limits = [
        recipe("mujoco_pendulum", algorithm=name).adversary.max_strength
        for name in ("rarl", "annealing", "raearl")
    ]
    assert max(limits[:2]) < limits[2] == 1


def test_a_copy_of_a_scenario_keeps_only_the_keys_that_were_written():
    scenario = load_scenario("mujoco_pendulum", ["controllers.raearl={train: {steps: 50000}}"])
    copy = changed(scenario, {"controllers.raearl.train.algorithm": "sac"})
    assert plain(copy.controllers["raearl"].train) == {"algorithm": "sac", "steps": 50_000}


def test_check_reads_recipes_without_torch_or_numba():
    program = """
import sys
from harness.cli.main import run_command
sets = ["--set", "controllers={mine: {train: {}}}", "--set", "gates=[]"]
for name in ("train_nf1", "delivery"):
    assert run_command(["check", name, *sets]) == 0
assert not {"torch", "numba"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
