"""A user's Python and C: parameters, sources, and all the ways in which they go wrong."""

import re
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.controllers.base import load_controller
from harness.core.errors import InputError
from harness.jobs.check import check_controllers
from harness.jobs.cluster.bundle import fingerprint
from harness.judge.store import read_record
from harness.rigs.builtin import fly_scenario
from harness.scenario.draw import draw
from harness.scenario.load import load_scenario
from tests.controllers.own_code import ARGUMENTS, c_pi, onnx_pi, python_pi
from tests.scenarios import BETAFLIGHT, small


def short(entry, **keys):
    return small(**{"controllers": {"it": entry}, "episodes": 4, "maneuver__duration_s": 2, **keys})


def error_dps(entry, **keys):
    return fly_scenario(short(entry, **keys))["it"].metrics["mae_dps"]


def failure(entry):
    record = harness.run(short(entry, controllers={**BETAFLIGHT, "it": entry}))
    assert record.verdict == "error" and "betaflight" in record.flights
    return record.headline


def test_parameters_keep_their_case_and_type_and_have_dotted_paths(tmp_path):
    python_pi(tmp_path)
    (tmp_path / "s.yaml").write_text(
        "airframe: nf1\ngates: []\ncontrollers:\n"
        "  it: {python: pi.py:Pi, params: {Kp: 1e-3, name: 2, on: true, Ki: [1, 2], a: {B: x}}}\n"
    )
    scenario = load_scenario(tmp_path / "s.yaml", ["controllers.it.params.Ki.1={uniform: [3, 3]}"])
    loaded = load_controller(scenario, "it")
    assert loaded.arguments({"Ki.1": np.array([[2], [4]])})["Ki"].tolist() == [[1, 2], [1, 4]]
    arguments = loaded.arguments({})
    assert arguments.pop("Ki") == [1, 3]
    assert repr(arguments) == "{'Kp': 0.001, 'name': 2, 'on': True, 'a': {'B': 'x'}}"


@pytest.mark.parametrize(("vectorized", "shape"), [(False, ()), (True, (4, 1))])
def test_a_range_gives_each_episode_its_own_value(vectorized, shape, tmp_path):
    check = f"assert np.shape(self.kp) in ({shape}, ())"
    ranged = python_pi(tmp_path, check, params={"Kp": {"uniform": [0.0005, 0.002]}})
    with (tmp_path / "pi.py").open("a") as file:
        file.write(f"Pi.vectorized = {vectorized}\n")
    gain = draw(short(ranged)).value("controllers.it.params.Kp")[2]
    errors, fixed = error_dps(ranged), error_dps(python_pi(tmp_path, params={"Kp": gain}))
    assert np.isclose(errors, fixed, rtol=1e-4).tolist() == [False, False, True, False]


def test_changing_its_inputs_in_place_gains_it_nothing(tmp_path):
    honest = error_dps(python_pi(tmp_path))
    vandal = python_pi(tmp_path, "for signal in observed.values(): signal[:] = 0")
    np.testing.assert_array_equal(error_dps(vandal), honest)
    cast = "((float *)setpoint_dps)[0] = ((float *)gyro_dps)[0] = 0;"
    np.testing.assert_allclose(error_dps(c_pi(tmp_path, cast)), honest, rtol=1e-4)


def test_extra_signals_are_kept_in_traces(tmp_path):
    kinds = {
        "python": python_pi(tmp_path, "return {'motors': motors, 'roll': self.integral[:, 0]}"),
        "c": c_pi(
            tmp_path, "*roll = policy->integral[0];", arguments=f"{ARGUMENTS}, float roll[1]"
        ),
    }
    flights = fly_scenario(short(None, controllers=kinds, episodes=1), traces=True)
    ours, theirs = (each.traces[0].signals["policy.roll"] for each in flights.values())
    assert ours.any()
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_an_exception_shows_the_users_traceback_with_the_episode_and_time(tmp_path):
    entry = python_pi(tmp_path, params={"Kp": {"uniform": [0.0005, 0.002]}})
    gains = draw(short(entry)).value("controllers.it.params.Kp")
    python_pi(tmp_path, f"if self.ticks > 250 and self.kp > {np.sort(gains)[2]}: 1 / 0")
    said = failure(entry)
    assert f"controllers.it raised an exception in episode {gains.argmax()} at 0.5 s" in said
    assert f"with controllers.it.params.Kp = {gains.max():g}" in said
    assert re.findall(r'File "(.*)", line (\d+)', said) == [(str(tmp_path / "pi.py"), "16")]
    assert said.endswith("ZeroDivisionError: division by zero")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("return motors[:, :3]", r"motors of shape \[4, 3\], where 4 aircraft need \[4, 4\]"),
        ("return motors[0]", r"motors of shape \[4\]"),
        ("return", "returned None as motors"),
        ("return {'motors': motors, 'mean': 1}", r"mean of shape \[\]"),
        ("raise SystemExit(0)", "SystemExit"),
        ("self.integral[:] = self.integral.mean(0)", "must depend only on its own"),
        ("Pi.last, motors = motors, getattr(Pi, 'last', motors)", "must depend only on its own"),
        ("motors += np.random.normal(0, 1e-4)", "must depend only on its own"),
        ("while self.ticks > 5: pass", r"(?s)hung .* at 0.01 s.*pi.py\", line 16"),
        ("import os; os._exit(0)", r"called exit\(0\) in episodes 0 to 3 at 0 s"),
    ],
)
def test_python_that_goes_wrong_is_explained(change, message, tmp_path):
    keys = {"timeout_s": 2} if "while" in change else {}
    assert re.search(message, failure(python_pi(tmp_path, change, **keys)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("static int calls; if (++calls > 2000) motors[0] += 1e-4f;", "Keep all state in policy_t"),
        ("if (policy->ticks > 5) *(volatile int *)0 = 1;", r"crashed \(Seg.* episode 0 at 0.01 s"),
    ],
)
def test_c_that_goes_wrong_is_explained(change, message, tmp_path):
    assert re.search(message, failure(c_pi(tmp_path, change)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda at: c_pi(at, "oops"), r"(?s)does not compile.*pi.c:18"),
        (lambda at: c_pi(at, "void missing(void); missing();"), r"(?s)does not compile.*missing"),
        (lambda at: c_pi(at, arguments=f"{ARGUMENTS}, const float rpm[4]"), "no input 'rpm'"),
        (lambda at: c_pi(at) | {"loop_hz": 1000}, "made for 500 Hz"),
        (lambda at: {"c": str(at)}, "not a folder with a policy.h"),
        (lambda at: python_pi(at, "oops("), "pi.py:16: not valid Python"),
        (lambda at: python_pi(at) | {"python": f"{at}/pi.py:PI"}, "did you mean 'Pi'"),
        (lambda at: {"python": "pi.py"}, "expected FILE.py:NAME"),
        (lambda at: python_pi(at, bounds={"kp": [0, 1]}, params={"Kp": 1}), "did you mean 'Kp'"),
        (lambda at: python_pi(at, params={"count": 1}), "passes this itself"),
        (lambda at: c_pi(at, params={"Kp": 1}), "only a `python` controller has this key"),
    ],
)
def test_bad_input_is_refused_before_any_flight(make, message, tmp_path):
    with pytest.raises(InputError, match=message):
        check_controllers(short(make(tmp_path)))


@pytest.mark.parametrize(
    ("lines", "macro"),
    [
        ('#include "rate.h"', "POLICY_LOOP_HZ"),
        ("#define POLICY_LOOP_HZ 500\n#if 0\n#define POLICY_YAW_REVERSED 1\n#endif", "POLICY_YAW"),
    ],
)
def test_c_is_not_flown_with_other_settings_than_it_was_compiled_for(lines, macro, tmp_path):
    entry, header = c_pi(tmp_path), tmp_path / "pi/policy.h"
    (tmp_path / "pi/rate.h").write_text("#define POLICY_LOOP_HZ 4000.0f\n")
    header.write_text(header.read_text().replace("#define POLICY_LOOP_HZ 500.0f", lines))
    with pytest.raises(InputError, match=rf"define {macro}\w* in policy.h itself"):
        check_controllers(short(entry))


def test_only_flying_runs_the_code(tmp_path):
    entry, mark = python_pi(tmp_path), tmp_path / "out.log"
    with (tmp_path / "pi.py").open("a") as file:
        file.write(f"open({str(mark)!r}, 'w').close()\n")
    check_controllers(short(entry))
    assert not mark.exists()
    harness.run(short(entry), out=tmp_path / "run")
    mark.unlink()
    record = read_record(tmp_path / "run")
    check_controllers(harness.load(record.scenario))
    assert not mark.exists()


@pytest.mark.parametrize(
    ("make", "file", "old", "new"),
    [
        (c_pi, "pi/gains/pi.h", "KP 0.001", "KP 0.002"),
        (python_pi, "parts/scale.py", "1 *", "2 *"),
        (python_pi, "parts/scale.txt", "1", "2"),
    ],
)
def test_flights_and_hashes_follow_every_source(make, file, old, new, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/scale.txt").write_text("1")
    (tmp_path / "parts/scale.py").write_text(
        "import pathlib\nBY = 1 * int(pathlib.Path(__file__).with_name('scale.txt').read_text())\n"
    )
    change = "from parts.scale import BY; self.kp = 0.001 * BY" if make is python_pi else ""
    scenario = short(make(tmp_path, change))

    def results():
        record = harness.run(scenario)
        error = record.flights["it"].metrics["mae_dps"].mean()
        return error, record.provenance["policies"]["it"], fingerprint(scenario)

    before, source = results(), Path(tmp_path, file)
    source.write_text(source.read_text().replace(old, new))
    assert all(a != b for a, b in zip(before, results(), strict=True))


def test_a_module_from_elsewhere_is_not_kept_for_the_next_run(tmp_path):
    def error(folder, gain):
        (folder / "our_parts").mkdir(parents=True, exist_ok=True)
        (folder / "our_parts/gains.py").write_text(f"KP = {gain}\n")
        found = f"import sys\nsys.path.append({str(folder)!r})\nfrom our_parts import gains\n"
        entry = python_pi(tmp_path, "self.kp = gains.KP")
        (tmp_path / "pi.py").write_text(found + (tmp_path / "pi.py").read_text())
        return harness.run(short(entry)).flights["it"].metrics["mae_dps"].mean()

    first = error(tmp_path / "one", 0.001)
    assert error(tmp_path / "one", 0.0005) != first
    assert error(tmp_path / "another", 0.001) == first


def test_code_that_names_a_sensor_is_given_it(tmp_path):
    arguments = ARGUMENTS.replace("float motors", "const float rotor_rpm[4], float motors")
    kinds = {
        "python": python_pi(tmp_path, "return {'motors': motors, 'rpm': observed['rotor_rpm']}"),
        "c": c_pi(tmp_path, "*rpm = rotor_rpm[0];", arguments=f"{arguments}, float rpm[1]"),
    }
    flights = fly_scenario(short(None, controllers=kinds, episodes=1), traces=True)
    ours, theirs = (each.traces[0].signals["policy.rpm"] for each in flights.values())
    assert ours.min() > 1000
    np.testing.assert_allclose(ours[:, 0], theirs, rtol=1e-2)


def test_its_margins_are_those_of_the_same_law_in_any_form(tmp_path):
    kinds = {"python": python_pi(tmp_path), "c": c_pi(tmp_path), "onnx": onnx_pi(tmp_path)}
    flights = fly_scenario(short(None, controllers=kinds, episodes=1, margins={}))
    found = [each.metrics["delay_margin_ms"][0] for each in flights.values()]
    assert found == pytest.approx([found[2]] * 3, rel=1e-3)


def test_a_failure_while_its_margins_are_measured_is_named(tmp_path):
    late = python_pi(tmp_path, "assert self.ticks < 1500")
    record = harness.run(short(late, episodes=1, margins={}))
    assert record.verdict == "error"
    assert "raised an exception in a hover that measures its margins at 2.998 s" in record.headline
