"""The general controllers and jobs fly this task through its interface alone."""

import numpy as np
import pytest

import harness
from harness.core.errors import InputError
from harness.jobs.export.job import export
from harness.rigs.builtin import fly_scenario
from harness.scenario.load import to_yaml
from tests.controllers.own_code import onnx_pi
from tests.tasks.position.pilots import (
    BRIEF_HOVER,
    GEOMETRIC,
    c_pilot,
    flown,
    height_policy,
    position,
    python_pilot,
)

HEAVY = {**BRIEF_HOVER, "faults__mass_error_pct": {"uniform": [5, 15]}}


def test_one_controller_flies_alike_in_onnx_python_and_c(tmp_path):
    kinds = {
        "onnx": {"policy": height_policy(tmp_path / "p.onnx")},
        "python": python_pilot(tmp_path),
        "c": c_pilot(tmp_path),
    }
    errors = [
        each.metrics["position_rms_m"]
        for each in fly_scenario(position(controllers=kinds, **HEAVY)).values()
    ]
    assert errors[0].min() > 0.01
    np.testing.assert_allclose(errors[1:], [errors[0]] * 2, rtol=1e-3)
    with pytest.raises(InputError, match="for props in, and would spin this aircraft"):
        fly_scenario(position(controllers=kinds, airframe__yaw_reversed=True))


@pytest.mark.parametrize("inner", ["betaflight", "policy"])
def test_a_rate_controller_flies_under_a_position_loop(inner):
    entry = {"betaflight": "defaults"} if inner == "betaflight" else {"policy": "raearl_nf1"}
    stages = {"outer": {"scripted": "indi", "loop_hz": 100}, "inner": entry}
    path = {"kind": "circle", "period_s": 5, "laps": 1}
    flights = flown(
        airframe="nf1_550g", controllers={"it": {"cascade": stages}}, trajectory=path, settle_s=2
    )
    assert not flights.diverged.any() and flights.metrics["position_rms_m"].max() < 0.15
    assert flights.facts["outer"]["loop_hz"] == 100 and flights.facts["loop_hz"] == 1000


def test_a_users_outer_loop_keeps_its_params_and_is_lost_for_a_nan(tmp_path):
    asks = "[0, 0, 20, 0.4 if t < 0.65 else np.nan]"
    outer = python_pilot(tmp_path, asks, params={"Gain": {"uniform": [1, 1]}})
    cascade = {"cascade": {"outer": outer, "inner": onnx_pi(tmp_path)}}
    flights = flown(True, airframe="five_inch", controllers={"it": cascade}, **BRIEF_HOVER)
    signals = flights.traces[0].signals
    assert signals["rate_dps"][120, 2] == pytest.approx(20, rel=0.3)
    assert signals["policy.rates_and_throttle"][120] == pytest.approx([0, 0, 20, 0.4])
    assert flights.cause(0).endswith("not finite")


def test_sweep_fuzz_compare_and_explain(cli, tmp_path, browser):
    gate = {"controller": "it", "metric": "position_rms_m", "max": 0.02}
    scenario = position(controllers=GEOMETRIC, **BRIEF_HOVER, episodes=32, gates=[gate])
    (tmp_path / "s.yaml").write_text(to_yaml(scenario))
    gps, heavy = "noise.gps_m=0,0.5", "faults.mass_error_pct={uniform: [0, 80]}"
    assert cli("run", "s.yaml", "--out", "old").returncode == 0
    assert cli("run", "s.yaml", "--out", "new", "--set", heavy).returncode == 1
    assert '"type":"Frame"' in (tmp_path / "new" / "report.html").read_text()
    slower = cli("run", "s.yaml", "--out", "slower", "--set", "controllers.it.loop_hz=50")
    assert slower.returncode in (0, 1)
    compared = cli("compare", "old", "slower")
    assert compared.returncode == 1 and "position_rms_m" in compared.stdout
    assert "mass_error_pct" in cli("explain", "new").stdout

    assert cli("sweep", "s.yaml", "--over", gps, "--out", "swept").returncode in (0, 1)
    assert "0.5" in (tmp_path / "swept" / "report.html").read_text()
    fuzzed = cli("fuzz", "s.yaml", "--set", heavy, "--budget", 256, "--out", "fuzzed")
    assert fuzzed.returncode == 1 and "mass_error_pct" in fuzzed.stdout
    found = next((tmp_path / "fuzzed").rglob("*.yaml"))
    assert harness.run(found).verdict == "fail"
    for folder in ("new", "fuzzed"):
        browser.check(tmp_path / folder)


def test_a_policy_exports_to_c(tmp_path):
    pytest.importorskip("emx_onnx_cgen")
    policy = height_policy(tmp_path / "p.onnx")
    scenario = position(controllers={"it": {"policy": policy}}, episodes=32, **HEAVY)
    record, folder = export(policy, "c", scenario=scenario, out=tmp_path / "c")
    assert record.verdict == "pass" and "target_mps2" in (folder / "policy.h").read_text()


def test_a_gate_takes_the_error_in_a_window_after_the_release():
    def gate(**window):
        return {"controller": "it", "metric": "position_max_m", "max": 0.01, **window}

    keys = {"payload": {"mass_g": 300, "rope_m": 0.5, "release_s": 6}, "episodes": 1}
    gates = [gate(after=5, for_s=0.9), gate(after="payload.release_s", for_s=1)]
    scenario = position(trajectory={"kind": "hover", "duration_s": 2}, gates=gates, **keys)
    metrics = harness.run(scenario).flights["it"].metrics
    before, after = (metrics[each.measured] for each in scenario.gates)
    assert before < 0.01 < after == pytest.approx(metrics["position_max_m"], rel=0.01)
