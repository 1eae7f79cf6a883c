"""A user's own file is never passed over in silence."""

import shutil

import pytest

import harness
from harness import InputError
from harness.core.shipped import ROOT, locate, shipped
from harness.jobs.check import check_controllers
from harness.jobs.cluster.bundle import fingerprint
from harness.rigs.choose import choose_rig
from harness.scenario.load import to_data
from harness.scenario.select import is_scenario_of, select

GATED = """\
airframe: nf1_550g
controllers: {bf: {betaflight: defaults}}
gates: [{controller: bf, metric: mae_dps, max: 4}]
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, text="mine: 1"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("kind", "name", "file"),
    [
        ("scenario", "nominal", "nominal.yaml"),
        ("scenario", "nominal", "Nominal.YML"),
        ("scenario", "NOMINAL", "nominal"),
        ("scenario", "steps", "steps/deep/a.yaml"),
        ("airframe", "nf1", "NF1.yaml"),
        ("policy", "raearl_nf1", "raearl_nf1.onnx"),
        ("policy", "raearl_nf1", "RAEARL_nf1/policy.onnx"),
        ("tune", "nf1_tuned", "nf1_tuned.txt"),
        ("tune", "nf1_tuned", "nf1_tuned/tune.txt"),
        ("rig", "jetson", "jetson.yml"),
        ("bench", "desk", "desk.yaml"),
    ],
)
def test_a_name_that_is_shipped_and_the_users_is_refused(write, kind, name, file):
    write(file)
    own = file.split("/")[0]
    with pytest.raises(InputError, match=f"both a shipped {kind} .* write ./{own} for yours"):
        locate(kind, name)
    assert locate(kind, f"./{own}").name == own


@pytest.mark.parametrize(
    ("file", "use"),
    [
        ("nominal.yaml", lambda: harness.load({"extends": "nominal"})),
        ("steps/a.yaml", lambda: select(["steps"], False, [])),
        ("nf1.yaml", lambda: harness.load("nominal", {"airframe": "nf1"})),
        ("dual_nf1.onnx", lambda: harness.load("nominal", {"controllers.a.policy": "dual_nf1"})),
        ("defaults.txt", lambda: harness.load("nominal", {"controllers.a.betaflight": "defaults"})),
        ("airsim.yaml", lambda: choose_rig("airsim")),
    ],
)
def test_every_way_to_name_one_has_that_rule(write, file, use):
    write(file)
    with pytest.raises(InputError, match="one of yours"):
        use()


def test_what_cannot_be_meant_is_no_obstacle(write):
    assert harness.load(write("nominal.yaml", "extends: nominal\nseed: 5")).seed == 5
    write("steps/result.json", "{}")
    assert locate("scenario", "steps") == shipped("scenario")["steps"]
    write("nf1_550g.yaml", GATED)
    assert harness.load(write("a.yaml", GATED)).airframe.mass_g == 550


def test_a_shipped_scenario_keeps_its_own_controllers(write):
    for file in ("raearl_nf1.onnx", "nf1_tuned.txt", "defaults.txt", "nominal.yaml"):
        write(file)
    scenario = harness.load("latency", {"seed": 1})
    check_controllers(scenario)
    assert harness.load(to_data(scenario)) == scenario
    assert len(select([], True, [])) > 10


def test_shipped_names_work_inside_a_clone_and_a_copy_of_it(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "scenarios", tmp_path / "scenarios")
    expected = harness.load("latency")
    for folder in (ROOT / "scenarios", ROOT / "policies", tmp_path / "scenarios"):
        monkeypatch.chdir(folder)
        assert harness.load("latency", {"controllers.raearl.policy": "raearl_nf1"}) == expected


def test_only_what_a_command_wrote_is_left_out_of_a_folder(write, capsys):
    for folder in ("twin", "fuzzed"):
        write(f"all/{folder}/result.json", "{}")
    write("all/twin/gated.yaml", GATED)
    write("all/twin/deep/child.yaml", "extends: ../gated.yaml\ngates: []")
    write("all/twin/request.yaml", GATED[: GATED.index("gates")] + "gates: []")
    write("all/fuzzed/failures/found.yaml", GATED)
    write("all/mine/failures/kept.yaml", GATED)
    assert [each.name for each in select(["all"], False, [])] == ["kept", "child", "gated"]
    assert "Left out all/fuzzed/failures" in capsys.readouterr().err
    assert [each.name for each in select(["all/fuzzed"], False, [])] == ["found"]


def test_a_file_that_states_its_format_has_that_rule_too(write):
    write("rmaddpg_delivery.onnx")
    whole = "format: 2\nname: mine\ntask: delivery\nepisodes: 100\ngates: []\n"
    with pytest.raises(InputError, match="one of yours"):
        harness.load(write("mine.yaml", whole + "controllers: {a: {policy: rmaddpg_delivery}}"))


def test_a_shipped_scenario_is_packed_with_its_own_controllers(write):
    scenario = harness.load("latency")
    before = fingerprint(scenario)
    for file in ("raearl_nf1.onnx", "nf1_tuned.txt"):
        write(file)
    assert fingerprint(scenario) == before


@pytest.mark.parametrize("text", ["extend: nominal\nlatency_ms: 9", "base: nominal\nfaults: {}"])
def test_a_typo_does_not_hide_a_scenario_in_a_subfolder(write, text):
    write("all/good.yaml", GATED)
    write("all/more/typo.yaml", text)
    with pytest.raises(InputError, match=r"typo\.yaml"):
        select(["all"], False, [])


def test_no_other_file_that_ships_is_taken_for_a_scenario():
    others = [*ROOT.glob("rigs/**/*.yaml"), *ROOT.glob("policies/*/*.yaml")]
    assert others
    assert [file for file in others if is_scenario_of(ROOT, file)] == []
