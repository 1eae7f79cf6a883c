"""A batch of position-tracking episodes, and flying it with any controller."""

import math
from threading import Event

import numpy as np
from numpy.lib.recfunctions import repack_fields

from harness.controllers.base import Controller
from harness.controllers.geometric.law import LAW
from harness.core.arrays import Array, Bools, Floats32
from harness.core.compiled import LANES, new_blocks, put, take
from harness.core.flights import Flights, Trace, add_extras
from harness.core.inputs import SENSOR_WIDTHS
from harness.core.position_inputs import OBSERVED_WIDTH, STARTS, WIDTHS
from harness.rigs.plants import FlightPlant
from harness.scenario.draw import Episodes
from harness.sim.aircraft import hover_throttle
from harness.sim.clock import physics_hz, set_up_clock
from harness.sim.free_model import set_up_free
from harness.sim.gyro import set_up_gyro
from harness.sim.motors import set_up_motors
from harness.sim.navigation import set_up_navigation
from harness.sim.sensors import switch_on
from harness.tasks.position.baselines.controller import Baseline
from harness.tasks.position.loop.outside import first_lane, read_state, write_state
from harness.tasks.position.loop.path import set_up_path
from harness.tasks.position.loop.score import SCORE_MS, read_scores, set_up_score
from harness.tasks.position.loop.tick import (
    BLOCK,
    COMMAND,
    MOVE,
    SENSE,
    TRACE_COLUMNS,
    TRACE_WIDTH,
    WHOLE_STEP,
    advance,
)

_MAX_TRACE_ROWS = 100_000  # a longer flight's trace is thinned
_STEPS_A_CALL = 10_000  # between calls, Python can act on Ctrl-C
_RESTARTED = [
    *("attitude", "rate", "speed", "specific_force", "touched_ground", "load_at"),
    *("inertial_attitude", "inertial_bias", "owed"),
    *("cause", "not_finite", "load_above", "restless_windows"),
]
_NO_LAWS = new_blocks(LAW, 0)


class PositionWorld:
    """It is also what its controller observes: `world[name]` is an input, updated in place.

    An optional sensor is switched on when it is first looked up.
    """

    def __init__(
        self,
        episodes: Episodes,
        loop_hz: float,
        plant: FlightPlant | None = None,
        *,
        traced: bool = False,
    ) -> None:
        self.episodes, self.loop_hz, count = episodes, loop_hz, len(episodes)
        if traced and count > LANES:
            raise ValueError(f"at most {LANES} episodes can be traced at once")
        self._plant, throttle = plant, hover_throttle(episodes)
        tick_hz = loop_hz * round(plant.tick_hz / loop_hz) if plant else physics_hz(loop_hz)
        self.blocks = blocks = new_blocks(BLOCK, count)
        set_up_clock(blocks, tick_hz, tick_hz)
        blocks["control_ticks"] = round(tick_hz / loop_hz)
        self._table, start_m, start_mps = set_up_path(blocks, episodes)
        set_up_free(blocks, episodes, throttle, start_m, start_mps)
        set_up_gyro(blocks, episodes)
        set_up_navigation(blocks, episodes)
        # It starts where it believes the path to be, as one that had been hovering there would.
        for name in ("position", "inertial_position"):
            blocks[name][:, :2] -= blocks["gps_drift"][:, :2]
        self._lines = set_up_motors(blocks, episodes, throttle, plant.lag_ticks if plant else 0)
        set_up_score(blocks, episodes)
        if plant:
            write_state(blocks, plant.reset(episodes, throttle, read_state(blocks, np.zeros(3))))
            blocks["load_velocity"] = blocks["velocity"]

        end_ms = int(blocks["end_ms"].max())
        self.steps = math.ceil((end_ms + SCORE_MS) * loop_hz / 1000)  # to the last episode's end
        self._trace_every = math.ceil(end_ms / SCORE_MS / _MAX_TRACE_ROWS)
        self.trace_hz = 1000 / (SCORE_MS * self._trace_every)
        rows = math.ceil(end_ms * self.trace_hz / 1000)
        self._trace = np.full((count * traced, rows, TRACE_WIDTH), np.nan, np.float32)
        self._shared = np.zeros(count * OBSERVED_WIDTH, np.float32)
        self._inputs: dict[str, Floats32] = {}
        self._held = np.zeros((count, 4), np.float32)
        self._advance(_NO_LAWS, self._held, 0)
        self._first = repack_fields(blocks[_RESTARTED])

    def __getitem__(self, name: str) -> Floats32:
        if name not in self._inputs:
            count, start, width = len(self.episodes), STARTS[name], WIDTHS[name]
            view = self._shared[start * count : (start + width) * count].reshape(count, width)
            if name in SENSOR_WIDTHS:
                switch_on(self.blocks, self.episodes, name)
                self.blocks["observed"][:, start : start + width] = self.blocks[name]
                view[:] = self.read(name)
            self._inputs[name] = view
        return self._inputs[name]

    def read(self, field: str) -> Array:
        """A copy [N, ...] of a field of the blocks, such as the true `position`."""
        return take(self.blocks, field, len(self.episodes))

    def restart(self, chosen: Bools) -> None:
        """Put these aircraft back on the path where it now is, level and no longer lost."""
        for block, lane in zip(*np.divmod(np.flatnonzero(chosen), LANES), strict=True):
            b, first = self.blocks[block], self._first[block]
            for name in _RESTARTED:
                b[name][..., lane] = first[name][..., lane]
            for name in ("position", "inertial_position"):
                b[name][:, lane] = b["target"][0, :, lane]
            for name in ("velocity", "inertial_velocity", "load_velocity"):
                b[name][:, lane] = b["target"][1, :, lane]

    def memory(self) -> tuple[Array, ...]:
        """All that changes in flight, as plain arrays that a checkpoint can read and write."""
        return self.blocks.view(np.uint8), self._lines, self._shared

    def push(self, motors: Array, body_nm: Array) -> None:
        """From now on, add these to the motor commands [N, 4] and to the body's torque [N, 3]."""
        put(self.blocks, "adversary_motors", motors)
        put(self.blocks, "adversary_torque", body_nm)
        self.blocks["has_torque"] = True

    def step(self, motors: Array) -> None:
        """One tick of the controller."""
        if motors.shape != self._held.shape:
            raise ValueError(f"expected motors of shape {self._held.shape}, not {motors.shape}")
        motors = np.ascontiguousarray(motors, np.float32)
        if self._plant is None:
            self._advance(_NO_LAWS, motors, 1)
            return
        # The model flies each tick too, as it makes the wind, and then takes the plant's state.
        for tick in range(self.blocks["control_ticks"][0]):
            earlier_mps = first_lane(self.blocks, "velocity")
            self._advance(_NO_LAWS, motors, 1, MOVE if tick else COMMAND | MOVE)
            applied, expected = (
                self.blocks["applied"][:, :, 0],
                read_state(self.blocks, earlier_mps),
            )
            write_state(self.blocks, self._plant.step(applied, expected))
            self._advance(_NO_LAWS, motors, 1, SENSE)

    def run(self, laws: Array, steps: int) -> None:
        """Let a baseline fly without coming back to Python."""
        self._advance(laws, self._held, steps)

    def _advance(self, laws: Array, motors: Floats32, steps: int, parts: int = WHOLE_STEP) -> None:
        memory = self._lines, self._table, self._trace, self._trace_every, self._shared
        advance(self.blocks, laws, *memory, motors, steps, parts)

    def flights(self) -> Flights:
        """The scores so far, and the traces if they were asked for."""
        flights = read_scores(self.blocks, len(self.episodes), self.loop_hz)
        end_s, slung = self.read("end_ms") / 1000, self.read("rope_until_ms") > 0
        for lane, rows in enumerate(self._trace):
            t_s = np.arange(len(rows)) / self.trace_hz
            flown = t_s < end_s[lane]
            signals = {name: rows[flown, columns] for name, columns in TRACE_COLUMNS.items()}
            if not slung[lane]:
                del signals["load_m"], signals["tension_n"]
            index = int(self.episodes.index[lane])
            flights.traces.append(Trace(t_s[flown], signals, episode=index))
        return flights


def fly(
    episodes: Episodes,
    controller: Controller,
    plant: FlightPlant | None,
    *,
    traced: bool,
    stop: Event | None,
) -> Flights:
    world = PositionWorld(episodes, controller.loop_hz, plant, traced=traced)
    laws = None
    if isinstance(controller, Baseline) and plant is None:
        laws = controller.tuned_for(world)
    else:
        controller.reset(world)
    extras: dict[str, list[Array]] = {}
    every = max(1, int(controller.loop_hz / world.trace_hz))
    for step in range(0, world.steps, 1 if laws is None else _STEPS_A_CALL):
        if stop is not None and stop.is_set():
            raise KeyboardInterrupt
        if laws is not None:
            world.run(laws, min(_STEPS_A_CALL, world.steps - step))
            continue
        world.step(controller.step(world))
        for name, value in controller.extras.items() if traced and step % every == 0 else ():
            extras.setdefault(name, []).append(value.copy())
    flights = world.flights()
    stacked = {name: np.array(values) for name, values in extras.items()}
    add_extras(flights, stacked, controller.loop_hz / every)
    return flights
