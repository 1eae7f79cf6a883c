"""Spreading compiled work, which releases the GIL, over the cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from threading import Event
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Stop(Event):
    """Also counts as set when the work that this work is part of has been told to stop."""

    def __init__(self, outer: Event | None) -> None:
        super().__init__()
        self._outer = outer

    def is_set(self) -> bool:
        return super().is_set() or (self._outer is not None and self._outer.is_set())


_within: ContextVar[Event | None] = ContextVar("within", default=None)


def thread_count() -> int:
    """`$NUMBA_NUM_THREADS`, or the cores that this process may use."""
    asked = os.environ.get("NUMBA_NUM_THREADS", "")
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    return _cores()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(
    work: Callable[[Item, Event], Result], items: Sequence[Item], *, threads: bool = True
) -> list[Result]:
    """Results in order. The event is set on Ctrl-C or a failure, and long work should heed it."""
    stop = _Stop(_within.get())

    def run(item: Item) -> Result:
        _within.set(stop)
        return work(item, stop)

    if not threads or min(thread_count(), len(items)) <= 1:
        return [work(item, stop) for item in items]
    # A few more items than cores share them, or the last would run with the other cores idle.
    shared = thread_count() == _cores() and len(items) < 2 * _cores()
    pool = ThreadPoolExecutor(len(items) if shared else thread_count())
    try:
        return list(pool.map(run, items))
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
