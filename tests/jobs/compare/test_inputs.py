import subprocess
from pathlib import Path

import pytest

import harness
from harness.core.git import current_commit
from harness.judge import store
from harness.report.markdown import render_markdown
from tests.jobs.compare.test_compare import run
from tests.judge.flights import errors
from tests.scenarios import small


def test_it_opens_with_the_settings_that_differed_and_shows_one_episode_of_both(tmp_path, browser):
    before = harness.run(small())
    after = harness.run(small(controllers__betaflight__set={"d_pitch": 75}))
    result = harness.compare(before, after, out=tmp_path)
    assert "### What differed\n\nbetaflight: d_pitch 46 → 75\n\n###" in render_markdown(result)
    assert (
        render_markdown(result).index("What differed") == render_markdown(result).index("###") + 4
    )
    (old,), (new,) = (flights.traces for flights in result.flights.values())
    assert (old.signals["setpoint_dps"] == new.signals["setpoint_dps"]).all()
    assert (old.signals["rate_dps"] != new.signals["rate_dps"]).any()
    assert "One episode, before and after" in (tmp_path / "report.html").read_text("utf-8")
    browser.check(tmp_path)


def test_a_policys_hash_and_the_commit_are_inputs():
    old, new = (run(provenance={"policies": {"a": c * 64}, "commit": c * 12}) for c in "ab")
    assert harness.compare(old, new).details["inputs"] == [
        {"input": name, "before": "a" * 12, "after": "b" * 12} for name in ("a: hash", "git commit")
    ]


def test_the_commit_says_when_files_were_edited(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    assert current_commit() == ""
    Path("a").write_text("1")
    for command in ("init", "add a", "-c user.name=a -c user.email=a@b.c commit -m a"):
        subprocess.run(["git", *command.split()], check=True, capture_output=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True)[:12]
    assert current_commit() == commit
    Path("a").write_text("22")
    assert current_commit() == f"{commit}, with edits"


def test_unlike_conditions_are_compared_when_asked():
    heavier = run(1.5 * errors(64), scenario={"payload": {"mass_g": 200}})
    result = harness.compare(run(), heavier, unlike=True)
    assert (result.verdict, result.details["episodes"]) == ("fail", 64)
    assert "payload.mass_g 100 → 200" in render_markdown(result)


def suite(name, **factors):
    for scenario, factor in factors.items():
        folder = Path(name, scenario)
        folder.mkdir(parents=True)
        record = run(errors() * factor, name=scenario)
        store.write_arrays(record, folder)
        store.write_result(record, folder)
    return name


@pytest.mark.parametrize(
    ("factors", "verdicts"),
    [
        ({"calm": 1, "windy": 1, "new": 9}, ["pass", "pass", "ungated"]),
        ({"calm": 1, "windy": 1.2}, ["pass", "fail"]),
        ({"calm": 1}, ["pass", "fail"]),
    ],
)
def test_two_folders_of_runs(cli, factors, verdicts):
    done = cli("compare", suite("old", calm=1, windy=1), suite("new", **factors), "--out", "both")
    assert done.returncode == ("fail" in verdicts)
    assert [each["verdict"] for each in harness.read_record("both").details["runs"]] == verdicts
    assert harness.read_record("both/calm").verdict == "pass"
    assert cli("compare", "old", "new/calm").returncode == 2
