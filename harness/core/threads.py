"""Spreading compiled work, which releases the GIL, over the cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """`$NUMBA_NUM_THREADS`, or the cores that this process may use."""
    asked = os.environ.get("NUMBA_NUM_THREADS", "")
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(
    work: Callable[[Item, Event], Result], items: Sequence[Item], *, threads: bool = True
) -> list[Result]:
    """Results in order. The event is set on Ctrl-C or a failure, and long work should heed it."""
    stop = Event()
    if not threads or min(thread_count(), len(items)) <= 1:
        return [work(item, stop) for item in items]
    pool = ThreadPoolExecutor(thread_count())
    try:
        return list(pool.map(lambda item: work(item, stop), items))
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
