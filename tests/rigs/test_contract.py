"""What every task and rig must do alike. Simulators and firmware are test servers."""

import json
import threading
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import psutil
import pytest

import harness
from firmware_bridge.delivery import FOCAL_PX, WIDTH_PX, slots_of
from harness.core.errors import InputError
from harness.judge.store import read_record
from harness.rigs import RIGS
from harness.rigs.airsim.settings import delivery_settings, rate_settings
from harness.rigs.base import make_rig
from harness.rigs.choose import choose_rig
from harness.rigs.plants import VELOCITIES
from harness.scenario.draw import draw
from harness.scenario.load import from_data, load_scenario
from harness.tasks import TASKS
from tests.rigs import gymfc_double, toy
from tests.rigs.airsim_double import AirsimDouble
from tests.rigs.flying import (
    ON_AIRSIM,
    check_motors,
    fly,
    linear_policy,
    rate_scenario,
    steady_delivery_policy,
    write_graph,
)
from tests.rigs.flying_autopilot import FlyingAutopilot
from tests.tasks.position.pilots import height_policy


@dataclass
class Place:
    task: str
    options: dict
    keys: dict  # what a rate scenario must say here
    pilot: dict  # a controller that tracks rates here

    def scenario(self, **keys):
        return rate_scenario(**{**self.keys, "controllers": {"pilot": self.pilot}, **keys})


def rigs_for(task, *, but=()):
    plant = TASKS[task].plant if task in TASKS else None
    return [(rig, task) for rig in RIGS if RIGS[rig].class_for(plant) and rig not in but]


@pytest.fixture
def place(request, tmp_path, monkeypatch):
    """A rig with whatever it talks to. A new entry of `RIGS` is tested without being listed."""
    rig, task = request.param
    toy.install(monkeypatch)
    delivering = TASKS[task].plant == VELOCITIES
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
        yield Place(task, options, keys, pilot)


def on(rigs):
    return pytest.mark.parametrize("place", rigs, indirect=True, ids="-".join)


def example(place, folder):
    """Three short episodes of the place's task, with a controller named `pilot`."""
    usual = {"name": "contract", "task": place.task, "episodes": 3, "first_episode": 5, "gates": []}
    if place.task == "rate_tracking":
        move = {"at_s": 0.02, "roll": {"uniform": [0.1, 0.3]}}
        return place.scenario(
            **usual, maneuver={"kind": "moves", "duration_s": 0.2, "moves": [move]}
        )
    if place.task == "delivery":
        keys, policy = (
            {"height_m": 2, "spacing_m": 6.8},
            steady_delivery_policy(folder / "e.onnx", [0, 0, 30]),
        )
    elif place.task == "position_tracking":
        hover = {"kind": "hover", "duration_s": 0.2}
        keys = {"airframe": "x500", "settle_s": 0, "trajectory": hover, "noise": {"gps_m": 0.3}}
        policy = height_policy(folder / "e.onnx")
        if place.options["rig"] in ("airsim", "autopilot"):  # each has an aircraft of its own
            pilot = place.pilot if "firmware" in place.pilot else {"scripted": "geometric"}
            keys |= {**place.keys, "noise": {}}
            return from_data({**usual, **keys, "controllers": {"pilot": pilot}})
    elif place.task == "gymnasium":
        pytest.importorskip("gymnasium")
        nodes = [("MatMul", "observation", "gains", "action"), ("Identity", "state", "next_state")]
        tensors = {"observation": 3, "state": 1}, {"action": 1, "next_state": 1}
        keys = {"env": "Pendulum-v1", "max_steps": 20, "success": {"steps": 20}}
        policy = write_graph(folder / "e.onnx", nodes, *tensors, {"gains": [[0], [-2], [-1]]})
    else:
        assert place.task == "toy", "a new task needs an example here"
        keys, policy = {"start_m": {"uniform": [1, 9]}}, toy.policy(folder / "e.onnx")
    return from_data({**usual, **keys, "controllers": {"pilot": {"policy": policy}}})


def held():
    me = psutil.Process()
    clients = {c.laddr for c in me.net_connections() if c.status in ("ESTABLISHED", "NONE")}
    return {*me.children(recursive=True), *threading.enumerate(), *clients}


@on([pair for task in (*TASKS, "toy") for pair in rigs_for(task)])
def test_a_rig_flies_every_task_whose_plant_it_supplies(place, tmp_path):
    scenario = example(place, tmp_path)
    config, before = choose_rig(**place.options), held()
    with make_rig(scenario, config) as rig:
        assert held() <= before, "making a rig opens nothing"
        flights = rig.fly(draw(scenario), "pilot", traces="all")
    assert held() <= before, "closing leaves no process, thread or socket"

    assert flights.diverged.tolist() == [False] * 3
    assert rig.task.metrics[0].name in flights.metrics.keys() <= rig.measures("pilot")
    assert {values.shape for values in flights.metrics.values()} == {(3,)}
    json.dumps(flights.facts)
    traced = sorted(trace.episode for trace in flights.traces)
    assert traced == ([5, 6, 7] if rig.task.notable(flights) else [])
    if None in config.classes:  # it leaves the physics to the task, so the flights are the same
        for name, values in fly(scenario).metrics.items():
            np.testing.assert_allclose(flights.metrics[name], values, 1e-3, 1e-6, err_msg=name)


@on([("builtin", task) for task in (*TASKS, "toy")])
def test_an_episode_is_the_same_alone_and_only_chosen_ones_are_traced(place, tmp_path):
    scenario = example(place, tmp_path)
    rig = make_rig(scenario)
    together, alone = rig.fly(draw(scenario), "pilot", [6]), rig.fly(draw(scenario, [6]), "pilot")
    for name, values in alone.metrics.items():
        np.testing.assert_allclose(together.metrics[name][1:2], values, 1e-4, err_msg=name)
    assert [trace.episode for trace in together.traces] == [6] * len(alone.traces)
    assert not rig.fly(draw(scenario), "pilot", traces=False).traces


@pytest.mark.parametrize("rig", [rig for rig in RIGS if None not in RIGS[rig].classes])
def test_a_task_of_schema_metrics_and_fly_runs_where_it_needs_no_plant(rig, monkeypatch):
    toy.install(monkeypatch)
    scenario = {
        "name": "toy",
        "task": "bare_toy",
        "start_m": {"uniform": [1, 2]},
        "controllers": {"pilot": {"halving": True}},
        "gates": [{"controller": "pilot", "metric": "left_m", "max": 0.01}],
    }
    record = harness.run(scenario)
    assert record.verdict == "pass"
    assert [t.label for t in record.flights["pilot"].traces] == ["typical", "worst", "first"]
    with pytest.raises(InputError, match="cannot fly the bare_toy task; these can: builtin, comp"):
        harness.run(scenario, rig=rig)


@pytest.mark.parametrize("rig", RIGS)
def test_an_option_that_a_rig_lacks_is_refused(rig, tmp_path):
    values = {"link": "tcp:127.0.0.1:1", "baud": 57600, "realtime": True, "shared_network": True}
    for key in values.keys() - RIGS[rig].model_fields.keys():
        with pytest.raises(InputError, match=f"{key}: the {rig} rig has no such option"):
            choose_rig(rig, **{key: values[key]})
        (tmp_path / "rig.yaml").write_text(f"rig: {rig.upper()}\n{key}: {values[key]}\n")
        with pytest.raises(InputError, match=f"rig.yaml:2: {key}: the {rig} rig has no such"):
            choose_rig(str(tmp_path / "rig.yaml"))


def test_run_keeps_every_trace_when_asked_and_stores_them(tmp_path):
    harness.run(rate_scenario(episodes=40), traces="all", out=tmp_path / "all")
    traces = read_record(tmp_path / "all").flights["pilot"].traces
    assert sorted(trace.episode for trace in traces) == list(range(40))
    with pytest.raises(InputError, match="`traces` is 'notable' or 'all'"):
        harness.run(rate_scenario(), traces="every")


def test_a_rig_file_cannot_say_that_the_propellers_are_off(tmp_path):
    (tmp_path / "rig.yaml").write_text("rig: autopilot\nprops_off: true\n")
    with pytest.raises(InputError, match="for each run with --props-off"):
        choose_rig(str(tmp_path / "rig.yaml"))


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


@on([("gymfc", "rate_tracking"), ("airsim", "rate_tracking")])
def test_a_nan_command_diverges_and_never_reaches_the_simulator(place, tmp_path):
    policy = linear_policy(tmp_path / "nan.onnx", place.keys["loop_hz"], offset=[np.nan] * 4)
    flights = fly(place.scenario(controllers={"pilot": {"policy": policy}}), **place.options)
    assert flights.diverged.all()
    assert np.isfinite(flights.traces[0].signals["rate_dps"]).all()


@on(rigs_for("rate_tracking"))
def test_ctrl_c_leaves_no_process_thread_or_socket(place):
    scenario, before = place.scenario(), held()
    with pytest.raises(KeyboardInterrupt), make_rig(scenario, choose_rig(**place.options)) as rig:
        rig.fly(draw(scenario), "pilot")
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
