import numpy as np
import pytest

from harness.judge.suspects import find_suspects
from tests.judge.flights import errors, flights, gate, record


def draws(seed=0, episodes=128, count=8):
    random = np.random.default_rng(seed)
    return {f"p{n}": random.uniform(-1, 1, episodes) for n in range(count)}


def test_no_parameter_is_named_when_none_matters():
    named = sum(
        bool(find_suspects(draws(seed, 64), errors(64, 1000 + seed))) for seed in range(200)
    )
    assert named <= 4  # 1 is expected


@pytest.mark.parametrize("episodes", [128, 50_000])
@pytest.mark.parametrize(
    ("effect", "values"),
    [(lambda x: x, "high"), (np.negative, "low"), (np.abs, "extreme"), (np.cos, "middling")],
)
def test_the_parameter_that_matters_is_named_with_its_side(effect, values, episodes):
    drawn = draws(episodes=episodes) | {"fixed": np.ones(episodes)}
    outcome = effect(drawn["p3"]) + 0.1 * errors(episodes, 9)
    first = find_suspects(drawn, outcome)[0]
    assert (first.path, first.values) == ("p3", values)


@pytest.mark.parametrize(
    ("keys", "failing", "worst"),
    [({"max": 30}, 9, 39), ({"min": 30}, 30, 0), ({"max": 2, "relative_to": "b"}, 13, 39)],
)
def test_a_failed_gate_counts_its_episodes_and_finds_the_worst(keys, failing, worst):
    flown = {"a": flights(np.arange(40)), "b": flights(np.full(40, 13))}
    scenario, drawn = {"first_episode": 100}, {"x": np.arange(40.0)}
    result = record(
        flown, [gate(max=99), gate(**keys, stat="worst")], scenario=scenario, parameters=drawn
    )
    (failure,) = result.failures
    assert (failure.gates, failure.failing, failure.worst_episode) == ([1], failing, 100 + worst)
    assert (failure.drawn, failure.suspects[0].path) == ({"x": worst}, "x")


def test_when_every_episode_fails_the_values_still_point_somewhere():
    drawn = draws()
    result = record({"a": flights(5 + drawn["p1"])}, [gate(max=1)], parameters=drawn)
    (failure,) = result.failures
    assert (failure.failing, failure.by_value, failure.suspects[0].path) == (128, True, "p1")


def test_an_episode_without_the_metric_is_the_worst():
    (failure,) = record({"a": flights(np.r_[errors(50), np.nan])}, [gate(max=99)]).failures
    assert (failure.failing, failure.worst_episode) == (1, 50)


def test_lost_episodes_explain_every_gate_that_they_fail():
    drawn, lost = draws(), flights(errors())
    lost.lose(drawn["p5"] > 0.6, "it fell")
    gates = [gate(max=99, relative_to="b"), gate(max=99)]
    (failure,) = record({"a": flights(errors()), "b": lost}, gates, parameters=drawn).failures
    assert (failure.controller, failure.gates, failure.cause) == ("b", [0], "it fell")
    assert [suspect.path for suspect in failure.suspects] == ["p5"]


def test_a_lost_episode_does_not_hide_that_the_others_cross_the_limit():
    drawn = draws()
    flown = {"a": flights(np.r_[np.nan, drawn["p2"][1:]], diverged=[0])}
    lost, over = record(flown, [gate(max=0)], parameters=drawn).failures
    assert (lost.failing, over.episodes, over.suspects[0].path) == (1, 127, "p2")


def test_an_outcome_that_no_gate_allows_is_what_is_counted():
    flown = flights(np.full(40, 10), "completion_steps")
    flown.metrics["too_far_pct"] = 100.0 * (np.arange(40) == 7)
    gates = [gate(metric="completion_steps", max=20)]
    (failure,) = record({"a": flown}, gates, scenario={"task": "delivery"}).failures
    assert (failure.failing, failure.worst_episode, "over 7 m" in failure.what) == (1, 7, True)
