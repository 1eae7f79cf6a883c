"""A flight that a twin is fitted to, its tune, and the blocks that it is cut into."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from harness.core.arrays import Array, Floats, Ints
from harness.core.betaflight import Settings, Tune, load_tune
from harness.core.betaflight.header import disagreements
from harness.core.betaflight.settings import AXES
from harness.core.errors import InputError
from harness.core.flights import Trace
from harness.core.rates import RateCurve
from harness.logs.airborne import Airborne, find_airborne, moving_mean, sample_s
from harness.logs.blackbox.header import header_link_hz, header_loop_hz
from harness.logs.blackbox.tune import header_tune, require_one_tune, with_propellers
from harness.logs.log import Log
from harness.logs.read import acro_sticks, pick_flight, read_log
from harness.logs.twin.flight import HZ, Flight, on_grid
from harness.logs.twin.propellers import controller_gains, yaw_reversed

SHORTEST_S, LONGEST_S = 12.0, 300.0
SLOWEST_LOG_HZ = 200
BLOCK_MS = 2000
_SAME_CURVE_WITHIN = 0.1
_MOST_FRAMES_APART = 3.5
# Joining a stick's steps blurs it as much as two means over a frame, and one such mean follows.
# Sticks that were logged after RC smoothing, as in 4.2, need no joining but get that twice.
_BLURS = 3
# From 4.5, angle mode relaxes the I term five times as readily, as a fifth of the cutoff would.
_ANGLE_MODE_RELAX = 0.2
_COMMAND_A_FEEDFORWARD = 4 * 0.013754e-5  # of the four motors together, per deg/s² and unit of F
_LEAST_FEEDFORWARD = 0.4  # of the tune's; flights that have it show 0.5 or more


@dataclass(frozen=True, eq=False)
class Source:
    path: Path
    log: Log
    tune: Tune  # with the propellers' direction that the flight shows
    flight: Flight  # from take-off, on the simulator's grid
    take_off_s: float
    samples: Trace  # the log's own, no faster than the grid, and only those that count

    @property
    def name(self) -> str:
        return f"{self.path.name}: log {self.log.index}"

    @property
    def sample_ms(self) -> Ints:
        """The place of each of `samples` on the grid."""
        return np.rint((self.samples.t_s - self.take_off_s) * HZ).astype(np.int64)

    @property
    def blocks(self) -> Ints:
        """The numbers of the blocks that hold any of `samples`."""
        return np.unique(self.sample_ms // BLOCK_MS)

    @property
    def link_hz(self) -> float:
        return header_link_hz(self.log.header)

    @property
    def loop_hz(self) -> float:
        """Of the board's PID loop."""
        return header_loop_hz(self.log.header)

    @property
    def rates(self) -> RateCurve:
        return self.tune.settings.rate_curve()

    def sticks(self, link_hz: float) -> Floats:
        """Roll, pitch and yaw [T, 3], which under the tune's rates ask for the logged setpoint."""
        trace, frame_s = self.log.trace, 1 / link_hz
        assert trace is not None
        sticks = acro_sticks(trace.signals, self.rates)
        if not self._ask_for_setpoint(acro_sticks(self.flight.signals, self.rates)):
            sticks = self.rates.nearest_sticks(trace.signals["setpoint_dps"])
        # Logged sticks are steps, one a radio frame. Sampling those again at slightly other times
        # would repeat some and skip others, and feedforward would answer each with a kick.
        t_s = self.take_off_s + np.arange(len(self.flight)) / HZ
        joined = np.column_stack([_join_steps(t_s, trace.t_s, x, frame_s) for x in sticks.T])
        smooth = moving_mean(joined, round(HZ * frame_s))
        # On a slow link that would lose half the power of quick movements, so it is given back.
        lost = _BLURS * (smooth - moving_mean(smooth, round(HZ * frame_s)))
        return np.clip(smooth + lost, -1, 1)

    @cached_property
    def as_acted(self) -> tuple[Settings, float]:
        """The settings and link rate with which the model gets the setpoint as the flight did.

        One that the firmware made itself, as in angle mode or a chirp, has passed neither the radio
        link nor its smoothing, and feedforward has not answered it. The motors show if that is so.
        """
        settings, signals = self.tune.settings, self.flight.signals
        from_sticks = "sticks" in signals and self._ask_for_setpoint(signals["sticks"])
        if from_sticks and np.mean(signals.get("off_curve", 0)) < 0.5:
            return settings, self.link_hz
        if "angle mode" in self.log.notes.get("assisted", "") and self.tune.version.release >= (
            4,
            5,
        ):
            cutoff_hz = max(round(_ANGLE_MODE_RELAX * settings["iterm_relax_cutoff"]), 1)
            settings = settings.changed({"iterm_relax_cutoff": cutoff_hz})
        shown = controller_gains(self.flight)[:, 3] * [1, 1, -1 if self.tune.props_out else 1]
        least = _LEAST_FEEDFORWARD * _COMMAND_A_FEEDFORWARD * np.array(settings.axes("f_{}"))
        absent = {f"f_{AXES[axis]}": 0 for axis in np.flatnonzero((shown < least) | (least == 0))}
        if len(absent) < len(AXES):
            return settings.changed(absent), self.link_hz
        return settings.changed({**absent, "rc_smoothing_setpoint_cutoff": 255}), HZ

    def _ask_for_setpoint(self, sticks: Floats) -> bool:
        asked, logged = (
            np.abs(each).sum(axis=0) + 1
            for each in (self.rates.setpoint_dps(sticks), self.flight["setpoint_dps"])
        )
        return bool(np.abs(asked / logged - 1).max() <= _SAME_CURVE_WITHIN)


def _join_steps(at_s: Floats, t_s: Floats, values: Array, frame_s: float) -> Floats:
    """Straight lines from each change of a stick to the next, across a lost frame or two."""
    changes = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    rested = changes[1:][np.diff(t_s[changes]) > _MOST_FRAMES_APART * frame_s]
    times_s = np.r_[t_s[changes], t_s[rested] - frame_s]
    order = np.argsort(times_s)
    levels = np.r_[values[changes], values[rested - 1]]
    return np.asarray(np.interp(at_s, times_s[order], levels[order]))


def read_sources(
    paths: Sequence[Path], indices: Sequence[int], betaflight: str | None
) -> list[Source]:
    """The logs with these numbers, or else every flight in the files.

    One file takes any number of `indices`, and several files take one each.
    """
    if len(paths) > 1 and len(indices) not in (0, len(paths)):
        raise InputError(f"with {len(paths)} files, give --flight once for each or not at all")
    sources: list[Source] = []
    for position, path in enumerate(paths):
        logs = read_log(path)
        chosen = indices[position : position + 1] if len(paths) > 1 else indices
        flights = [log.index for log in logs if log.trace and not find_airborne(log.trace).why_not]
        for index in chosen or flights or (None,):
            log, trace, airborne = pick_flight(path, logs, index)
            try:
                sources.append(_source(path, log, trace, airborne, betaflight))
            except InputError as error:
                raise InputError(f"{path}: log {log.index}: {error}") from None
    if not sources:
        raise InputError("a twin needs a log")
    _require_one_aircraft(sources)
    if (seconds := sum(each.flight.valid.sum() for each in sources) / HZ) < SHORTEST_S:
        raise InputError(f"{paths[0]}: {seconds:.1f} s of flight; a twin needs {SHORTEST_S:g}")
    return sources


def _source(
    path: Path, log: Log, trace: Trace, airborne: Airborne, betaflight: str | None
) -> Source:
    if not log.format.startswith("blackbox"):
        raise InputError("a twin needs a Betaflight blackbox log; this can only be scored")
    needs = {"motors": "the four motors", "setpoint_dps": "the setpoint", "throttle": "rcCommand"}
    if missing := [words for signal, words in needs.items() if signal not in trace.signals]:
        lack = f"a twin needs {' and '.join(missing)}, which it lacks"
        raise InputError("; ".join([lack, *log.notes.values()]))
    if (sample_hz := 1 / sample_s(trace.t_s)) < SLOWEST_LOG_HZ:
        raise InputError(f"logged at {sample_hz:.0f} Hz; a twin needs {SLOWEST_LOG_HZ}")
    tune = _tune(log, betaflight)
    flight = on_grid(trace, airborne, LONGEST_S)
    try:
        tune = with_propellers(tune, yaw_reversed(flight))
    except InputError as error:
        raise InputError(f"no twin fits: {error}") from None
    take_off_s = float(trace.t_s[airborne.span().start])
    on_the_grid = (trace.t_s - take_off_s) * HZ < len(flight) - 1
    rows = np.flatnonzero(airborne.scored & on_the_grid)[:: max(round(sample_hz / HZ), 1)]
    samples = Trace(trace.t_s[rows], {name: each[rows] for name, each in trace.signals.items()})
    return Source(path, log, tune, flight, take_off_s, samples)


def _require_one_aircraft(sources: Sequence[Source]) -> None:
    first, *others = sources
    for count, other in enumerate(others, 1):
        for earlier in sources[:count]:
            # A copy in the fitted time would let the twin see what it is validated on.
            if np.array_equal(earlier.flight["rate_dps"], other.flight["rate_dps"]):
                raise InputError(f"{other.name} is the same flight as {earlier.name}")
        boards = [each.log.header.get("Board information") for each in (first, other)]
        if boards[0] != boards[1] or first.tune.props_out != other.tune.props_out:
            raise InputError(
                f"{other.name} has another board or propeller direction than {first.name}; a twin "
                "is of one aircraft"
            )


def _tune(log: Log, betaflight: str | None) -> Tune:
    if betaflight is None:
        if log.format != "blackbox":
            raise InputError("a CSV export has no tune; give its `diff all` with --betaflight")
        return header_tune(log)
    tune = load_tune(betaflight)
    require_one_tune(log)
    # A newer `diff` would test the twin against a controller that never flew it.
    if different := disagreements(log.header, tune):
        raise InputError(f"{betaflight} has {'; '.join(different[:4])}; give the tune that flew")
    return tune
