"""Airframes from a datasheet, defaults that scale with the rotor, and the shipped aircraft."""

import numpy as np
import pytest
import yaml

import harness
from harness import InputError
from harness.cli.check import check
from harness.scenario.draw import draw
from harness.scenario.fields import bounds
from harness.scenario.load import to_data, to_yaml
from harness.sim.aircraft import authority_dps2, hover_throttle, thrust_to_weight
from tests.scenarios import BETAFLIGHT, flown, small

KEYS = ("mass_g", "wheelbase_mm", "prop_in", "kv", "cells", "max_thrust_g")
DATASHEETS = {
    name: dict(zip(KEYS, figures, strict=True))
    for name, figures in {
        "whoop": (25, 65, 1.22, 23_000, 1, 22),
        "crazyflie": (30, 92, 1.77, 14_000, 1, 14.5),
        "cinewhoop": (350, 150, 3, 3600, 4, 380),
        "five_inch": (750, 250, 5, 1900, 4, 870),
        "seven_inch": (1100, 300, 7, 1300, 6, 1800),
        "x500": (2000, 500, 10, 920, 4, 1330),
        "heavy": (4000, 650, 15, 380, 6, 2300),
    }.items()
}
X500 = DATASHEETS["x500"]
GENTLE = {"kind": "pilot", "style": "gentle", "duration_s": 6}
SMALL_QUAD = {
    "mass_g": 27,
    "inertia_kg_m2": [1.66e-5, 1.66e-5, 2.93e-5],
    "arm_mm": [32.5, 32.5],
    "rotor": {
        "speed": {"idle_rpm": 4070, "linear_rpm": 17596, "square_rpm": 0},
        "thrust_n_s2": 2.88e-8,
        "lag_ms": 72,
    },
}


@pytest.mark.parametrize("name", ["crazyflie", "five_inch", "x500"])
def test_a_datasheets_ranges_hold_the_identified_authority_and_lag(name):
    estimated, identified = small(airframe=DATASHEETS[name]), small(airframe=name)
    roll_dps2 = authority_dps2(draw(estimated, range(256)))[:, 0]
    assert roll_dps2.min() < authority_dps2(draw(identified, [0]))[0, 0] < roll_dps2.max()
    assert roll_dps2.max() < 2.5 * roll_dps2.min()
    low_ms, high_ms = bounds(estimated.airframe.rotor.lag_ms)
    assert low_ms < identified.airframe.rotor.lag_ms < high_ms


@pytest.mark.parametrize("name", DATASHEETS)
def test_quads_of_every_size_hover_and_fly_in_wind(name):
    sheet = DATASHEETS[name]
    scenario = small(airframe=sheet, maneuver=GENTLE, faults__wind__speed_mps=4, episodes=64)
    episodes = draw(scenario)
    ratio = 4 * sheet["max_thrust_g"] / sheet["mass_g"]
    assert thrust_to_weight(episodes) == pytest.approx(ratio, rel=0.01)
    assert (hover_throttle(episodes) < 0.7).all()
    flights = flown(scenario)
    assert not flights.diverged.any() and flights.metrics["mae_dps"].mean() < 5


@pytest.mark.parametrize(
    ("name", "tune"),
    [("crazyflie", "crazyflie_tuned"), ("five_inch", "defaults"), ("x500", "x500_tuned")],
)
def test_a_shipped_aircraft_flies_on_its_tune_in_wind(name, tune):
    keys = {"maneuver": GENTLE, "faults__wind__speed_mps": 4, "noise__gyro_dps": 1}
    scenario = small(airframe=name, controllers__betaflight__betaflight=tune, **keys)
    flights = flown(scenario)
    assert not scenario.airframe.assumed
    assert not flights.diverged.any() and flights.metrics["mae_dps"].mean() < 2


def test_the_gentle_pilot_stays_near_hover_and_never_flips():
    scenario = small(airframe="x500", maneuver=GENTLE | {"duration_s": 60}, episodes=1)
    signals = flown(scenario).traces[0].signals
    assert (np.abs(signals["setpoint_dps"]).max(0) > 10).all()
    assert np.abs(signals["setpoint_dps"]).max() < 130
    assert signals["throttle"] == pytest.approx(hover_throttle(draw(scenario))[0], rel=0.32)


def test_a_stated_key_wins_over_the_estimate_and_the_thrust_still_holds():
    speed = {"idle_rpm": 0, "linear_rpm": 9000, "square_rpm": 0}
    for rotor in ({"speed": speed}, {"thrust_n_s2": 1e-5}):
        scenario = small(airframe=X500 | {"arm_mm": [150, 200], "rotor": rotor | {"lag_ms": 50}})
        airframe = scenario.airframe
        assert (airframe.arm_mm, airframe.rotor.lag_ms) == ((150, 200), 50)
        assert {"arm_mm", "rotor.lag_ms"}.isdisjoint(airframe.assumptions())
        assert thrust_to_weight(draw(scenario)) == pytest.approx(2.66, rel=0.01)


def test_a_changed_figure_is_estimated_again_and_a_changed_estimate_is_kept():
    pinned = harness.load(small(airframe=X500), {"airframe.rotor.lag_ms": 50})
    for change in ({"max_thrust_g": 1600}, {"mass_g": 1500}, {"wheelbase_mm": 450}):
        changed = harness.load(pinned, {f"airframe.{key}": to for key, to in change.items()})
        afresh = small(airframe=X500 | change | {"rotor": {"lag_ms": 50}})
        assert changed.airframe == afresh.airframe


@pytest.mark.parametrize("airframe", [X500, SMALL_QUAD, "quad_450"])
def test_a_stored_scenario_has_the_same_airframe(airframe):
    scenario = small(airframe=airframe)
    for data in (to_data(scenario), yaml.safe_load(to_yaml(scenario))):
        assert harness.load(data).airframe == scenario.airframe


def test_a_datasheet_replaces_an_inherited_airframe():
    child = harness.load({"extends": "nominal", "airframe": X500})
    assert child.airframe == small(airframe=X500).airframe


def test_defaults_scale_with_the_rotor_except_in_format_1():
    nf1 = small().airframe.rotor
    body = {"mass_g": 550, "inertia_kg_m2": [1e-3, 1e-3, 2e-3], "arm_mm": [80, 70]}
    assert small(airframe=body).airframe.rotor == nf1
    rotor = small(airframe=SMALL_QUAD).airframe.rotor
    assert rotor.inertia_kg_m2 < nf1.inertia_kg_m2 / 30 and rotor.drag_n_s2_m < nf1.drag_n_s2_m / 10
    assert not flown(small(airframe=SMALL_QUAD, faults__wind__speed_mps=1)).diverged.any()
    airframe = body | {"rotor": {"thrust_n_s2": 2e-6}}
    old = harness.load({"format": 1, "airframe": airframe, "controllers": BETAFLIGHT, "gates": []})
    assert old.airframe.rotor == nf1.model_copy(update={"thrust_n_s2": 2e-6})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rotors": 6}, r"airframe\.rotors: only quadcopters are modelled, and no hexacopter"),
        ({"kv": None}, r"airframe\.kv: an estimate needs all of"),
        ({"wheelbase_mm": 50}, r"airframe\.prop_in: propellers of 10 inches do not fit"),
        ({"max_thrust_g": 20_000}, r"airframe\.max_thrust_g: no 10-inch propeller gives this"),
        (DATASHEETS["five_inch"] | {"max_thrust_g": 4 * 870}, "give the thrust of one motor"),
        ({"mass_g": 70.5}, r"airframe\.mass_g: no quadcopter lifts 75 times its weight"),
        ({"inertia_kg_m2": [22, 22, 40]}, r"airframe\.inertia_kg_m2: .* check the unit"),
        ({"max_thrust_g": 400}, r"airframe\.mass_g: an aircraft of 2,000 g cannot hover"),
        ({"mass_g": {"uniform": [1900, 2100]}}, r"airframe\.mass_g: an estimate needs one mass"),
    ],
)
def test_an_aircraft_outside_the_model_is_refused_by_key(change, message):
    with pytest.raises(InputError, match=message):
        small(airframe=X500 | change)


@pytest.mark.parametrize(
    "figures", [(25_000, 1600, 30, 100, 12, 14_000), (90_000, 2300, 40, 80, 14, 45_000)]
)
def test_the_estimates_for_a_very_large_quad_are_values_that_its_keys_allow(figures):
    scenario = small(airframe=dict(zip(KEYS, figures, strict=True)))
    assert thrust_to_weight(draw(scenario)) == pytest.approx(4 * figures[5] / figures[0], rel=0.01)


def test_check_prints_the_aircraft_and_what_was_assumed(tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text(to_yaml(small(airframe=X500)))
    check([str(tmp_path / "mine.yaml")])
    lines = capsys.readouterr().out.splitlines()
    assert lines[1] == "  thrust to weight 2.66, hover throttle 55.2 %, rotor lag 15.6 to 63.6 ms"
    assert "authority" in lines[2] and len(lines) == 15
    assert "  assumed rotor.lag_ms: 15.6 to 63.6 (the spread of identified quadcopters)" in lines
