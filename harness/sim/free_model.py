"""The aircraft of `model.py` flying free, with what only matters there: the air and a rope."""

from dataclasses import replace

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.compiled import Block, Layout, put, scalar
from harness.core.constants import GRAVITY_MPS2
from harness.scenario.draw import Episodes
from harness.sim import air, model, rope
from harness.sim.air import blow_dryden, drag_body
from harness.sim.body import move_body, turn_attitude
from harness.sim.disturbances import disturb
from harness.sim.rope import pull_rope
from harness.sim.translation import translate

LAYOUT: Layout = {**model.LAYOUT, **air.LAYOUT, **rope.LAYOUT}


def set_up_free(
    blocks: Array, episodes: Episodes, throttle: Floats, position_m: Floats, velocity_mps: Floats
) -> None:
    """Level, with the rotors at the speed of `throttle`. Call after `set_up_clock`."""
    slung_kg = rope.slung_kg(episodes)
    fixed_g = np.where(slung_kg > 0, 0, episodes.value("payload.mass_g"))
    body = replace(episodes, drawn=episodes.drawn | {"payload.mass_g": fixed_g})
    model.set_up_aircraft(blocks, body, throttle, free_at_m=position_m)
    put(blocks, "velocity", velocity_mps)
    put(blocks, "specific_force", [[0, 0, GRAVITY_MPS2]])
    air.set_up_air(blocks, episodes, position_m[:, 2])
    rope.set_up_rope(blocks, episodes)


@scalar
def move_free(b: Block) -> None:
    """Advance by one tick."""
    turn_attitude(b)
    disturb(b)
    if b.has_dryden and b.on_grid:
        blow_dryden(b)
    move_body(b)
    if b.has_body_drag:
        drag_body(b)
    if b.has_rope:
        pull_rope(b)
    translate(b)
