"""Made-up flights and records, for tests of what comes after flying."""

import numpy as np

from harness.core.flights import Flights, Trace
from harness.judge.record import build_record
from harness.scenario.common import Gate
from harness.tasks import TASKS

CATALOGUE = TASKS["rate_tracking"].catalogue(TASKS["delivery"].metrics)


def errors(episodes=128, seed=0):
    return np.random.default_rng(seed).lognormal(0, 0.5, episodes)


def flights(values, metric="mae_dps", diverged=(), **more):
    values = np.asarray(values, float)
    return Flights({metric: values}, np.isin(np.arange(len(values)), diverged), **more)


def gate(**keys):
    return Gate(**{"controller": "a", "metric": "mae_dps", **keys})


def trace(label="typical", **extra):
    t_s = np.arange(4000) / 1000
    setpoint = 200.0 * (t_s[:, None] % 1 > [0.2, 0.4, 0.6])
    motors = 0.3 + 0.01 * np.sin(t_s[:, None] * [100, 200, 300, 400])
    signals = {"setpoint_dps": setpoint, "rate_dps": np.roll(setpoint, 8, 0), "motors": motors}
    return Trace(t_s, signals | extra, label, 3)


def record(flown, gates=(), name="example", kind="run", **more):
    more = {"scenario": {"task": "rate_tracking"}, "provenance": {"rig": "builtin"}} | more
    return build_record(name, kind, flown, gates, **more)
