"""The radio link: sticks sampled into frames, which arrive late or not at all."""

import numpy as np

from harness.core.arrays import Array, Floats32
from harness.core.compiled import LANES, Block, F, Layout, blend, clip, per_lane, put, scalar, stage
from harness.core.rates import STICK_US
from harness.scenario.draw import Episodes
from harness.sim.clock import Stream
from harness.sim.faults import active
from harness.sim.random import salt, uniform
from harness.tasks.rate.sticks.plan import position_sticks

_LINK = int(Stream.LINK)
_NEVER = 2**31 - 1

LAYOUT: Layout = {
    # What the pilot last sent, which is what tracking is scored against.
    "sent_us": per_lane(3),
    "curve_row": per_lane(3, dtype=np.int32),
    "sent_dps": per_lane(3),
    "sent_throttle": per_lane(),
    # What the aircraft last received.
    "sticks_us": per_lane(3),
    "setpoint_dps": per_lane(3),
    "throttle": per_lane(),
    "frame": per_lane(),  # 1 from a frame's arrival until the controller has run
    "link_hz": per_lane(dtype=np.float64),
    "ticks_a_frame": per_lane(dtype=np.float64),
    "frames_sent": per_lane(dtype=np.int32),
    "send_tick": per_lane(dtype=np.int32),  # of the next frame
    "sent_tick": per_lane(dtype=np.int32),  # when a frame sent now would arrive
    "arrive_tick": per_lane(dtype=np.int32),  # of the frame on its way
    "link_jitter_frames": per_lane(),
    # Shared by a block's episodes
    "next_send": np.int32,
    "next_arrival": np.int32,
    "rate_curve": (np.float32, (3, 2 * STICK_US + 1)),
}


def set_up_radio(blocks: Array, episodes: Episodes) -> None:
    link_hz = episodes.value("link_hz")
    put(blocks, "link_hz", link_hz)
    put(blocks, "ticks_a_frame", blocks["tick_hz"][0] / link_hz)
    put(blocks, "link_jitter_frames", episodes.value("faults.link.jitter_ms") / 1000 * link_hz)
    curve = episodes.scenario.rates.curve.table()
    blocks["rate_curve"] = np.concatenate([-curve[:0:-1], curve]).T
    blocks["arrive_tick"] = blocks["next_arrival"] = _NEVER


@scalar
def _tick_at(frames: float, ticks_a_frame: float) -> np.int32:
    return np.int32(np.ceil(frames * ticks_a_frame - 1e-6))


@stage
def _deliver(b: Block) -> None:
    tick, never = np.int32(b.tick), np.int32(_NEVER)
    soonest = never
    for i in range(LANES):
        arrived = b.arrive_tick[i] <= tick
        chosen = F(arrived)
        for a in range(3):
            b.sticks_us[a, i] = blend(chosen, b.sent_us[a, i], b.sticks_us[a, i])
            b.setpoint_dps[a, i] = blend(chosen, b.sent_dps[a, i], b.setpoint_dps[a, i])
        b.throttle[i] = blend(chosen, b.sent_throttle[i], b.throttle[i])
        b.frame[i] = max(b.frame[i], chosen)
        waiting = max(b.arrive_tick[i], np.int32(never * np.int32(arrived)))
        b.arrive_tick[i] = waiting
        soonest = min(soonest, waiting)
    b.next_arrival = soonest


@stage
def run_radio(b: Block, recording: Floats32) -> None:
    tick = np.int32(b.tick)
    # A late frame still gets through just ahead of the one that follows it.
    if tick >= b.next_arrival:
        _deliver(b)
    if tick < b.next_send:
        return

    position_sticks(b, recording)
    for i in range(LANES):
        due = F(b.send_tick[i] <= tick)
        for a in range(3):
            us = np.rint(clip(b.stick[a, i], F(-1), F(1)) * F(STICK_US))
            b.sent_us[a, i] = blend(due, us, b.sent_us[a, i])
            b.curve_row[a, i] = np.int32(b.sent_us[a, i] + F(STICK_US))
        throttle = np.rint(clip(b.stick[3, i], F(0), F(1)) * F(1000)) / F(1000)
        b.sent_throttle[i] = blend(due, throttle, b.sent_throttle[i])
        b.sent_tick[i] = b.send_tick[i]
    for a in range(3):
        for i in range(LANES):
            b.sent_dps[a, i] = b.rate_curve[a, np.uint32(b.curve_row[a, i])]

    ms = b.ms
    for i in range(LANES if b.has_link else 0):
        count = b.frames_sent[i]
        # The aircraft armed on a working link, so the first frame always arrives.
        faulty = active(b.link_ms, i, ms) * F(count > 0)
        lost = uniform(b.key[i], salt(_LINK, count)) < faulty * b.link_loss[i]
        late = uniform(b.key[i], salt(_LINK + 1, count)) * faulty * b.link_jitter_frames[i]
        arrival = _tick_at(np.float64(count) + late, b.ticks_a_frame[i])
        b.sent_tick[i] = max(arrival, np.int32(_NEVER * np.int32(lost)))

    soonest, now = np.int32(_NEVER), b.t
    for i in range(LANES):
        new, old = b.sent_tick[i], b.arrive_tick[i]
        b.arrive_tick[i] = old + (new - old) * np.int32(b.send_tick[i] <= tick)
        count = np.int32(np.int32(now * b.link_hz[i]) + 1)
        send_tick = _tick_at(np.float64(count), b.ticks_a_frame[i])
        b.frames_sent[i], b.send_tick[i] = count, send_tick
        soonest = min(soonest, send_tick)
    b.next_send = soonest
    _deliver(b)
