"""A tune's rates, propellers and mixer fly as it says, or are refused with the key to write."""

import re

import pytest
import yaml

import harness
from harness.controllers.base import load_controller
from harness.core.errors import InputError
from harness.scenario.load import changed, from_data, to_data, to_yaml
from tests.scenarios import small

RACER = "set roll_srate = 90", "set yaw_motors_reversed = ON"


@pytest.fixture
def tune(tmp_path):
    def write(name, *lines):
        version = "# Betaflight / STM32F405 4.5.1"
        (tmp_path / name).write_text("\n".join([version, "batch start", *lines, "save"]))
        return {"betaflight": str(tmp_path / name)}

    return write


def designs(scenario):
    return [load_controller(scenario, name) for name in scenario.controllers]


def test_all_controllers_fly_a_tunes_rates_and_propellers(tune):
    mine = tune("mine.txt", *RACER)
    data = {"extends": "nominal", "controllers": {"mine": mine}}
    for scenario in (from_data(data), harness.load("nominal", {"controllers.mine": mine})):
        made = designs(scenario)
        assert {(each.interface.rates.srate, each.interface.yaw_reversed) for each in made} == {
            ((90, 67, 67), True)
        }
        assert "srate: [90, 67, 67]" in made[-1].facts["warnings"][0]
        # A record's scenario flies the same again, and so does a job that swaps the controllers.
        alone = changed(scenario, {"controllers": {"p": {"policy": "raearl_nf1"}}, "gates": []})
        for other in (from_data(to_data(scenario)), from_data(yaml.safe_load(to_yaml(alone)))):
            assert (other.rates, other.airframe) == (scenario.rates, scenario.airframe)


def test_rates_that_the_scenario_states_hold_even_at_their_default(tune):
    scenario = small(rates={}, controllers={"mine": tune("mine.txt", RACER[0])})
    scenario = harness.load(scenario, {"seed": 1})
    for each in (scenario, from_data(yaml.safe_load(to_yaml(scenario)))):
        (design,) = designs(each)
        assert design.interface.rates.srate == (67, 67, 67)
        assert "not its own" in design.facts["warnings"][0]


@pytest.mark.parametrize(
    ("lines", "keys"),
    [
        (["set roll_srate = 80", RACER[1]], {}),
        ([], {}),  # a whole listing without the line is for props in
        (["mixer HEX6X", *RACER], {}),
        (["mixer QUADP", *RACER], {}),
        (["mixer QUADX_1234", *RACER], {}),
        (["mixer CUSTOM", "mmix 0 1 -1 1 -1", *RACER], {}),
        (["feature 3D", *RACER], {}),
        (RACER, {"airframe__yaw_reversed": False, "controllers__a": {"betaflight": "defaults"}}),
    ],
)
def test_what_cannot_fly_as_it_says_is_refused_with_a_key_that_works(tune, lines, keys):
    scenario = small(controllers={"a": tune("a.txt", *RACER), "b": tune("b.txt", *lines)}, **keys)
    with pytest.raises(InputError, match=r"controllers\.b") as refusal:
        designs(scenario)
    key, value = re.findall(r"`(\w+): (.*?)`", str(refusal.value))[-1]
    path = "controllers.b.set" if key == "set" else key
    assert designs(harness.load(scenario, {path: yaml.safe_load(value)}))


def test_a_dumps_usual_layout_is_no_obstacle(tune):
    lines = "mixer QUADX", "feature -3D", "set motor_output_reordering = 0,1,2,3,4,5,6,7"
    (design,) = designs(small(controllers={"a": tune("a.txt", *lines)}, loop_hz=2000))
    assert design.facts["warnings"] == []


def test_a_scenario_that_the_first_release_wrote_flies_as_it_did(tune):
    stored = yaml.safe_load(to_yaml(small())) | {"format": 1}
    stored["airframe"].pop("yaw_reversed", None)
    stored["controllers"] = {"a": tune("a.txt", *RACER, "set motor_output_reordering = 1,0,2,3")}
    (design,) = designs(from_data(stored))
    assert (design.interface.rates.srate, design.interface.yaw_reversed) == ((67, 67, 67), False)


def test_a_stored_failure_flies_as_it_did_once_its_paths_are_relative(tune, tmp_path):
    stored = yaml.safe_load(to_yaml(small())) | {"format": 1}
    stored["airframe"].pop("yaw_reversed", None)
    tune("a.txt", *RACER)
    stored["controllers"] = {"a": {"betaflight": "a.txt"}}
    (design,) = designs(from_data(stored, tmp_path))
    assert (design.interface.rates.srate, design.interface.yaw_reversed) == ((67, 67, 67), False)


def test_motors_that_are_wired_to_other_pins_fly_the_same_and_are_named(tune):
    lines = (["set motor_output_reordering = 1,0,3,2,4,5,6,7"], [])
    moved, usual = (designs(small(controllers={"a": tune("a.txt", *each)}))[0] for each in lines)
    assert moved.tune.settings.differences(usual.tune.settings) == {}
    assert "motor_output_reordering" in moved.facts["warnings"][0]


def test_a_swapped_tune_leaves_nothing_of_its_rates_or_propellers(tune):
    own = tune("a.txt", "set roll_srate = 90", "set yaw_motors_reversed = ON")
    scenario = small(controllers={"a": own})
    assert scenario.airframe.yaw_reversed and scenario.rates.srate[0] == 90
    for change in (harness.load, changed):  # a sweep uses the second
        swapped = change(scenario, {"controllers.a.betaflight": "defaults"})
        assert not swapped.airframe.yaw_reversed and swapped.rates.srate[0] == 67
