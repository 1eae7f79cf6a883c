"""The aircraft model as a whole, held still or free.

A task adds its own layouts to `LAYOUT`, calls `set_up_aircraft`, and then, in each tick, calls
`next_tick`, sets `applied` and calls `move_aircraft`.
"""

from harness.core.arrays import Array, Floats
from harness.core.compiled import Block, Layout, put, unit
from harness.scenario.draw import Episodes
from harness.sim import body, clock, disturbances, faults, rotor_effects, translation
from harness.sim.body import move_body, turn_attitude
from harness.sim.disturbances import disturb
from harness.sim.translation import translate

LAYOUT: Layout = {
    **clock.LAYOUT,
    **body.LAYOUT,
    **translation.LAYOUT,
    **faults.LAYOUT,
    **disturbances.LAYOUT,
    **rotor_effects.LAYOUT,
}


def set_up_aircraft(
    blocks: Array,
    episodes: Episodes,
    throttle: Floats,
    *,
    free_at_m: Floats | None = None,
    disturbed: bool = True,
) -> None:
    """Level and still, with the rotors at the speed of `throttle`.

    It flies free from the positions `free_at_m` [N, 3]; without them, its centre of mass is held
    still. Unless `disturbed`, it meets no fault or turbulence, and keeps its payload.
    """
    put(blocks, "key", episodes.key)
    body.set_up_body(blocks, episodes, throttle)
    if free_at_m is not None:
        put(blocks, "position", free_at_m)
        blocks["is_free"] = True
    if disturbed:
        faults.set_up_faults(blocks, episodes)
        disturbances.set_up_disturbances(blocks, episodes)
        rotor_effects.set_up_rotor_effects(blocks, episodes, throttle)
    else:
        blocks["next_event_ms"] = clock.NEVER_MS


@unit
def move_aircraft(b: Block) -> None:
    """Advance by one tick. Held still in calm air, the attitude has no effect and is not kept."""
    if b.is_free or b.has_wind:
        turn_attitude(b)
    disturb(b)
    move_body(b)
    if b.is_free:
        translate(b)
