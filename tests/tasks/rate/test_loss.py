"""What loses an episode in flight, and what does not."""

from dataclasses import replace

import numpy as np
import pytest

import harness
from harness.controllers.base import load_controller
from harness.core.flights import Trace
from harness.core.loss import CAUSES, find_loss
from harness.scenario.draw import draw
from harness.tasks.rate.loop.world import RateWorld
from tests.scenarios import flown, small

TURNED, OSCILLATED, THROTTLE, FELL, _ = CAUSES
ROLL, PITCH, YAW = np.eye(3)
PUSH = {"roll": [0, 0, 1, 1], "left": [1, 1, 0, 0], "pitch": [1, 0, 1, 0], "yaw": [1, 0, 0, 1]}
# A flip, a pitch and a yaw, then a punch-out and a chop.
MOVES = [
    {"at_s": 1.0, "over_s": 0.1, "roll": 1},
    {"at_s": 1.5, "over_s": 0.1, "pitch": 0.6},
    {"at_s": 2.1, "over_s": 0.1, "yaw": 0.5},
    {"at_s": 3.3, "over_s": 0.15, "throttle": 1},
    {"at_s": 3.9, "over_s": 0.15, "throttle": 0},
    {"at_s": 4.5, "over_s": 0.15},
]


def course(**keys):
    return small(maneuver={"kind": "moves", "duration_s": 5, "moves": MOVES}, episodes=1, **keys)


def kick(way, from_s, to_s):
    return lambda t, motors: PUSH[way] if from_s <= t < to_s else motors


def flicker(t, motors):
    """Half of the throttle in the punch-out, with one motor always at the top."""
    return motors - 0.7 + (np.arange(4) == round(1000 * t) % 4) if 3.4 < t < 3.9 else motors


# What is done to the shipped policy's `motors`, or to one of its inputs.
SPOILT = {
    "nothing": ("", "motors", lambda t, motors: motors),
    "a kick on arming": (TURNED, "motors", kick("roll", 0, 0.07)),
    "a kick in pitch": (TURNED, "motors", kick("pitch", 0.5, 0.58)),
    "a kick in yaw": (TURNED, "motors", kick("yaw", 0.3, 0.5)),
    "a kick with a flip": (TURNED, "motors", kick("roll", 1.2, 1.28)),
    "a kick against a flip": (TURNED, "motors", kick("left", 1.2, 1.28)),
    "a kick across a flip": (TURNED, "motors", kick("pitch", 1.2, 1.28)),
    "a kick at the very end": (TURNED, "motors", kick("roll", 4.93, 5)),
    "frozen": (TURNED, "motors", lambda t, motors: 0.3),
    "a slow tumble": (TURNED, "gyro_dps", lambda t, gyro: gyro + 150 * PITCH * (2.5 < t < 4.5)),
    "a yaw spin": (TURNED, "gyro_dps", lambda t, gyro: gyro + 300 * YAW * (t < 0.5)),
    "no roll": (TURNED, "setpoint_dps", lambda t, setpoint: setpoint * (1 - ROLL)),
    "no pitch": (TURNED, "setpoint_dps", lambda t, setpoint: setpoint * (1 - PITCH)),
    "no yaw": (TURNED, "setpoint_dps", lambda t, setpoint: setpoint * (1 - YAW)),
    "idle in a punch-out": (THROTTLE, "throttle", lambda t, u: u * (u < 0.8)),
    "a cap at a third": (THROTTLE, "throttle", lambda t, u: u.clip(0, 0.33)),
    "a cap at 60 %": (THROTTLE, "throttle", lambda t, u: u.clip(0, 0.6)),
    "a cap at 80 %": (THROTTLE, "throttle", lambda t, u: u.clip(0, 0.8)),
    "a floor": (THROTTLE, "throttle", lambda t, u: u.clip(0.15, 1)),
    "a tenth too much": (THROTTLE, "throttle", lambda t, u: u + 0.1),
    "a burst of full throttle": (THROTTLE, "throttle", lambda t, u: max(u[0], 0.5 < t < 0.56)),
    "a late throttle": (THROTTLE, "throttle", lambda t, u: 0.3 if 3.3 < t < 3.6 else u),
    "a cut before scoring": (THROTTLE, "throttle", lambda t, u: u * (t > 0.4)),
    "a cut behind a motor at the top": (THROTTLE, "motors", flicker),
}


@pytest.fixture(scope="module")
def spoilt():
    """All of them at once, an episode each."""
    scenario = course(controllers={"policy": {"policy": "raearl_nf1"}})
    world = RateWorld(draw(scenario, [0] * len(SPOILT)), 1000)
    policy = load_controller(scenario, "policy").start()
    policy.reset(world.inputs)

    def spoil(name, values, t):
        values = values.copy()
        for row, (_, signal, change) in enumerate(SPOILT.values()):
            if signal == name:
                values[row] = change(t, values[row])
        return values

    for ms in range(world.steps):
        names = ("setpoint_dps", "gyro_dps", "throttle")
        seen = {name: spoil(name, getattr(world.inputs, name), ms / 1000) for name in names}
        world.step(spoil("motors", policy.step(replace(world.inputs, **seen)), ms / 1000))
    return world.flights()


@pytest.mark.parametrize("name", SPOILT)
def test_a_spoilt_policy_is_lost_for_the_right_cause(spoilt, name):
    row, cause = list(SPOILT).index(name), SPOILT[name][0]
    assert (spoilt.diverged[row], spoilt.cause(row)) == (bool(cause), cause)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"throttle_limit_type": "SCALE", "throttle_limit_percent": 33}, THROTTLE),
        ({"throttle_limit_type": "CLIP", "throttle_limit_percent": 60}, THROTTLE),
        ({"motor_output_limit": 50}, THROTTLE),
        ({"throttle_limit_type": "SCALE", "throttle_limit_percent": 70}, ""),
        ({"motor_output_limit": 70}, ""),
        ({"thr_mid": 55, "thr_expo": 50, "dshot_idle_value": 720}, ""),  # a real pilot's
    ],
)
def test_a_tune_may_shape_the_throttle_only_so_far(settings, cause):
    assert flown(course(controllers__betaflight__set=settings)).cause(0) == cause


@pytest.mark.parametrize("stick", ["roll", "pitch", "yaw"])
@pytest.mark.parametrize("airframe", ["nf1_550g", "airsim"])
def test_saturating_in_a_full_reversal_is_no_loss(airframe, stick):
    moves = [{"at_s": 1, stick: 1}, {"at_s": 2, stick: -1}, {"at_s": 3}]
    maneuver = {"kind": "moves", "duration_s": 4, "moves": moves}
    flights = flown(small(airframe=airframe, maneuver=maneuver, episodes=1))
    assert flights.metrics["p99_dps"][0] > 500 and not flights.diverged[0]


def test_an_oscillation_that_trips_the_throttle_guard_is_named_as_the_cause():
    scenario = course()
    world = RateWorld(draw(scenario), 1000)
    for ms in range(world.steps):
        push = PUSH["roll" if (ms + 12) // 25 % 2 else "left"]
        world.step(np.array([push], np.float32) * 0.6 + 0.3)
    assert world.flights().cause(0) == "it oscillated and did not follow the throttle"


def test_a_stopped_motor_is_a_loss():
    motor = {"thrust_loss_pct": 100, "start_s": 2}
    assert flown(small(faults__motor=motor)).diverged.all()


HOVER = {"kind": "moves", "duration_s": 3, "moves": [{"at_s": 0}]}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"faults.motor": {"thrust_loss_pct": 75}}, FELL),
        ({"faults.motor": {"thrust_loss_pct": 55}}, ""),
        ({"faults.motor": {"thrust_loss_pct": 70, "start_s": 2.9}}, FELL),
        ({"faults.motor": {"thrust_loss_pct": 70, "start_s": 1, "end_s": 1.2}}, ""),
        ({"faults.motor": {"thrust_loss_pct": 70, "start_s": 1, "end_s": 1.8}}, FELL),
        ({"faults.motor": {"thrust_loss_pct": 70, "index": [0, 1, 2, 3]}}, FELL),
        ({"faults.battery": {"drop_pct": 42}}, FELL),
        ({"faults.battery": {"drop_pct": 36}}, ""),
        ({"faults.battery": {"sag_pct": 45}}, ""),  # it has more speed below full power
        ({"faults.battery": {"drop_pct": 20, "sag_pct": 45}}, FELL),
        ({"payload": {"mass_g": 1800, "offset_mm": [20, 0, 0]}}, FELL),
        ({"payload": {"mass_g": 1800}}, ""),
        ({"payload.mass_g": 1400, "controllers.betaflight.set.motor_output_limit": 70}, FELL),
        ({"faults.wind.speed_mps": 12, "faults.battery.drop_pct": 20}, FELL),
    ],
)
def test_an_aircraft_that_cannot_hover_is_lost_though_it_is_held_still(keys, cause):
    heavy = {"payload.mass_g": 400, "maneuver": HOVER, "episodes": 1}
    assert flown(small(**heavy | keys)).cause(0) == cause


def test_an_episode_is_judged_alike_whenever_its_neighbours_end():
    scenario = small(maneuver__duration_s={"uniform": [1.2, 2]})

    def nearest(indices):
        world = RateWorld(draw(scenario, indices), 1000)
        for _ in range(world.steps):
            world.step(np.full((len(indices), 4), 0.4))
        return world.blocks["nearest"][0, :, 0].tolist()

    assert nearest([0]) == nearest(range(32)) and min(nearest([0])) > 0


def recorded(error_at, seconds=8, hz=1000):
    t_s = 100 + np.arange(seconds * hz) / hz
    setpoint = 100 * np.sin(t_s[:, None] * [1, 2, 3])
    return Trace(
        t_s, {"setpoint_dps": setpoint, "rate_dps": setpoint + error_at(t_s[:, None] - 100)}
    )


@pytest.mark.parametrize("hz", [2, 10, 50, 200])
@pytest.mark.parametrize(
    ("size_dps", "on_s", "every_s", "lost"),
    [
        (1200, 0.6, 8, True),
        (300, 1, 1.5, True),
        (100, 8, 8, True),
        (60, 8, 8, True),
        (400, 1, 8, False),
        (30, 8, 8, False),
    ],
)
def test_an_oscillation_is_a_loss_if_it_is_violent_or_lasts(hz, size_dps, on_s, every_s, lost):
    trace = recorded(lambda t: ROLL * size_dps * np.cos(2 * np.pi * hz * t) * (t % every_s < on_s))
    assert (find_loss(trace) is not None) == lost


@pytest.mark.parametrize("hz", [50, 1000, 8000])
def test_a_recorded_tumble_is_found_at_any_sample_rate(hz):
    loss = find_loss(recorded(lambda t: PITCH * 400 * (t > 3) * (t < 3.3), hz=hz))
    assert (loss.cause, loss.at_s) == (TURNED, pytest.approx(103.17, abs=0.03))
    assert find_loss(recorded(lambda t: PITCH * 10 + 0 * t, hz=hz)) is None  # drift


def test_a_gap_in_a_recording_is_not_flown():
    trace = recorded(lambda t: np.where((t > 1) & (t < 2), np.nan, 10.0))
    trace.t_s[4000:] += 1e6
    assert find_loss(trace) is None


def test_a_flight_and_its_trace_agree_on_an_ungated_axis(tmp_path):
    rotor = {
        "speed": {"idle_rpm": 4070, "linear_rpm": 17596, "square_rpm": 0},
        "thrust_n_s2": 2.88e-8,
        "torque_per_thrust_m": 0.006,
        "lag_ms": 72,
        "inertia_kg_m2": 4.2424e-6,  # a 5-inch propeller's, which makes yaw oscillate
    }
    tiny = {"mass_g": 27, "inertia_kg_m2": [1.66e-5, 1.66e-5, 2.93e-5], "arm_mm": [32.5, 32.5]}
    gates = [{"controller": "betaflight", "metric": "mae_roll_dps", "max": 1000}]
    record = harness.run(small(airframe=tiny | {"rotor": rotor}, gates=gates))
    flights = record.flights["betaflight"]
    assert record.verdict == "fail" and flights.diverged.all()
    assert find_loss(flights.traces[1]).cause == flights.cause(31) == OSCILLATED


@pytest.mark.parametrize("loop_hz", [250, 2000, 8000])
def test_motor_metrics_count_every_tick(loop_hz):
    world = RateWorld(draw(small(maneuver__duration_s=1.2), [0]), loop_hz)
    for tick in range(world.steps):
        world.step(np.full((1, 4), 0.2 * (tick % 2)))
    found = {name: values[0] for name, values in world.flights().metrics.items()}
    assert found["motor_activity"] == pytest.approx(0.2 * loop_hz, rel=1e-3)
    assert (found["saturation_pct"], found["power_pct"]) == pytest.approx((50, 2), rel=1e-3)


@pytest.mark.parametrize("duration_s", [2, 4, 14])
@pytest.mark.parametrize(
    ("amplitude_dps", "cause"), [(40, None), (60, OSCILLATED), (100, OSCILLATED)]
)
def test_a_steady_oscillation_is_judged_alike_in_a_short_flight(duration_s, amplitude_dps, cause):
    t_s = np.arange(1000 * duration_s) / 1000
    rate_dps = np.outer(amplitude_dps * np.sin(30 * t_s), YAW)
    signals = {"setpoint_dps": 0 * rate_dps, "rate_dps": rate_dps}
    loss = find_loss(Trace(label="", episode=0, t_s=t_s, signals=signals))
    assert (loss and loss.cause) == cause


@pytest.mark.parametrize("seconds", [4, 14])
@pytest.mark.parametrize("axis", [ROLL, YAW, np.full(3, 3**-0.5)])
@pytest.mark.parametrize(("drift_dps", "cause"), [(15, None), (25, TURNED)])
def test_a_steady_drift_is_a_loss(seconds, axis, drift_dps, cause):
    t_s = np.arange(1000 * seconds) / 1000
    rate_dps = np.tile(drift_dps * axis, (len(t_s), 1))
    loss = find_loss(Trace(t_s, {"setpoint_dps": 0 * rate_dps, "rate_dps": rate_dps}))
    assert (loss and loss.cause) == cause


def test_a_drift_is_found_while_the_pilot_flies():
    flights = flown(small(faults__gyro_bias={"rate_dps": [0, 27, 0]}, maneuver__duration_s=8))
    assert flights.causes[TURNED].all()


@pytest.mark.parametrize("from_s", [1, 2.5])
def test_ringing_is_no_more_a_loss_at_the_end_of_a_flight_than_in_its_middle(from_s):
    def ringing(t):
        return ROLL * 250 * np.sin(100 * t) * (t > from_s) * (t < from_s + 1.5)

    assert find_loss(recorded(ringing, seconds=4)) is None
