import json
from pathlib import Path

import numpy as np
import pytest

from harness.core.flights import Trace
from harness.logs.log import Log
from harness.logs.score import lost_pct
from tests.logs.encoder import HOME_POSITION, write_log
from tests.logs.flights import sine_flight


def saved(*flights, name="a.bbl", header=None):
    Path(name).write_bytes(b"".join(write_log(fields, header) for fields in flights))
    return name


def scored(cli, *arguments, status=0):
    result = cli("log", "score", *arguments, "--json")
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def worse(by_dps):
    flight = sine_flight()
    return {**flight, "gyroADC": flight["gyroADC"] - [by_dps, 0, 0]}


def test_only_the_airborne_part_is_scored(cli):
    record = scored(cli, saved(sine_flight(1), sine_flight()))
    hop, flight = record["flights"]
    assert (record["verdict"], hop["index"], hop["mae_dps"], flight["index"]) == (
        "ungated",
        1,
        None,
        2,
    )
    assert flight["mae_dps"] == [3, 2, 1]
    assert flight["mae_whole_dps"] == pytest.approx([2, 4 / 3, 2 / 3])
    metrics = record["controllers"]["log"]["metrics"]
    assert (metrics["mae_dps"]["mean"], metrics["motor_activity"]["mean"]) == (2, 0)


def test_a_landing_between_two_flights_is_not_scored(cli):
    twice = {name: np.concatenate([values] * 2) for name, values in sine_flight().items()}
    assert scored(cli, saved(twice))["flights"][0]["mae_dps"] == [3, 2, 1]


@pytest.mark.parametrize("accelerometer", [True, False])
def test_an_impact_is_left_out_and_reported(cli, accelerometer):
    flight = sine_flight()
    flight["gyroADC"][3000:3100, 1] += np.linspace(300, 0, 100)
    flight["accSmooth"][3000:3010, 0] += 3 * 2048
    if not accelerometer:
        del flight["accSmooth"]
    record = scored(cli, saved(flight))
    assert record["flights"][0]["mae_dps"] == [3, 2, 1]
    assert record["flights"][0]["impacts_s"] == pytest.approx([6.0], abs=0.02)
    assert "impacts at 6.0 s" in record["controllers"]["log"]["facts"]["warnings"][0]


def test_violent_oscillation_is_not_excused_as_impacts(cli):
    flight = sine_flight()
    shake = np.sin(np.arange(6000) * 2 * np.pi * 30 / 500)
    flight["gyroADC"][2000:4000, 0] += 250 * shake[2000:4000]
    flight["accSmooth"][2000:4000, 1] += 3000 * shake[2000:4000]
    record = scored(cli, saved(flight), "--max", "mae_dps=10", status=1)
    assert record["flights"][0]["impacts_s"] == []


def test_losing_control_fails_every_gate(cli):
    flight = sine_flight()
    flight["gyroADC"][2000:3500, 2] += 500 * np.hanning(1500)
    record = scored(cli, saved(flight), "--max", "mae_roll_dps=10", status=1)
    assert "lost the" in record["gates"][0]["reason"]


def test_a_sudden_long_spin_is_not_excused_as_an_impact(cli):
    flight = sine_flight(30)
    flight["gyroADC"][5000:5900, 0] += np.minimum(25 * np.arange(900), 1200)
    del flight["accSmooth"]
    record = scored(cli, saved(flight), "--max", "mae_dps=10", status=1)
    assert record["flights"][0]["impacts_s"] and "lost the" in record["gates"][0]["reason"]


def spinning(flight, first, rows, dps):
    """The pilot disarms after `rows` of a spin that gathers speed over 40 ms."""
    flight["gyroADC"][first : first + rows, 0] += dps * np.minimum(np.arange(rows) / 20, 1)
    return {name: values[: first + rows] for name, values in flight.items()}


@pytest.mark.parametrize("accelerometer", [True, False])
@pytest.mark.parametrize(
    ("first", "rows"),
    [(13_000, 150), (13_000, 25), (14_200, 150)],
    ids=["at full throttle", "and the log stops at once", "after the throttle is cut"],
)
def test_a_crash_that_ends_the_log_fails_every_gate(cli, first, rows, accelerometer):
    flight = spinning(sine_flight(30), first, rows, 900)
    if not accelerometer:
        del flight["accSmooth"]
    record = scored(cli, saved(flight), "--max", "mae_dps=10", status=1)
    assert record["flights"][0]["crash_s"] == pytest.approx(first / 500, abs=0.03)
    assert record["gates"][0]["value"] < 10 and "lost the" in record["gates"][0]["reason"]


def test_a_tumble_is_not_excused_by_throttle_after_it(cli):
    flight = sine_flight(30)
    flight["gyroADC"][12_000:12_150, 1] += 1500
    assert (
        scored(cli, saved(flight), "--max", "mae_dps=10", status=1)["flights"][0]["crash_s"] == 24
    )


def test_a_crash_on_take_off_fails_beside_a_good_flight(cli):
    name = saved(spinning(sine_flight(), 1300, 150, 900), sine_flight())
    record = scored(cli, name, "--max", "mae_dps=10", status=1)
    assert [gate["verdict"] for gate in record["gates"]] == ["fail", "pass"]


def test_an_impact_that_cuts_the_power_is_a_crash(cli):
    flight = {name: values[:4540] for name, values in sine_flight().items()}
    flight["gyroADC"][4500:, 1] += 200
    flight["accSmooth"][4500:4510, 0] += 3 * 2048
    assert scored(cli, saved(flight), "--max", "mae_dps=10")["flights"][0]["impacts_s"]
    Path("a.bbl").write_bytes(write_log(flight)[:-30])
    scored(cli, "a.bbl", "--max", "mae_dps=10", status=1)


def test_a_hard_landing_turtle_mode_and_sticks_on_the_ground_are_no_crash(cli):
    flight = sine_flight()
    flight["gyroADC"][200:400, 0] = 500
    flight["gyroADC"][5050:5065, 1] = 600
    flight["setpoint"][5500:, 2] = 670
    assert scored(cli, saved(flight), "--max", "mae_dps=3")["flights"][0]["crash_s"] is None


@pytest.mark.parametrize(
    ("ends", "over_idle", "pct"), [("258,2047", 10, 0), ("258,2047", 0, 100), ("158,488", 300, 100)]
)
def test_saturation_is_at_the_ends_of_the_logs_own_motor_range(cli, ends, over_idle, pct):
    flight = sine_flight()
    # Motors are stored as steps above the header's idle, which the encoder takes to be 158.
    flight["motor"][:] = 158 + over_idle + np.array([0, 10, 20, 30])
    record = scored(cli, saved(flight, header={"motorOutput": ends}))
    assert record["controllers"]["log"]["metrics"]["saturation_pct"]["mean"] == pct


def test_a_run_up_on_the_bench_cannot_pass(cli):
    still = {**sine_flight(), "setpoint": np.zeros((6000, 4)), "gyroADC": np.zeros((6000, 3))}
    record = scored(cli, saved(still), "--max", "mae_dps=100", status=1)
    assert record["flights"][0]["mae_dps"] is None


def test_a_gate_applies_to_every_flight(cli):
    name = saved(sine_flight(), worse(6))
    record = scored(cli, name, "--max", "mae_dps=3", status=1)
    assert [(g["controller"], g["verdict"]) for g in record["gates"]] == [
        *(("log 1", "pass"), ("log 2", "fail"))
    ]
    assert scored(cli, name, "--flight", 1, "--max", "MAE_dps = 3")["verdict"] == "pass"


@pytest.mark.parametrize("missing", [("setpoint", "rcCommand"), ("gyroADC",)])
def test_gates_do_not_pass_over_a_flight_that_cannot_be_scored(cli, missing):
    name = saved(sine_flight(), {k: v for k, v in worse(60).items() if k not in missing})
    result = cli("log", "score", name, "--max", "mae_dps=3")
    assert result.returncode == 2 and "log 2" in result.stderr and "--flight" in result.stderr
    assert scored(cli, name, "--flight", 1, "--max", "mae_dps=3")["verdict"] == "pass"
    assert scored(cli, name)["skipped"][0]["index"] == 2


def test_two_logs_are_compared_with_gates_from_a_file(cli):
    new, old = saved(sine_flight()), saved(worse(6), name="old.bbl")
    Path("gates.yaml").write_text("gates:\n- {metric: mae_dps, relative_to: baseline, max: 0.63}\n")
    record = scored(cli, new, old, "--gates", "gates.yaml")
    assert (record["verdict"], record["gates"][0]["value"]) == ("pass", 0.5)
    assert record["details"]["ratios"]["log"]["mae_roll_dps"] == pytest.approx(1 / 3)
    assert scored(cli, old, new, "--max-ratio", "mae_dps=0.63", status=1)["gates"][0]["value"] == 2


def test_a_file_that_no_gate_uses_is_refused(cli):
    good, bad = saved(sine_flight()), saved(worse(6), name="bad.bbl")
    Path("gates.yaml").write_text("gates: [{controller: baseline, metric: mae_dps, max: 3}]")
    for words in ((good, bad, "--max", "mae_dps=3"), (bad, good, "--gates", "gates.yaml")):
        result = cli("log", "score", *words)
        assert (result.returncode, "bad.bbl: " in result.stderr) == (2, True)
    assert scored(cli, good, bad)["verdict"] == "ungated"


@pytest.mark.parametrize(("start", "stop"), [(0.3, 0.6), (0.7, 0.999), (0.1, 0.999)])
def test_gates_are_refused_on_a_log_of_which_much_is_lost(cli, start, stop):
    whole = write_log(sine_flight(30))
    first, last = int(start * len(whole)), int(stop * len(whole))
    Path("lost.bbl").write_bytes(whole + whole[:first] + bytes(last - first) + whole[last:])
    result = cli("log", "score", "lost.bbl", "--max", "mae_dps=3")
    assert (result.returncode, "of log 2 is missing" in result.stderr) == (2, True)
    lost = scored(cli, "lost.bbl")["flights"][1]["lost_pct"]
    assert lost == pytest.approx(100 * (stop - start), abs=6)
    assert scored(cli, "lost.bbl", "--flight", 1, "--max", "mae_dps=3")["verdict"] == "pass"


def test_a_little_damage_is_judged_and_a_baseline_with_much_is_refused(cli):
    whole = write_log(sine_flight(30))
    half = len(whole) // 2
    Path("a.bbl").write_bytes(whole[:half] + bytes(100) + whole[half + 100 :])
    assert scored(cli, "a.bbl", "--max", "mae_dps=3")["flights"][0]["damaged"]
    Path("b.bbl").write_bytes(whole[:half] + whole[half + half // 2 :])
    result = cli("log", "score", "a.bbl", "b.bbl", "--max-ratio", "mae_dps=2")
    assert (result.returncode, "b.bbl: " in result.stderr) == (2, True)


@pytest.mark.parametrize(("throttle", "pct"), [(0.5, 50), (0, 0)])
def test_a_pause_is_missing_flight_only_in_the_air(throttle, pct):
    t_s = np.r_[0:10:0.01, 30:40:0.01]
    signals = {"rate_dps": np.zeros((2000, 3)), "throttle": np.full(2000, throttle)}
    assert lost_pct(Log(1, "ulog", "", Trace(t_s, signals))) == pytest.approx(pct, abs=1)


def test_step_response_and_noise_of_a_known_system(cli):
    rng, flight = np.random.default_rng(0), sine_flight(20, 0)
    setpoint = np.repeat(rng.integers(-100, 100, (100, 3)), 100, axis=0)
    flight["setpoint"][:, :3], flight["gyroADC"] = setpoint, np.roll(setpoint, 6, axis=0)
    flight["gyroUnfilt"] = 5 * np.sqrt(2) * np.sin(np.arange(10_000) * 2)[:, None] * [1, 2, 3]
    summary = scored(cli, saved(flight))["flights"][0]
    assert summary["response_ms"] == pytest.approx([12] * 3, abs=1.5)
    assert summary["unfiltered_noise_dps"] == pytest.approx([5, 10, 15], rel=0.03)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--max", "mae=3"], "did you mean 'mae_dps'"),
        (["--max", "3"], "expected METRIC=LIMIT"),
        (["--max", "mae_dps=2,5"], "decimals with a point"),
        (["--max", "mae_dps=nan"], "finite"),
        (["--max-ratio", "mae_dps=1"], "give its log"),
        (["--flight", "2"], "there is no log 2"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(cli, options, words):
    result = cli("log", "score", saved(sine_flight(1)), *options)
    assert result.returncode == 2
    assert words in result.stderr
    assert not Path("results").exists()


def test_a_cut_log_says_so(cli):
    Path("a.bbl").write_bytes(write_log(sine_flight())[:-5000])
    result = cli("log", "score", "a.bbl")
    assert (result.returncode, "cut off" in result.stdout) == (0, True)


def test_reports_hold_no_position_and_no_markup_from_the_log(cli, browser):
    header = {"Craft name": "Secret", "Firmware revision": "<b>x</b>", "gps_home": HOME_POSITION[0]}
    scored(cli, saved(sine_flight(), header=header), "--out", "out")
    for file in Path("out").glob("[a-z]*"):
        for text in (b"4739774", b"47.3977", b"8545593", b"8.54559", b"Secret"):
            assert text not in file.read_bytes(), file
    assert not [name for name in np.load("out/traces.npz") if "gps" in name.lower()]
    assert "<b>x</b>" not in Path("out/report.html").read_text()
    browser.check("out")


@pytest.mark.parametrize(
    ("name", "index", "expected"),
    [
        ("bf4.2.8_many_logs.bbl", 4, [2.405, 2.0165, 1.5819]),  # without the first and last 2 s
        ("px4_1.15.1_low_battery.ulg", 1, [5.522, 4.6236, 5.3317]),
    ],
)
def test_real_flights(cli, shared, name, index, expected):
    flights = scored(cli, shared / "data/logs" / name)["flights"]
    assert {each["index"]: each["mae_dps"] for each in flights if each["mae_dps"]} == {
        index: pytest.approx(expected, abs=0.02)
    }
    assert {each["crash_s"] for each in flights} == {None}


def dive(seconds, *, stick_down=True):
    """From 10 s on, nothing carries the aircraft for `seconds`. Also gives the row after that."""
    flight, rows = sine_flight(20), slice(5000, 5000 + round(500 * seconds))
    flight["accSmooth"][rows] *= 0.1
    if stick_down:
        flight["motor"][rows], flight["rcCommand"][rows, 3] = 158, 1000
    return flight, rows.stop


def until(flight, row):
    return {name: values[:row] for name, values in flight.items()}


@pytest.mark.parametrize("stick_down", [True, False], ids=["motors at idle", "motors dead"])
@pytest.mark.parametrize("ending", ["in mid-air", "in an impact", "on the ground"])
def test_a_flat_fall_is_a_crash_with_no_gate(cli, stick_down, ending):
    flight, end = dive(1.2, stick_down=stick_down)
    flight["accSmooth"][end : end + 10, 2] = 8 * 2048
    flight["gyroADC"][end:] = flight["setpoint"][end:, :3] = 0
    flight["motor"][end:] = flight["motor"][end - 1]
    rows = {"in mid-air": 0, "in an impact": 10, "on the ground": 1000}[ending]
    record = scored(cli, saved(until(flight, end + rows)), status=1)
    assert record["flights"][0]["crash_s"] == pytest.approx(10, abs=0.1)


def test_a_flat_fall_is_a_crash_without_an_accelerometer(cli):
    flight, end = dive(2)
    del flight["accSmooth"]
    assert scored(cli, saved(flight))["flights"][0]["crash_s"] is None
    assert scored(cli, saved(until(flight, end)), status=1)["flights"][0]["crash_s"]


def test_a_dive_that_is_caught_and_a_low_drop_to_land_are_no_crash(cli):
    caught, end = dive(3)
    caught["accSmooth"][end : end + 300] *= 4
    dropped, end = dive(0.4)
    dropped["accSmooth"][end : end + 10, 2] = 8 * 2048
    record = scored(cli, saved(caught, until(dropped, end + 10)))
    assert [flight["crash_s"] for flight in record["flights"]] == [None, None]


def test_ardupilot_disarmed_in_the_air_is_a_crash(cli, shared):
    record = scored(cli, shared / "data/logs/arducopter4.6.2_simulated.bin", status=1)
    assert record["flights"][0]["crash_s"] == pytest.approx(56.1, abs=0.1)


@pytest.mark.parametrize(
    ("unasked_dps", "cause"),
    [(200 * np.hanning(1000), "did not turn"), (150 * np.sin(np.arange(3000) / 8), "oscillated")],
)
def test_a_slow_tumble_or_a_lasting_oscillation_fails_with_no_gate(cli, unasked_dps, cause):
    flight = sine_flight(20)
    flight["gyroADC"][3000 : 3000 + len(unasked_dps), 0] += unasked_dps
    assert cause in scored(cli, saved(flight), status=1)["headline"]


def test_sticks_moved_on_the_ground_between_two_flights_are_no_loss(cli):
    twice = {name: np.concatenate([values] * 2) for name, values in sine_flight().items()}
    twice["setpoint"][5500:6500, 0] = 250
    assert scored(cli, saved(twice))["verdict"] == "ungated"
