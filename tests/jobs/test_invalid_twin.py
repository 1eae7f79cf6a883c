"""Nothing passes on a twin that did not match its own flight."""

import pytest

import harness
from harness.core.shipped import shipped
from tests.scenarios import small

GATE = {"controller": "betaflight", "metric": "mae_dps", "max": 99}


def twin(validated=False, gates=(GATE,)):
    return small(airframe__validated=validated, gates=list(gates), episodes=1)


def test_a_run_fails_gated_or_not():
    assert harness.run(twin(validated=True)).verdict == "pass"
    for record in map(harness.run, (twin(), twin(gates=[]))):
        assert (record.verdict, "validated: false" in record.headline) == ("fail", True)
        assert all(gate.verdict == "fail" for gate in record.gates)


def test_a_sweep_and_a_fuzz_do_not_pass(tmp_path):
    swept, _ = harness.sweep(twin(), {"latency_ms": [1, 2]}, out=tmp_path / "a", workers=1)
    found, _ = harness.fuzz(twin(), budget=100, sticks=False, out=tmp_path / "b", workers=1)
    assert (swept.verdict, found.verdict) == ("fail", "fail")
    (tmp_path / "bad.yaml").write_text(shipped("airframe")["nf1"].read_text() + "validated: false")
    over = {"airframe": ["nf1_550g", str(tmp_path / "bad.yaml")]}
    swept, _ = harness.sweep(twin(validated=True), over, out=tmp_path / "c", workers=1)
    assert (swept.verdict, "validated: false" in swept.headline) == ("fail", True)


def test_an_export_is_set_aside(cli, tmp_path):
    sets = ["episodes=1", "maneuver.duration_s=2", "airframe.validated=false"]
    done = cli("export", "raearl_nf1", "--to", "onnx", "--out", "x", *(f"--set={s}" for s in sets))
    assert (done.returncode, "validated: false" in done.stdout) == (1, True)
    assert not list((tmp_path / "x").glob("*.onnx"))


def test_the_fly_fixture_gives_no_flights_to_assert_on(fly):
    with pytest.raises(harness.InputError, match="validated: false"):
        fly(twin(), "betaflight")
