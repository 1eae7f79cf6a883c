import time

import pytest

from harness.core.threads import in_threads


def test_a_failure_stops_the_work_inside_other_work(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    started, stopped = [], []

    def inner(_, stop):
        started.append(True)
        deadline = time.monotonic() + 20
        while not stop.is_set() and time.monotonic() < deadline:
            time.sleep(0.001)
        stopped.append(stop.is_set())

    def outer(fails, _):
        if not fails:
            return in_threads(inner, [0])
        while not started:
            time.sleep(0.001)
        raise ValueError

    with pytest.raises(ValueError):
        in_threads(outer, [True, False])
    assert stopped == [True]
    assert in_threads(lambda _, stop: stop.is_set(), [0, 1]) == [False, False]
