"""Cutting episodes into batches, and choosing the episodes that keep a trace."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice, takewhile
from threading import Event
from typing import Concatenate, Literal, ParamSpec, TypeAlias

from harness.core.errors import RigError
from harness.core.flights import (
    FIRST,
    Flights,
    PartialFlightError,
    PartialFlightInterrupt,
    Trace,
    join,
)
from harness.core.threads import in_threads
from harness.rigs.trace_metrics import TraceMetrics
from harness.scenario.common import Scenario
from harness.scenario.draw import Episodes
from harness.tasks import TASKS

# Which episodes keep a trace: none, those that the task finds notable, all, or those whose indices
# are given.
Traces: TypeAlias = bool | Literal["all"] | Collection[int]
More = ParamSpec("More")

_CANDIDATES = 8  # traces kept for a label, while it is not yet known which episode will have it


def in_batches(
    count: int, size: int, fly: Callable[[slice, Event], Flights], *, threads: bool = True
) -> Flights:
    """Fly `count` episodes, `size` at a time, on all cores or in turn.

    `fly` is given a batch's positions, and an event that is set when it should give up. A rig's
    failure, or Ctrl-C, carries the batches that had finished.
    """
    starts = range(0, count, size)
    done: dict[int, Flights] = {}

    def work(start: int, stop: Event) -> None:
        done[start] = fly(slice(start, min(start + size, count)), stop)

    def finished() -> list[Flights]:
        return [done[start] for start in takewhile(done.__contains__, starts)]

    with carrying(finished):
        in_threads(work, starts, threads=threads)
    return join(finished())


def fly_repeatable(
    episodes: Episodes,
    size: int,
    fly: Callable[[Episodes, bool, Event], Flights],
    traces: Traces,
    *,
    threads: bool,
) -> Flights:
    """For rigs on which an episode repeats exactly, so that it is flown again for its trace.

    `fly` is given a batch, whether to trace it, and the event of `in_batches`.
    """

    scenario = episodes.scenario
    measuring = _measuring(scenario, fly)
    if scenario.reads_traces():
        size = min(size, scenario.traced_at_once())

    def fly_all(some: Episodes, size: int, traced: bool) -> Flights:
        return in_batches(
            len(some),
            size,
            lambda at, stop: measuring(some.subset(at), traced, stop),
            threads=threads,
        )

    at_once = traces is not False and len(episodes) == 1
    flights = fly_all(episodes, size, at_once)
    flown = flights.traces
    labels = _labels(episodes, flights, traces, range(len(episodes)))
    if labels and not at_once:
        chosen = episodes.subset(sorted({position for _, position in labels}))
        with carrying(lambda: [flights]):
            flown = fly_all(chosen, scenario.traced_at_once(), True).traces
    flights.traces = _labelled(episodes, flown, labels)
    return flights


def one_by_one(
    episodes: Episodes, fly: Callable[[Episodes, bool], Flights], traces: Traces = True
) -> Flights:
    """For rigs that hold one episode and may not repeat it exactly, so that each must be traced.

    `fly` is given an episode and whether to trace it. Only the traces that may yet be wanted are
    held in memory.
    """
    task, fly = TASKS[episodes.scenario.task], _measuring(episodes.scenario, fly)
    so_far: list[Flights] = []  # empty, or everything that has been flown
    kept: dict[int, Trace] = {}  # by position

    def finished() -> list[Flights]:
        return [
            replace(
                flights,
                traces=_labelled(episodes, kept.values(), _labels(episodes, flights, traces, kept)),
            )
            for flights in so_far
        ]

    with carrying(finished):
        for position, index in enumerate(episodes.index.tolist()):
            latest = fly(episodes.subset([position]), traces is True or _asked_for(index, traces))
            kept |= dict(enumerate(latest.traces, position))
            so_far = [join([*so_far, replace(latest, traces=[])])]
            if traces is True:
                candidates = (
                    [at for at in order.tolist() if at in kept][:_CANDIDATES]
                    for order in task.notable(so_far[0]).values()
                )
                kept = {at: kept[at] for each in (*candidates, {0} & kept.keys()) for at in each}
    return finished()[0]


def _measuring(
    scenario: Scenario, fly: Callable[Concatenate[Episodes, bool, More], Flights]
) -> Callable[Concatenate[Episodes, bool, More], Flights]:
    """`fly`, with the metrics that are read off traces. It keeps only the traces asked for."""
    if not scenario.reads_traces():
        return fly
    metrics = TraceMetrics(scenario)

    def measured(
        episodes: Episodes, traced: bool, /, *args: More.args, **kwargs: More.kwargs
    ) -> Flights:
        flights = fly(episodes, True, *args, **kwargs)
        metrics.add_to(flights, episodes)
        return flights if traced else replace(flights, traces=[])

    return measured


def _asked_for(index: int, traces: Traces) -> bool:
    return not isinstance(traces, bool) and (isinstance(traces, str) or index in traces)


def _labels(
    episodes: Episodes, flights: Flights, traces: Traces, available: Collection[int]
) -> list[tuple[str, int]]:
    """The label and position of each trace to keep, among the `available` positions."""
    labels = []
    if traces is True or isinstance(traces, str):
        for label, order in TASKS[episodes.scenario.task].notable(flights).items():
            labels += [
                (label, int(at)) for at in islice((n for n in order if int(n) in available), 1)
            ]
    if traces is True and 0 in available and all(position for _, position in labels):
        labels.append((FIRST, 0))
    if not isinstance(traces, bool):
        notable = {position for _, position in labels}
        for position in available:
            if position not in notable and _asked_for(int(episodes.index[position]), traces):
                labels.append((f"episode {episodes.index[position]}", position))
    return labels


def _labelled(
    episodes: Episodes, traces: Iterable[Trace], labels: list[tuple[str, int]]
) -> list[Trace]:
    by_index = {trace.episode: trace for trace in traces}
    wanted = ((label, int(episodes.index[position])) for label, position in labels)
    return [replace(by_index[index], label=label) for label, index in wanted if index in by_index]


@contextmanager
def carrying(finished: Callable[[], list[Flights]]) -> Iterator[None]:
    """A rig's failure, or Ctrl-C, takes the flights that had `finished` with it."""
    try:
        yield
    except (RigError, KeyboardInterrupt) as error:
        if not (parts := finished()):
            raise
        if isinstance(error, RigError):
            raise PartialFlightError(str(error), join(parts)) from error
        raise PartialFlightInterrupt(join(parts)) from None
