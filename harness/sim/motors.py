"""From a controller's commands to the ESCs: latency, noise and the adversary."""

import numpy as np

from harness.core.arrays import Array, Floats, Floats32
from harness.core.compiled import LANES, Block, F, Layout, clip, per_lane, put, stage
from harness.scenario.draw import Episodes
from harness.sim.clock import Stream
from harness.sim.random import salt, uniform
from harness.sim.rotor_effects import lag_escs

_MOTOR = int(Stream.MOTOR)

LAYOUT: Layout = {
    "command": per_lane(4),  # the controller's, held until its next tick
    "delay_ticks": per_lane(dtype=np.int32),
    "motor_noise": per_lane(),
    "adversary_motors": per_lane(4),
    # Shared by a block's episodes
    "common_delay": np.int32,  # −1 where the lanes differ
    "has_motor_noise": np.bool_,
}


def set_up_motors(
    blocks: Array, episodes: Episodes, throttle: Floats, own_lag_ticks: int
) -> Floats32:
    """Returns the delay line [blocks, ticks, 4, LANES], full of the first throttle."""
    delay_ms = episodes.value("latency_ms") + episodes.value("airframe.rotor.delay_ms")
    ticks = np.floor(delay_ms * blocks["tick_hz"][0] / 1000 + 0.5).astype(int)
    put(blocks, "delay_ticks", np.maximum(ticks - own_lag_ticks, 0))
    put(blocks, "motor_noise", episodes.value("noise.motor_pct") / 100)
    blocks["has_motor_noise"] = blocks["motor_noise"].any(1)
    put(blocks, "command", throttle[:, None])
    delays = blocks["delay_ticks"]
    blocks["common_delay"] = np.where(np.ptp(delays, axis=1) == 0, delays[:, 0], -1)
    length = 1 << int(delays.max()).bit_length()  # a power of two, so that a mask wraps it
    return np.repeat(blocks["command"][:, None], length, axis=1)


@stage
def drive_motors(b: Block, line: Floats32) -> None:
    """Set `applied`. `line` is this block's delay line."""
    tick, mask = b.tick, len(line) - 1
    lanes = line.shape[2]  # were it a constant, these copies would be unrolled, not vectorised
    for m in range(4):
        newest = line[tick & mask, m]
        for i in range(lanes):
            newest[i] = b.command[m, i]
        if b.common_delay >= 0:
            oldest = line[(tick - b.common_delay) & mask, m]
            for i in range(lanes):
                b.applied[m, i] = oldest[i]
        else:
            for i in range(LANES):
                b.applied[m, i] = line[np.uint64((tick - b.delay_ticks[i]) & mask), m, i]
    for m in range(4 if b.has_motor_noise else 0):
        salted = salt(_MOTOR + m, b.ms)
        for i in range(LANES):
            b.applied[m, i] += b.motor_noise[i] * (F(2) * uniform(b.key[i], salted) - F(1))
    for i in range(LANES):
        for m in range(4):
            b.applied[m, i] = clip(b.applied[m, i] + b.adversary_motors[m, i], F(0), F(1))
    if b.has_esc_lag:
        lag_escs(b)
