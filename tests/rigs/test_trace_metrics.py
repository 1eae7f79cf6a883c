"""Gates on windows, and the user's own metrics, against NumPy on the kept traces."""

import json
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.core.flights import Trace
from harness.scenario.common import Gate
from harness.tasks.rate.windows import measure_window

CHECKS = """\
def peak_motor(signals):
    return signals["motors"].max()

def broken(signals):
    return 1 / 0

def several(signals):
    return signals["motors"].max(0)

def furthest(signals):
    return signals["position_m"].max()
"""
SCENARIO = """\
airframe: nf1_550g
payload: {mass_g: 200, offset_mm: [25, 0, -40], release_s: {uniform: [1.0, 1.3]}}
maneuver: {kind: moves, duration_s: 2.5, moves: [{at_s: 0}]}
episodes: 40
controllers: {mine: {betaflight: defaults}}
metrics: {peak_motor: checks.py:peak_motor}
gates:
  - {controller: mine, metric: recovery_s, after: payload.release_s, within_dps: 10, max: 1}
  - {controller: mine, metric: mae_dps, after: payload.release_s, for_s: 0.5, max: 50}
  - {controller: mine, metric: peak_motor, max: 0.9}
  - {controller: mine, metric: peak_motor, after: 2, max: 0.9}
"""
RECOVERY = "recovery_s after payload.release_s within 10 deg/s"
AFTER_DROP = "mae_dps after payload.release_s for 0.5 s"


@pytest.fixture(autouse=True)
def files(cli):
    Path("checks.py").write_text(CHECKS)
    Path("drop.yaml").write_text(SCENARIO)


def test_each_episode_has_its_own_window_and_the_users_value():
    record = harness.run("drop.yaml", traces="all", out="out")
    flights = harness.read_record("out").flights["mine"]
    assert record.verdict == "pass"
    assert {gate.method for gate in record.gates} <= {"bootstrap-t", "equal episodes"}
    for trace in flights.traces:
        start = round(1000 * record.parameters["payload.release_s"][trace.episode])
        error = np.abs(trace.signals["setpoint_dps"] - trace.signals["rate_dps"])[start:]
        expected = {
            AFTER_DROP: error[:500].mean(),
            RECOVERY: (np.flatnonzero(error.max(1) > 10)[-1] + 1) / 1000,
            "peak_motor": trace.signals["motors"].max(),
            "peak_motor after 2 s": trace.signals["motors"][2000:].max(),
        }
        found = {name: flights.metrics[name][trace.episode] for name in expected}
        assert found == pytest.approx(expected, abs=6e-4)


def test_sweep_fuzz_compare_and_explain_have_them(cli):
    swept, _ = harness.sweep("drop.yaml", {"payload.mass_g": [20, 200]}, workers=1)
    light, heavy = (each["controllers"]["mine"]["metrics"] for each in swept.details["cells"])
    assert all(light[name]["mean"] < heavy[name]["mean"] for name in ("peak_motor", AFTER_DROP))

    strict = ("--set", "gates.0.max=0.001", "--set", "gates.2.max=0.1")
    done = cli("fuzz", "drop.yaml", *strict, "--budget", 128, "--workers", 1, "--json")
    assert done.returncode == 1, done.stderr
    failures = json.loads(done.stdout)["details"]["failures"]
    assert {each["metric"] for each in failures} >= {RECOVERY, "peak_motor"}
    assert all(np.isfinite(each["value"]) for each in failures)

    harness.run("drop.yaml", out="old")
    Path("checks.py").write_text(CHECKS.replace(".max()\n", ".max() + 0.2\n", 1))
    harness.run("drop.yaml", out="new")
    done = cli("compare", "old", "new")
    assert (done.returncode, "metrics.peak_motor" in done.stdout) == (1, True)
    assert AFTER_DROP in [each["subject"][5:] for each in harness.explain("new").details["gates"]]


def test_a_window_that_is_not_flown_and_an_aircraft_that_stays_out_never_pass():
    changes = {"episodes": 1, "first_episode": 0, "gates.0.within_dps": 1e-9, "gates.1.for_s": 2}
    stays_out, unflown, *_ = harness.run(harness.load("drop.yaml", changes)).gates
    assert (stays_out.verdict, "stay recovered" in stays_out.reason) == ("fail", True)
    assert (unflown.verdict, "ended before the window" in unflown.reason) == ("fail", True)


def test_an_oscillation_that_ends_inside_the_band_has_not_recovered():
    t_s = np.arange(1000) / 1000
    swing = 50 * np.sin(2 * np.pi * 3 * t_s)[:, None] * np.ones(3)
    gate = Gate(controller="a", metric="recovery_s", after=0, within_dps=10, max=5)
    window = Trace(t_s, {"setpoint_dps": 0 * swing, "rate_dps": swing})
    assert np.isnan(measure_window(gate, window))


@pytest.mark.parametrize(("samples", "expected"), [(20, np.nan), (250, np.nan), (300, 0.0)])
def test_a_window_too_short_for_the_error_to_grow_shows_no_recovery(samples, expected):
    calm = np.zeros((samples, 3))
    gate = Gate(controller="a", metric="recovery_s", after=0, within_dps=10, max=5)
    window = Trace(np.arange(samples) / 1000, {"setpoint_dps": calm, "rate_dps": calm})
    np.testing.assert_equal(measure_window(gate, window), expected)


@pytest.mark.parametrize(
    ("function", "words"),
    [("broken", ["in episode 7", 'checks.py", line 5', "ZeroDivision"]), ("several", ["ndarray"])],
)
def test_a_function_that_fails_gives_no_verdict(function, words):
    changes = {"metrics.peak_motor": f"checks.py:{function}", "first_episode": 7}
    record = harness.run(harness.load("drop.yaml", changes))
    assert record.verdict == "error"
    assert all(word in record.error for word in words) and "trace_metrics" not in record.error


def test_check_runs_none_of_the_code(cli):
    Path("checks.py").write_text(f"open('ran', 'w')\n{CHECKS}")
    assert (cli("check", "drop.yaml").returncode, Path("ran").exists()) == (0, False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("metrics.peak_motor=checks.py:peak_moter", "did you mean 'peak_motor'"),
        ("metrics.mae_dps=checks.py:peak_motor", "has a metric of this name"),
        ("gates.1.after=payload.mass_g", "sets no time"),
        ("gates.1.after=faults.wind.start_s", "there is no such fault"),
        ("gates.1.after=-1", "0 s or more"),
        ("gates.1.for_s=2", "episodes end at 2.5 s"),
        ("gates.1.metric=delay_ms", "cannot be taken over a window"),
        ("gates.1.metric=recovery_s", "needs `after` and `within_dps`"),
        ("gates.2.for_s=1", "needs `after`"),
    ],
)
def test_refusals(cli, change, message):
    done = cli("check", "drop.yaml", "--set", change)
    assert done.returncode == 2
    assert message in done.stdout + done.stderr


def test_another_task_has_the_users_metrics_too():
    changes = {"episodes": 1, "gates": [], "metrics": {"furthest": "checks.py:furthest"}}
    scenario = harness.load("delivery", changes | {"controllers": {"a": {"scripted": "delivery"}}})
    record = harness.run(scenario)
    assert record.error is None
    flights = record.flights["a"]
    assert flights.metrics["furthest"][0] == flights.traces[0].signals["position_m"].max()
