"""The path, the baselines and the rule for a lost episode."""

from itertools import pairwise

import numpy as np
import pytest

import harness
from harness.controllers.base import Controller, load_controller
from harness.core.errors import InputError
from harness.scenario.draw import draw
from harness.tasks import TASKS
from harness.tasks.position.loop.world import PositionWorld
from tests.tasks.position.pilots import (
    BRIEF_HOVER,
    GEOMETRIC,
    HOVER,
    INDI,
    flown,
    position,
    python_pilot,
)

ORDERS = ("target_m", "target_mps", "target_mps2", "target_mps3", "target_mps4")


def targets(scenario, hz=200):
    """[orders, ticks, 3]"""
    world, rows = PositionWorld(draw(scenario, [0]), hz), []
    for _ in range(world.steps - 1):
        rows.append([world[name][0].copy() for name in ORDERS])
        world.step(np.zeros((1, 4)))
    return np.array(rows, float).swapaxes(0, 1)


class Altered(Controller):
    """A scenario's controller, stepped from Python, with `change(t_s, motors)` applied."""

    def __init__(self, scenario, change):
        self.inner, self.change = load_controller(scenario, "it").start(draw(scenario)), change
        super().__init__(self.inner.loop_hz)

    def reset(self, observed):
        self.tick = 0
        self.inner.reset(observed)

    def step(self, observed, rows=None):
        self.tick += 1
        return self.change(self.tick / self.loop_hz, self.inner.step(observed))


def altered(change, **keys):
    scenario = position(loop_hz=250, **keys)
    return TASKS[scenario.task].fly(draw(scenario), Altered(scenario, change))


@pytest.mark.parametrize("kind", ["figure_eight", "circle"])
def test_a_figure_is_as_stated_and_each_order_is_the_slope_of_the_last(kind):
    path = targets(position(trajectory={"kind": kind, "size_m": 2, "period_s": 4, "laps": 1}))
    t_s = np.arange(path.shape[1]) / 200
    assert t_s[-1] == pytest.approx(5 + 4, abs=0.01)
    s = 2 * np.pi * (t_s[600:] - 1.5) / 4
    y = np.sin(s) * (np.cos(s) if kind == "figure_eight" else 1)
    np.testing.assert_allclose(path[0, 600:], 2 * np.c_[np.cos(s), y, 1 + 0 * s], atol=1e-4)
    np.testing.assert_allclose(path[1:4, 0], 0, atol=1e-6)
    smooth = np.abs(t_s - 3) > 0.01  # the snap steps as the ramp ends
    for lower, higher in pairwise(path):
        slope = np.gradient(lower, t_s, axis=0, edge_order=2)
        np.testing.assert_allclose(slope[smooth], higher[smooth], atol=2e-3 * np.abs(higher).max())


def test_a_rounded_csv_that_starts_at_speed_is_tracked_from_its_first_row(tmp_path):
    t_s = np.arange(0, 6.01, 0.02)
    rows = np.c_[t_s + 100, 2 * np.sin(t_s), 2 * np.cos(t_s), 3 + 0.3 * np.sin(t_s / 2) ** 2]
    np.savetxt(tmp_path / "p.csv", rows, "%.3f", ",", header="t_s,x_m,y_m,z_m", comments="")
    flights = flown(True, trajectory={"kind": "csv", "path": tmp_path / "p.csv"})
    assert flights.metrics["position_max_m"].max() < 0.02
    np.testing.assert_allclose(
        flights.traces[0].signals["target_m"][1000::4], rows[:-1, 1:], 0, 2e-3
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("0,0,0,1\n1,0,0,0", r"p.csv:3: z_m: is the height"),
        ("0,0,0,1\n0,1,0,1", r"p.csv:3: t_s: must be later"),
        ("0,0,0,1", "two rows"),
        ("0,0,0,1\n5000,0,0,1", "is t_s in seconds"),
    ],
)
def test_a_bad_csv_is_refused_by_its_line(text, said, tmp_path):
    (tmp_path / "p.csv").write_text(f"t_s,x_m,y_m,z_m\n{text}\n")
    with pytest.raises(InputError, match=said):
        position(trajectory={"kind": "csv", "path": tmp_path / "p.csv"})


def test_a_csv_that_states_another_unit_is_refused(tmp_path):
    trajectory = {"kind": "csv", "path": tmp_path / "p.csv"}
    (tmp_path / "p.csv").write_text("t_s (s),x_m (m),y_m,z_m (ft)\n0,0,0,1\n1,0,0,1\n")
    with pytest.raises(InputError, match="z_m is in 'ft'; give it in metres"):
        position(trajectory=trajectory)


def test_runs_on_an_edited_csv_are_not_compared(tmp_path):
    def run(x_m):
        (tmp_path / "p.csv").write_text(f"t_s,x_m,y_m,z_m\n0,0,0,1\n1,{x_m},0,1\n")
        return harness.run(position(trajectory={"kind": "csv", "path": tmp_path / "p.csv"}))

    with pytest.raises(InputError, match=r"trajectory\.path"):
        harness.compare(run(1), run(0.1))


def test_a_rate_policy_under_a_position_loop_warns_outside_its_range():
    def warnings(**keys):
        stages = {"outer": {"scripted": "geometric"}, "inner": {"policy": "raearl_general"}}
        controllers = {"it": {"cascade": stages}}
        scenario = position(airframe="five_inch", controllers=controllers, **keys)
        return " ".join(load_controller(scenario, "it").warnings)

    assert "delay_ms is 12" in warnings(latency_ms=12) and not warnings()
    assert "rotor_lag_ms" in warnings(faults__motor={"index": [0, 1, 2, 3], "extra_lag_ms": 150})


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"trajectory": {"kind": "hover", "laps": 2}}, "no such key"),
        ({"payload": {"mass_g": 100, "rope_m": 2}}, "lie on the ground"),
        ({"payload__mass_g": 9000}, "cannot hover"),
        ({"faults__link__loss_pct": 5}, "no radio link"),
        ({"faults__gps_jump__size_m": 5}, "no effect without `noise.gps_m`"),
        ({"faults__gps_dropout__loss_pct": 50, "episodes": 1}, "no effect without `noise.gps_m`"),
        ({"sensors__gps__delay_ms": 300}, "sensors.gps: this has no effect"),
        ({"faults__dryden": {"wind_mps": 5, "start_s": 60}}, "never reached"),
        ({"controllers__it": {"scripted": "geometrik"}}, "did you mean 'geometric'"),
        ({"controllers__it": {"betaflight": "defaults"}}, "cannot fly"),
    ],
)
def test_what_cannot_be_flown_is_refused(keys, said):
    with pytest.raises(InputError, match=said):
        position(**keys)


@pytest.mark.parametrize(("airframe", "mass_g"), [("five_inch", 750), ("x500", 2000)])
def test_the_baselines_track_closely(airframe, mass_g):
    def worst_m(**keys):
        flights = flown(airframe=airframe, **keys)
        assert not flights.diverged.any()
        return flights.metrics["position_rms_m"].max()

    for period_s, most_m in ((15, 0.01), (5.5, 0.02), (3.5, 0.03)):
        assert worst_m(trajectory={"period_s": period_s, "laps": 1}) < most_m
    assert worst_m(controllers=INDI, faults__wind={"speed_mps": 5, "gust_mps": 1}) < 0.02
    assert worst_m(controllers=INDI, payload={"mass_g": 0.15 * mass_g, "rope_m": 0.5}) < 0.04


@pytest.mark.parametrize("controllers", [GEOMETRIC, INDI])
def test_a_baseline_flies_each_aircraft_of_an_estimate_with_props_out(controllers):
    sheet = {"mass_g": 249, "wheelbase_mm": 160, "prop_in": 3.5, "kv": 3600, "cells": 4}
    airframe = {**sheet, "max_thrust_g": 400, "yaw_reversed": True}
    flights = flown(airframe=airframe, controllers=controllers, episodes=64, trajectory__laps=1)
    assert not flights.diverged.any()
    assert flights.metrics["position_rms_m"].max() < 0.02
    assert flights.metrics["heading_rms_deg"].max() < 3


def test_the_compiled_and_the_stepped_loop_give_the_same_flights():
    keys = {"controllers": INDI, "settle_s": 1, "trajectory__period_s": 4, "trajectory__laps": 1}
    stepped, compiled = altered(lambda t_s, motors: motors, **keys), flown(loop_hz=250, **keys)
    for name, values in compiled.metrics.items():
        np.testing.assert_allclose(stepped.metrics[name], values, 1e-3, err_msg=name)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t_s, u: 0 * u, "it touched the ground"),
        (lambda t_s, u: 0 * u + 1, "it strayed far from the path"),
        (lambda t_s, u: 0 * u + HOVER + [0.1, 0.1, -0.1, -0.1], "it tumbled"),
        (lambda t_s, u: 0 * u + HOVER + [0.08, -0.1, -0.1, 0.08], "it spun"),
        (lambda t_s, u: u * (np.nan if 0.1 < t_s < 0.11 else 1), "a command or the motion was not"),
    ],
)
def test_each_way_to_lose_an_episode_is_named(change, cause):
    flights = altered(change, settle_s=1, trajectory={"kind": "hover", "duration_s": 1.5})
    assert flights.diverged.all() and flights.cause(0).startswith(cause)


def test_an_oscillation_is_lost_though_the_position_is_held():
    def shaken(size):
        def change(t_s, u):
            return u + size * np.sin(2 * np.pi * 6 * t_s) * np.array([1, 1, -1, -1])

        return altered(change, settle_s=1, trajectory={"kind": "hover", "duration_s": 3})

    mild, wild = shaken(0.03), shaken(0.2)
    assert wild.metrics["position_rms_m"].max() < 0.2 and wild.cause(0) == "it oscillated"
    assert not mild.diverged.any()
    assert 5 < mild.metrics["oscillation_dps"][0] < 30 < wild.metrics["oscillation_dps"][0]


def test_thrust_that_oscillates_is_lost_though_the_height_is_held():
    hover = {"settle_s": 1, "trajectory": {"kind": "hover", "duration_s": 3}}
    flights = altered(lambda t_s, u: u + 0.3 * np.sin(2 * np.pi * 4 * t_s), **hover)
    assert flights.metrics["position_rms_m"].max() < 0.05 and flights.cause(0) == "it oscillated"


@pytest.mark.parametrize(
    ("more", "trajectory", "cause"),
    [
        ("0", {"size_m": 0.2, "laps": 1}, "it flew under half of the path's length"),
        (
            "0.002 * (40 - o['gyro_dps'][:, 2:]) * [1, -1, -1, 1]",
            {"kind": "hover", "duration_s": 6},
            "it spun",
        ),
    ],
)
def test_sitting_still_or_spinning_slowly_is_lost(more, trajectory, cause, tmp_path):
    holding = f"{HOVER} + (0.5 * (2 - o['position_m']) - 0.25 * o['velocity_mps'])[:, 2:]"
    pilot = python_pilot(tmp_path, f"{holding} + {more}")
    flights = flown(controllers={"it": pilot}, trajectory=trajectory, settle_s=1)
    assert flights.cause(0) == cause


def test_a_load_that_falls_through_the_rotors_is_lost_and_one_that_misses_them_is_not():
    def dropped(swing_deg):
        payload = {"mass_g": 100, "rope_m": 0.8, "swing_deg": swing_deg}
        return flown(payload=payload, **BRIEF_HOVER)

    assert dropped(170).cause(0) == "its load struck it"
    assert not dropped(120).diverged.any()


def test_a_hard_path_in_strong_gusts_is_not_taken_for_an_oscillation():
    keys = {"airframe": "five_inch", "controllers": INDI, "episodes": 32}
    assert not flown(trajectory={"size_m": 0.5, "period_s": 2}, **keys).diverged.any()
    assert not flown(faults__wind={"speed_mps": 8, "gust_mps": 3}, **keys).diverged.any()


def test_a_command_out_of_range_is_counted_and_clipped():
    flights = altered(lambda t_s, u: u + 2 * (t_s <= 0.07), **BRIEF_HOVER)
    assert flights.metrics["out_of_range_pct"] == pytest.approx(10, abs=0.5)
    assert not flights.diverged.any()
