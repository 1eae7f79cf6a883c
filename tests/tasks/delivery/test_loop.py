import json

import numpy as np
import pytest

import harness
from harness.controllers.base import load_controller
from harness.core.errors import InputError, RigError
from harness.judge.gates import judge_gates
from harness.judge.store import read_record
from harness.report.sections import flights as kept_flights
from harness.rigs.base import make_rig
from harness.rigs.batches import one_by_one
from harness.rigs.builtin import fly_controller
from harness.scenario.common import Gate
from harness.scenario.draw import draw
from harness.scenario.load import load_scenario
from harness.sim.formation.plant import LaggedPlant
from harness.tasks.delivery import report as section
from harness.tasks.delivery.task import TASK
from tests.rigs.flying import steady_delivery_policy

SCENARIO = load_scenario("delivery")


@pytest.fixture(params=["rmaddpg", "scripted"])
def controller(request):
    return load_controller(SCENARIO, request.param).start()


def test_both_controllers_deliver(controller):
    metrics = TASK.fly(draw(SCENARIO), controller).metrics
    assert metrics["completion_pct"].mean() > 98
    assert np.nanmean(metrics["completion_steps"]) < 10
    outcomes = ("completion_pct", "too_close_pct", "too_far_pct", "out_of_time_pct")
    assert (sum(metrics[name] for name in outcomes) == 100).all()


def test_a_drone_acts_on_nothing_but_its_own_observations(controller):
    """Replayed alone, with no partner and no world, it repeats what it did in the crowd."""
    trace = TASK.fly(draw(SCENARIO, range(50)), controller, traced=True).traces[0]
    for drone in range(2):
        seen, done = (trace.signals[name][:-1, drone] for name in ("observation", "action"))
        controller.reset({"observation": seen[:1]})
        alone = [controller.step({"observation": each[None]})[0].copy() for each in seen]
        assert np.array(alone) == pytest.approx(done, abs=2e-3)


def test_an_episode_does_not_depend_on_its_batch():
    sets = ["faults.wind.gust_mps=1", "lag_s={uniform: [0.05, 0.5]}"]
    scenario = load_scenario("delivery_gps_noise", sets)
    controller, episodes = (
        load_controller(scenario, "scripted").start(),
        draw(scenario, range(21)),
    )
    together = fly_controller(episodes, lambda: controller, traces=True)
    apart = one_by_one(episodes, lambda one, traced: TASK.fly(one, controller, traced=traced))
    np.testing.assert_equal(together.metrics, apart.metrics)
    assert {t.label: len(t.t_s) for t in apart.traces} == {
        t.label: len(t.t_s) for t in together.traces
    }


@pytest.mark.parametrize("name", ["rmaddpg", "scripted"])
def test_one_thread_equals_three(name, monkeypatch):
    flown = []
    for threads in "13":
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        flights = make_rig(SCENARIO).fly(draw(SCENARIO, range(1100)), name)
        flown.append((flights.metrics, [trace.episode for trace in flights.traces]))
    np.testing.assert_equal(*flown)


@pytest.mark.parametrize("trouble", [RigError, KeyboardInterrupt])
def test_a_plant_that_breaks_leaves_the_finished_episodes(controller, trouble):
    class Breaking(LaggedPlant):
        resets = 0

        def reset(self, course):
            self.resets += 1
            if self.resets == 3:
                raise trouble("the simulator has gone")
            return super().reset(course)

    plant = Breaking()
    with pytest.raises(trouble) as caught:
        one_by_one(draw(SCENARIO, range(5)), lambda one, _: TASK.fly(one, controller, plant))
    assert len(caught.value.flights.diverged) == 2


@pytest.mark.parametrize(
    "name", ["delivery", "delivery_gps_noise", "delivery_false_positives", "delivery_full"]
)
def test_the_shipped_scenarios_pass(cli, name):
    result = cli("run", name, "--set", "seed=7", "--json")
    record = json.loads(result.stdout)
    assert (result.returncode, record["verdict"]) == (0, "pass")
    breaches = record["controllers"]["rmaddpg"]["metrics"]["too_close_pct"]
    count, most = round(breaches["mean"] * breaches["episodes"] / 100), breaches["ci95"][1]
    assert f"had {count} of {breaches['episodes']} episodes ended by a sep" in record["headline"]
    assert f"up to {most:.1f} %" in record["headline"]


def test_a_hopeless_scenario_fails_and_the_report_says_why(cli, tmp_path, browser):
    sets = ["--set", "episodes=100", "--set", "faults.missed_detection_pct=100"]
    result = cli("run", "delivery", *sets, "--out", "blind")
    assert result.returncode == 1
    assert "out of time" in result.stdout
    assert "Flights from above" in (tmp_path / "blind" / "report.html").read_text()

    record = read_record(tmp_path / "blind")
    assert [sum(row[1:]) for row in next(section.summary(record)).blocks[0].rows] == [100, 100]
    pages = next(kept_flights.figures(record)).blocks[0].pages
    maps = next(blocks[1].plots for label, blocks in pages.items() if "out of time" in label)
    plot = max(maps, key=lambda each: len(each.frames))  # there is one for each controller
    assert len(plot.frames) == len(plot.panels[0].series[-1].x) == 31
    browser.check(tmp_path / "blind")


def test_a_nan_action_fails_the_run_and_is_reported(cli, tmp_path):
    policy = steady_delivery_policy(tmp_path / "nan.onnx", [np.nan, 0, 0])
    sets = ["--set", f"controllers={{rmaddpg: {{policy: {policy}}}}}", "--set", "gates=[]"]
    result = cli("run", "delivery", *sets, "--out", "nan")
    assert result.returncode == 1
    assert "lost the aircraft in 1000 of 1000 episodes: an action" in result.stdout
    (table,) = next(section.summary(read_record(tmp_path / "nan"))).blocks
    assert table.rows == [["rmaddpg", 0, 0, 0, 0, 1000]]


def test_sweep_finds_where_noise_hurts(cli):
    over = ["--over", "noise.gps_m=1:30:2", "--over", "noise.false_positive_pct=0:50:2"]
    result = cli("sweep", "delivery", "--set", "episodes=200", *over, "--json")
    cells = json.loads(result.stdout)["details"]["cells"]
    assert (result.returncode, cells[0]["verdict"], cells[-1]["verdict"]) == (1, "pass", "fail")


def test_fuzz_writes_failures_that_fail_again(cli, tmp_path):
    sets = ["--set", "noise.gps_m={uniform: [1, 20]}"]
    assert cli("fuzz", "delivery", *sets, "--budget", "400", "--out", "found").returncode == 1
    failures = list((tmp_path / "found" / "failures").glob("*.yaml"))
    assert {cli("run", failure).returncode for failure in failures} == {1}


@pytest.mark.parametrize(
    ("trouble", "gate", "failure"),
    [
        ("noise.gps_m=15", "completion_steps, max: 30", "a separation under 1 m"),
        ("noise.gps_m=15", "too_close_pct, min: 0", "a separation under 1 m"),
        ("controllers.rmaddpg.policy=parting.onnx", "min_separation_m, min: 1.5", "a separation"),
        ("distance_m=50", "min_separation_m, min: 1.5", "no gate allows"),
        ("distance_m=50", "completion_pct, max: 100", "no gate allows"),
    ],
)
def test_failed_deliveries_that_no_gate_allows_fail_the_gates(
    tmp_path, monkeypatch, trouble, gate, failure
):
    monkeypatch.chdir(tmp_path)
    steady_delivery_policy("parting.onnx", [0, 0, 0])
    sets = [trouble, "episodes=100", f"gates=[{{controller: rmaddpg, metric: {gate}}}]"]
    scenario = load_scenario("delivery", sets)
    flights = {"rmaddpg": make_rig(scenario).fly(draw(scenario), "rmaddpg", traces=False)}
    (result,) = judge_gates(flights, scenario.gates, scenario.catalogue())
    assert result.verdict == "fail"
    assert failure in result.reason

    for name, verdict in (("rmaddpg", "pass"), ("scripted", "fail")):
        allowed = [
            Gate(controller=name, metric="completion_pct", min=0),
            Gate(controller=name, metric="too_close_pct", max=100),
        ]
        results = judge_gates(flights, [*scenario.gates, *allowed], scenario.catalogue())
        assert {each.verdict for each in results} == {verdict}


def test_a_gate_on_completion_does_not_pass_drones_that_often_come_too_close():
    gates = "gates=[{controller: rmaddpg, metric: completion_pct, min: 80}]"
    record = harness.run(load_scenario("delivery", ["noise.gps_m=6", "episodes=300", gates]))
    (gate,) = record.gates
    assert (record.verdict, gate.ci95[0] > 80) == ("fail", True)
    assert "under 1 m, and a gate on completion_pct allows only 1 %" in gate.reason


def test_a_wind_with_a_direction_and_no_speed_is_refused():
    with pytest.raises(InputError, match="no effect while `speed_mps` is 0"):
        load_scenario("delivery", ["faults.wind.direction_deg=90"])
