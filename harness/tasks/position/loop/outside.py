"""Between a block that holds one episode and the `FlightState` of an outside plant."""

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.constants import RAD_S_PER_RPM
from harness.core.quaternions import body_to_world
from harness.rigs.plants import FlightState


def first_lane(blocks: Array, name: str) -> Floats:
    return np.array(blocks[name][0, :, 0], np.float64)


def read_state(blocks: Array, earlier_mps: Floats) -> FlightState:
    """`earlier_mps` is the velocity before the last tick, which `air` was worked out from."""
    attitude = first_lane(blocks, "attitude")
    return FlightState(
        first_lane(blocks, "position"),
        first_lane(blocks, "velocity"),
        attitude,
        np.degrees(first_lane(blocks, "rate")),
        first_lane(blocks, "speed") / RAD_S_PER_RPM,
        first_lane(blocks, "specific_force"),
        earlier_mps - body_to_world(attitude) @ first_lane(blocks, "air"),
        first_lane(blocks, "gps_error")[:3],
    )


def write_state(blocks: Array, state: FlightState) -> None:
    fields = state.motion()
    if state.believed_m is not None:
        fields["believed_position"], blocks["estimated_outside"] = state.believed_m, True
    for name, values in fields.items():
        blocks[name] = values[:, None]
