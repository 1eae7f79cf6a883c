import numpy as np
import pytest

from harness.scenario.draw import draw
from harness.tasks.rate.loop.world import RateWorld
from tests.scenarios import flown, small

# Ten real acro flights: the 50th, 90th and 99th percentiles of setpoint, and the 99th of slope.
REAL = [[15, 85, 368, 1400], [6, 44, 313, 1170], [9, 68, 157, 660]]


def test_the_pilot_moves_the_sticks_as_real_ones_do():
    world = RateWorld(draw(small(episodes=1024, maneuver__duration_s=14)), 100)
    setpoints, throttle = [], []
    for _ in range(world.steps):
        world.step(np.zeros((1024, 4)))
        setpoints.append(world.inputs.setpoint_dps.copy())
        throttle.append(world.inputs.throttle.copy())
    setpoints, throttle = np.array(setpoints[100:]), np.array(throttle[100:])
    sizes = np.percentile(np.abs(setpoints), [50, 90, 99], axis=(0, 1))
    slopes = np.percentile(np.abs(np.diff(setpoints, axis=0)) * 100, 99, axis=(0, 1))
    found = np.vstack([sizes, slopes]).T
    print(found.round(1), np.percentile(throttle, [25, 50, 75, 95]), (throttle < 0.05).mean())
    assert found == pytest.approx(np.array(REAL), rel=0.3)
    assert np.percentile(throttle, [25, 50, 75, 95]) == pytest.approx(
        [0.18, 0.24, 0.31, 0.53], rel=0.3
    )
    assert (throttle < 0.05).mean() == pytest.approx(0.13, rel=0.3)
    assert (np.abs(setpoints[..., :2]).max((0, 1)) == 670).all()


def test_steps_are_gymfcs_task_after_settling():
    trace = flown(small(maneuver={"kind": "steps"}, airframe="nf1", episodes=1)).traces[0]
    on = np.flatnonzero(np.abs(trace.signals["setpoint_dps"]).sum(1))
    assert (len(trace.t_s), on[0], len(on)) == (5608, 1512, 2048)
    assert trace.signals["throttle"] == pytest.approx(0.271, abs=1e-3)
    targets = RateWorld(draw(small(maneuver={"kind": "steps"}, episodes=2000)), 1000).plan.steps.dps
    assert targets[:, 0].std(0) == pytest.approx([100] * 3, rel=0.06)


def test_sticks_are_whole_microseconds_held_between_frames():
    signals = flown(small(episodes=1, link_hz=125)).traces[0].signals
    microseconds = signals["sticks"] * 500
    assert microseconds == pytest.approx(np.rint(microseconds), abs=1e-3)
    assert set((np.flatnonzero(np.diff(microseconds, axis=0).any(1)) + 1) % 8) == {0}
    x = signals["sticks"]
    assert signals["setpoint_dps"] == pytest.approx(70 * x + 600 * x * np.abs(x), abs=1e-3)


@pytest.fixture
def ramp(tmp_path):
    """Ten seconds of sticks whose roll tells the time."""
    path = tmp_path / "ramp.csv"
    path.write_text("t_s,roll,pitch,yaw,throttle\n0,0,0,0,0.3\n10,0.5,0,0,0.3\n")
    return str(path)


def first_rolls(scenario, **options):
    return RateWorld(draw(scenario, **options), 1000).inputs.sticks_us[:, 0]


def test_a_stick_file_is_cut_into_episodes(ramp):
    scenario = small(maneuver={"kind": "sticks", "path": ramp, "duration_s": 2}, episodes=7)
    assert first_rolls(scenario).tolist() == [0, 50, 100, 150, 200, 0, 50]


def test_training_never_sees_the_sticks_that_are_scored(ramp):
    window = {"kind": "sticks", "path": ramp, "duration_s": 2, "to_s": 4}
    assert first_rolls(small(maneuver=window), training=True).min() >= 100
    whole = RateWorld(draw(small(maneuver={"kind": "sticks", "path": ramp}), training=True), 1000)
    assert not whole.recording.any()
