"""Position tracking by a test autopilot's own loop, and on a test AirSim."""

import numpy as np
import pytest

from firmware_bridge.mavlink.wire import position_target
from harness.core.errors import InputError, RigError
from harness.rigs.airsim.settings import rate_settings
from harness.rigs.autopilot import proof, sensors, session, simulator
from harness.rigs.base import make_rig
from harness.rigs.choose import choose_rig
from tests.firmware_bridge.autopilot_double import Autopilot
from tests.firmware_bridge.wires import Udp, eventually
from tests.rigs.airsim_double import AirsimDouble
from tests.rigs.flying import ON_AIRSIM, fly
from tests.rigs.flying_autopilot import FlyingAutopilot
from tests.rigs.test_autopilot import assert_only_asked_for_telemetry
from tests.tasks.position.pilots import BRIEF_HOVER, position

START_M = np.array([3, 1, 2])


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(session, "_BOOT_S", 0.3)
    monkeypatch.setattr(proof, "TURNS", 1)
    monkeypatch.setattr(sensors, "_BARO_M", 0.0)  # the test autopilot does not filter its height
    monkeypatch.setattr(simulator.ArduPilotJson, "hz", 250.0)


def by_firmware(name="px4", **keys):
    pilots = {"pilot": {"firmware": name}, "other": {"scripted": "geometric"}}
    return position(**{"airframe": "quad_450", "controllers": pilots, "episodes": 1, **keys})


def on_airsim(**keys):
    pilots = {"pilot": {"scripted": "indi"}}
    return position(**{**ON_AIRSIM, "controllers": pilots, "episodes": 1, **keys})


def climbing_turn(folder, seconds):
    """From rest, forward, to the right and up, each by another distance."""
    share = (1 - np.cos(np.linspace(0, np.pi, 21))) / 2
    rows = np.c_[np.linspace(0, seconds, 21), np.outer(share, [0.6, -0.4, 0.25]) + START_M]
    np.savetxt(folder / "path.csv", rows, delimiter=",", header="t_s,x_m,y_m,z_m", comments="")
    return {"trajectory": {"kind": "csv", "path": str(folder / "path.csv")}, "settle_s": 0}


@pytest.mark.parametrize("name", ["px4", "ardupilot"])
def test_firmware_follows_the_path_in_its_own_frame_and_is_disarmed(name, tmp_path):
    scenario = by_firmware(name, **climbing_turn(tmp_path, 3))
    with FlyingAutopilot(name) as autopilot:
        flights = fly(scenario, rig="autopilot", link=autopilot.link)
    signals = flights.traces[0].signals
    assert not flights.diverged[0] and flights.facts["firmware"] == name
    np.testing.assert_allclose(signals["position_m"][-1], [3.6, 0.6, 2.25], atol=0.15)
    np.testing.assert_allclose(
        signals["believed_m"][:, :2], signals["position_m"][:, :2], atol=0.03
    )
    assert not autopilot.firmware.armed and "out_of_range_pct" not in flights.metrics


def test_firmware_meets_the_scenarios_gps_and_rope():
    jump = {"gps_jump": {"size_m": 0.5, "heading_deg": 90, "start_s": 0.1}}
    scenario = by_firmware(
        "ardupilot",
        trajectory={"kind": "hover", "duration_s": 0.5},
        settle_s=3.5,
        noise={"gps_m": 0.001},
        faults=jump,
        payload={"mass_g": 30, "rope_m": 0.5, "swing_deg": 20},
    )
    with FlyingAutopilot("ardupilot") as autopilot:
        flights = fly(scenario, rig="autopilot", link=autopilot.link)
    signals = flights.traces[0].signals
    assert signals["position_m"][-1, 1] == pytest.approx(-0.5, abs=0.1)
    assert signals["believed_m"][-1, 1] == pytest.approx(0, abs=0.1)
    assert flights.metrics["swing_max_deg"][0] >= 19 and signals["tension_n"].mean() > 0.25


def test_a_real_aircraft_gets_no_position_setpoint_and_is_not_armed():
    with FlyingAutopilot("px4") as simulated, Autopilot("px4", Udp()) as real:
        link = f"{real.url}+{simulated.simulator_url}"
        with pytest.raises(RigError, match="may be a real aircraft"):
            fly(by_firmware(**BRIEF_HOVER), rig="autopilot", link=link)
    assert_only_asked_for_telemetry(real)


def test_firmware_that_does_not_say_where_it_is_is_disarmed():
    with FlyingAutopilot("ardupilot") as autopilot:
        autopilot.firmware.place = lambda: None
        with pytest.raises(RigError, match="does not say where it is"):
            fly(by_firmware("ardupilot", **BRIEF_HOVER), rig="autopilot", link=autopilot.link)
    assert not autopilot.firmware.armed and autopilot.firmware.setpoint.type_mask & 7


def test_a_position_setpoint_is_the_one_that_mavsdk_sends():
    mavsdk = pytest.importorskip("mavsdk")
    from mavsdk.plugins import offboard

    with Autopilot("px4", Udp()) as autopilot:
        station = mavsdk.Mavsdk(mavsdk.Configuration.create_manual(255, 190, True))
        try:
            station.add_any_connection(f"udpin://127.0.0.1:{autopilot.wire.port}")
            plugin = offboard.Offboard(station.first_autopilot(20))
            plugin.set_position_velocity_acceleration_ned(
                offboard.PositionNedYaw(1, -2, -3, 0),
                offboard.VelocityNedYaw(4, -5, -6, 0),
                offboard.AccelerationNed(7, -8, -9),
            )
            eventually(lambda: autopilot.firmware.setpoint)
        finally:
            station.destroy()
    ours = position_target(0, (1, 1), [[1, 2, 3], [4, 5, 6], [7, 8, 9]]).to_dict()
    assert autopilot.firmware.setpoint.to_dict() | {"time_boot_ms": 0} == ours


def test_other_controllers_fly_as_on_the_builtin_rig_and_say_so():
    there = fly(by_firmware(**BRIEF_HOVER), "other", rig="autopilot")
    here = fly(position(airframe="quad_450", episodes=1, **BRIEF_HOVER), "it")
    assert there.facts["flown"] == "without firmware"
    assert there.metrics["position_rms_m"] == pytest.approx(here.metrics["position_rms_m"])


def test_a_controller_flies_a_path_on_airsim_as_on_the_builtin_rig(tmp_path):
    scenario = on_airsim(**climbing_turn(tmp_path, 1.5))
    with AirsimDouble(rate_settings(0.003, 0)) as server:
        there = fly(scenario, rig="airsim", link=server.link, folder=tmp_path)
    here = fly(scenario).traces[0].signals
    assert not there.diverged[0]
    for name, within in {"position_m": 0.005, "attitude": 0.01}.items():
        np.testing.assert_allclose(there.traces[0].signals[name], here[name], atol=within)


def test_airsim_is_given_the_wind_and_the_estimator_its_accelerometer(tmp_path):
    keys = {"faults": {"wind": {"speed_mps": 10, "heading_deg": 90}}, "noise": {"gps_m": 0.01}}
    scenario = on_airsim(**keys, **BRIEF_HOVER, controllers={"pilot": {"scripted": "geometric"}})
    winds = []
    with AirsimDouble(rate_settings(0.003, 0)) as slow, pytest.raises(RigError, match="need 1 ms"):
        fly(scenario, rig="airsim", link=slow.link, folder=tmp_path)
    with AirsimDouble(rate_settings(0.001, 0), fault=lambda _: winds.append(server.wind)) as server:
        signals = fly(scenario, rig="airsim", link=server.link, folder=tmp_path).traces[0].signals
    np.testing.assert_allclose(winds[len(winds) // 2], [0, -10, 0], atol=0.02)
    assert signals["position_m"][-1, 1] - signals["position_m"][0, 1] > 0.01
    np.testing.assert_allclose(
        signals["believed_m"][:, :2], signals["position_m"][:, :2], atol=0.03
    )


MARGIN = [{"controller": "pilot", "metric": "gain_margin_db", "min": 6}]
GPS = {"noise__gps_m": 1}


@pytest.mark.parametrize(
    ("rig", "keys", "words"),
    [
        ("autopilot", {**GPS, "faults__gps_dropout__loss_pct": 50}, "faults.gps_dropout.loss_pct"),
        ("autopilot", {**GPS, "sensors__gps__delay_ms": 0}, "sensors.gps.delay_ms"),
        ("autopilot", {"loop_hz": 100}, "keeps its own rate"),
        ("autopilot", {"trajectory__laps": 30}, "over 120 s"),
        ("autopilot", {"gates": MARGIN}, "not measure gain_margin_db"),
        ("builtin", {}, "only with --rig autopilot"),
        ("airsim", {"payload": {"mass_g": 100, "rope_m": 1}}, "payload.mass_g"),
        ("airsim", {"drag_area_cm2": 100}, "drag_area_cm2"),
        ("airsim", {"faults__battery__drop_pct": 10}, "faults.battery.drop_pct"),
        ("airsim", {"airframe": "x500"}, "this airframe"),
        ("airsim", {"gates": MARGIN}, "not measure gain_margin_db"),
    ],
)
def test_what_a_rig_cannot_do_is_refused_by_name(rig, keys, words):
    scenario = (on_airsim if rig == "airsim" else by_firmware)(**keys)
    with pytest.raises(InputError, match=words):
        make_rig(scenario, choose_rig(rig))
