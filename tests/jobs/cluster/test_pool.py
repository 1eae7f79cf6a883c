"""Real worker processes, and a real Dask scheduler on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest

from harness.core.errors import InputError, RigError
from harness.core.shipped import locate
from harness.jobs.cluster import pool
from harness.jobs.sweep.job import sweep

pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

SCENARIO = """
airframe: nf1_550g
maneuver: {kind: sticks, path: my files/sticks é.csv, duration_s: 0.5}
settle_s: 0.1
noise: {gyro_dps: 1}
episodes: 39
controllers:
  policy: {policy: my files/policy}
  tune: {betaflight: my files/tune.txt}
gates: [{controller: policy, metric: mae_dps, relative_to: tune, max: 1}]
"""
OVER = {"payload.mass_g": [0, 200], "seed": list(range(12))}  # twelve pieces of work
ARGUMENTS = ["--over=payload.mass_g=0,200", "--over=seed=0:11:12"]
LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


def write_scenario(folder):
    files = folder / "my files"
    shutil.copytree(locate("policy", "raearl_nf1"), files / "policy")
    (files / "tune.txt").write_text("# Betaflight / STM32F405 (S405) 4.5.1\nset p_roll = 52\n")
    t_s = np.arange(2000) / 100
    sticks = np.c_[t_s, 0.3 * np.sin(t_s[:, None] * [3, 4, 5]), np.full(2000, 0.3)]
    header = "t_s,roll,pitch,yaw,throttle"
    np.savetxt(files / "sticks é.csv", sticks, "%.3f", ",", header=header, comments="")
    (folder / "own.yaml").write_text(SCENARIO, encoding="utf-8")
    return folder / "own.yaml"


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def running(*command, cwd):
    process = subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    return sweep(write_scenario(folder), OVER, out=folder / "out", workers=1)[0]


@pytest.fixture
def cluster(tmp_path_factory):
    """The scheduler's address, its process, and those of two workers."""
    import distributed

    folder = tmp_path_factory.mktemp("cluster")
    file = folder / "scheduler.json"
    dask, shared = [sys.executable, "-m", "dask"], [*LOOPBACK, f"--scheduler-file={file}"]
    worker = [*dask, "worker", *shared, "--nthreads=1", "--no-nanny", f"--local-directory={folder}"]
    with (
        running(*dask, "scheduler", *shared, "--port=0", cwd=folder) as scheduler,
        running(*worker, cwd=folder) as first,
        running(*worker, cwd=folder) as second,
    ):
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=180)
        yield address, scheduler, (first, second)


def test_a_cluster_equals_local_cores_through_failures(local, cluster, tmp_path, monkeypatch):
    address, scheduler, workers = cluster
    scenario = write_scenario(tmp_path)

    def take_files_and_a_worker_away(done, total):
        shutil.rmtree(tmp_path / "my files", ignore_errors=True)
        if done >= total // 2:
            workers[0].kill()

    out, progress = tmp_path / "out", take_files_and_a_worker_away
    record, _ = sweep(scenario, OVER, out=out, cluster=address, progress=progress)
    assert record.error is None
    assert workers[0].wait(timeout=30) == -signal.SIGKILL
    assert (record.details, record.controllers) == (local.details, local.controllers)

    with pool.open_pool(address) as remote:
        with monkeypatch.context() as patch:
            patch.setattr(pool, "code_digest", lambda: "another")
            with pytest.raises(RigError, match="another version"):
                dict(remote.map(abs, {0: [-1]}))
        results = remote.map(time.sleep, {seconds: [seconds] for seconds in (0, 0.5, 60)})
        next(results)
        scheduler.kill()
        with pytest.raises(RigError, match="cluster at"):
            list(results)


def test_resume_after_kill_9_loses_and_repeats_nothing(local, harness_command, tmp_path):
    scenario, out = write_scenario(tmp_path), tmp_path / "out"

    def saved():
        return {file.name: file.stat().st_mtime_ns for file in out.glob("work/cell*.npz")}

    command = [*harness_command, "sweep", scenario, *ARGUMENTS, "--workers=2", f"--out={out}"]
    with running(*command, cwd=tmp_path) as process:
        wait_until(lambda: len(saved()) >= 3 or process.poll() is not None)
        children = psutil.Process(process.pid).children()
    before = saved()
    assert 3 <= len(before) < 12
    assert not (out / "result.json").exists()
    assert len(children) >= 2
    wait_until(lambda: not any(map(is_alive, children)))

    record, _ = sweep(scenario, OVER, out=out, workers=1, resume=True)
    assert record.provenance["cells_resumed"] == 2 * len(before)
    assert before.items() <= saved().items()
    assert record.details == local.details

    (tmp_path / "my files/tune.txt").write_text("# Betaflight / STM32F405 (S405) 4.5.1\n")
    with pytest.raises(InputError, match="changed since it began"):
        sweep(scenario, OVER, out=out, resume=True)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_dead_local_worker_is_the_harness_failing_and_leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", None)
    with pool.open_pool(workers=2) as cores, pytest.raises(RigError, match="was killed"):
        dict(cores.map(os._exit, {0: [1], 1: [1]}))
    assert not list(tmp_path.glob("quad-harness-*"))


def test_a_wrong_address_is_explained(monkeypatch):
    with pytest.raises(InputError, match="neither HOST:PORT"), pool.open_pool(""):
        pass
    monkeypatch.setattr(pool, "CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(RigError, match="no Dask scheduler"), pool.open_pool(address):
            pass
