import numpy as np
import pytest

from harness.logs.airborne import moving_mean
from harness.logs.twin.flight import Flight
from harness.logs.twin.rotors import FittedRotor, measure_rotor

NOISE = np.random.default_rng(0).standard_normal((6000, 9))


def measured(rotor, size):
    commands = 0.4 + size * (moving_mean(NOISE[:, :4], 60) + moving_mean(NOISE[:, 8:], 200))
    rpm = rotor.rpm(commands) + 30 * NOISE[:, 4:8]
    return measure_rotor(Flight({"rpm": rpm}, np.ones(len(rpm), bool), 1000), commands)


def test_a_rotor_that_slows_down_slowly_is_given_no_limit():
    found = measured(FittedRotor(fall_lag_ratio=2.2), 0.2)
    assert (found.lag_ms, found.fall_lag_ratio) == pytest.approx((28, 2.2), rel=0.05)
    assert min(found.rise_rpm_s, found.fall_rpm_s) > 300_000


def test_limits_that_a_flight_reaches_are_found():
    found = measured(FittedRotor(rise_rpm_s=110_000, fall_rpm_s=70_000), 0.7)
    assert (found.rise_rpm_s, found.fall_rpm_s) == pytest.approx((110_000, 70_000), rel=0.05)
