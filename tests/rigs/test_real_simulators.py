"""Flights in the real GymFC and AirSim, skipped unless one is offered.

GymFC: put gzserver on PATH and set GYMFC_HOME. AirSim: start it with the settings.json of the
delivery task, which suits the other tasks too, and set AIRSIM_LINK=tcp:127.0.0.1:41451.
"""

import os

import numpy as np
import pytest

from harness.scenario.load import load_scenario
from tests.rigs.flying import ON_AIRSIM, check_motors, fly, steady_delivery_policy

AIRSIM = {"rig": "airsim", "link": os.environ.get("AIRSIM_LINK")}
gymfc = pytest.mark.skipif("GYMFC_HOME" not in os.environ, reason="GYMFC_HOME is not set")
airsim = pytest.mark.skipif(not AIRSIM["link"], reason="AIRSIM_LINK is not set")


def errors_agree(scenario, controller, **options):
    there, here = (fly(scenario, controller, **each).metrics["mae_dps"] for each in (options, {}))
    np.testing.assert_allclose(there, here, rtol=0.15)


@gymfc
def test_gymfc_motor_order_axis_signs_and_units(tmp_path):
    check_motors(tmp_path, {"loop_hz": 1000}, rig="gymfc")


@gymfc
@pytest.mark.parametrize("controller", ["betaflight", "raearl"])
@pytest.mark.parametrize(
    "aircraft", [["airframe=nf1"], ["airframe=nf1_550g", "payload.mass_g=163"]]
)
def test_gymfc_errors_are_within_15_percent_of_the_builtin_rigs(controller, aircraft):
    scenario = load_scenario("steps", [*aircraft, "episodes=1", "gates=[]"])
    errors_agree(scenario, controller, rig="gymfc")


@airsim
def test_airsim_motor_order_axis_signs_and_units(tmp_path):
    check_motors(tmp_path, ON_AIRSIM, **AIRSIM, folder=tmp_path)


@airsim
@pytest.mark.parametrize("controller", ["betaflight", "learned"])
def test_airsim_errors_are_within_15_percent_of_the_builtin_rigs(controller, tmp_path):
    scenario = load_scenario("airsim_steps", ["episodes=1", "gates=[]"])
    errors_agree(scenario, controller, **AIRSIM, folder=tmp_path)


@airsim
@pytest.mark.parametrize("controller", ["geometric", "indi"])
def test_airsim_is_flown_along_a_figure_within_2_cm(controller, tmp_path):
    scenario = load_scenario("airsim_figure_eight", ["episodes=1", "gates=[]"])
    flights = fly(scenario, controller, **AIRSIM, folder=tmp_path)
    assert not flights.diverged[0] and flights.metrics["position_rms_m"][0] < 0.02


@airsim
@pytest.mark.parametrize("detections", ["simulator", "projected"])
def test_airsim_delivers(detections, tmp_path):
    scenario = load_scenario("delivery", ["episodes=1", "gates=[]"])
    flights = fly(scenario, "rmaddpg", **AIRSIM, detections=detections, folder=tmp_path)
    assert flights.metrics["completion_pct"] == [100]


@airsim
def test_airsim_vehicles_are_as_quick_at_any_height(tmp_path):
    forward = steady_delivery_policy(tmp_path / "forward.onnx", [1.5, 0, 0])
    pilot = f"controllers={{pilot: {{policy: {forward}}}}}"
    scenario = load_scenario("delivery", ["episodes=1", "gates=[]", "height_m=[1, 15]", pilot])
    flights = fly(scenario, **AIRSIM, detections="projected", folder=tmp_path)
    low, high = flights.traces[0].signals["position_m"][2, :, 0]
    assert high == pytest.approx(low, rel=0.02)
