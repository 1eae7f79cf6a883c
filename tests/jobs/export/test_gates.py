"""An export has to meet the scenario's gates, as well as fly like its policy."""

import json
import subprocess

import pytest
import yaml

from firmware_bridge.errors import InputError
from firmware_bridge.runtimes.runtime import load_policy
from harness.controllers.compiler import c_compiler
from tests.firmware_bridge import graphs

ERROR = {"metric": "mae_dps"}


@pytest.fixture
def export(cli, tmp_path):
    def run(gate, to="onnx", policy="pi.onnx", out="out"):
        graphs.rate_policy(tmp_path / "pi.onnx", gain=3)
        scenario = {
            "airframe": "nf1_550g",
            "maneuver": {"duration_s": 2},
            "episodes": 32,
            "controllers": {"p": {"policy": "raearl_nf1"}, "original": {"betaflight": "defaults"}},
            "gates": [gate | ERROR],
        }
        (tmp_path / "s.yaml").write_text(yaml.safe_dump(scenario))
        result = cli("export", policy, "--to", to, "--scenario", "s.yaml", "--out", out, "--json")
        return result.returncode, [each["verdict"] for each in json.loads(result.stdout)["gates"]]

    return run


@pytest.mark.parametrize(
    "gate",
    [
        {"controller": "p", "max": 0.5},
        {"controller": "p", "relative_to": "original", "max": 1.1},
        {"controller": "original", "relative_to": "p", "min": 0.9},
        {"controller": "original", "max": 0.5},
    ],
)
def test_a_faithful_export_of_a_failing_policy_fails(export, gate):
    assert export(gate) == (1, ["pass", "pass", "fail"])


def test_a_rejected_graph_runs_on_no_device_until_an_export_of_it_passes(export, tmp_path):
    export({"controller": "p", "max": 0.5})
    with pytest.raises(InputError, match="did not pass"):
        load_policy(tmp_path / "out/rejected")
    easy = {"controller": "p", "relative_to": "original", "max": 50}
    assert export(easy, policy="out/rejected", out="again") == (0, ["pass"] * 3)
    assert load_policy(tmp_path / "again").loop_hz == 500


def test_rejected_c_does_not_compile(export, tmp_path):
    export({"controller": "p", "max": 0.5}, "c")
    command = [*c_compiler(), "-c", "out/rejected/policy.c"]
    built = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert built.returncode != 0 and "did not pass" in built.stderr
