import numpy as np
import pytest
from scipy.signal import butter, lfilter, sosfilt

from harness.core.flights import Trace
from harness.jobs.twin.validation import compare_flights, compare_predictions
from harness.jobs.twin.verdict import next_step, verdict_sentence

T_S = np.arange(6000) / 500
NOISE = np.random.default_rng(0).standard_normal((len(T_S), 10))
SETPOINT = 300 * sosfilt(butter(2, 8, fs=500, output="sos"), NOISE[:, :3], axis=0)


def flight(gusts=1.0, jitter=1.0, overshoot=0.0, shaking_dps=0.0):
    rate = SETPOINT + lfilter([0.05], [1, -0.95], NOISE[:, 3:6], axis=0) * 30 * gusts
    rate += np.multiply(overshoot, SETPOINT - lfilter([0.2], [1, -0.8], SETPOINT, axis=0))
    rate += np.multiply(shaking_dps, np.sin(2 * np.pi * 45 * T_S)[:, None])
    motors = 0.3 + 0.01 * jitter * NOISE[:, 6:]
    return Trace(T_S, {"setpoint_dps": SETPOINT, "rate_dps": rate, "motors": motors})


def failures(names, logged, flown):
    return [check for check in compare_flights(names, logged, flown) if not check.passed]


@pytest.mark.parametrize(
    ("change", "failure"),
    [
        ({"gusts": np.array([1, 0.65, 1])}, ("mean error", "pitch")),
        ({"jitter": 1.6}, ("motor activity", "")),
        ({"jitter": 0.6}, ("motor activity", "")),
        ({"overshoot": [0.5, 0, 0]}, ("step response's peak", "roll")),
        ({"shaking_dps": [0, 0, 4]}, ("error at 25 to 80 Hz", "yaw")),
    ],
)
def test_each_criterion_fails_where_the_twin_differs(change, failure):
    failed = failures(["log"], [flight()], [[flight(**change)]])
    assert failure in [(check.criterion, check.where) for check in failed]
    assert {check.where for check in failed} == {failure[1]}
    assert failure[0] in verdict_sentence(failed, held_out=True)


def test_a_twin_with_the_right_peak_at_the_wrong_time_fails():
    def following(hz):
        trace = flight()
        trace.signals["rate_dps"] += sosfilt(butter(2, hz, fs=500, output="sos"), SETPOINT, axis=0)
        trace.signals["rate_dps"] -= SETPOINT
        return trace

    checks = compare_flights(["log"], [following(20)], [[following(8)]])
    responses = {(c.criterion, c.passed) for c in checks if "step response" in c.criterion}
    assert responses == {
        ("step response's peak", True),
        ("distance from the flight's step response", False),
    }


def test_one_flight_does_not_make_up_for_another():
    logged = [flight(jitter=0.5), flight(jitter=1.5)]
    assert not failures(["a", "b"], logged, [[each] for each in logged])
    failed = failures(["a", "b"], logged, [[flight(jitter=1.1)]] * 2)
    assert [(check.criterion, check.where) for check in failed] == [("motor activity", "a")]
    assert "one by one" in next_step(failed)


def test_a_twin_must_predict_maneuvers_better_than_no_change():
    errors = np.ones((100, 3, 3))
    errors[:, 0] = np.arange(100)[:, None]
    errors[95:, 2] = [1.1, 0.5, 0.5]
    assert [check.passed for check in compare_predictions(errors)] == [False, True, True]
