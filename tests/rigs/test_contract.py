"""What every rig must do alike. Simulators and firmware are test servers on loopback sockets."""

import threading
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import psutil
import pytest

from firmware_bridge.delivery import FOCAL_PX, WIDTH_PX, slots_of
from harness.core.errors import InputError
from harness.rigs import RIGS
from harness.rigs.airsim.settings import delivery_settings, rate_settings
from harness.rigs.base import make_rig
from harness.rigs.choose import choose_rig
from harness.scenario.draw import draw
from harness.scenario.load import load_scenario
from harness.tasks import TASKS
from tests.rigs import gymfc_double
from tests.rigs.airsim_double import AirsimDouble
from tests.rigs.flying import (
    ON_AIRSIM,
    check_motors,
    fly,
    linear_policy,
    rate_scenario,
    steady_delivery_policy,
)
from tests.rigs.flying_autopilot import FlyingAutopilot


@dataclass
class Place:
    options: dict
    keys: dict  # what a rate scenario must say here
    pilot: dict  # a controller that tracks rates here

    def scenario(self, **keys):
        return rate_scenario(**{**self.keys, "controllers": {"pilot": self.pilot}, **keys})


def rigs_for(task, *, but=()):
    return [rig for rig in RIGS if RIGS[rig].class_for(TASKS[task].plant) and rig not in but]


@pytest.fixture
def place(request, tmp_path, monkeypatch):
    """A rig with whatever it talks to. A new entry of `RIGS` is tested without being listed."""
    rig, delivering = request.param, "deliver" in request.node.name
    options, keys = {"rig": rig}, {"loop_hz": 500}
    monkeypatch.setattr("harness.rigs.airsim.connect.cache_folder", tmp_path.joinpath)
    with ExitStack() as servers:
        if rig == "gymfc":
            gymfc_double.install(tmp_path / "gymfc", monkeypatch)
        elif rig == "airsim":
            settings = delivery_settings(0) if delivering else rate_settings(0.003, 0)
            options["link"], keys = servers.enter_context(AirsimDouble(settings)).link, ON_AIRSIM
        pilot = {"policy": linear_policy(tmp_path / "p.onnx", keys["loop_hz"], gain=0.001)}
        if rig == "autopilot":
            monkeypatch.setattr("harness.rigs.autopilot.motors.HEIGHT_M", 2.0)
            monkeypatch.setattr("harness.rigs.autopilot.session._BOOT_S", 0.3)
            # A hover that chases GPS noise would start each episode at another rate.
            monkeypatch.setattr("harness.rigs.autopilot.sensors._GPS_MPS", 0.0)
            boards = [servers.enter_context(FlyingAutopilot("px4")) for _ in range(1 + delivering)]
            options["link"] = ",".join(board.link for board in boards)
            keys, pilot = {"airframe": "quad_450"}, {"firmware": "px4"}
        yield Place(options, keys, pilot)


def on(rigs):
    return pytest.mark.parametrize("place", rigs, indirect=True)


@on(rigs_for("rate_tracking", but=["autopilot"]))  # stock firmware takes no motor commands
def test_motor_order_axis_signs_and_units(place, tmp_path):
    check_motors(tmp_path, place.keys, **place.options)


@on(rigs_for("rate_tracking"))
def test_a_gate_on_what_it_does_not_measure_is_refused(place):
    gates = [{"controller": "pilot", "metric": "missed_deadlines_pct", "max": 1}]
    with pytest.raises(InputError, match="does not measure missed_deadlines_pct"):
        make_rig(place.scenario(gates=gates), choose_rig(**place.options))


@on(rigs_for("rate_tracking"))
def test_each_axis_follows_its_own_stick(place):
    signals = fly(place.scenario(), **place.options).traces[0].signals
    assert signals["setpoint_dps"][-1] == pytest.approx([75, -38, 13], abs=0.1)
    assert signals["rate_dps"][-1] == pytest.approx([75, -38, 13], rel=0.15)


@on(rigs_for("rate_tracking"))
def test_an_episode_owes_nothing_to_the_one_before(place):
    flights = fly(place.scenario(episodes=2), **place.options)
    first, second = flights.metrics["mae_dps"]
    assert second == pytest.approx(first, rel=0.01)
    for trace in flights.traces:
        early = trace.t_s < 0.04
        # The last one ended at 75 deg/s. Firmware comes to rest by flying, so not exactly.
        np.testing.assert_allclose(trace.signals["rate_dps"][early], 0, atol=1)
        assert np.ptp(trace.signals["rpm"][early]) < 0.01 * trace.signals["rpm"][0, 0]


@on(rigs_for("rate_tracking", but=["builtin", "autopilot"]))  # firmware has no built-in twin
def test_noise_latency_and_link_faults_are_those_of_the_builtin_rig(place):
    faults = {"link": {"loss_pct": 50}, "gyro_bias": {"rate_dps": [20, 0, 0]}}
    scenario = place.scenario(noise={"gyro_dps": 5}, latency_ms=12, faults=faults)
    there, here = fly(scenario, **place.options), fly(scenario)
    assert there.metrics["mae_dps"] == pytest.approx(here.metrics["mae_dps"], rel=0.05)
    assert there.metrics["motor_activity"] == pytest.approx(here.metrics["motor_activity"], rel=0.1)
    calm = fly(place.scenario())
    assert there.metrics["mae_dps"] > 1.3 * calm.metrics["mae_dps"]


@on(["gymfc", "airsim"])
def test_a_nan_command_diverges_and_never_reaches_the_simulator(place, tmp_path):
    policy = linear_policy(tmp_path / "nan.onnx", place.keys["loop_hz"], offset=[np.nan] * 4)
    flights = fly(place.scenario(controllers={"pilot": {"policy": policy}}), **place.options)
    assert flights.diverged.all()
    assert np.isfinite(flights.traces[0].signals["rate_dps"]).all()


@on(rigs_for("rate_tracking"))
@pytest.mark.parametrize("interrupted", [False, True])
def test_closing_leaves_no_process_thread_or_socket(place, interrupted):
    def held():
        me = psutil.Process()
        clients = {c.laddr for c in me.net_connections() if c.status in ("ESTABLISHED", "NONE")}
        return {*me.children(recursive=True), *threading.enumerate(), *clients}

    scenario, before = place.scenario(), held()
    with ExitStack() as stack:
        if interrupted:
            stack.enter_context(pytest.raises(KeyboardInterrupt))
        with make_rig(scenario, choose_rig(**place.options)) as rig:
            assert held() <= before, "making a rig opens nothing"
            rig.fly(draw(scenario), "pilot")
            if interrupted:
                raise KeyboardInterrupt
    assert held() <= before


@on(rigs_for("delivery"))
def test_delivery_axes_units_cameras_and_reset(place, tmp_path):
    """Both drones go forward at 1 m/s and left at 0.5, and turn left at 2 deg/s."""
    policy = steady_delivery_policy(tmp_path / "steady.onnx", [1, 0.5, 2])
    quiet = "noise={gps_m: 0, detection_px: 0, false_positive_pct: 0}"
    course = ["spacing_m=4", "distance_m=12", "bearing_deg=0", "turn_deg=0", "height_m=2"]
    sets = [
        quiet,
        *course,
        "episodes=2",
        "gates=[]",
        f"controllers={{pilot: {{policy: {policy}}}}}",
    ]
    flights = fly(load_scenario("delivery", sets), **place.options)
    signals = flights.traces[0].signals

    np.testing.assert_allclose(signals["position_m"][0], [[0, 2], [0, -2]], atol=0.15)
    np.testing.assert_allclose(signals["observation"][0, :, :2], [[0, -4], [0, 4]], atol=0.3)
    _, left, _, right, _ = slots_of(signals["observation"][0])[0, 0, 1]  # the far marker
    assert (left + right) / 2 == pytest.approx(WIDTH_PX / 2 + FOCAL_PX * 4 / 12, abs=15)
    moved_m = signals["position_m"][5] - signals["position_m"][0]
    np.testing.assert_allclose(moved_m, [[3.5, 2.0]] * 2, rtol=0.2)
    np.testing.assert_allclose(signals["yaw_deg"][5], 7.2, rtol=0.25)
    first, second = flights.metrics["marker_error_m"]
    assert second == pytest.approx(first, rel=0.05)
