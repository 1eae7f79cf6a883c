import os
import subprocess
import sys

import numpy as np
import pytest

from harness.logs.blackbox.binary import decode_frames, read_blackbox, split_logs
from tests.logs import encoder
from tests.logs.encoder import CLOCK, Field, log_pieces, write_log
from tests.logs.flights import ERROR_DPS, RATES, sine_flight

GROUP_SIZES = {0: 1, 1: 1, 3: 1, 4: 2, 5: 2, 6: 9, 7: 3, 8: 4, 10: 3}


def decoded(data, names):
    header, payload, _ = next(split_logs(data))
    found = decode_frames(header, payload, frozenset(names))
    return np.column_stack([found.columns[name] for name in names]), found


def every_encoding(seed, frames=80, start_us=5_000_000):
    """Fields in every encoding, in random order with random predictors, and their rows."""
    rng = np.random.default_rng(seed)
    gyro = [Field(f"gyroADC[{axis}]") for axis in range(3)]
    fields = [*gyro, Field("motor[0]", (11, 1), (3, 0))]
    columns = list(rng.integers(-500, 500, (4, frames)))
    for encoding in rng.permutation(list(GROUP_SIZES)):
        widest = {3: 10, 8: 12}.get(encoding, 31)
        sizes = 2 ** rng.integers(0, widest + 1, frames) - 1
        for _ in range(GROUP_SIZES[encoding]):
            narrow = widest < 31
            intra = rng.choice([0, 4, 5, 8, 9, 11])
            inter = rng.choice([0, 1, 2, 3, 5] if narrow else [0, 0, 1, 2, 3, 5, 10])
            fields.append(Field(f"f{len(fields)}", (intra, encoding), (inter, encoding)))
            columns.append(rng.integers(-sizes, sizes + 1))
    fields += [Field("alone", (0, 0), (0, 0)), Field("lone_sparse", (0, 6), (1, 6))]
    columns += list(rng.integers(-3, 3, (2, frames)))
    fields.insert(-2, Field("null", (8, 9), (1, 9)))
    columns.insert(-2, np.full(frames, 1500))
    time_us = (start_us + 2000 * np.arange(frames) + rng.integers(0, 20, frames)) % 2**32
    return CLOCK + fields, np.column_stack([np.arange(frames), time_us, *columns])


@pytest.mark.parametrize(
    ("encodings", "data", "expected"),
    [
        ([1, 1, 1], b"\x2a\x80\x01\xa0\xb7\x01", [42, 128, 23456]),
        ([0, 0, 0, 0], b"\x9a\x03\x02\x01\x54", [205, 1, -1, 42]),
        ([8, 8, 8, 8], bytes([0b01010010, 0x0D, 0x42]), [13, 0, 4, 2]),
        ([4, 4, 4], encoder.packed("1" + "01101" + "00010001100010"), [0, 4, 225]),
        ([4, 4], encoder.packed("000001" + "00000" + "1" * 32 + "0101"), [-1, 2]),
        ([7, 7, 7], bytes([0b00_01_11_10]), [1, -1, -2]),
    ],
)
def test_examples_from_the_documentation(encodings, data, expected):
    fields = [Field(f"f{i}", (0, encoding)) for i, encoding in enumerate(encodings)]
    log = encoder.header_bytes(CLOCK + fields, {}) + b"I\x00\x05" + data + encoder.END
    assert decoded(log, [field.name for field in fields])[0].tolist() == [expected]


@pytest.mark.parametrize("seed", range(8))
def test_every_encoding_and_predictor_among_all_other_frames(seed):
    fields, rows = every_encoding(seed)
    values, found = decoded(b"".join(log_pieces(fields, rows)), [f.name for f in fields[2:]])
    assert np.array_equal(values, rows[:, 2:])
    assert np.allclose(found.t_s * 1e6, rows[:, 1] - rows[0, 1])
    assert found.damaged == 0


@pytest.mark.parametrize("start_us", [2**31 - 70_000, 2**32 - 70_000])
def test_time_runs_on_when_the_clock_wraps(start_us):
    fields, rows = every_encoding(0, start_us=start_us)
    (log,) = read_blackbox(b"".join(log_pieces(fields, rows)))
    assert np.allclose(log.trace.t_s, np.arange(80) * 0.002, atol=3e-5)


def test_a_pause_in_logging_is_kept_as_a_gap():
    fields, rows = every_encoding(0)
    rows[48:, :2] += [30_000, 60_000_000]
    (log,) = read_blackbox(b"".join(log_pieces(fields, rows)))
    assert (len(log.trace.t_s), round(log.trace.t_s[-1]), log.notes) == (80, 60, {})


def test_a_log_cut_at_any_byte_gives_its_whole_frames_and_says_so():
    pieces = log_pieces(*every_encoding(1, frames=36))
    data = b"".join(pieces)
    whole = read_blackbox(data)[0].trace.signals["rate_dps"]
    ends = np.cumsum([len(piece) for piece in pieces])
    frame_ends = ends[[piece[:1] in b"IP" for piece in pieces]]
    for size in range(len(b"H Product:Blackbox"), len(data) - 1):
        (log,) = read_blackbox(data[:size])
        count = int((frame_ends <= size).sum())
        assert set(log.notes) == ({"cut"} if count else {"cut", "empty"}), size
        assert count == 0 or np.array_equal(log.trace.signals["rate_dps"], whole[:count]), size


def damaged_copies(data, count):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        copy = bytearray(data)
        for _ in range(rng.integers(1, 20)):
            at, size = rng.integers(len(copy)), rng.integers(1, 40)
            copy[at : at + rng.choice([0, size])] = rng.choice(
                np.array([b"", b"\xff" * size, b"\x01" + bytes(size), rng.bytes(size)], object)
            )
        yield bytes(copy[: rng.integers(len(copy) // 2, 2 * len(copy))])


def read_damaged_logs():
    frames = 0
    for seed in range(3):
        data = b"".join(log_pieces(*every_encoding(seed, frames=300)))
        header = data[: data.index(b"\nI") + 1]
        endings = [header + b"I" + bytes([byte]) * size for byte in (0, 255) for size in range(60)]
        for copy in [*damaged_copies(data, 150), *endings]:
            for trace in (log.trace for log in read_blackbox(copy) if log.trace):
                assert (np.diff(trace.t_s) > 0).all()
                frames += len(trace.t_s)
    assert frames > 10_000


def test_damage_never_crashes_or_reads_out_of_bounds(tmp_path):
    checked = {**os.environ, "NUMBA_BOUNDSCHECK": "1", "HARNESS_CACHE": str(tmp_path)}
    code = "from tests.logs.blackbox.test_binary import read_damaged_logs; read_damaged_logs()"
    root = __file__.rpartition("tests")[0]
    subprocess.run([sys.executable, "-W", "error", "-c", code], env=checked, cwd=root, check=True)


def test_lost_bytes_cost_only_the_frames_up_to_the_next_keyframe():
    data = write_log(sine_flight(ground_s=0))
    for at in range(len(data) - 1000, 2000, -5000):
        data = data[:at] + data[at + 37 :]
    (log,) = read_blackbox(data)
    error = log.trace.signals["setpoint_dps"] - log.trace.signals["rate_dps"]
    assert set(log.notes) == {"damaged"}
    assert len(error) > 0.9 * 6000
    assert np.mean((error == ERROR_DPS).all(axis=1)) > 0.98


@pytest.mark.parametrize("keyframe", [0, 32, 64])
def test_a_keyframe_with_a_wrong_time_does_not_lose_the_rest(keyframe):
    fields, rows = every_encoding(0)
    rows[keyframe : keyframe + 16, 1] += 900_000_000
    (log,) = read_blackbox(b"".join(log_pieces(fields, rows)))
    assert (len(log.trace.t_s), set(log.notes)) == (64, {"damaged"})
    assert log.trace.t_s[-1] < 0.2


def test_logs_are_numbered_with_empty_and_unreadable_ones():
    flight = write_log(sine_flight(1))
    empty = encoder.header_bytes(CLOCK, {}) + encoder.END
    newer = write_log(sine_flight(1), {"Data version": 3})
    logs = read_blackbox(b"$M>junk" + flight + empty + newer + flight[:-40] + b"\xff" * 99 + flight)
    assert [(log.index, set(log.notes)) for log in logs] == [
        *((1, set()), (2, {"empty"}), (3, {"unreadable"}), (4, {"cut"}), (5, set()))
    ]
    assert len(logs[3].trace.t_s) > 490


def signals_of(fields, header, **options):
    (log,) = read_blackbox(write_log(fields, header, **options))
    return log.trace.signals


def test_units():
    fields = {**sine_flight(1, 0), "eRPM": np.full((500, 4), 700)}
    signals = signals_of(fields, {"motor_poles": 14})
    assert signals["rpm"][0].tolist() == pytest.approx([10_000] * 4)
    assert signals["motors"][0, 0] == pytest.approx((458 - 48) / 1999)
    assert (signals["throttle"][0], signals["battery_v"][0]) == pytest.approx((0.3, 16.4))
    assert signals["accel_g"][0].tolist() == [0, 0, 1]


def test_high_resolution_gives_the_same_signals():
    fields = sine_flight(1, 0)
    fine = {**fields, **{name: 10 * fields[name] for name in ("rcCommand", "gyroADC")}}
    fine["setpoint"] = fields["setpoint"] * [10, 10, 10, 1]
    expected = signals_of(fields, {})
    for name, values in signals_of(fine, {"blackbox_high_resolution": 1}).items():
        assert np.allclose(values, expected[name]), name


def test_a_damaged_header_line_does_not_hide_the_resolution():
    data = write_log(sine_flight(1, 0), {"x": 1, "blackbox_high_resolution": 1})
    (log,) = read_blackbox(data.replace(b"H x:1", b"\x93\x01"))
    assert log.header["blackbox_high_resolution"] == "1"


def without_setpoint():
    return {name: values for name, values in sine_flight(2, 0).items() if name != "setpoint"}


def test_a_missing_setpoint_comes_from_the_sticks():
    signals = signals_of(without_setpoint(), {**RATES, "Firmware revision": "Betaflight 2026.6.0"})
    assert np.allclose(signals["setpoint_dps"] - signals["rate_dps"], ERROR_DPS, atol=0.51)


def test_version_3_1_has_its_own_rate_headers():
    old = {"rcRate": 100, "rcYawRate": 50, "rcExpo": 0, "rcYawExpo": 0, "rates": "0,0,0"}
    signals = signals_of(without_setpoint(), {**old, "Firmware revision": "Betaflight 3.1.3 (a)"})
    assert np.allclose(signals["setpoint_dps"], signals["sticks"] * [200, 200, 100])


def test_sticks_do_not_give_the_setpoint_in_angle_mode():
    assert "setpoint_dps" not in signals_of(without_setpoint(), RATES, modes=0b11)


@pytest.mark.parametrize(("version", "is_gyro"), [("4.3.1", True), ("2025.12.1", False)])
def test_debug_mode_6_is_the_raw_gyro_only_in_older_versions(version, is_gyro):
    fields = {**sine_flight(1), "debug": np.ones((500, 4))}
    header = {"debug_mode": 6, "Firmware revision": f"Betaflight {version}"}
    assert ("gyro_dps" in signals_of(fields, header)) == is_gyro


@pytest.mark.parametrize("name", ["bf4.2.8_single.bbl", "bf4.5.1_erpm.bfl"])
def test_real_sticks_and_rates_give_the_logged_setpoint(shared, name):
    data = (shared / "data/logs" / name).read_bytes()
    logged, computed = (
        read_blackbox(each)[0].trace.signals["setpoint_dps"]
        for each in (data, data.replace(b"setpoint[", b"unwanted["))
    )
    assert np.abs(logged - computed).mean() < 0.5  # the log holds whole deg/s
