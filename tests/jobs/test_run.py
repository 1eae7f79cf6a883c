"""The main job, through the command line."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import harness
from harness.controllers.base import load_controller
from harness.core.shipped import ROOT
from harness.jobs.run import prepare
from harness.rigs.builtin import BuiltinRig
from tests.scenarios import constant_policy, small

SHORT = ["--set", "episodes=32", "--set", "maneuver.duration_s=3"]


def test_the_main_job_passes_without_torch(tmp_path):
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'onnx', 'gymnasium']));"
        "from harness.cli.main import main; main()"
    )
    scenario = ROOT / "scenarios" / "payload_163g.yaml"
    command = [sys.executable, "-c", script, "run", scenario, "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    record = json.loads(done.stdout)
    assert (record["format"], record["name"], record["verdict"]) == (1, "payload_163g", "pass")
    assert [gate["verdict"] for gate in record["gates"]] == ["pass"] * 4
    assert len(record["provenance"]["policies"]["raearl"]) == 64
    (folder,) = (tmp_path / "results").iterdir()
    assert json.loads((folder / "result.json").read_text()) == record
    assert len(ElementTree.parse(folder / "junit.xml").findall(".//testcase")) == 4
    assert (folder / "report.html").stat().st_size < 2_000_000


def test_on_real_sticks_the_policy_beats_the_defaults_and_the_tune(shared):
    errors, activities = [], []
    for name, expected in (("cruise", 2.25), ("freestyle", 2.63)):
        sticks = {"kind": "sticks", "path": shared / "data" / "sticks" / f"{name}.csv"}
        flights = harness.run(
            harness.load("payload_163g", {"maneuver": sticks, "episodes": 1})
        ).flights
        errors.append({name: each.metrics["mae_dps"][0] for name, each in flights.items()})
        activities.append(
            {name: each.metrics["motor_activity"][0] for name, each in flights.items()}
        )
        assert errors[-1]["betaflight"] == pytest.approx(expected, rel=0.1)
        assert errors[-1]["raearl"] <= errors[-1]["betaflight"] / 2
        assert activities[-1]["raearl"] <= 1.1 * activities[-1]["betaflight"]
    print(errors, activities)
    mean = {name: (errors[0][name] + errors[1][name]) / 2 for name in errors[0]}
    assert mean["betaflight_tuned"] <= 1.35
    assert mean["raearl"] <= min(mean["betaflight"] / 2.3, mean["betaflight_tuned"] / 1.15)


@pytest.mark.parametrize("value", [float("nan"), 0.0])
def test_a_useless_policy_fails(cli, tmp_path, value):
    constant_policy(tmp_path / "bad.onnx", value)
    done = cli(
        "run", "payload_163g", *SHORT, "--set", "controllers.raearl.policy=bad.onnx", "--json"
    )
    assert done.returncode == 1
    assert [gate["verdict"] for gate in json.loads(done.stdout)["gates"][:2]] == ["fail", "fail"]


def test_a_limit_set_too_low_fails(cli):
    assert cli("run", "payload_163g", *SHORT, "--set", "gates.0.max=0.1").returncode == 1


@pytest.mark.parametrize(
    ("options", "sets", "message"),
    [
        ({"loop_hz": None}, [], "has no `loop_hz`"),
        ({"loop_hz": "fast"}, [], "loop_hz, 'fast', is not a number"),
        ({"loop_hz": 500}, ["--set", "controllers.raearl.loop_hz=1000"], "made for 500 Hz"),
        ({"width": 3}, [], "needs the float32 output 'motors'"),
        ({"inputs": {"observation": 3, "state": 1}}, [], "has the inputs setpoint_dps"),
        ({}, ["--set", "controllers.raearl.policy=rmaddpg_delivery"], "is for the task 'delivery'"),
        ({}, ["--link", "udpin:127.0.0.1:14550"], "say which rig"),
        ({}, ["--rig", "gymcf"], "did you mean 'gymfc'"),
    ],
)
def test_bad_input_is_refused_before_anything_flies(cli, tmp_path, options, sets, message):
    constant_policy(tmp_path / "odd.onnx", 0.3, **options)
    done = cli("run", "payload_163g", "--set", "controllers.raearl.policy=odd.onnx", *sets)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert not Path("results").exists()


def test_a_broken_scenario_stops_all_of_several(cli, tmp_path):
    (tmp_path / "broken.yaml").write_text("extends: nominal\nlatency: 3\n")
    for command in ("check", "run"):
        done = cli(command, "nominal", "broken.yaml")
        assert done.returncode == 2
        assert (
            done.stderr
            == "error: broken.yaml:2: latency: unknown key; did you mean 'latency_ms'?\n"
        )
    assert not Path("results").exists()


def test_several_scenarios_get_a_folder_each_and_the_worst_verdict(cli, tmp_path):
    gate = "{controller: betaflight, metric: mae_dps, max: 0.01}"
    (tmp_path / "s").mkdir()
    for file, gates in (("a", ""), ("b", gate)):
        text = f"extends: robustness\nname: ../<b>\nlatency_ms: 1\nepisodes: 32\ngates: [{gates}]"
        (tmp_path / "s" / f"{file}.yaml").write_text(text)
    done = cli("run", "s", "--out", "out", "--json")
    assert done.returncode == 1
    assert [record["verdict"] for record in json.loads(done.stdout)] == ["pass", "fail"]
    assert sorted(path.parent.name for path in Path("out").glob("*/result.json")) == ["b", "b-2"]
    assert "never overwritten" in cli("run", "s", "--out", "out").stderr


def test_a_records_scenario_gives_the_same_record_again():
    first = harness.run(small(latency_ms={"uniform": [1, 4]}))
    assert first.verdict == "ungated"
    assert harness.run(json.loads(json.dumps(first.scenario))).controllers == first.controllers


@pytest.mark.parametrize(
    ("trouble", "status"), [(KeyboardInterrupt(), 130), (harness.RigError("gone"), 3)]
)
def test_what_had_finished_is_saved_and_never_passes(cli, monkeypatch, trouble, status):
    fly = BuiltinRig.fly

    def fail_second(rig, episodes, controller, traces):
        if controller != "raearl":
            raise trouble
        return fly(rig, episodes, controller, traces)

    monkeypatch.setattr(BuiltinRig, "fly", fail_second)
    assert cli("run", "payload_163g", *SHORT, "--out", "out").returncode == status
    record = json.loads(Path("out/result.json").read_text())
    assert (record["verdict"], list(record["controllers"])) == ("error", ["raearl"])
    assert {gate["verdict"] for gate in record["gates"]} == {"error"}


def test_a_full_disk_leaves_nothing_that_looks_whole(tmp_path, harness_command):
    resource = pytest.importorskip("resource")
    harness.run(small())  # so that nothing has to be compiled under the limit
    done = subprocess.run(
        [*harness_command, "run", "robustness", "--out", tmp_path / "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (900_000, 900_000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (3, False)
    assert not {"result.json", "report.html", "junit.xml"} & {
        p.name for p in (tmp_path / "out").iterdir()
    }


def test_list_and_check_know_what_ships(cli):
    listed = cli("list").stdout.split()
    assert {"payload_163g", "raearl_nf1", "nf1_tuned", "defaults", "nf1_550g"} <= set(listed)
    assert "payload_163g: ok (128 episodes, 3 controllers, 4 gates)" in cli("check", "--all").stdout


def test_a_twin_that_failed_validation_is_flown_with_a_warning(cli):
    done = cli("run", "nominal", "--set", "airframe.validated=false", "--set", "episodes=1")
    assert "twin" in done.stdout


def test_a_trained_policy_keeps_its_own_rate_beside_the_scenarios(tmp_path, monkeypatch):
    policy = constant_policy(tmp_path / "slow.onnx", 0.3, loop_hz=500)
    monkeypatch.setattr("harness.jobs.train.job.trained_policy", lambda *_, quiet: policy)
    scenario = prepare(small(loop_hz=1000, controllers={"it": {"train": {}, "loop_hz": 500}}))
    assert load_controller(scenario, "it").loop_hz == 500
