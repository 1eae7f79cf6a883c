"""Spend a budget of flights looking for failures, and shrink those that are found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from harness.core.arrays import Floats, Ints
from harness.jobs.fuzz.checks import DIVERGES, Check, Flown, loss_check
from harness.jobs.fuzz.climb import Climber
from harness.jobs.fuzz.shrink import Shrinking, shrink
from harness.jobs.fuzz.space import Points, Space

BATCH = 64  # one block of the simulator, which costs the same as a single flight
_WITNESSES = 3  # failures shrunk for each cause, since they may turn out to differ
_FIRST_GUIDED_INDEX = 1 << 32  # beyond any unguided one


@dataclass
class Arena:
    """One controller in one space."""

    space: Space
    controller: str
    checks: list[Check]
    as_written: bool  # the scenario's own maneuver, for which a failure rate means something
    unguided: int = 0
    unguided_failures: int = 0
    witnesses: dict[str, Points] = field(default_factory=dict)  # by cause
    failures: dict[str, int] = field(default_factory=dict)
    judged: set[str] = field(default_factory=set)  # the causes that applied to some flight

    @property
    def controllers(self) -> list[str]:
        """Its own, and then the baselines of its ratios."""
        return list(dict.fromkeys(name for check in self.checks for name in check.controllers))


@dataclass(frozen=True)
class Finding:
    arena: Arena
    check: Check
    index: int
    trail: list[Floats]  # ever simpler points that fail


Fly = Callable[[Sequence[tuple[Arena, Points]]], list[Flown]]


def search(arenas: list[Arena], fly: Fly, budget: int, seed: int) -> int:
    """Fill in each arena's failures, and return the number of flights made.

    A baseline that is lost gains an arena, which holds that failure and is not searched.
    """
    rng = np.random.default_rng(seed)
    climbers = [
        {check.cause: Climber(arena.space.low, arena.space.high, rng) for check in arena.checks}
        for arena in arenas
    ]

    def new_indices(count: int) -> Ints:
        return rng.integers(_FIRST_GUIDED_INDEX, 2 * _FIRST_GUIDED_INDEX, count)

    def still_open(arena: Arena, check: Check) -> bool:
        same = (other for other in arenas if other.controller == arena.controller)
        return not any(
            check.cause in other.witnesses for other in same if other.as_written or other is arena
        )

    spent = 0
    while spent < budget:
        # A round: for each arena, an unguided batch, and a guided one for each open cause.
        plans: list[tuple[int, list[tuple[str | None, Points]]]] = []
        share = max(1, min(BATCH, (budget - spent) // len(arenas)))
        for at, arena in enumerate(arenas):
            causes = [check.cause for check in arena.checks if still_open(arena, check)]
            first = arena.space.scenario.first_episode + arena.unguided
            parts: list[tuple[str | None, Points]] = []
            for cause in [None, *causes] if causes else []:
                count = min(share if cause is None else -(-share // 2), budget - spent)
                if count and cause is None:
                    parts.append((None, arena.space.unguided(first + np.arange(count))))
                elif count and cause is not None and climbers[at][cause].has_slope:
                    parts.append((cause, climbers[at][cause].ask(count, new_indices)))
                else:
                    continue
                spent += count
            if parts:
                plans.append((at, parts))
        if not plans:
            break
        batches = [(arenas[at], Points.join([p for _, p in parts])) for at, parts in plans]
        for (at, parts), (arena, points), flown in zip(plans, batches, fly(batches), strict=True):
            _learn(arena, climbers[at], parts, points, flown)
            _note_lost_baselines(arenas, arena, points, flown)
    return spent


def _learn(
    arena: Arena,
    climbers: dict[str, Climber],
    parts: list[tuple[str | None, Points]],
    points: Points,
    flown: Flown,
) -> None:
    asked_by = np.array([cause or "" for cause, part in parts for _ in range(len(part))])
    failed = np.zeros(len(points), bool)
    for check in arena.checks:
        margins, cause = check.margin(flown), check.cause
        if (margins > -np.inf).any():
            arena.judged.add(cause)
        guided = asked_by == cause
        rows = guided | (asked_by == "")
        climbers[cause].tell(points[rows], margins[rows], guided=bool(guided.any()))
        failing = np.flatnonzero(margins > 0)
        failed[failing] = True
        if len(failing):
            arena.failures[cause] = arena.failures.get(cause, 0) + len(failing)
            if cause not in arena.witnesses:
                # The worst, and others spread down to the mildest.
                ranked = failing[np.argsort(-margins[failing], kind="stable")]
                picks = np.unique(np.linspace(0, len(ranked) - 1, _WITNESSES).astype(int))
                arena.witnesses[cause] = points[ranked[picks]]
    arena.unguided += int((asked_by == "").sum())
    arena.unguided_failures += int(failed[asked_by == ""].sum())


def _note_lost_baselines(arenas: list[Arena], arena: Arena, points: Points, flown: Flown) -> None:
    """A lost baseline gives no ratio, and no search of its own may come to that episode."""
    space = arena.space
    for name in arena.controllers[1:]:
        if len(lost := np.flatnonzero(flown[name].diverged)):
            own = next((a for a in arenas if a.space is space and a.controller == name), None)
            if own is None:
                own = Arena(space, name, [loss_check(space.scenario, name)], arena.as_written)
                arenas.append(own)
            own.failures[DIVERGES] = own.failures.get(DIVERGES, 0) + len(lost)
            own.witnesses.setdefault(DIVERGES, points[lost[:_WITNESSES]])


@dataclass
class _Job:
    arena: Arena
    check: Check
    index: int
    steps: Shrinking
    candidates: Floats | None = None
    trail: list[Floats] = field(default_factory=list)

    def advance(self, margins: Floats | None) -> None:
        try:
            self.candidates = next(self.steps) if margins is None else self.steps.send(margins)
        except StopIteration as done:
            self.candidates, self.trail = None, done.value


def shrink_all(arenas: Sequence[Arena], fly: Fly) -> list[Finding]:
    """Shrink every witness. Of those that end with the same cause and parameters, keep one."""
    jobs: list[_Job] = []
    for arena in arenas:
        space = arena.space
        known = {
            c
            for a in arenas
            if a.as_written and a.controller == arena.controller
            for c in a.witnesses
        }
        for check in arena.checks:
            if check.cause in arena.witnesses and (arena.as_written or check.cause not in known):
                found = arena.witnesses[check.cause]
                for values, index in zip(found.values, found.index.tolist(), strict=True):
                    jobs.append(
                        _Job(
                            arena,
                            check,
                            index,
                            shrink(values, space.nominal, space.low, space.high),
                        )
                    )
                    jobs[-1].advance(None)

    while waiting := [(job, job.candidates) for job in jobs if job.candidates is not None]:
        groups = [[pair for pair in waiting if pair[0].arena is arena] for arena in arenas]
        groups = [group for group in groups if group]
        batches = [
            (
                group[0][0].arena,
                Points.join([Points(c, np.full(len(c), job.index)) for job, c in group]),
            )
            for group in groups
        ]
        for group, flown in zip(groups, fly(batches), strict=True):
            start = 0
            for job, candidates in group:
                job.advance(job.check.margin(flown)[start : start + len(candidates)])
                start += len(candidates)

    findings: dict[tuple[int, str, frozenset[int]], Finding] = {}
    for job in jobs:
        away = frozenset(np.flatnonzero(job.trail[-1] != job.arena.space.nominal).tolist())
        finding = Finding(job.arena, job.check, job.index, job.trail)
        findings.setdefault((id(job.arena), job.check.cause, away), finding)
    # A failure that needs all that another needs, and more, adds nothing.
    return [
        finding
        for key, finding in findings.items()
        if not any(other[:2] == key[:2] and other[2] < key[2] for other in findings)
    ]
