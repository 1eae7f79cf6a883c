import math
import os
import signal
import struct
from contextlib import closing, contextmanager

import psutil
import pytest

from firmware_bridge.bench import autopilot as bench_mavlink
from firmware_bridge.bench.betaflight import BetaflightBoard, BetaflightMotors
from firmware_bridge.bench.board import VehicleArmed
from firmware_bridge.bench.detect import detect
from firmware_bridge.bench.motors import spin as bench_motors
from firmware_bridge.bench.motors import watchdog as motor_guard_process
from firmware_bridge.bench.motors.guard import MotorGuard
from firmware_bridge.bench.motors.spin import run_motor_test
from firmware_bridge.errors import InputError, RigError
from firmware_bridge.mavlink.link import Link, open_port
from tests.firmware_bridge.benching import (
    FIRMWARES,
    SEEN,
    Watcher,
    check,
    device,
    metric,
    motor_test_process,
)
from tests.firmware_bridge.betaflight_double import Betaflight
from tests.firmware_bridge.wires import Pty, Tcp, Udp, eventually


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(bench_mavlink, "_CHECKS_S", 0.2)


@contextmanager
def board_on(name, **state):
    with device(name, **state) as double, Link(open_port(double.url)) as link:
        yield detect(link), double


def orders(name, double):
    """Each motor command that was sent: its throttle, and its seconds if it has any."""
    if name == "betaflight":
        sent = [max(struct.unpack("<8H", data)) for n, data in double.heard if n == 214]
        return [((us - 1000) / 1000, None) for us in sent]
    if name == "px4":
        return [(m.param1, m.param2) for m in double.commands(310)]
    return [(m.param3 / 100, m.param4) for m in double.commands(209)]


def assert_stopped(name, double):
    assert not double.spinning()
    assert orders(name, double)[-1] == (0, None if name == "betaflight" else 0)
    assert all(u < 0.081 and (seconds or 0) <= 0.5 for u, seconds in orders(name, double))
    if name == "betaflight":
        assert not double.stray
    else:
        assert {m.param1 for m in double.commands(400)} == {0}


@pytest.mark.parametrize("name", FIRMWARES)
def test_a_sound_aircraft_passes_and_ends_stopped(name, tmp_path):
    watcher = Watcher(SEEN[name])
    with device(name, **({} if name == "betaflight" else {"rpm_per_us": 40})) as double:
        record = check(tmp_path, double.url, watcher, motor_test=True, props_off=True)
        assert_stopped(name, double)
    assert record.verdict == "pass", record.headline
    assert metric(record, "motors_responding") == 4
    assert ("NO MOTOR TIMEOUT" in watcher.told[1]) == (name == "betaflight")
    assert watcher.told.count("Stopped, and seen to be stopped.") == 4


def test_an_echo_of_the_command_proves_nothing(tmp_path):
    with device("px4") as double:
        record = check(tmp_path, double.url, motor_test=True, props_off=True)
    failed = {gate.metric for gate in record.gates if gate.verdict == "fail"}
    assert failed == {"motors_in_order", "motors_right_way", "motors_responding"}


def test_swapped_and_dead_motors_fail(tmp_path):
    watcher = Watcher(["rear right", "front right", "rear left", "front left"])
    with device("ardupilot", rpm_per_us=40, dead_motor=2) as double:
        record = check(tmp_path, double.url, watcher, motor_test=True, props_off=True)
    assert record.verdict == "fail"
    assert [metric(record, f"motors_{m}") for m in ("in_order", "right_way", "responding")] == [
        2,
        2,
        3,
    ]


@pytest.mark.parametrize("name", FIRMWARES)
def test_an_exception_stops_the_motor(name):
    with board_on(name) as (board, double):
        motors = board.motors()
        pulse = motors.pulse

        def faulty(index, throttle):
            if double.spinning():
                raise ZeroDivisionError
            pulse(index, throttle)

        motors.pulse = faulty
        with pytest.raises(ZeroDivisionError):
            list(run_motor_test(motors, Watcher(), 0.08, 5))
        assert_stopped(name, double)


@pytest.mark.parametrize(
    ("name", "number"),
    [(name, number) for name in FIRMWARES for number in (signal.SIGINT, signal.SIGTERM)]
    + [("betaflight", signal.SIGTSTP), ("betaflight", signal.SIGHUP)],
)
def test_a_signal_stops_the_motor(name, number, tmp_path):
    with device(name) as double, motor_test_process(tmp_path, double.url) as process:
        eventually(double.spinning)
        eventually(lambda: len(orders(name, double)) > 3)
        process.send_signal(number)
        eventually(lambda: orders(name, double)[-1][0] == 0)
        process.send_signal(signal.SIGINT)  # an impatient second one must not cut the stop short
        assert "seen to be stopped" in process.stderr.read()
        assert process.wait() == 130
        assert_stopped(name, double)


@pytest.mark.parametrize("name", ["px4", "ardupilot"])
def test_the_firmware_stops_the_motor_after_kill_9(name, tmp_path):
    with device(name) as double, motor_test_process(tmp_path, double.url) as process:
        eventually(double.spinning)
        process.kill()
        eventually(lambda: not double.spinning())
    assert {seconds for _, seconds in orders(name, double)} == {0.5}


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("wire", "number"), [(Pty, signal.SIGKILL), (Tcp, signal.SIGKILL), (Pty, signal.SIGSTOP)]
)
def test_betaflights_guard_stops_the_motor_of_a_dead_or_frozen_group(wire, number, tmp_path):
    with Betaflight(wire()) as double, motor_test_process(tmp_path, double.url) as process:
        try:
            eventually(double.spinning)
            (guard,) = psutil.Process(process.pid).children()
            guard.terminate()  # as `pkill python` would
            os.killpg(process.pid, number)
            eventually(lambda: not alive(guard))
            eventually(lambda: not double.spinning(), 10)
            if number == signal.SIGSTOP:
                sent = len(orders("betaflight", double))
                process.send_signal(signal.SIGCONT)
                assert process.wait(60) == 3
                assert {u for u, _ in orders("betaflight", double)[sent:]} == {0}
        finally:
            process.kill()
    assert not double.stray


def test_betaflights_motor_neither_starts_nor_goes_on_without_its_guard(monkeypatch):
    before = set(psutil.Process().children())
    with board_on("betaflight") as (board, double):
        motors = board.motors()
        with monkeypatch.context() as patch, pytest.raises(RigError, match="guard did not start"):
            patch.setattr(motor_guard_process, "__file__", os.devnull)
            list(run_motor_test(motors, Watcher(), 0.08, 1))
        assert not orders("betaflight", double)
        pulse = motors.pulse

        def kill_the_guard(index, throttle):
            for child in set(psutil.Process().children()) - before if double.spinning() else ():
                child.kill()
            pulse(index, throttle)

        motors.pulse = kill_the_guard
        with pytest.raises(RigError, match="guard has ended"):
            list(run_motor_test(motors, Watcher(), 0.08, 5))
        assert_stopped("betaflight", double)
    assert set(psutil.Process().children()) <= before


def test_the_guard_reaches_the_peer_of_a_listening_udp_port():
    with closing(Udp()) as wire, closing(open_port(wire.url)) as port:
        os.write(wire.fd, b"hello")
        assert port.read(20)
        with closing(MotorGuard(port, b"stop")) as guard:
            guard.drive(b"turn")
        assert [os.read(wire.fd, 9) for _ in range(2)] == [b"turn", b"stop"]


def first_motor_us(board, double, throttle):
    """The highest output that the first motor's test gave, and what the operator was told."""
    seen, watcher, motors = [], Watcher(), board.motors()
    read = motors.read
    outputs_us = getattr(getattr(double, "firmware", None), "outputs_us", lambda: double.motors_us)
    motors.read = lambda seconds: (seen.extend(outputs_us()), read(seconds))[1]
    next(run_motor_test(motors, watcher, throttle, 0.5))
    return max(seen), watcher.told[1]


def test_px4s_thrust_curve_and_output_range_are_undone():
    with board_on("px4", scale=lambda value: 0.1 + 0.8 * math.sqrt(value)) as (board, double):
        double.firmware.set_parameters(THR_MDL_FAC=1.0, PWM_MAIN_MIN1=1100, PWM_MAIN_MAX1=1900)
        assert first_motor_us(board, double, 0.2)[0] == 1200
        output_us, told = first_motor_us(board, double, 0.08)
        assert output_us == 1100 and "at 10%" in told


def test_betaflights_analogue_range_is_kept_to():
    with board_on("betaflight") as (board, double):
        double.replies[131] = struct.pack("<HHHBBBB", 1070, 1600, 1000, 4, 14, 1, 0)
        assert first_motor_us(board, double, 0.2)[0] == 1120


@pytest.mark.parametrize(
    ("name", "parameters", "words"),
    [
        ("px4", {"CA_R_REV": 4}, "CA_R_REV"),
        ("px4", {"PWM_MAIN_REV": 2}, "PWM_MAIN_REV"),
        ("px4", {"DSHOT_3D_ENABLE": 1}, "DSHOT_3D_ENABLE"),
        ("px4", {"PWM_MAIN_TIM0": -3, "DSHOT_MIN": 0.3}, "start at 30%"),
        ("ardupilot", {"SERVO_BLH_3DMASK": 8}, "SERVO_BLH_3DMASK"),
        ("ardupilot", {"MOT_PWM_TYPE": 8, "SERVO2_REVERSED": 1}, "SERVO2_REVERSED"),
    ],
)
def test_outputs_on_which_little_means_much_are_not_run(name, parameters, words):
    with board_on(name) as (board, double):
        double.firmware.set_parameters(**parameters)
        with pytest.raises(RigError, match=words):
            list(run_motor_test(board.motors(), Watcher(), 0.08, 0.5))
        assert not orders(name, double)


def test_an_output_far_beyond_the_throttle_ends_the_test():
    with board_on("ardupilot", scale=lambda value: 6 * value) as (board, double):
        with pytest.raises(RigError, match="1480 µs"):
            list(run_motor_test(board.motors(), Watcher(), 0.08, 5))
        assert_stopped("ardupilot", double)


@pytest.mark.parametrize("name", ["ardupilot", "betaflight"])
def test_a_pulled_cable_is_never_reported_as_stopped(name, monkeypatch):
    monkeypatch.setattr(bench_motors, "_STOP_S", 1)
    with board_on(name) as (board, double):
        motors = board.motors()
        pulse = motors.pulse

        def pull(index, throttle):
            double.unplugged |= double.spinning()
            pulse(index, throttle)

        motors.pulse = pull
        with pytest.raises(RigError, match="DISCONNECT THE BATTERY"):
            list(run_motor_test(motors, Watcher(), 0.08, 1))
        assert double.spinning() == (name == "betaflight")


def test_a_failed_stop_is_told_at_once_and_outlasts_a_second_ctrl_c(tmp_path, monkeypatch):
    monkeypatch.setattr(bench_motors, "_STOP_S", 0.5)
    monkeypatch.setattr(BetaflightMotors, "stop", lambda *_, **__: None)
    monkeypatch.setattr(BetaflightBoard, "restore", lambda _: signal.raise_signal(signal.SIGINT))
    watcher = Watcher()
    with device("betaflight") as double, pytest.raises(KeyboardInterrupt):
        check(tmp_path, double.url, watcher, motor_test=True, props_off=True)
    assert any("DISCONNECT THE BATTERY" in text for text in watcher.told)


def test_outputs_that_never_moved_do_not_show_a_stop():
    with board_on("px4", hidden_outputs=True) as (board, double):
        with pytest.raises(RigError, match="does not report this motor"):
            list(run_motor_test(board.motors(), Watcher(), 0.08, 0.5))
        assert {m.param5 for m in double.commands(310)} == {1}


def test_a_motor_seen_only_by_its_rpm_needs_rpm_to_be_seen_stopped(monkeypatch):
    monkeypatch.setattr(bench_motors, "_STOP_S", 1)
    with board_on("px4", hidden_outputs=True, rpm_per_us=40) as (board, double):
        motors = board.motors()
        stop = motors.stop

        def stop_as_telemetry_dies(index, insist):
            double.firmware.rpm_per_us = 0
            stop(index, insist)

        motors.stop = stop_as_telemetry_dies
        with pytest.raises(RigError, match="could not be confirmed"):
            list(run_motor_test(motors, Watcher(), 0.08, 1))


def test_refusals_and_arming_meanwhile_end_the_test():
    with board_on("ardupilot", refuses_tests=True) as (board, double):
        motors = board.motors()
        with pytest.raises(RigError, match="Safety switch"):
            list(run_motor_test(motors, Watcher(), 0.08, 5))
        sent, double.firmware.armed = len(double.commands(209)), True
        with pytest.raises(VehicleArmed):
            list(run_motor_test(motors, Watcher(), 0.08, 1))
        with pytest.raises(InputError, match="20%"):
            list(run_motor_test(motors, Watcher(), 0.21, 1))
        assert len(double.commands(209)) == sent


def test_betaflight_is_not_spun_unless_it_is_safe():
    with board_on("betaflight", blocks_arming=False) as (board, double):
        with pytest.raises(RigError, match="did not block arming"):
            list(run_motor_test(board.motors(), Watcher(), 0.08, 1))
        double.motors_us = [1500] * 4
        with pytest.raises(RigError, match="not at rest"):
            board.motors()
        double.replies[36] = struct.pack("<I", 1 << 12)
        with pytest.raises(RigError, match="full reverse"):
            board.motors()
        assert not orders("betaflight", double)
