"""A batch of rate-tracking episodes laid out in blocks, ready for a loop to fly."""

import math

import numpy as np

from harness.core.arrays import Floats32
from harness.core.compiled import LANES, new_blocks
from harness.core.flights import Flights, Trace
from harness.scenario.draw import Episodes
from harness.sim.clock import physics_hz, set_up_clock
from harness.sim.gyro import set_up_gyro
from harness.sim.model import set_up_aircraft
from harness.sim.motors import set_up_motors
from harness.sim.sensors import switch_on
from harness.tasks.rate.loop.score import read_scores, set_up_score
from harness.tasks.rate.loop.steps import read_steps
from harness.tasks.rate.loop.tick import BLOCK, TRACE_COLUMNS, TRACE_WIDTH
from harness.tasks.rate.sticks.plan import StickPlan
from harness.tasks.rate.sticks.radio import set_up_radio

MAX_TRACE_ROWS = 200_000  # a longer flight's trace is thinned


class Batch:
    """`tick_hz` is a plant's own rate, and `own_lag_ticks` the latency that it has by itself."""

    def __init__(
        self,
        episodes: Episodes,
        loop_hz: float,
        *,
        traced: bool = False,
        tick_hz: float | None = None,
        own_lag_ticks: int = 0,
    ) -> None:
        self.episodes = episodes
        self._is_read = episodes.scenario.reads_traces()  # a metric must see all of its signals
        self.tick_hz = tick_hz or physics_hz(loop_hz)
        self.plan = plan = StickPlan(episodes)
        self.blocks = blocks = new_blocks(BLOCK, len(episodes))
        set_up_clock(blocks, loop_hz, self.tick_hz)
        set_up_aircraft(blocks, episodes, plan.first_throttle)
        set_up_gyro(blocks, episodes)
        set_up_radio(blocks, episodes)
        set_up_score(blocks, plan)
        plan.set_up(blocks)
        self.delay_line = set_up_motors(blocks, episodes, plan.first_throttle, own_lag_ticks)
        # One array type, whatever the source, so that each loop is compiled once.
        self.recording = plan.recording.view()
        self.recording.flags.writeable = False

        end_ms = int(blocks["end_ms"].max())
        self.divider = int(blocks["divider"][0])
        self.ticks = math.ceil(end_ms * self.tick_hz / 1000 - 1e-6)
        self.trace_every_ms = 1 if self._is_read else math.ceil(end_ms / MAX_TRACE_ROWS)
        if traced and len(episodes) > LANES:
            raise ValueError(f"at most {LANES} episodes can be traced at once")
        shape = (len(episodes) if traced else 0, -(-end_ms // self.trace_every_ms), TRACE_WIDTH)
        self.trace: Floats32 = np.full(shape, np.nan, np.float32)

    def switch_on(self, sensor: str) -> None:
        """Have an optional sensor fill the blocks' field of its name."""
        switch_on(self.blocks, self.episodes, sensor)

    def ticks_between_extras(self, loop_hz: float) -> int:
        """How often a trace keeps a controller's own signals, in the controller's ticks."""
        return max(1, round(self.trace_every_ms * loop_hz / 1000))

    def flights(self) -> Flights:
        """The scores so far, and the traces if they were asked for."""
        flights = read_scores(self.blocks, len(self.episodes))
        maneuver = self.episodes.scenario.maneuver
        flights.metrics |= read_steps(self.blocks, len(self.episodes), maneuver)
        if maneuver.kind == "pilot":
            flights.pilot_s = self.plan.duration_s - self.episodes.value("settle_s")
        for lane, rows in enumerate(self.trace):
            t_s = np.arange(len(rows)) * self.trace_every_ms / 1000
            # A plant slower than the grid leaves rows unwritten.
            flown = ~np.isnan(rows[:, 0]) & (t_s < self.plan.duration_s[lane])
            signals = {name: rows[flown, columns] for name, columns in TRACE_COLUMNS.items()}
            if not (self._is_read or signals["disturbance_nm"].any()):
                del signals["disturbance_nm"]
            flights.traces.append(
                Trace(t_s[flown], signals, episode=int(self.episodes.index[lane]))
            )
        return flights
