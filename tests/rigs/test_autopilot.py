import json
import signal
import time
from contextlib import closing

import numpy as np
import pytest
import yaml

from firmware_bridge.mavlink.link import mavlink, open_port
from harness.core.constants import GRAVITY_MPS2
from harness.core.errors import InputError, RigError
from harness.core.shipped import locate
from harness.rigs.autopilot import motors as rate
from harness.rigs.autopilot import session, simulator
from harness.rigs.autopilot.sensors import AutopilotSensors
from harness.rigs.base import make_rig
from harness.rigs.choose import choose_rig
from harness.scenario.draw import draw
from harness.scenario.load import from_data, load_scenario
from harness.sim.aircraft import hover_throttle
from harness.sim.free_flight import FreeFlight
from tests.firmware_bridge.autopilot_double import DATA, Autopilot, recording
from tests.firmware_bridge.wires import Pty, Udp
from tests.rigs.flying import fly, rate_scenario
from tests.rigs.flying_autopilot import FlyingAutopilot, props_out

MOVES = [{"at_s": 0.1, "roll": 0.15, "pitch": -0.1, "yaw": 0.05}]
GATE = {"controller": "pilot", "max": 1}
PROPS_OUT = yaml.safe_load(locate("airframe", "quad_450").read_text()) | {"yaw_reversed": True}


def scenario(firmware="px4", **keys):
    own = {"airframe": "quad_450", "maneuver": {"kind": "moves", "duration_s": 0.8, "moves": MOVES}}
    return rate_scenario(**{**own, "controllers": {"pilot": {"firmware": firmware}}, **keys})


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(rate, "HEIGHT_M", 2.0)
    monkeypatch.setattr(session, "_BOOT_S", 0.3)
    monkeypatch.setattr(simulator.ArduPilotJson, "hz", 250.0)


def assert_only_asked_for_telemetry(autopilot):
    # A heartbeat of the generic type wakes a port, and no firmware takes it for a ground station's.
    kinds = {m.get_type() for m in autopilot.heard if m.get_type() != "HEARTBEAT" or m.type}
    assert kinds <= {"TIMESYNC", "COMMAND_LONG", "HIL_SENSOR", "HIL_GPS"}
    assert {getattr(m, "command", 511) for m in autopilot.heard} <= {510, 511}


@pytest.mark.parametrize("mode", ["px4", "ardupilot", "hitl"])
def test_it_arms_takes_off_and_scores_the_firmwares_rate_loop(mode, tmp_path, monkeypatch):
    # HITL runs by a wall clock that CI cannot keep.
    monkeypatch.setattr("harness.rigs.autopilot.firmware.MAX_UNANSWERED", 1)
    with FlyingAutopilot(mode, hil=mode == "hitl") as autopilot:
        before = {name: tuple(each) for name, each in autopilot.firmware.parameters.items()}
        options = {"link": autopilot.link, "props_off": mode == "hitl", "folder": tmp_path}
        flights = fly(scenario(mode.replace("hitl", "px4")), rig="autopilot", **options)
    signals = flights.traces[0].signals
    np.testing.assert_allclose(signals["rate_dps"][-1], signals["setpoint_dps"][-1], rtol=0.3)
    assert not flights.diverged[0] and flights.metrics["mae_dps"][0] < 5
    arming = [(m.param1, m.param2) for m in autopilot.commands(400)]
    assert set(arming) == {(1, 0), (0, 21196)} and not autopilot.firmware.armed
    assert {name: tuple(each) for name, each in autopilot.firmware.parameters.items()} == before
    assert (mode == "hitl") != any(m.get_type() == "PARAM_SET" for m in autopilot.heard)
    assert next(tmp_path.glob("*.tlog")).stat().st_size
    assert autopilot.firmware.saw_ground_station and "out_of_range_pct" not in flights.metrics
    if mode == "ardupilot":
        assert (tmp_path / "ardupilot-1-before.params").read_text() == "GUID_OPTIONS,0\n"


def test_reversed_propellers_are_set_on_px4_sitl_and_put_back():
    with FlyingAutopilot("px4") as autopilot:
        task = scenario(airframe=PROPS_OUT)
        assert fly(task, rig="autopilot", link=autopilot.link).metrics["mae_yaw_dps"][0] < 5
    assert not props_out(autopilot.firmware)


@pytest.mark.parametrize(("mode", "words"), [("ardupilot", "FRAME_TYPE to 3"), ("hitl", "_KM")])
def test_firmware_that_is_set_for_other_propellers_is_not_armed(mode, words):
    task = scenario(mode.replace("hitl", "px4"), airframe=PROPS_OUT)
    with (
        FlyingAutopilot(mode, hil=mode == "hitl") as autopilot,
        pytest.raises(RigError, match=words),
    ):
        fly(task, rig="autopilot", link=autopilot.link, props_off=mode == "hitl")
    assert not autopilot.commands(400)


@pytest.mark.parametrize("name", ["px4", "ardupilot"])
def test_a_real_aircraft_on_loopback_is_not_armed(name):
    """The simulator link has its firmware, but the MAVLink port leads somewhere else."""
    with FlyingAutopilot(name) as simulated, Autopilot(name, Udp()) as real:
        with pytest.raises(RigError, match="may be a real aircraft"):
            fly(scenario(name), rig="autopilot", link=f"{real.url}+{simulated.simulator_url}")
        assert real.heard
    assert_only_asked_for_telemetry(real)


def test_a_real_aircraft_behind_the_same_router_and_system_id_is_not_armed():
    with FlyingAutopilot("px4") as simulated, Autopilot("px4", Udp()) as real:
        read = simulated.read

        def read_for_both(timeout_s):
            real.converse(data := read(timeout_s))
            return data

        real.serve = lambda: (time.sleep(0.005), setattr(real.firmware, "now", time.monotonic()))
        real.write, simulated.read = simulated.write, read_for_both
        converse = simulated.converse
        simulated.converse = lambda data: (converse(data), real.converse(b""))
        with pytest.raises(RigError, match="may be a real aircraft"):
            fly(scenario(), rig="autopilot", link=simulated.link)
    assert_only_asked_for_telemetry(real)


def test_a_peer_that_falls_into_doubt_is_neither_disarmed_by_force_nor_written_to():
    """After one refusal to arm, the link leads to a vehicle with another clock."""
    with FlyingAutopilot("px4", ready=False) as autopilot:
        mav = autopilot.firmware.mav
        send = mav.highres_imu_send
        mav.highres_imu_send = lambda time_us, *rest: send(
            time_us + 10**9 * bool(autopilot.commands(400)), *rest
        )
        with pytest.raises(RigError, match="may be a real aircraft"):
            fly(scenario(), rig="autopilot", link=autopilot.link)
    asked_to_arm = autopilot.heard.index(autopilot.commands(400)[0])
    assert "PARAM_SET" not in {m.get_type() for m in autopilot.heard[asked_to_arm:]}
    assert len(autopilot.commands(400)) == 1
    closing_down = autopilot.heard.index(next(m for m in autopilot.commands(511) if not m.param2))
    assert {m.get_type() for m in autopilot.heard[closing_down:]} <= {"COMMAND_LONG", "TIMESYNC"}


def test_a_second_vehicle_that_joins_in_flight_ends_the_run_without_a_disarm():
    with FlyingAutopilot("px4") as autopilot:
        take, firmware = autopilot.take, autopilot.firmware

        def answer_for_two(message):
            take(message)
            if firmware.armed and message.get_type() == "TIMESYNC":
                firmware.mav.timesync_send(900 * 10**9, message.ts1)

        autopilot.take = answer_for_two
        with pytest.raises(RigError, match="a second vehicle"):
            fly(scenario(), rig="autopilot", link=autopilot.link)
    assert {m.param1 for m in autopilot.commands(400)} == {1}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_disarms_and_puts_parameters_back(number, monkeypatch):
    monkeypatch.setattr(rate, "from_a_hover", lambda *_: signal.raise_signal(number))
    before = signal.signal(number, unhandled := lambda *_: pytest.fail("not handled"))
    try:
        with FlyingAutopilot("ardupilot") as autopilot:
            options = tuple(autopilot.firmware.parameters["GUID_OPTIONS"])
            with pytest.raises(KeyboardInterrupt):
                fly(scenario("ardupilot"), rig="autopilot", link=autopilot.link)
    finally:
        assert signal.signal(number, before) is unhandled
    assert autopilot.commands(400)[0].param1 and not autopilot.firmware.armed
    assert tuple(autopilot.firmware.parameters["GUID_OPTIONS"]) == options


def test_hitl_needs_props_off_the_hil_flag_and_the_proof():
    with Autopilot("px4", Pty()) as board:
        with pytest.raises(InputError, match="--props-off"):
            fly(scenario(), rig="autopilot", link=board.url)
        with pytest.raises(RigError, match="SYS_HITL"):
            fly(scenario(), rig="autopilot", link=board.url, props_off=True)
        assert {m.get_type() for m in board.heard} <= {"HEARTBEAT"}
        board.firmware.hil = True  # as with its on-board simulator, which ignores our sensors
        time.sleep(0.2)
        with pytest.raises(RigError, match="may be a real aircraft"):
            fly(scenario(), rig="autopilot", link=board.url, props_off=True)
    assert_only_asked_for_telemetry(board)


def test_hitl_wakes_a_board_that_waits_for_a_heartbeat():
    class Waiting(Autopilot):
        def write(self, data):
            if self.heard:
                super().write(data)

    with Waiting("px4", Pty()) as board, pytest.raises(RigError, match="SYS_HITL"):
        fly(scenario(), rig="autopilot", link=board.url, props_off=True)
    assert {(m.get_type(), m.type) for m in board.heard} == {("HEARTBEAT", 0)}
    assert not board.firmware.saw_ground_station


def test_a_vehicle_that_will_not_arm_is_never_forced(monkeypatch):
    monkeypatch.setattr(session, "_READY_S", 1)
    with FlyingAutopilot("ardupilot", ready=False) as autopilot:
        with pytest.raises(RigError, match="Need Position Estimate"):
            fly(scenario("ardupilot"), rig="autopilot", link=autopilot.link)
        assert {m.param2 for m in autopilot.commands(400) if m.param1} == {0}


@pytest.mark.parametrize(("name", "hint"), [("px4", "none_iris"), ("ardupilot", "--model JSON")])
def test_absent_firmware_exits_3_saying_what_to_start(name, hint, cli, monkeypatch):
    assert simulator.SILENCE_S < 8
    monkeypatch.setattr(simulator, "SILENCE_S", 0.1)
    absent = FlyingAutopilot(name)
    with closing(absent.wire):
        firmware = f"controllers.autopilot.firmware={name}"
        done = cli(
            "run",
            "autopilot_doublets",
            "--rig",
            "autopilot",
            "--link",
            absent.link,
            "--set",
            firmware,
        )
    assert done.returncode == 3 and hint in done.stderr


def test_two_vehicles_follow_a_delivery_policy_and_a_hung_one_sends_nothing():
    heard_while_hung = []

    class Policy:
        def reset(self, observed):
            self.steps = 0

        def step(self, observation, rows):
            self.steps += 1
            if self.steps == 4:
                time.sleep(0.2)
                before = len(one.received), len(two.received)
                time.sleep(0.5)
                heard_while_hung.append((len(one.received), len(two.received)) != before)
            # Ahead and turning left for three steps, then apart, which ends the episode.
            return np.float32([[1, 0, 10]] * 2 if self.steps < 4 else [[0, 1.5, 0], [0, -1.5, 0]])

    keys = {"task": "delivery", "name": "d", "episodes": 1, "height_m": 1.5, "spacing_m": 5}
    task = from_data(keys | {"controllers": {"p": {"scripted": "delivery"}}, "gates": []})
    with FlyingAutopilot("px4") as one, FlyingAutopilot("px4") as two:
        with make_rig(task, choose_rig("autopilot", link=f"{one.link},{two.link}")) as rig:
            rig.controllers["p"].start = lambda episodes: Policy()
            signals = rig.fly(draw(task), "p").traces[0].signals
        assert not one.firmware.armed and not two.firmware.armed
    assert heard_while_hung == [False]
    moved = signals["position_m"][3] - signals["position_m"][0]
    assert np.all(moved[:, 0] > 1.3) and np.all(moved[:, 1] > 0)
    np.testing.assert_allclose(signals["yaw_deg"][3], 22, atol=4)


def test_a_drone_that_leaves_its_height_delivers_nothing(monkeypatch):
    monkeypatch.setattr("harness.rigs.autopilot.velocity.climb_mps", lambda *_: 1.0)
    monkeypatch.setattr("harness.rigs.autopilot.proof.TURNS", 1)
    keys = {"task": "delivery", "name": "d", "episodes": 1, "height_m": 1.5, "gates": []}
    task = from_data(keys | {"controllers": {"p": {"scripted": "delivery"}}})
    with FlyingAutopilot("px4") as one, FlyingAutopilot("px4") as two:
        options = choose_rig("autopilot", link=f"{one.link},{two.link}")
        with make_rig(task, options) as rig, pytest.raises(RigError, match="off its height"):
            rig.fly(draw(task), "p")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"controllers": {"pilot": {"betaflight": "defaults"}}}, "needs a controller"),
        ({"airframe": "nf1"}, "pivoted"),
        ({"link_hz": 500}, "link_hz"),
        ({"loop_hz": 500}, "keeps its own rate"),
        ({"gates": [GATE | {"metric": "latency_p99_ms"}]}, "not measure latency_p99_ms"),
        ({"gates": [GATE | {"metric": "out_of_range_pct"}]}, "not measure out_of_range_pct"),
        (
            {
                "controllers": {
                    "pilot": {"betaflight": "defaults"},
                    "b": {"firmware": "ardupilot"},
                },
                "gates": [GATE | {"metric": "saturation_pct", "relative_to": "b"}],
            },
            "not measure saturation_pct for b",
        ),
        ({"maneuver": {"kind": "pilot"}}, "stays airborne"),
    ],
)
def test_what_it_cannot_fly_is_refused_by_name(keys, words):
    with pytest.raises(InputError, match=words):
        make_rig(scenario(**keys), choose_rig("autopilot"))


def test_other_controllers_fly_the_same_free_body_and_say_so():
    task = scenario(controllers={"a": {"firmware": "px4"}, "pilot": {"betaflight": "defaults"}})
    free, held = (
        fly(task, rig="autopilot"),
        fly(scenario(controllers={"pilot": {"betaflight": "defaults"}})),
    )
    assert "without firmware" in free.facts["flown"]
    assert free.metrics["mae_dps"] == pytest.approx(held.metrics["mae_dps"], rel=0.1)
    assert make_rig(load_scenario("autopilot_doublets"), choose_rig("autopilot"))


def test_free_flight_hovers_falls_and_lands():
    episodes = draw(scenario())
    plant, throttle = FreeFlight(1000, 10), hover_throttle(episodes)
    plant.reset(episodes, throttle)
    plant.step(np.full((1, 4), throttle[0]), 1000)
    np.testing.assert_allclose(plant.position_m[0], [0, 0, 10], atol=0.01)
    np.testing.assert_allclose(plant.specific_force_mps2[0], [0, 0, GRAVITY_MPS2], atol=0.01)
    plant.reset(episodes, np.zeros(1))
    plant.step(np.zeros((1, 4)), 1000)
    assert plant.position_m[0, 2] == pytest.approx(10 - GRAVITY_MPS2 / 2, abs=0.01)
    assert not plant.specific_force_mps2.any() and not plant.touched_ground[0]
    plant.step(np.zeros((1, 4)), 1000)
    assert plant.touched_ground[0] and not plant.velocity_mps.any()


def resting_sample():
    plant = FreeFlight(1000)
    plant.reset(draw(scenario()), np.zeros(1))
    return AutopilotSensors(plant, 250, [0]).sample(np.zeros(3))


def test_sensors_at_rest_match_those_that_real_px4_flew_on():
    class Capture:
        def __init__(self):
            self.mav, self.sent = mavlink.MAVLink(self), []

        def write(self, frame):
            self.sent.append(self.mav.decode(bytearray(frame)))

    simulator.send_hil(link := Capture(), resting_sample(), 0)
    gps, imu = link.sent
    recorded = {m.get_type(): m for _, m in recording("px4_1.15.2_simlink")}
    assert imu.fields_updated in {
        getattr(m, "fields_updated", 0) for _, m in recording("px4_1.15.2_simlink")
    }
    for name, within in {"zacc": 0.2, "xmag": 0.02, "zmag": 0.02, "abs_pressure": 0.1}.items():
        assert getattr(imu, name) == pytest.approx(
            getattr(recorded["HIL_SENSOR"], name), abs=within
        )
    for name in ("lat", "lon", "alt", "eph"):
        assert getattr(gps, name) == pytest.approx(
            getattr(recorded["HIL_GPS"], name), abs=300 * (name != "eph")
        )


def test_recorded_ardupilot_packets_are_each_answered_once():
    lines = (DATA / "arducopter_4.6.2_jsonlink.txt").read_text().splitlines()
    packets = [bytes.fromhex(line.split()[0]) for line in lines]
    with closing(Udp()) as wire, closing(open_port(wire.url)) as port:
        link, firmware = simulator.ArduPilotJson(port), wire._socket
        for packet in (packets[0], packets[0], packets[1], packets[2], packets[0]):
            firmware.send(packet)
        assert not link.exchange(resting_sample()).any()
        link.exchange(resting_sample())
        with pytest.raises(RigError, match="restarted"):
            link.exchange(resting_sample())
        replies = [json.loads(firmware.recv(4096)) for _ in range(3)]
        firmware.setblocking(False)
        with pytest.raises(BlockingIOError):
            firmware.recv(4096)
    recorded = json.loads(lines[0].split()[1])
    assert set(recorded) <= set(replies[0])
    assert replies[0]["imu"]["accel_body"] == pytest.approx(recorded["imu"]["accel_body"], abs=0.1)
