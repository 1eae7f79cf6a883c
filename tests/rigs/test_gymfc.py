import json
import os
import signal
import subprocess
import time
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import psutil
import pytest

from harness.core.errors import InputError, RigError
from harness.core.flights import PartialFlightError
from harness.rigs.base import make_rig
from harness.rigs.choose import choose_rig
from harness.rigs.gymfc import server as gzserver
from harness.rigs.gymfc import wire
from harness.rigs.gymfc.model import write_in
from harness.scenario.draw import draw
from harness.scenario.load import to_yaml
from harness.sim.aircraft import loaded_mass
from tests.firmware_bridge.sockets import free_port
from tests.rigs import gymfc_double
from tests.rigs.flying import fly, rate_scenario
from tests.rigs.gymfc_double import GymfcDouble

PAYLOAD = {"mass_g": 162.66, "offset_mm": [15, -10, -45]}


@pytest.fixture
def started(tmp_path, monkeypatch):
    """The processes that the rig has started as gzserver."""
    listed = gymfc_double.install(tmp_path / "Gym FC é", monkeypatch)
    return lambda: [int(pid) for pid in listed.read_text().split()]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(wire, "PATIENCE_S", 1.0)


def running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def rates(flights):
    return flights.traces[0].signals["rate_dps"]


@pytest.mark.parametrize(
    "keys",
    [
        {"payload": PAYLOAD},
        {"payload": PAYLOAD, "airframe": "nf1_550g"},
        {"faults": {"mass_error_pct": 20, "inertia_error_pct": [10, -10, 5]}},
    ],
)
def test_the_written_model_has_the_scenarios_mass_and_inertia(keys):
    episode = draw(rate_scenario(**keys))
    sdf = ET.fromstring(gymfc_double.stock_model())
    write_in(sdf, episode, own_masses=list(keys) == ["payload"])
    written, wanted = gymfc_double.Aircraft(ET.tostring(sdf)), loaded_mass(episode)
    assert written.mass == pytest.approx(wanted.mass_kg[0], rel=1e-4)
    np.testing.assert_allclose(written.inertia, wanted.inertia_kg_m2[0], atol=1e-6)
    assert written.curve[1] == pytest.approx(39125.59 * np.pi / 30)
    if "airframe" in keys:  # it turns about its centre of mass
        np.testing.assert_allclose(written.centre_of_mass, 0, atol=1e-6)


def test_each_payload_gets_a_server_and_none_is_left(started):
    scenario = rate_scenario(payload={**PAYLOAD, "mass_g": {"uniform": [0, 400]}}, episodes=2)
    there, here = fly(scenario, rig="gymfc"), fly(scenario)
    np.testing.assert_allclose(there.metrics["mae_dps"], here.metrics["mae_dps"], rtol=0.02)
    assert len(started()) == 2
    assert not any(map(running, started()))


def test_the_server_has_no_interface_but_a_loopback_of_its_own(started):
    scenario = rate_scenario()
    with make_rig(scenario, choose_rig("gymfc")) as rig:
        rig.plant().load(draw(scenario))
        process = Path(f"/proc/{started()[0]}")
        assert (process / "ns/net").readlink() != Path("/proc/self/ns/net").readlink()
        assert "lo:" in (process / "net/dev").read_text()


def test_without_a_network_of_its_own_it_starts_only_if_told_to(started, monkeypatch):
    monkeypatch.setattr(gzserver, "_ISOLATED", ("sh", "-c", "echo Not permitted; exit 1"))
    with pytest.raises(RigError, match=r"Not permitted.*gymfc_shared_network"):
        fly(rate_scenario(), rig="gymfc")
    assert not started()
    scenario = rate_scenario()
    with make_rig(scenario, choose_rig("gymfc_shared_network")) as rig:
        rig.plant().load(draw(scenario))
        assert running(started()[0])


@pytest.mark.parametrize("latency_ms", [1, 6])
def test_a_stock_server_flies_tick_for_tick_as_the_builtin_plant(latency_ms):
    """So its rotor speeds are corrected, and its sensor lag counts as the first millisecond."""
    faults = {"link": {"loss_pct": 30}, "gyro_bias": {"rate_dps": 3}}
    scenario = rate_scenario(latency_ms=latency_ms, noise={"gyro_dps": 2}, faults=faults)
    with GymfcDouble() as server:
        there = fly(scenario, rig="gymfc", link=server.link)
    assert there.facts["rotor_speed_corrected_in"] == "commands"
    np.testing.assert_allclose(rates(there), rates(fly(scenario)), atol=0.15)


def test_a_server_with_other_rotors_is_refused():
    other = gymfc_double.stock_model().replace("39125.59", "30000")
    with GymfcDouble(other) as server, pytest.raises(RigError, match="NF1's"):
        fly(rate_scenario(), rig="gymfc", link=server.link)


def test_a_step_taken_twice_is_noticed():
    server = GymfcDouble(fault=lambda steps: "step twice" if steps == 400 else None)
    with server, pytest.raises(RigError, match="lost or taken twice"):
        fly(rate_scenario(), rig="gymfc", link=server.link)


def test_an_unanswered_step_is_not_repeated(impatient):
    server = GymfcDouble(fault=lambda steps: "freeze" if steps == 10 else None)
    with server, pytest.raises(RigError, match="stopped answering after 10 steps"):
        fly(rate_scenario(), rig="gymfc", link=server.link)
    assert server.steps_requested == 11


def test_episodes_before_a_crash_are_kept(impatient):
    server = GymfcDouble(fault=lambda _: "die" if server.steps_requested > 1000 else None)
    with server, pytest.raises(PartialFlightError, match="gzserver") as failure:
        fly(rate_scenario(episodes=3), rig="gymfc", link=server.link)
    assert len(failure.value.flights.diverged) == 1


def test_an_absent_simulator_is_exit_3_and_says_what_to_start(
    cli, tmp_path, monkeypatch, impatient
):
    (tmp_path / "s.yaml").write_text(to_yaml(rate_scenario()))
    monkeypatch.delenv("GYMFC_HOME", raising=False)
    for link in ([], ["--link", f"udpout:127.0.0.1:{free_port()}"]):
        result = cli("run", "s.yaml", "--rig", "gymfc", "--json", *link)
        assert result.returncode == 3
        assert "GYMFC_HOME" in json.loads(result.stdout)["error"]


@pytest.mark.parametrize(
    ("script", "message"), [("echo no DART; exit 1", "no DART"), ("exec sleep 60", "not answer")]
)
def test_a_server_that_crashes_or_hangs_at_the_start(started, tmp_path, impatient, script, message):
    program = tmp_path / "Gym FC é" / "gzserver"
    program.write_text("\n".join([*program.read_text().splitlines()[:2], script]))
    with pytest.raises(RigError, match=message):
        fly(rate_scenario(), rig="gymfc")
    assert not running(started()[0])


def test_the_server_ends_when_the_harness_is_killed(started, tmp_path, harness_command):
    (tmp_path / "s.yaml").write_text(to_yaml(rate_scenario(episodes=1000)))
    command = [*harness_command, "run", "s.yaml", "--rig", "gymfc"]
    with subprocess.Popen(
        command, cwd=tmp_path, env={**os.environ, "TMPDIR": str(tmp_path)}
    ) as harness:
        while not started() and harness.poll() is None:
            time.sleep(0.05)
        harness.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 30
    while running(started()[0]) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not running(started()[0])


@pytest.mark.parametrize(
    ("keys", "options", "named"),
    [
        ({"faults": {"wind": {"speed_mps": 5}}}, {}, "faults.wind.speed_mps"),
        ({"faults": {"motor": {"thrust_loss_pct": {"uniform": [0, 9]}}}}, {}, "thrust_loss_pct"),
        ({"faults": {"battery": {"sag_pct": 5}, "push": {"torque_nm": 1}}}, {}, "sag_pct.*push"),
        ({"payload": {"mass_g": 50, "release_s": 0.2}}, {}, "payload.release_s"),
        ({"airframe": "airsim"}, {}, "airframe.arm_mm"),
        ({"latency_ms": 0}, {}, "latency_ms"),
        ({"loop_hz": 8000}, {}, "8000"),
        ({"loop_hz": 400}, {}, "400"),
        ({"payload": PAYLOAD}, {"link": "udpout:127.0.0.1:9002"}, "payload.mass_g"),
        ({}, {"link": "tcp:127.0.0.1:9002"}, "udpout:HOST:PORT"),
        ({}, {"realtime": True}, "realtime"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(keys, options, named):
    with pytest.raises(InputError, match=named):
        make_rig(rate_scenario(**keys), choose_rig("gymfc", **options))
