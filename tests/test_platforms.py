"""CI has only Linux, so these stand in for Windows and macOS. `.ci/platforms` checks the wheels."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from firmware_bridge.bench.motors import guard
from harness.controllers import worker
from harness.controllers.sitl import process
from harness.core.errors import InputError, RigError
from harness.rigs.gymfc import server

# The libraries choose their own ways by the system, so they are imported while it is whole.
AS_ON_WINDOWS = """
import os, select, signal, socket, subprocess, sys
import numba, onnxruntime, pydantic, rich.console, typer

for module in "fcntl grp pty pwd resource termios tty".split():
    sys.modules[module] = None
posix_only = {
    os: "fork register_at_fork killpg setsid getpgid getuid geteuid sched_getaffinity sysconf "
        "uname memfd_create mkfifo fchmod O_NONBLOCK",
    select: "poll epoll",
    signal: "SIGKILL SIGHUP SIGALRM SIGPIPE SIGUSR1 alarm setitimer pthread_sigmask",
    socket: "AF_UNIX recv_fds",
}
for module, names in posix_only.items():
    for name in names.split():
        vars(module).pop(name, None)
subprocess.Popen.kill = subprocess.Popen.terminate  # as Python has it on Windows

from harness.cli.main import run_command
sys.exit(run_command(["run", "payload_163g", "--set", "episodes=1", "--set", "gates=[]"]))
"""


def test_the_main_job_needs_nothing_that_only_posix_has(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", AS_ON_WINDOWS], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert list(tmp_path.glob("results/*/report.html"))


def test_on_windows_a_users_own_code_is_refused(cli, monkeypatch):
    cli("init")
    monkeypatch.setattr(worker, "sys", SimpleNamespace(platform="win32"))
    done = cli("run", "scenarios/tracking.yaml")
    assert done.returncode == 2
    assert "need Linux or macOS" in done.stderr


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_what_needs_linux_says_so(platform, monkeypatch, tmp_path):
    for module in (process, server):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform=platform))
    with pytest.raises(InputError, match="Betaflight `binary` flies only on Linux"):
        process.SitlBinary(tmp_path / "betaflight_SITL.elf")
    with pytest.raises(RigError, match="GymFC can be started only on Linux"):
        server.find_installation()


def test_on_windows_betaflights_motors_are_not_tested(monkeypatch):
    monkeypatch.setattr(guard, "os", SimpleNamespace(name="nt"))
    with pytest.raises(guard.RigError, match="only Linux and macOS"):
        guard.MotorGuard(None, b"")
