import json
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import harness
from firmware_bridge.policy.file import cpu_session, open_policy
from firmware_bridge.runtimes import tensorrt as runtime_tensorrt
from harness.controllers.compiler import c_compiler
from harness.core.shipped import locate
from harness.jobs.export import precision
from harness.jobs.export.c.host import CompiledC
from harness.jobs.export.trial import default_scenario
from tests.firmware_bridge import graphs

SHORT = ("--set", "episodes=32", "--set", "maneuver.duration_s=3", "--set", "gates=[]")


@pytest.fixture
def export(cli, tmp_path):
    def run(policy, to, *options):
        result = cli("export", policy, "--to", to, "--out", "out", "--json", *options)
        result.record = json.loads(result.stdout or "{}")
        return result

    return run


@pytest.mark.parametrize(
    ("policy", "scenario"), [("raearl_general", "many_quads"), ("raearl_nf1", "payload_163g")]
)
def test_an_export_is_checked_on_aircraft_that_it_was_trained_for(policy, scenario):
    assert default_scenario(open_policy(locate("policy", policy)), []).name == scenario


def test_a_training_scenario_with_late_faults_can_check_an_export(export):
    result = export("raearl_nf1", "onnx", "--scenario", "train_nf1", "--set", "episodes=32")
    assert (result.returncode, len(result.record["gates"])) == (0, 2)


def test_the_c_matches_allocates_nothing_and_refuses_what_serve_does(export, tmp_path):
    result = export("raearl_nf1", "c", *SHORT)
    assert result.returncode == 0
    assert result.record["details"]["largest_difference"] < 1e-4

    def build(*arguments):
        strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wno-unused-parameter", "-Werror"]
        subprocess.run([*c_compiler(), *strict, *arguments], cwd=tmp_path / "out", check=True)

    for flag in ("-ffast-math", "-ffinite-math-only"):
        with pytest.raises(subprocess.CalledProcessError):
            build(flag, "-c", "policy.c")
    build("-ffast-math", "-fno-fast-math", "-c", "policy.c")
    listing = subprocess.check_output(["nm", "-g", "out/policy.o"], text=True)
    symbols = {line.split()[-1] for line in listing.splitlines()}
    assert symbols - {"memcpy", "memset", "__stack_chk_fail"} == {"policy_reset", "policy_step"}
    (tmp_path / "out/main.c").write_text("""
        #include <math.h>
        #include "policy.h"
        int main(void) {
            policy_t policy;
            float roll[3] = {100, 0, 0}, rest[3] = {0}, broken[3] = {0, NAN, 0}, half = 0.5f, m[4];
            policy_reset(&policy);
            for (int tick = 0; tick < 20; ++tick)
                if (!policy_step(&policy, roll, rest, &half, m)) return 1;
            if (!(m[2] > m[0] && m[3] > m[1])) return 2;
            float huge[3] = {0, 0, -1e30f}, throttles[] = {0, 1, -0.01f, 1.01f, 1500, NAN};
            for (int i = 0; i < 6; ++i) {
                if (policy_step(&policy, roll, rest, throttles + i, m) != (i < 2)) return 3;
                if ((m[0] || m[1] || m[2] || m[3]) != (i < 2)) return 4;
            }
            if (policy_step(&policy, huge, rest, &half, m)) return 5;
            if (!policy_step(&policy, roll, rest, &half, m)) return 6;
            if (policy_step(&policy, roll, broken, &half, m)) return 7;
            return m[0] || m[1] || m[2] || m[3];
        }
    """)
    build("main.c", "policy.o", "-lm", "-o", "main")
    assert subprocess.run(["out/main"]).returncode == 0


def test_text_in_a_policy_does_not_reach_the_c(export, tmp_path):
    model = onnx.load(graphs.rate_policy(tmp_path / "pi.onnx", gain=3))
    model.doc_string = model.graph.name = model.graph.node[0].name = "*/ #error injected"
    model.graph.node[0].output[0] = "*/ injected"
    for node in model.graph.node:
        node.input[:] = ["*/ injected" if name == "error" else name for name in node.input]
    onnx.save(model, tmp_path / "pi.onnx")
    assert export("pi.onnx", "c", *SHORT).returncode == 0
    assert "injected" not in (tmp_path / "out/policy.c").read_text()


@pytest.mark.parametrize(("bits", "least"), [("fp16", 1e-5), ("int8", 1e-4)])
def test_fewer_bits_are_really_flown_and_stay_a_policy(export, cli, bits, least):
    result = export("raearl_nf1", "onnx", "--precision", bits, *SHORT)
    assert result.returncode == 0
    assert result.record["details"]["largest_difference"] > least
    again = cli("check", "payload_163g", "--set", "controllers.raearl.policy=out")
    assert again.returncode == 0


def test_fp16_rounds_a_layers_inputs_on_the_cpu_too(tmp_path):
    model = precision.to_fp16(onnx.load(graphs.rate_policy(tmp_path / "pi.onnx")))
    session = cpu_session(precision.with_outputs(model, ["halves"]).SerializeToString())
    feeds = {name: np.zeros((1, 3), np.float32) for name in ("setpoint_dps", "gyro_dps", "state")}
    feeds["setpoint_dps"][0, 0] = 2049  # the first whole number that float16 lacks
    feeds["throttle"] = np.zeros((1, 1), np.float32)
    assert session.run(["halves"], feeds)[0][0, 0] == 2048


def test_an_export_that_loses_too_much_fails_says_so_and_is_set_aside(cli, tmp_path):
    # With a large offset in its hidden layer, this policy is the same in float32 and not in INT8.
    model = onnx.load(graphs.rate_policy(tmp_path / "pi.onnx"))
    model.graph.initializer.append(numpy_helper.from_array(np.float32([1e4] * 6), "offset"))
    model.graph.node.insert(4, helper.make_node("Add", ["signed", "offset"], ["raised"]))
    model.graph.node[5].input[0] = "raised"
    onnx.save(model, tmp_path / "pi.onnx")
    result = cli("export", "pi.onnx", "--to", "onnx", "--precision", "int8", "--out", "out", *SHORT)
    assert result.returncode == 1
    assert "changes mae_dps by +" in result.stdout
    assert (tmp_path / "out/rejected/policy.onnx").exists()
    assert not (tmp_path / "out/policy.onnx").exists()


def test_an_export_with_a_wrong_state_fails_though_it_flies_alike(export, tmp_path, monkeypatch):
    step = CompiledC.run

    def leaking(compiled, feeds):
        outputs = step(compiled, feeds)
        outputs["next_state"] *= np.float32(0.9999)
        return outputs

    monkeypatch.setattr(CompiledC, "run", leaking)
    result = export(graphs.rate_policy(tmp_path / "pi.onnx", gain=3), "c", *SHORT)
    assert {gate["verdict"] for gate in result.record["gates"]} == {"pass"}
    assert result.returncode == 1 and "next state" in result.record["headline"]
    assert (tmp_path / "out/rejected/policy.c").exists()


def test_reversed_propellers_are_built_in_once(cli, tmp_path):
    props_out = ("--set", "airframe.yaw_reversed=true")
    usual = open_policy(graphs.rate_policy(tmp_path / "pi.onnx", gain=3))
    assert (
        cli("export", "pi.onnx", "--to", "onnx", "--out", "a", *SHORT, *props_out).returncode == 0
    )
    reversed_ = open_policy(tmp_path / "a")
    feeds = {name: np.zeros((1, width), np.float32) for name, width in usual.inputs.items()}
    feeds["setpoint_dps"][0, 2] = 100
    yawing = usual.run(feeds)["motors"]
    assert reversed_.yaw_reversed and yawing.all()
    np.testing.assert_allclose(reversed_.run(feeds)["motors"], -yawing)

    def error(policy, *options):
        only = ("--set", f"controllers={{p: {{policy: {policy}}}}}", "--set", "gates=[]")
        record = json.loads(cli("run", "payload_163g", "--json", *SHORT, *only, *options).stdout)
        return record["controllers"]["p"]["metrics"]["mae_dps"]["mean"]

    assert error("a", *props_out) == pytest.approx(error("pi.onnx", *props_out), rel=1e-4)
    assert error("a") == pytest.approx(error("pi.onnx"), rel=1e-4)
    # Exported again, it changes sides only for a scenario that was named.
    assert cli("export", "a", "--to", "c", "--out", "b", *SHORT).returncode == 0
    assert "POLICY_YAW_REVERSED 1" in (tmp_path / "b/policy.h").read_text()
    back = ("--scenario", "payload_163g", "--out", "c")
    assert cli("export", "a", "--to", "onnx", *back, *SHORT).returncode == 0
    np.testing.assert_allclose(open_policy(tmp_path / "c").run(feeds)["motors"], yawing)


def test_an_export_that_cannot_be_flown_does_not_pass(export, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "false")
    result = export(graphs.rate_policy(tmp_path / "pi.onnx", gain=3), "c", *SHORT)
    assert (result.returncode, "unchecked" in result.stderr) == (3, True)
    assert set(result.record["details"]["files"]) == {"rejected/policy.c", "rejected/policy.h"}


def test_a_policy_without_a_state_exports_to_c(export, tmp_path, browser):
    assert export(graphs.stateless_policy(tmp_path / "p.onnx"), "c", *SHORT).returncode == 0
    browser.check("out")


def test_a_delivery_policy_exports_to_c(export):
    result = export("rmaddpg_delivery", "c", "--set", "episodes=300")
    assert result.returncode == 0
    assert result.record["details"]["largest_difference"] < 1e-4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["c", "--precision", "int8"], "float32"),
        (["c", "--mcu", "stm32f406"], "did you mean 'stm32f405'"),
        (["onnx", "--mcu", "stm32f405"], "needs --to c"),
        (["onnx", "--scenario", "delivery"], "is a rate_tracking policy"),
        (["onnx", "--set", "episodes=5"], "at least 32"),
        (["tensorrt"], "TensorRT is not installed"),
    ],
)
def test_what_export_refuses(export, tmp_path, monkeypatch, arguments, message):
    monkeypatch.setattr("firmware_bridge.runtimes.tensorrt._MODULES", ())
    runtime_tensorrt.library.cache_clear()
    result = export("raearl_nf1", *arguments)
    assert (result.returncode, message in result.stderr) == (2, True)
    assert not (tmp_path / "out").exists()


def test_python_does_what_the_command_does(tmp_path):
    scenario = harness.load("delivery", {"episodes": 300})
    record, folder = harness.export("rmaddpg_delivery", "onnx", scenario=scenario, out=tmp_path)
    assert (record.verdict, (folder / "policy.onnx").is_file()) == ("pass", True)
    with pytest.raises(harness.InputError, match="did you mean 'onnx'"):
        harness.export("rmaddpg_delivery", "onx")
