import numpy as np
import pytest

from harness.core.response import spectrum
from harness.scenario.draw import draw
from harness.tasks.rate.loop.world import RateWorld
from tests.scenarios import flown, small


def hovering(*later_moves, **keys):
    maneuver = {"kind": "moves", "duration_s": 4, "moves": [{"at_s": 0}, *later_moves]}
    return flown(small(episodes=1, maneuver=maneuver, **keys)).traces[0]


@pytest.mark.parametrize("loop_hz", [1000, 4000])
def test_frame_noise_has_its_size_at_hover_and_follows_rotor_speed(loop_hz):
    noise = {"broadband_dps": [2, 0, 0], "resonance_dps": [0, 3, 0], "resonance_hz": 240}
    trace = hovering({"at_s": 2, "throttle": 0.7}, airframe__frame_noise=noise, loop_hz=loop_hz)
    error, rpm = trace.signals["gyro_dps"] - trace.signals["rate_dps"], trace.signals["rpm"]
    for rows in (slice(500, 2000), slice(2500, None)):
        over_hover = rpm[rows].mean() / rpm[0].mean()
        assert error[rows].std(0) / over_hover == pytest.approx([2, 3, 0], rel=0.1, abs=1e-3)
    assert over_hover > 1.5
    hz, power = spectrum(trace.t_s, error[:, 1])
    assert power[np.abs(hz - 240) < 40].sum() / power.sum() == pytest.approx(0.5, abs=0.1)


def test_wash_comes_when_thrust_returns_after_a_fall():
    def error_dps(wash_pct):
        turbulence = {"accel_dps2": 200, "wash_pct": wash_pct}
        fall = {"at_s": 1, "throttle": 0.05}, {"at_s": 2}
        rate = hovering(*fall, airframe__turbulence=turbulence).signals["rate_dps"]
        return np.array([np.abs(rate[at : at + 500]).mean() for at in (400, 2050)])

    before, after = error_dps(1000) / error_dps(0)
    assert before == pytest.approx(1, abs=0.05)
    assert after > 2


@pytest.mark.parametrize("loop_hz", [1000, 4000])
def test_an_escs_lag_is_not_rounded_to_ticks(loop_hz):
    world = RateWorld(draw(small(airframe__rotor__esc_lag_ms=0.4, latency_ms=0), [0]), loop_hz)
    for tick in range(100):
        applied = world.actuate(np.full((1, 4), tick / 100))[0, 0]
        world.sense(0, 0)
    assert (0.99 - applied) * 100 / loop_hz == pytest.approx(0.0004, rel=0.01)


def test_a_rotor_can_slow_down_more_slowly_than_it_speeds_up():
    def lag_ms(command):
        keys = {"airframe__rotor__lag_ms": 30, "airframe__rotor__fall_lag_ratio": 2}
        world = RateWorld(draw(small(**keys, latency_ms=0), [0]), 1000)
        rpm = []
        for tick in range(1000):
            world.step(np.full((1, 4), 0.3 if tick < 500 else command, np.float32))
            rpm.append(world.inputs.rpm[0, 0])
        left = np.array(rpm[499:]) - rpm[-1]
        return left.sum() / left[0]

    assert [lag_ms(0.32), lag_ms(0.28)] == pytest.approx([22.5, 45], abs=1.5)
