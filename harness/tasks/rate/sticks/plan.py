"""Where the sticks are at each moment, for each kind of maneuver."""

from dataclasses import dataclass

import numpy as np

from harness.core.arrays import Array, Floats, Floats32, Ints
from harness.core.compiled import LANES, Block, F, Layout, clip, per_lane, put, stage
from harness.scenario.draw import Episodes, standard_normal, uniform
from harness.sim.aircraft import hover_throttle
from harness.sim.clock import whole_ms
from harness.tasks.rate.sticks.maneuver import MAX_MOVES, PILOT_DURATION_S, STEP_END_S, STEP_START_S
from harness.tasks.rate.sticks.pilot import FIRST_THROTTLE, move_sticks, set_up_pilot

STEP_SPREAD_DPS = 100
ONLY_STEP = "only step"  # among the drawn values: the one of the sized steps that an episode flies
_AFTER_STEP_S = 0.05  # so that the slowest loop ticks once more, and the step is scored
_PILOT, _MOVES, _RECORDED = range(3)
_SHORTEST_TRAINING_S = 3  # after settling; less than this is too little to learn from

LAYOUT: Layout = {
    "stick": per_lane(4),  # roll, pitch, yaw, throttle, before the radio rounds them
    "first_row": per_lane(dtype=np.int32),
    "first_stick": per_lane(4),  # to which the moves, or the recording, are added
    "move_start_s": per_lane(MAX_MOVES, dtype=np.float64),
    "move_per_s": per_lane(MAX_MOVES),
    "move_by": per_lane(MAX_MOVES, 4),
    # Shared by a block's episodes
    "stick_source": np.int32,
    "move_count": np.int32,
}


@dataclass(frozen=True)
class Steps:
    """Each step is held, and followed by an equally long rest."""

    dps: Floats  # [episodes, steps, 3]
    first_s: Floats
    hold_ms: int


class StickPlan:
    """What the pilots of a batch will do."""

    def __init__(self, episodes: Episodes) -> None:
        self.episodes = episodes
        self.recording: Floats32 = np.zeros((1, 4), np.float32)
        self.steps: Steps | None = None
        self._source = _PILOT
        self.first_throttle: Floats = np.full(len(episodes), FIRST_THROTTLE)
        self.duration_s = episodes.value("maneuver.duration_s", PILOT_DURATION_S)
        kind = episodes.scenario.maneuver.kind
        if episodes.scenario.maneuver.sizes_dps:
            self._plan_sized_steps()
        elif kind == "steps":
            self._plan_random_step()
        elif kind == "moves":
            self._plan_moves()
        elif kind == "sticks":
            self._plan_recording()
        elif episodes.scenario.maneuver.style == "gentle":
            self.first_throttle = hover_throttle(episodes)

    def set_up(self, blocks: Array) -> None:
        blocks["stick_source"] = self._source
        if self._source == _PILOT:
            set_up_pilot(blocks, self.episodes, self.first_throttle)
        elif self._source == _RECORDED:
            put(blocks, "first_row", self._first_row)
            if self.steps is not None:
                put(blocks, "first_stick", self.first_throttle[:, None] * [0, 0, 0, 1])
        else:
            places, unused = self._places, (0, MAX_MOVES - self._at_s.shape[1])
            blocks["move_count"] = self._at_s.shape[1]
            put(blocks, "first_stick", places[:, 0])
            put(blocks, "move_by", np.pad(np.diff(places, axis=1), ((0, 0), unused, (0, 0))))
            # A jump is complete at its own start time.
            put(blocks, "move_start_s", np.pad(self._at_s - 1e-6, ((0, 0), unused)))
            put(blocks, "move_per_s", np.pad(1 / np.maximum(self._over_s, 1e-7), ((0, 0), unused)))

    def _plan_sized_steps(self) -> None:
        episodes, maneuver = self.episodes, self.episodes.scenario.maneuver
        settle_s, curve = episodes.value("settle_s"), episodes.scenario.rates.curve
        sticks, settle_ms = maneuver.step_sticks(curve), whole_ms(settle_s)
        dps = np.broadcast_to(curve.setpoint_dps(sticks), (len(episodes), *sticks.shape))
        self.steps = Steps(dps, settle_s, maneuver.hold_ms)
        self.duration_s = settle_s + maneuver.steps_s
        self.first_throttle = hover_throttle(episodes)
        with_rests = np.stack([sticks, np.zeros_like(sticks)], 1).reshape(-1, 3)
        rows = np.pad(with_rests.repeat(maneuver.hold_ms, 0), ((settle_ms.max(), 0), (0, 1)))
        self._source, self.recording = _RECORDED, rows.astype(np.float32)
        self._first_row: Ints = settle_ms.max() - settle_ms
        if ONLY_STEP in episodes.drawn:
            number = episodes.drawn[ONLY_STEP].astype(int)
            self.steps = Steps(dps[0, number, None], settle_s, maneuver.hold_ms)
            self.duration_s = settle_s + maneuver.hold_ms / 1000 + _AFTER_STEP_S
            rests = ((0, 0), (settle_ms.max(), maneuver.hold_ms), (0, 1))
            rested = np.pad(sticks[:, None].repeat(maneuver.hold_ms, 1), rests)
            self.recording = rested.reshape(-1, 4).astype(np.float32)
            self._first_row += number * rested.shape[1]

    def _plan_random_step(self) -> None:
        episodes, maneuver = self.episodes, self.episodes.scenario.maneuver
        settle_s, curve = episodes.value("settle_s"), episodes.scenario.rates.curve
        wanted = np.stack([standard_normal(episodes.key, f"step {axis}") for axis in range(3)], 1)
        sticks = curve.nearest_sticks(STEP_SPREAD_DPS * wanted)
        dps = curve.setpoint_dps(sticks)[:, None]
        self.steps = Steps(dps, settle_s + STEP_START_S, maneuver.hold_ms)
        self.duration_s = settle_s + maneuver.steps_s
        self._start_moves(2)
        self._at_s[:] = settle_s[:, None] + [STEP_START_S, STEP_END_S]
        self._places[:, 1, :3] = sticks

    def _plan_moves(self) -> None:
        episodes = self.episodes
        self._start_moves(len(episodes.scenario.maneuver.moves))
        for move in range(self._at_s.shape[1]):
            path = f"maneuver.moves.{move}"
            self._at_s[:, move] = episodes.value(f"{path}.at_s")
            self._over_s[:, move] = episodes.value(f"{path}.over_s")
            for stick, name in enumerate(("roll", "pitch", "yaw", "throttle")):
                given, default = episodes.value(f"{path}.{name}"), self._places[:, 0, stick]
                self._places[:, move + 1, stick] = np.where(np.isnan(given), default, given)

    def _start_moves(self, count: int) -> None:
        self._source = _MOVES
        self.first_throttle = hover_throttle(self.episodes)
        self._at_s, self._over_s = np.zeros((2, len(self.episodes), count))
        self._places = np.zeros((len(self.episodes), count + 1, 4))
        self._places[:, :, 3] = self.first_throttle[:, None]

    def _plan_recording(self) -> None:
        episodes, scenario = self.episodes, self.episodes.scenario
        maneuver = scenario.maneuver
        sticks = maneuver.sticks(scenario.rates.curve)
        start, end = maneuver.window_ms(sticks)
        length = end - start if maneuver.duration_s is None else round(maneuver.duration_s * 1000)
        first_row: Ints
        if episodes.training:
            # The longer of the two stretches that `run` does not score; failing that, the pilot.
            start, end = max((0, start), (end, len(sticks)), key=lambda span: span[1] - span[0])
            if end - start < 1000 * (episodes.value("settle_s").max() + _SHORTEST_TRAINING_S):
                return
            length = min(round(self.duration_s[0] * 1000), end - start)
            first_row = start + (uniform(episodes.key, "row") * (end - start - length)).astype(int)
        else:
            first_row = start + episodes.index % ((end - start) // length) * length
        self._source, self._first_row, self.recording = _RECORDED, first_row, sticks
        self.duration_s = np.full(len(episodes), length / 1000)
        self.first_throttle = sticks[first_row, 3].astype(np.float64)


@stage
def position_sticks(b: Block, recording: Floats32) -> None:
    t = b.t
    if b.stick_source == _PILOT:
        move_sticks(b)
    elif b.stick_source == _RECORDED:
        for i in range(LANES):
            row = min(b.first_row[i] + b.ms, len(recording) - 1)
            for stick in range(4):
                b.stick[stick, i] = b.first_stick[stick, i] + recording[row, stick]
    else:
        for stick in range(4):
            for i in range(LANES):
                b.stick[stick, i] = b.first_stick[stick, i]
            for move in range(b.move_count):
                for i in range(LANES):
                    done = clip(F(t - b.move_start_s[move, i]) * b.move_per_s[move, i], F(0), F(1))
                    b.stick[stick, i] += done * b.move_by[move, stick, i]
