"""A synthetic pilot.

Each stick glides from one random position to the next, with a small tremor on top. Now and then
roll or pitch is thrown to the end for a flip, and the throttle is chopped or punched. The
constants are fitted to percentiles of ten real acro flights; docs/simulator.md compares them.
A gentle pilot, as of a camera or survey aircraft, moves less and more slowly, and never flips.
"""

import math
from typing import Any

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.compiled import LANES, Block, F, Layout, per_lane, put, scalar, stage
from harness.scenario.draw import Episodes
from harness.scenario.draw import uniform as episode_draw
from harness.sim.clock import Stream
from harness.sim.random import normal, salt, uniform

_U64: Any = np.uint64
FIRST_THROTTLE = 0.25
THROTTLE = 3  # channels 0 to 3 are the sticks, and 4 to 7 their tremors
_GLIDING, _THROWN, _HELD = range(3)

# Roll, pitch, yaw.
_SPREAD = (0.235, 0.16, 0.215)  # standard deviation of a stick's next position
_CENTRED = (0.12, 0.28, 0.3)  # chance that the next position is the centre
_GLIDE_S = (0.2, 0.13, 0.24)  # the shortest glide; the longest is five times this
_THROW = (0.017, 0.0135, 0.0012)  # chance that a glide is followed by a flip or a spin
_TREMOR = (0.008, 0.006, 0.006, 0.005)
_GENTLE_SPREAD, _GENTLE_GLIDE = 0.6, 2.0  # as multiples of the above
_PILOT, _JITTER = int(Stream.PILOT), int(Stream.STICK_JITTER)

LAYOUT: Layout = {
    "glide_from": per_lane(8),
    "glide_to": per_lane(8),
    "glide_start_s": per_lane(8, dtype=np.float64),
    "glide_end_s": per_lane(8, dtype=np.float64),
    "glide_per_s": per_lane(8),  # 1/duration
    "glide_count": per_lane(8, dtype=np.int32),
    "glide_phase": per_lane(8, dtype=np.int32),
    "aggressiveness": per_lane(),  # how boldly this episode's pilot flies, about 1
    "jitter": per_lane(),  # the gimbals' noise, in full deflections
    "first_throttle": per_lane(),
    # Shared by a block's episodes
    "is_gentle": np.bool_,
}


def set_up_pilot(blocks: Array, episodes: Episodes, first_throttle: Floats) -> None:
    put(blocks, "first_throttle", first_throttle)
    blocks["glide_to"][:, THROTTLE] = blocks["first_throttle"]
    blocks["is_gentle"] = episodes.scenario.maneuver.style == "gentle"
    # A draw's name is part of its seed, so changing it would change every stored flight.
    put(blocks, "aggressiveness", 0.7 + 0.6 * episode_draw(episodes.key, "temper"))
    put(blocks, "jitter", 0.002 * episode_draw(episodes.key, "jitter") ** 2)


@stage
def _next_glide(b: Block, channel: int, i: int) -> None:
    key, stream, count = b.key[i], _PILOT + 3 * channel, b.glide_count[channel, i]
    choice = uniform(key, salt(stream, count))
    size = normal(key, salt(stream + 1, count))
    slowness = uniform(key, salt(stream + 2, count))
    here, phase = b.glide_to[channel, i], b.glide_phase[channel, i]
    is_throttle = channel == THROTTLE
    next_phase = _GLIDING

    if channel > THROTTLE:
        target, duration = _TREMOR[channel - 4] * size, 0.06 + 0.2 * slowness
    elif b.is_gentle and is_throttle:
        target, duration = b.first_throttle[i] * (1 + 0.08 * size), 0.8 + 2 * slowness
    elif b.is_gentle:
        spread = _GENTLE_SPREAD * _SPREAD[channel] * b.aggressiveness[i]
        target = 0.0 if choice > 1 - _CENTRED[channel] else spread * min(max(size, -2.0), 2.0)
        duration = _GENTLE_GLIDE * _GLIDE_S[channel] * (1 + 4 * slowness)
    elif phase == _THROWN:
        held = (
            (0.2 + 1.2 * slowness if here < 0.5 else 0.2 + 0.4 * slowness)
            if is_throttle
            else 0.1 + 0.25 * slowness
        )
        target, duration, next_phase = here, held, _HELD
    elif phase == _HELD:
        target = 0.28 + 0.06 * size if is_throttle else 0.03 * size
        duration = 0.15 + 0.3 * slowness if is_throttle else 0.07 + 0.25 * slowness
    elif is_throttle and choice < 0.17:
        target = 0.0 if choice < 0.125 else min(0.85 + 0.2 * size, 1.0)
        duration, next_phase = 0.1 + 0.25 * slowness, _THROWN
    elif is_throttle:
        target, duration = 0.26 + 0.08 * size + 0.01 * size * size, 0.3 + 0.9 * slowness
    elif choice < _THROW[channel] * b.aggressiveness[i]:
        target = math.copysign(min(0.65 + 0.3 * abs(size), 1.0), size)
        duration, next_phase = 0.07 + 0.35 * slowness, _THROWN
    else:
        centred = choice > 1 - _CENTRED[channel]
        target = 0.0 if centred else _SPREAD[channel] * b.aggressiveness[i] * size
        duration = _GLIDE_S[channel] * (1 + 4 * slowness)

    b.glide_from[channel, i], b.glide_to[channel, i] = here, target
    b.glide_start_s[channel, i] = b.glide_end_s[channel, i]
    b.glide_end_s[channel, i] += duration
    b.glide_per_s[channel, i] = 1 / duration
    b.glide_count[channel, i] = count + 1
    b.glide_phase[channel, i] = next_phase


@scalar
def _position(b: Block, channel: int, i: int, t: float) -> float:
    x = F(t - b.glide_start_s[channel, i]) * b.glide_per_s[channel, i]
    start = b.glide_from[channel, i]
    position: float = start + (b.glide_to[channel, i] - start) * x * x * (F(3) - F(2) * x)
    return position


@stage
def move_sticks(b: Block) -> None:
    """Set `stick` to where the pilot has the sticks now."""
    t = b.t
    for channel in range(8):
        # A bit for each lane whose glide is over: testing them one by one is slow, and few are.
        ended = _U64(0)
        for i in range(LANES):
            ended |= _U64(b.glide_end_s[channel, i] <= t) << _U64(i)
        while ended:
            rest = ended & (ended - _U64(1))
            i = (F(ended ^ rest).view(np.int32) >> 23) - 127  # the lowest bit, by its exponent
            while b.glide_end_s[channel, i] <= t:
                _next_glide(b, channel, i)
            ended = rest

    for stick in range(4):
        salted = salt(_JITTER + stick, b.ms)
        for i in range(LANES):
            place = _position(b, stick, i, t)
            # A spring holds a centred stick still, and an end stop holds a closed throttle.
            loose = min(abs(place) * F(30), F(1))
            jitter = b.jitter[i] * (F(2) * uniform(b.key[i], salted) - F(1))
            b.stick[stick, i] = place + loose * _position(b, stick + 4, i, t) + jitter * F(t > 1e-6)

    for i in range(LANES):
        # Pilots come off the throttle while they are upside down.
        flipping = max(abs(b.stick[0, i]), abs(b.stick[1, i]))
        b.stick[THROTTLE, i] *= min(F(1.6) - F(1.3) * flipping, F(1))
