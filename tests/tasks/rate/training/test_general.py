"""The adaptive policy: its compiled gradient, its estimator, and the shipped `raearl_general`."""

import json

import numpy as np
import pytest
import torch
import yaml

import harness
from firmware_bridge.policy.file import open_policy
from harness.core.shipped import locate
from harness.scenario.training import RecipeOverrides, recipe_for
from harness.sim.aircraft import authority_dps2
from harness.tasks.rate.training import estimator
from harness.tasks.rate.training.adjoint import GradientTape
from harness.tasks.rate.training.environment import RateEnvironment
from harness.tasks.rate.training.features import GRADIENT_LIMIT, FeatureEnv
from harness.tasks.rate.training.filters import FEATURES, ROTORS
from harness.tasks.rate.training.handling import LoopModel, margin_shortfall, overshoot_excess
from harness.tasks.rate.training.policy import commands, linear_gains, load_policy

torch.set_num_threads(1)


def flown(name, scenario, envs, windows):
    policy = load_policy(name, 1000)
    env = FeatureEnv(RateEnvironment(harness.load(scenario), envs, 0), policy)
    for _ in range(windows):
        env.fly(96, policy.network.weights(), lambda *_: None)
    return env, policy.network


@pytest.mark.parametrize("name", ["raearl_nf1", "raearl_general"])
def test_the_compiled_window_gives_torchs_flight_and_gradient(name):
    results = []
    for compiled in (True, False):
        env, network = flown(name, "train_nf1", 70, 6)
        seen = []
        arguments = 24, network.weights(), lambda _, observed, seen=seen: seen.append(observed())
        tape = GradientTape(env.base, 24, GRADIENT_LIMIT)
        window = env.fly(*arguments) if compiled else env.fly_in_torch(tape, *arguments)
        (window.error_dps.square().mean() + window.motors.diff(dim=0).square().sum()).backward()
        gradients = [each.grad for each in network.parameters()]
        results.append([*window, env.state, torch.stack(seen), *gradients])
    for found, wanted in zip(*results, strict=True):
        assert (found - wanted).norm() < 0.005 * wanted.norm()


@pytest.mark.parametrize("name", ["raearl_nf1", "raearl_general"])
def test_the_linear_gains_are_the_slopes_of_the_commands(name):
    env, network = flown(name, "train_nf1", 8, 4)
    observed = torch.from_numpy(env.observe()).requires_grad_()
    axes = commands(observed, network.weights())[0]
    found = sum(linear_gains(observed, network.weights())).detach()
    for axis, own in enumerate(network.axis_of.T > 0):
        (slopes,) = torch.autograd.grad(axes[:, axis].sum(), observed, retain_graph=True)
        wanted = slopes[:, :FEATURES][:, own]
        assert (found[:, own] - wanted).norm() < 1e-3 * wanted.norm()


def test_the_loop_model_calls_a_loop_unstable_where_the_simulator_oscillates():
    """With constant gains the policy is linear, so the model must be right about it."""
    scale = torch.tensor([1, 2, 4, 8, 16, 32.0])
    found = []
    for each in scale:
        env, network = flown("raearl_nf1", HOVER, 1, 0)
        network.gain.data.zero_()
        network.gain_bias.data = each * torch.tensor(
            [{"error": 0.5, "gyro 2": -0.4}.get(one.name, 0) for one in env.policy.filters.features]
        )
        for _ in range(20):
            window = env.fly(96, network.weights(), lambda *_: None)
        observed = torch.from_numpy(env.observe())
        gains = linear_gains(observed, network.weights())[0]
        loops = LoopModel(env.base.episodes, 1000).response(observed[:, ROTORS].numpy(), gains)
        oscillates = window.error_dps.detach().std(0).max() > 1
        found.append((bool(margin_shortfall(*loops).max() > 1), bool(oscillates)))
    assert set(found) == {(False, False), (True, True)}


HOVER = {
    "name": "hover",
    "airframe": "nf1_550g",
    "latency_ms": 3,
    "gates": [],
    "maneuver": {"kind": "moves", "duration_s": 3, "moves": [{"at_s": 0}]},
    "controllers": {"betaflight": {"betaflight": "defaults"}},
}


def test_overshoot_is_a_share_of_the_step_in_its_own_direction():
    errors = torch.tensor([[[10.0, -10, -50]], [[-5, 1, -50]]])
    excess = overshoot_excess(errors, torch.tensor([10.0, -10, 0]).expand(2, 1, 3))
    assert excess[0, 0] > 0.3
    assert excess[0, 1:].tolist() == [0, 0]


def test_the_estimator_finds_out_which_aircraft_it_has():
    env, _ = flown("raearl_general", "many_quads", 64, 50)
    radians_s = 2 * np.pi * estimator.TONES_HZ[0]
    lag_s = env.base.episodes.value("airframe.rotor.lag_ms") / 1000
    response = authority_dps2(env.base.episodes)[:, 0] / radians_s / np.hypot(1, radians_s * lag_s)
    squashed = env.observe()[:, FEATURES + estimator.FOR_NETWORK]
    found = estimator.RESPONSE_DPS / (2.5 * squashed / (1 - squashed))
    assert np.corrcoef(np.log(response), np.log(found))[0, 1] > 0.8
    assert np.median(found / response) == pytest.approx(1, rel=0.3)


def test_its_measured_gain_margin_is_that_of_its_settled_gains():
    """Given time to adapt to the added gain, it would seem to have twice as many decibels."""
    sets = {"airframe": "five_inch", "latency_ms": 1, "maneuver.duration_s": 17, "episodes": 1}
    scenario = harness.load(HOVER, sets | {"controllers": {"p": {"policy": "raearl_general"}}})
    margin_db = harness.margins(scenario).flights["p"].metrics["gain_margin_db"][0]
    env, network = flown("raearl_general", scenario, 1, 170)
    observed = torch.from_numpy(env.observe())
    gains = sum(linear_gains(observed, network.weights()))
    loop, inner = LoopModel(env.base.episodes, 1000).response(observed[:, ROTORS].numpy(), gains)
    inside, outside = (10 ** ((margin_db + more_db) / 20) * loop for more_db in (-3, 3))
    assert margin_shortfall(inside / 10 ** (1 / 20), inner).max() < 1
    assert margin_shortfall(outside, inner).max() > 1
    if not margin_shortfall(inside, inner).max() < 1:
        pytest.xfail("the measured margin is over 3 dB above that of the calm gains")


def test_after_a_wait_on_the_ground_it_takes_off_without_oscillating():
    """The ground holds it still, as if it were the weakest of aircraft."""
    scenario = harness.load(HOVER, {"airframe": "five_inch", "noise.gyro_dps": 1})
    policy = load_policy("raearl_general", 1000)
    env = FeatureEnv(RateEnvironment(scenario, 64, 0), policy)

    def held(*_):
        env.base.world.blocks["rate"] = 0

    for _ in range(40):
        env.fly(96, policy.network.weights(), held)
    free = [env.fly(96, policy.network.weights(), lambda *_: None) for _ in range(30)]
    errors_dps = torch.cat([window.error_dps.detach() for window in free]).abs()
    assert errors_dps.max() < 60 and errors_dps[-1000:].max() < 5


def test_the_shipped_graph_is_its_weights_is_small_and_stays_in_range():
    policy, file = (
        load_policy("raearl_general", 1000),
        open_policy(locate("policy", "raearl_general")),
    )
    random, state = np.random.default_rng(0), np.zeros((4, policy.state_size), np.float32)
    for size in (*[30] * 40, 1e4, 3e38, 3e38):
        setpoint, gyro = size * random.uniform(-1, 1, (2, 4, 3)).astype(np.float32)
        feeds = {"setpoint_dps": setpoint, "gyro_dps": gyro, "throttle": np.full((4, 1), 0.3, "f")}
        wanted, _ = policy(*map(torch.from_numpy, (*feeds.values(), state)))
        motors, state = file.run(feeds | {"state": state}).values()
        assert size > 30 or motors == pytest.approx(wanted.detach().numpy(), abs=1e-4)
        assert 0.05 < motors.min() <= motors.max() <= 1 and np.abs(state).max() <= 1
    matrices = *policy.network.weights(), policy.filters.matrix, policy.estimator.matrix
    assert sum(int(each.count_nonzero()) for each in matrices) < 8000


def test_a_policy_outside_its_aircraft_is_named_by_run_export_and_serve(cli, tmp_path):
    def warnings(policy, lag_ms):
        sets = {"controllers": {"p": {"policy": policy}}, "gates": [], "episodes": 1}
        sets |= {"maneuver.duration_s": 1.1, "airframe.rotor.lag_ms": lag_ms}
        return " ".join(
            harness.run(harness.load("nominal", sets)).flights["p"].facts.get("warnings", [])
        )

    assert not warnings("raearl_nf1", 42) and not warnings("raearl_general", 30)
    assert "rotor_lag_ms is 30, and it was trained for 42.4" in warnings("raearl_nf1", 30)

    sets = ["airframe.rotor.lag_ms=35", "episodes=32", "maneuver.duration_s=1.5", "gates=[]"]
    done = cli("export", "raearl_nf1", "--to", "onnx", "--out", "x", *(f"--set={s}" for s in sets))
    assert "not trained for this aircraft" in " ".join((done.stdout + done.stderr).split())
    (exported,) = (tmp_path / "x").rglob("policy.onnx")
    assert open_policy(exported).exported_for["rotor_lag_ms"] == (35, 35)


def test_a_twin_goes_on_from_the_general_policy_at_its_own_tunes_activity(cli, tmp_path):
    twin = {"extends": "train_general", "airframe": {"validated": True}, "episodes": 1}
    twin |= {"maneuver": {"duration_s": 1.5}, "controllers": {"betaflight": {"set": {"d_roll": 5}}}}
    (tmp_path / "twin.yaml").write_text(yaml.safe_dump(twin))
    recipe = recipe_for(harness.load(tmp_path / "twin.yaml"), RecipeOverrides())
    assert (recipe.start_from, recipe.activity_ratio) == ("raearl_general", 1)

    done = cli("train", "twin.yaml", "--steps", 1, "--out", "a", "--json")
    record = json.loads(done.stdout)
    assert record["scenario"]["controllers"]["betaflight"]["set"] == {"d_roll": 5}
    assert open_policy(tmp_path / "a").inputs["state"] == 128
    assert "rotor_lag_ms" in record["details"]["policy"]["trained_for"]
