import gzip
import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness.core.betaflight import load_tune
from tests.controllers.own_code import onnx_pi, python_pi

DATA = Path(__file__).parents[2] / "data" / "betaflight"
TRACE, TUNE = DATA / "03_custom_tune_2k.csv.gz", DATA / "03_custom_tune_2k.cli.txt"


def read(path):
    return np.genfromtxt(path, delimiter=",", names=True)


def inputs_only(trace=TRACE):
    lines = gzip.decompress(trace.read_bytes()).decode().splitlines()
    return [",".join(line.split(",")[:9]) for line in lines]


@pytest.mark.parametrize("name", ["03_custom_tune_2k", "09_defaults_8k_gyro_4k_pid"])
def test_the_input_columns_give_back_the_whole_recording(cli, name):
    Path("in.csv").write_text("\n".join(inputs_only(DATA / f"{name}.csv.gz")))
    done = cli("replay", "in.csv", "--betaflight", DATA / f"{name}.cli.txt", "--csv", "out.csv.gz")
    assert done.returncode == 0
    ours, theirs = read("out.csv.gz"), read(DATA / f"{name}.csv.gz")
    assert ours.dtype.names == theirs.dtype.names
    assert max(np.abs(ours[column] - theirs[column]).max() for column in ours.dtype.names) < 0.05


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda lines: lines[:50] + lines[52:], "in.csv:51: t_us: must be 500 µs after"),
        (lambda lines: lines[:4], "at least two rows with rc_frame 1"),
        (lambda lines: [line.replace(",1500,", ",0,") for line in lines], "in.csv:2: rc_roll"),
        (lambda lines: [lines[0].replace("rc_yaw", "yaw"), *lines[1:]], "no column rc_yaw"),
    ],
)
def test_bad_traces_are_refused(cli, edit, message):
    Path("in.csv").write_text("\n".join(edit(inputs_only())))
    done = cli("replay", "in.csv", "--betaflight", "defaults", "--csv", "out.csv")
    assert (done.returncode, Path("out.csv").exists()) == (2, False)
    assert message in done.stderr


def test_kiss_rates_are_replayed(cli):
    Path("kiss.txt").write_text(TUNE.read_text() + "set rates_type = KISS\nset rc_smoothing = OFF")
    assert cli("replay", TRACE, "--betaflight", "kiss.txt", "--csv", "out.csv").returncode == 0
    out, settings = read("out.csv"), load_tune("kiss.txt").settings
    x = (np.abs(out["rc_pitch"] - 1500).max() - settings["deadband"]) / (500 - settings["deadband"])
    rate, srate, expo = (settings[f"pitch_{name}"] / 100 for name in ("rc_rate", "srate", "expo"))
    expected = 200 * rate * (expo * x**3 + (1 - expo) * x) / (1 - srate * x)
    assert np.abs(out["setpoint_pitch"]).max() == pytest.approx(expected, rel=1e-5)


def test_the_trace_is_never_overwritten(cli):
    Path("in.csv").write_text(text := "\n".join(inputs_only()))
    assert cli("replay", "in.csv", "--betaflight", "defaults", "--csv", "./in.csv").returncode == 2
    assert cli("replay", "in.csv", "--csv", "out.csv").returncode == 2
    assert Path("in.csv").read_text() == text


def test_a_pipe_or_a_link_is_never_replaced(cli):
    os.mkfifo("pipe")
    Path("link.csv").symlink_to("out.csv")
    for name, status in (("pipe", 2), ("link.csv", 0)):
        assert cli("replay", TRACE, "--betaflight", "defaults", "--csv", name).returncode == status
    assert Path("pipe").is_fifo() and Path("link.csv").is_symlink() and Path("out.csv").is_file()


def counting_policy(path, loop_hz):
    """Its motors are the roll setpoint, the roll gyro, the throttle and its count of ticks."""

    def tensor(name, width):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["B", width])

    names = {"setpoint_dps": 3, "gyro_dps": 3, "throttle": 1, "state": 1}
    pick = np.eye(8, dtype=np.float32)[:, [0, 3, 6, 7]]
    graph = helper.make_graph(
        [
            helper.make_node("Concat", list(names), ["all"], axis=1),
            helper.make_node("MatMul", ["all", "pick"], ["motors"]),
            helper.make_node("Add", ["state", "one"], ["next_state"]),
        ],
        "counting",
        [tensor(*each) for each in names.items()],
        [tensor("motors", 4), tensor("next_state", 1)],
        [numpy_helper.from_array(pick, "pick"), numpy_helper.from_array(np.float32([1]), "one")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {"loop_hz": str(loop_hz)})
    Path(path).write_bytes(model.SerializeToString())
    return path


def test_a_policy_runs_at_its_own_rate(cli):
    policy = counting_policy("p.onnx", 1000)
    assert cli("replay", TRACE, "--policy", policy, "--csv", "out.csv").returncode == 0
    out = read("out.csv")
    ran = out[out["pid_ran"] == 1]
    motors = [ran[f"motor_{m}"] / 1000 - 1 for m in range(1, 5)]
    x = (ran["rc_roll"] - 1500) / 500
    assert x.any()
    assert motors[0] == pytest.approx(70 * x + 600 * x * abs(x), abs=1e-3)
    assert motors[1] == pytest.approx(ran["gyro_counts_roll"] * 2000 / 32768, abs=1e-3)
    assert motors[2] == pytest.approx((ran["rc_throttle"] - 1050) / 950, abs=1e-3)
    assert motors[3] == pytest.approx(np.arange(len(out) // 2))

    done = cli("replay", TRACE, "--policy", counting_policy("q.onnx", 1500), "--csv", "q.csv")
    assert (done.returncode, "not a multiple" in done.stderr) == (2, True)


def test_a_flight_log(cli, shared):
    log = shared / "data/logs/bf4.5.1_erpm.bfl"
    done = cli("replay", log, "--betaflight", log, "--csv", "out.csv")
    assert (done.returncode, "taken at default: " in done.stderr) == (0, True)
    assert "link 251 Hz" in done.stdout or "link 250 Hz" in done.stdout
    done = cli("replay", log, "--policy", counting_policy("p.onnx", 250), "--csv", "p.csv")
    assert (done.returncode, "loop 250 Hz" in done.stdout) == (0, True)


def test_no_file_is_overwritten(cli):
    Path("old.csv").write_text("precious")
    Path("link.csv").symlink_to("old.csv")
    for name in ("old.csv", "link.csv"):
        done = cli("replay", TRACE, "--betaflight", "defaults", "--csv", name)
        assert (done.returncode, Path("old.csv").read_text()) == (2, "precious")


@pytest.mark.parametrize("line", ["mixer HEX6X", "feature 3D"])
def test_a_tune_for_another_layout_is_refused(cli, line):
    Path("tune.txt").write_text(f"# Betaflight / STM32F405 4.5.1\n{line}\n")
    done = cli("replay", TRACE, "--betaflight", "tune.txt", "--csv", "out.csv")
    assert (done.returncode, "only a quad X" in done.stderr) == (2, True)


def test_a_scenarios_own_code_replays_as_the_same_law_in_onnx(cli, tmp_path):
    kinds = {
        "onnx": onnx_pi(tmp_path),
        "python": python_pi(tmp_path, "return {'motors': motors, 'error': error}"),
    }
    Path("s.yaml").write_text(json.dumps({"airframe": "nf1", "controllers": kinds, "gates": []}))
    replay = partial(cli, "replay", TRACE, "--scenario", "s.yaml", "--csv")
    assert "onnx or python" in replay("out.csv").stderr
    assert [replay(f"{name}.csv", "--controller", name).returncode for name in kinds] == [0, 0]
    ours, theirs = read("python.csv"), read("onnx.csv")
    assert ours["motor_2"] == pytest.approx(theirs["motor_2"], abs=0.01)
    assert ours["policyerror0"].any()
    python_pi(tmp_path, "observed['accel_mps2']")
    assert "has no accel_mps2" in replay("out.csv", "--controller", "python").stderr
