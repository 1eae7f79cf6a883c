"""The sentences with which a page opens."""

from harness.report.sections import answer, collect
from harness.report.sections.fuzz import by_flight
from harness.report.units import in_words, label
from tests.judge.flights import errors, flights, gate, record, trace
from tests.report.browser import plots_of


def test_a_run_names_the_best_controller_and_its_lead():
    first, _ = answer(record({"a": flights(2 * errors()), "b": flights(errors())}))
    mean = errors().mean()
    assert first == (
        f"b is best: its mean absolute error is {mean:.2f} deg/s, "
        f"50 % under a's {2 * mean:.2f} deg/s."
    )


def test_a_lead_within_noise_is_not_called_best_unless_a_paired_gate_shows_it():
    flown = {"a": flights(errors()), "b": flights(1.02 * errors())}
    assert "may be by chance" in answer(record(flown))[0]
    assert answer(record(flown, [gate(relative_to="b", max=1)]))[0].startswith("a is best")


def test_a_controller_that_lost_an_aircraft_is_never_best():
    flown = {"a": flights(errors() / 9, diverged=[0]), "b": flights(errors())}
    lost, ranking = answer(record(flown))
    assert lost.startswith("a diverged") and ranking.startswith("b's mean absolute error is")


def test_a_failed_run_opens_with_the_gate_and_its_cause():
    drawn = {"payload.mass_g": 100 * errors()}
    first, cause, *_ = answer(record({"a": flights(errors())}, [gate(max=1)], parameters=drawn))
    assert first.endswith(f"is {errors().mean():.2f} deg/s, and must be at most 1 deg/s.")
    assert cause == "a does worse with high payload mass."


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


def test_one_flight_that_crosses_two_limits_is_one_failure():
    one = {"controller": "a", "episode": 4, "sticks": "searched", "parameters": {}, "cause": "x"}
    assert len(by_flight([one, one | {"cause": "y"}, one | {"episode": 5}])) == 2


def test_keys_are_spelled_out_with_their_units():
    assert label("payload.offset_mm.2") == "payload offset[2], mm"
    assert in_words("controllers.indi.params.gain") == "indi's gain"
    assert in_words("mae_dps / b over 0.5") == "mean absolute error / b over 0.5"
