import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from harness.core.errors import InputError, RigError
from harness.core.flights import PartialFlightError
from harness.core.shipped import locate
from harness.rigs.airsim import clock, rpc
from harness.rigs.airsim.settings import delivery_settings, rate_settings, read_running
from harness.rigs.base import make_rig
from harness.rigs.choose import choose_rig
from harness.scenario.load import load_scenario, to_yaml
from tests.firmware_bridge.sockets import free_port
from tests.rigs.airsim_double import AirsimDouble
from tests.rigs.flying import ON_AIRSIM, fly, rate_scenario

FAMILIES = ["AirSim", "Colosseum", "Cosys-AirSim"]
RATE, DELIVERY = rate_settings(0.003, 0), delivery_settings(0)


@pytest.fixture(autouse=True)
def scratch_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.rigs.airsim.connect.cache_folder", tmp_path.joinpath)


def delivery(*sets):
    return load_scenario("delivery", ["episodes=1", "gates=[]", *sets])


def fly_rate(server, **keys):
    with server:
        return fly(rate_scenario(**ON_AIRSIM | keys), rig="airsim", link=server.link)


@pytest.mark.parametrize("family", FAMILIES)
def test_rate_tracking_holds_its_step_on_a_clock_that_falls_short(family):
    facts = fly_rate(AirsimDouble(RATE, family)).facts
    assert (facts["simulator"], facts["overrun_steps_pct"]) == (family, 0)
    assert facts["shortest_step_ms"] == facts["longest_step_ms"] == 3


def test_motor_noise_and_1_khz_fly_on_a_slowed_clock():
    keys = {"loop_hz": 1000, "latency_ms": 1, "noise": {"motor_pct": 10}}
    there = fly_rate(AirsimDouble(rate_settings(0.001, 0)), **keys)
    here = fly(rate_scenario(**ON_AIRSIM | keys))
    assert there.facts["step_ms"] == 1
    assert there.metrics["mae_dps"] == pytest.approx(here.metrics["mae_dps"], rel=0.1)


def test_a_falling_vehicle_is_kept_off_the_ground():
    move = {"at_s": 0, "throttle": 0, "roll": 0.3}
    maneuver = {"kind": "moves", "duration_s": 3, "moves": [move]}
    assert fly_rate(AirsimDouble(RATE), maneuver=maneuver).metrics["final_error_dps"] < 5


@pytest.mark.parametrize("family", FAMILIES)
def test_delivery_flies_on_the_simulators_detections_and_cleans_up(family):
    with AirsimDouble({**DELIVERY, "Wind": {"X": 2}}, family) as server:
        server.objects["HarnessMarkerA_7"] = [np.array([5.0, 0, 0]), np.ones(3)]  # a killed run's
        flights = fly(delivery(), "scripted", rig="airsim", link=server.link)
    assert flights.metrics["completion_pct"] == [100]
    assert flights.facts["detections"] == "simulator"
    assert (server.objects, server.paused, server.wind.tolist()) == ({}, False, [2, 0, 0])
    assert not any(vehicle.armed for vehicle in server.vehicles.values())


def test_a_server_without_cameras_is_refused_unless_detections_are_projected(cli):
    command = ["run", "delivery", "--set", "episodes=1", "--set", "gates=[]", "--json", "--link"]
    with AirsimDouble(DELIVERY, cameras=False) as server:
        refused = cli(*command, server.link, "--rig", "airsim")
        flown = cli(*command, server.link, "--rig", "airsim_projected")
    assert refused.returncode == 3
    assert "airsim_projected" in json.loads(refused.stdout)["error"]
    assert flown.returncode == 0
    assert (
        json.loads(flown.stdout)["controllers"]["scripted"]["metrics"]["completion_pct"]["mean"]
        == 100
    )


def test_an_absent_simulator_is_exit_3_and_leaves_the_settings_to_start_it_with(cli, tmp_path):
    (tmp_path / "s.yaml").write_text(to_yaml(rate_scenario(**ON_AIRSIM | {"loop_hz": 100})))
    port = free_port()
    result = cli(
        "run",
        "s.yaml",
        "--rig",
        "airsim",
        "--link",
        f"tcp:127.0.0.1:{port}",
        "--out",
        "a b",
        "--json",
    )
    assert result.returncode == 3
    path = tmp_path / "a b" / "settings.json"
    assert f"-settings='{path}'" in json.loads(result.stdout)["error"]
    settings = json.loads(path.read_text())
    assert settings["ApiServerPort"] == port
    assert fly_rate(AirsimDouble(settings), loop_hz=100).facts["step_ms"] == 2.5


@pytest.mark.parametrize(
    ("loops_hz", "latency_ms", "step_ms"),
    [
        ([333.333], 3, 3),
        ([333.333], 12, 3),
        ([333.333], 4, 1.5),  # steps of 3 ms would fly it as 3
        ([333.333], {"uniform": [3, 6]}, 1),
        ([100], 3, 2.5),
        ([1000, 250], 3, 1),
        ([250, 100], 4, 2),
    ],
)
def test_the_settings_hold_every_loop_and_the_latency(loops_hz, latency_ms, step_ms, tmp_path):
    controllers = {str(hz): {"betaflight": "defaults", "loop_hz": hz} for hz in loops_hz}
    scenario = rate_scenario(airframe="airsim", latency_ms=latency_ms, controllers=controllers)
    options = choose_rig("airsim", link=f"tcp:127.0.0.1:{free_port()}")
    with pytest.raises(RigError, match="cannot be reached"):
        make_rig(scenario, options, tmp_path).plant()
    written = (tmp_path / "settings.json").read_text()
    assert json.loads(written)["LocalHostIp"] == "127.0.0.1"
    assert read_running(written).physics_step_s == pytest.approx(step_ms / 1000, rel=1e-4)


def test_a_running_simulator_that_would_shorten_the_latency_is_refused():
    with pytest.raises(RigError, match="steps every 3 ms"):
        fly_rate(AirsimDouble(RATE), latency_ms=4)


def test_a_running_simulator_in_thinner_air_is_refused():
    with pytest.raises(RigError, match="OriginGeopoint at 2000 m"):
        fly_rate(AirsimDouble(RATE | {"OriginGeopoint": {"Altitude": 2000}}))


def test_good_episodes_do_not_cover_for_one_that_overran():
    server = AirsimDouble(RATE)
    resets = server.methods.count
    server.fault = lambda calls: "overrun" if calls % 7 == 0 and resets("reset") == 4 else None
    with pytest.raises(PartialFlightError, match="cannot hold this rate") as failure:
        fly_rate(server, episodes=5)
    assert len(failure.value.flights.diverged) == 3


def test_a_simulator_that_runs_on_once_is_not_scored():
    server = AirsimDouble(DELIVERY)
    continued = server.methods.count
    server.fault = lambda calls: (
        "run on" if calls < 1500 and continued("simContinueForTime") == 200 else None
    )
    with server, pytest.raises(RigError, match="ran on for"):
        fly(delivery(), "scripted", rig="airsim", link=server.link, detections="projected")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_collision_loses_its_episode_and_no_other(family):
    class Obstructed(AirsimDouble):
        def touches(self, vehicle):  # in the first episode, once it is well under way
            return self.methods.count("reset") == 1 and abs(vehicle.rate[0]) > 0.5

    flights = fly_rate(Obstructed(RATE, family), episodes=2)
    assert [flights.cause(n) for n in range(2)] == ["it hit something in AirSim", ""]


def test_a_drone_that_flies_through_a_tree_is_lost():
    class Wooded(AirsimDouble):
        def touches(self, vehicle):
            return vehicle is self.vehicles["Drone2"] and 1 < vehicle.position[0] < 1.2

    scenario = delivery("bearing_deg=0")
    with Wooded(DELIVERY) as server:
        flights = fly(scenario, "scripted", rig="airsim", link=server.link, detections="projected")
    assert flights.cause(0) == "it hit something in AirSim"


def test_a_drone_that_reaches_its_marker_on_the_ground_has_not_delivered():
    class Sinking(AirsimDouble):
        def moveByVelocity(self, north, east, down, *rest):
            super().moveByVelocity(north, east, 2 if north and "Drone2" in rest else down, *rest)

    with Sinking(DELIVERY) as server, pytest.raises(RigError, match=r"'Drone2' was .* off its"):
        fly(delivery(), "scripted", rig="airsim", link=server.link, detections="projected")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("freeze", "did not answer.*start AirSim"),
        ("die", "closed the connection.*start AirSim"),
        ("stall", "clock stands still.*start AirSim"),
        ("overrun", "cannot hold this rate"),
    ],
)
def test_a_failing_simulator_is_a_rig_error(fault, message, monkeypatch):
    monkeypatch.setattr(rpc, "PATIENCE_S", 1.0)
    monkeypatch.setattr(clock, "PATIENCE_S", 0.2)
    with pytest.raises(RigError, match=message):
        fly_rate(AirsimDouble(RATE, fault=lambda calls: fault if calls > 200 else None))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Vehicles": {"Board": {"VehicleType": "PX4Multirotor"}}}, "PX4Multirotor"),
        ({"ClockSpeed": 0.8}, "steps every 2.4 ms"),
        ({"SimMode": "Car"}, "SimMode"),
    ],
)
def test_other_settings_are_refused_before_anything_is_touched(changes, message):
    server = AirsimDouble({**RATE, **changes})
    with pytest.raises(RigError, match=message):
        fly_rate(server)
    assert all(method.startswith(("get", "simGet")) for method in server.methods)


def test_delivery_needs_two_vehicles():
    with AirsimDouble(RATE) as server, pytest.raises(RigError, match="needs two"):
        fly(delivery(), "scripted", rig="airsim", link=server.link)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"airframe": "nf1"}, "airframe: airsim"),
        ({"payload": {"mass_g": 100}}, "payload.mass_g"),
        ({"faults": {"inertia_error_pct": [0, 0, 10]}}, "faults.inertia_error_pct"),
        ({"faults": {"wind": {"gust_mps": 1}}}, "faults.wind.gust_mps"),
        ({"latency_ms": 0}, "latency_ms"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(keys, named):
    with pytest.raises(InputError, match=named):
        make_rig(rate_scenario(**ON_AIRSIM | keys), choose_rig("airsim"))


def test_a_fault_written_as_zeros_is_no_fault():
    scenario = rate_scenario(**ON_AIRSIM, faults={"inertia_error_pct": [0, 0, 0]})
    assert make_rig(scenario, choose_rig("airsim")).controllers.keys() == {"pilot"}


def test_delivery_refuses_another_lag():
    with pytest.raises(InputError, match="lag_s"):
        make_rig(delivery("lag_s=0.8"), choose_rig("airsim"))


def test_the_shipped_policy_passes_its_scenario_on_the_builtin_rig(cli):
    assert cli("run", "airsim_steps").returncode == 0


def test_the_shipped_policy_is_fine_tuned_on_it(cli, tmp_path):
    options = ["--init", "learned_airsim", "--steps", 100, "--set", "episodes=1", "--out", "a"]
    with AirsimDouble(RATE) as server:
        done = cli("train", "airsim_steps", "--rig", "airsim", "--link", server.link, *options)
    assert done.returncode == 0, done.stderr
    assert server.methods.count("moveByMotorPWMs") > 100
    folders = locate("policy", "learned_airsim"), tmp_path / "a"
    before, after = (load_file(folder / "weights.safetensors") for folder in folders)
    assert any((before[name] != after[name]).any() for name in before)
