"""What was asked for is what flies, or else the scenario is refused."""

import numpy as np
import pytest
import yaml

import harness
from harness import InputError
from harness.jobs.fuzz.space import Space
from harness.jobs.sweep.grid import plan_batches
from harness.scenario.draw import draw
from harness.scenario.fields import Uniform
from harness.scenario.load import load_scenario, to_data, to_yaml
from tests.scenarios import BETAFLIGHT, small

ANY_MOTOR = {"index": {"uniform": [0, 4]}, "thrust_loss_pct": 20}


def by_set(path, value):
    return load_scenario("nominal", [f"{path}={yaml.safe_dump([value]).removeprefix('- ')}"])


def by_changes(path, value):
    return harness.load("nominal", {path: value})


def by_child(path, value):
    for key in reversed(path.split(".")):
        value = {key: value}
    return harness.load({"extends": "nominal", **value})


def by_section(path, value):
    section, _, key = path.rpartition(".")
    return by_changes(section, {key: value})


@pytest.mark.parametrize("change", [by_set, by_changes, by_child, by_section])
@pytest.mark.parametrize("name", ["rearl", "RAEARL", "raeral", "raear1", "betaflight-tuned"])
def test_a_misspelt_controller_is_refused(change, name):
    with pytest.raises(InputError, match=f"controllers.{name}: no such controller; did you mean"):
        change(f"controllers.{name}.policy", "raearl_nf1")


@pytest.mark.parametrize("change", [by_set, by_changes, by_child, by_section])
@pytest.mark.parametrize("name", ["tuned", "learned", "raearl2", "betaflight_soft"])
def test_a_controller_can_be_added(change, name):
    assert len(change(f"controllers.{name}.policy", "raearl_nf1").controllers) == 4


def test_a_gate_shows_that_a_like_name_is_meant():
    gate = {"controller": "rearl", "metric": "mae_dps", "max": 3}
    child = {"extends": "nominal", "controllers": {"rearl": {"policy": "dual_nf1"}}}
    assert "rearl" in harness.load(child | {"gates": [gate]}).controllers


def test_a_pass_names_the_controllers_that_no_gate_judged():
    gate = {"controller": "betaflight", "metric": "mae_dps", "max": 99}
    scenario = small(episodes=1, gates=[gate], controllers__mine=BETAFLIGHT["betaflight"])
    assert harness.run(scenario).headline == "The gate passed. No gate judges mine."


def test_the_fly_fixture_refuses_changes_to_another_controller(fly):
    for controller in ("raearl", {"policy": "raearl_nf1"}):
        with pytest.raises(InputError, match="rearl"):
            fly("nominal", controller, {"controllers.rearl.policy": "dual_nf1"})


@pytest.mark.parametrize("change", [by_changes, by_child])
@pytest.mark.parametrize(
    ("path", "section", "idle"),
    [
        ("faults.motor", {"index": 0}, "index"),
        ("faults.motor", {"start_s": 2, "thrust_loss_pct": 0}, "start_s"),
        ("faults.battery", {"start_s": 2, "drop_pct": {"uniform": [0, 0]}}, "start_s"),
        ("faults.wind", {"heading_deg": 90, "gust_mps": 2}, "heading_deg"),
        ("faults.wind", {"gust_hz": 3, "speed_mps": 2}, "gust_hz"),
        ("faults.gyro_bias", {"start_s": 2, "rate_dps": [0, 0, 0]}, "start_s"),
        ("faults.vibration", {"harmonic_pct": 30}, "harmonic_pct"),
        ("faults.link", {"start_s": 2}, "start_s"),
        ("faults.push", {"torque_nm": 0.02, "duty_pct": 0}, "torque_nm"),
        ("faults.push", {"torque_nm": 0.02, "period_s": 2}, "period_s"),
        ("faults.push", {"duty_pct": 50}, "duty_pct"),
        ("payload", {"offset_mm": [100, 0, 0]}, "offset_mm"),
        ("payload", {"release_s": 3, "mass_g": 0}, "release_s"),
        ("airframe.turbulence", {"corner_hz": 9}, "corner_hz"),
    ],
)
def test_a_key_that_can_have_no_effect_is_refused(change, path, section, idle):
    with pytest.raises(InputError, match=f"{path}.{idle}: this has no effect while"):
        change(path, section)


@pytest.mark.parametrize(
    "fault",
    [
        {"motor": {"thrust_loss_pct": 0}},
        {"wind": {}},
        {"push": {"torque_nm": [0, 0, 0]}},
        {"battery": {"drop_pct": {"uniform": [0, 0]}}},
    ],
)
def test_a_fault_of_size_zero_is_refused(fault):
    for parent in ("nominal", "vibration"):
        with pytest.raises(InputError, match=f"faults.{next(iter(fault))}: this fault has no size"):
            harness.load({"extends": parent, "faults": fault})


def test_a_fault_can_be_switched_off_by_its_size():
    child = {"extends": "weak_motor", "faults": {"motor": {"thrust_loss_pct": 0}}}
    assert harness.load(child).faults.motor.thrust_loss_pct == 0
    assert load_scenario("nominal", ["faults.motor.thrust_loss_pct=0"]) == harness.load("nominal")


def test_a_fault_can_be_switched_off_and_the_result_loads_again(tmp_path):
    off = load_scenario("payload_163g", ["payload.mass_g=0"])
    child = {"extends": "payload_163g", "name": off.name, "payload": {"mass_g": 0}}
    (tmp_path / "off.yaml").write_text(to_yaml(off))
    for source in (child, to_data(off), tmp_path / "off.yaml"):
        assert harness.load(source, {"seed": 0}) == off
    with pytest.raises(InputError, match="no effect"):
        harness.load(off, {"payload.offset_mm.0": 30})


def test_the_size_may_come_from_a_range_a_later_change_or_a_sweep(cli):
    base = {"extends": "nominal", "payload": {"offset_mm": [30, 0, 0]}}
    span = harness.load(base, {"payload.mass_g": {"uniform": [0, 99]}})
    assert span.payload.mass_g == Uniform(0, 99)
    sets = ["gates=[]", "episodes=1", "maneuver.duration_s=2", "faults.motor.index=2"]
    sets += ["controllers={bf: {betaflight: defaults}}"]
    over = ["--over", "faults.motor.thrust_loss_pct=0,10", "--workers", "1"]
    done = cli("sweep", "nominal", *(f"--set={each}" for each in sets), *over)
    assert done.returncode == 0, done.stderr


def test_an_axis_of_one_value_must_have_an_effect():
    with pytest.raises(InputError, match=r"faults\.motor\.index: this has no effect"):
        plan_batches(small(), {"faults.motor.index": [2], "latency_ms": [1, 2]})
    assert plan_batches(small(), {"faults.motor.index": [2], "faults.motor.extra_lag_ms": [0, 9]})


@pytest.mark.parametrize("index", [4, 2.7, -1, {"uniform": [0, 3]}, {"uniform": [0, 4], "skew": 2}])
def test_an_index_is_one_motor_or_any(index):
    with pytest.raises(InputError, match=r"faults\.motor\.index: "):
        by_changes("faults.motor", ANY_MOTOR | {"index": index})


def test_sweeps_and_fuzzes_give_whole_motors():
    scenario = small(faults__motor=ANY_MOTOR)
    batches = plan_batches(scenario, {"faults.motor.index": [0, 1, 2, 3]})
    assert [batch.scenario.faults.motor.index for batch in batches] == [0, 1, 2, 3]
    with pytest.raises(InputError, match=r"there is no motor 1\.5"):
        plan_batches(scenario, {"faults.motor.index": [0, 1.5, 3]})
    found = [Space(scenario).one_episode(np.array([drawn]), 0, {}) for drawn in (2.7, 4.0)]
    assert [each.faults.motor.index for each in found] == [2, 3]


@pytest.mark.parametrize(
    ("path", "size", "draws"),
    [
        ("airframe.imbalance_pct", 4, 4),
        ("faults.gyro_bias.rate_dps", 3, 3),
        ("faults.inertia_error_pct", 3, 3),
        ("noise.gyro_dps", 3, 1),
        ("faults.vibration.gyro_dps", 3, 1),
    ],
)
def test_one_range_is_drawn_for_each_item_unless_it_is_a_noise_level(path, size, draws):
    scenario = harness.load(small(), {path: {"uniform": [1, 5]}})
    assert len(set(draw(scenario).vector(path, size)[0])) == draws
    assert len(Space(scenario).paths) == draws
    for batch in plan_batches(scenario, {path: [0, 3]}):
        cells = draw(batch.scenario, range(len(batch.cells)), overrides=batch.numbers)
        assert cells.vector(path, size).tolist() == [[3 * cell] * size for cell in batch.cells]


def test_a_wind_outside_the_model_is_refused_by_key():
    wind = {"speed_mps": 9}
    with pytest.raises(InputError, match=r"faults\.wind\.speed_mps: .* only to 12\.5 m/s"):
        harness.load("payload_163g", {"faults.wind.speed_mps": 24})
    with pytest.raises(InputError, match=r"faults\.wind\.gust_mps: .* outside the model"):
        harness.load("payload_163g", {"faults.wind.gust_mps": 12, "gates": []})
    with pytest.raises(InputError, match=r"only to 8\.3 m/s"):
        harness.load("payload_163g", {"airframe": "crazyflie", "payload": {}, "faults.wind": wind})
    with pytest.raises(InputError, match="outside the model"):
        harness.sweep("payload_163g", {"faults.wind.speed_mps": [0, 24]})
    stored = to_data(harness.load("payload_163g"))
    stored["faults"]["wind"]["speed_mps"] = 24
    assert harness.load(stored).faults.wind.speed_mps == 24


@pytest.mark.parametrize("name", ["raearl_nf1", "NF1_tuned", "defaults"])
def test_what_a_controller_flies_is_not_taken_for_a_new_ones_name(name):
    with pytest.raises(InputError, match=f"controllers.{name}: no such controller; did you mean"):
        by_set(f"controllers.{name}.policy", "dual_nf1")
