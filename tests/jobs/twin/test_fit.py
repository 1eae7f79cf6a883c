import json
from pathlib import Path

import numpy as np
import pytest
import yaml

from harness.jobs.replay.job import replay_betaflight
from harness.jobs.twin.airframe import Scale
from harness.jobs.twin.job import _problem, fit_twin
from harness.scenario.fields import bounds
from harness.scenario.load import load_scenario
from tests.logs import flights
from tests.logs.encoder import write_log

TRUTH = {
    "rotor": {"lag_ms": 35, "delay_ms": 2},
    "imbalance_pct": [8, -5, 0, -3],
    "yaw_reversed": True,
}
SCALE = Scale(550, 75 * 8**0.5)


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    wobble = flights.wobble(tmp_path_factory.mktemp("sticks") / "wobble.csv", 24)
    scenario = flights.simulated_scenario(wobble, **TRUTH)
    return scenario, flights.simulated_flight(scenario)


def saved(folder, fields, header=flights.DEFAULT_TUNE, **options):
    (folder / "my quad.bbl").write_bytes(write_log(fields, header, **options))
    return folder / "my quad.bbl"


@pytest.fixture(scope="module")
def twin(truth, tmp_path_factory):
    folder = tmp_path_factory.mktemp("twin")
    return fit_twin(saved(folder, truth[1]), scale=SCALE, out=folder / "out")


def assert_recovered(record, scenario):
    fitted = {name: each["value"] for name, each in record.details["parameters"].items()}
    authority = [fitted[f"{axis}_authority_dps2"] for axis in ("roll", "pitch", "yaw")]
    expected = flights.true_authority_dps2(scenario, record.details["hover_command"])
    assert authority == pytest.approx(expected, rel=0.1)
    assert fitted["motor_lag_ms"] == pytest.approx(35, rel=0.1)
    assert record.verdict == "pass"


def test_a_known_aircraft_is_recovered(truth, twin):
    record, folder = twin
    assert_recovered(record, truth[0])
    scenario = load_scenario(folder / "scenario.yaml")
    airframe = scenario.airframe
    assert (airframe.yaw_reversed, airframe.validated, airframe.scale_known) == (True, True, True)
    assert airframe.inertia_kg_m2[:2] == pytest.approx([1.08e-3, 1.47e-3], rel=0.1)
    assert airframe.imbalance_pct == pytest.approx(TRUTH["imbalance_pct"], abs=1.5)
    assert np.mean(bounds(airframe.rotor.delay_ms)) == pytest.approx(3, abs=1)  # with the latency
    assert scenario.noise.gyro_dps == pytest.approx([1.5] * 3, rel=0.25)
    assert airframe.turbulence.accel_dps2 == pytest.approx([300, 300, 100], rel=0.3)


def test_it_is_recovered_without_erpm_and_with_other_rates_in_the_header(truth, tmp_path):
    fields = {name: values for name, values in truth[1].items() if name != "eRPM"}
    kiss = {**flights.DEFAULT_TUNE, "rates_type": 2, "rc_rates": "100,100,100"}
    record, _ = fit_twin(saved(tmp_path, fields, kiss), out=tmp_path / "out")
    assert (record.details["lag_from"], record.scenario["rates"]["type"]) == ("gyro", "KISS")
    assert_recovered(record, truth[0])


def test_held_out_time_changes_only_the_verdict(truth, twin, cli, tmp_path):
    fields = {name: values.copy() for name, values in truth[1].items()}
    late = slice(round(twin[0].details["validation"]["held_out_s"][0] * 500) + 2, None)
    fields["gyroADC"][late] += 15 * np.sin(np.arange(len(fields["motor"]))[late, None] / 20)
    fields["gyroUnfilt"][late] *= 2
    fields["eRPM"][late] *= 1.2
    size = ("--mass-g", SCALE.mass_g, "--size-mm", SCALE.size_mm)
    result = cli("log", "fit", saved(tmp_path, fields), *size, "--out", "out")
    assert (result.returncode, "not valid" in result.stdout) == (1, True)

    def read(folder, name):
        return yaml.safe_load(Path(folder, name).read_text())

    assert read("out", "airframe.yaml") == {**read(twin[1], "airframe.yaml"), "validated": False}
    assert read("out", "scenario.yaml") == read(twin[1], "scenario.yaml")
    refusal = cli("tune", "out/scenario.yaml")
    assert (refusal.returncode, "twin" in refusal.stderr) == (2, True)


@pytest.mark.parametrize(
    ("twin_dps", "ahead_dps", "words"),
    [([2, 1.3, 2], [1, 1, 1], "pitch error is 0.65"), ([2, 2, 2], [11, 1, 1], "predicts roll")],
)
def test_good_axes_do_not_make_up_for_a_bad_one(twin_dps, ahead_dps, words):
    ahead = {"twin_in_maneuvers": ahead_dps, "steady_in_maneuvers": [10, 10, 10]}
    checks = {"diverged": 0, "flight_mae_dps": [2, 2, 2], "gyro_50ms_ahead_dps": ahead}
    assert words in _problem({**checks, "twin_mae_dps": np.array(twin_dps)})


def test_the_scenario_runs_as_validated_and_takes_a_payload(twin, cli):
    record, folder = twin
    result = cli("run", folder / "scenario.yaml", "--json")
    flown = json.loads(result.stdout)["controllers"]["flown"]["metrics"]["mae_dps"]["mean"]
    assert flown == pytest.approx(
        np.mean(record.details["validation"]["twin_as_run_mae_dps"]), rel=0.01
    )
    assert load_scenario(folder / "scenario.yaml", ["payload.mass_g=100"]).payload.mass_g == 100


def test_an_axis_that_was_not_flown_becomes_a_range_and_no_scale_refuses_a_payload(cli, tmp_path):
    maneuver = flights.wobble(tmp_path / "sticks.csv", 15)
    rows = np.loadtxt(maneuver["path"], delimiter=",", skiprows=1) * [1, 1, 0, 1, 1]
    np.savetxt(maneuver["path"], rows, "%.4f", ",", header="t_s,roll,pitch,yaw,throttle")
    log = saved(tmp_path, flights.simulated_flight(flights.simulated_scenario(maneuver)))
    fit_twin(log, out=tmp_path / "out")
    roll, pitch, _ = map(bounds, load_scenario("out/scenario.yaml").airframe.inertia_kg_m2)
    assert roll[0] == roll[1]
    assert pitch[1] > 2 * pitch[0]
    result = cli("run", "out/scenario.yaml", "--set", "payload.mass_g=100")
    assert (result.returncode, "mass and size" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({}, ["--mass-g", 550], "both"),
        ({}, ["--mass-g", 0.55, "--size-mm", 220], "mind the unit"),
        ({"seconds": 12}, [], "a twin needs 12"),
        ({"hz": 125}, [], "logged at 125 Hz"),
        ({"without": "motor"}, [], "the four motors"),
        ({"version": "3.5.7"}, [], "3.5.7"),
        ({}, [], "no twin fits"),
        ({}, ["--betaflight", "newer.txt"], "has d_pitch = 60, not 46; give the tune that flew"),
    ],
)
def test_refusals(cli, tmp_path, change, options, words):
    hz = change.get("hz", 250)
    fields = flights.sine_flight(change.get("seconds", 18), hz=hz)
    fields.pop(change.get("without"), None)
    header = {
        **flights.DEFAULT_TUNE,
        "Firmware revision": f"Betaflight {change.get('version', '4.5.1')}",
    }
    Path("newer.txt").write_text("# Betaflight / STM32F405 4.5.1\nset d_pitch = 60")
    result = cli("log", "fit", saved(tmp_path, fields, header, hz=hz), *options)
    assert result.returncode == 2
    assert words in result.stderr
    assert not Path("results").exists()


@pytest.mark.parametrize(
    "name", ["bf4.2.8_single.bbl", "bf4.2.8_many_logs.bbl", "bf4.5.1_erpm.bfl"]
)
def test_real_flights_are_reproduced_on_held_out_time(shared, tmp_path, name):
    record, _ = fit_twin(shared / "data/logs" / name, out=tmp_path / "out")
    assert record.verdict == ("fail" if "erpm" in name else "pass")
    assert 0.7 <= record.details["validation"]["ratio"] <= 1.3
    assert record.scenario["airframe"]["yaw_reversed"]
    if "erpm" in name:
        assert "its roll error is 0.6" in record.headline
        assert 25 <= record.details["parameters"]["motor_lag_ms"]["value"] <= 40


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 3, 0, 1]], ids=["props out", "props in"])
def test_a_logs_own_tune_is_replayed_with_its_propellers(truth, tmp_path, order):
    fields = {name: values[:4000].copy() for name, values in truth[1].items()}
    if order[0]:  # the aircraft's mirror image in roll has the other propellers
        fields["motor"] = fields["motor"][:, order]
        for name in ("rcCommand", "setpoint", "gyroADC", "gyroUnfilt"):
            fields[name][:, [0, 2]] *= -1
    path = saved(tmp_path, fields)
    outputs = replay_betaflight(path, str(path)).outputs
    replayed = np.column_stack([outputs[f"motor_{number}"] for number in (1, 2, 3, 4)])
    yaw = [motors @ [1, -1, -1, 1] for motors in (replayed, fields["motor"])]
    assert np.corrcoef(yaw)[0, 1] > 0.9


def test_the_flown_tune_states_the_propellers(twin):
    assert "set yaw_motors_reversed = ON" in (twin[1] / "flown.txt").read_text()
