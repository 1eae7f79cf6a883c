"""What a page says and advises must hold for the record that it is made from."""

import shlex
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

import harness
from harness.jobs.compare.job import CompareOptions, compare_records
from harness.jobs.fuzz.job import _by_flight
from harness.report.markdown import render_markdown
from harness.report.sections import answer, export, fit, next_steps
from tests.judge.flights import errors, flights, gate, record
from tests.scenarios import small

STORED = Path("r0")


def advice(result):
    steps = next_steps(result.stored_in(STORED))
    return "\n".join(f"{getattr(step, 'lead', '')} {step.text}" for step in steps)


def compared(old, new):
    return compare_records(old, new.stored_in(STORED), CompareOptions(unlike=True))


def test_one_episode_calls_nobody_best_and_says_when_the_error_is_greatest():
    moves = {"kind": "moves", "duration_s": 2, "moves": [{"at_s": 1.2, "roll": 0.5}]}
    controllers = {"a": {"betaflight": "nf1_tuned"}, "b": {"betaflight": "defaults"}}
    gates = [{"controller": name, "metric": "mae_dps", "max": 1e-6} for name in controllers]
    scenario = small(controllers=controllers, gates=gates, episodes=1, maneuver=moves)
    first, ranking, headline = answer(harness.explain(harness.run(scenario)))
    assert "Its tracking error is greatest from 1." in first
    assert "leads, but it fails a gate in the whole run" in ranking
    assert "One episode judges no gate" in headline


def test_a_second_run_that_fails_is_not_offered_as_the_baseline():
    failing = record({"a": flights(errors())}, [gate(max=0.1)])
    worse = record({"a": flights(2 * errors())}, [gate(max=0.1)])
    for second in (failing, worse):
        said = advice(compared(failing, second))
        assert "baseline" not in said and "harness explain r0" in said


def test_dropping_a_failed_gate_does_not_make_a_baseline():
    failing = record({"a": flights(errors())}, [gate(max=0.1)])
    comparison = compared(failing, record({"a": flights(errors())}))
    assert "would still fail a gate" in comparison.headline
    assert "baseline" not in advice(comparison)


def test_an_episode_that_keeps_the_limit_is_not_offered_for_trying_a_fix():
    gates = [{"controller": "rmaddpg", "metric": "completion_pct", "min": 99}]
    run = harness.run(harness.load("delivery", {"episodes": 32, "gates": gates}))
    said = advice(harness.explain(run))
    assert run.verdict == "fail"
    assert "on the whole run" in said and "this episode alone" not in said


def test_a_folder_in_which_another_scenario_fails_is_not_offered_as_the_baseline():
    good, worse = (record({"a": flights(k * errors())}) for k in (1, 2))
    failing = record({"a": flights(errors())}, [gate(max=0.1)])
    worsened, unchanged = compared(good, worse), compared(failing, failing)
    assert "keep the second as the baseline" in advice(worsened)
    for other in (
        {"verdict": unchanged.verdict, "details": unchanged.details},
        {"verdict": "fail", "details": None},
    ):
        runs = [{"verdict": "fail", "details": worsened.details}, other]
        assert "baseline" not in advice(replace(worsened, details={"runs": runs}))


def test_an_episode_is_told_of_the_controller_whose_name_has_a_space():
    controllers = {"pid": {"betaflight": "nf1_tuned"}, "pid slow": {"betaflight": "defaults"}}
    gates = [{"controller": "pid slow", "metric": "mae_dps", "max": 1e-6}]
    moves = {"kind": "moves", "duration_s": 2, "moves": [{"at_s": 1.2, "roll": 0.5}]}
    scenario = small(controllers=controllers, gates=gates, episodes=1, maneuver=moves)
    first, ranking, _ = answer(harness.explain(harness.run(scenario)))
    assert "pid slow's mean absolute error" in first
    assert "fails a gate" not in ranking


def test_a_comparison_names_the_controller_that_worsened():
    old, new = (record({"a": flights(errors()), "b": flights(k * errors())}) for k in (1, 2))
    assert "where b's mean absolute error worsened most" in advice(compared(old, new))


def test_a_comparison_counts_oscillation_by_each_sides_own_gusts():
    def run(gust_mps):
        flown = flights(errors(32), "position_rms_m")
        flown.metrics["oscillation_dps"] = np.full(32, 31.0)
        scenario = {"format": 2, "task": "position_tracking"}
        return record(
            {"a": flown}, scenario=scenario | {"faults": {"wind": {"gust_mps": gust_mps}}}
        )

    for gusty in (4, {"uniform": [3, 4]}):
        said = render_markdown(compared(run(0), run(gusty)))
        assert "a (before) oscillates" in said and "a (after) oscillates" not in said


@pytest.mark.parametrize("limit", [0.1, errors().mean() + 0.01, 9])
def test_no_command_flies_anywhere_else_than_the_run_did(limit):
    run = record({"a": flights(errors())}, [gate(max=limit)], provenance={"rig": "autopilot"})
    assert advice(run)
    for line in f"{advice(run)}\n{advice(compared(run, run))}".splitlines():
        assert "harness" not in line or line.endswith("--rig SAME_RIG")
    with pytest.raises(harness.InputError, match="no rig or file 'SAME_RIG'"):
        harness.explain(run, rig="SAME_RIG")


def test_the_example_gate_is_accepted_after_a_short_run():
    example = next_steps(record({"betaflight": flights(errors(8))}))[0].text
    assert small(**{"episodes": 8} | yaml.safe_load(example)).gates


def test_a_failed_run_offers_a_sweep_of_two_suspects_and_a_tune():
    drawn = {"latency_ms": errors(seed=1), "payload.mass_g": errors(seed=2)}
    flown = {"a": flights(sum(drawn.values()))}
    for spec, tunable in (({"bounds": {"p": [0, 1]}}, True), ({"bounds": {}}, False)):
        scenario = {"controllers": {"a": spec}}
        said = advice(record(flown, [gate(max=2)], parameters=drawn, scenario=scenario))
        assert all(f"--over {path}=" in said for path in drawn)
        assert ("harness tune r0/result.json --controller a" in said) == tunable


@pytest.mark.parametrize("verdict", ["pass", "fail", "ungated"])
def test_only_a_sweep_that_passes_says_that_no_cell_fails(verdict):
    swept = record({}, kind="sweep", verdict=verdict, details={"gates": [], "cells": []})
    assert ("No cell fails" in advice(swept)) == (verdict == "pass")


def test_a_fuzzers_losses_come_first_and_a_point_that_fails_alone_is_kept():
    target = SimpleNamespace(space=SimpleNamespace(paths=["a", "b"], nominal=[0, 0]))

    def point(cause, values, verdict):
        finding = SimpleNamespace(target=target, index=0, check=SimpleNamespace(cause=cause))
        result = SimpleNamespace(verdict=verdict)
        return SimpleNamespace(
            finding=finding, values=np.array(values), flights=flights([1]), result=result
        )

    points = [point("x", [1, 0], "pass"), point("x", [1, 1], "fail"), point("diverges", [2, 2], "")]
    assert [alike[0].values.tolist() for alike in _by_flight(points)] == [[2, 2], [1, 1]]


def test_a_fuzzers_page_says_what_each_controller_was_held_to(tmp_path):
    controllers = {name: {"betaflight": "defaults"} for name in "ab"}
    gates = [{"controller": "a", "metric": "mae_dps", "max": 1e-6}]
    scenario = small(controllers=controllers, gates=gates, maneuver__duration_s=2)
    found, _ = harness.fuzz(scenario, budget=100, sticks=False, out=tmp_path / "f", workers=1)
    said = render_markdown(found)
    assert "holds every single flight" in said and "these rates do not rank them" in said
    rows = [line for line in said.splitlines() if "oscillates over 30 deg/s" in line]
    assert ["mean absolute error over" in row for row in rows] == [True, False]
    clean = replace(found, verdict="pass", details=found.details | {"failures": []})
    assert advice(clean).endswith("--budget 1000 --no-sticks")


def test_the_command_on_a_tunes_page_flies_the_result_at_the_starts_loop_rate(cli):
    start = {"start": {"betaflight": "defaults", "loop_hz": 500}}
    run = harness.run(small(controllers=start, gates=[], episodes=1), out="my tune")
    Path("my tune/tune.txt").write_text("# Betaflight / STM32F405 4.5.1\nset p_roll = 40\n")
    details = {"files": {"apply.txt": "", "tune.txt": ""}, "full": False}
    paste, fly = next_steps(replace(run, kind="tune", details=details, folder=Path("my tune")))
    assert "my tune/apply.txt" in paste.text and "only in simulation" in paste.text
    assert cli(*shlex.split(fly.text)[1:], "--out", "flown").returncode == 0
    facts = harness.read_record("flown").controllers["tuned"]["facts"]
    assert (facts["settings"]["p_roll"], facts["loop_hz"]) == (40, 500)


def test_a_name_that_looks_like_a_command_stays_text_in_a_heading():
    assert render_markdown(record({}, name="`harness x`")).startswith(r"## UNGATED: \`harness x\`")


def test_an_export_that_changes_nothing_has_no_sign():
    flown = {"a": flights(errors() * 0.99999), "original": flights(errors())}
    result = record(flown, [gate(relative_to="original", max=1.1)])
    assert next(export.answer(result)).endswith("by less than 0.01 %.")


def test_a_twin_of_a_short_flight_says_what_its_checks_can_miss():
    for seconds, warned in ((17, True), (60, False)):
        twin = record({}, verdict="pass", details={"checks": [], "flights": [{"seconds": seconds}]})
        assert ("Keep margin" in " ".join(fit.answer(twin))) == warned
