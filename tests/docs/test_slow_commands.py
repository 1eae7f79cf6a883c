"""The docs' commands that take minutes run as they are written, with a small budget added."""

from pathlib import Path

import pytest

from harness.rigs.airsim.settings import rate_settings
from tests.docs.pages import console_commands
from tests.rigs import gymfc_double
from tests.rigs.airsim_double import AirsimDouble

pytest.importorskip("torch")

QUICK = ["--steps", 2e3, "--set", "episodes=1"]
WARM_START = "warm_start_steps=1e4"
DUAL = ["dual.logged_steps=2000", "dual.detector_updates=2", "dual.gate_generations=0"]
RECIPES = {
    "train_nf1": [WARM_START],
    "train_general": [],
    "delivery": [],
    "train_dual_nf1": [WARM_START, "dual.robust_steps=1e4", *DUAL],
    "mujoco_pendulum": DUAL,
}


@pytest.mark.parametrize(
    "page", ["raearl.md", "general-policy.md", "dual-policy.md", "delivery.md"]
)
def test_the_shipped_policies_commands_train(page, cli):
    commands = console_commands(page)
    for words in commands:
        done = cli(*words, *QUICK, *(f"--recipe={key}" for key in RECIPES[words[1]]))
        assert done.returncode == 0, (words, done.stderr)
    assert len(list(Path("results").glob("*/policy.onnx"))) == len(commands)


def test_the_training_pages_commands_run(cli, tmp_path, monkeypatch):
    train, run, on_gpu, on_gymfc, on_airsim = console_commands("train.md")
    assert cli(*train, *QUICK, "--recipe", WARM_START).returncode == 0
    assert cli(*run, "--set", "episodes=32").returncode == 1  # so little training must not pass
    assert "cuda" in on_gpu  # tests/tasks/rate/training/test_cuda.py has that

    Path("my_scenario.yaml").write_text("extends: steps\n")
    gymfc_double.install(tmp_path / "gymfc", monkeypatch)
    assert cli(*on_gymfc, *QUICK, "--steps", 100).returncode == 0
    with AirsimDouble(rate_settings(0.001, 0)) as airsim:
        done = cli(*on_airsim, *QUICK, "--steps", 100, "--link", airsim.link)
    assert done.returncode == 0, done.stderr


def test_the_fuzzer_breaks_a_shipped_controller(cli):
    (words,) = console_commands("fuzz.md")
    assert cli(*words, "--budget", 600).returncode == 1
    assert list(Path("results").glob("*/failures/*.yaml"))


def test_the_tutorial_passes_then_fails_for_the_cause_that_it_gives(cli):
    init, check, first, late, explain, sweep = console_commands("tutorial.md")
    assert [cli(*words).returncode for words in (init, check)] == [0, 0]
    assert first[:2] == ["run", "scenarios/tracking.yaml"]  # tests/jobs/test_init.py flies that
    failed = cli(*late)
    assert failed.returncode == 1
    assert "latency_ms" in failed.stdout
    cli(*explain)
    assert Path("why/report.html").is_file()
    assert cli(*sweep, "--set", "episodes=1", "--workers", 1).returncode == 1
