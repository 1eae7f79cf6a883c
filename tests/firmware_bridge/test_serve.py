"""The server on a real UDP socket, polled by the test and on the test's own clock."""

import math
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from firmware_bridge.errors import InputError
from firmware_bridge.mavlink.link import Link, open_port
from firmware_bridge.mavlink.signing import read_key, signing_key
from firmware_bridge.runtimes import tensorrt as runtime_tensorrt
from firmware_bridge.runtimes.runtime import load_policy
from firmware_bridge.serve import protocol
from firmware_bridge.serve.loops import Fault
from firmware_bridge.serve.protocol import Answer, Hello, Status
from firmware_bridge.serve.server import ArrayServer, DeliveryServer, RateServer
from tests.firmware_bridge import graphs
from tests.firmware_bridge.sockets import free_port
from tests.rigs import toy

TICK_US = 2000


class Bench:
    def __init__(self, policy, key=None, client_key=None):
        self.now_s, self.time_us = 0.0, 0
        port = free_port()
        self.device = Link(open_port(f"udpin:127.0.0.1:{port}"), key=key)
        self.link = Link(open_port(f"udpout:127.0.0.1:{port}"), key=client_key)
        self.policy = load_policy(Path(policy))
        if self.policy.file.task == "delivery":
            self.server = DeliveryServer(self.policy, self.device, 0.1, lambda: self.now_s)
        elif self.policy.file.task == "toy":
            self.server = ArrayServer(self.policy, self.device, 0.1, lambda: self.now_s)
        else:
            self.server = RateServer(self.policy, self.device, 0.1, lambda: self.now_s)

    def poll(self, after_s=0.002):
        self.now_s += after_s
        self.server.poll(0.002)
        return list(iter(lambda: self.link.receive(0), None))

    def answers(self, after_s=0.002):
        return list(filter(None, map(Answer.read, self.poll(after_s))))

    def tick(self, setpoint=(10, 0, 0), gyro=(0, 0, 0), throttle=0.5, step_us=TICK_US):
        self.time_us += step_us
        if setpoint is not None:
            self.link.send(protocol.target(self.time_us, setpoint, throttle))
        self.link.send(protocol.sample(self.time_us, gyro))
        return self.answers()

    def setpoints(self, after_s=0.05):
        return [m for m in self.poll(after_s) if m.get_type() == "SET_POSITION_TARGET_LOCAL_NED"]


@pytest.fixture
def bench(tmp_path):
    made = []

    def make(policy=None, **keys):
        made.append(Bench(policy or graphs.rate_policy(tmp_path / "pi.onnx"), **keys))
        return made[-1]

    yield make
    for each in made:
        each.link.close()
        each.device.close()


def roll_motors(ticks):
    """After that many ticks of a roll error of 10 deg/s."""
    return pytest.approx(0.5 + graphs.MIX[0] * 10 * (graphs.P + graphs.I * ticks / 500), abs=1e-6)


def is_stop(answer, fault):
    return answer.fault is fault and list(answer.command) == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("rates", "raised"),
    # PX4's motors: front right (CCW), rear left (CCW), front left (CW), rear right (CW).
    [((1, 0, 0), [1, 2]), ((0, 1, 0), [0, 2]), ((0, 0, 1), [0, 1])],
    ids=["roll right", "nose up", "yaw right"],
)
def test_the_wire_has_px4s_axes_and_motor_order(bench, rates, raised):
    b = bench()
    b.link.mav.set_attitude_target_send(0, 1, 0, 128, (1, 0, 0, 0), *rates, 0.5)
    b.link.mav.hil_sensor_send(7, 0, 0, -9.81, *[0] * 10, 0x1FFF)
    (message,) = (m for m in b.poll() if m.get_type() == "HIL_ACTUATOR_CONTROLS")
    assert [motor for motor in range(4) if message.controls[motor] > 0.5] == raised
    assert (message.time_usec, message.mode) == (7, 128)


@pytest.mark.parametrize(
    "bad",
    [
        {"gyro": (0, math.nan, 0)},
        {"gyro": (3e39, 0, 0)},
        {"setpoint": (math.inf, 0, 0)},
        {"throttle": math.nan},
        {"throttle": 1.5},
    ],
)
def test_bad_input_stops_the_motors_and_leaves_no_trace(bench, bad):
    b = bench()
    b.tick()
    assert is_stop(*b.tick(**bad), Fault.BAD_INPUT)
    assert b.tick()[0].command == roll_motors(1)


def test_a_policy_that_gives_nan_stops_the_motors(bench, tmp_path):
    b = bench(graphs.rate_policy(tmp_path / "nan.onnx", gain=math.nan))
    assert is_stop(*b.tick(), Fault.BAD_OUTPUT)


def test_an_attitude_target_is_not_taken_for_rates(bench):
    b = bench()
    b.link.mav.set_attitude_target_send(0, 1, 0, 7, (1, 0, 0, 0), 0, 0, 0, 0.5)
    assert is_stop(*b.tick(setpoint=None), Fault.BAD_INPUT)


def test_another_vehicles_target_is_ignored(bench):
    b = bench()
    b.link.mav.set_attitude_target_send(0, 2, 0, 128, (1, 0, 0, 0), 0, 0, 0, 0.5)
    assert is_stop(*b.tick(setpoint=None), Fault.STALE_TARGET)


def test_motors_need_a_recent_target(bench):
    b = bench()
    assert is_stop(*b.tick(setpoint=None), Fault.STALE_TARGET)
    b.tick()
    faults = [b.tick(setpoint=None)[0].fault for _ in range(60)]
    assert set(faults[:49]) == {Fault.NONE}
    assert set(faults[51:]) == {Fault.STALE_TARGET}


def test_when_samples_stop_or_freeze_the_motors_are_stopped_unasked(bench):
    b = bench()
    b.tick()
    (answer,) = (answer for _ in range(200) for answer in b.tick(step_us=0))
    assert is_stop(answer, Fault.STALE_SENSOR)


def test_what_queued_while_the_server_was_held_up_is_not_flown(bench):
    b = bench()
    b.tick()
    b.now_s += 1
    assert is_stop(*b.tick(), Fault.STALE_SENSOR)


def test_a_late_sample_is_ignored_but_a_sender_may_start_again(bench):
    b = bench()
    b.tick(step_us=9_000_000)
    assert b.tick(step_us=-TICK_US) == []
    b.poll(0.06), b.poll(0.06)
    b.time_us = 0
    assert b.tick()[0].command == roll_motors(1)


def test_samples_at_another_rate_are_refused(bench):
    b = bench()
    answers = [b.tick(step_us=2 * TICK_US)[0] for _ in range(5)]
    assert is_stop(answers[-1], Fault.WRONG_RATE)


def test_a_server_that_gets_to_only_every_other_sample_is_off_its_rate(bench):
    b = bench()
    for _ in range(5):
        b.link.send(protocol.sample(b.time_us + TICK_US, (0, 0, 0)))
        (answer,) = b.tick(step_us=2 * TICK_US)
    assert is_stop(answer, Fault.WRONG_RATE)


@pytest.mark.parametrize(("every", "fault"), [(3, Fault.WRONG_RATE), (10, Fault.NONE)])
def test_steady_skipping_is_off_the_rate_but_the_odd_lost_sample_is_not(bench, every, fault):
    b = bench()
    answers = [b.tick(step_us=TICK_US * (1 + (n % every == 0)))[0] for n in range(120)]
    assert {answer.fault for answer in answers[-20:]} == {fault}


@pytest.mark.parametrize(("every_us", "steps"), [(800_000, 8), (33_000, 4)])
def test_observations_at_a_cameras_rate_are_refused(bench, tmp_path, every_us, steps):
    b, answered = bench(graphs.delivery_policy(tmp_path / "delivery.onnx")), 0
    for step in range(8):
        protocol.send_observation(b.link, step * every_us, 0, [0.1])
        answered += any(setpoint.vx for setpoint in b.setpoints())
    assert answered == steps


def test_lockstep_waits_for_the_target_repeats_its_answer_and_lapses(bench):
    b = bench()
    Hello(query=5, session=9, lockstep=True).send(b.link)
    (status,) = filter(None, map(Status.read, b.poll()))
    assert (status.query, status.session, status.sha256) == (5, 9, b.policy.file.sha256)
    b.tick()
    assert b.tick(setpoint=None) == []
    b.poll(2)
    assert b.tick(step_us=0)[0].command == roll_motors(2)
    assert b.tick(step_us=0)[0].command == roll_motors(2)
    assert is_stop(*b.answers(6), Fault.STALE_SENSOR)


def test_declared_inputs_are_stepped_once_when_all_their_parts_have_come(bench, tmp_path):
    b = bench(toy.policy(tmp_path / "toy.onnx", task="toy", loop_hz=100))
    Hello(1, session=1, lockstep=True).send(b.link)
    numbers = [0.5] + [0.0] * (toy.MEMORY - 1) + [1.0]  # `bias`, then `past_m`
    b.link.mav.debug_float_array_send(10, b"inputs", 0, numbers[:58])
    assert not b.answers()
    for time_us, push in ((10, -0.4), (10, -0.4), (20, 0.1)):  # a repeat leaves the state alone
        protocol.send_inputs(b.link, time_us, numbers)
        (answer,) = b.answers()
        assert (answer.time_us, answer.command[0]) == (time_us, pytest.approx(push))
    protocol.send_inputs(b.link, 30, [math.nan, *numbers[1:]])
    (answer,) = b.answers()
    assert (answer.fault, answer.command[0]) == (Fault.BAD_INPUT, 0)


@pytest.mark.parametrize(("passphrase", "heard"), [(None, 0), ("wrong", 0), ("right", 1)])
def test_with_a_key_only_signed_frames_are_answered(bench, passphrase, heard):
    b = bench(key=signing_key("right"), client_key=passphrase and signing_key(passphrase))
    assert len(b.tick() + b.answers()) == heard  # a busy computer may take a poll for each frame
    assert b.device.counts.rejected == 2 * (1 - heard)


def test_delivery_setpoints_repeat_and_stop_when_stale_or_not_finite(bench, tmp_path):
    b = bench(graphs.delivery_policy(tmp_path / "delivery.onnx"))
    protocol.send_observation(b.link, 1000, 0, [9, 0.5, 20])
    (first,) = b.setpoints()
    assert (first.type_mask, first.coordinate_frame) == (1479, 8)
    assert [first.vx, first.vy, first.yaw_rate] == pytest.approx([1.5, -0.5, -np.radians(20)])
    sent = [b.setpoints() for _ in range(40)]
    assert sum(map(len, sent[:20])) >= 6
    halt = next(filter(None, reversed(sent)))[-1]
    assert (halt.vx, halt.vy, halt.vz, halt.yaw_rate) == (0, 0, 0, 0)
    assert not any(sent[25:])
    protocol.send_observation(b.link, 2000, 0, [1, 0, 0])
    assert b.setpoints()[0].vx == 1
    protocol.send_observation(b.link, 3000, 0, [math.nan])
    assert [m.vx for m in b.setpoints()] == [0]
    assert not any(b.setpoints() for _ in range(10))


def test_a_key_file_may_be_saved_on_windows_but_not_be_empty(tmp_path):
    path = tmp_path / "key"
    path.write_bytes(b"\xef\xbb\xbfcorrect horse\r\n")
    assert read_key(path) == signing_key("correct horse")
    path.write_text("\n")
    with pytest.raises(InputError, match="at least 8"):
        read_key(path)


@pytest.mark.parametrize(
    ("loop_hz", "options", "message"),
    [
        (500, ["--link", "./port", "--baud", 57600], "needs --baud 1105000"),
        (None, [], "give --loop-hz"),
        (500, ["--loop-hz", 250], "runs at 500 Hz"),
        (500, ["--runtime", "tensorrt"], "TensorRT is not installed"),
        (500, ["--runtime", "cuda"], "no runtime"),
    ],
)
def test_serve_refuses(cli, tmp_path, monkeypatch, loop_hz, options, message):
    monkeypatch.setattr("firmware_bridge.runtimes.tensorrt._MODULES", ())
    runtime_tensorrt.library.cache_clear()
    result = cli("serve", graphs.rate_policy(tmp_path / "pi.onnx", loop_hz), *options)
    assert (result.returncode, message in result.stderr) == (2, True)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_the_command_answers_without_the_simulator_and_stops_the_motors_as_it_ends(
    tmp_path, number
):
    port = free_port()
    without = "import sys; sys.modules.update(numba=None, torch=None, scipy=None)"
    command = [sys.executable, "-c", f"{without}; from harness.cli.main import main; main()"]
    policy = graphs.rate_policy(tmp_path / "pi.onnx")
    arguments = ["serve", policy, "--link", f"udpout:127.0.0.1:{port}"]
    with Link(open_port(f"udpin:127.0.0.1:{port}")) as link:

        def answer():
            return next(filter(None, map(Answer.read, iter(lambda: link.receive(10), None))))

        with subprocess.Popen([*command, *arguments]) as process:
            try:
                assert link.receive(60).get_type() == "HEARTBEAT"
                Hello(1, session=1, lockstep=True).send(link)
                link.receive(10)
                link.send(protocol.target(0, (10, 0, 0), 0.5))
                link.send(protocol.sample(0, (0, 0, 0)))
                assert answer().command == roll_motors(1)
            finally:
                process.send_signal(number)
        assert is_stop(answer(), Fault.STALE_SENSOR)
        assert process.returncode == 0
