"""Every general job works on a task and a kind of controller that another package adds."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

ENTRY_POINTS = """\
[quad_harness.tasks]
oven = toy_oven:TASK
[quad_harness.controllers]
proportional = toy_oven:ProportionalSpec
"""
# It settles at an error of target · leak / (gain + leak).
SCENARIO = """\
task: oven
leak: {uniform: [0, 0.4]}
episodes: 32
controllers: {p: {proportional: 9}}
gates: [{controller: p, metric: error_c, max: 15}]
"""
COMMANDS = {
    "run": "run oven.yaml",
    "weak": "run oven.yaml --set controllers.p.proportional=4",
    "fire": "run oven.yaml --set controllers.p.proportional=25",
    "compare": "compare run weak",
    "sweep": "sweep oven.yaml --over leak=0:3:4 --over controllers.p.proportional=4,9 --workers 2",
    "fuzz": "fuzz oven.yaml --set leak={uniform:[0,2]} --budget 200 --workers 1",
    "export": "export p.onnx --to c --scenario oven.yaml",
}
# In a process of its own, since what the harness has learnt of entry points lasts.
DRIVER = """\
import json, pathlib, sys
from harness.cli.main import run_command
statuses = {
    out: run_command([*(word.replace(":[", ": [") for word in line.split()), "--out", out])
    for out, line in json.loads(sys.argv[1]).items()
}
statuses["again"] = run_command(["run", "fuzz/failures", "--out", "again"])
pathlib.Path("statuses.json").write_text(json.dumps(statuses))
"""


def write_policy(path):
    """The same controller as an ONNX graph."""

    def tensors(*names):
        return [helper.make_tensor_value_info(n, TensorProto.FLOAT, ["B", 1]) for n in names]

    nodes = [
        helper.make_node("Mul", ["error_c", "gain"], ["heat"]),
        helper.make_node("Identity", ["state"], ["next_state"]),
    ]
    gain = numpy_helper.from_array(np.full((1, 1), 9, np.float32), "gain")
    ends = tensors("error_c", "state"), tensors("heat", "next_state")
    graph = helper.make_graph(nodes, "p", *ends, [gain])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {"task": "oven"})
    onnx.save(model, path)


def in_project(folder, *arguments):
    path = os.pathsep.join([str(folder / "site"), *sys.path])
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    about = folder / "site" / "toy_oven-1.0.dist-info"
    about.mkdir(parents=True)
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: toy-oven\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text(ENTRY_POINTS)
    shutil.copy(Path(__file__).with_name("toy_oven.py"), about.parent)
    (folder / "oven.yaml").write_text(SCENARIO)
    write_policy(folder / "p.onnx")
    done = in_project(folder, "-c", DRIVER, json.dumps(COMMANDS))
    assert (done.returncode, done.stderr) == (0, "")
    return folder


def result(project, name):
    return json.loads((project / name / "result.json").read_text())


def test_each_command_exits_by_its_verdict(project):
    statuses = json.loads((project / "statuses.json").read_text())
    assert {name for name, status in statuses.items() if status == 0} == {"run", "weak", "export"}
    assert set(statuses.values()) == {0, 1}


def test_run_measures_the_tasks_metric_and_heeds_its_rule_for_a_loss(project):
    (gate,) = result(project, "run")["gates"]
    assert gate["ci95"][0] < 2.16 < gate["ci95"][1]
    assert "it caught fire" in result(project, "fire")["headline"]


def test_sweep_finds_the_boundary_of_each_gain(project):
    boundaries = result(project, "sweep")["details"]["boundaries"]
    assert [each["passes"] for each in boundaries] == [[0], [0, 1]]


def test_fuzz_shrinks_a_failure_that_run_repeats(project):
    (failure,) = result(project, "fuzz")["details"]["failures"]
    assert (failure["cause"], failure["parameters"]["leak"]["value"]) == ("error_c over 15", 2)
    assert result(project, "again")["gates"][0]["value"] == pytest.approx(200 / 11)


def test_compare_names_the_metric_that_got_worse(project):
    assert "error_c" in (project / "compare" / "summary.md").read_text()


@pytest.mark.parametrize("name", COMMANDS)
def test_no_report_speaks_of_rate_tracking(project, name):
    text = (project / name / "summary.md").read_text().lower()
    assert "error_c" in text
    assert not [word for word in ("dps", "deg/s", "motor", "propeller", "stick") if word in text]


def test_the_report_plots_the_tasks_own_signal(project):
    assert "temperature" in (project / "run" / "report.html").read_text()


def test_pytest_flies_its_scenarios_even_without_gates(project):
    ungated = SCENARIO.partition("gates")[0].replace(": 9", ": 25") + "gates: []"
    (project / "scenarios").mkdir()
    (project / "scenarios" / "hot.yaml").write_text(ungated)
    done = in_project(project, "-m", "pytest", "scenarios")
    assert (done.returncode, "it caught fire" in done.stdout) == (1, True)


def test_a_job_is_not_resumed_after_the_other_packages_code_changed(project):
    with (project / "site" / "toy_oven.py").open("a") as file:
        file.write("STEPS = 5\n")
    done = in_project(
        project, "-m", "harness", *COMMANDS["sweep"].split(), "--resume", "--out=sweep"
    )
    assert (done.returncode, "changed since it began" in done.stderr) == (2, True)
