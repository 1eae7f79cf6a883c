import subprocess
import sys

import pytest
from hypothesis import given, settings

import harness
from harness.testing.recognise import is_ours
from harness.testing.strategies import episodes_of
from tests.scenarios import constant_policy, small

SCENARIO = """\
airframe: nf1
maneuver: {duration_s: 2}
episodes: 32
controllers: {pid: {betaflight: defaults}}
gates:
  - {controller: pid, metric: mae_dps, max: 50}
  - {controller: pid, metric: rms_dps, max: 0.01}
"""


def test_pytest_makes_a_test_of_each_gate(tmp_path):
    (tmp_path / "scenarios" / "sub").mkdir(parents=True)
    (tmp_path / "scenarios" / "sub" / "late.yaml").write_text("extends: ../calm.YML")
    (tmp_path / "scenarios" / "sub" / "frame.yaml").write_text("mass_g: 500")
    (tmp_path / "scenarios" / "calm.YML").write_text(SCENARIO)
    (tmp_path / "scenarios" / "._calm.YML").write_bytes(b"\xff")
    (tmp_path / "typo.scenario.yaml").write_text(SCENARIO.replace("episodes", "episode"))
    constant_policy(tmp_path / "nan.onnx", float("nan"))
    ungated = SCENARIO.partition("gates")[0] + "gates: []"
    (tmp_path / "kept.scenario.yaml").write_text(ungated)
    lost = ungated.replace("betaflight: defaults", "policy: nan.onnx")
    (tmp_path / "lost.scenario.yaml").write_text(lost)
    (tmp_path / "unrelated.yaml").write_text("not: a scenario")
    options = ["-v", "--continue-on-collection-errors", "--harness-out", "kept"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options], cwd=tmp_path, capture_output=True, text=True
    )
    assert "calm.YML::pid mae_dps <= 50 PASSED" in done.stdout
    assert "calm.YML::pid rms_dps <= 0.01 FAILED" in done.stdout
    assert "typo.scenario.yaml:3: episode: unknown key" in done.stdout
    assert "kept.scenario.yaml::no episode is lost PASSED" in done.stdout
    assert "lost.scenario.yaml::no episode is lost FAILED" in done.stdout
    assert "3 failed, 3 passed, 1 error" in done.stdout
    kept = sorted(path.name for path in (tmp_path / "kept").iterdir())
    assert kept == ["calm", "kept.scenario", "late", "lost.scenario"]


UNRELATED = {
    "load.yaml": "name: checkout\nsteps: [{get: /cart}]",
    "child.yaml": "extends: load.yaml\npayload: {user: 1}",
    "k8s.yaml": "controllers: [ingress]\n---\npolicy: Always",
    "template.yaml": "{% for user in users %}\n- {{ user }}",
    "list.scenario.yaml": "- 1\n- 2",
}


def test_an_unrelated_project_is_left_alone(tmp_path):
    (tmp_path / "scenarios").mkdir()
    for name, text in UNRELATED.items():
        (tmp_path / "scenarios" / name).write_text(text)
    (tmp_path / "test_own.py").write_text(
        "import sys\ndef test_own(): assert 'harness.scenario' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    "broken",
    [
        SCENARIO.replace("controllers", "controlers").replace("nf1", "[").encode(),
        SCENARIO.encode("utf-16"),
        b"Extends: 'nominl'  # with more latency\r\nlatency_ms: 4",
        b"airframe: nf1",
        b"extend: nominal\nlatency_ms: 4",
    ],
    ids=range(5),
)
def test_a_broken_scenario_is_still_collected(tmp_path, broken):
    (tmp_path / "a.yaml").write_bytes(broken)
    (tmp_path / "b.yaml").write_text("extends: ./missing.yaml")
    (tmp_path / "c.yaml").write_text(UNRELATED["load.yaml"])
    assert [is_ours(tmp_path / f"{name}.yaml") for name in "abc"] == [True, True, False]


@pytest.mark.parametrize("broken", ["extends: moved.yaml", "base: nominal\npayload: {mass_g: 9}"])
def test_a_broken_scenario_alone_in_a_subfolder_is_collected(tmp_path, broken):
    (tmp_path / "a.yaml").write_text(SCENARIO)
    (tmp_path / "heavy").mkdir()
    (tmp_path / "heavy" / "b.yaml").write_text(broken)
    assert is_ours(tmp_path / "heavy" / "b.yaml", tmp_path)


def test_the_fixture_flies_a_named_or_described_controller(fly):
    short = {"episodes": 4, "maneuver.duration_s": 2}
    named = fly("payload_163g", "betaflight", short)
    sluggish = fly("payload_163g", {"betaflight": "defaults", "set": {"f_roll": 0}}, short)
    assert (sluggish.metrics["mae_roll_dps"] > named.metrics["mae_roll_dps"]).all()


def test_the_fixture_fails_on_a_lost_aircraft(fly, tmp_path):
    broken = {"policy": constant_policy(tmp_path / "nan.onnx", float("nan"))}
    with pytest.raises(AssertionError, match="lost the aircraft in 2 of 2 episodes"):
        fly(small(episodes=2), broken)
    assert fly(small(episodes=2), broken, allow_lost=True).diverged.all()


@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(episodes_of("robustness"))
def test_an_episode_of_a_scenario_lies_inside_its_ranges(scenario):
    assert 0 <= scenario.payload.mass_g <= 400
    assert 1 <= scenario.latency_ms <= 10
    assert harness.run(scenario).gates[0].episodes == 1
