"""A user's own gain is swept, tuned and fuzzed."""

import json
from pathlib import Path

import pytest
import yaml

from harness.jobs.tune import job, search

GAIN = "controllers.indi.params.gain"
SHORT = "five_inch_indi", "--set", "maneuver.duration_s=2", "--set", "episodes=32"


def test_the_shipped_indi_beats_betaflights_defaults(cli):
    assert cli("run", "five_inch_indi").returncode == 0
    assert len(Path(__file__).parents[3].joinpath("scenarios/indi.py").read_text().split("\n")) < 60


def test_a_sweep_finds_that_a_low_gain_fails(cli):
    done = cli("sweep", *SHORT, "--over", f"{GAIN}=10,70", "--json")
    low, usual = json.loads(done.stdout)["details"]["cells"]
    assert low["verdict"] == "fail"
    error = [cell["controllers"]["indi"]["metrics"]["mae_dps"]["mean"] for cell in (low, usual)]
    assert error[0] > 2 * error[1]


def test_a_search_raises_a_low_gain(cli, monkeypatch):
    for module, name, small in (
        (job, "JUDGED_EPISODES", 64),
        (search, "FINAL_BLOCKS", 1),
        (search, "POPULATION", 6),
    ):
        monkeypatch.setattr(module, name, small)
    done = cli(
        "tune", *SHORT, "--set", f"{GAIN}=25", "--generations", 2, "--activity", 2, "--out", "out"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    params = yaml.safe_load(Path("out/params.yaml").read_text())["controllers"]["indi"]["params"]
    assert 30 < params["gain"] <= 120 and params["filter_hz"] == 25


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", f"{GAIN}=5"], "outside its bounds"),
        (["--full"], "for Betaflight"),
        (["--controller", "indi", "--set", "controllers.indi.bounds={}"], "which of its `params`"),
    ],
)
def test_a_search_that_cannot_start_says_why(arguments, message, cli):
    done = cli("tune", *SHORT, *arguments)
    assert (done.returncode, message in done.stderr) == (2, True)
