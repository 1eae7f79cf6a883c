from pathlib import Path

import numpy as np
import pytest

from harness.scenario.draw import draw
from harness.sim import aircraft
from harness.tasks.rate.loop.world import RateWorld
from tests.scenarios import small

RECORDINGS = Path(__file__).parents[1] / "data" / "open_loop"  # from real GymFC
PAYLOAD = {"mass_g": 200, "offset_mm": [20, -15, -45], "size_mm": [70, 35, 50]}


def open_loop(scenario, commands, loop_hz=1000, prepare=lambda blocks: None):
    """The world after the commands, and the rates and rotor speeds that each one left."""
    world = RateWorld(draw(scenario, [0]), loop_hz)
    prepare(world.blocks)
    rates, rpm = [], []
    for command in commands:
        world.step(np.array([command]))
        rates.append(world.rate_dps[0].copy())
        rpm.append(world.inputs.rpm[0].copy())
    return world, np.array(rates), np.array(rpm)


@pytest.mark.parametrize("file", sorted(RECORDINGS.iterdir()), ids=lambda file: file.name)
def test_nf1_replays_real_gymfc(file):
    recorded = np.loadtxt(file, delimiter=",", skiprows=1)

    def stop_rotors(blocks):
        blocks["speed"] = 0

    _, rates, rpm = open_loop(
        small(airframe="nf1", latency_ms=0), recorded[:-1, :4], prepare=stop_rotors
    )
    real = recorded[1:, 4:7]
    # GymFC's drag wrongly depends on attitude, which matters most where it tumbles.
    share = 0.08 if "random2" in file.name else 0.02
    rms = np.sqrt(((rates - real) ** 2).mean(0))
    print(file.name, rms, np.abs(real).max())
    assert (rms <= max(share * np.abs(real).max(), 0.1)).all()
    assert np.abs(rpm[:, 0] - recorded[1:, 7]).max() < 20


def test_angular_momentum_is_conserved_without_air():
    vacuum = {
        "torque_per_thrust_m": 0,
        "drag_n_s2_m": 0,
        "rolling_n_s2": 0,
        "thrust_n_s2": 9.375e-7,
    }
    scenario = small(payload=PAYLOAD, latency_ms=0, airframe__rotor=vacuum, airframe__arm_mm=[5, 5])
    inertia = aircraft.loaded_mass(draw(scenario, [0])).inertia_kg_m2[0]

    def momentum(blocks):
        spin = 4.2424e-6 * blocks["speed"][0, :, 0] @ aircraft.ROTOR_SPINS
        return inertia @ blocks["rate"][0, :, 0] + [0, 0, spin]

    start = []

    def tumble(blocks):
        blocks["thrust_factor"] = 1e-10
        blocks["rate"] = np.array([4.0, -3.0, 2.0])[:, None]
        start.append(momentum(blocks))

    # Rotors that speed up unevenly trade momentum with the body.
    world, rates, _ = open_loop(scenario, [[0.5, 0.2, 0.2, 0.5]] * 4000, 8000, tumble)
    assert np.ptp(rates[:, 2]) > 100
    assert np.linalg.norm(momentum(world.blocks)) == pytest.approx(
        np.linalg.norm(start[0]), rel=5e-3
    )


def test_loaded_inertia_equals_that_of_a_cloud_of_points():
    loaded = aircraft.loaded_mass(draw(small(payload=PAYLOAD), [0]))
    side = (np.arange(40) + 0.5) / 40 - 0.5
    box = np.stack(np.meshgrid(side, side, side), -1).reshape(-1, 3) * [0.07, 0.035, 0.05]
    points = np.vstack([box + np.array([0.023, -0.015, -0.045]), [[0.003, 0, 0]]])
    masses = np.append(np.full(len(box), 0.2 / len(box)), 0.55)
    centre = masses @ points / masses.sum()
    r = points - centre
    expected = np.eye(3) * (masses @ (r**2).sum(1)) - (r.T * masses) @ r
    expected += np.diag([1.08e-3, 1.47e-3, 2.18e-3])
    assert loaded.mass_kg[0] == pytest.approx(0.75)
    assert loaded.centre_m[0] == pytest.approx(centre)
    assert loaded.inertia_kg_m2[0] == pytest.approx(expected, abs=1e-7)


def test_error_halves_with_the_step():
    def final_rates(hz):
        commands = [[0.4, 0.3, 0.35, 0.25]] * (hz // 10)
        return open_loop(small(payload=PAYLOAD, latency_ms=0), commands, hz)[1][-1]

    changes = np.linalg.norm(
        np.diff([final_rates(hz) for hz in (1000, 2000, 4000, 8000)], axis=0), axis=1
    )
    assert changes[:-1] / changes[1:] == pytest.approx([2, 2], rel=0.1)


def test_nf1_hovers_where_gymfc_does():
    assert aircraft.hover_throttle(draw(small(airframe="nf1"), [0])) == pytest.approx(
        0.271, abs=1e-3
    )
