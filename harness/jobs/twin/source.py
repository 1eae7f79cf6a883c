"""The flight that a twin is fitted to, its tune, and the line between fitted and held-out time."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.core.arrays import Bools, Floats
from harness.core.betaflight import Tune, load_tune
from harness.core.betaflight.header import disagreements
from harness.core.errors import InputError
from harness.core.flights import Trace
from harness.core.rates import RateCurve
from harness.logs.airborne import Airborne, moving_mean, sample_s
from harness.logs.blackbox.header import header_link_hz, header_number
from harness.logs.blackbox.tune import header_tune, require_one_tune
from harness.logs.log import Log
from harness.logs.read import acro_sticks, pick_flight, read_log
from harness.logs.twin.flight import HZ, Flight, on_grid

SHORTEST_S, LONGEST_S = 12.0, 300.0
SLOWEST_LOG_HZ = 200
FITTED_SHARE = 2 / 3
SETTLE_MS = 1000
_SAME_CURVE_WITHIN = 0.1


@dataclass(frozen=True)
class Source:
    log: Log
    trace: Trace
    airborne: Airborne
    tune: Tune
    whole: Flight
    split: int  # the first held-out millisecond after take-off

    @property
    def fitted(self) -> Flight:
        """All that the fit may see."""
        return self.whole.part(0, self.split)

    @property
    def take_off_s(self) -> float:
        return float(self.trace.t_s[self.airborne.span().start])

    @property
    def link_hz(self) -> float:
        return header_link_hz(self.log.header)

    @property
    def slower_derivative_ms(self) -> float:
        """A difference lags by half a loop, and the twin's loop is longer than a board's."""
        header = self.log.header
        loop_us = header_number(header, "looptime", 1000) * header_number(
            header, "pid_process_denom", 1
        )
        return float(np.clip(1 - loop_us / 1000, 0, 1) / 2)

    @property
    def rates(self) -> RateCurve:
        return self.tune.settings.rate_curve()

    def logged(self, start: int, stop: int) -> Bools:
        """Which of the log's own samples are scored and between these milliseconds."""
        ms = (self.trace.t_s - self.take_off_s) * HZ
        return np.asarray(self.airborne.scored & (ms >= start) & (ms < stop))

    def sticks(self) -> Floats:
        """Roll, pitch and yaw [T, 3], which under the tune's rates ask for the logged setpoint."""
        rates, setpoint = self.rates, self.whole["setpoint_dps"]
        sticks = acro_sticks(self.whole.signals, rates)
        asked, logged = (
            np.abs(each[: self.split]).sum(axis=0) + 1
            for each in (rates.setpoint_dps(sticks), setpoint)
        )
        if np.abs(asked / logged - 1).max() > _SAME_CURVE_WITHIN:
            sticks = rates.nearest_sticks(setpoint)  # other rates, or angle mode in a CSV export
        # Logged sticks are steps, one a radio frame. Sampling those again at slightly other times
        # would repeat some and skip others, and feedforward would answer each with a kick.
        return moving_mean(sticks, round(HZ / self.link_hz))


def read_source(path: Path, index: int | None, betaflight: str | None) -> Source:
    """Raises `InputError` for a log that no twin can be made from."""
    log, trace, airborne = pick_flight(path, read_log(path), index)
    where = f"{path}: log {log.index}"
    if not log.format.startswith("blackbox"):
        raise InputError(
            f"{where}: a twin needs a Betaflight blackbox log; this can only be scored"
        )
    needs = {"motors": "the four motors", "setpoint_dps": "the setpoint", "throttle": "rcCommand"}
    if missing := [words for signal, words in needs.items() if signal not in trace.signals]:
        lack = f"a twin needs {' and '.join(missing)}, which it lacks"
        raise InputError(f"{where}: {'; '.join([lack, *log.notes.values()])}")
    if (sample_hz := 1 / sample_s(trace.t_s)) < SLOWEST_LOG_HZ:
        raise InputError(f"{where}: logged at {sample_hz:.0f} Hz; a twin needs {SLOWEST_LOG_HZ}")
    whole = on_grid(trace, airborne, LONGEST_S)
    if (seconds := whole.valid.sum() / HZ) < SHORTEST_S:
        raise InputError(f"{where}: {seconds:.1f} s of flight; a twin needs {SHORTEST_S:g}")
    split = int(np.flatnonzero(whole.valid)[int(FITTED_SHARE * whole.valid.sum())])
    return Source(log, trace, airborne, _tune(where, log, betaflight), whole, split)


def _tune(where: str, log: Log, betaflight: str | None) -> Tune:
    tune = None if betaflight is None else load_tune(betaflight)
    try:
        if tune is None and log.format != "blackbox":
            raise InputError("a CSV export has no tune; give its `diff all` with --betaflight")
        if tune is None:
            return header_tune(log)
        require_one_tune(log)
        # A newer `diff` would test the twin against a controller that never flew it.
        if different := disagreements(log.header, tune):
            raise InputError(
                f"{betaflight} has {'; '.join(different[:4])}; give the tune that flew"
            )
        return tune
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
