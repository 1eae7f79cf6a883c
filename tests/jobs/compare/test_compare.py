import json
from dataclasses import replace

import numpy as np
import pytest

from harness.core.errors import InputError
from harness.jobs.api import compare
from harness.jobs.publish import publish
from harness.tasks import TASKS
from tests.judge.flights import errors, flights, gate, record, trace

SCENARIO = {"task": "rate_tracking", "seed": 0, "payload": {"mass_g": 100}}
NOISE = errors(seed=1) ** 0.02


def run(values=None, metric="mae_dps", diverged=(), controller="a", scenario=None, **more):
    more.setdefault("metrics", TASKS["delivery"].metrics)
    flown = flights(errors() if values is None else values, metric, diverged, traces=[trace()])
    scenario = SCENARIO | {"episodes": len(flown.diverged)} | (scenario or {})
    return record({controller: flown}, scenario=scenario, **more)


def outcomes(result):
    return {change["metric"]: change["outcome"] for change in result.details["changes"]}


@pytest.mark.parametrize(
    ("factor", "outcome", "verdict"),
    [
        (1, "same", "pass"),
        (1 + 1e-6, "same", "pass"),
        (NOISE, "same", "pass"),
        (1.01 * NOISE, "worse", "fail"),
        (0.99 * NOISE, "better", "pass"),
    ],
)
def test_pairing_finds_a_change_of_one_percent(factor, outcome, verdict):
    result = compare(run(), run(errors() * factor))
    assert (result.verdict, outcomes(result)) == (verdict, {"mae_dps": outcome})


def test_a_tolerance_lets_a_small_change_by_without_calling_it_noise(tmp_path):
    result = compare(run(), run(errors() * 1.01), tolerance_pct=2)
    assert result.verdict == "pass"
    assert "1 of 1 changed within that tolerance" in result.headline
    publish(result, tmp_path)
    assert "tolerated" in (tmp_path / "summary.md").read_text(encoding="utf-8")
    assert "beyond noise" in compare(run(), run(errors() * NOISE), tolerance_pct=2).headline


def test_a_twin_is_refused_by_the_name_of_its_command():
    with pytest.raises(InputError, match="`harness log fit`"):
        compare(replace(run(), kind="fit"), run())


def test_a_percentage_gets_worse_by_falling():
    before, after = (run(100.0 * (np.arange(128) < n), "completion_pct") for n in (125, 105))
    assert outcomes(compare(before, after)) == {"completion_pct": "worse"}


def test_a_first_divergence_or_a_lost_metric_is_a_regression():
    spoilt = np.r_[np.nan, errors()[1:]]
    assert outcomes(compare(run(), run(spoilt, diverged=[0])))["diverged_pct"] == "worse"
    assert compare(run(), run(spoilt)).verdict == "fail"
    assert compare(run(), run(metric="rms_dps")).verdict == "fail"
    assert compare(run(spoilt, diverged=[0]), run()).verdict == "pass"


def test_many_episodes_are_compared_in_groups():
    before, noise = errors(50_000), errors(50_000, seed=1) ** 0.02
    assert compare(run(before), run(before * noise / noise.mean())).verdict == "pass"
    assert compare(run(before), run(before * noise * 1.001)).verdict == "fail"


def test_single_episodes_are_compared_by_value():
    assert compare(run([1.0]), run([1.1])).verdict == "fail"
    assert compare(run([1.0]), run([1.0])).verdict == "pass"


def test_other_seeds_are_compared_with_a_warning():
    result = compare(run(), run(errors(seed=5), scenario={"seed": 5}))
    assert result.verdict == "pass"
    assert "not paired" in result.details["notes"][0]


def test_two_rigs_or_two_logs_show_a_gap_and_no_verdict():
    gap = compare(run(errors(8)), run(errors(8) * 2, provenance={"rig": "gymfc"}))
    assert (gap.verdict, gap.details["sides"]) == ("ungated", ["builtin", "gymfc"])
    logs = compare(*(run([x], kind="log", name=f"log{x}", controller=f"c{x}") for x in (1, 2)))
    assert (logs.verdict, logs.details["changes"][0]["after"]) == ("ungated", 2)


def test_stick_files_are_known_by_their_content():
    def flown(path, digest):
        return run(scenario={"maneuver": {"path": path}}, provenance={"sticks_sha256": digest})

    assert compare(flown("/a.csv", "11"), flown("/b.csv", "11")).verdict == "pass"
    with pytest.raises(InputError, match=r"maneuver\.path"):
        compare(flown("/a.csv", "11"), flown("/a.csv", "22"))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"scenario": {"payload": {"mass_g": 200}}}, "payload.mass_g is 100 in the first and 200"),
        ({"values": errors(64)}, "episodes is 128 in the first and 64"),
        ({"error": "link lost"}, "second did not finish: link lost"),
        ({"kind": "sweep"}, "from `harness sweep`"),
        ({"kind": "log"}, "a run and the second a log"),
    ],
)
def test_refusals_say_why(other, message):
    with pytest.raises(InputError, match=message):
        compare(run(), run(**other))


def test_too_few_episodes_are_refused():
    with pytest.raises(InputError, match="fly 32 or more"):
        compare(run(errors(8)), run(errors(8) * 9))


def test_the_command(cli, tmp_path):
    for name, factor in (("old", 1), ("new", 1.2)):
        (tmp_path / name).mkdir()
        publish(run(errors() * factor, controller=name), tmp_path / name)
    worse = cli("compare", "old", "new/result.json", "--out", "gap")
    assert worse.returncode == 1
    assert "| **worse** | old to new | mae_dps |" in (tmp_path / "gap/summary.md").read_text()
    better = cli("compare", "new", "old", "--json", "--pair", "new=old")
    assert (better.returncode, json.loads(better.stdout)["verdict"]) == (0, "pass")
    for arguments in (["missing"], ["new/report.html"], ["new", "--pair", "old=neww"]):
        assert cli("compare", "old", *arguments).returncode == 2


def test_a_controller_paired_twice_is_refused(cli):
    done = cli("compare", "before", "after", "--pair", "a=b", "--pair", "a=c")
    assert (done.returncode, "twice" in done.stderr) == (2, True)


def test_a_renamed_controller_is_not_dropped_from_the_comparison():
    old, new = (
        record({"kept": flights(errors()), name: flights(errors() * factor)}, scenario=SCENARIO)
        for name, factor in (("mine", 1), ("mine_v2", 2))
    )
    with pytest.raises(InputError, match="the second has no mine"):
        compare(old, new)
    assert compare(old, new, pairs={"mine": "mine_v2"}).verdict == "fail"


def gated(values, *limits, controller="a", **more):
    gates = [gate(controller=controller, max=limit, stat="worst") for limit in limits]
    return run(values, controller=controller, gates=gates, **more)


def one_bad_episode():
    """Too little for the means to show."""
    return np.r_[9.0, errors()[1:]]


@pytest.mark.parametrize(
    "where", [{}, {"scenario": {"seed": 5}}, {"provenance": {"rig": "gymfc"}}], ids=str
)
def test_one_more_lost_episode_fails_whatever_the_tolerance(where, tmp_path):
    fewer, more = run(diverged=[0, 1]), run(diverged=[0, 1, 2], **where)
    result = compare(fewer, more, tolerance_pct=1000)
    assert (result.verdict, "3 of 128 episodes, from 2" in result.headline) == ("fail", True)
    for still in (compare(more, fewer), compare(fewer, fewer)):
        assert (
            still.verdict == "fail" and "a lost the aircraft in 2 of 128 episodes" in still.headline
        )
    publish(result, tmp_path)


def test_a_lost_log_or_a_lost_new_controller_fails():
    whole, crashed = (run([2.0], kind="log", diverged=lost) for lost in ([], [0]))
    assert (compare(whole, crashed).verdict, compare(crashed, whole).verdict) == ("fail", "ungated")
    kept = flights(errors(), diverged=[0])
    before = record({"a": kept}, scenario=SCENARIO)
    assert compare(before, record({"a": kept, "b": kept}, scenario=SCENARIO)).verdict == "fail"


@pytest.mark.parametrize("name", ["a", "renamed"])
@pytest.mark.parametrize("limits", [[8], [10], []], ids=["kept", "loosened", "dropped"])
def test_a_gate_that_passed_still_holds_the_second_run(limits, name):
    before = gated(errors(), 8)
    result = compare(before, gated(one_bad_episode(), *limits, controller=name))
    assert (result.verdict, outcomes(result)) == ("fail", {"mae_dps": "same"})
    assert f"{name}'s mean absolute error in its worst episode (at most 8 deg/s)" in result.headline
    assert compare(before, gated(errors(), *limits, controller=name)).verdict == "pass"


def test_only_a_failure_that_is_new_fails():
    failing = gated(errors(), 0.1)
    assert compare(failing, gated(errors(), 0.1, controller="renamed")).verdict == "pass"
    assert compare(failing, gated(errors(), 0.1, 0.2)).verdict == "fail"
    assert compare(run(), run(verdict="fail", headline="Its twin is invalid.")).verdict == "fail"
    assert compare(*(gated([x], 3, kind="log") for x in (2.0, 4.0))).verdict == "fail"


def test_an_invalid_twin_is_refused():
    twin = run(scenario={"airframe": {"validated": False}})
    with pytest.raises(InputError, match="did not match its own flight"):
        compare(twin, twin)


def test_a_record_of_the_first_format_is_comparable_with_todays():
    old, new = (run(scenario={"format": n, "airframe": {"format": n}}) for n in (1, 2))
    assert compare(old, new).verdict == "pass"
