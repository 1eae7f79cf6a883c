"""`harness export --mcu`, with the real cross-compiler and emulator."""

import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest

from firmware_bridge.policy.file import open_policy
from harness.core.shipped import locate
from harness.jobs.export.c import mcu
from harness.jobs.export.c.chips import CHIPS, StepCost
from harness.jobs.export.c.cortex_m import COMPILER, Emulator, cross_compile
from harness.jobs.export.c.interface import interface_of
from harness.jobs.export.c.source import write_c
from tests.firmware_bridge import graphs

needs_compiler = pytest.mark.skipif(not shutil.which(COMPILER), reason=f"{COMPILER} is absent")
SHORT = ("--set", "episodes=32", "--set", "maneuver.duration_s=3", "--set", "gates=[]")
F405 = CHIPS["stm32f405"]


def exported(policy):
    interface = interface_of(policy, policy.loop_hz, False)
    return write_c(onnx.load(policy.path), interface)


def emulated(source):
    return Emulator(source, F405, cross_compile(source, F405))


def at_rest(policy):
    return {name: np.zeros((1, width), np.float32) for name, width in policy.inputs.items()}


@pytest.fixture
def export(cli, tmp_path):
    def run(chip):
        policy = graphs.rate_policy(tmp_path / "pi.onnx", gain=3)
        result = cli("export", policy, "--to", "c", "--mcu", chip, "--out", "out", *SHORT)
        record = tmp_path / "out/result.json"
        return result, json.loads(record.read_text()) if record.exists() else None

    return run


@needs_compiler
@pytest.mark.parametrize(("name", "most"), [("raearl_nf1", 16_000), ("raearl_general", 30_000)])
def test_shipped_policies_fit_a_cortex_m4(name, most):
    policy = open_policy(locate("policy", name))
    emulator, feeds = emulated(exported(policy)), at_rest(policy)
    feeds["setpoint_dps"][0], feeds["throttle"][0] = (30, -20, 10), 0.4
    for _ in range(30):
        found, wanted = emulator.run(feeds), policy.run(feeds)
        np.testing.assert_allclose(found["motors"], wanted["motors"], atol=1e-5)
        feeds["state"] = found["next_state"]
    cost = emulator.measure(feeds)
    assert cost.instructions <= most and cost.stack_bytes <= 1024
    feeds["gyro_dps"][0, 1] = np.nan
    assert np.isnan(emulator.run(feeds)["motors"]).all()


@needs_compiler
def test_a_step_is_counted_exactly(tmp_path):
    policy = open_policy(graphs.rate_policy(tmp_path / "pi.onnx"))
    code = (
        "sub sp, #400; movs r0, #10; 1: vdiv.f32 s0, s0, s1; subs r0, #1; bne 1b; vsqrt.f32 s0, s0;"
        "cmp r0, #0; itte ne; movne r0, #2; vmovne s0, s1; moveq r0, #1; add sp, #400; bx lr"
    )
    text = f'__attribute__((naked)) void policy_step(void) {{ __asm__("{code}"); }}'
    emulator = emulated(replace(exported(policy), files={"policy.c": text}))
    assert emulator.measure(at_rest(policy)) == StepCost(40, 11, 400)


@needs_compiler
def test_the_record_and_header_hold_the_cost_and_the_time_is_called_an_estimate(export, tmp_path):
    result, record = export("stm32h743")
    chip = record["details"]["mcu"]
    assert (result.returncode, "estimate" in result.stdout) == (0, True)
    assert 0 < chip["step_us"][0] < chip["step_us"][1] < 20
    assert 100 < chip["instructions"] < 1000 and 0 < chip["flash_bytes"] < 4000
    assert f"{chip['stack_bytes']} bytes of stack" in (tmp_path / "out/policy.h").read_text()


@needs_compiler
def test_an_export_fails_if_it_is_too_slow_or_differs_on_the_chip(export, tmp_path, monkeypatch):
    def miscompiled(source, chip):
        text = source.files["policy.c"].replace("__builtin_fmaf", "1.01f * __builtin_fmaf")
        return cross_compile(replace(source, files=source.files | {"policy.c": text}), chip)

    monkeypatch.setitem(CHIPS, "stm32f722", replace(CHIPS["stm32f722"], clock_mhz=0.1))
    monkeypatch.setattr(mcu, "cross_compile", miscompiled)
    result, record = export("stm32f722")
    assert result.returncode == 1
    assert "hold 500 Hz" in record["headline"] and "commands differ" in record["headline"]
    assert (tmp_path / "out/rejected/policy.h").read_text().startswith("#error")


def test_each_limit_of_a_chip_is_named():
    fits = StepCost(14_000, 40, 1024)
    assert F405.problems(fits, 30_000, 2000, 1000) == []
    for word, arguments in {
        "8000 Hz": (fits, 30_000, 2000, 8000),
        "stack": (replace(fits, stack_bytes=1028), 30_000, 2000, 1000),
        "flash": (fits, 2_000_000, 2000, 1000),
        "RAM": (fits, 30_000, 200_000, 1000),
    }.items():
        [problem] = F405.problems(*arguments)
        assert word in problem


def test_a_missing_cross_compiler_is_named_before_anything_flies(export, monkeypatch):
    monkeypatch.setattr("harness.jobs.export.c.cortex_m.COMPILER", "no-such-gcc")
    result, record = export("stm32f405")
    assert (result.returncode, "gcc-arm-none-eabi" in result.stderr, record) == (2, True, None)
