"""Logs whose sticks, header or first bytes do not tell the whole story."""

import struct
from pathlib import Path

import numpy as np
import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from harness.core.errors import InputError
from harness.core.rates import RateCurve
from harness.logs.blackbox.binary import read_blackbox
from harness.logs.blackbox.tune import header_tune
from harness.logs.read import flight_sticks, read_log
from harness.logs.score import lost_pct
from tests.logs.encoder import adjustment, slow_frame, spread, write_log
from tests.logs.flights import DEFAULT_TUNE, ERROR_DPS, RATES, sine_flight

RATE_PROFILE, ROLL_P = adjustment(12, 1), adjustment(18, 60)


def without(*names, seconds=1):
    return {name: each for name, each in sine_flight(seconds, 0).items() if name not in names}


def read(fields, header, **options):
    return read_blackbox(write_log(fields, header, **options))[0]


def errors(log):
    return log.trace.signals["setpoint_dps"] - log.trace.signals["rate_dps"]


@pytest.mark.parametrize(
    ("version", "bit", "mode"),
    [
        ("3.2.5", 27, "failsafe"),
        ("3.4.1", 31, "FPV angle mix"),
        ("3.5.7", 10, "GPS rescue"),
        ("4.5.1", 4, "headfree"),
        ("4.5.1", 7, "GPS rescue"),
        ("4.5.1", 8, None),  # anti-gravity
        ("4.5.1", 20, None),  # air mode
        ("2025.12.1", 9, "position hold"),
        ("2025.12.1", 11, None),  # anti-gravity
        ("2026.6.0", 11, "autopilot"),
    ],
)
def test_sticks_give_no_setpoint_in_the_assisting_modes_of_each_version(version, bit, mode):
    header = {**RATES, "Firmware revision": f"Betaflight {version}"}
    log = read(without("setpoint"), header, after={200: slow_frame(1 | 1 << bit)})
    assert log.notes.get("assisted") == (mode and f"it was flown with {mode}")
    assert ("setpoint_dps" in log.trace.signals) == (mode is None)


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (slow_frame(0b1000_0001), "GPS rescue"),
        (slow_frame(1, failsafe_phase=6), "failsafe"),
        (RATE_PROFILE, "rates were changed in flight, at 3.0 s"),
        (adjustment(14, 80), "rates were changed"),
    ],
)
def test_every_reader_refuses_with_the_cause_when_no_setpoint_is_logged(cli, event, cause):
    log = write_log(without("setpoint", seconds=7), DEFAULT_TUNE, after={1500: event})
    Path("a.bbl").write_bytes(log)
    replay = "replay", "a.bbl", "--csv", "out.csv", "--betaflight"
    for command in (("log", "score", "a.bbl"), ("log", "fit", "a.bbl"), (*replay, "defaults")):
        result = cli(*command)
        assert (result.returncode, cause in result.stderr) == (2, True), command
    with pytest.raises(InputError, match=cause):
        flight_sticks(Path("a.bbl"), None, RateCurve())


@pytest.mark.parametrize("event", [slow_frame(0b1000_0001), RATE_PROFILE])
def test_a_logged_setpoint_is_flown_and_replayed_where_the_sticks_do_not_give_it(cli, event):
    flight = sine_flight(7, 0)
    flight["setpoint"][3100:, 0] = flight["gyroADC"][3100:, 0] = 300
    Path("a.bbl").write_bytes(write_log(flight, RATES, after={3050: event}))
    sticks = flight_sticks(Path("a.bbl"), None, RateCurve())[1]
    assert RateCurve().setpoint_dps(sticks[-1:, :3])[0, 0] == pytest.approx(300, abs=2)
    assert cli("replay", "a.bbl", "--betaflight", "defaults", "--csv", "o.csv").returncode == 0
    last = np.genfromtxt("o.csv", delimiter=",", names=True)[-1]
    assert last["setpoint_roll"] == pytest.approx(300, abs=2)


def test_a_rescue_with_the_throttle_stick_down_is_still_in_the_air():
    flight = sine_flight(1, 0)
    flight["rcCommand"][:, 3] = 1000
    throttle = read(flight, RATES, modes=0b1000_0001).trace.signals["throttle"]
    assert throttle[-1] == pytest.approx(315 / 1889, abs=0.01)


def test_a_tune_that_changed_in_flight_is_scored_but_not_taken_as_the_one_that_flew():
    log = read(without("setpoint"), DEFAULT_TUNE, after={200: ROLL_P})
    assert np.allclose(errors(log), ERROR_DPS, atol=0.51)
    with pytest.raises(InputError, match=r"changed in flight, at 0\.4 s"):
        header_tune(log)


@pytest.mark.parametrize(("flags", "assisted"), [("1", False), ("129", True)])
def test_explorers_csv_gives_modes_but_no_setpoint_from_sticks(tmp_path, flags, assisted):
    columns = {"time": 2000 * np.arange(500), **spread(without("setpoint"))}
    lines = [f'"{k}","{v}"' for k, v in {"Firmware revision": "Betaflight 4.5.1", **RATES}.items()]
    lines.append(",".join([*columns, "flightModeFlags"]))
    for number, row in enumerate(zip(*columns.values(), strict=True)):
        lines.append(",".join([*map(str, row), flags if number else "NaN"]))
    (tmp_path / "a.csv").write_text("\n".join(lines))
    (log,) = read_log(tmp_path / "a.csv")
    assert ("assisted" in log.notes, "setpoint_dps" in log.trace.signals) == (assisted, False)
    assert "give the original log" in log.notes["rates_unknown"]


UNTYPED = {name: value for name, value in DEFAULT_TUNE.items() if name != "rates_type"}
QUICK = {**DEFAULT_TUNE, "rates_type": 4, "rc_rates": "100,100,100", "rc_expo": "50,50,50"}


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({**UNTYPED, "Firmware revision": "Betaflight 4.1.1"}, "`rates_type`"),
        (QUICK, "`quickrates_rc_expo`"),
    ],
)
def test_a_rate_curve_in_doubt_gives_no_setpoint(cli, header, cause):
    Path("a.bbl").write_bytes(write_log(without("setpoint", seconds=7), header))
    replay = "replay", "a.bbl", "--csv", "out.csv", "--policy", "raearl_nf1"
    for command in (("log", "score", "a.bbl"), replay):
        result = cli(*command)
        assert (result.returncode, cause in result.stderr) == (2, True), command


@pytest.mark.parametrize("header", [QUICK, DEFAULT_TUNE, {}], ids=["quick", "actual", "none"])
def test_a_setpoint_that_the_headers_rates_do_not_give_is_replayed_as_logged(cli, header):
    flight = sine_flight(2, 0)
    flight["setpoint"] = flight["setpoint"] * [8, 8, 8, 1]  # beyond the default rates' reach
    Path("a.bbl").write_bytes(write_log(flight, {**header, "yaw_motors_reversed": 0}))
    assert cli("replay", "a.bbl", "--policy", "raearl_nf1", "--csv", "o.csv").returncode == 0
    replayed = np.genfromtxt("o.csv", delimiter=",", names=True)["setpoint_roll"]
    assert replayed[::2] == pytest.approx(flight["setpoint"][:, 0], abs=25)
    own = cli("replay", "a.bbl", "--betaflight", "a.bbl", "--csv", "own.csv")
    assert (own.returncode, "header" in own.stderr) == (2, True)


def test_from_2025_the_setpoints_cutoff_is_the_first_of_two():
    name, fields = "rc_smoothing_active_cutoffs_ff_sp_thr", without("setpoint")
    two, three = (read(fields, {**RATES, name: each}) for each in ("20,90", "50,20,90"))
    assert np.array_equal(errors(two), errors(three))


def high_resolution(fields):
    fine = {name: 10 * fields[name] for name in fields.keys() & {"rcCommand", "gyroADC"}}
    return {**fields, **fine, "setpoint": fields["setpoint"] * [10, 10, 10, 1]}


def test_a_header_cut_at_any_byte_gives_the_right_rates_or_none():
    fields = high_resolution({name: each[:80] for name, each in sine_flight(1, 0).items()})
    data = write_log(fields, {**RATES, "blackbox_high_resolution": 1})
    frames = data.index(b"resolution:1\n") + 13
    logs = [read_blackbox(data[:size] + data[frames:])[0] for size in range(100, frames)]
    readable = [log for log in logs if log.trace and "setpoint_dps" in log.trace.signals]
    assert len(readable) > 80
    assert all(np.allclose(errors(log), ERROR_DPS, atol=1e-3) for log in readable)


def test_without_the_throttle_a_lost_resolution_is_refused():
    log = read(high_resolution(without("rcCommand")), RATES)
    assert log.trace is None and "blackbox_high_resolution" in log.notes["unreadable"]


@pytest.mark.parametrize("line", [b"H rates_type:3\n", b"H deadband:20\n", b"H motor_poles:12\n"])
@pytest.mark.parametrize("left", [b"", b"H \x93\x01\n"])
def test_no_default_stands_in_for_a_lost_header_line(line, left):
    header = {"Firmware date": "Dec 20 2024", **DEFAULT_TUNE, "deadband": 20, "yaw_deadband": 0}
    header |= {"rate_limits": "1998,1998,1998", "dshot_bidir": 1, "motor_poles": 12}
    header |= {"motor_output_limit": 100, "blackbox_high_resolution": 0, "Craft name": "\x01é"}
    data = write_log({**without("setpoint"), "eRPM": np.full((500, 4), 700)}, header)
    assert set(read_blackbox(data)[0].notes) == {"setpoint_from_sticks"}
    (log,) = read_blackbox(data.replace(line, left))
    assert "setpoint_dps" not in log.trace.signals
    assert ("rpm" in log.trace.signals) == (b"poles" not in line)
    with pytest.raises(InputError, match="header is cut or damaged"):
        header_tune(log)


def dataflash():
    def form(kind, length, name, types, columns):
        return b"\xa3\x95\x80" + struct.pack("BB4s16s64s", kind, length, name, types, columns)

    data = form(128, 89, b"FMT", b"BBnNZ", b"Type,Length,Name,Format,Columns")
    data += form(1, 35, b"RATE", b"Qffffff", b"TimeUS,RDes,R,PDes,P,YDes,Y")
    rows = (struct.pack("<Q6f", 20_000 * k, 13, 10, 12, 10, 9, 10) for k in range(1, 50))
    return data + b"".join(b"\xa3\x95\x01" + row for row in rows)


@pytest.mark.parametrize(("at", "notes"), [(0, set()), (2 * 89 + 35, {"damaged"})])
def test_text_before_or_in_a_dataflash_log_prints_nothing(tmp_path, capfd, at, notes):
    data = dataflash()
    (tmp_path / "1.bin").write_bytes(data[:at] + b"INFO  [logger] start\n" + data[at:])
    (log,) = read_log(tmp_path / "1.bin")
    assert np.allclose(errors(log), ERROR_DPS)
    assert (set(log.notes), *capfd.readouterr()) == (notes, "", "")


def test_telemetry_whose_target_stops_in_flight_is_missing_the_rest(tmp_path):
    vehicle = mavlink.MAVLink(None, 1, 1)
    messages = [vehicle.heartbeat_encode(2, mavlink.MAV_AUTOPILOT_PX4, 128, 0, 4)]
    for boot_ms in range(0, 20_000, 100):
        target = vehicle.attitude_target_encode(0, 0, [1, 0, 0, 0], 0, 0, 0, 0.4)
        messages.append(vehicle.attitude_encode(boot_ms, 0, 0, 0, 0, 0, 0))
        messages += [target] if boot_ms < 10_000 else []
    stamp = struct.pack(">Q", 1_800_000_000_000_000)
    (tmp_path / "a").write_bytes(b"".join(stamp + each.pack(vehicle) for each in messages))
    assert lost_pct(read_log(tmp_path / "a")[0]) == pytest.approx(48, abs=2)
