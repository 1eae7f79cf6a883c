"""Two whole aircraft with the load on two ropes."""

import numpy as np
import pytest

from harness.controllers.base import load_controller
from harness.core.compiled import put
from harness.core.constants import GRAVITY_MPS2
from harness.core.errors import InputError
from harness.scenario.draw import draw
from harness.scenario.load import changed, load_scenario
from harness.sim.formation.cameras import project
from harness.tasks.delivery.full_dynamics import FullPlant
from harness.tasks.delivery.task import TASK
from harness.tasks.delivery.world import DeliveryWorld
from tests.tasks.delivery.test_world import BASE, PLAIN, hold

FULL = PLAIN | {"dynamics": "full", "distance_m": 50}
STILL = [0, 0, 0]


def start(changes):
    episodes = draw(changed(BASE, FULL | changes), [0])
    plant = FullPlant(episodes)
    return DeliveryWorld(episodes, plant), plant


def test_tension_and_lean_settle_where_statics_puts_them():
    world, _ = start({"height_m": 3, "payload": {"mass_g": 600, "length_m": 0, "height_m": 1}})
    # The ropes are 2.5 m long, so parting raises the load, and it pulls harder.
    hold(world, [0, 0.125, 0], [0, -0.125, 0], steps=5)
    hold(world, STILL, steps=24)
    signals, (left, right) = world.motion.signals, world.motion.position_m[0]
    half_m = (left[1] - right[1]) / 2
    drop_m, weight_n = np.sqrt(2.5**2 - half_m**2), 0.3 * GRAVITY_MPS2
    assert half_m > 1.6
    assert signals["load_m"][0] == pytest.approx(np.tile([0, 0, 3 - drop_m], (2, 1)), abs=2e-3)
    assert signals["tension_n"][0] == pytest.approx([weight_n * 2.5 / drop_m] * 2, rel=5e-3)
    lean = np.degrees(np.arctan(weight_n * half_m / drop_m / (2.3 * GRAVITY_MPS2)))
    assert signals["tilt_deg"][0, :, 0] == pytest.approx([-lean, lean], abs=0.05)


@pytest.mark.parametrize("length_m", [None, 0, 1])
def test_it_starts_at_rest(length_m):
    world, _ = start({"height_m": [1.5, 3], "payload.length_m": length_m})
    before = world.motion
    hold(world, STILL, steps=3)
    assert world.motion.position_m == pytest.approx(before.position_m, abs=5e-3)
    assert world.motion.signals["load_m"] == pytest.approx(before.signals["load_m"], abs=5e-3)


@pytest.mark.parametrize("z_m", [-0.9159, -0.3])
def test_the_bar_swings_and_snaps_as_on_mujoco_tendons(z_m):
    """A load of 1 g leaves the aircraft still. One end starts out ahead, taut or slack."""
    mujoco = pytest.importorskip("mujoco")
    world, plant = start({"height_m": 3, "payload": {"mass_g": 1, "height_m": 2}})
    left = [0.4, np.sqrt(3**2 - 0.4**2 - (z_m + 1) ** 2) - 3, z_m]
    put(plant.blocks, "load_at", [left, [0, 0, -1]])
    plant.blocks["load_drag"] = 0
    ends = plant.read("position")[0] + plant.read("load_at")[0]
    bodies = "".join(
        f"""<site name="drone{n}" pos="0 {1.5 - 3 * n} 3"/>
        <body pos="{" ".join(map(str, end))}"><freejoint/><site name="end{n}"/>
        <geom size="0.01" mass="1" contype="0" conaffinity="0"/></body>"""
        for n, end in enumerate(ends)
    )
    tendons = "".join(
        f"""<spatial limited="true" range="{limits}" solreflimit="0.002 1"
        solimplimit="0.99 0.999 0.001"><site site="{a}"/><site site="{b}"/></spatial>"""
        for a, b, limits in (
            ("drone0", "end0", "0 1"),
            ("drone1", "end1", "0 1"),
            ("end0", "end1", "2.99999 3"),
        )
    )
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><option timestep="0.0002" gravity="0 0 {-GRAVITY_MPS2}"/>
        <worldbody>{bodies}</worldbody><tendon>{tendons}</tendon></mujoco>"""
    )
    data, gaps = mujoco.MjData(model), []
    for _ in range(5):
        hold(world, STILL)
        mujoco.mj_step(model, data, 4000)
        theirs = data.qpos.reshape(2, 7)[:, :3]
        gaps.append(np.abs(world.motion.signals["load_m"][0] - theirs).max())
    assert max(gaps) < 0.002


def test_the_loops_follow_velocity_and_yaw_rate_in_wind():
    world, _ = start({"faults.wind.speed_mps": 5, "faults.wind.direction_deg": 90})
    hold(world, [1, 0, 0], steps=12)
    assert world.motion.velocity_mps[0] == pytest.approx(np.tile([1, 0], (2, 1)), abs=0.05)
    assert (world.motion.signals["tilt_deg"][0, :, 0] > 2).all()  # into the wind
    hold(world, [0, 0, 30], steps=10)
    hold(world, STILL, steps=4)
    assert np.degrees(world.motion.yaw_rad[0]) == pytest.approx([240, 240], abs=1)


def test_cameras_tilt_with_the_aircraft():
    def centre_px(camera, marker_m, tilt_deg):
        at, tilt = np.zeros((1, 2, 2)), np.radians(np.tile(tilt_deg, (1, 2, 1)))
        markers = np.tile(marker_m, (1, 2, 1))
        box = project(at, np.zeros((1, 2)), np.full((1, 2), 10.0), markers, tilt)[0, 0, camera, 0]
        return (box[:2] + box[2:]) / 2

    shift_px = 320 * np.tan(np.radians(10))
    # Nose down, the lower camera looks back; rolled to the right, it looks left.
    assert centre_px(1, [0.0, 0], [0, 10]) == pytest.approx([320, 240 - shift_px], abs=0.1)
    assert centre_px(1, [0.0, 0], [10, 0]) == pytest.approx([320 + shift_px, 240], abs=0.1)
    assert centre_px(0, [10.0, 0], [0, 45]) == pytest.approx([320, 240], abs=0.2)

    world, _ = start({"distance_m": 0, "faults.wind.speed_mps": 10})
    hold(world, [0.6, 0, 0])
    motion, course = world.motion, world.course
    level = project(motion.position_m.copy(), motion.yaw_rad, course.height_m, course.markers_m)
    assert np.nanmax(np.abs(motion.boxes_px - level)) > 10


@pytest.mark.parametrize(
    ("changes", "weakened", "cause"),
    [
        ({}, [0.3] * 4, "the load touched the ground"),
        ({"height_m": 0.6}, [0] * 4, "an aircraft touched the ground"),
        ({"height_m": 10, "payload.height_m": 8}, [0.3] * 4, "an aircraft was over 0.5 m off"),
        ({"height_m": 10, "payload.height_m": 8}, [0, 1, 1, 1], "an aircraft tumbled"),
    ],
)
def test_a_fall_loses_the_episode(changes, weakened, cause):
    class Failing(FullPlant):
        def reset(self, course):
            motion = super().reset(course)
            self.blocks["thrust_factor"][0, :, 1] *= weakened
            return motion

    scenario = changed(BASE, FULL | {"distance_m": 5} | changes)
    episodes = draw(scenario, range(2))
    flights = TASK.fly(episodes, load_controller(scenario, "scripted").start(), Failing(episodes))
    assert flights.cause(0).startswith(cause)
    assert flights.diverged.tolist() == [True, False]
    assert flights.metrics["completion_pct"][0] == 0


def test_aircraft_that_are_wider_than_the_closest_separation_collide():
    figures = {"wheelbase_mm": 1200, "prop_in": 28, "kv": 100, "cells": 12, "max_thrust_g": 9000}
    for spacing_m, collides in ((1.85, True), (2, False)):  # they are 1.91 m wide
        world, _ = start({"airframe": {"mass_g": 9000, **figures}, "spacing_m": spacing_m})
        world.step(np.zeros((1, 2, 3)))
        causes = [cause for cause, lost in world.score.lost.items() if lost[0]]
        assert causes == ["the aircraft came within their own width of each other"] * collides


def test_an_episode_does_not_depend_on_its_batch():
    scenario = load_scenario("delivery_full")
    controller = load_controller(scenario, "scripted").start()
    together, apart = (TASK.fly(draw(scenario, n), controller) for n in (range(40), [35]))
    np.testing.assert_equal(together.subset(slice(35, 36)).metrics, apart.metrics)


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        (["payload.mass_g=100"], "no effect without `dynamics: full`"),
        (["airframe=x500"], "no effect without `dynamics: full`"),
        (["dynamics=full", "payload.mass_g=10000"], "cannot hover"),
        (["dynamics=full", "payload.height_m=1"], "fly as low as 1 m"),
        (["dynamics=full", "faults.wind.gust_mps=20"], "outside the model"),
    ],
)
def test_what_cannot_be_flown_is_refused(sets, message):
    with pytest.raises(InputError, match=message):
        load_scenario("delivery", sets)


def test_a_rig_without_ropes_refuses_it(cli):
    result = cli("run", "delivery_full", "--rig", "airsim")
    assert (result.returncode, "cannot apply dynamics: full" in result.stderr) == (2, True)
