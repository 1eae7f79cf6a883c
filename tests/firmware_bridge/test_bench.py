import json
import random
import struct
from contextlib import closing

import pytest

from firmware_bridge.bench import autopilot as bench_mavlink
from firmware_bridge.bench import detect as bench_detect
from firmware_bridge.mavlink.link import mavlink
from firmware_bridge.msp.protocol import Command
from harness.core.errors import InputError
from harness.core.shipped import locate, shipped
from harness.jobs.bench.job import BenchRequest, run_bench
from harness.jobs.bench.parameters import compare_parameters, read_parameter_file
from harness.scenario.bench import Bench
from harness.scenario.reading import read_model
from tests.firmware_bridge.autopilot_double import Autopilot
from tests.firmware_bridge.benching import FIRMWARES, Watcher, check, device, metric, quick_bench
from tests.firmware_bridge.graphs import rate_policy
from tests.firmware_bridge.wires import Pty, Udp

READING = {"TIMESYNC", "PARAM_REQUEST_LIST", "PARAM_REQUEST_READ", "COMMAND_LONG"}
READING_COMMANDS = {510, 511, 512, 401}  # a stream's rate, a message, the arming checks
FILES = {
    "px4": "# QGC\n1\t1\tMAV_SYS_ID\t1\t6\n1\t1\tCOM_OF_LOSS_T\t0.500000000000000000\t9\n",
    "ardupilot": "GUID_TIMEOUT,3\nGUID_OPTIONS,0\nNO_SUCH_THING,1\n",
    "betaflight": "# Betaflight / STM32F405 4.5.1\nset p_roll = 50\nset iterm_limit = 300\n"
    "set dyn_notch_count = 0\n",
}
DIFFERENT = {
    "px4": ["COM_OF_LOSS_T", "0.500000000000000000", "1"],
    "ardupilot": ["NO_SUCH_THING", "1", "absent"],
    "betaflight": ["p_roll", 50, 45],
}


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(bench_mavlink, "_CHECKS_S", 0.2)


def assert_only_read(name, board):
    if name == "betaflight":
        assert not board.stray
        assert all(not Command(n).name.startswith("SET") and not data for n, data in board.heard)
    else:
        assert sum(len(m.get_msgbuf()) for m in board.heard) == len(board.received)
        assert {m.get_type() for m in board.heard} <= READING
        assert {getattr(m, "command", 511) for m in board.heard} <= READING_COMMANDS


@pytest.mark.parametrize("name", FIRMWARES)
def test_a_full_check_only_reads(name, tmp_path, cli, browser):
    (tmp_path / "mine.txt").write_text(FILES[name])
    policy = rate_policy(tmp_path / "policy.onnx", loop_hz=500)
    state = {"flags": 1 << 2} if name == "betaflight" else {"blockers": ["<b>Compass</b> " * 4]}
    with device(name, **state) as board:
        options = ["--parameters", "mine.txt", "--policy", policy, "--props-off", "--out", "out"]
        done = cli("bench", quick_bench(tmp_path), "--link", board.url, "--json", *options)
    assert_only_read(name, board)
    assert done.returncode == 1, done.stderr
    record = json.loads(done.stdout)
    details, vehicle = record["details"], record["controllers"]["vehicle"]
    assert details["firmware"] == name
    assert details["parameters"]["different"] == [DIFFERENT[name]]
    assert details["parameters"]["unread"] == ["iterm_limit"] * (name == "betaflight")
    assert "_LAT" not in done.stdout  # some parameters are positions, and none was asked about
    assert len(details["blockers"]) == 1
    assert details["blockers"][0].endswith("RXLOSS" if name == "betaflight" else "</b>")
    assert vehicle["metrics"]["battery_v"]["mean"] == pytest.approx(16.2)
    assert 0.05 < vehicle["metrics"]["gyro_noise_dps"]["mean"] < 0.2
    assert vehicle["metrics"]["shadow_invalid_pct"]["mean"] == 0
    assert "<b>Compass" not in (tmp_path / "out" / "report.html").read_text()
    assert (tmp_path / "out" / "link.tlog").exists() == (name != "betaflight")
    if name != "betaflight":
        assert "slower than the 500 Hz" in vehicle["facts"]["warnings"][0]
        assert not any(board.firmware.intervals.get(number) for number in (1, 30, 105))
    browser.check(tmp_path / "out")


@pytest.mark.parametrize("name", FIRMWARES)
def test_an_armed_vehicle_is_refused(name, tmp_path):
    with device(name, armed=True) as board:
        record = check(tmp_path, board.url, motor_test=True, props_off=True)
    assert record.verdict == "error" and "is armed" in record.error
    assert_only_read(name, board)
    assert name == "betaflight" or not board.received


@pytest.mark.parametrize("name", ["px4", "ardupilot"])
def test_the_bench_is_no_ground_station_and_puts_anothers_stream_rate_back(name, tmp_path):
    with device(name, needs_ground_station=name == "px4", intervals={0: 0.1, 1: 0.5}) as board:
        record = check(tmp_path, board.url)
    assert not board.firmware.saw_ground_station
    assert metric(record, "arming_blockers") == (name == "px4")
    assert mavlink.MAV_COMP_ID_MISSIONPLANNER not in {m.get_srcComponent() for m in board.heard}
    assert board.firmware.intervals[1] == 0.5


@pytest.mark.parametrize("name", ["px4", "ardupilot"])
def test_speaking_first_wakes_a_port_without_being_its_ground_station(name, tmp_path, monkeypatch):
    monkeypatch.setattr(bench_detect, "LISTEN_S", 0.3)
    with Autopilot(name, Pty(), intervals={}) as board:
        take = board.take
        board.take = lambda message: (board.firmware.intervals.update({0: 0.1}), take(message))
        record = check(tmp_path, board.url, speak_first=True)
    assert record.details["firmware"] == name and not board.firmware.saw_ground_station


@pytest.mark.parametrize("full_tlog", [False, True])
def test_no_position_is_written_unless_it_is_asked_for(full_tlog, tmp_path):
    (tmp_path / "p").write_text("SIM_PLD_LAT,47.397001\n")
    # The latitude of the second text is cut in two by MAVLink's chunks.
    texts = ["Home 47.3977432 8.5455932", f"{'Far from the origin at':39}47.3977432", "GPS 1"]
    with device("ardupilot", blockers=texts) as board:
        firmware, stream = board.firmware, board.firmware.stream

        def stream_positions():
            stream()
            firmware.mav.global_position_int_send(0, 473977432, 85455932, *[0] * 6)
            firmware.mav.command_int_send(1, 1, 0, 179, *[0] * 6, 473977432, 85455932, 0)

        firmware.stream = stream_positions
        asked = {"full_tlog": True} if full_tlog else {}
        record = check(tmp_path, board.url, parameters=str(tmp_path / "p"), **asked)
    assert metric(record, "parameters_different") == 1
    assert "PreArm: GPS 1" in record.details["blockers"]
    forms = (b"47.397", b"977432", struct.pack("<i", 473977432), struct.pack("<f", 47.3977432))
    files = (tmp_path / "out").iterdir()
    leaking = [file.name for file in files if any(form in file.read_bytes() for form in forms)]
    assert leaking == ["link.tlog"] * full_tlog


def test_a_tilted_gyro_gives_its_bias_in_our_axes(tmp_path):
    with device("ardupilot", gyro=lambda: [0.01, 0.02, -0.03]) as board:
        record = check(tmp_path, board.url)
    assert record.details["gyro"]["bias_dps"] == pytest.approx([0.573, -1.146, 1.719], abs=1e-3)
    assert metric(record, "gyro_bias_dps") == pytest.approx(1.719, abs=1e-3)


def test_a_gyro_that_stops_early_shows_in_its_longest_pause(tmp_path, monkeypatch):
    watch = bench_mavlink.MavlinkBoard.watch_gyro

    def only_at_first(board, seconds, hz, listener):
        left = iter(range(20))
        return watch(
            board, seconds, hz, lambda *sample: next(left, None) is None or listener(*sample)
        )

    monkeypatch.setattr(bench_mavlink.MavlinkBoard, "watch_gyro", only_at_first)
    with device("ardupilot") as board:
        record = check(tmp_path, board.url)
    assert metric(record, "gyro_gap_ms") > 250  # of the 500 that it listened for


@pytest.mark.parametrize("name", ["desk", "preflight_4s"])
def test_one_stuck_gyro_axis_fails_the_shipped_benches(name, tmp_path):
    (tmp_path / "b.yaml").write_text(locate("bench", name).read_text() + "listen_s: 1\n")
    with device("ardupilot", gyro=lambda: [0, *(random.gauss(0, 0.002) for _ in "py")]) as board:
        request = BenchRequest(board.url, bench=str(tmp_path / "b.yaml"))
        record = run_bench(request, Watcher(), tmp_path / "out")[0]
    assert any(gate.verdict == "fail" and gate.value == 0 for gate in record.gates)


def test_a_silent_port_gets_only_msp_and_exits_3_with_a_hint(cli, monkeypatch):
    assert bench_detect.ROUNDS * (bench_detect.LISTEN_S + 0.3) < 8
    monkeypatch.setattr(bench_detect, "LISTEN_S", 0.05)
    with device("betaflight", busy=True) as board:
        done = cli("bench", "--link", board.url, "--baud", 57600)
    assert done.returncode == 3 and "no byte arrived" in done.stderr and "57600" in done.stderr
    assert board.heard and not board.stray


def test_betaflights_mavlink_telemetry_is_sent_nothing(tmp_path):
    with Autopilot("px4", Pty()) as board:
        mav = board.firmware.mav
        board.firmware._send = lambda kind: mav.heartbeat_send(2, 0, 0, 0, 3)  # generic
        record = check(tmp_path, board.url, speak_first=True)
    assert "neither PX4 nor ArduPilot" in record.error and not board.received


@pytest.mark.parametrize("system", [1, 2])
def test_two_vehicles_on_one_port_are_refused(system, tmp_path):
    with Autopilot("px4", Udp()) as one, Autopilot("px4", Udp(one.wire.port), system=system) as two:
        record = check(tmp_path, one.url)
    assert "more than one vehicle" in record.error
    assert not one.received and not two.received


def test_bad_input_is_refused_before_the_link_opens(cli, tmp_path):
    (tmp_path / "fast.yaml").write_text("motor_test: {throttle_pct: 50}\ngates: []\n")
    (tmp_path / "typo.yaml").write_text("gates:\n- {metric: gyro_nois_dps, max: 1}\n")
    (tmp_path / "open.yaml").write_text("listen_s: 1\n")
    with closing(Pty()) as wire:
        for arguments, words in [
            (["--motor-test"], "--props-off"),
            (["fast.yaml"], "fast.yaml:1: motor_test.throttle_pct"),
            (["typo.yaml"], "did you mean 'gyro_noise_dps'"),
            (["open.yaml"], "gates"),
            (["--parameters", "typo.yaml"], "typo.yaml:1"),
        ]:
            done = cli("bench", "--link", wire.url, *arguments)
            assert done.returncode == 2 and words in done.stderr
    assert not (tmp_path / "results").exists()
    assert "Serial ports" in cli("bench").stderr
    assert cli("bench", "--ports").returncode == 0


def test_the_shipped_bench_files_load():
    assert all(read_model(path, Bench).gates for path in shipped("bench").values())


@pytest.mark.parametrize(
    "text",
    [
        "A_B,0.135\nC,16777217\n",
        "\ufeff# saved\r\n\r\na_b   0.135000\r\nC 16777217.000000 # why\r\n",
        '"A_B";"0,135"\n"C";1.6777217e7;\n',
        "1\t1\tA_B\t0.135000005364418030\t9\n1\t1\tC\t16777217\t6\n1\t100\tC\t5\t6\n",
    ],
)
def test_parameter_files_read_alike(text, tmp_path):
    (tmp_path / "p").write_text(text, newline="")
    expected = read_parameter_file(tmp_path / "p")
    assert not compare_parameters(expected, {"A_B": 0.13500000536, "C": 16777217}).different
    assert len(compare_parameters(expected, {"A_B": 0.13501, "C": 16777216}).different) == 2


@pytest.mark.parametrize("text", ["", "A,0,5", "A 1,500", "A,1\nA,2", "A,nan", "A,1e99", "A"])
def test_doubtful_parameter_files_are_refused(text, tmp_path):
    (tmp_path / "p").write_text(text)
    with pytest.raises(InputError):
        read_parameter_file(tmp_path / "p")
