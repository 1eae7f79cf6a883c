"""Each fault does what its schema says, seen from outside."""

import numpy as np
import pytest

from harness import InputError
from harness.scenario.draw import draw
from harness.tasks.rate.loop.world import RateWorld
from tests.scenarios import flown, small

STILL = {"kind": "moves", "duration_s": 3, "moves": [{"at_s": 0}]}


def signals(**keys):
    return flown(small(**{"episodes": 1, "maneuver": STILL, **keys})).traces[0].signals


def test_gyro_noise_and_bias():
    seen = signals(
        noise__gyro_dps=[1, 2, 3], faults__gyro_bias={"rate_dps": [5, 0, -5], "start_s": 1}
    )
    error = seen["gyro_dps"] - seen["rate_dps"]
    assert error[1000:].std(0) == pytest.approx([1, 2, 3], rel=0.06)
    assert error[:1000].mean(0) == pytest.approx([0, 0, 0], abs=0.35)
    assert error[1000:].mean(0) == pytest.approx([5, 0, -5], abs=0.25)
    assert np.abs(np.corrcoef(np.hstack([error[1001:], error[1000:-1]]).T) - np.eye(6)).max() < 0.08


@pytest.mark.parametrize("loop_hz", [500, 1000, 8000])
def test_motor_noise_is_the_same_draw_each_millisecond_at_any_loop_rate(loop_hz):
    def applied(hz):
        world = RateWorld(draw(small(noise__motor_pct=10, latency_ms=0), [0]), hz)
        ticks = []
        for _ in range(round(world.tick_hz)):
            ticks.append(world.actuate(np.full((1, 4), 0.5))[0] - 0.5)
            world.sense(0, 0)
        return np.array(ticks)

    noise, reference = applied(loop_hz), applied(1000)
    assert (noise == np.repeat(reference, len(noise) // 1000, axis=0)).all()
    assert 0.099 < np.abs(noise).max() <= 0.1001
    assert noise.std() == pytest.approx(0.1 / 3**0.5, rel=0.03)


def test_each_episode_has_its_own_latency_in_whole_ticks():
    episodes = draw(small(), range(4), overrides={"latency_ms": [0, 1, 3.4, 9.6]})
    world = RateWorld(episodes, 1000)
    waited = np.zeros(4)
    for _ in range(20):
        world.step(np.ones((4, 4)))
        waited += world.applied[:, 0] < 1
    assert waited.tolist() == [0, 1, 3, 10]


def test_a_weak_motor_is_driven_harder_from_its_start_time():
    seen = signals(airframe="nf1", faults__motor={"index": 2, "thrust_loss_pct": 36, "start_s": 1})
    assert np.ptp(seen["rpm"][990]) < 1
    assert seen["rpm"][-1, 2] / seen["rpm"][-1, 1] == pytest.approx(1 / 0.8, rel=0.01)


def test_a_slow_motor_takes_longer():
    world = RateWorld(draw(small(latency_ms=0, faults__motor={"extra_lag_ms": 42.424}), [0]), 1000)
    before = world.inputs.rpm[0].copy()
    world.step(np.full((1, 4), 0.3))
    gained = world.inputs.rpm[0] - before
    assert gained[0] / gained[3] == pytest.approx(0.5, rel=0.02)


def test_a_flat_battery_slows_the_rotors():
    rpm = signals(airframe="nf1", faults__battery={"drop_pct": 10, "sag_pct": 30, "start_s": 1})
    load = rpm["motors"][-1, 0] ** 2
    assert rpm["rpm"][-1, 0] / rpm["rpm"][990, 0] == pytest.approx(0.9 - 0.3 * load, rel=1e-3)


def test_dropping_the_payload_removes_its_trim():
    payload = {"mass_g": 200, "offset_mm": [0, 30, -40], "release_s": 1.5}
    left_less_right = signals(airframe="nf1_550g", payload=payload)["motors"] @ [-1, -1, 1, 1]
    assert left_less_right[1490] > 0.05
    assert abs(left_less_right[-1]) < 0.003


def test_wind_from_the_side_rolls_an_aircraft_whose_mass_hangs_low():
    def trim(heading_deg):
        wind = {"speed_mps": 8, "heading_deg": heading_deg}
        return signals(airframe__centre_of_mass_mm=[0, 0, -30], faults__wind=wind)["motors"][-1] @ [
            -1,
            -1,
            1,
            1,
        ]

    # Drag on the rotors, above the centre of mass, tips it downwind, so that side works harder.
    assert trim(90) > 0.02
    assert trim(-90) == pytest.approx(-trim(90), rel=0.05)


def test_vibration_has_the_stated_size_at_the_rotors_speed():
    seen = signals(faults__vibration={"gyro_dps": 10}, airframe__imbalance_pct=[0, 4, 9, -6])
    shake = (seen["gyro_dps"] - seen["rate_dps"])[1000:]
    rotor_hz = seen["rpm"][1000:].mean() / 60
    peak_hz = np.abs(np.fft.rfft(shake[:, 0])).argmax() / 2
    assert peak_hz == pytest.approx(rotor_hz, rel=0.08)
    assert shake.std(0) == pytest.approx([10] * 3, rel=0.2)


def test_a_poor_link_loses_and_delays_frames_but_is_scored_against_the_pilot():
    def frames(**link):
        world = RateWorld(draw(small(faults__link=link)), 1000)
        seen = []
        for _ in range(2000):
            seen.append(world.inputs.frame.copy())
            world.step(np.zeros((32, 4)))
        return np.array(seen)

    assert frames(loss_pct=30).mean() * 4 == pytest.approx(0.7, abs=0.02)
    late = frames(jitter_ms=3).reshape(-1, 4, 32).mean((0, 2))
    assert late == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3], abs=0.02)
    assert flown(small(faults__link={"loss_pct": 100})).metrics["mae_dps"].mean() > 10


def test_a_push_comes_and_goes():
    push = {"torque_nm": 0.02, "corner_hz": 50, "period_s": 1, "duty_pct": 25, "start_s": 0.5}
    torque = signals(faults__push=push)["disturbance_nm"][1:]  # a row shows the tick just flown
    on = (np.arange(2999) >= 500) & ((np.arange(2999) - 500) % 1000 < 250)
    assert ((torque > 0) == on).all()
    assert np.sqrt((torque[on] ** 2).mean() / 3) == pytest.approx(0.02, rel=0.15)


@pytest.mark.parametrize("key", ["mass_error_pct", "inertia_error_pct"])
def test_twice_the_inertia_turns_half_as_fast(key):
    def roll(**faults):
        world = RateWorld(draw(small(faults=faults), [0]), 1000)
        for _ in range(10):
            world.step(np.array([[0.2, 0.2, 0.3, 0.3]]))
        return world.rate_dps[0, 0]

    assert roll(**{key: 100}) / roll() == pytest.approx(0.5, rel=0.02)


WINDOWED = {
    "motor": {"thrust_loss_pct": 30, "index": [1, 2]},
    "battery": {"drop_pct": 10},
    "wind": {"speed_mps": 5},
    "gyro_bias": {"rate_dps": 5},
    "gyro_scale": {"error_pct": 5},
    "gyro_clip": {"limit_dps": 1},
    "gyro_lowpass": {"cutoff_hz": 40},
    "gyro_dropout": {"loss_pct": 50},
    "vibration": {"gyro_dps": 5},
    "link": {"loss_pct": 100},
    "push": {"torque_nm": 0.02},
}


@pytest.mark.parametrize("name", WINDOWED)
def test_a_fault_acts_only_from_its_start_to_its_end(name):
    def fly(**faults):
        """What is sensed, and what acts on the body, from the same motion in every tick."""
        world = RateWorld(draw(small(noise__gyro_dps=3, faults=faults), [0]), 1000)
        rows = []
        for _ in range(300):
            world.blocks["rate"], world.blocks["speed"] = 0.1, 1000
            world.step(np.full((1, 4), 0.3))
            inputs = world.inputs
            rows.append(np.r_[inputs.gyro_dps[0], inputs.rpm[0], inputs.frame, world.rate_dps[0]])
        return np.array(rows)

    faulty = fly(**{name: WINDOWED[name] | {"start_s": 0.1, "end_s": 0.2}})
    differs = np.flatnonzero((faulty != fly()).any(1))
    assert 99 <= differs[0] <= 105 and 195 <= differs[-1] <= 200


def test_every_timed_fault_is_among_those_tried_with_an_end():
    assert {name for name, fault in small().faults if hasattr(fault, "end_s")} == set(WINDOWED)


def test_several_motors_fail_together():
    rpm = signals(airframe="nf1", faults__motor={"index": [0, 1], "thrust_loss_pct": 36})["rpm"][-1]
    assert rpm / rpm[3] == pytest.approx([1.25, 1.25, 1, 1], rel=0.01)


GATED = {"gates": [{"controller": "betaflight", "metric": "mae_dps", "max": 9}]}


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"motor": {"thrust_loss_pct": 9, "index": [1, 1]}}, "each motor once"),
        ({"motor": {"thrust_loss_pct": 9, "index": [0, 4]}}, "no motor 4"),
        ({"motor": {"thrust_loss_pct": 9, "index": []}}, "1 to 4 numbers"),
        ({"wind": {"speed_mps": 3, "start_s": 2, "end_s": 2}}, "end_s: must be 1 ms or more after"),
        ({"wind": {"speed_mps": 3, "end_s": 0.9}}, "wind: this would be over before scoring"),
        ({"push": {"torque_nm": 0.1, "duty_pct": 10}}, "push: this would be over before scoring"),
    ],
)
def test_a_fault_that_cannot_show_is_refused(faults, message):
    with pytest.raises(InputError, match=message):
        small(faults=faults, **GATED)


def test_a_gyro_of_the_wrong_scale_misreads_each_axis_by_its_own_share():
    found = signals(faults__gyro_scale={"error_pct": [5, 0, -10]}, maneuver={"kind": "pilot"})
    assert (np.abs(found["rate_dps"]).max(0) > 5).all()
    assert found["gyro_dps"] == pytest.approx(found["rate_dps"] * [1.05, 1, 0.9], abs=1e-3)


def test_a_clipped_gyro_reads_no_more_than_its_limit():
    moves = [{"at_s": 1, "roll": 0.5}, {"at_s": 1.2}]
    found = signals(faults__gyro_clip={"limit_dps": 100}, maneuver=STILL | {"moves": moves})
    assert found["gyro_dps"] == pytest.approx(found["rate_dps"].clip(-100, 100))
    assert found["rate_dps"].max() > 200


def test_the_gyro_lowpass_is_a_butterworth_filter():
    from scipy.signal import butter, lfilter

    found = signals(faults__gyro_lowpass={"cutoff_hz": 40}, maneuver={"kind": "pilot"})
    expected = lfilter(*butter(2, 40, fs=1000), found["rate_dps"], axis=0)
    assert np.abs(found["gyro_dps"] - found["rate_dps"]).max() > 2
    assert found["gyro_dps"] == pytest.approx(expected, abs=0.15)


def test_a_gyro_that_drops_out_repeats_itself_for_whole_bursts():
    gyro = signals(noise__gyro_dps=1, faults__gyro_dropout={"loss_pct": 30, "burst_ms": 5})
    repeated = (np.diff(gyro["gyro_dps"][:, 0])[4:] == 0).reshape(-1, 5)
    assert repeated.mean() == pytest.approx(0.3, abs=0.05)
    assert (repeated.all(1) == repeated.any(1)).all()
