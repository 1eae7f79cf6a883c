"""The episodes behind each failure of a run: how many, which is worst, and what they share."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from harness.core.arrays import Bools, Floats
from harness.core.flights import Flights
from harness.judge.failed_episodes import unallowed_failures
from harness.judge.gates import GateResult, judge_gate
from harness.judge.suspects import Suspect, find_suspects

if TYPE_CHECKING:
    from harness.judge.record import Record

# In a run's details: by a gate's position, the suspects found by flying again with new draws.
REDRAWN = "suspects_when_redrawn"


@dataclass(frozen=True)
class Diagnosis:
    """One way in which a controller failed."""

    controller: str
    gates: list[int]  # the positions of the gates that fail for this reason
    what: str  # the episodes that `failing` counts, as in "episodes are over the limit"
    failing: int
    episodes: int
    worst_episode: int  # its index
    worst_value: float  # NaN if there is none
    drawn: dict[str, float]  # for the worst episode
    suspects: list[Suspect]
    by_value: bool = False  # the suspects go with worse values, whichever side of the limit
    of_limit: bool = False  # it is one gate's own limit that is crossed
    cause: str = ""  # why the worst episode was lost


def find_failures(record: Record) -> list[Diagnosis]:
    """Lost episodes first, since they fail every gate of their controller."""
    failed = {at: gate for at, gate in enumerate(record.gates) if gate.verdict == "fail"}
    failures = list(_losses(record, failed))
    by_loss = {at for failure in failures for at in failure.gates}
    stated = [gate.stated() for gate in record.gates]
    by_outcomes: dict[str, list[int]] = {}
    for at, gate in failed.items():
        if judge_gate(record.flights, stated[at], record.catalogue).verdict == "pass":
            by_outcomes.setdefault(gate.controller, []).append(at)
        elif (failure := _crossing(record, at)) and (
            at not in by_loss or (failure.failing and not stated[at].allows(gate.value))
        ):
            failures.append(failure)
    for name, gates in by_outcomes.items():
        for metric, _ in unallowed_failures(record.flights[name], stated, name, record.catalogue):
            failing = record.flights[name].metrics[metric.name] > 0
            failures.append(_counted(record, name, gates, metric.meaning, failing))
    return failures


def episode_values(flights: Mapping[str, Flights], gate: GateResult) -> Floats | None:
    """What a gate limits, in each episode; None if it was not measured."""
    names = [gate.controller, *filter(None, [gate.relative_to])]
    if not all(name in flights and gate.metric in flights[name].metrics for name in names):
        return None
    values, *baseline = (flights[name].metrics[gate.metric] for name in names)
    if not baseline:
        return values
    divisor = gate.stated().divisor(baseline[0])
    with np.errstate(divide="ignore", invalid="ignore"):
        return values / np.where(divisor < 0, np.nan, divisor)


def _losses(record: Record, failed: dict[int, GateResult]) -> Iterator[Diagnosis]:
    for name, flights in record.flights.items():
        if flights.diverged.any():
            gates = [at for at, g in failed.items() if name in (g.controller, g.relative_to)]
            yield _counted(record, name, gates, "episodes were lost", flights.diverged)


def _counted(record: Record, name: str, gates: list[int], what: str, failing: Bools) -> Diagnosis:
    """A failure that has no size, so the headline metric says which of its episodes is worst."""
    flights, headline = record.flights[name], record.task.metrics[0]
    cost = headline.sign * flights.metrics.get(headline.name, np.zeros(len(failing)))
    worst = next(int(at) for at in flights.worst_first(cost) if failing[at])
    episode = record.first_episode + worst
    return Diagnosis(
        controller=name,
        gates=gates,
        what=what,
        failing=int(failing.sum()),
        episodes=len(failing),
        worst_episode=episode,
        worst_value=math.nan,
        drawn=record.drawn(episode),
        suspects=find_suspects(record.parameters, failing.astype(np.float64)),
        cause=flights.cause(worst),
    )


def _crossing(record: Record, position: int) -> Diagnosis | None:
    gate = record.gates[position]
    if (values := episode_values(record.flights, gate)) is None:
        return None
    excess = (gate.min or 0) - values if gate.max is None else values - gate.max
    what = f"episodes are {'under' if gate.max is None else 'over'} the limit"
    # An episode in which the metric is missing fails the gate, unless it does not apply there.
    missing = np.isnan(record.flights[gate.controller].metrics[gate.metric])
    if missing.any() and record.catalogue.describe(gate.metric).kind != "conditional":
        excess, what = np.where(missing, np.inf, excess), f"{what} or were not measured"
    for name in filter(None, (gate.controller, gate.relative_to)):  # a loss is a failure apart
        if (lost := record.flights[name].diverged).any():
            excess = np.where(lost, np.nan, excess)
            what = what.replace("episodes are", "episodes that were not lost are")
    if not (judged := int((~np.isnan(excess)).sum())):
        return None
    failing, worst = int((excess > 0).sum()), int(np.nanargmax(excess))
    suspects = find_suspects(record.parameters, np.where(np.isnan(excess), np.nan, excess > 0))
    by_value = not suspects  # the values can tell more than their side of the limit does
    if by_value and (redrawn := record.details.get(REDRAWN, {}).get(str(position))) is not None:
        suspects = [Suspect(**each) for each in redrawn]
    elif by_value:
        suspects = find_suspects(record.parameters, excess)
    return Diagnosis(
        controller=gate.controller,
        gates=[position],
        what=what,
        failing=failing,
        episodes=judged,
        worst_episode=record.first_episode + worst,
        worst_value=float(values[worst]),
        drawn=record.drawn(record.first_episode + worst),
        suspects=suspects,
        by_value=by_value,
        of_limit=True,
    )
