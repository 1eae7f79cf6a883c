import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import yaml

import harness
from harness import InputError
from harness.core.shipped import ROOT, shipped
from harness.scenario.draw import draw
from harness.scenario.fields import Uniform
from harness.scenario.load import load_scenario, to_data, to_yaml
from tests.scenarios import small

CLEAN = """\
name: trial
airframe: nf1_550g
payload: {mass_g: 100, offset_mm: [5, 0, -45]}
maneuver: {kind: pilot, duration_s: 4}
latency_ms: 2
controllers:
  Mine: {betaflight: defaults}
gates:
  - {controller: Mine, metric: mae_dps, max: 10}
"""


@pytest.fixture
def load(tmp_path):
    def load(text, *sets, name="trial.yaml"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_scenario(path, sets)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "---\n# a title\n\n" + CLEAN + "\n...\n",
        CLEAN.replace("mass_g: 100", "Mass_G: 1e2").replace("latency_ms: 2", "LATENCY_MS: 2000e-3"),
        CLEAN.replace("pilot", "Pilot")
        .replace("nf1_550g", "NF1_550g")
        .replace("mae_dps", "MAE_dps"),
        CLEAN.replace("100", "0100")
        .replace("max: 10", 'max: "10"')
        .replace("defaults", "Defaults"),
        CLEAN.replace("name: trial\n", ""),
    ],
)
def test_files_as_people_save_them_load_alike(load, saved):
    assert load(saved, name="mes vols é/trial.yaml") == load(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mass_g", "mas_g", ":3: payload.mas_g: unknown key; did you mean 'mass_g'?"),
        ("latency_ms: 2", "latency_ms: 2\nlatency_ms: 3", ":6: latency_ms: duplicate key"),
        ("mass_g: 100", "mass_g: -1", ":3: payload.mass_g: -1 is outside 0 to"),
        ("mass_g: 100", "mass_g: 100,5", ":3: payload.5: unknown key; write decimals with a point"),
        (
            "latency_ms: 2",
            "latency_ms: 2,5",
            ":5: latency_ms: '2,5' is not a number; write decimals",
        ),
        ("latency_ms: 2", "latency_ms: .nan", ":5: latency_ms: expected a number"),
        ("latency_ms: 2", "latency_ms: yes", ":5: latency_ms: expected a number"),
        ("latency_ms: 2", "latency_ms: {uniform: [3, 2]}", "low end, 3, is above its high end"),
        ("latency_ms: 2", "loop_hz: {uniform: [500, 900]}", ":5: loop_hz: this cannot be a range"),
        ("latency_ms: 2", "episodes: 31", ":5: episodes: gates need at least 32"),
        ("latency_ms: 2", "episodes: 2000000", ":5: episodes: 2,000,000 is outside 1 to 1,000,000"),
        ("latency_ms: 2", "format: 3", ":5: format: this release reads formats 1 to 2"),
        ("latency_ms: 2", "task: rates", ":5: task: unknown task 'rates'"),
        ("latency_ms: 2", "\tlatency_ms: 2", ":5: not valid YAML"),
        ("latency_ms: 2", "faults: {wind: {start_s: 40}}", "start_s: this is never reached"),
        ("latency_ms: 2", "faults: {wind: {start_s: 4}}", "start_s: this is never reached"),
        (
            "latency_ms: 2",
            "faults: {motor: {start_s: {uniform: [2, 60]}}}",
            ":5: faults.motor.start_s: some episodes would end, at 4 s, before",
        ),
        (
            "duration_s: 4}",
            "duration_s: {uniform: [2, 9]}}\nfaults: {motor: {start_s: 3}}",
            ":5: faults.motor.start_s: some episodes would end, at 2 s, before",
        ),
        ("nf1_550g", "~nobody_here/a.yaml", ":2: airframe: '~nobody_here/a.yaml' is neither"),
        ("nf1_550g", "a" * 300, "is neither a file nor a shipped airframe"),
        ("  Mine:", f"  {'n' * 201}:", ":6: controllers: a name has 1 to 200 characters"),
        ("latency_ms: 2", "faults: {link: {jitter_ms: 4}}", "jitter_ms: must be less than"),
        ("latency_ms: 2", "extends: trial.yaml", ":5: extends: these scenarios extend each other"),
        (
            "duration_s: 4",
            "duration_s: 1",
            ":4: maneuver.duration_s: an episode of 1 s leaves nothing",
        ),
        (
            "kind: pilot",
            "kind: pilots",
            ":4: maneuver.kind: unknown value 'pilots'; did you mean 'pilot'?",
        ),
        ("kind: pilot", "kind: sticks, path: no.csv", ":4: maneuver.path: "),
        (
            "nf1_550g",
            "nf1_505g",
            ":2: airframe: 'nf1_505g' is neither a file nor a shipped airframe",
        ),
        (
            "betaflight: defaults",
            "policy: raearl",
            ":7: controllers.Mine.policy: 'raearl' is neither",
        ),
        ("betaflight: defaults", "scripted: delivery", "cannot fly the rate_tracking task"),
        ("controller: Mine", "controller: Mien", ":9: gates.0.controller: unknown name 'Mien'"),
        ("mae_dps", "mae", ":9: gates.0.metric: unknown name 'mae'"),
        ("mae_dps", "rise_time_ms", ":9: gates.0.metric: only `steps` measures this"),
        ("max: 10", "max: .inf", ":9: gates.0.max: "),
        (", max: 10", "", ":9: gates.0: a gate has either `max` or `min`"),
        (CLEAN[CLEAN.index("gates") :], "", ":1: gates: list the gates"),
        (CLEAN[CLEAN.index("gates") :], "gates:\n", ":8: gates: list the gates"),
        ("gates:", "gate:", ":8: gate: unknown key; did you mean 'gates'?"),
        ("mass_g: 100", "mass_g: {uniform: [0, 2100]}", ":3: payload.mass_g: an aircraft of 2,650"),
        (
            "nf1_550g",
            "{mass_g: 25, inertia_kg_m2: [8e-6, 8e-6, 1.5e-5], arm_mm: [23, 23]}",
            ":2: airframe.rotor: the default rotor has a 5-inch propeller",
        ),
        (
            "nf1_550g",
            "{mass_g: 550, inertia_kg_m2: [8e-6, 8e-6, 1.5e-5], arm_mm: [80, 70]}",
            ":2: airframe.inertia_kg_m2: the yaw inertia",
        ),
        (
            "nf1_550g",
            "{mass_g: 550, inertia_kg_m2: [1e-3, 1e-3, 2e-2], arm_mm: [80, 70]}",
            ":2: airframe.inertia_kg_m2: no body has",
        ),
        ("pilot", "moves, moves: [{at_s: 20}]", ":4: maneuver.moves.0.at_s: this is never reached"),
        ("pilot", "moves, moves: [{at_s: 2}, {at_s: 1}]", ":4: maneuver.moves.1.at_s: must not be"),
        (CLEAN, "", ":1: expected lines of the form"),
    ],
)
def test_a_mistake_is_named_with_its_file_line_and_key(load, old, new, message):
    with pytest.raises(InputError) as caught:
        load(CLEAN.replace(old, new))
    assert message in str(caught.value)
    assert "trial.yaml:" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: &a [*a]", "no anchor"),
        (CLEAN.encode("utf-16"), "save the file as UTF-8"),
        (CLEAN + "---\n" + CLEAN, "only one document"),
    ],
    ids=range(3),
)
def test_what_is_not_one_yaml_document_is_refused(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_aliases_and_merges_stand_for_their_anchors(load):
    text = CLEAN.replace("Mine: {", "Mine: &a {") + "seed: &n 7\nfirst_episode: *n\n"
    more = "  B: &b {<<: *a, loop_hz: 500}\n  C: {<<: [*b, *a], loop_hz: 250}\n  D: *b\ngates:"
    scenario = load(text.replace("gates:", more), "controllers.D.loop_hz=100")
    assert [each.loop_hz for each in scenario.controllers.values()] == [None, 500, 250, 100]
    assert scenario.first_episode == 7


def test_an_anchor_may_be_given_again(load):
    scenario = load(CLEAN + "seed: &n 7\nepisodes: &n 64\nfirst_episode: *n\n")
    assert (scenario.seed, scenario.first_episode) == (7, 64)


def test_names_and_paths_that_look_like_numbers_stay_as_typed(load, tmp_path):
    (tmp_path / "007").mkdir()
    text = CLEAN.replace("Mine", "4.10").replace("betaflight: defaults", "policy: 007")
    scenario = load(text.replace("trial", "1e3"), "controllers.2.betaflight=defaults")
    assert (scenario.name, list(scenario.controllers)) == ("1e3", ["4.10", "2"])
    assert scenario.controllers["4.10"].policy == str(tmp_path.resolve() / "007")
    assert load(to_yaml(scenario)) == scenario


def test_a_dictionary_loads_as_the_file_that_would_hold_it(load):
    gate = {"controller": "raearl", "metric": "rms_dps", "max": 9}
    data = {"extends": "payload_163g", "Payload": {"offset_mm": [1, 2, 3]}, "gates": [gate]}
    scenario = load(yaml.safe_dump(data), name="scenario.yaml")
    assert (len(scenario.gates), scenario.payload.mass_g) == (5, 162.66)
    assert harness.load(data) == scenario
    assert harness.load(data, {"payload.offset_mm": np.array([1, 2, 3])}) == scenario


def _headings(done):
    return [line for line in done.stdout.splitlines() if not line.startswith(" ")]


def test_a_folder_stands_for_its_yaml_files_but_not_the_hidden_ones(cli, tmp_path):
    (tmp_path / "vols d'été").mkdir()
    (tmp_path / "vols d'été" / "A.YML").write_text(CLEAN)
    (tmp_path / "vols d'été" / "._A.YML").write_bytes(b"\0\5\x16\7\xff")
    assert _headings(cli("check", "vols d'été")) == [
        "trial: ok (128 episodes, 1 controller, 1 gate)"
    ]


def test_a_folder_includes_the_scenarios_of_its_subfolders(cli, tmp_path):
    files = {
        "a.yaml": CLEAN,
        "sub/deeper/late.yaml": "Extends: ../../a.yaml",
        "sub/frame.yaml": "mass_g: 500",
        ".old/b.yaml": CLEAN,
        "fuzzed/result.json": "{}",
        "fuzzed/failures/1.yaml": CLEAN,
    }
    for name, text in files.items():
        (tmp_path / "all" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "all" / name).write_text(text)
    checked = [line.split(":")[0] for line in _headings(cli("check", "all"))]
    assert checked == ["trial", "late"]
    (tmp_path / "all/sub/broken.yaml").write_text("extends: [")
    done = cli("check", "all")
    assert (done.returncode, "broken.yaml" in done.stderr) == (2, True)


@pytest.mark.parametrize("arguments", [("nominal", ["latency_ms=3"]), ("nominal", {1: 2}), (None,)])
def test_python_arguments_of_the_wrong_kind_are_bad_input(arguments):
    with pytest.raises(InputError, match="dictionary"):
        harness.load(*arguments)


def test_extends_merges_keys_adds_gates_and_keeps_each_files_own_folder(load, tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base" / "s.csv").write_text("t_s,roll,pitch,yaw,throttle\n0,0,0,0,0\n9,0,0,0,0\n")
    load(
        CLEAN.replace("kind: pilot, duration_s: 4", "kind: sticks, path: s.csv"), name="base/a.yaml"
    )
    gate = "gates: [{controller: Mine, metric: rms_dps, max: 5}]"
    child = load(f"extends: base/a.yaml\npayload: {{mass_g: 7}}\n{gate}", name="child.yaml")
    assert (child.name, child.episodes) == ("child", 1)
    assert (child.payload.mass_g, child.payload.offset_mm) == (7, (5, 0, -45))
    assert [gate.metric for gate in child.gates] == ["mae_dps", "rms_dps"]
    other = load(
        "extends: base/a.yaml\nmaneuver: {kind: steps}\ncontrollers: {Mine: {policy: raearl_nf1}}"
    )
    assert (other.maneuver.path, other.controllers["Mine"].kind) == (None, "policy")


def test_extends_can_replace_a_policy_by_one_to_train(load):
    child = load("extends: nominal\ncontrollers: {raearl: {train: {algorithm: ppo}}}")
    assert [spec.kind for spec in child.controllers.values()] == ["train", *["betaflight"] * 2]


def test_a_stick_file_that_is_cut_anew_is_still_flown_to_its_end(load, tmp_path):
    (tmp_path / "s.csv").write_text("t_s,roll,pitch,yaw,throttle\n0,0,0,0,0\n100,0,0,0,0\n")
    text = CLEAN.replace("kind: pilot, duration_s: 4", "kind: sticks, path: s.csv")
    cut = {"maneuver.duration_s": 2}
    assert harness.load(load(text), cut) == load(text, "maneuver.duration_s=2")
    assert harness.load(load(text), cut).episodes == 50
    assert harness.load(load(text, "episodes=64"), cut).episodes == 64


def test_a_path_object_is_never_taken_for_a_shipped_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("raearl_nf1").mkdir()
    scenario = harness.load("nominal", {"controllers.raearl.policy": Path("./raearl_nf1")})
    assert scenario.controllers["raearl"].policy == str(tmp_path.resolve() / "raearl_nf1")


def test_set_reaches_any_path(load):
    scenario = load(
        CLEAN,
        "payload.offset_mm.2=-10",
        "airframe.mass_g={uniform: [500, 600]}",
        "noise.gyro_dps=2",
        "noise.gyro_dps.1=3",
        "gates.0.max=4",
        "controllers.Mine.set.p_roll=50",
    )
    assert scenario.payload.offset_mm == (5, 0, -10)
    assert scenario.airframe.mass_g == Uniform(500, 600)
    assert scenario.noise.gyro_dps == (2, 3, 2)
    assert (scenario.gates[0].max, scenario.controllers["Mine"].set) == (4, {"p_roll": 50})


def test_set_keeps_the_defaults_of_the_items_that_it_does_not_name(load):
    assert load(CLEAN, "payload.size_mm.0=100").payload.size_mm == (100, 35, 35)
    assert load(CLEAN, "rates.srate.2=50").rates.srate == (67, 67, 50)


@pytest.mark.parametrize(
    "wrong",
    ["payload.mas_g=1", "episodes", "gates.3.max=1", "latency_ms=[", "name.x=1", "loop_hz="],
)
def test_a_bad_set_is_blamed(load, wrong):
    with pytest.raises(InputError, match=r"^--set "):
        load(CLEAN, wrong)


@pytest.mark.parametrize("name", shipped("scenario"))
def test_a_resolved_scenario_loads_again_unchanged(name, load):
    scenario = load_scenario(name)
    assert harness.load(json.loads(json.dumps(to_data(scenario)))) == scenario
    assert load(to_yaml(scenario)) == scenario


def test_the_shared_examples_load_as_written(shared):
    loaded = [load_scenario(path) for path in sorted((shared / "examples").glob("*.yaml"))]
    assert [scenario.name for scenario in loaded] == ["delivery", "payload_163g", "robustness"]


def test_the_json_schema_accepts_what_ships_and_rejects_a_typo(cli):
    validator = jsonschema.Draft202012Validator(json.loads(cli("schema").stdout))
    for path in shipped("scenario").values():
        validator.validate(yaml.safe_load(path.read_text()))
    assert not validator.is_valid(yaml.safe_load(CLEAN.replace("mass_g", "mas_g")))


def test_the_reference_page_is_current(cli):
    assert cli("schema", "--markdown").stdout == (ROOT / "docs" / "reference.md").read_text("utf-8")


def test_ranges_are_drawn_independently_and_training_has_other_episodes():
    span = {"uniform": [2, 6]}
    scenario = small(
        episodes=4000, latency_ms=span, noise={"gyro_dps": span, "motor_pct": {**span, "skew": 3}}
    )
    episodes = draw(scenario)
    latency, gyro = episodes.value("latency_ms"), episodes.vector("noise.gyro_dps")
    assert np.percentile(latency, [0, 25, 50, 100]) == pytest.approx([2, 3, 4, 6], abs=0.1)
    assert np.median(episodes.value("noise.motor_pct")) == pytest.approx(2.5, abs=0.1)
    assert abs(np.corrcoef(latency, gyro[:, 0])[0, 1]) < 0.05
    assert (draw(small(latency_ms=span), [17]).value("latency_ms") == latency[17]).all()
    assert not set(episodes.key) & set(draw(scenario, training=True).key)


def test_a_policy_of_the_users_is_never_mistaken_for_the_shipped_one(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "raearl_nf1").mkdir()
    with pytest.raises(InputError, match="both a shipped policy and one of yours"):
        load(CLEAN.replace("betaflight: defaults", "policy: raearl_nf1"))
    with pytest.raises(InputError, match="both a shipped policy and one of yours"):
        load(CLEAN, "controllers.Mine={policy: raearl_nf1}")
    mine = load(CLEAN, "controllers.Mine={policy: ./raearl_nf1}").controllers["Mine"]
    assert mine.policy == str(tmp_path / "raearl_nf1")
    assert load_scenario("nominal", ["seed=1"]).controllers["raearl"].policy == "raearl_nf1"


def test_check_refuses_an_algorithm_that_cannot_train_for_the_task(cli):
    done = cli("check", "nominal", "--set", "controllers.raearl={train: {algorithm: rmaddpg}}")
    assert (done.returncode, "'rmaddpg' does not train" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("payload.release_s=0.01", "gone before scoring starts"),
        ("faults.motor={thrust_loss_pct: 100, start_s: 13.98}", "too late to show"),
        ("maneuver={kind: moves, moves: [{at_s: 0.1, roll: 0.2}, {at_s: 0.4}]}", "would be over"),
        ("maneuver={kind: sticks, path: long.csv, duration_s: 2}", "which make 150 episodes"),
    ],
)
def test_gates_are_refused_on_what_no_score_would_see(change, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "long.csv").write_text("t_s,roll,pitch,yaw,throttle\n0,0,0,0,0.3\n301,0,0,0,0.3\n")
    with pytest.raises(InputError, match=message):
        load_scenario("payload_163g", [change])
    assert load_scenario("payload_163g", [change, "gates=[]"]).episodes == 128
