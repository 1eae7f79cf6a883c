"""Metrics that are read off each episode's trace: the user's own, and those of a window of time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import cast

import numpy as np

from harness.controllers import worker
from harness.controllers.worker import ROW, UNKNOWN, CodeFailure, running_users_code
from harness.core.arrays import Array
from harness.core.errors import InputError, RigError
from harness.core.flights import Flights, Trace
from harness.scenario.common import METRIC_KEY, Gate, Scenario
from harness.scenario.draw import Episodes
from harness.scenario.files import Packed
from harness.scenario.python_source import check_defines, import_afresh, split_reference
from harness.tasks import TASKS

_TIMEOUT_S = 60  # for one call of a user's function


@dataclass(frozen=True)
class UsersFunction:
    """One entry of a scenario's `metrics`. Making one runs none of its code."""

    name: str
    folder: Path
    sources: Packed

    def __call__(self, traces: Sequence[Trace]) -> list[float]:
        process = worker.take_worker()
        try:
            return process.call(partial(_evaluate, self, traces), _TIMEOUT_S)
        except CodeFailure as failure:
            where = "" if failure.row == UNKNOWN else f" in episode {traces[failure.row].episode}"
            detail = f":\n{failure.detail}" if failure.detail else ""
            did = failure.did.replace("`timeout_s`", "the limit in seconds")
            raise RigError(f"metrics.{self.name} {did}{where}{detail}") from None
        finally:
            worker.give_back(process)


def users_functions(scenario: Scenario) -> dict[str, UsersFunction]:
    functions = {}
    for name, reference in (scenario.metrics or {}).items():
        try:
            sources = METRIC_KEY.pack(reference)
            check_defines(reference, sources, "function")
        except InputError as error:
            raise InputError(f"metrics.{name}: {error}") from None
        functions[name] = UsersFunction(name, Path(split_reference(reference)[0]).parent, sources)
    return functions


def _evaluate(user: UsersFunction, traces: Sequence[Trace]) -> list[float]:
    """In a worker."""
    worker.progress[ROW] = UNKNOWN
    with running_users_code():
        loaded = import_afresh(user.folder, user.sources)
    values = []
    for row, trace in enumerate(traces):
        worker.progress[ROW] = row
        signals = {"t_s": trace.t_s.copy(), **trace.signals}
        with running_users_code():
            value = cast(Callable[[dict[str, Array]], object], loaded)(signals)
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        if not isinstance(value, Real):
            raise CodeFailure(f"returned {type(value).__name__}, which is not one number,")
        values.append(float(value))
    return values


class TraceMetrics:
    """Measures a scenario's batches as they come, so that their traces need not be kept."""

    def __init__(self, scenario: Scenario) -> None:
        self._task, self._functions = TASKS[scenario.task], users_functions(scenario)
        self._windows = {gate.measured: gate for gate in scenario.windowed_gates()}

    def add_to(self, flights: Flights, episodes: Episodes) -> None:
        """`flights` has a trace of each episode. A lost one has no values, as it fails anyway."""
        if len(flights.traces) != len(episodes):
            raise RigError("the scenario's metrics need a trace of each episode, and there is none")
        flown = zip(flights.diverged, flights.traces, strict=True)
        kept = [None if lost else trace for lost, trace in flown]
        for name, function in self._functions.items():
            flights.metrics[name] = _of_each(kept, function)
        for name, gate in self._windows.items():
            after = gate.after
            assert after is not None
            starts_s = episodes.value(after) if isinstance(after, str) else [after] * len(kept)
            windows = [
                trace and _window(trace, start_s, gate.for_s)
                for trace, start_s in zip(kept, starts_s, strict=True)
            ]
            measure = self._functions.get(gate.metric) or partial(self._of_windows, gate)
            flights.metrics[name] = _of_each(windows, measure)

    def _of_windows(self, gate: Gate, windows: Sequence[Trace]) -> list[float]:
        return [self._task.measure_window(gate, window) for window in windows]


def _of_each(
    traces: Sequence[Trace | None], measure: Callable[[Sequence[Trace]], list[float]]
) -> Array:
    values = np.full(len(traces), np.nan)
    if present := {at: trace for at, trace in enumerate(traces) if trace is not None}:
        values[list(present)] = measure(list(present.values()))
    return values


def _window(trace: Trace, start_s: float, for_s: float | None) -> Trace | None:
    """That part of a trace, with time counted from its start; None unless all of it was flown."""
    if len(trace.t_s) < 2:
        return None
    t_s, tick_s = trace.t_s - start_s, float(np.median(np.diff(trace.t_s)))
    inside = (t_s > -tick_s / 2) & (t_s < (for_s or np.inf) - tick_s / 2)
    if not inside.any() or t_s[-1] + 1.5 * tick_s < (for_s or 0):
        return None
    signals = {name: values[inside] for name, values in trace.signals.items()}
    return replace(trace, t_s=t_s[inside], signals=signals)
