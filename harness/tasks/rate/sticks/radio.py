"""The radio link: sticks sampled into frames, which arrive late or not at all."""

from typing import Any

import numpy as np

from harness.core.arrays import Array, Floats32
from harness.core.compiled import LANES, Block, F, clip, put, scalar, stage
from harness.core.rates import STICK_US
from harness.scenario.draw import Episodes
from harness.sim.clock import Stream, whole_ms
from harness.sim.random import salt, uniform
from harness.tasks.rate.sticks.plan import read_hand

_LINK = int(Stream.LINK)
_WHOLE = (np.int32, ())
_NEVER = 2**31 - 1

FIELDS: dict[str, Any] = {
    # What the pilot last sent, which is what tracking is scored against.
    "sent_us": 3,
    "curve_row": (np.int32, 3),
    "sent_dps": 3,
    "sent_throttle": (),
    # What the aircraft last received.
    "sticks_us": 3,
    "setpoint_dps": 3,
    "throttle": (),
    "frame": (),  # 1 from a frame's arrival until the controller has run
    "link_hz": (np.float64, ()),
    "ticks_a_frame": (np.float64, ()),
    "frames_sent": _WHOLE,
    "send_tick": _WHOLE,  # of the next frame
    "sent_tick": _WHOLE,  # when a frame sent now would arrive
    "arrive_tick": _WHOLE,  # of the frame on its way
    "link_fault_ms": _WHOLE,
    "link_jitter": (),  # in frames
    "link_loss": (),
}
SHARED: dict[str, Any] = {
    "next_send": np.int32,
    "next_arrival": np.int32,
    "has_link_fault": np.bool_,
    "rate_curve": (np.float32, (3, 2 * STICK_US + 1)),
}


def set_up_radio(blocks: Array, episodes: Episodes) -> None:
    link_hz = episodes.value("link_hz")
    put(blocks, "link_hz", link_hz)
    put(blocks, "ticks_a_frame", blocks["tick_hz"][0] / link_hz)
    put(blocks, "link_fault_ms", whole_ms(episodes.value("faults.link.start_s")))
    put(blocks, "link_jitter", episodes.value("faults.link.jitter_ms") / 1000 * link_hz)
    put(blocks, "link_loss", episodes.value("faults.link.loss_pct") / 100)
    blocks["has_link_fault"] = (blocks["link_jitter"] + blocks["link_loss"]).any(1)
    curve = episodes.scenario.rates.curve.table()
    blocks["rate_curve"] = np.concatenate([-curve[:0:-1], curve]).T
    blocks["arrive_tick"] = blocks["next_arrival"] = _NEVER


@scalar
def _blend(chosen: Any, new: Any, old: Any) -> Any:
    """`new` where `chosen` is 1. A conditional store would keep the loop from vectorising."""
    return chosen * new + (F(1) - chosen) * old


@scalar
def _tick_at(frames: Any, ticks_a_frame: Any) -> Any:
    return np.int32(np.ceil(frames * ticks_a_frame - 1e-6))


@stage
def _deliver(b: Block) -> None:
    tick, never = np.int32(b.tick), np.int32(_NEVER)
    soonest = never
    for i in range(LANES):
        arrived = b.arrive_tick[i] <= tick
        chosen = F(arrived)
        for a in range(3):
            b.sticks_us[a, i] = _blend(chosen, b.sent_us[a, i], b.sticks_us[a, i])
            b.setpoint_dps[a, i] = _blend(chosen, b.sent_dps[a, i], b.setpoint_dps[a, i])
        b.throttle[i] = _blend(chosen, b.sent_throttle[i], b.throttle[i])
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

    read_hand(b, recording)
    for i in range(LANES):
        due = F(b.send_tick[i] <= tick)
        for a in range(3):
            us = np.rint(clip(b.hand[a, i], F(-1), F(1)) * F(STICK_US))
            b.sent_us[a, i] = _blend(due, us, b.sent_us[a, i])
            b.curve_row[a, i] = np.int32(b.sent_us[a, i] + F(STICK_US))
        throttle = np.rint(clip(b.hand[3, i], F(0), F(1)) * F(1000)) / F(1000)
        b.sent_throttle[i] = _blend(due, throttle, b.sent_throttle[i])
        b.sent_tick[i] = b.send_tick[i]
    for a in range(3):
        for i in range(LANES):
            b.sent_dps[a, i] = b.rate_curve[a, np.uint32(b.curve_row[a, i])]

    ms = b.ms
    for i in range(LANES if b.has_link_fault else 0):
        count = b.frames_sent[i]
        # The aircraft armed on a working link, so the first frame always arrives.
        faulty = F((ms >= b.link_fault_ms[i]) & (count > 0))
        lost = uniform(b.key[i], salt(_LINK, count)) < faulty * b.link_loss[i]
        late = uniform(b.key[i], salt(_LINK + 1, count)) * faulty * b.link_jitter[i]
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
