"""Cutting episodes into batches, and choosing the episodes that keep a trace."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from threading import Event

from harness.core.errors import RigError
from harness.core.flights import Flights, PartialFlightError, PartialFlightInterrupt, Trace, join
from harness.core.threads import in_threads
from harness.scenario.draw import Episodes
from harness.tasks import TASKS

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

    with _carrying(finished):
        in_threads(work, starts, threads=threads)
    return join(finished())


def one_by_one(episodes: Episodes, fly: Callable[[Episodes], Flights]) -> Flights:
    """For rigs that hold one episode and may not repeat it exactly, so that each must be traced.

    Only the traces that the task may yet find notable are held in memory.
    """
    task = TASKS[episodes.scenario.task]
    so_far: list[Flights] = []  # empty, or everything that has been flown
    kept: dict[int, Trace] = {}
    with _carrying(lambda: so_far):
        for position in range(len(episodes)):
            latest = fly(episodes.subset([position]))
            kept |= dict(enumerate(latest.traces, position))
            flights = join([*so_far, latest])
            candidates = {
                label: [at for at in order.tolist() if at in kept][:_CANDIDATES]
                for label, order in task.notable(flights).items()
            }
            kept = {at: kept[at] for each in candidates.values() for at in each}
            flights.traces = [
                replace(kept[each[0]], label=label) for label, each in candidates.items() if each
            ]
            so_far = [flights]
    return so_far[0]


@contextmanager
def _carrying(finished: Callable[[], list[Flights]]) -> Iterator[None]:
    try:
        yield
    except (RigError, KeyboardInterrupt) as error:
        if not (parts := finished()):
            raise
        if isinstance(error, RigError):
            raise PartialFlightError(str(error), join(parts)) from error
        raise PartialFlightInterrupt(join(parts)) from None
