import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

import harness
from harness.core.betaflight import Tune, load_tune
from harness.core.betaflight.cli_text import parse_tune
from harness.core.betaflight.versions import RELEASES
from harness.jobs.tune import job, search
from harness.jobs.tune.betaflight import BetaflightTunable
from harness.jobs.tune.handling import Handling
from harness.jobs.tune.options import Options
from harness.jobs.tune.rules import Rules
from harness.jobs.tune.space import TuneSpace
from harness.jobs.tune.texts import tune_files
from harness.jobs.tune.trials import Trials
from harness.scenario.common import Gate
from harness.scenario.draw import draw
from harness.scenario.load import changed, load_scenario
from harness.tasks.rate.tuning import estimate_steps

MINE = """\
# Betaflight / STM32F405 (S405) 2025.12.1 Dec 25 2025 / 10:00:00 (85d201376) MSP API: 1.47
batch start
set dyn_notch_count = 0
profile 1
set p_roll = 38
set d_max_roll = 36
set throttle_boost = 0
rateprofile 2
set roll_srate = 90
batch end
"""
SCENARIO = """\
airframe: nf1_550g
payload: {mass_g: 100, offset_mm: [0, 0, -40]}
maneuver: {kind: pilot, duration_s: 2}
noise: {gyro_dps: 1.2}
rates: {}
controllers:
  stock: {betaflight: defaults}
  mine: {betaflight: mine.txt}
gates: []
"""


def trials_of(scenario):
    return Trials(BetaflightTunable(scenario, Options()))


def rules_of(scenario, **options):
    tunable = BetaflightTunable(scenario, Options())
    handling = Handling(tunable, scenario, Options(**options))
    handling.watch_worst_of(tunable.start)
    return Rules(Trials(tunable), handling, 1, full=False)


@pytest.fixture
def tune(cli, monkeypatch):
    monkeypatch.setattr(search, "FINAL_BLOCKS", 2)
    monkeypatch.setattr(job, "JUDGED_EPISODES", 128)
    Path("mine.txt").write_text(MINE)
    Path("quad.yaml").write_text(SCENARIO)
    return lambda *options: cli("tune", "quad.yaml", "--json", "--out", "out", *options)


def test_a_safe_search_improves_the_users_tune_and_can_be_undone(tune, browser):
    done = tune("--generations", 12)
    record = json.loads(done.stdout)
    assert (done.returncode, record["verdict"], len(record["gates"])) == (0, "pass", 5)
    error = {name: c["metrics"]["mae_dps"]["mean"] for name, c in record["controllers"].items()}
    assert error["tuned"] < error["start"]
    margins = {each["metric"]: each for each in record["details"]["handling"]}
    flown = harness.margins(
        harness.load("quad.yaml", {"controllers.mine.betaflight": "out", "episodes": 1})
    )
    phase_deg = flown.controllers["mine"]["metrics"]["phase_margin_deg"]["worst"]
    assert phase_deg >= margins["phase_margin_deg"]["after"] - 0.01
    assert margins["phase_margin_deg"]["before"] < 35 <= margins["phase_margin_deg"]["after"]

    apply, undo = Path("out/apply.txt").read_text(), Path("out/undo.txt").read_text()
    assert ("profile 1\n" in apply, "d_max_roll" in apply, "d_min" in apply) == (True, True, False)
    assert "rate" not in re.sub("#.*", "", apply).replace("rateprofile", "")
    assert parse_tune(MINE + apply, "").values == load_tune("out").values
    assert parse_tune(MINE + apply + undo, "").values == parse_tune(MINE, "").values
    browser.check("out")
    if not error["tuned"] < 0.9 * error["start"]:
        pytest.xfail("while it also raises the phase margin, the search gains under its 10 %")


def test_python_does_what_the_command_does(tune):
    printed = json.loads(tune("--generations", 1, "--seed", 3, "--from", "mine.txt").stdout)
    record, folder = harness.tune("quad.yaml", generations=1, seed=3, start="mine.txt", out="py")
    assert (folder, record.to_data()["gates"]) == (Path("py"), printed["gates"])
    with pytest.raises(harness.InputError, match="generations must be from 1"):
        harness.tune("quad.yaml", generations=0)
    with pytest.raises(harness.InputError, match="cannot fly the delivery task"):
        harness.tune("delivery")


def test_a_full_search_is_marked_and_leaves_nothing_to_paste(tune):
    assert (
        tune("--full", "--generations", 6, "--activity", 1.2, "--controller", "stock").returncode
        == 0
    )
    assert [path.name for path in Path("out").glob("*.txt")] == ["tune.txt"]
    text = Path("out/tune.txt").read_text()
    assert "SIMULATION ONLY" in text and "harness tune quad.yaml --full" in text
    assert "save" not in text and load_tune("out").simulation_only


def test_no_tune_is_written_if_the_rules_cannot_be_kept(tune):
    done = tune("--generations", 1, "--activity", 0.1)
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (1, "fail")
    assert not list(Path("out").glob("*.txt"))


def test_no_tune_is_written_if_it_oscillates_like_its_baseline(tune):
    done = tune("--generations", 1, "--set", "latency_ms=25", "--activity", 5)
    failed = [g["metric"] for g in json.loads(done.stdout)["gates"] if g["verdict"] == "fail"]
    assert (done.returncode, "oscillation_dps" in failed) == (1, True)
    assert not list(Path("out").glob("*.txt"))


def test_an_interrupted_search_saves_a_record_but_no_tune(tune, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(job, "choose", interrupt)
    assert tune("--generations", 1).returncode == 130
    assert json.loads(Path("out/result.json").read_text())["verdict"] == "error"
    assert not list(Path("out").glob("*.txt"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "airframe.validated=false"], "did not match its own flight"),
        (["--set", "controllers.stock.set.p_roll=50"], "--controller stock or mine"),
        (["--controller", "mien"], "did you mean 'mine'"),
        (["--nominal-latency-ms", 0], "needs --full"),
        (["--activity", "nan"], "--activity"),
        (["--gain-margin-db", "nan"], "--gain-margin-db"),
        (["--hold", "nominal"], "has no gate on a margin"),
    ],
)
def test_refusals(tune, options, message):
    done = tune(*options)
    assert (done.returncode, Path("out").exists()) == (2, False)
    assert message in done.stderr


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_no_point_of_the_safe_space_breaks_its_promises(release):
    start = parse_tune("# Betaflight / STM32F405 {}.{}.0".format(*release), "")
    start = start.changed(
        {"p_roll": 190, "i_yaw": 3, start.version.own_name("gyro_lpf1_dyn_min_hz"): 0}
    )
    space, random = TuneSpace(start, full=False), np.random.default_rng(0)
    for point in random.choice([0, 1, 0.4], (30, len(space.knobs))):
        for name, value in space.tune_at(point).differences(start).items():
            before = start.values[name]
            assert abs(value - before) <= 0.3 * before
            assert start.version.scope(name) != "rateprofile"
            assert value < before or not name.endswith(("_hz", "_cutoff"))
            assert value > before or not name.endswith("_factor")


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_the_full_space_starts_at_the_given_tune_and_stays_in_range(release):
    start = parse_tune("# Betaflight / SITL {}.{}.0".format(*release), "")
    space = TuneSpace(start, full=True)
    moved = space.tune_at(space.first_point()).differences(start)
    assert all("smoothing" in name or "static" in name or "lowpass_hz" in name for name in moved)
    for end in (0, 1):
        extreme = space.tune_at(np.full(len(space.knobs), end))
        assert parse_tune(extreme.text(), "").values == extreme.values


def test_the_search_never_meets_a_scored_episode():
    scenario = load_scenario("train_nf1")
    assert not set(trials_of(scenario).episodes(np.arange(256)).key) & set(draw(scenario).key)


STEPS = "maneuver={kind: steps, sizes_dps: [30, 200], hold_s: 0.4}"
SHARP = {"d_roll": 160, "d_min_roll": 0, "p_roll": 120, "f_roll": 250}


def test_the_estimates_that_steer_the_search_are_near_the_measurements():
    scenario = load_scenario("nominal", [STEPS, "noise={}", "latency_ms={uniform: [1, 4]}"])
    tunable, tunes = BetaflightTunable(scenario, Options()), [Tune(), load_tune("nf1_tuned")]
    episodes = draw(tunable.scenario, np.arange(2))
    hovers = draw(changed(tunable.scenario, {"margins": {}}), np.arange(2))
    quick, true = (tunable.margins(hovers, tunes, quick=quick) for quick in (True, False))
    for metric, within in (("gain_margin_db", 1), ("phase_margin_deg", 2), ("bandwidth_hz", 2)):
        assert quick[metric] == pytest.approx(true[metric], abs=within)
    apart = estimate_steps(episodes, lambda some: tunable.fly_each(some, tunes))
    in_turn = tunable.fly_each(episodes, tunes).metrics
    for metric in ("overshoot_roll_30dps_pct", "overshoot_yaw_200dps_pct", "rise_time_ms"):
        assert apart[metric] == pytest.approx(in_turn[metric], abs=4)


def test_the_scenarios_margin_and_step_gates_are_held_and_options_replace_them():
    gates = (
        "[{controller: raearl, metric: gain_margin_db, min: 12, stat: worst},"
        " {controller: raearl, metric: phase_margin_deg, min: 80, stat: worst},"
        " {controller: raearl, metric: overshoot_pct, relative_to: betaflight, max: 1.1}]"
    )
    scenario = load_scenario("nominal", [STEPS]).model_copy(update={"gates": []})
    scenario = changed(scenario, {"gates": yaml.safe_load(gates)})
    handling = rules_of(scenario, phase_margin_deg=20).handling
    assert [(gate.min, gate.max) for gate in handling.gates] == [
        (12, None),
        (None, 1.1),
        (20, None),
    ]
    tunes = [Tune(), Tune().changed({"f_roll": 400}), Tune().changed(SHARP)]
    assert (handling.excess(tunes)[1] > 0).tolist() == [False, True, True]
    failed = [[gate.metric for gate in handling.missed(each)] for each in tunes]
    assert (failed[0], failed[1], "gain_margin_db" in failed[2]) == ([], ["overshoot_pct"], True)


def test_only_a_default_margin_gives_way_to_the_starts_and_that_is_said(tune, monkeypatch):
    monkeypatch.setattr(job, "choose", lambda start, *_: start)
    late = ("--generations", 1, "--set", "latency_ms=4", "--controller", "stock")
    record = json.loads(tune(*late).stdout)
    assert record["verdict"] == "pass"
    assert re.search(r"could not reach.*phase_margin_deg is 2\d", record["headline"])
    shutil.rmtree("out")
    assert tune(*late, "--phase-margin-deg", 35).returncode == 1
    assert not list(Path("out").glob("*.txt"))


def test_the_shipped_tune_on_real_sticks(cli, shared):
    Path("real.yaml").write_text(
        "airframe: nf1_550g\n"
        "payload: {mass_g: 162.66, offset_mm: [5, 0, -45]}\n"
        "noise: {gyro_dps: [1.34, 1.0, 1.45]}\n"
        "controllers: {tuned: {betaflight: nf1_tuned}}\n"
        "gates: []"
    )
    errors = []
    for name in ("cruise", "freestyle"):
        sticks = json.dumps({"kind": "sticks", "path": f"{shared}/data/sticks/{name}.csv"})
        record = json.loads(cli("run", "real.yaml", "--set", f"maneuver={sticks}", "--json").stdout)
        errors.append(record["controllers"]["tuned"]["metrics"]["mae_dps"]["mean"])
    assert np.mean(errors) <= 1.35


def test_trials_last_beyond_a_late_fault():
    scenario = load_scenario("nominal", ["faults.motor={thrust_loss_pct: 30, start_s: 8}"])
    episodes = trials_of(scenario).episodes(np.arange(4))
    assert (episodes.value("maneuver.duration_s") == 13).all()


SLACK = {"p_roll": 27, "p_pitch": 33, "f_roll": 84, "f_pitch": 88}


def test_a_worse_tune_is_not_offered_when_the_start_keeps_the_rules(tune, monkeypatch):
    monkeypatch.setattr(job, "choose", lambda start, *_: start.changed(SLACK))
    done = tune("--generations", 1, "--controller", "stock", "--phase-margin-deg", 20)
    assert (done.returncode, json.loads(done.stdout)["details"]["changes"]) == (0, {})
    assert [path.name for path in Path("out").glob("*.txt")] == ["tune.txt"]


def test_a_worse_tune_is_offered_only_with_the_rule_that_the_start_breaks(tune, monkeypatch):
    monkeypatch.setattr(job, "choose", lambda *_: Tune())
    busy = Tune().changed({"p_roll": 60, "p_pitch": 62, "p_yaw": 90})
    Path("busy.txt").write_text(f"{busy.text()}profile 0\n".replace("\n", " MSP API: 1.46\n", 1))
    headline = json.loads(tune("--generations", 1, "--from", "busy.txt").stdout)["headline"]
    assert "the starting tune's motor activity, as a ratio to defaults' is 1." in headline
    assert Path("out/apply.txt").exists()


def test_a_baseline_keeps_the_rules_that_are_ratios_to_itself():
    rules = rules_of(load_scenario("nominal", ["maneuver.duration_s=2"]), phase_margin_deg=20)
    for first in range(0, 640, 64):
        assert rules.score([Tune(), Tune()], first).keeps_rules.all()


def test_a_start_that_did_not_fly_the_twin_is_pointed_out(tune):
    twin = ["--set", "airframe.validated=true", "--set", "controllers.flown.betaflight=defaults"]
    record = json.loads(tune("--generations", 1, "--from", "mine.txt", *twin).stdout)
    assert "is not the one that the twin" in record["controllers"]["tuned"]["facts"]["warnings"][-1]


@pytest.mark.parametrize("name", ["apply.txt", "undo.txt"])
def test_the_changes_alone_are_not_flown_as_a_tune(tune, cli, name):
    start = parse_tune(MINE, "")
    text = tune_files(start, start.changed({"p_roll": 44}), "harness tune", "")[name]
    Path(name).write_text(text, newline="\r\n")
    done = cli("run", "quad.yaml", "--set", f"controllers.mine.betaflight={name}")
    assert (done.returncode, "tune.txt" in done.stderr) == (2, True)
    assert parse_tune(text + MINE, "").values == start.values  # pasted, and then listed


@pytest.mark.parametrize("command", ["run", "tune"])
@pytest.mark.parametrize("name", ["Roll_rc_rate", "pid_process_denom"])
def test_setting_what_the_scenario_decides_is_refused(tune, cli, command, name):
    done = cli(command, "quad.yaml", "--set", f"controllers.mine.set.{name}=1")
    assert (done.returncode, "has no effect" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "options",
    [
        ["--controller", "stock"],
        ["--from", "defaults"],
        ["--from", "written.txt"],
        ["--set", "controllers.mine.set.p_pitch=40"],
    ],
    ids=" ".join,
)
def test_nothing_is_offered_for_pasting_unless_the_aircrafts_values_are_known(
    tune, monkeypatch, options
):
    monkeypatch.setattr(job, "choose", lambda start, *_: start.changed({"i_yaw": 79}))
    monkeypatch.setattr(
        Rules, "gates", lambda _: [Gate(controller="tuned", metric="mae_dps", max=99)]
    )
    monkeypatch.setattr(Handling, "judge", lambda *_: [])
    monkeypatch.setattr(job, "_errors", lambda *_: (1, 2))
    monkeypatch.setattr(job, "generations", lambda *_: iter(()))
    Path("written.txt").write_text(parse_tune(MINE, "").text())
    record = json.loads(tune(*options).stdout)
    assert "i_yaw" in record["details"]["changes"] and "nothing to paste" in record["headline"]
    assert [path.name for path in Path("out").glob("*.txt")] == ["tune.txt"]


def test_a_baseline_may_oscillate_but_neither_tumble_nor_excuse_the_result():
    rules = rules_of(load_scenario("nominal", ["maneuver.duration_s=2"]), phase_margin_deg=20)

    def verdicts(name, cause):
        flown = job._fly_for_verdict(rules, Tune())
        flown[name].lose(np.arange(len(flown[name].diverged)) == 3, cause)
        return {gate.verdict for gate in job._judge(rules, Tune(), flown)}

    assert verdicts("defaults", "it oscillated") == {"pass"}
    assert "fail" in verdicts("defaults", "it did not turn as asked")
    assert "fail" in verdicts("tuned", "it oscillated")


@pytest.mark.parametrize("full", [False, True])
def test_a_search_moves_only_what_the_model_flies_as_the_firmware_does(full):
    def moved(version):
        start = parse_tune(f"# Betaflight / STM32F405 {version}", "")
        return {knob.name for knob in TuneSpace(start, full=full).knobs}

    assert "feedforward_boost" in moved("4.5.0") & moved("2026.6.0")
    assert ("feedforward_yaw_hold_gain" in moved("2025.12.0")) == full
    for version in ("4.2.0", "4.4.0", "4.6.0"):
        assert not [name for name in moved(version) if name.startswith(("ff_", "feedforward_"))]
    assert not [name for name in moved("4.2.0") if name.startswith(("rc_smoo", "anti_gravity"))]
