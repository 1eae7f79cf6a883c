"""Steps of chosen sizes, on a plant whose response is written down."""

import numpy as np
import pytest

from harness.core.errors import InputError
from harness.core.flights import Flights
from harness.jobs.run import prepare
from harness.judge.gates import judge_gate
from harness.scenario.common import Gate
from harness.scenario.draw import draw
from harness.tasks.rate.loop.world import RateWorld
from tests.scenarios import flown, small

STEPS = {"kind": "steps", "sizes_dps": [200, 20], "hold_s": 0.1}


def scripted(shape, **changes):
    """`shape(ms since the step, its setpoint)` is the rate as a share of that setpoint."""
    scenario = small(maneuver=STEPS, settle_s=0.1, episodes=1, **changes)
    world = RateWorld(draw(scenario), 1000)
    for ms in range(world.steps):
        setpoint = world.inputs.setpoint_dps[0].copy()
        world.actuate(np.full((1, 4), world.inputs.throttle[0]))
        world.sense(setpoint * shape((ms + 1 - 100) % 200, setpoint), 0)
    return scenario, world.flights()


def peaking(ms, peak):
    return np.interp(ms, [0, 20 * peak, 60], [0, peak, 1])


def test_each_size_is_flown_on_each_axis_both_ways_at_hover_throttle():
    signals = flown(small(maneuver=STEPS, settle_s=0.1, episodes=1)).traces[0].signals
    held, rests = signals["setpoint_dps"][150::200], signals["setpoint_dps"][50::200]
    wanted = [size * way * axis for size in (20, 200) for axis in np.eye(3) for way in (1, -1)]
    assert held == pytest.approx(np.array(wanted), rel=0.01)
    assert not rests.any()
    assert np.ptp(signals["throttle"]) == 0 < signals["throttle"][0]


def test_one_bad_step_is_the_worst_and_gyro_noise_is_no_overshoot():
    def shape(ms, setpoint):
        return peaking(ms, 1.5 if -30 < setpoint[1] < 0 else 1.1)

    metrics = {
        name: each[0] for name, each in scripted(shape, noise__gyro_dps=20)[1].metrics.items()
    }
    expected = {
        "overshoot_pct": 50,
        "overshoot_pitch_pct": 50,
        "overshoot_pitch_20dps_pct": 50,
        "overshoot_pitch_200dps_pct": 10,
        "overshoot_roll_pct": 10,
        "rise_time_ms": 16,
        "settling_time_ms": 57,
        "settling_time_yaw_200dps_ms": 41,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1.01)


@pytest.mark.parametrize(
    ("yaw", "metric", "reason"),
    [
        (lambda ms: 0.8, "overshoot_pct", "never reached"),
        (lambda ms: 1 + 0.2 * np.cos(ms * np.pi / 66), "settling_time_ms", "never settled"),
    ],
)
def test_a_step_that_is_not_reached_or_does_not_settle_never_passes(yaw, metric, reason):
    scenario, flights = scripted(lambda ms, sent: yaw(ms) if sent[2] > 100 else 1)
    gate = Gate(controller="a", metric=metric, max=1e6)
    result = judge_gate({"a": flights}, gate, scenario.catalogue())
    assert result.verdict == "fail"
    assert reason in result.reason
    assert flights.metrics["overshoot_yaw_20dps_pct"][0] == pytest.approx(0, abs=0.01)


def test_a_size_beyond_the_rate_curve_is_refused():
    with pytest.raises(InputError, match="no stick asks for 900 deg/s of roll; the nearest is 670"):
        prepare(small(maneuver={"kind": "steps", "sizes_dps": [900]}))


@pytest.mark.parametrize(
    ("limit", "own", "baseline", "verdict"),
    [
        ({"max": 1}, 29, 0, "pass"),
        ({"max": 1}, 31, 5, "fail"),
        ({"max": 1}, 44, 45, "pass"),
        ({"max": 1}, 46, 45, "fail"),
        ({"max": 1}, 29, np.nan, "pass"),
        ({"max": 1}, 31, np.nan, "fail"),
        ({"max": 1}, np.nan, 45, "fail"),
        ({"max": 0.5}, 29, 45, "pass"),
        ({"max": 0.5}, 31, 45, "fail"),
        ({"min": 1}, 31, 45, "pass"),
        ({"min": 1}, 19, 20, "fail"),
    ],
)
def test_always_allow_is_the_least_that_a_ratio_allows(limit, own, baseline, verdict):
    flights = {
        name: Flights({"overshoot_pct": np.array([value], float)}, np.zeros(1, bool))
        for name, value in (("a", own), ("b", baseline))
    }
    gate = Gate(controller="a", metric="overshoot_pct", relative_to="b", always_allow=30, **limit)
    assert judge_gate(flights, gate, small().catalogue()).verdict == verdict
