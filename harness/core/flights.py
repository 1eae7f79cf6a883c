"""What comes back from any rig, log or bench check."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from harness.core.arrays import Array, Bools, Floats, Ints
from harness.core.errors import RigError

DIVERGED_MS = 500  # the time that a fault is given to show, before its episode ends
FINAL_MS = 250  # the end of an episode, which `final_error_dps` is about
# The label of a run's first episode, which is traced so that any two runs have one in common.
FIRST = "first"


def unsaturated(lowest: Any = 0.0, highest: Any = 1.0) -> tuple[Any, Any]:
    """The commands between which a motor has room, if its controller keeps to this range."""
    idle = 0.055  # Betaflight's default; a propeller gives next to nothing below it
    return np.maximum(lowest, idle) + 0.001, highest - 0.001


@dataclass(frozen=True)
class Trace:
    """One flight, sample by sample.

    Each signal has one row per entry of `t_s`. Rate tracking uses these names, in
    forward-left-up axes, and leaves out what it lacks: `setpoint_dps`, `rate_dps` (the true or
    best known rate), `gyro_dps` (unfiltered) and `sticks` (−1 to 1), each [T, 3]; `motors` (0 to
    1) and `rpm`, each [T, 4]; `throttle` (0 to 1) and `disturbance_nm`, each [T]. A
    controller's extra outputs are `policy.NAME`.
    """

    t_s: Floats
    signals: dict[str, Array]
    label: str = ""  # "typical", "worst", or a log's name
    episode: int = 0

    @property
    def is_notable(self) -> bool:
        """Whether it was kept for what happened in it, and so deserves a plot."""
        return self.label not in (FIRST, f"episode {self.episode}")


@dataclass
class Flights:
    """What one controller did in a batch of episodes."""

    metrics: dict[str, Floats]  # one value an episode; NaN where it was not measured
    diverged: Bools  # the episodes that were lost, for whatever cause
    traces: list[Trace] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)  # JSON: what really flew, and on what
    # Each episode's scored time, if the synthetic pilot had the sticks.
    pilot_s: Floats = field(default_factory=lambda: np.empty(0))
    # The lost episodes by cause, in the task's own words. An episode has at most one.
    causes: dict[str, Bools] = field(default_factory=dict)

    def lose(self, episodes: Bools | bool, cause: str) -> None:
        """Mark episodes as lost. `cause` is a clause, such as "it touched the ground".

        An episode that is lost already keeps its first cause.
        """
        if (new := episodes & ~self.diverged).any():
            self.causes = self.causes | {cause: new | self.causes.get(cause, False)}
            self.diverged = self.diverged | new

    def cause(self, position: int) -> str:
        """Why an episode was lost; empty if it was not, or if nothing says why."""
        return next((cause for cause, lost in self.causes.items() if lost[position]), "")

    def worst_first(self, cost: Floats) -> Ints:
        """The episodes' positions by falling cost. Lost and unmeasured ones come before all."""
        cost = np.where(self.diverged | np.isnan(cost), np.inf, cost)
        return np.argsort(cost, kind="stable")[::-1]

    def typical_and_worst(self, cost: Floats) -> dict[str, Ints]:
        """The episodes' positions, from the median outwards, and from the worst downwards."""
        order = self.worst_first(cost)[::-1]
        from_median = np.abs(np.arange(len(order)) - (len(order) - 1) // 2)
        typical = {"typical": order[from_median.argsort(kind="stable")]}
        return typical | {"worst": order[::-1]} if len(order) > 1 else typical

    def subset(self, rows: slice) -> "Flights":
        """Some of the episodes, without traces."""
        metrics = {name: values[rows] for name, values in self.metrics.items()}
        causes = {cause: lost[rows] for cause, lost in self.causes.items() if lost[rows].any()}
        return Flights(metrics, self.diverged[rows], [], self.facts, self.pilot_s[rows], causes)


class PartialFlightError(RigError):
    """A rig failed part of the way through; `flights` holds the episodes that finished."""

    def __init__(self, message: str, flights: Flights) -> None:
        super().__init__(message)
        self.flights = flights


class PartialFlightInterrupt(KeyboardInterrupt):
    """Likewise for Ctrl-C."""

    def __init__(self, flights: Flights) -> None:
        super().__init__()
        self.flights = flights


PARTIAL_FLIGHT = (PartialFlightError, PartialFlightInterrupt)


def join(parts: list[Flights]) -> Flights:
    """The episodes of several batches, in order, with the facts of the last."""
    return Flights(
        {name: np.concatenate([part.metrics[name] for part in parts]) for name in parts[0].metrics},
        np.concatenate([part.diverged for part in parts]),
        [trace for part in parts for trace in part.traces],
        parts[-1].facts,
        np.concatenate([part.pilot_s for part in parts]),
        {
            cause: np.concatenate(
                [part.causes.get(cause, np.zeros_like(part.diverged)) for part in parts]
            )
            for cause in dict.fromkeys(cause for part in parts for cause in part.causes)
        },
    )


def add_extras(flights: Flights, extras: Mapping[str, Array], hz: float) -> None:
    """Put a controller's own signals, each [samples at `hz`, episodes, width], into the traces."""
    for lane, trace in enumerate(flights.traces):
        rows = (trace.t_s * hz + 1e-6).astype(int)
        for name, values in extras.items():
            signal = values[np.minimum(rows, len(values) - 1), lane]
            trace.signals[f"policy.{name}"] = signal[:, 0] if signal.shape[1] == 1 else signal
