"""The aircraft model when it is let go."""

import numpy as np
import pytest

from harness.core.constants import GRAVITY_MPS2
from harness.scenario.draw import draw
from harness.sim.aircraft import hover_speed, hover_throttle
from harness.sim.free_flight import FreeFlight
from harness.tasks.rate.loop.world import RateWorld
from tests.scenarios import small

HOVER = {"kind": "moves", "moves": [{"at_s": 0}]}


def test_without_air_it_turns_as_it_does_when_held_still():
    vacuum = {"drag_n_s2_m": 0, "rolling_n_s2": 0, "thrust_gone_mps": 1e9}
    rotor = {f"airframe__rotor__{key}": value for key, value in vacuum.items()}
    fault = {"thrust_loss_pct": {"uniform": [10, 30]}, "start_s": 0.05, "end_s": 0.1}
    episodes = draw(small(maneuver=HOVER, latency_ms=0, faults__motor=fault, **rotor))
    held, free = RateWorld(episodes, 1000), FreeFlight(1000, 10)
    free.reset(episodes, hover_throttle(episodes))
    motors = np.tile([0.4, 0.35, 0.3, 0.3], (32, 1))
    for _ in range(200):
        held.step(motors)
    assert free.step(motors, 200)[0] == pytest.approx(held.rate_dps, rel=1e-4, abs=1e-2)
    # More thrust on the right rolls it to the left, and it goes that way.
    assert (free.position_m[:, 1] > 0.001).all() and not held.blocks["position"].any()


def test_rotor_drag_brings_it_towards_the_speed_of_the_wind():
    episodes = draw(small(airframe="five_inch", airframe__rotor__thrust_gone_mps=1e9), [0])
    plant, throttle = FreeFlight(1000, 10), hover_throttle(episodes)
    plant.reset(episodes, throttle)
    plant.blow(np.array([[0, 3, 0]]))
    plant.step(np.full((1, 4), throttle[0]), 2000)
    per_s = 4 * 6.2e-5 * hover_speed(episodes)[0] / 0.75
    left = np.exp(-2 * per_s)
    assert plant.velocity_mps[0] == pytest.approx([0, 3 * (1 - left), 0], abs=0.005)
    assert plant.position_m[0] == pytest.approx([0, 6 - 3 * (1 - left) / per_s, 10], abs=0.005)
    felt = [0, 3 * per_s * left, GRAVITY_MPS2]
    assert plant.specific_force_mps2[0] == pytest.approx(felt, abs=0.005)
