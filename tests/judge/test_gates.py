import numpy as np
import pytest

from harness.judge.gates import judge_gate
from tests.judge.flights import CATALOGUE, errors, flights, gate

STATS = ["mean", "p95", "worst"]


def judge(a, b=None, **keys):
    metric = keys.get("metric", "mae_dps")
    flown = {"a": flights(a, metric)} | ({} if b is None else {"b": flights(b, metric)})
    return judge_gate(flown, gate(relative_to=None if b is None else "b", **keys), CATALOGUE)


def test_the_whole_interval_must_be_inside():
    result = judge(errors(), max=10)
    (low, high), value = result.ci95, result.value
    assert judge(errors(), max=high).verdict == judge(errors(), min=low).verdict == "pass"
    assert "interval crosses" in judge(errors(), max=(value + high) / 2).reason
    assert "interval crosses" in judge(errors(), min=(value + low) / 2).reason
    assert judge(errors(), max=low).reason == "over the limit"


def test_pairing_resolves_a_difference_far_smaller_than_the_spread():
    baseline = errors() ** 3
    assert judge(0.98 * baseline * errors(seed=1) ** 0.01, baseline, max=0.99).verdict == "pass"


@pytest.mark.parametrize("stat", STATS)
@pytest.mark.parametrize("limit", [{"max": 1e300}, {"min": -1e300}])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_one_unmeasured_episode_fails_any_gate(stat, limit, bad):
    spoilt = np.r_[errors(127), bad]
    for result in (judge(spoilt, stat=stat, **limit), judge(errors(), spoilt, stat=stat, **limit)):
        assert (result.verdict, result.reason) == ("fail", "not measured in 1 of 128 episodes")


@pytest.mark.parametrize("stat", STATS)
@pytest.mark.parametrize("name", ["a", "b"])
def test_divergence_fails_even_as_the_baseline(stat, name):
    flown = {each: flights(errors(), diverged=[5] if each == name else []) for each in "ab"}
    result = judge_gate(flown, gate(relative_to="b", stat=stat, max=100), CATALOGUE)
    assert (result.verdict, result.reason) == (
        "fail",
        f"{name} lost the aircraft in 1 of 128 episodes",
    )


def test_another_controllers_divergence_does_not_count():
    flown = {"a": flights(errors()), "b": flights(errors(), diverged=[5])}
    assert judge_gate(flown, gate(max=100), CATALOGUE).verdict == "pass"


@pytest.mark.parametrize("flown", [{}, {"a": flights([])}, {"a": flights(errors(), "rms_dps")}])
def test_nothing_measured_never_passes(flown):
    assert judge_gate(flown, gate(max=100), CATALOGUE).verdict == "fail"


@pytest.mark.parametrize("stat", STATS)
@pytest.mark.parametrize("limit", [{"max": 100}, {"min": -100}])
@pytest.mark.parametrize("baseline", [np.zeros(128), -errors(), errors() - 1.15, errors(100)])
def test_a_ratio_needs_a_positive_baseline_on_the_same_episodes(stat, limit, baseline):
    result = judge(errors(), baseline, stat=stat, **limit)
    assert result.verdict == "fail"
    assert "baseline" in result.reason


def test_a_baseline_that_is_nearly_always_zero_gives_no_bound():
    assert judge(errors(), np.r_[np.zeros(127), 1000], max=100).verdict == "fail"


@pytest.mark.parametrize("stat", STATS)
def test_one_episode_is_judged_by_value_and_a_few_are_not_judged(stat):
    assert judge([2.0], stat=stat, max=2).verdict == "pass"
    assert judge([2.0], stat=stat, max=1.999).verdict == "fail"
    assert judge([2.0], [4.0], stat=stat, max=0.5).method == "single episode"
    assert "needs 32" in judge(errors(31), stat=stat, max=100).reason


def test_p95_needs_72_episodes():
    assert "fly at least 72" in judge(errors(71), stat="p95", max=100).reason
    assert "fly at least 72" in judge(np.ones(71), stat="p95", min=0).reason
    assert judge(errors(72), stat="p95", max=errors(72).max()).verdict == "pass"


def test_p95_and_worst_face_the_limit():
    values = np.arange(1001.0)
    assert [judge(values, stat=stat, max=0).value for stat in STATS] == [500, 950, 1000]
    assert [judge(values, stat=stat, min=0).value for stat in STATS] == [500, 50, 0]


def test_the_worst_ratio_is_that_of_one_episode():
    a, b = np.r_[3.0, np.full(63, 5.0)], np.r_[1.0, np.full(63, 10.0)]
    assert judge(a, b, stat="worst", max=1).value == 3


def test_a_perfect_percentage_is_only_as_good_as_its_count():
    keys = {"metric": "completion_pct", "min": 95}
    assert judge(np.full(71, 100.0), **keys).verdict == "fail"
    assert judge(np.full(72, 100.0), **keys).verdict == "pass"
    perfect = np.full(32, 100.0)
    assert judge(perfect, perfect, metric="completion_pct", min=0.95).verdict == "fail"


@pytest.mark.parametrize("stat", ["mean", "worst"])
@pytest.mark.parametrize(
    ("applicable", "verdict"), [(0, "fail"), (1, "fail"), (31, "fail"), (32, "pass")]
)
def test_a_conditional_metric_needs_enough_episodes_that_apply(stat, applicable, verdict):
    values = np.where(np.arange(1000) < applicable, 10.0, np.nan)
    result = judge(values, metric="completion_steps", stat=stat, max=12)
    assert (result.verdict, result.episodes) == (verdict, applicable)
