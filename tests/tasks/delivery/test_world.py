import math
from dataclasses import replace

import numpy as np
import pytest

from firmware_bridge.delivery import DOWN, FRONT, pack_observation, slots_of
from harness.core.errors import InputError
from harness.scenario.draw import draw
from harness.scenario.load import changed, load_scenario
from harness.sim.formation.cameras import project
from harness.sim.formation.plant import LaggedPlant, Motion
from harness.tasks.delivery.rules import DeliveryScore, Outcome
from harness.tasks.delivery.world import DeliveryWorld

PLAIN = {
    "height_m": 2,
    "spacing_m": 3,
    "distance_m": 8,
    "bearing_deg": 0,
    "turn_deg": 0,
    "noise.gps_m": 0,
    "noise.detection_px": 0,
    "noise.false_positive_pct": 0,
}
BASE = load_scenario("delivery")


def world_of(changes=(), count=1, plant=None):
    return DeliveryWorld(draw(changed(BASE, PLAIN | dict(changes)), range(count)), plant)


def hold(world, left, right=None, steps=1):
    for _ in range(steps):
        reward = world.step(np.tile([left, right or left], (len(world.flying), 1, 1)))
    return reward


def test_the_defaults_are_the_shipped_scenario_and_the_shared_example(shared):
    example = load_scenario(shared / "examples" / "delivery.yaml")
    assert example == BASE
    stated = {key: getattr(BASE, key) for key in ("name", "episodes", "controllers", "gates")}
    assert type(BASE)(**stated) == BASE


def test_courses_fill_the_stated_ranges():
    course = DeliveryWorld(draw(BASE)).course
    line = course.markers_m[:, 0] - course.markers_m[:, 1]
    middle = course.markers_m.mean(1)
    for values, ends in (
        (np.hypot(*line.T), (2, 5)),
        (np.hypot(*middle.T), (5, 15)),
        (np.degrees(np.arctan2(middle[:, 1], middle[:, 0])), (-15, 15)),
        (np.degrees(np.arctan2(-line[:, 0], line[:, 1])), (-30, 30)),
        (course.height_m, (1, 3)),
    ):
        assert (values.min(), values.max()) == pytest.approx(ends, abs=0.01 * np.ptp(ends))
    assert np.hypot(*line.T) == pytest.approx(2 * course.drones_m[:, 0, 1])
    assert abs(np.corrcoef(course.height_m.T)[0, 1]) < 0.1


def test_an_override_of_the_height_holds_for_both_drones():
    world = DeliveryWorld(draw(BASE, range(3), overrides={"height_m": 2.5}))
    assert (world.course.height_m == 2.5).all()


def test_commands_are_limited_lagged_and_in_body_axes():
    world = world_of()
    hold(world, [9.0, 0, 900])
    followed = 0.8 - 0.4 * (1 - math.exp(-2))
    assert world.motion.position_m[0, 0] == pytest.approx([1.5 * followed, 1.5])
    assert np.degrees(world.motion.yaw_rad[0, 0]) == pytest.approx(30 * followed)
    hold(world, [0.0, 0, 0], steps=8)
    hold(world, [1.0, 0, 0], steps=8)
    heading = math.radians(24)
    assert world.motion.velocity_mps[0, 0] == pytest.approx([math.cos(heading), math.sin(heading)])


def test_the_cameras_are_pinholes():
    markers = np.array([[[8.0, 2.0], [0.5, -1.0]]])
    boxes = project(np.zeros((1, 2, 2)), np.array([[0, np.pi]]), np.full((1, 2), 2.0), markers)[0]
    ahead = [320 - 320 * 2.3 / 7.7, 240 + 640 / 8.3, 320 - 320 * 1.7 / 8.3, 240 + 640 / 7.7]
    assert boxes[0, FRONT, 0] == pytest.approx(ahead)
    assert boxes[0, DOWN, 1] == pytest.approx([432, 112, 528, 208])
    assert np.isnan(boxes[0, FRONT, 1]).all() and np.isnan(boxes[0, DOWN, 0]).all()
    # The other drone faces away.
    assert np.isnan(boxes[1, FRONT]).all()
    assert boxes[1, DOWN, 1] == pytest.approx([112, 272, 208, 368])


def test_boxes_carry_no_identity():
    boxes = np.full((2, 5, 4), np.nan)
    boxes[FRONT, [1, 4]] = [[400, 10, 420, 30], [100, 50, 120, 70]]
    packed = pack_observation([1, 2], boxes)
    assert packed.tolist() == [1, 2, 1, 100, 50, 120, 70, 1, 400, 10, 420, 30] + [0] * 20
    assert (pack_observation([1, 2], boxes[:, ::-1]) == packed).all()


def test_noise_has_its_stated_size():
    clean = world_of().observation[0]
    noisy = world_of({"noise.gps_m": 2, "noise.detection_px": 10}, 4000).observation
    assert clean[:, :2].tolist() == [[0, -3], [0, 3]]
    error = noisy - clean
    assert error[..., :2].std() == pytest.approx(2, rel=0.03)
    assert abs(np.corrcoef(error[:, 0, 0], error[:, 1, 0])[0, 1]) < 0.05
    centre = (error[..., 3] + error[..., 5]) / 2
    assert centre.std() == pytest.approx(10 / math.sqrt(2), rel=0.04)


@pytest.mark.parametrize(
    ("fault", "front", "down"),
    [({"noise.false_positive_pct": 20}, 2.2, 0.2), ({"faults.missed_detection_pct": 25}, 1.5, 0)],
)
def test_false_and_missed_boxes_come_at_their_rates(fault, front, down):
    slots = slots_of(world_of(fault, 4000).observation.reshape(-1, 32))
    assert slots[..., 0].sum(2).mean(0) == pytest.approx([front, down], abs=0.02)
    assert (slots[..., 1:3] <= slots[..., 3:]).all()
    assert slots.min() >= 0 and (slots[..., 3:] <= (640, 480)).all()


def test_gps_drifts_drops_out_and_lags():
    drifting = world_of({"faults.gps.drift_mps": 0.5})
    hold(drifting, [0.0, 0, 0], steps=5)
    assert np.hypot(*drifting.observation[0, 0, :2] - (0, -3)) == pytest.approx(2)

    dropping = world_of({"noise.gps_m": 2, "faults.gps.dropout_pct": 30}, 4000)
    before = dropping.observation[..., 0].copy()
    hold(dropping, [0.0, 0, 0])
    assert (before != 0).all()
    assert (dropping.observation[..., 0] == before).mean() == pytest.approx(0.3, abs=0.02)

    late = world_of({"faults.link.delay_s": 1.2, "distance_m": 40})
    hold(late, [1.0, 0, 0], steps=10)
    assert late.observation[0, :, 0] == pytest.approx([-1.2, -1.2], abs=1e-4)


def test_wind_and_gusts_move_the_drones():
    world = world_of({"faults.wind.speed_mps": 5, "faults.wind.direction_deg": 90})
    hold(world, [0.0, 0, 0], steps=8)
    assert world.motion.velocity_mps[0, 0] == pytest.approx([0, 0.5], abs=1e-4)
    gusty = world_of({"faults.wind.gust_mps": 2}, 2000)
    hold(gusty, [0.0, 0, 0])
    assert gusty.motion.velocity_mps.std() == pytest.approx(0.2 * (1 - math.exp(-2)), rel=0.05)


@pytest.mark.parametrize(
    ("left", "right", "outcome", "steps"),
    [
        ([0, -1.0, 0], [0, 1.0, 0], Outcome.TOO_CLOSE, 2),
        ([0, 1.0, 0], [0, -1.0, 0], Outcome.TOO_FAR, 3),
        ([0.0, 0, 0], None, Outcome.OUT_OF_TIME, 30),
        ([1.0, 0, 0], None, Outcome.OUT_OF_TIME, 30),  # over the markers, but too fast
        ([0.49, 0, 0], None, Outcome.COMPLETED, 20),
        ([math.nan, 0, 0], [0, 0, 0], Outcome.DIVERGED, 1),
        ([math.inf, 0, 0], [0, 0, 0], Outcome.DIVERGED, 1),
    ],
)
def test_each_way_to_end(left, right, outcome, steps):
    world = world_of()
    while len(world.flying):
        hold(world, left, right)
    assert (world.score.outcome[0], world.score.steps[0]) == (outcome, steps)
    assert world.score.metrics()["completion_pct"][0] == 100 * (outcome == Outcome.COMPLETED)


def still_at(*positions):
    return Motion(np.array([[positions]], float), np.zeros((1, 2, 2)), np.zeros((1, 2)))


MARKERS = np.array([[[5.0, 1.0], [5.0, -1.0]]])
SOUND = np.array([True])


def test_drones_that_cross_between_two_samples_were_too_close():
    score = DeliveryScore(MARKERS, still_at((4, -1), (4, 1)))
    score.update(still_at((5, 1), (5, -1)), SOUND)
    assert score.outcome[0] == Outcome.TOO_CLOSE


def test_drones_that_turn_back_sharply_were_too_close_at_the_turn():
    """They are 1.005 m apart when they reverse, and coast 9 mm closer within 10 ms."""
    world = world_of({"lag_s": 0.01, "spacing_m": 1.005 + 3 * 0.79})
    hold(world, [0, -1.5, 0], [0, 1.5, 0])
    assert world.score.outcome[0] == Outcome.FLYING
    hold(world, [0, 1.5, 0], [0, -1.5, 0])
    assert world.score.outcome[0] == Outcome.TOO_CLOSE


def test_a_gap_in_the_path_is_no_delivery():
    score = DeliveryScore(MARKERS, still_at((4, 1), (4, -1)))
    path = np.array([[[(np.nan, 1), (4.5, -1)], [(5, 1), (5, -1)]]])
    score.update(replace(still_at((5, 1), (5, -1)), path_m=path), SOUND)
    assert score.outcome[0] == Outcome.DIVERGED


@pytest.mark.parametrize(
    ("short_m", "outcome"), [(0.49, Outcome.COMPLETED), (0.51, Outcome.FLYING)]
)
def test_both_drones_must_arrive_at_either_marker(short_m, outcome):
    score = DeliveryScore(MARKERS, still_at((4, -1), (4, 1)))
    score.update(still_at((5, -1), (5 - short_m, 1)), SOUND)
    assert score.outcome[0] == outcome


def test_the_reward_has_the_papers_three_terms():
    score = DeliveryScore(MARKERS, still_at((2, 1), (2, -1)))
    progress = 6 - 2 * math.hypot(2, 0.5)
    assert score.update(still_at((3, 1.5), (3, -1.5)), SOUND) == pytest.approx(
        0.25 * progress - 0.1
    )
    last = score.update(still_at((5, 1), (5, -1)), SOUND)
    assert last == pytest.approx(0.25 * (6 - progress) - 0.1 + (30 - 2))
    assert score.update(still_at((0, 0), (0, 0)), SOUND) == 0
    assert score.outcome[0] == Outcome.COMPLETED


def test_a_plants_own_detections_replace_the_projection():
    class Seeing(LaggedPlant):
        def reset(self, course):
            boxes = np.full((1, 2, 2, 2, 4), np.nan)
            boxes[0, 1, DOWN, 1] = (10, 20, 30, 40)
            return replace(super().reset(course), boxes_px=boxes)

    slots = slots_of(world_of(plant=Seeing()).observation[0])
    assert slots[1, DOWN, 0].tolist() == [1, 10, 20, 30, 40]
    assert slots[..., 0].sum() == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"spacing_m": 0.5}, "spacing_m"),
        ({"controllers.scripted.loop_hz": 100}, "fixed step"),
        ({"controllers.scripted": {"betaflight": "defaults"}}, "cannot fly"),
    ],
)
def test_impossible_scenarios_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        changed(BASE, change)
