import re
import shlex
import subprocess
import sys

import pytest

import harness
from harness.testing.baseline import compare_with_baseline, write_baseline
from tests.judge.flights import errors, flights, gate, record

SCENARIO = """\
airframe: nf1_550g
maneuver: {duration_s: 2}
episodes: 32
controllers: {pid: {betaflight: defaults, set: {f_roll: %d}}}
gates: [{controller: pid, metric: mae_dps, max: %g}]
"""


def test_pytest_stores_a_baseline_and_then_fails_a_regression(cli, tmp_path, monkeypatch):
    def pytest_on(f_roll, limit, *options):
        (tmp_path / "calm.scenario.yaml").write_text(SCENARIO % (f_roll, limit))
        command = [sys.executable, "-m", "pytest", "--harness-baseline", "stored", *options]
        return subprocess.run(command, capture_output=True, text=True).stdout

    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert "2 passed" in pytest_on(120, 50, "--harness-update")
    worse = pytest_on(0, 0.001)
    assert "2 failed" in worse and "pid: f_roll 120 → 0" in worse
    assert re.search(r"worse +pid +delay_ms", worse)
    assert "32 of 32 episodes are over the limit" in worse
    (command,) = set(re.findall(r"(?m)^harness .*", worse))
    assert cli(*shlex.split(command)[1:]).returncode == 0


def many(factor=1.0):
    flown = {name: flights(factor * errors(10_000, seed)) for seed, name in enumerate("abc")}
    return record(flown, [gate(max=9)], scenario={"episodes": 10_000})


def test_a_baseline_of_many_episodes_is_small_and_still_sees_a_change(tmp_path):
    write_baseline(many(), tmp_path)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 200_000
    assert compare_with_baseline(many(), tmp_path).verdict == "pass"
    assert compare_with_baseline(many(1.01), tmp_path).verdict == "fail"


def test_a_whole_result_is_not_replaced_by_a_baseline(tmp_path):
    (tmp_path / "report.html").touch()
    with pytest.raises(harness.InputError, match="never overwritten"):
        write_baseline(record({}), tmp_path)
