"""The lockstep, against a small C program that has the outside of Betaflight SITL."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import harness
from firmware_bridge.msp.protocol import Command, Msp
from harness.controllers.base import load_controller
from harness.controllers.sitl import process
from harness.controllers.sitl.port import SitlPort
from harness.core.errors import InputError, RigError
from harness.core.inputs import RateInputs
from harness.jobs.check import check_controllers
from harness.rigs.builtin import fly_scenario
from harness.scenario.draw import draw
from tests.controllers.sitl.building import stand_in
from tests.scenarios import small

TURN = {"kind": "moves", "moves": [{"at_s": 0.5, "roll": 0.3, "yaw": 0.2}], "duration_s": 1.5}


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    return {year: stand_in(tmp_path_factory.mktemp("sitl"), year) for year in (24, 26)}


def scenario_of(binary, **keys):
    entry = {"firmware": "betaflight", "binary": str(binary), **keys}
    return small(controllers={"it": entry}, episodes=2, maneuver=TURN, noise__gyro_dps=1)


def inputs_of(gyro_dps, sticks_us=(0, 0, 0)):
    def rows(*values):
        return np.array([values], np.float32)

    return RateInputs(
        setpoint_dps=rows(0, 0, 0),
        gyro_dps=rows(*gyro_dps),
        throttle=rows(0.4),
        sticks_us=rows(*sticks_us),
        frame=rows(1)[0],
        rpm=rows(0, 0, 0, 0),
        link_hz=rows(250)[0],
    )


def running(binary):
    """The ids of the live processes that were started from this file."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            found += [int(folder.name)] * (
                (folder / "cmdline").read_bytes() == b"%s\0" % bytes(binary)
            )
        except OSError:
            continue
    return found


@pytest.mark.parametrize(("year", "loop_hz"), [(24, 1000), (24, 2000), (26, 1000)])
def test_each_tick_answers_its_own_inputs_with_the_right_signs(builds, year, loop_hz):
    controller = load_controller(scenario_of(builds[year], loop_hz=loop_hz), "it").start()
    controller.reset(inputs_of([0, 0, 0]))
    mixer = np.array([[-1, 1, 1], [-1, -1, -1], [1, 1, -1], [1, -1, 1]])
    random = np.random.default_rng(0)
    for gyro_dps, sticks_us in zip(
        random.normal(0, 40, (20, 3)), random.integers(-90, 90, (20, 3)), strict=True
    ):
        x = sticks_us / 500
        sums = 45 * 0.032e-3 * (x * (70 + 600 * abs(x)) - gyro_dps)
        motors = controller.step(inputs_of(gyro_dps, sticks_us))[0]
        # Half a gyro count on each axis is 1.3e-4.
        assert motors == pytest.approx(0.055 + 0.945 * 0.4 + mixer @ sums, abs=1.5e-4)
    controller.close()


def test_flights_repeat_to_the_bit_and_leave_nothing_running(builds):
    first, second = (fly_scenario(scenario_of(builds[24]))["it"] for _ in range(2))
    assert not first.diverged.any()
    assert first.facts["betaflight_version"] == "4.5.5"
    for name, values in first.metrics.items():
        np.testing.assert_array_equal(values, second.metrics[name])
    assert not running(builds[24])


def test_its_runs_can_be_compared_and_explained(builds):
    before, after = (
        harness.run(harness.load(scenario_of(builds[24], set={"p_roll": p}), {"episodes": 1}))
        for p in (45, 50)
    )
    assert harness.compare(before, after).details["inputs"] == [
        {"input": "it: p_roll", "before": "45", "after": "50"}
    ]
    assert harness.explain(after).details["changed"] == []


def test_its_margins_do_not_take_hundreds_of_processes_at_once(builds, monkeypatch):
    def count(_, inputs):
        raise RigError(len(inputs.frame))

    monkeypatch.setattr("harness.controllers.sitl.controller.SitlController.reset", count)
    changes = {"episodes": 32, "margins": {}, "latency_ms": {"uniform": [1, 2]}}
    scenario = harness.load(scenario_of(builds[24]), changes)
    with pytest.raises(RigError) as started:
        load_controller(scenario, "it").examine(draw(scenario))
    assert started.value.args[0] <= 64


def test_two_run_at_once_and_hold_no_socket_but_the_harnesss(builds):
    loaded = load_controller(scenario_of(builds[26]), "it")
    controllers = [loaded.start(), loaded.start()]
    for controller in controllers:
        controller.reset(inputs_of([0, 0, 0]))
    sockets = [
        sum(
            str(each.readlink()).startswith("socket:") for each in Path(f"/proc/{pid}/fd").iterdir()
        )
        for pid in running(builds[26])
    ]
    assert sockets == [1, 1]
    del controllers, controller
    assert not running(builds[26])


def test_the_tune_reaches_it_and_what_it_lacks_is_named(builds, tmp_path):
    tune = tmp_path / "diff.txt"
    lines = [
        "resource MOTOR 1 B00",
        "set dshot_bidir = ON",
        "set dshot_burst = ON",
        "set p_roll = 90",
    ]
    tune.write_text("\n".join(["# Betaflight / STM32F405 2026.6.0", *lines]))
    loaded = load_controller(scenario_of(builds[26], tune=str(tune)), "it")
    controller = loaded.start()
    controller.reset(inputs_of([0, 0, 0]))
    motors = controller.step(inputs_of([125, 0, 0]))[0]
    controller.close()
    assert motors[0] - motors[2] == pytest.approx(2 * 90 * 0.032e-3 * 125, abs=1e-5)
    assert loaded.facts["left_out"] == ["dyn_notch_count = 3", "dshot_bidir = ON"]
    assert "flew without: dyn_notch_count" in loaded.facts["warnings"][0]


def test_a_line_that_does_not_take_effect_is_named(builds, tmp_path):
    tune = tmp_path / "diff.txt"
    lines = ["set p_rol = 70", "set my_gain = 9999", "feature -AIRMODE", "aux 1 28 1 900 2100 0 0"]
    tune.write_text("\n".join(["# Betaflight / SITL 2026.6.0", *lines]))
    scenario = scenario_of(builds[26], tune=str(tune), set={"vbat_sag_compensation": 100})
    assert fly_scenario(scenario)["it"].facts["left_out"] == [
        "p_rol = 70",
        "vbat_sag_compensation = 100",
        "my_gain = 9999",
        "airmode on a switch",
    ]


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ({"tune": "defaults"}, InputError, r"is Betaflight 2026\.6\.1, but the tune is for 4\.5"),
        ({"loop_hz": 8000}, InputError, "gyro runs at 1000 Hz.*`loop_hz` of 1000, 500, 250"),
        ({"set": {"p_rol": 50}}, InputError, "refused `set p_rol = 50`: invalid name"),
        ({"set": {"p_roll": "1\nsave"}}, InputError, "a plain value"),
        ({"set": {"roll_srate": 50}}, InputError, "`rates` decides it"),
        ({"set": {"dshot_idle_value": 900}}, InputError, "refused `set dshot_idle_value = 900`"),
        ({"set": {"mixer": "HEX6"}}, InputError, "set.mixer cannot be HEX6.*QUADX"),
        ({"set": {"yaw_motors_reversed": "ON"}}, InputError, "yaw_motors_reversed cannot be ON"),
        ({"set": {"runaway_takeoff_prevention": "ON"}}, InputError, "prevention cannot be ON"),
        ({"set": {"fault": 1}}, RigError, r"it crashed \(Abort"),
        ({"set": {"fault": 3}}, RigError, "did not arm: THROTTLE"),
    ],
)
def test_refusals_and_failures_name_the_cause(builds, keys, error, message):
    with pytest.raises(error, match=message):
        fly_scenario(scenario_of(builds[26], **keys))
    assert not running(builds[26])


def test_one_that_hangs_is_ended(builds):
    controller = load_controller(scenario_of(builds[26], set={"fault": 2}), "it").start()
    controller.reset(inputs_of([0, 0, 0]))
    controller._aircraft[0].allow(0.2)
    with pytest.raises(RigError, match="stuck"):
        controller.step(inputs_of([0, 0, 0], [50, 0, 0]))
    assert not running(builds[26])


def test_the_bench_reaches_its_serial_port(builds):
    port = SitlPort(builds[24])
    assert Msp(port).read(Command.FC_VERSION, "<3B") == (4, 5, 5)
    port.close()
    assert not running(builds[24])


HANGING = """
import sys
from pathlib import Path
from harness.controllers.sitl.firmware import SitlFirmware, sticks_packet
from harness.controllers.sitl.process import SitlBinary

firmware = SitlFirmware(SitlBinary(Path(sys.argv[1])), Path(sys.argv[2]))
firmware.command("set fault = 2")
firmware.send(10_000, sticks=sticks_packet([1600, 1500, 1500, 1500, 2000, 0, 0, 0]))
print("hanging", flush=True)
sys.stdin.read()
"""


def test_even_a_hung_one_ends_when_the_harness_is_killed(builds, tmp_path):
    command = [sys.executable, "-c", HANGING, builds[26], tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as harness:
        assert harness.stdout.readline() == b"hanging\n"
        assert len(running(builds[26])) == 1
        harness.kill()
    deadline = time.monotonic() + 30
    while running(builds[26]) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not running(builds[26])


def test_check_runs_nothing_and_refuses_what_would_escape_the_lockstep(
    builds, tmp_path, monkeypatch
):
    script = tmp_path / "sitl.sh"
    script.write_text("#!/bin/sh\n" + "true\n" * 20)
    static = tmp_path / "static.elf"  # its header lists no segment that names the dynamic loader
    static.write_bytes(builds[26].read_bytes()[:64] + bytes(2000))
    monkeypatch.setattr(subprocess, "Popen", None)
    check_controllers(scenario_of(builds[26]))
    for binary, message in ((script, "not a 64-bit Linux program"), (static, "a static program")):
        with pytest.raises(InputError, match=message):
            check_controllers(scenario_of(binary))
    with pytest.raises(InputError, match="needs `binary`"):
        small(controllers={"it": {"firmware": "betaflight"}})
    with pytest.raises(InputError, match="only `firmware: betaflight` has this key"):
        scenario_of(builds[26], firmware="px4")
    scenario = scenario_of(builds[26])
    monkeypatch.setattr(process.sys, "platform", "darwin")
    with pytest.raises(InputError, match="only on Linux"):
        check_controllers(scenario)
