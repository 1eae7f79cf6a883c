"""The sentences with which a page opens."""

import re
from dataclasses import replace

import numpy as np
import pytest

from harness.report.html import render_html
from harness.report.sections import answer, collect, next_steps
from harness.report.sections.fuzz import shown
from harness.report.units import in_words, label
from harness.scenario.margins import OVERALL
from tests.judge.flights import errors, flights, gate, record, trace
from tests.report.browser import plots_of


def test_a_run_names_the_best_controller_and_its_lead():
    first, _ = answer(record({"a": flights(2 * errors()), "b": flights(errors())}))
    mean = errors().mean()
    assert first == (
        f"b is best: its mean absolute error is {mean:.2f} deg/s, "
        f"50 % under a's {2 * mean:.2f} deg/s. Margins were not measured."
    )


def test_a_small_lead_is_called_best_only_if_it_holds_episode_by_episode():
    steady = {"a": flights(errors()), "b": flights(1.02 * errors())}
    said = answer(record(steady))[0]
    assert said.startswith("a is best") and "The intervals overlap, so this rests on" in said
    unsteady = {"a": flights(errors()), "b": flights(1.02 * errors()[::-1])}
    assert "may be by chance" in answer(record(unsteady))[0]


def test_nothing_is_marked_best_on_one_episode():
    for episodes, marked in ((1, False), (32, True)):
        flown = {"a": flights(errors()[:episodes]), "b": flights(9 * errors()[:episodes])}
        assert ('class="best"' in render_html(record(flown))) == marked


def test_a_failed_runs_page_gives_units_and_shows_keys_only_as_code():
    drawn = {"payload.offset_mm.1": 10 * errors()}
    page = render_html(record({"a": flights(errors())}, [gate(max=1)], parameters=drawn))
    prose = re.sub(r"(?s)<(script|style|pre|code)\b.*?</\1>|<[^>]*>", " ", page)
    assert f"with {errors().max():.2f} deg/s. Drawn for it: payload offset (left)" in prose
    assert re.findall(r"\w+_(?:dps|mm)\b|&lt;=|`", prose) == []


def test_a_controller_that_lost_an_aircraft_is_never_best():
    flown = {"a": flights(errors() / 9, diverged=[0]), "b": flights(errors())}
    lost, ranking = answer(record(flown))
    assert lost.startswith("a lost the") and ranking.startswith("b's mean absolute error is")


@pytest.mark.parametrize(
    ("metrics", "unmeasured", "said"),
    [
        ({"oscillation_dps": np.r_[80.0, np.ones(127)]}, {}, "oscillates in 1 of 128 episodes"),
        ({"oscillation_dps": np.full(128, 15.0)}, {}, "oscillates in 128 of 128 episodes"),
        ({"oscillation_dps": np.r_[[25.0] * 40, [1] * 88]}, {}, "oscillates in 40 of 128 episodes"),
        ({"oscillation_dps": np.r_[[25.0] * 127, np.nan]}, {}, "oscillates in 127 of 128 episodes"),
        ({}, {"it does not come to rest": 2}, "may oscillate: it has no margins in 2 of 128"),
        ({"phase_margin_deg": np.full(128, 9.0)}, {}, "is near to oscillating, with a phase"),
    ],
)
@pytest.mark.parametrize("rivals", ["", "b"])
def test_a_controller_that_oscillates_is_not_recommended(metrics, unmeasured, said, rivals):
    flown = {"a": flights(errors(), facts={"margins": {"unmeasured": unmeasured}})}
    flown["a"].metrics |= metrics
    first = answer(record(flown | {name: flights(9 * errors()) for name in rivals}))[0]
    assert f", but it {said}" in first and "best" not in first


def test_a_controller_that_fails_a_gate_is_not_called_best():
    flown = {"a": flights(errors()), "b": flights(9 * errors())}
    assert answer(record(flown, [gate(max=0.1)]))[-1].startswith("a leads, but it fails a gate.")


def test_a_leader_that_would_fail_anothers_absolute_gate_is_not_called_best():
    flown = {"a": flights(errors()), "b": flights(2 * errors())}
    for name, gain_db in (("a", 4.0), ("b", 7.0)):
        flown[name].metrics |= {metric.name: np.full(128, 50.0) for metric in OVERALL}
        flown[name].metrics["gain_margin_db"] = np.full(128, gain_db)
        flown[name].facts = {"margins": {"unmeasured": {}}}
    held = record(flown, [gate(controller="b", metric="gain_margin_db", stat="worst", min=6)])
    assert answer(held)[1].startswith("a leads, but it would fail b's gate on gain margin.")
    titles = [section.title.split()[0] for section in collect(held, "summary")]
    assert titles.index("Stability") < titles.index("Mean")
    assert answer(record(flown, [gate(controller="b", min=1.5)]))[1].startswith("a is best")


def test_a_pass_says_that_a_controller_behind_the_leader_oscillates():
    flown = {"a": flights(errors() / 9), "b": flights(errors())}
    flown["b"].metrics["oscillation_dps"] = np.full(128, 40.0)
    said = answer(record(flown))
    assert said[0].startswith("a is best")
    assert said[-1] == "b oscillates in 128 of 128 episodes, by up to 40.0 deg/s."


def test_a_gate_that_a_loss_fails_opens_with_the_loss_and_not_with_its_number():
    flown = flights(errors())
    flown.lose(np.arange(128) == 3, "it oscillated")
    assert answer(record({"a": flown}, [gate(max=99)]))[0] == (
        "The gate on a's mean absolute error fails because a lost the aircraft in 1 of 128 "
        "episodes: it oscillated."
    )


def test_a_wide_interval_is_known_by_its_numbers_and_not_by_its_words(tmp_path):
    values = np.r_[np.zeros(4), np.ones(28)]
    result = record({"a": flights(values)}, [gate(min=0.87)])
    reworded = replace(result, gates=[replace(result.gates[0], reason="x")], folder=tmp_path)
    assert next_steps(reworded)[-1].text.endswith("result.json --set episodes=128")
    over = record({"a": flights(values)}, [gate(min=0.9)]).stored_in(tmp_path)
    assert [step.text.split()[1] for step in next_steps(over)] == ["explain"]


def test_a_failed_run_opens_with_the_gate_and_its_cause():
    drawn = {"payload.mass_g": 100 * errors()}
    first, cause, *_ = answer(record({"a": flights(errors())}, [gate(max=1)], parameters=drawn))
    assert first.endswith(f"is {errors().mean():.2f} deg/s, and must be at most 1 deg/s.")
    assert cause == "a does worse with high payload mass."


def test_measured_margins_come_first_and_one_that_is_missing_is_not_hidden():
    flown = {name: flights(errors()) for name in "ab"}
    for each in flown.values():
        each.metrics["gain_margin_db"] = np.linspace(7, 9, len(errors()))
        each.metrics["phase_margin_deg"] = np.linspace(50, 40, len(errors()))
    flown["b"].metrics["phase_margin_deg"][3] = np.nan
    assert answer(record(flown))[0] == (
        "The least gain and phase margins are 7.00 dB and 40.0 deg for a; not measurable for b."
    )


def test_a_run_on_a_twin_gives_the_real_flights_error():
    scenario = {"airframe": {"flight_mae_dps": 4.2, "twin_mae_dps": 3.9}}
    assert "mean error of 4.2 deg/s, and the twin 3.90" in answer(record({}, scenario=scenario))[-1]


def test_controllers_share_an_episodes_chart_and_a_missing_curve_is_explained():
    flown = {name: flights(errors(), traces=[trace()]) for name in "ab"} | {"c": flights(errors())}
    result = record(flown)
    assert {each.name for each in plots_of(result)[0].panels[0].series} == {"setpoint", "a", "b"}
    blocks = [block for section in collect(result, "figures") for block in section.blocks]
    said = {getattr(block, "text", "") for block in blocks}
    assert "No trace of this episode was kept for c." in said
    assert "Unfiltered gyro: not recorded for a and b." in said


def test_a_fuzzers_flight_is_named_in_words():
    found = [{"controller": "a", "file": "failures/1-a-over.yaml", "cause": "mae_dps over 2"}]
    fuzzed = record({"1-a-over": flights(errors())}, details={"failures": found})
    assert list(shown(fuzzed).flights) == ["1: a, mean absolute error over 2 deg/s"]


def test_keys_are_spelled_out_with_their_units():
    assert label("payload.offset_mm.2") == "payload offset (up), mm"
    assert in_words("controllers.indi.params.gain") == "indi's gain"
    assert in_words("mae_dps / b over 0.5") == "mean absolute error / b over 0.5"
