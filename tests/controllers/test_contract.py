"""What every kind of controller must do alike."""

import numpy as np
import pytest

import harness
from harness.controllers.base import load_controller
from harness.core.errors import InputError
from harness.jobs.check import check_controllers
from harness.jobs.cluster.bundle import Packer
from harness.rigs.builtin import fly_scenario
from harness.scenario.controllers import KINDS
from harness.scenario.draw import draw
from harness.scenario.load import from_data, to_data
from harness.tasks import TASKS
from tests.controllers.own_code import c_pi, onnx_pi, python_pi
from tests.controllers.sitl.building import stand_in
from tests.scenarios import constant_policy, small
from tests.tasks.position.pilots import BRIEF_HOVER, position

GEOMETRIC = {"scripted": "geometric", "loop_hz": 100}
EXAMPLES = {
    "betaflight": lambda folder: {"betaflight": "nf1_tuned", "set": {"p_roll": 50}},
    "policy": onnx_pi,
    "python": python_pi,
    "c": c_pi,
    "train": lambda folder: {"train": {"start_from": "raearl_nf1"}},
    "scripted": lambda folder: {"scripted": "delivery"},
    "cascade": lambda folder: {"cascade": {"outer": GEOMETRIC, "inner": onnx_pi(folder)}},
    "firmware": lambda folder: {"firmware": "betaflight", "binary": str(stand_in(folder))},
}
LOADING = [kind for kind in KINDS.own if kind != "train"]


def scenario_of(entry, **keys):
    if "cascade" in entry:
        return position(controllers={"it": entry}, airframe="five_inch", **BRIEF_HOVER)
    if "scripted" in entry:
        return harness.load("delivery", {"controllers": {"it": entry}, "gates": [], "episodes": 4})
    return small(controllers={"it": entry}, episodes=4, maneuver__duration_s=2, **keys)


@pytest.fixture
def scenario(request, tmp_path):
    return scenario_of(EXAMPLES[request.param](tmp_path))


@pytest.mark.parametrize("scenario", KINDS.own, indirect=True)
def test_it_is_stored_and_travels_with_its_files(scenario, tmp_path):
    check_controllers(scenario)
    assert from_data(to_data(scenario)) == scenario
    packer = Packer()
    bundle = packer.pack(scenario)
    assert str(tmp_path) not in str(bundle.data)
    moved = bundle.unpack(packer.contents, tmp_path / "elsewhere")
    check_controllers(moved)
    assert moved.controllers["it"].sha256() == scenario.controllers["it"].sha256()


@pytest.mark.parametrize("entry", [EXAMPLES["train"](None), {"firmware": "px4"}])
def test_one_that_cannot_be_loaded_says_why(entry):
    scenario = scenario_of(entry)
    with pytest.raises(InputError, match=r"controllers\.it: .*(trained|--rig)"):
        load_controller(scenario, "it")


@pytest.mark.parametrize("scenario", LOADING, indirect=True)
def test_an_episode_flies_alike_in_a_batch_and_alone(scenario):
    loaded, episodes, task = load_controller(scenario, "it"), draw(scenario), TASKS[scenario.task]
    assert loaded.facts["kind"] == scenario.controllers["it"].kind
    together = loaded.fly(episodes)
    assert not together.diverged.any()
    last = episodes.subset([3])
    alone = task.fly(last, loaded.start(last))  # as a rig with a plant of its own does
    for metric in task.metrics[:2]:
        assert alone.metrics[metric.name] == pytest.approx(together.metrics[metric.name][3:], 1e-3)


@pytest.mark.parametrize("props_out", [False, True])
def test_one_pi_gives_the_same_error_in_onnx_python_and_c(props_out, tmp_path):
    kinds = {kind: EXAMPLES[kind](tmp_path) for kind in ("policy", "python", "c")}
    moves = [{"at_s": 1, "roll": 0.3, "pitch": -0.2, "yaw": 0.2}]
    turning = {"kind": "moves", "moves": moves, "duration_s": 2}
    keys = {"maneuver": turning, "airframe__yaw_reversed": props_out, "noise__gyro_dps": 1}
    flights = fly_scenario(small(controllers=kinds, **keys))
    assert not any(each.diverged.any() for each in flights.values())
    for kind in ("python", "c"):
        errors = flights[kind].metrics["mae_dps"], flights["policy"].metrics["mae_dps"]
        np.testing.assert_allclose(*errors, rtol=1e-3)


@pytest.mark.parametrize(("value", "cause"), [("NAN", "finite"), ("1", "throttle")])
def test_every_general_kind_is_lost_for_the_same_reasons(value, cause, tmp_path):
    kinds = {
        "policy": {"policy": str(constant_policy(tmp_path / "p.onnx", float(value)))},
        "python": python_pi(tmp_path, f"motors[:] = float('{value}')"),
        "c": c_pi(
            tmp_path, f"for (int m = 0; m < 4; ++m) motors[m] = {value};".replace("NAN", "0./0")
        ),
    }
    still = {"kind": "moves", "moves": [{"at_s": 0, "throttle": 0.4}], "duration_s": 3}
    for flights in fly_scenario(small(controllers=kinds, episodes=1, maneuver=still)).values():
        assert flights.diverged.all() and cause in str(flights.causes)


def test_python_and_c_fly_a_task_that_knows_nothing_of_them(tmp_path):
    (tmp_path / "ahead.py").write_text(
        "class Ahead:\n"
        "    def __init__(self, count, loop_hz, speed): self.speed = speed\n"
        "    def step(self, observed):\n"
        "        seen = observed['observation']\n"
        "        return {'action': [[self.speed, 0, 0]] * len(seen), 'left': seen[:, 1]}\n"
    )
    (tmp_path / "policy.h").write_text(
        "#include <stdbool.h>\ntypedef struct { int unused; } policy_t;\n"
        "static void policy_reset(policy_t *p) {}\n"
        "static bool policy_step(policy_t *p, const float *in, float *out) {\n"
        "    out[0] = 1; out[1] = out[2] = 0; return true; }\n"
    )
    kinds = {
        "python": {
            "python": f"{tmp_path}/ahead.py:Ahead",
            "params": {"speed": {"uniform": [1, 1]}},
        },
        "c": {"c": str(tmp_path)},
    }
    scenario = harness.load("delivery", {"controllers": kinds, "gates": [], "episodes": 16})
    flights = fly_scenario(scenario, traces=True)
    signals = flights["python"].traces[0].signals
    np.testing.assert_array_equal(
        signals["policy.left"][:-1, :, 0], signals["observation"][:-1, :, 1]
    )
    np.testing.assert_equal(flights["python"].metrics, flights["c"].metrics)
    assert not flights["c"].diverged.any()
