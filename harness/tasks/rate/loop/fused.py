"""Betaflight and the built-in plant in one compiled loop, from the stepped loop's own parts."""

from collections.abc import Sequence
from threading import Event

import numpy as np

from harness.controllers.betaflight.block import BLOCK as LOOP
from harness.controllers.betaflight.configure import new_loops
from harness.controllers.betaflight.controller import TERMS
from harness.controllers.betaflight.loop import WHOLE_TICK, step, throttle_channel
from harness.core.arrays import Array, Floats32
from harness.core.betaflight import Settings
from harness.core.compiled import LANES, Block, F, kernel, new_blocks, stage
from harness.core.flights import Flights, add_extras
from harness.scenario.draw import Episodes
from harness.sim.body import RPM_PER_RAD_S
from harness.sim.model import move_aircraft
from harness.tasks.rate.loop.batch import Batch
from harness.tasks.rate.loop.score import score_as_firmware
from harness.tasks.rate.loop.tick import BLOCK, actuate, controller_runs, sense

_TICKS_A_CALL = 20_000  # between calls, Python can act on Ctrl-C


def compile_loop() -> None:
    """This loop has all of the stepped loop's units, so doing it first keeps every core busy."""
    recording = np.zeros((0, 0), np.float32)
    recording.flags.writeable = False
    lines, trace, terms = (np.zeros((0,) * axes, np.float32) for axes in (4, 3, 4))
    _fly(new_blocks(BLOCK, 0), new_blocks(LOOP, 0), lines, recording, trace, 1, terms, 1, 0)


def fly_betaflight(
    episodes: Episodes,
    settings: Settings | Sequence[Settings],
    loop_hz: float,
    *,
    traces: bool = False,
    stop: Event | None = None,
) -> Flights:
    """`settings` is one tune for all, or one for each block of `LANES` episodes."""
    batch = Batch(episodes, loop_hz, traced=traces)
    link_hz, rates = episodes.value("link_hz"), episodes.scenario.rates.curve
    loops = new_loops(settings, loop_hz, link_hz, batch.plan.first_throttle, rates)
    score_as_firmware(batch.blocks, loops["motor_low"], loops["motor_high"])
    every = batch.ticks_between_extras(loop_hz)
    rows = -(-batch.ticks // (batch.divider * every)) if traces else 0
    terms = np.zeros((len(TERMS), rows, len(batch.trace), 3), np.float32)
    for done in range(0, batch.ticks, _TICKS_A_CALL):
        if stop is not None and stop.is_set():
            raise KeyboardInterrupt
        _fly(
            batch.blocks,
            loops,
            batch.delay_line,
            batch.recording,
            batch.trace,
            batch.trace_every_ms,
            terms,
            every,
            min(_TICKS_A_CALL, batch.ticks - done),
        )
    flights = batch.flights()
    add_extras(flights, dict(zip(TERMS, terms, strict=True)), loop_hz / every)
    return flights


@stage
def _hand_over(b: Block, loop: Block) -> None:
    """Copy what Betaflight will read in this tick."""
    loop.gyro_dps, frames = b.gyro_dps, False
    for i in range(LANES):
        loop.frame[i] = b.frame[i]
        frames |= b.frame[i] > 0
    if frames:
        loop.sticks_us, loop.setpoint_dps, min_check = b.sticks_us, b.setpoint_dps, loop.min_check
        for i in range(LANES):
            loop.throttle_us[i] = throttle_channel(b.throttle[i], min_check)
    for m in range(4 if loop.reads_rpm else 0):
        for i in range(LANES):
            loop.rpm[m, i] = max(b.speed[m, i], F(0)) * RPM_PER_RAD_S


@stage
def _keep_terms(loop: Block, terms: Floats32, every: int) -> None:
    """`terms` is [4, rows, traced lanes, axes]."""
    row, skipped = divmod(loop.traced_ticks, every)
    loop.traced_ticks += 1
    for i in range(terms.shape[2] if skipped == 0 and row < terms.shape[1] else 0):
        for a in range(3):
            terms[0, row, i, a], terms[1, row, i, a] = loop.p[a, i], loop.i[a, i]
            terms[2, row, i, a], terms[3, row, i, a] = loop.d[a, i], loop.f[a, i]


@kernel
def _fly(
    blocks: Array,
    loops: Array,
    lines: Floats32,
    recording: Floats32,
    trace: Floats32,
    trace_every_ms: int,
    terms: Floats32,
    terms_every: int,
    ticks: int,
) -> None:
    for number in range(len(blocks)):
        b, loop, line = blocks[number], loops[number], lines[number]
        for _ in range(ticks):
            sense(b, recording)
            if controller_runs(b):
                _hand_over(b, loop)
                step(loop, WHOLE_TICK)
                b.command = loop.motors
                if len(trace):
                    _keep_terms(loop, terms, terms_every)
            actuate(b, line, trace, trace_every_ms)
            move_aircraft(b)
