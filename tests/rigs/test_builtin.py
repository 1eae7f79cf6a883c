import tracemalloc

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import harness
from harness.controllers.base import LoadedController, load_controller
from harness.core.shipped import ROOT
from harness.rigs.base import make_rig
from harness.rigs.batches import one_by_one
from harness.scenario.draw import draw
from harness.scenario.load import to_data
from harness.tasks.rate.loop.stepped import fly_stepped
from harness.testing.strategies import rate_inputs, rate_scenarios
from tests.rigs.flying import write_graph
from tests.scenarios import BETAFLIGHT, flown, small

BOTH = {**BETAFLIGHT, "raearl": {"policy": "raearl_nf1"}}
quick = settings(
    max_examples=12, deadline=None, derandomize=True, database=None, phases=[Phase.generate]
)


@pytest.fixture(scope="module")
def faulty():
    """Every fault, each in a range."""
    changes = {"maneuver.duration_s": 4, "episodes": 300, "controllers": BOTH, "gates": []}
    return harness.load("train_nf1", {**changes, "link_hz": {"uniform": [50, 400]}})


def assert_same(left, right, rows=slice(None)):
    for name, values in right.metrics.items():
        np.testing.assert_array_equal(left.metrics[name][rows], values, err_msg=name)


@pytest.mark.parametrize("loop_hz", [500, 1000, 3200])
def test_the_fused_loop_equals_the_stepped_one(faulty, loop_hz):
    scenario = harness.load(faulty, {"controllers.betaflight.loop_hz": loop_hz, "episodes": 70})
    stepped = fly_stepped(draw(scenario), load_controller(scenario, "betaflight").start())
    assert_same(make_rig(scenario).fly(draw(scenario), "betaflight", traces=False), stepped)


@pytest.mark.parametrize("controller", BOTH)
def test_one_thread_equals_two(faulty, controller, monkeypatch):
    results = []
    for threads in "12":
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        results.append(make_rig(faulty).fly(draw(faulty), controller, traces=False))
    assert_same(*results)


def test_an_episode_depends_only_on_its_seed_and_index(faulty):
    rig = make_rig(faulty)
    everything = rig.fly(draw(faulty), "betaflight")
    assert_same(everything, rig.fly(draw(faulty, [257, 3]), "betaflight"), [257, 3])
    assert len(set(everything.metrics["mae_dps"])) == 300
    worst = everything.traces[1]
    assert (worst.label, worst.episode) == ("worst", everything.metrics["mae_dps"].argmax())


def test_all_controllers_get_the_same_sticks_and_noise():
    record = harness.run(small(episodes=1, noise__gyro_dps=2, controllers=BOTH))
    left, right = (flights.traces[0].signals for flights in record.flights.values())
    assert (left["setpoint_dps"] == right["setpoint_dps"]).all()
    noises = [each["gyro_dps"] - each["rate_dps"] for each in (left, right)]
    assert noises[0] == pytest.approx(noises[1], abs=1e-3)


@pytest.mark.parametrize("controller", BOTH)
def test_reversed_propellers_fly_as_well(controller):
    usual, reversed_ = (
        flown(small(controllers=BOTH, airframe__yaw_reversed=flag), controller).metrics["mae_dps"]
        for flag in (False, True)
    )
    assert reversed_.mean() == pytest.approx(usual.mean(), rel=0.15)


def test_memory_does_not_grow_with_flight_length():
    def peak(duration_s):
        scenario = small(maneuver__duration_s=duration_s)
        tracemalloc.start()
        make_rig(scenario).fly(draw(scenario), "betaflight", traces=False)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(2)
    assert peak(200) < 1.1 * peak(2)


@quick
@given(rate_scenarios(duration_s=1.5))
def test_equal_seeds_give_equal_flights(scenario):
    assert_same(flown(scenario), flown(harness.load(to_data(scenario))))


@quick
@given(rate_scenarios(duration_s=1.5).filter(lambda scenario: scenario.maneuver.kind == "moves"))
def test_a_mirrored_aircraft_flies_the_mirrored_flight(scenario):
    # GymFC's small rolling moment ignores each rotor's direction, so it has a handedness.
    calm = harness.load(scenario, {"noise": {}, "airframe.rotor.rolling_n_s2": 0})
    mirror = {"payload.offset_mm.1": -calm.payload.offset_mm[1]} if calm.payload.mass_g else {}
    for number, move in enumerate(calm.maneuver.moves):
        mirror |= {
            f"maneuver.moves.{number}.roll": -move.roll,
            f"maneuver.moves.{number}.yaw": -move.yaw,
        }
    left, right = (flown(each).traces[0].signals for each in (calm, harness.load(calm, mirror)))
    assert right["rate_dps"] == pytest.approx(left["rate_dps"] * [-1, 1, -1], abs=0.01)
    assert right["motors"] == pytest.approx(left["motors"][:, [2, 3, 0, 1]], abs=1e-3)


@pytest.mark.parametrize("name", BOTH)
@settings(quick, max_examples=40)
@given(ticks=rate_inputs(8).map(lambda inputs: [inputs] * 5), calm=rate_inputs(8))
def test_commands_stay_in_range_for_any_finite_input(name, ticks, calm):
    controller = load_controller(small(controllers=BOTH), name).start()
    controller.reset(calm)
    for inputs in [*ticks, calm]:
        motors = controller.step(inputs)
        assert ((motors >= 0) & (motors <= 1)).all()


def test_a_tune_saturates_at_its_own_idle_and_limit():
    def saturation(throttle, **settings):
        moves = [{"at_s": 0, "throttle": throttle, "roll": 0.3}, {"at_s": 1.2, "roll": -0.3}]
        moves[1]["throttle"] = throttle
        scenario = small(
            controllers={"betaflight": {"betaflight": "defaults", "set": settings}},
            maneuver={"kind": "moves", "duration_s": 2, "moves": moves},
        )
        stepped = fly_stepped(draw(scenario), load_controller(scenario, "betaflight").start())
        assert_same(flown(scenario), stepped)
        return stepped.metrics["saturation_pct"].min()

    assert saturation(0, dshot_idle_value=900) > 90
    assert saturation(1, motor_output_limit=80) > 90
    assert saturation(0.5, dshot_idle_value=900, motor_output_limit=80) < 10


def test_a_policy_that_looks_at_other_episodes_is_refused(tmp_path):
    nodes = [
        ("ReduceMean", "throttle", "of_all"),
        ("Add", "of_all", "state", "motors"),
        ("Identity", "state", "next_state"),
    ]
    inputs = {"setpoint_dps": 3, "gyro_dps": 3, "throttle": 1, "state": 4}
    outputs = {"motors": 4, "next_state": 4}
    path = write_graph(tmp_path / "p.onnx", nodes, inputs, outputs, {}, loop_hz=1000)
    with pytest.raises(harness.InputError, match="only on its own input"):
        harness.run(small(controllers={"p": {"policy": path}}))


@pytest.mark.parametrize("trouble", [KeyboardInterrupt, harness.RigError])
def test_episodes_flown_one_by_one_outlive_the_trouble_after_them(trouble):
    scenario = small(episodes=5)

    def fly_one(episode, traced):
        if episode.index[0] == 3:
            raise trouble
        return fly_stepped(episode, load_controller(scenario, "betaflight").start())

    with pytest.raises(trouble) as raised:
        one_by_one(draw(scenario), fly_one)
    assert_same(flown(scenario), raised.value.flights, slice(3))


@pytest.mark.parametrize("stage", ["traces", "margins"])
def test_finished_episodes_outlive_a_failure_in_the_flights_that_follow(stage, monkeypatch):
    fly = LoadedController.fly

    def fail(*_):
        raise harness.RigError("it broke")

    if stage == "margins":
        monkeypatch.setattr(LoadedController, "examine", fail)
    else:
        monkeypatch.setattr(
            LoadedController, "fly", lambda *args: fail() if args[2] else fly(*args)
        )
    record = harness.run(small())
    assert (record.verdict, record.error) == ("error", "it broke")
    assert np.isfinite(record.flights["betaflight"].metrics["mae_dps"]).sum() == 32


def test_a_policy_that_tracks_well_by_ignoring_the_throttle_fails(tmp_path):
    import onnx

    model = onnx.load(ROOT / "policies/raearl_nf1/policy.onnx")
    for node in model.graph.node:
        node.input[:] = ["stuck" if name == "throttle" else name for name in node.input]
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.float32([value]), name)
        for name, value in (("nothing", 0), ("level", 0.3))
    )
    model.graph.node.insert(0, onnx.helper.make_node("Add", ["zeros", "level"], ["stuck"]))
    model.graph.node.insert(0, onnx.helper.make_node("Mul", ["throttle", "nothing"], ["zeros"]))
    onnx.save(model, tmp_path / "stuck.onnx")
    controllers = {"stuck": {"policy": str(tmp_path / "stuck.onnx")}, **BOTH}
    gates = [{"controller": name, "metric": "mae_dps", "max": 20} for name in controllers]
    scenario = small(controllers=controllers, gates=gates, episodes=32, maneuver__duration_s=6)
    stuck, *others = harness.run(scenario).gates
    assert stuck.value < others[1].value and "does not follow the throttle" in stuck.reason
    assert [gate.verdict for gate in others] == ["pass", "pass"]
    found, _ = harness.fuzz(scenario, budget=100, controllers=["stuck"], out=tmp_path / "fuzz")
    assert any(
        "does not follow the throttle" in each["lost_because"] for each in found.details["failures"]
    )
