import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

pytest.register_assert_rewrite("tests.report.browser")
# Idle threads of BLAS and torch would spin on the cores of the other workers.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def shared():
    """Other people's files and full recordings, which stay outside the repository."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("the shared data folder is not beside this checkout")
    return folder


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run `harness ARGS…` inside this process, in an empty folder."""
    from harness.cli.main import run_command, set_up_process

    set_up_process()
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        status = run_command([str(argument) for argument in arguments])
        output = capsys.readouterr()
        return subprocess.CompletedProcess(arguments, status, output.out, output.err)

    return run


@pytest.fixture(scope="session")
def harness_command():
    """The start of a command line, for tests that need a process of their own."""
    return [sys.executable, "-m", "harness"]


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    """Use it last in a test: without Chromium, the test is skipped from there on."""
    from tests.report.browser import Browser

    one = Browser(tmp_path_factory.mktemp("chromium"))
    yield one
    one.close()


@pytest.fixture(scope="session", autouse=True)
def _examples_follow_their_seed_alone():
    """Hypothesis also draws constants from imported modules, which differ with the tests' order."""
    with pytest.MonkeyPatch.context() as patch:
        if providers := sys.modules.get("hypothesis.internal.conjecture.providers"):
            patch.setattr(providers, "_get_local_constants", providers.Constants)
        yield
