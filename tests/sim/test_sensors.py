"""The optional sensors: `rotor_rpm` and `accel_mps2`."""

import numpy as np
import pytest

from harness.scenario.draw import draw
from harness.sim.aircraft import hover_throttle
from harness.tasks.rate.loop.world import RateWorld
from tests.scenarios import small

HOVER = {"kind": "moves", "duration_s": 3, "moves": [{"at_s": 0}]}


def flight(names, command_at, loop_hz=1000, ticks=400, **keys):
    """A row for each tick: the true rpm and the gyro, and then the readings of `names`."""
    episodes = draw(small(maneuver=HOVER, noise__gyro_dps=1, **keys), [0])
    world, hover = RateWorld(episodes, loop_hz), hover_throttle(episodes)
    arrays = [world.inputs.rpm, world.inputs.gyro_dps, *(world.inputs.sensors[n] for n in names)]
    rows = []
    for tick in range(ticks):
        rows.append([array[0].copy() for array in arrays])
        world.step(np.full((1, 4), hover * command_at(tick)))
    return [np.array(column) for column in zip(*rows, strict=True)]


def test_in_a_hover_they_read_the_truth_with_the_stated_noise():
    both = ["rotor_rpm", "accel_mps2"]
    rpm, _, rotor_rpm, accel = flight(both, lambda tick: 1, ticks=2000, airframe="nf1")
    assert (rotor_rpm / rpm).mean() == pytest.approx(1, abs=3e-4)
    assert (rotor_rpm / rpm).std(0) == pytest.approx([0.005] * 4, rel=0.06)
    assert accel[0] == pytest.approx([0, 0, 9.81], abs=0.02)
    assert accel.mean(0) == pytest.approx([0, 0, 9.81], abs=0.15)
    assert accel.std(0) == pytest.approx([0.5] * 3, rel=0.06)


@pytest.mark.parametrize("loop_hz", [1000, 4000])
def test_a_reading_is_late_and_is_held_until_the_next(loop_hz):
    sensor, step = {"noise_pct": 0, "rate_hz": 100, "delay_ms": 25}, loop_hz // 1000
    rpm, _, rotor_rpm = flight(
        ["rotor_rpm"], lambda tick: 1.5, loop_hz, 200 * step, sensors__rotor_rpm=sensor
    )
    sampled_ms = np.maximum(np.arange(200) // 10 * 10 - 25, 0)
    assert np.ptp(rpm) > 1000
    assert rotor_rpm[::step] == pytest.approx(rpm[::step][sampled_ms], rel=1e-6)


def test_the_accelerometer_feels_thrust_and_wind():
    keys = {"sensors__accel_mps2__noise_mps2": 0, "faults__wind__speed_mps": 5}
    rpm, _, accel = flight(["accel_mps2"], lambda tick: 1.5, ticks=100, airframe="nf1", **keys)
    speed = rpm[-4] * np.pi / 30  # a tick to act, and 2 ms of delay
    assert accel[-1, 2] == pytest.approx(9.375e-7 * (speed**2).sum() * 0.8 / 0.39094, rel=0.01)
    assert accel[-1, 0] == pytest.approx(8e-5 * speed.sum() * 5 / 0.39094, rel=0.03)


def test_a_sensor_runs_only_when_read_and_changes_nothing_else():
    world = RateWorld(draw(small(), [0]), 1000)
    world.step(np.zeros((1, 4)))
    assert not world.blocks["rotor_rpm_history"].any() and not world.blocks["accel_mps2"].any()
    plain, read = (flight(names, np.cos)[:2] for names in ([], ["rotor_rpm", "accel_mps2"]))
    assert all((a == b).all() for a, b in zip(plain, read, strict=True))
