import json
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from harness import InputError, fit
from harness.jobs.replay.job import replay_betaflight
from harness.jobs.twin import trials
from harness.jobs.twin.fitting import Part, fit_twins
from harness.jobs.twin.flying import BlockFlier
from harness.jobs.twin.source import read_sources
from harness.report.sections import next_steps
from harness.scenario.fields import bounds
from harness.scenario.load import changed, from_data, load_scenario, to_data
from harness.tasks import TASKS
from tests.logs import flights
from tests.logs.encoder import write_log

TRUTH = {
    "rotor": {"lag_ms": 35, "delay_ms": 2},
    "imbalance_pct": [8, -5, 0, -3],
    "yaw_reversed": True,
}
SCALE = {"mass_g": 550, "size_mm": 75 * 8**0.5}


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    wobble = flights.wobble(tmp_path_factory.mktemp("sticks") / "wobble.csv", 24)
    scenario = flights.simulated_scenario(wobble, **TRUTH)
    return scenario, flights.simulated_flight(scenario)


def saved(folder, fields, header=flights.DEFAULT_TUNE, name="my quad.bbl", **options):
    (folder / name).write_bytes(write_log(fields, header, **options))
    return folder / name


@pytest.fixture(scope="module")
def twin(truth, tmp_path_factory):
    folder = tmp_path_factory.mktemp("twin")
    return fit(saved(folder, truth[1]), **SCALE, out=folder / "out")


def assert_recovered(record, scenario):
    fitted = {name: each["value"] for name, each in record.details["parameters"].items()}
    authority = [fitted[f"{axis}_authority_dps2"] for axis in ("roll", "pitch", "yaw")]
    expected = flights.true_authority_dps2(scenario, record.details["hover_command"])
    assert authority == pytest.approx(expected, rel=0.1)
    assert fitted["motor_lag_ms"] == pytest.approx(35, rel=0.1)
    assert record.verdict == "pass"


def test_a_known_aircraft_is_recovered(truth, twin, browser):
    record, folder = twin
    assert_recovered(record, truth[0])
    scenario = load_scenario(folder / "scenario.yaml")
    airframe = scenario.airframe
    assert (airframe.yaw_reversed, airframe.validated, airframe.scale_known) == (True, True, True)
    assert airframe.inertia_kg_m2[:2] == pytest.approx([1.08e-3, 1.47e-3], rel=0.1)
    assert airframe.imbalance_pct == pytest.approx(TRUTH["imbalance_pct"], abs=1.5)
    delay_ms = airframe.rotor.delay_ms + np.mean(bounds(airframe.rotor.esc_lag_ms))
    assert delay_ms == pytest.approx(3, abs=0.5)  # with the latency
    noise = airframe.frame_noise
    assert noise.broadband_dps == pytest.approx([1.5] * 3, rel=0.25)
    assert airframe.turbulence.accel_dps2 == pytest.approx([300, 300, 100], rel=0.3)
    real_dps = record.controllers["flight"]["metrics"]["mae_dps"]["mean"]
    assert airframe.flight_mae_dps == pytest.approx(real_dps, rel=0.01)
    browser.check(folder)


def test_a_twin_that_is_changed_after_its_fit_says_so(twin):
    def is_changed(changes):
        stored = to_data(changed(load_scenario(twin[1] / "scenario.yaml"), changes))
        scenario = from_data(stored)
        return "changed after its fit" in " ".join(
            TASKS[scenario.task].interface(scenario).warnings
        )

    assert not is_changed({"airframe.name": "mine", "latency_ms": 2})
    assert is_changed({"airframe.rotor.lag_ms": 5}) and is_changed({"airframe.validated": None})


def test_it_is_recovered_without_erpm_and_with_other_rates_in_the_header(truth, tmp_path):
    fields = {name: values for name, values in truth[1].items() if name != "eRPM"}
    kiss = {**flights.DEFAULT_TUNE, "rates_type": 2, "rc_rates": "100,100,100"}
    record, _ = fit(saved(tmp_path, fields, kiss), out=tmp_path / "out")
    assert (record.details["lag_from"], record.scenario["rates"]["type"]) == ("gyro", "KISS")
    assert_recovered(record, truth[0])


def test_each_block_is_flown_by_a_twin_that_was_fitted_without_it(truth, tmp_path, monkeypatch):
    """One third of the blocks is spoilt. The twin that flies them must not have changed."""

    def flier(fields, name):
        (source,) = read_sources([saved(tmp_path, fields, name=f"{name}.bbl")], [], None)
        return BlockFlier(source, None, tmp_path / name)

    def numbers(twin):
        return np.r_[twin.dynamics.values, twin.turbulence.accel_dps2, twin.noise.broadband_dps]

    fields = {name: values[:7000].copy() for name, values in truth[1].items()}
    (sound,) = fit_twins([flier(fields, "sound")], [Part([np.array([0, 2, 3, 5, 6])])], 0.075)
    ms = 2 * np.arange(7000)
    spoilt = (ms % 6000 > 2300) & (ms % 6000 < 3700)
    fields["gyroADC"][spoilt] += 15 * np.sin(ms[spoilt, None] / 40)
    fields["gyroUnfilt"][spoilt] *= 2
    fields["eRPM"][spoilt] *= 1.05
    flown, fly_trial = {}, trials.fly_trial

    def watched(fliers, twins, parts):
        flown.update(zip((tuple(part.blocks[0]) for part in parts), twins, strict=True))
        return fly_trial(fliers, twins, parts)

    monkeypatch.setattr(trials, "fly_trial", watched)
    everything, trial = trials.cross_validate([flier(fields, "spoilt")], 0.075)
    assert list(flown) == [(0, 3, 6), (1, 4), (2, 5)]
    assert numbers(flown[1, 4]) == pytest.approx(numbers(sound), rel=1e-3)
    assert numbers(everything) != pytest.approx(numbers(sound), rel=0.1)
    assert trial.failed


def test_short_flights_with_different_tunes_make_one_twin(truth, tmp_path):
    softer = {"p_roll": 30, "p_pitch": 32}
    scenario = changed(truth[0], {"controllers.flown.set": softer, "maneuver.from_s": 15})
    header = {**flights.DEFAULT_TUNE, "rollPID": "30,80,40", "pitchPID": "32,84,46"}
    first = saved(tmp_path, {name: values[:5500] for name, values in truth[1].items()})
    second = saved(tmp_path, flights.simulated_flight(scenario), header, "softer.bbl")
    with pytest.raises(InputError, match="a twin needs 12"):
        fit(first)
    with pytest.raises(InputError, match="is the same flight as"):
        fit(first, first)
    with pytest.raises(InputError, match="once for each"):
        fit(first, second, flights=[1])
    record, _ = fit(first, second, out=tmp_path / "out")
    assert_recovered(record, truth[0])
    assert {"my quad.bbl: log 1", "softer.bbl: log 1"} < {
        c["where"] for c in record.details["checks"]
    }


def test_the_scenario_runs_as_validated_and_takes_a_payload(twin, cli):
    record, folder = twin
    result = cli("run", folder / "scenario.yaml", "--json")
    metrics = json.loads(result.stdout)["controllers"]["flown"]["metrics"]
    # A log of 500 Hz misses some of the changes that `run` counts.
    logged = record.controllers["flight"]["metrics"]["motor_activity"]["mean"]
    assert logged < metrics["motor_activity"]["mean"] < 1.5 * logged
    assert load_scenario(folder / "scenario.yaml", ["payload.mass_g=100"]).payload.mass_g == 100


def test_the_command_that_the_report_gives_runs(twin, cli, monkeypatch):
    monkeypatch.setattr("harness.jobs.tune.search.FINAL_BLOCKS", 1)
    monkeypatch.setattr("harness.jobs.tune.job.JUDGED_EPISODES", 128)
    words = shlex.split(next_steps(twin[0])[0].text)
    assert words[:2] == ["harness", "tune"]
    assert cli(*words[1:], "--generations", 1).returncode == 0


def test_a_twin_of_the_first_release_is_shown_with_advice_to_fit_it_again(twin):
    kept = ("scenario_file", "parameters", "hover_command", "lag_from", "range_reach")
    older = replace(twin[0], details={key: twin[0].details[key] for key in kept})
    assert "Fit it again" in older._repr_html_()
    assert "Fit it again" in next_steps(older)[0].text


def test_an_axis_that_was_not_flown_becomes_a_range_and_no_scale_refuses_a_payload(cli, tmp_path):
    maneuver = flights.wobble(tmp_path / "sticks.csv", 15)
    rows = np.loadtxt(maneuver["path"], delimiter=",", skiprows=1) * [1, 1, 0, 1, 1]
    np.savetxt(maneuver["path"], rows, "%.4f", ",", header="t_s,roll,pitch,yaw,throttle")
    log = saved(tmp_path, flights.simulated_flight(flights.simulated_scenario(maneuver)))
    result = cli("log", "fit", log, "--out", "out")
    assert result.returncode == 1
    said = " ".join(result.stdout.split())
    assert "peak in pitch is unknown" in said and "at most -" not in said
    assert "stick movements in pitch" in said
    roll, pitch, _ = map(bounds, load_scenario("out/scenario.yaml").airframe.inertia_kg_m2)
    assert pitch[1] / pitch[0] > 2 > roll[1] / roll[0]
    refusal = cli("tune", "out/scenario.yaml")
    assert (refusal.returncode, "twin" in refusal.stderr) == (2, True)
    result = cli("run", "out/scenario.yaml", "--set", "payload.mass_g=100")
    assert (result.returncode, "mass and size" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({}, ["--mass-g", 550], "both"),
        ({}, ["--mass-g", 0.55, "--size-mm", 220], "mind the unit"),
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


def test_a_real_flight_is_reproduced_on_held_out_time(shared, tmp_path):
    record, _ = fit(shared / "data/logs/bf4.2.8_single.bbl", out=tmp_path / "out")
    assert record.verdict == "pass"
    airframe = record.scenario["airframe"]
    assert airframe["yaw_reversed"]
    assert airframe["turbulence"]["wash_pct"] > 300
    assert 5 < record.scenario["faults"]["battery"]["sag_pct"] < 25


def test_a_chirp_flown_one_axis_at_a_time_gives_a_valid_twin(shared, tmp_path):
    record, _ = fit(shared / "cases/logs/chirp.bbl", out=tmp_path / "out")
    assert record.verdict == "pass"
    assert record.scenario["maneuver"]["kind"] == "pilot"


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


def test_sticks_keep_their_quick_movements_on_a_slow_link(truth, tmp_path):
    fields = {name: values[:7000].copy() for name, values in truth[1].items()}
    frames = np.arange(7000) // 10
    wiggle = np.rint(20 * np.sin(2 * np.pi * 12 * frames / 50))
    sent = fields["rcCommand"][:, 0] = fields["rcCommand"][10 * frames, 0] + wiggle
    fields["setpoint"][:, 0] = 70 * sent / 500 + 600 * np.abs(sent) * sent / 500**2
    header = {**flights.DEFAULT_TUNE, "rc_smoothing_rx_smoothed": 50}
    (source,) = read_sources([saved(tmp_path, fields, header)], [], None)
    sticks = 500 * source.sticks(50)[::20, 0]
    turns = np.exp(2j * np.pi * 12 * np.arange(len(sticks)) / 50)
    assert 2 * abs(np.mean(sticks * turns)) == pytest.approx(20, rel=0.1)
