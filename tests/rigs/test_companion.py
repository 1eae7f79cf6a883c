"""The rig against a real `harness serve` process, with damage done by a relay on loopback."""

import json
import os
import random
import select
import signal
import socket
import subprocess
import sys
import threading
import tty
from contextlib import contextmanager

import pytest
import yaml

import harness
from firmware_bridge.mavlink.link import Link, open_port
from firmware_bridge.serve.protocol import Hello
from tests.firmware_bridge import graphs
from tests.firmware_bridge.sockets import free_port
from tests.rigs import toy

LOOP_HZ = 100


@pytest.fixture
def policy(tmp_path):
    return graphs.rate_policy(tmp_path / "pi.onnx", LOOP_HZ, gain=0.5)


@pytest.fixture
def run(cli, tmp_path, policy):
    def fly(*options, rig=None, **changes):
        scenario = {
            "airframe": "nf1_550g",
            "maneuver": {"kind": "pilot", "duration_s": 2},
            "noise": {"gyro_dps": 1},
            "episodes": 2,
            "controllers": {"pi": {"policy": policy.name}},
            "gates": [],
        }
        (tmp_path / "s.yaml").write_text(yaml.safe_dump(scenario | changes))
        if rig is not None:
            (tmp_path / "rig.yaml").write_text(yaml.safe_dump({"rig": "companion", **rig}))
            options = ("--rig", "rig.yaml", *options)
        result = cli("run", "s.yaml", "--json", *options)
        result.record = json.loads(result.stdout or "{}")
        result.pi = result.record.get("controllers", {}).get("pi")
        return result

    return fly


def score(result, metric="mae_dps"):
    assert result.record.get("error", result.stderr) is None
    return result.pi["metrics"][metric]["mean"]


@contextmanager
def serving(policy, link, *options):
    command = [sys.executable, "-m", "harness", "serve", policy, "--link", link, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline().startswith("serving")
            yield process
        finally:
            process.kill()


@contextmanager
def pumping(pump):
    done = threading.Event()

    def repeat():
        while not done.is_set():
            pump()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def relay(serve_port, tamper):
    """Passes datagrams both ways as `tamper(datagram, from_device)` leaves them; gives its URL."""
    with socket.socket(type=socket.SOCK_DGRAM) as middle:
        middle.bind(("127.0.0.1", 0))
        device, rig = ("127.0.0.1", serve_port), []

        def pump():
            if select.select([middle], [], [], 0.02)[0]:
                data, sender = middle.recvfrom(4096)
                if sender != device:
                    rig[:] = [sender]
                for each in tamper(data, sender == device):
                    middle.sendto(each, rig[0] if sender == device else device)

        with pumping(pump):
            yield f"udpout:127.0.0.1:{middle.getsockname()[1]}"


@contextmanager
def served_through(policy, tamper):
    port = free_port()
    with serving(policy, f"udpin:127.0.0.1:{port}") as process, relay(port, tamper) as url:
        yield process, url


@contextmanager
def null_modem():
    """The names of two pseudo-terminals that are joined."""
    (first, first_end), (second, second_end) = os.openpty(), os.openpty()
    tty.setraw(first_end), tty.setraw(second_end)

    def pump():
        for ready in select.select([first, second], [], [], 0.02)[0]:
            os.write(first + second - ready, os.read(ready, 4096))

    try:
        with pumping(pump):
            yield os.ttyname(first_end), os.ttyname(second_end)
    finally:
        for descriptor in (first, first_end, second, second_end):
            os.close(descriptor)


def test_a_local_serve_flies_as_the_builtin_rig_and_betaflight_stays_here(run, policy):
    both = {"pi": {"policy": policy.name}, "betaflight": {"betaflight": "defaults"}}
    local, builtin = run("--rig", "companion", controllers=both), run(controllers=both)
    assert score(local) == pytest.approx(score(builtin), rel=1e-4)
    assert local.pi["facts"]["runtime"].startswith("onnxruntime")
    assert local.pi["facts"]["sha256"] == builtin.pi["facts"]["sha256"]
    assert "device" not in local.record["controllers"]["betaflight"]["facts"]


def test_a_policy_with_inputs_of_its_own_flies_in_real_time(tmp_path, monkeypatch):
    toy.install(monkeypatch)
    monkeypatch.setattr("harness.rigs.companion.remote.SLOWEST_CLOCK", 0)
    controllers = {"pilot": {"policy": toy.policy(tmp_path / "toy.onnx")}}
    keys = {"name": "toy", "task": "toy", "episodes": 1, "controllers": controllers, "gates": []}
    (tmp_path / "rig.yaml").write_text("rig: companion\nrealtime: true\n")
    flights = harness.run(keys, rig=str(tmp_path / "rig.yaml")).flights["pilot"]
    assert flights.facts["clock"] == "real time"
    assert flights.metrics["latency_p50_ms"][0] > 0
    # Answers that a busy computer delays past the episode's end move nothing.
    assert flights.metrics["left_m"][0] != 1 or flights.metrics["missed_deadlines_pct"][0] == 100


def test_reversed_propellers_fly_as_built_in_and_the_device_must_know_of_them(run, policy):
    props_out = "--set", "airframe.yaw_reversed=true"
    local = run("--rig", "companion", *props_out)
    assert score(local) == pytest.approx(score(run(*props_out)), rel=1e-4)
    port = free_port()
    with serving(policy, f"udpin:127.0.0.1:{port}"):
        wrong = run("--rig", "companion", "--link", f"udpout:127.0.0.1:{port}", *props_out)
    assert (wrong.returncode, "--props-out" in wrong.stderr) == (3, True)


def test_a_serial_link_flies_as_the_builtin_rig(run, policy):
    with null_modem() as (near, far), serving(policy, far, "--baud", "921600"):
        serial = run("--rig", "companion", "--link", near, "--baud", 921600)
    assert score(serial) == pytest.approx(score(run()), rel=1e-4)


def test_damaged_frames_are_counted_and_change_nothing(run, policy):
    chance, held, damaging = random.Random(0), {True: [], False: []}, []

    def tamper(data, from_device):
        draw = chance.random() if damaging else 1
        if draw < 0.02:
            return []
        if draw < 0.04:
            return [data, data]
        if draw < 0.06:
            return [data[:12] + bytes([data[12] ^ 0x40]) + data[13:]]
        if draw < 0.08:
            held[from_device].append(data)
            return []
        late, held[from_device] = held[from_device], []
        return [data, *late]

    with served_through(policy, tamper) as (_, url):
        clean = run("--rig", "companion", "--link", url)
        damaging.append(True)
        damaged = run("--rig", "companion", "--link", url)
    assert score(damaged) == score(clean) == pytest.approx(score(run()), rel=1e-4)
    for way in ("frames_to_device", "frames_from_device"):
        counts = damaged.pi["facts"][way]
        assert min(counts[name] for name in ("lost", "repeated", "reordered", "corrupt")) > 0


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_serve_that_dies_ends_the_run_with_what_had_finished(run, policy, monkeypatch, how):
    monkeypatch.setattr("harness.rigs.companion.device.SILENCE_S", 1.0)
    third_episode = 7_500_000  # each episode's stamps start on the next whole second

    def tamper(data, from_device):
        if from_device and data[7] == 93 and int.from_bytes(data[10:18], "little") > third_episode:
            process.send_signal(how)
        return [data]

    with served_through(policy, tamper) as (process, url):
        result = run("--rig", "companion", "--link", url, episodes=4)
    assert (result.returncode, result.record["verdict"]) == (3, "error")
    assert "has not answered" in result.stderr
    assert result.pi["episodes"] == 2


def test_the_device_must_be_what_was_asked_for(run, policy, tmp_path):
    port = free_port(socket.SOCK_STREAM)
    link = f"tcp:127.0.0.1:{port}"
    other = {"pi": {"policy": str(graphs.rate_policy(tmp_path / "other.onnx", LOOP_HZ))}}
    with serving(policy, f"tcpin:127.0.0.1:{port}"):
        results = {
            "SHA-256": run(rig={"link": link}, controllers=other),
            "not tensorrt": run(rig={"link": link, "runtime": "tensorrt"}),
            "not on a 'Pixel'": run(rig={"link": link, "device": "Pixel"}),
        }
        assert run(rig={"link": link, "device": "cpu"}).returncode == 0
    for message, result in results.items():
        assert (result.returncode, message in result.stderr) == (3, True)


def test_a_run_that_is_taken_over_is_not_judged(run, policy):
    port, answers = free_port(), []

    def tamper(data, from_device):
        answers.append(from_device and data[7] == 93)
        if sum(answers) == 50 and answers[-1]:
            with Link(open_port(f"udpout:127.0.0.1:{port}")) as intruder:
                Hello(1, session=1, lockstep=True).send(intruder)
        return [data]

    with serving(policy, f"udpin:127.0.0.1:{port}"), relay(port, tamper) as url:
        result = run("--rig", "companion", "--link", url)
    assert (result.returncode, "taken by another run" in result.stderr) == (3, True)


def test_signing(run, policy, tmp_path, monkeypatch):
    monkeypatch.setattr("harness.rigs.companion.device.CONNECT_S", 0.6)
    (tmp_path / "key").write_text("a long passphrase\n")
    port = free_port()
    link = f"udpout:127.0.0.1:{port}"
    with serving(policy, f"udpin:127.0.0.1:{port}", "--key-file", tmp_path / "key"):
        unsigned = run(rig={"link": link})
        monkeypatch.undo(), monkeypatch.chdir(tmp_path)
        signed = run(rig={"link": link, "key_file": "key"})
    assert (unsigned.returncode, "key" in unsigned.stderr) == (3, True)
    assert (signed.returncode, signed.pi["facts"]["signed"]) == (0, True)


def test_in_real_time_a_late_answer_is_a_late_command(run, policy, monkeypatch):
    # However busy this computer is, answers that are held for five ticks are late.
    monkeypatch.setattr("harness.rigs.companion.remote.SLOWEST_CLOCK", 0)
    held = []

    def tamper(data, from_device):
        if not (from_device and data[7] == 93):
            return [data]
        held.append(data)
        return [held.pop(0)] if len(held) > 5 else []

    gates = [{"metric": "missed_deadlines_pct", "max": 1}]
    with served_through(policy, tamper) as (_, url):
        late = run(rig={"link": url, "realtime": True, "gates": gates}, episodes=1)
    assert late.returncode == 1
    assert score(late, "missed_deadlines_pct") == 100
    assert score(late) > 1.2 * score(run(episodes=1))


def test_a_policy_that_fails_on_the_device_fails_here(run, tmp_path):
    gates = [{"controller": "pi", "metric": "out_of_range_pct", "max": 0}]
    for gain in (float("nan"), 50):
        wild = {"pi": {"policy": str(graphs.rate_policy(tmp_path / "wild.onnx", LOOP_HZ, gain))}}
        result = run("--rig", "companion", controllers=wild, gates=gates, episodes=1)
        assert result.returncode == 1


def test_delivery_flies_as_on_the_builtin_rig(cli):
    sets = ("--set", "episodes=4", "--set", "gates=[]")
    only = ("--set", "controllers={rmaddpg: {policy: rmaddpg_delivery}}")
    flown = [
        json.loads(cli("run", "delivery", "--rig", rig, "--json", *sets, *only).stdout)
        for rig in ("builtin", "companion")
    ]
    builtin, companion = (each["controllers"]["rmaddpg"]["metrics"] for each in flown)
    assert companion["team_reward"]["mean"] == pytest.approx(builtin["team_reward"]["mean"], 1e-2)


TIMING = {"metric": "latency_p99_ms", "max": 2}


@pytest.mark.parametrize(
    ("rig", "changes", "message"),
    [
        ({"gates": [TIMING]}, {}, "means nothing in lockstep"),
        ({"link": "./port", "baud": 19200}, {}, "and lockstep 55250"),
        ({"link": "./port", "realtime": True}, {}, "needs --baud 221000"),
        ({"device": "Jetson"}, {}, "--link"),
        ({}, {"controllers": {"b": {"betaflight": "defaults"}}}, "only policies move"),
        (
            {"realtime": True, "gates": [TIMING | {"controller": "b"}]},
            {"controllers": {"b": {"betaflight": "defaults"}, "pi": {"policy": "pi.onnx"}}},
            "does not measure latency_p99_ms for b",
        ),
    ],
)
def test_what_the_rig_refuses(run, rig, changes, message):
    result = run(rig=rig, episodes=1, **changes)
    assert (result.returncode, message in result.stderr) == (2, True)


def test_the_shipped_jetson_rig_does_not_pass_a_desktop(run, policy):
    port = free_port()
    with serving(policy, f"udpin:127.0.0.1:{port}"):
        result = run("--rig", "jetson", "--link", f"udpout:127.0.0.1:{port}", episodes=1)
    assert (result.returncode, "not tensorrt" in result.stderr) == (3, True)
