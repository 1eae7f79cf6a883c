from dataclasses import replace

import numpy as np
import pytest

from harness.core.errors import InputError
from harness.jobs.train.job import request_for, train
from harness.scenario.load import changed, load_scenario
from harness.scenario.training import RecipeOverrides
from harness.tasks.gymnasium.training.environment import GymnasiumTrainingEnv
from harness.tasks.gymnasium.world import Conditions
from tests.rigs.flying import fly


@pytest.fixture(scope="module")
def pendulum():
    return load_scenario("mujoco_pendulum", ["max_steps=100", "success.steps=100", "gates=[]"])


def steps_survived(scenario, folder, **recipe):
    train(request_for(scenario, RecipeOverrides(**recipe)), folder, quiet=True)
    nominal = {"mass.grid": None, "episodes": 16, "controllers": {"pilot": {"policy": folder}}}
    return fly(changed(scenario, nominal)).metrics["episode_steps"].mean()


@pytest.mark.parametrize(("algorithm", "steps"), [("ppo", 24_000), ("sac", 4_000)])
def test_training_learns_to_balance(pendulum, tmp_path, algorithm, steps):
    assert steps_survived(pendulum, tmp_path, algorithm=algorithm, steps=steps) > 50  # idle: 25


@pytest.mark.parametrize("algorithm", ["raearl", "rarl", "nr_mdp", "domain_randomisation", "td3"])
def test_each_trainer_makes_a_policy_that_flies(pendulum, tmp_path, algorithm):
    assert steps_survived(pendulum, tmp_path, algorithm=algorithm, steps=100, envs=2) > 3


def cart_speed(scenario, action, push, strength, **keys):
    env = GymnasiumTrainingEnv(scenario, 1, 0, **keys)
    before = env.observe()
    env.step(np.float32([[action]]), np.float32([push]), strength)
    return (env.observe() - before)[0, 2]


def test_pushes_on_the_action_add_or_blend(pendulum):
    def speed(*given, **keys):
        return cart_speed(pendulum, *given, target="motors", **keys)

    assert speed(0.5, [-1], 1.0) == pytest.approx(speed(0.4, [0], 0.0), rel=1e-5)
    assert speed(0.5, [-1], 1.0, blend=True) == pytest.approx(speed(0.35, [0], 0.0), rel=1e-5)


def test_a_push_on_the_body_is_in_newtons_times_strength(pendulum):
    on_cart = changed(pendulum, {"pushed_bodies": ["cart"], "adversary.force_n": 60})
    pushed = cart_speed(on_cart, 0, [1, 0], 0.5, target="body")
    driven = cart_speed(on_cart, 0.1, [0, 0], 0, target="body")  # the motor gives 300 N at most
    assert pushed == pytest.approx(driven, rel=1e-3)


@pytest.mark.parametrize("randomise", [False, True])
def test_only_domain_randomisation_sees_the_test_masses(pendulum, randomise):
    env = GymnasiumTrainingEnv(pendulum, 8, 0, randomise=randomise)
    masses = {each.gym.model.body_mass[1] for each in env.world.environments}
    assert (len(masses) > 1) == randomise


def test_eulers_method_is_close_to_the_models_own(pendulum):
    exact, euler = (cart_speed(pendulum, 1, [0], 0, euler=each) for each in (False, True))
    assert euler != exact
    assert euler == pytest.approx(exact, rel=0.05)


def test_a_body_adversary_needs_bodies(pendulum):
    with pytest.raises(InputError, match="pushed_bodies"):
        GymnasiumTrainingEnv(changed(pendulum, {"pushed_bodies": []}), 1, 0, target="body")


def test_of_a_dual_policy_only_the_robust_half_meets_pushes_and_neither_the_other_tests(
    pendulum, tmp_path, monkeypatch
):
    met = {}

    def note(session, recipe, actor, setup, *_, phase, **__):
        drawn = setup.new_env(0).world.environments[0]._met
        met[phase] = replace(drawn, seed=0)
        if phase == "robust":
            raise KeyboardInterrupt
        return None, []

    monkeypatch.setattr("harness.tasks.gymnasium.training.trainer.reinforce", note)
    noisy = changed(pendulum, {"noise": {"force_n": 3, "action_pct": 10, "observation": 0.1}})
    with pytest.raises(KeyboardInterrupt):
        train(request_for(noisy, RecipeOverrides(algorithm="dual", envs=1)), tmp_path, quiet=True)
    assert met == {"nominal": Conditions(0), "robust": Conditions(0, force_n=3)}
