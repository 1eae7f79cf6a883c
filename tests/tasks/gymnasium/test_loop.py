import json

import gymnasium
import mujoco
import numpy as np
import pytest

from harness.core.errors import InputError
from harness.rigs.base import make_rig
from harness.scenario.draw import draw
from harness.scenario.load import from_data, load_scenario, to_yaml
from harness.scenario.select import select
from harness.tasks.gymnasium.world import Conditions, Environment, conditions
from tests.rigs.flying import fly, write_graph

BALANCING = [0.3, 6.0, 0.4, 0.8]  # gains on the cart's and the pole's position and speed
GRID = {"bodies": ["cart", "pole"], "grid": {"low": 0.1, "high": 1.9, "count": 10}}


@pytest.fixture
def pendulum(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def scenario(gains=BALANCING, **keys):
        nodes = [("MatMul", "observation", "gains", "action"), ("Identity", "state", "next_state")]
        inputs, outputs = {"observation": len(gains), "state": 1}, {"action": 1, "next_state": 1}
        policy = write_graph(tmp_path / "p.onnx", nodes, inputs, outputs, {"gains": np.c_[gains]})
        usual = {
            "name": "pendulum",
            "task": "gymnasium",
            "env": "InvertedPendulum-v5",
            "max_steps": 60,
            "success": {"steps": 60},
            "pushed_bodies": ["pole"],
            "episodes": 8,
            "controllers": {"pilot": {"policy": policy}},
            "gates": [],
        }
        return from_data(usual | keys)

    return scenario


def test_an_episode_is_gymnasiums_own(pendulum):
    gains = np.float32([0, 0.6, 0, 0])
    scenario = pendulum(gains)
    flights, env = fly(scenario), gymnasium.make(scenario.env, max_episode_steps=60)
    for key, flown in zip(draw(scenario).key, flights.metrics["episode_return"], strict=True):
        (observation, _), total, over = env.reset(seed=int(key)), 0, False
        while not over:
            observation, reward, *ends, _ = env.step(np.float32([observation @ gains]))
            total, over = total + reward, any(ends)
        assert flown == total
    assert np.ptp(flights.metrics["episode_return"]) > 0


def test_success_needs_every_stated_threshold(pendulum):
    assert fly(pendulum()).metrics["success_pct"].all()
    assert not fly(pendulum([0, 0, 0, 0])).metrics["success_pct"].any()
    greedy = pendulum(success={"steps": 10, "episode_return": 61})
    assert not fly(greedy).metrics["success_pct"].any()


def test_falling_on_the_last_step_is_no_success(pendulum):
    falls_at = int(fly(pendulum([0] * 4, episodes=1)).metrics["episode_steps"][0]) + 1
    cut = pendulum([0] * 4, episodes=1, max_steps=falls_at, success={"steps": falls_at})
    assert fly(cut).metrics["success_pct"] == [0]


@pytest.mark.parametrize("noise", [{"action_pct": 90}, {"observation": 0.5}, {"force_n": 400}])
def test_each_kind_of_noise_acts_and_depends_only_on_the_episode(pendulum, noise):
    scenario = pendulum(
        noise=noise, mass={"bodies": ["cart", "pole"], "factor": {"uniform": [0.8, 1.2]}}
    )
    with make_rig(scenario) as rig:
        steps = rig.fly(draw(scenario), "pilot").metrics["episode_steps"]
        again = rig.fly(draw(scenario).subset([5, 2]), "pilot").metrics["episode_steps"]
    assert steps.mean() < 40
    assert again.tolist() == steps[[5, 2]].tolist()


def test_the_grid_takes_each_pair_of_masses_once(pendulum):
    scenario = pendulum(mass=GRID, episodes=100)
    pairs = np.round([met.mass_factors for met in conditions(draw(scenario))], 6)
    assert len(np.unique(pairs, axis=0)) == 100
    assert np.unique(pairs).tolist() == pytest.approx(np.arange(0.1, 2, 0.2))

    environment = Environment(scenario)
    model = environment.gym.model
    nominal = model.body_mass.copy(), model.body_inertia.copy()
    for factors in [(0.5, 1.9), (1.0, 1.0)]:
        environment.start(Conditions(0, factors))
        np.testing.assert_allclose(model.body_mass[1:], nominal[0][1:] * factors)
        np.testing.assert_allclose(model.body_inertia[2], nominal[1][2] * factors[1])


def test_a_nan_action_or_exploding_physics_diverges(pendulum, tmp_path):
    assert fly(pendulum([np.nan] * 4)).causes["an action was not finite"].all()
    light = {"bodies": ["torso", "bfoot"], "factor": 0.01}
    keys = {"env": "HalfCheetah-v5", "mass": light, "pushed_bodies": ["bfoot"]}
    cheetah = Environment(pendulum(**keys))
    cheetah.start(Conditions(0, (0.01, 0.01)))
    assert not cheetah.blew_up
    cheetah.step(np.zeros(6), np.array([1e15, 0]))
    assert cheetah.blew_up
    assert [file.name for file in tmp_path.iterdir()] == ["p.onnx"], "MuJoCo leaves no log"


def test_run_gates_and_reports_the_grid(pendulum, cli, tmp_path, browser):
    gate = {"controller": "pilot", "metric": "success_pct", "min": 99}
    (tmp_path / "s.yaml").write_text(to_yaml(pendulum(mass=GRID, episodes=100, gates=[gate])))
    result = cli("run", "s.yaml", "--json", "--out", "out")
    assert result.returncode == 1
    assert 20 < json.loads(result.stdout)["gates"][0]["value"] < 99
    assert "pole mass" in (tmp_path / "out/report.html").read_text()
    browser.check(tmp_path / "out")


@pytest.mark.parametrize(
    ("node", "loop_hz", "message"),
    [
        (("Identity", "own", "action"), 125, "125 Hz, but InvertedPendulum-v5 steps at 25 Hz"),
        (("RandomNormalLike", "own", "action"), 25, "only on its own input"),
    ],
)
def test_a_policy_for_another_rate_or_that_samples_is_refused(pendulum, node, loop_hz, message):
    nodes = [("MatMul", "observation", "gains", "own"), node, ("Identity", "state", "next_state")]
    widths = {"observation": 4, "state": 1}, {"action": 1, "next_state": 1}
    policy = write_graph("own.onnx", nodes, *widths, {"gains": np.c_[BALANCING]}, loop_hz=loop_hz)
    with pytest.raises(InputError, match=message):
        make_rig(pendulum(controllers={"pilot": {"policy": policy}}))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"env": "Hoper-v5"}, "Hopper-v5"),
        ({"env": "os:Hopper-v5"}, "env"),
        ({"env": "CartPole-v1", "pushed_bodies": []}, "bounded vector action"),
        ({"env": "Pendulum-v1"}, "only a MuJoCo"),
        ({"env": "InvertedDoublePendulum-v5"}, r"must be float32 \[B, 9\]"),
        ({"pushed_bodies": ["pol"]}, "did you mean 'pole'"),
        ({"mass": GRID, "episodes": 32}, "100 cells"),
        ({"success": {"steps": 61}}, "end after 60"),
        ({"noise": {"force_n": 1}, "pushed_bodies": []}, "pushed_bodies"),
    ],
)
def test_bad_input_is_named(pendulum, keys, message):
    with pytest.raises(InputError, match=message):
        make_rig(pendulum(**keys))


def swinging(pendulum, **keys):
    """Pendulum-v1, whose episodes never terminate."""
    return pendulum([0, 0, 1], env="Pendulum-v1", pushed_bodies=[], episodes=32, **keys)


def at_least(metric, limit):
    return {"controller": "pilot", "metric": metric, "min": limit}


@pytest.mark.parametrize(
    ("success", "gates"),
    [
        ({"steps": 60}, [at_least("success_pct", 80)]),
        ({"episode_return": -5000}, [at_least("success_pct", 80)]),
        ({}, [at_least("episode_steps", 55)]),
        ({"steps": 60}, [at_least("success_pct", 80), at_least("episode_steps", 55)]),
    ],
)
def test_gates_on_which_doing_nothing_is_perfect_are_refused(pendulum, success, gates):
    with pytest.raises(InputError, match="doing nothing has a perfect"):
        make_rig(swinging(pendulum, success=success, gates=gates))
    make_rig(swinging(pendulum, success=success, gates=[*gates, at_least("episode_return", -100)]))


def test_survival_may_be_the_only_gate_where_doing_nothing_falls(pendulum):
    scenario = pendulum(episodes=32, gates=[at_least("episode_steps", 10)])
    assert fly(scenario).metrics["episode_steps"].min() == 60


def test_an_observation_that_is_not_finite_is_a_loss_even_on_the_last_step(pendulum, monkeypatch):
    scenario = swinging(pendulum, max_steps=1, success={"steps": 1})
    monkeypatch.setattr(Environment, "step", lambda *_: (np.full(3, np.nan), 1.0, False, False))
    flights = fly(scenario)
    assert flights.diverged.all()
    assert not flights.metrics["success_pct"].any()


def test_contacts_that_mujoco_had_to_drop_are_a_loss(pendulum):
    environment = Environment(pendulum())
    environment.start(Conditions(0))
    environment.gym.data.warning[mujoco.mjtWarning.mjWARN_CONTACTFULL].number = 1
    assert environment.blew_up
    environment.start(Conditions(1))
    assert not environment.blew_up


def test_each_body_draws_its_own_mass(pendulum):
    mass = {"bodies": ["cart", "pole"], "factor": {"uniform": [0.5, 2]}}
    factors = [met.mass_factors for met in conditions(draw(pendulum(mass=mass, episodes=200)))]
    assert abs(np.corrcoef(np.transpose(factors))[0, 1]) < 0.2


def test_bodies_whose_masses_nothing_changes_are_refused(tmp_path):
    file = tmp_path / "s.yaml"
    file.write_text(
        "task: gymnasium\nenv: Hopper-v5\nmass: {bodies: [torso, thigh]}\n"
        "controllers: {a: {train: {algorithm: ppo}}}\ngates: []\n"
    )
    with pytest.raises(InputError, match="no effect while `factor` is 1"):
        load_scenario(file)
    assert load_scenario(file, ["mass.factor=2"]).mass.factor == 2
    assert load_scenario("mujoco_hopper", ["mass.grid=null"]).mass.grid is None


def test_all_scenarios_include_mujocos_only_where_it_is_installed(monkeypatch, capsys):
    assert "mujoco_hopper" in [each.name for each in select([], True, [])]
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert "mujoco_hopper" not in [each.name for each in select([], True, [])]
    assert "Left out the mujoco_ scenarios" in capsys.readouterr().err
