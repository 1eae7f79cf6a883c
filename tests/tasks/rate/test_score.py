"""The metrics that accumulate in flight, against NumPy on the whole trace."""

import numpy as np
import pytest

from harness.scenario.draw import draw
from harness.tasks.rate.loop.world import RateWorld
from tests.scenarios import flown, small


def scripted(rate_at, scenario=None, command=None):
    """Scores of a plant whose rate is `rate_at(millisecond, setpoints so far)`."""
    world = RateWorld(draw(scenario or small(), [0]), 1000)
    setpoints = []
    for ms in range(world.steps):
        setpoints.append(world.inputs.setpoint_dps[0].copy())
        world.actuate(np.full((1, 4), world.inputs.throttle[0] if command is None else command))
        world.sense(rate_at(ms + 1, setpoints), 0)
    return world.flights()


def test_metrics_equal_those_of_the_trace():
    flights = flown(small(episodes=1, maneuver__duration_s=14, noise__gyro_dps=2, seed=3))
    signals = flights.traces[0].signals
    error = np.abs(signals["setpoint_dps"] - signals["rate_dps"])[1000:].astype(float)
    motors = signals["motors"].astype(float)
    expected = {
        "mae_dps": error.mean(),
        "mae_roll_dps": error[:, 0].mean(),
        "mae_pitch_dps": error[:, 1].mean(),
        "mae_yaw_dps": error[:, 2].mean(),
        "rms_dps": np.sqrt((error**2).mean()),
        "motor_activity": np.abs(np.diff(motors[999:], axis=0)).mean() * 1000,
        "power_pct": 100 * (motors[1000:] ** 2).mean(),
        "saturation_pct": 100 * ((motors <= 0.056) | (motors >= 0.999)).any(1)[1000:].mean(),
        "final_error_dps": error[-250:].max(1).mean(),
    }
    assert {name: flights.metrics[name][0] for name in expected} == pytest.approx(
        expected, rel=1e-4
    )
    assert flights.metrics["p99_dps"][0] == pytest.approx(np.percentile(error.max(1), 99), rel=0.02)


def test_a_pure_delay_is_measured():
    flights = scripted(lambda ms, sent: sent[max(ms - 8, 0)])
    assert flights.metrics["delay_ms"][0] == pytest.approx(8, rel=0.1)


def test_step_metrics_of_a_known_response():
    def response(ms, sent):  # up to 1.2 in 120 ms, then down to 1 in another 200
        return sent[-1] * np.interp(ms - 1512, [0, 120, 320], [0, 1.2, 1])

    metrics = scripted(response, small(maneuver={"kind": "steps"})).metrics
    assert metrics["rise_time_ms"][0] == pytest.approx(80, abs=1)
    assert metrics["overshoot_pct"][0] == pytest.approx(20, abs=0.01)
    assert metrics["settling_time_ms"][0] == pytest.approx(270, abs=1)


@pytest.mark.parametrize(("length_ms", "diverges"), [(150, False), (230, True)])
def test_a_turn_of_sixty_degrees_diverges_even_while_settling(length_ms, diverges):
    flights = scripted(lambda ms, sent: sent[-1] + [0, 0, 320 * (100 <= ms < 100 + length_ms)])
    assert (flights.cause(0) == "it did not turn as asked") == diverges


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_one_sample_that_is_not_finite_diverges(bad):
    assert scripted(lambda ms, sent: [bad if ms == 50 else 0, 0, 0]).cause(0).endswith("not finite")
    assert scripted(lambda ms, sent: sent[-1], command=bad).cause(0).endswith("not finite")


def test_commands_out_of_range_are_counted():
    assert scripted(lambda ms, sent: sent[-1], command=1.01).metrics["out_of_range_pct"][0] == 100
    assert scripted(lambda ms, sent: sent[-1], command=1).metrics["out_of_range_pct"][0] == 0


@pytest.mark.parametrize(("length_ms", "low", "high"), [(1200, 55, 70), (400, 0, 5)])
def test_only_a_lasting_wobble_is_oscillation(length_ms, low, high):
    def wobble(ms, sent):
        return sent[-1] + 100 * np.sin(ms * 0.2) * (1500 <= ms < 1500 + length_ms)

    assert low <= scripted(wobble).metrics["oscillation_dps"][0] < high
