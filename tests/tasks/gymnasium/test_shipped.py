import pytest
import yaml

from benchmarks.mujoco_table import NOISE_PCT, median_seed, saved
from harness.core.shipped import shipped
from harness.scenario.load import load_scenario
from harness.scenario.training import RecipeOverrides, recipe_for


@pytest.mark.parametrize("task", NOISE_PCT)
def test_a_shipped_policy_is_the_tables_median_seed_of_the_default_recipe(task):
    card = yaml.safe_load((shipped("policy")[f"raearl_{task}"] / "policy.yaml").read_text())
    scenario, rows = load_scenario(f"mujoco_{task}"), saved(task, "raearl")
    assert len(rows) == 5
    default = recipe_for(scenario, RecipeOverrides(algorithm="raearl", seed=median_seed(rows)))
    assert recipe_for(scenario, RecipeOverrides(**card["recipe"])) == default
