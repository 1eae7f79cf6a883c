"""The rope, the air and the estimator, against MuJoCo and their own specifications."""

import numpy as np
import pytest

from harness.core.constants import GRAVITY_MPS2
from harness.scenario.draw import draw
from harness.sim.aircraft import hover_throttle
from harness.tasks.position.loop.world import PositionWorld
from tests.tasks.position.pilots import INDI, flown, position

# The limit is overdamped, as at a damping ratio of 1 the load would bounce.
TENDON = """
<mujoco><option timestep="0.0002" integrator="RK4" gravity="0 0 -{g}"/><worldbody>
  <body pos="0 0 0"><freejoint/><inertial pos="0 0 0" mass="2" diaginertia=".0217 .0213 .0394"/>
    <site name="knot" pos="0 0 {knot}"/><site name="centre"/></body>
  <body pos="{x} 0 {z}"><freejoint/><inertial pos="0 0 0" mass=".4" diaginertia="1 1 1"/>
    <site name="load"/></body></worldbody>
  <tendon><spatial limited="true" range="0 0.5" solreflimit="0.0004 4" solimplimit=".99 .999 1e-4">
    <site site="knot"/><site site="load"/></spatial></tendon>
  <actuator><general site="centre" gear="0 0 1 0 0 0"/></actuator>
</mujoco>"""


def hover(seconds, **keys):
    return {"settle_s": 0, "trajectory": {"kind": "hover", "duration_s": seconds, **keys}}


@pytest.mark.parametrize(
    ("swing_deg", "knot_m", "seconds", "most_m"),
    [(30, 0, 5, 0.001), (150, 0, 5, 0.003), (10, -0.05, 2, 0.001)],
)
def test_the_rope_moves_as_a_mujoco_tendon_does(swing_deg, knot_m, seconds, most_m):
    mujoco = pytest.importorskip("mujoco")
    rope = {"rope_m": 0.5, "swing_deg": swing_deg, "offset_mm": [0, 0, 1000 * knot_m]}
    scenario = position(
        payload={"mass_g": 400, "size_mm": [0, 0, 0], **rope},
        airframe__rotor__drag_n_s2_m=0,
        airframe__rotor__thrust_gone_mps=1e9,
        **hover(seconds, height_m=100),
    )
    episode, swing = draw(scenario, [0]), np.radians(swing_deg)
    world, motors = PositionWorld(episode, 50), np.full((1, 4), hover_throttle(episode)[0])
    start = {"x": 0.5 * np.sin(swing), "z": knot_m - 0.5 * np.cos(swing)}
    model = mujoco.MjModel.from_xml_string(TENDON.format(g=GRAVITY_MPS2, knot=knot_m, **start))
    data = mujoco.MjData(model)
    data.ctrl[0] = 4 * scenario.airframe.rotor.thrust_n_s2 * world.read("speed")[0, 0] ** 2
    mujoco.mj_step(model, data, 2)  # our velocities are those of half a tick later
    gaps, tensions = [], []
    for _ in range(50 * seconds):
        world.step(motors)
        mujoco.mj_step(model, data, 100)
        aircraft = world.read("position")[0] - [0, 0, 100]
        ours = np.r_[aircraft, aircraft + world.read("load_at")[0]]
        gaps.append(np.abs(ours - np.r_[data.qpos[:3], data.qpos[7:10]]).max())
        tensions.append(world.read("tension")[0])
    assert max(gaps) < most_m
    assert (min(tensions) == 0) == (swing_deg > 90)


def test_a_released_load_pulls_no_more():
    payload = {"mass_g": 300, "rope_m": 0.5, "release_s": 3}
    signals = flown(True, payload=payload, controllers=INDI, **hover(5)).traces[0].signals
    assert signals["tension_n"][500:600].mean() == pytest.approx(0.3 * GRAVITY_MPS2, rel=0.01)
    assert not signals["tension_n"][601:].any() and np.isnan(signals["load_m"][601:]).all()
    assert signals["position_m"][600:, 2].max() > 2.005


def test_a_load_on_the_ground_loses_the_episode():
    flights = flown(payload={"mass_g": 1500, "rope_m": 1.95}, **hover(1))
    assert flights.cause(0) == "its load touched the ground"


def test_the_body_leans_into_the_wind_as_its_drag_says():
    keys = {"airframe__rotor__drag_n_s2_m": 0, "faults__wind__speed_mps": 10}
    flights = flown(drag_area_cm2=500, trajectory={"kind": "hover", "duration_s": 1}, **keys)
    lean_deg = np.degrees(np.arctan(1.225 / 2 * 0.05 * 100 / (2 * GRAVITY_MPS2)))
    assert flights.metrics["tilt_max_deg"] == pytest.approx(lean_deg, abs=0.4)


def test_dryden_turbulence_has_the_size_and_the_length_of_the_standard():
    faults = {"dryden": {"wind_mps": 7.72}, "wind": {"speed_mps": 10}}
    scenario = position(
        faults=faults, airframe__rotor__drag_n_s2_m=0, episodes=1024, **hover(1, height_m=10)
    )
    world, gusts = PositionWorld(draw(scenario), 50), []
    for _ in range(51):
        world.step(np.full((1024, 4), 0.6))
        gusts.append(world.read("dryden_gust"))
    assert gusts[-1].std(0) == pytest.approx([1.46, 1.46, 0.77], rel=0.07)
    kept = [np.corrcoef(gusts[0][:, axis], gusts[-1][:, axis])[0, 1] for axis in (0, 2)]
    # 10 m of air have passed, against scale lengths of 67 and 10 m.
    assert kept == pytest.approx([np.exp(-10 / 67), (1 - 1 / 2) * np.exp(-1)], abs=0.07)


def test_a_controller_is_told_an_estimate_and_the_gps_error_has_its_size():
    def errors(**keys):
        world = PositionWorld(draw(position(episodes=512, **keys)), 100)
        return world["position_m"] - world.read("position")

    assert errors().std() == pytest.approx(0.001, rel=0.1)
    outdoors = errors(noise__gps_m=2)
    assert np.sqrt((outdoors[:, :2] ** 2).sum(1).mean()) == pytest.approx(0.9 * 2, rel=0.1)
    metrics = flown(noise__gps_m=0.5, episodes=64).metrics
    assert 0.35 < metrics["position_rms_m"].mean() < 0.55
    assert metrics["estimate_rms_m"].mean() < 0.05


def test_the_estimator_makes_up_for_a_late_fix_and_a_biased_gyro():
    keys = {"noise__gps_m": 1e-3, "trajectory__size_m": 3, "trajectory__period_s": 8}
    gps = {"delay_ms": 300, "rate_hz": 25, "height_m": 0, "velocity_mps": 0}
    # At up to 3.3 m/s, a fix that is 0.3 s old is 1 m behind.
    assert flown(sensors__gps=gps, **keys).metrics["position_rms_m"].max() < 0.1
    biased = flown(sensors__gps=gps, faults__gyro_bias__rate_dps=1, settle_s=30, **keys)
    assert biased.metrics["position_rms_m"].max() < 0.1


def test_the_aircraft_follows_a_jump_unless_the_fixes_drop_out():
    def moved_m(**faults):
        jump = {"size_m": 1, "heading_deg": 90, "start_s": 1}
        keys = {"noise__gps_m": 1e-3, "sensors__gps__height_m": 0}
        trace = flown(True, faults={"gps_jump": jump, **faults}, **keys, **hover(6)).traces[0]
        return trace.signals["position_m"][-1, :2]

    assert moved_m() == pytest.approx([0, -0.86], abs=0.2)
    assert moved_m(gps_dropout={"loss_pct": 100}) == pytest.approx([0, 0], abs=0.4)
