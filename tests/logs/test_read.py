import json
import struct

import numpy as np
import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from harness.core.errors import InputError
from harness.core.rates import RateCurve
from harness.logs.read import flight_sticks, is_log, read_log
from tests.logs.encoder import spread, write_log
from tests.logs.flights import ERROR_DPS, RATES, sine_flight


def errors(log):
    return log.trace.signals["setpoint_dps"] - log.trace.signals["rate_dps"]


def test_public_logs_match_their_references(shared):
    files = json.loads((shared / "data/public-files.json").read_text())["files"]
    checked = 0
    for file in (each for each in files if each["file"].startswith("logs/")):
        logs = read_log(shared / "data" / file["file"])
        assert len(logs) == file.get("log_count", 1)
        assert [log.index for log in logs if log.trace is None] == file.get("empty_logs", [])
        for expected in file.get("logs", [file]):
            error = np.abs(errors(logs[expected.get("index", 1) - 1]), dtype=float)
            assert len(error) == expected.get("frames", expected.get("samples"))
            assert error.mean(axis=0) == pytest.approx(expected["mae_deg_s"], abs=1e-3)
            checked += 1
    assert checked == 13


def test_ardupilot_log_and_telemetry_of_one_flight_agree(shared):
    for name in ("logs/arducopter4.6.2_simulated.bin", "mavlink/arducopter_4.6.2.tlog"):
        (log,) = read_log(shared / "data" / name)
        assert np.abs(errors(log)).mean(axis=0) == pytest.approx([0.413, 0.486, 3.109], abs=0.02)


def test_px4_yaw_changes_sign(shared):
    # The recording turns right at 0.5 rad/s, and later left at 0.6.
    yaw = read_log(shared / "data/mavlink/px4_1.15.2.tlog")[0].trace.signals["setpoint_dps"][:, 2]
    assert np.argmax(yaw < -25) < np.argmax(yaw > 30)


@pytest.mark.parametrize(
    "name",
    [
        "logs/px4_1.15.1_low_battery.ulg",
        "logs/arducopter4.6.2_simulated.bin",
        "mavlink/px4_1.15.2.tlog",
    ],
)
def test_other_formats_when_cut_or_damaged(shared, tmp_path, capfd, name):
    data = (shared / "data" / name).read_bytes()[:500_001]
    path = tmp_path / "log"
    path.write_bytes(data)
    assert set(read_log(path)[0].notes) == {"cut"}
    for seed in range(6):
        rng, copy = np.random.default_rng(seed), bytearray(data)
        for at in rng.integers(100, len(data), 5):
            copy[at : at + 30] = rng.bytes(rng.integers(60))
        path.write_bytes(copy)
        try:
            traces = [log.trace for log in read_log(path) if log.trace]
        except InputError:
            continue
        assert all((np.diff(trace.t_s) > 0).all() for trace in traces)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("scale", "names"), [(100, "RllDes,Rll,PitDes,Pit,YawDes,Yaw"), (1, "RDes,R,PDes,P,YDes,Y")]
)
def test_old_ardupilot_units_are_taken_from_the_imu(tmp_path, scale, names):
    lines = [
        "FMT, 128, 89, FMT, BBnNZ, Type,Length,Name,Format,Columns",
        f"FMT, 1, 35, RATE, Qffffff, TimeUS,{names}",
        "FMT, 2, 23, IMU, Qfff, TimeUS,GyrX,GyrY,GyrZ",
    ]
    for k in range(1, 50):
        rates = ", ".join(str(scale * rate) for rate in (13, 10, 12, 10, 9, 10))
        lines += [f"RATE, {k * 20000}, {rates}", f"IMU, {k * 20000}, 0.17, 0.17, 0.17"]
    (tmp_path / "1.log").write_text("\n".join(lines) + "\n")
    assert np.allclose(errors(read_log(tmp_path / "1.log")[0]), ERROR_DPS)


def test_telemetry_gives_a_log_for_each_boot_of_the_first_vehicle(tmp_path):
    vehicle, other = mavlink.MAVLink(None, 1, 1), mavlink.MAVLink(None, 2, 1)
    frames = [vehicle.heartbeat_encode(2, mavlink.MAV_AUTOPILOT_PX4, 128, 0, 4).pack(vehicle)]
    for boot_ms in [*range(9000, 9500, 20), *range(100, 400, 20)]:
        target = vehicle.attitude_target_encode(0, 0, [1, 0, 0, 0], *np.radians([3, 2, -1]), 0.4)
        attitude = vehicle.attitude_encode(boot_ms, 0, 0, 0, 0, 0, 0)
        stranger = other.attitude_encode(boot_ms + 1, 0, 0, 0, 1, 1, 1)
        frames += [target.pack(vehicle), attitude.pack(vehicle), stranger.pack(other)]
    stamp = struct.pack(">Q", 1_800_000_000_000_000)
    (tmp_path / "a").write_bytes(b"".join(stamp + frame for frame in frames))
    first, second = read_log(tmp_path / "a")
    assert (len(first.trace.t_s), second.index) == (24, 2)  # the first target is of unknown age
    assert np.allclose(errors(first), ERROR_DPS, atol=1e-5)


def csv_text(style):
    columns = {"time": 1e6 + 2000 * np.arange(500), **spread(sine_flight(1, 0))}
    above, names, comma = [], list(columns), ", "
    if style == "explorer":
        above = [
            '"Product","Blackbox flight data recorder"',
            '"Firmware revision","Betaflight 4.4.2"',
        ]
        above += [f'"{name}","{value}"' for name, value in RATES.items()]
        names, comma = [f'"{name}"' for name in columns], ","
    elif style == "radians":
        units = {"time": ("s", 1e-6), "gyroADC": ("rad/s", np.pi / 180), "vbatLatest": ("V", 0.01)}
        for position, name in enumerate(columns):
            if found := units.get(name.partition("[")[0]):
                names[position], columns[name] = f"{name} ({found[0]})", columns[name] * found[1]
    rows = [
        comma.join([*map(str, row), "ANGLE_MODE|BARO"])
        for row in zip(*columns.values(), strict=True)
    ]
    return "\r\n".join([*above, comma.join([*names, "flightModeFlags (flags)"]), *rows])


@pytest.mark.parametrize("style", ["plain", "radians", "explorer"])
def test_csv_exports(tmp_path, style):
    path = tmp_path / "vol numéro 1.csv"
    path.write_text(csv_text(style), encoding="utf-8-sig")
    (log,) = read_log(path)
    assert is_log(path)
    assert np.allclose(errors(log), ERROR_DPS, atol=0.51)
    assert (log.trace.t_s[-1], log.trace.signals["battery_v"][0]) == pytest.approx((0.998, 16.4))


def test_an_unknown_unit_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text(csv_text("radians").replace("rad/s", "rpm"))
    with pytest.raises(InputError, match=r"gyroADC\[0\] is in 'rpm'"):
        read_log(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("data", "words"), [(b"", "empty"), (b"t_s,roll\n" * 9, "not a flight log")]
)
def test_other_files_are_refused(tmp_path, data, words):
    (tmp_path / "a.csv").write_bytes(data)
    assert not is_log(tmp_path / "a.csv")
    with pytest.raises(InputError, match=words):
        read_log(tmp_path / "a.csv")


def test_sticks_are_those_of_the_airborne_part(tmp_path):
    hop, flight = write_log(sine_flight(6)), write_log(sine_flight())
    (tmp_path / "a.bbl").write_bytes(hop + flight)
    t_s, sticks = flight_sticks(tmp_path / "a.bbl", None, RateCurve())
    assert 7 < t_s[-1] < 8
    assert np.allclose(sticks.max(axis=0), [0.4, 0.4, 0.4, 0.3])
    with pytest.raises(InputError, match="log 1 is not a flight"):
        flight_sticks(tmp_path / "a.bbl", 1, RateCurve())
    (tmp_path / "a.bbl").write_bytes(flight + hop + flight)
    with pytest.raises(InputError, match="logs 1, 3 are all flights"):
        flight_sticks(tmp_path / "a.bbl", None, RateCurve())


def test_in_angle_mode_the_sticks_ask_for_the_logged_setpoint(tmp_path):
    (tmp_path / "a.bbl").write_bytes(write_log(sine_flight(), modes=0b11))
    rates = RateCurve(rc_rate=(20, 20, 20))
    sticks = flight_sticks(tmp_path / "a.bbl", None, rates)[1]
    assert rates.setpoint_dps(sticks[:, :3]).max(axis=0) == pytest.approx([124] * 3, abs=0.6)
