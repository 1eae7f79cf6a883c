"""A stored scenario spells every key out, and must still change as its source would."""

import json
from pathlib import Path

import pytest
import yaml

import harness
from harness.scenario.load import changed, load_scenario, to_data, to_yaml

SOURCE = """
name: mine
airframe: {mass_g: 650, wheelbase_mm: 220, prop_in: 5, kv: 1750, cells: 6, max_thrust_g: 1500}
maneuver: {kind: pilot, duration_s: 1.5}
episodes: 1
controllers: {a: {betaflight: ./old.txt}}
gates: []
"""


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rate in (("old", 80), ("new", 50)):
        tune = f"# Betaflight / STM32F405 (S405) 4.5.1\nset roll_srate = {rate}\n"
        Path(f"{name}.txt").write_text(tune)
    Path("source.yaml").write_text(SOURCE)
    harness.run("source.yaml", out="a")
    Path("written.yaml").write_text(to_yaml(harness.load("source.yaml")))


@pytest.mark.parametrize("file", ["a/result.json", "written.yaml"])
def test_estimates_follow_a_change_of_the_datasheet(file):
    for change in ("airframe.wheelbase_mm=600", "seed=1"):
        wanted = to_data(load_scenario("source.yaml", [change]))
        assert to_data(load_scenario(file, [change])) == wanted
    Path("wide.yaml").write_text(f"extends: {file}\nname: mine\nairframe: {{wheelbase_mm: 600}}")
    wide = harness.load("source.yaml", {"airframe.wheelbase_mm": 600})
    assert harness.load("wide.yaml").airframe == wide.airframe


def test_rates_that_were_left_open_follow_another_tune():
    key = "controllers.a.betaflight"
    assert load_scenario("a/result.json", [f"{key}=./new.txt"]).rates.srate[0] == 50
    assert harness.load("a/result.json", {key: "./new.txt"}).rates.srate[0] == 50


def test_a_record_of_a_newer_format_is_refused():
    file = Path("a/result.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    with pytest.raises(harness.InputError, match="newer format"):
        harness.load(file)


def test_rates_stay_open_through_extends_and_in_explain():
    Path("child.yaml").write_text("extends: a/result.json")
    assert load_scenario("child.yaml", ["controllers.a.betaflight=./new.txt"]).rates.srate[0] == 50
    Path("old.txt").write_text(Path("new.txt").read_text())
    again = harness.explain("a", out="again")
    assert again.scenario["rates"] == to_data(harness.load("source.yaml"))["rates"]
    assert "rates" in again.provenance["inferred"]


def test_a_written_airframe_may_stand_in_a_file_that_another_completes():
    airframe = yaml.safe_load(Path("written.yaml").read_text())["airframe"]
    Path("base.yaml").write_text(yaml.safe_dump({"airframe": airframe}))
    child = yaml.safe_load(SOURCE) | {"extends": "base.yaml", "airframe": {"wheelbase_mm": 600}}
    Path("child.yaml").write_text(yaml.safe_dump(child))
    wide = harness.load("source.yaml", {"airframe.wheelbase_mm": 600})
    assert harness.load("child.yaml").airframe == wide.airframe


def test_a_tune_that_has_gone_takes_its_rates_along_unless_a_job_took_it_out():
    stock = {"controllers": {"b": {"betaflight": "defaults"}}}
    by_option = load_scenario("source.yaml", ["controllers={b: {betaflight: defaults}}"])
    assert harness.load("source.yaml", stock).rates == by_option.rates
    harness.run(changed(harness.load("source.yaml"), stock), out="job")
    assert harness.load("job/result.json").rates.srate[0] == 80 != by_option.rates.srate[0]

    Path("old.txt").write_text("# Betaflight / STM32F405 (S405) 4.5.1\nset p_roll = 40\n")
    assert harness.explain("a").scenario["rates"] == to_data(by_option)["rates"]


def test_one_episode_does_not_pass_for_a_whole_stick_file_unless_it_is_named():
    def write_sticks(seconds):
        rows = [f"{t / 10},0.1,0,0,0.3" for t in range(10 * seconds + 1)]
        Path("sticks.csv").write_text("\n".join(["t_s,roll,pitch,yaw,throttle", *rows]))

    write_sticks(2)
    maneuver = {"kind": "sticks", "path": "sticks.csv", "duration_s": 2}
    gates = [{"controller": "a", "metric": "mae_dps", "max": 50}]
    harness.run(harness.load("source.yaml", {"maneuver": maneuver, "gates": gates}), out="short")
    write_sticks(6)
    with pytest.raises(harness.InputError, match="only the start of the sticks"):
        harness.load("short/result.json")
    assert load_scenario("short/result.json", ["first_episode=0"]).episodes == 1
