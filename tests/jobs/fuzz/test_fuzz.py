import json
import re
import shlex

import numpy as np
import pytest

import harness
from benchmarks.fuzz import PLANTED, flights_to_find
from harness.jobs.fuzz.checks import checks_for
from harness.jobs.fuzz.shrink import shrink
from harness.jobs.fuzz.space import Space
from harness.scenario.fields import bounds
from harness.scenario.load import changed
from harness.tasks.rate.fuzzing import stick_search
from tests.scenarios import constant_policy, flown, small

LATE_MOVE = {"at_s": {"uniform": [2, 7]}, "pitch": {"uniform": [0.1, 0.3]}}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return harness.fuzz("robustness", budget=2000, workers=1, out=tmp_path_factory.mktemp("fuzz"))


def test_each_failure_fails_run_and_needs_every_one_of_its_parameters(found, cli):
    record, folder = found
    failures = record.details["failures"]
    assert record.verdict == "fail"
    assert "mae_dps over 20" in {failure["cause"] for failure in failures}
    assert len(failures) == len(list(folder.glob("failures/*.yaml")))
    assert f"Found {len(failures)} ways" in record.headline
    ways = {(f["cause"], f["lost_because"], f["episode"], f["sticks"]) for f in failures}
    flights = {(str(f["parameters"]), f["episode"], f["sticks"]) for f in failures}
    assert len(ways) == len(flights) == len(failures)
    for failure in (each for each in failures if each["also"]):
        assert len(harness.load(folder / failure["file"]).gates) == 1 + len(failure["also"])
    (command,) = re.findall(r"(?m)^harness .*", (folder / "summary.md").read_text("utf-8"))
    assert command.endswith(failures[0]["file"])
    assert cli(*shlex.split(command)[1:]).returncode == 1
    for failure in failures:
        assert cli("run", folder / failure["file"]).returncode == 1
        assert failure["parameters"]
        for path, values in failure["parameters"].items():
            back = harness.load(folder / failure["file"], {path: values["nominal"]})
            assert harness.run(back).verdict in ("pass", "ungated"), (failure, path)


def test_resuming_flies_only_what_is_missing_and_ends_alike(found, monkeypatch):
    from harness.jobs.fuzz import job

    record, folder = found
    (folder / "result.json").unlink()
    (folder / "work" / "3.npz").unlink()
    calls, journal_save = [], job.Journal.save
    monkeypatch.setattr(job.Journal, "save", lambda *a: (calls.append(a[1]), journal_save(*a)))
    again, _ = harness.fuzz("robustness", budget=2000, workers=1, out=folder, resume=True)
    assert (calls, again.details) == (["3"], record.details)


def test_without_a_failure_it_bounds_the_rate(cli):
    done = cli(
        "fuzz",
        "robustness",
        "--set",
        "latency_ms=1",
        "--budget",
        400,
        "--no-sticks",
        "--workers",
        1,
        "--json",
    )
    assert done.returncode == 0
    record = json.loads(done.stdout)
    rate = record["details"]["unguided"]["betaflight"]
    assert record["details"]["flights"] == 400 > rate["flights"]
    assert rate["at_most_pct"] == pytest.approx(100 * (1 - 0.025 ** (1 / rate["flights"])))
    assert "No failure in 400 flights" in record["headline"]


def test_properties_are_checked_without_any_gate(tmp_path):
    policy = constant_policy(tmp_path / "loud.onnx", 1.2)
    full = {"kind": "moves", "duration_s": 1.2, "moves": [{"at_s": 0, "throttle": 1}]}
    scenario = small(airframe="nf1", controllers={"loud": {"policy": policy}}, maneuver=full)
    record, _ = harness.fuzz(scenario, budget=100, sticks=False, workers=1, out=tmp_path / "out")
    assert "motors out of range" in {failure["cause"] for failure in record.details["failures"]}


def test_shrinking_ends_at_few_round_values():
    def margins(points):
        return np.minimum(points[:, 0] - 237.2, 0.0312 - points[:, 2])

    low, high, nominal = np.array([[0, -30, 0.0], [400, 30, 0.1], [0, 0, 0.1]])
    steps = shrink(np.array([371.337, -12.91, 0.00713]), nominal, low, high)
    candidates = next(steps)
    with pytest.raises(StopIteration) as done:
        while True:
            candidates = steps.send(margins(candidates))
    assert done.value.value[-1].tolist() == [300, 0, 0]


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_is_found_in_a_fifth_of_uniform_samplings_flights(fault):
    margin, share = PLANTED[fault]
    assert share <= 1e-4
    assert np.median([flights_to_find(margin, seed) for seed in range(5)]) < np.log(2) / share / 5


@pytest.mark.parametrize(
    "maneuver",
    [
        {"kind": "steps"},
        {"duration_s": {"uniform": [2, 6]}},
        {"kind": "moves", "duration_s": 4, "moves": [{"at_s": 1, "roll": 0.2}, LATE_MOVE]},
    ],
)
def test_an_episode_alone_flies_as_it_did_among_the_others_though_events_come_late(maneuver):
    late = {"uniform": [1, 9]}
    scenario = small(
        maneuver=maneuver,
        settle_s={"uniform": [0, 1.5]},
        payload={"mass_g": 200, "offset_mm": [20, 0, -40], "release_s": late},
        faults__motor={"thrust_loss_pct": {"uniform": [20, 40]}, "start_s": late},
        episodes=8,
    )
    space, gate = Space(scenario), {"controller": "betaflight", "metric": "mae_dps", "max": 9}
    points = space.unguided(np.arange(8))
    alone = [space.one_episode(v, i, {"gates": [gate]}) for i, v in enumerate(points.values)]
    assert {each.payload.release_s is None for each in alone} == {True, False}
    errors = [flown(each).metrics["mae_dps"][0] for each in alone]
    assert errors == pytest.approx(flown(scenario).metrics["mae_dps"], rel=1e-4)


@pytest.mark.parametrize("start_s", [8, {"uniform": [2, 6]}])
def test_the_searched_sticks_meet_the_fault_and_have_time_to_settle_after_it(start_s):
    faulty = small(maneuver__duration_s=14, faults__motor={"extra_lag_ms": 9, "start_s": start_s})
    searched = changed(faulty, stick_search(faulty).changes)
    earliest_s, latest_s = bounds(searched.faults.motor.start_s)
    assert searched.maneuver.moves[0].at_s < earliest_s < searched.maneuver.moves[-2].at_s
    assert searched.maneuver.duration_s >= latest_s + 1.5


def soft_against_stock(limit, metric="mae_dps", **more):
    soft = {"betaflight": "defaults", "set": {"p_roll": 30, "f_roll": 0, "f_pitch": 0}}
    return small(
        controllers={"soft": soft, "stock": {"betaflight": "defaults"}},
        gates=[{"controller": "soft", "metric": metric, "relative_to": "stock", "max": limit}],
        episodes=32,
        **{"maneuver__duration_s": 2, **more},
    )


QUICK = {"budget": 100, "sticks": False, "workers": 1}


def test_a_ratio_gate_is_judged_and_its_failure_flies_again_with_the_baseline(tmp_path):
    record, folder = harness.fuzz(soft_against_stock(1.1), out=tmp_path, **QUICK)
    (failure,) = record.details["failures"]
    assert (record.verdict, failure["cause"]) == ("fail", "mae_dps / stock over 1.1")
    (again,) = harness.run(folder / failure["file"]).gates
    assert (again.verdict, again.value) == ("fail", pytest.approx(failure["value"]))


@pytest.mark.parametrize(
    ("names", "verdict"), [([], "pass"), (["soft"], "ungated"), (["stock"], "ungated")]
)
def test_a_pass_needs_every_controller(tmp_path, names, verdict):
    record, _ = harness.fuzz(soft_against_stock(100), controllers=names, out=tmp_path, **QUICK)
    assert record.verdict == verdict
    assert bool(record.details["gates_left_out"]) == (names == ["stock"])


def test_a_gate_that_no_flight_can_judge_fails(tmp_path):
    record, _ = harness.fuzz(soft_against_stock(2, "out_of_range_pct"), out=tmp_path, **QUICK)
    assert (record.verdict, "out_of_range_pct / stock" in record.headline) == ("fail", True)


def test_a_lost_baseline_fails_even_if_it_is_not_searched(tmp_path):
    scenario = soft_against_stock(100)
    broken = {"policy": constant_policy(tmp_path / "nan.onnx", np.nan)}
    scenario = harness.load(scenario, {"controllers": {**scenario.controllers, "stock": broken}})
    record, _ = harness.fuzz(scenario, controllers="soft", out=tmp_path / "out", **QUICK)
    (failure,) = record.details["failures"]
    assert (record.verdict, failure["controller"], failure["cause"]) == (
        "fail",
        "stock",
        "diverges",
    )


def test_a_way_to_fail_that_no_gate_allows_is_searched_for():
    steps = {"controller": "rmaddpg", "metric": "completion_steps", "max": 20}
    checks = checks_for(harness.load("delivery", {"gates": [steps]}), "rmaddpg")
    assert "too_close_pct over 0" in {check.cause for check in checks}
