"""What real flights show to follow the rotors: propeller wash, frame noise and the ESCs' lag.

Each is skipped in blocks where no episode has it. `harness.logs.twin` fits them to a log.
"""

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.compiled import LANES, Block, F, Layout, per_lane, put, scalar, stage
from harness.core.constants import WASH_MEMORY_MS
from harness.scenario.draw import Episodes
from harness.sim.aircraft import hover_speed
from harness.sim.clock import Stream
from harness.sim.random import draw_normals

_FRAME = int(Stream.FRAME)
_RESONANCE_Q = 3.0  # its frequency over its width

LAYOUT: Layout = {
    "per_hover_speed2": per_lane(),
    "turbulence_size": per_lane(),  # as a multiple of the stated one
    "turbulence_follows": per_lane(),
    "wash": per_lane(),
    "sinking": per_lane(),  # the recent lack of thrust, squared
    "frame_noise_dps": per_lane(3),
    "broadband": per_lane(3),
    "resonance_kick": per_lane(3),
    "resonance_keep": per_lane(2),
    "resonance": per_lane(2, 3),  # its last two values
    "esc_gain": per_lane(),
    "esc_output": per_lane(4),
    # Shared by a block's episodes
    "has_wash": np.bool_,
    "has_frame_noise": np.bool_,
    "has_esc_lag": np.bool_,
}


def set_up_rotor_effects(blocks: Array, episodes: Episodes, throttle: Floats) -> None:
    """Call after `set_up_clock`."""

    def airframe(path: str) -> Array:
        return episodes.value(f"airframe.{path}")

    put(blocks, "per_hover_speed2", hover_speed(episodes) ** -2)
    put(blocks, "turbulence_follows", airframe("turbulence.follows_thrust_pct") / 100)
    put(blocks, "wash", airframe("turbulence.wash_pct") / 100)
    blocks["turbulence_size"] = 1
    blocks["has_wash"] = (blocks["turbulence_follows"] + blocks["wash"]).any(1)

    # White noise through two poles, scaled by the variance of such a process.
    radians = 2 * np.pi * airframe("frame_noise.resonance_hz") / 1000
    radius = np.exp(-radians / (2 * _RESONANCE_Q))
    last, before = 2 * radius * np.cos(radians), -(radius**2)
    variance = 2 / (1 + before)  # of the change over two steps, which has nothing at 0 Hz
    resonance_dps = episodes.vector("airframe.frame_noise.resonance_dps")
    put(blocks, "resonance_keep", np.stack([last, before], 1))
    put(blocks, "resonance_kick", resonance_dps / np.sqrt(variance)[:, None])
    put(blocks, "broadband", episodes.vector("airframe.frame_noise.broadband_dps"))
    blocks["has_frame_noise"] = (blocks["broadband"] + blocks["resonance_kick"]).any(axis=(1, 2))

    # With this gain, slow commands are late by exactly the lag, however long a tick is.
    put(blocks, "esc_gain", 1 / (1 + airframe("rotor.esc_lag_ms") * blocks["tick_hz"][0] / 1000))
    put(blocks, "esc_output", throttle[:, None])
    blocks["has_esc_lag"] = (blocks["esc_gain"] < 1).any(1)


@scalar
def _load(b: Block, i: int) -> float:
    """Thrust over weight."""
    s0, s1, s2, s3 = b.speed[0, i], b.speed[1, i], b.speed[2, i], b.speed[3, i]
    load: float = F(0.25) * (s0 * s0 + s1 * s1 + s2 * s2 + s3 * s3) * b.per_hover_speed2[i]
    return load


@stage
def follow_wash(b: Block) -> None:
    """Set `turbulence_size` for this millisecond.

    An aircraft that lacks thrust sinks into its own wake, which shakes it as the rotors speed up.
    """
    for i in range(LANES):
        load = _load(b, i)
        lack = max(F(1) - load, F(1e-6))
        b.sinking[i] += (lack * lack - b.sinking[i]) * F(1 / WASH_MEMORY_MS)
        steady = F(1) + b.turbulence_follows[i] * (load - F(1))
        b.turbulence_size[i] = steady + b.wash[i] * b.sinking[i] * np.sqrt(load)


@stage
def shake_frame(b: Block) -> None:
    """Set `frame_noise_dps` for this millisecond, so that it is the same at any loop rate."""
    for a in range(3):
        draw_normals(b, _FRAME + 3 + a, b.ms)
        for i in range(LANES):
            last, before = b.resonance[0, a, i], b.resonance[1, a, i]
            now = b.resonance_keep[0, i] * last + b.resonance_keep[1, i] * before
            now += b.resonance_kick[a, i] * b.drawn[i]
            b.resonance[0, a, i], b.resonance[1, a, i] = now, last
            b.frame_noise_dps[a, i] = now - before
        draw_normals(b, _FRAME + a, b.ms)
        for i in range(LANES):
            at_hover = b.frame_noise_dps[a, i] + b.broadband[a, i] * b.drawn[i]
            b.frame_noise_dps[a, i] = at_hover * np.sqrt(_load(b, i))


@stage
def lag_escs(b: Block) -> None:
    for m in range(4):
        for i in range(LANES):
            b.esc_output[m, i] += b.esc_gain[i] * (b.applied[m, i] - b.esc_output[m, i])
            b.applied[m, i] = b.esc_output[m, i]
