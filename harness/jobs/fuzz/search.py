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
_EXAMPLES = 3  # failures shrunk for each cause, since they may turn out to differ
_FIRST_GUIDED_INDEX = 1 << 32  # beyond any unguided one


@dataclass
class Target:
    """A controller and the space in which it is searched, with what has been found there."""

    space: Space
    controller: str
    checks: list[Check]
    as_written: bool  # the scenario's own commands, for which a failure rate means something
    unguided: int = 0
    unguided_failures: int = 0
    examples: dict[str, Points] = field(default_factory=dict)  # by cause
    failures: dict[str, int] = field(default_factory=dict)
    judged: set[str] = field(default_factory=set)  # the causes that applied to some flight

    @property
    def controllers(self) -> list[str]:
        """Its own, and then the baselines of its ratios."""
        return list(dict.fromkeys(name for check in self.checks for name in check.controllers))


@dataclass(frozen=True)
class Finding:
    target: Target
    check: Check
    index: int
    trail: list[Floats]  # ever simpler points that fail


Fly = Callable[[Sequence[tuple[Target, Points]]], list[Flown]]


def search(targets: list[Target], fly: Fly, budget: int, seed: int) -> int:
    """Fill in each target's failures, and return the number of flights made.

    A baseline that is lost gains a target, which holds that failure and is not searched.
    """
    rng = np.random.default_rng(seed)
    climbers = [
        {check.cause: Climber(target.space.low, target.space.high, rng) for check in target.checks}
        for target in targets
    ]

    def new_indices(count: int) -> Ints:
        return rng.integers(_FIRST_GUIDED_INDEX, 2 * _FIRST_GUIDED_INDEX, count)

    def still_open(target: Target, check: Check) -> bool:
        return check.cause not in target.examples and not _found_as_written(targets, target, check)

    spent = 0
    while spent < budget:
        # A round: for each target, an unguided batch, and a guided one for each open cause.
        plans: list[tuple[int, list[tuple[str | None, Points]]]] = []
        share = max(1, min(BATCH, (budget - spent) // len(targets)))
        for at, target in enumerate(targets):
            causes = [check.cause for check in target.checks if still_open(target, check)]
            first = target.space.scenario.first_episode + target.unguided
            parts: list[tuple[str | None, Points]] = []
            for cause in [None, *causes] if causes else []:
                count = min(share if cause is None else -(-share // 2), budget - spent)
                if count and cause is None:
                    parts.append((None, target.space.unguided(first + np.arange(count))))
                elif count and cause is not None and climbers[at][cause].has_slope:
                    parts.append((cause, climbers[at][cause].ask(count, new_indices)))
                else:
                    continue
                spent += count
            if parts:
                plans.append((at, parts))
        if not plans:
            break
        batches = [(targets[at], Points.join([p for _, p in parts])) for at, parts in plans]
        for (at, parts), (target, points), flown in zip(plans, batches, fly(batches), strict=True):
            _learn(target, climbers[at], parts, points, flown)
            _note_lost_baselines(targets, target, points, flown)
    return spent


def _found_as_written(targets: Sequence[Target], target: Target, check: Check) -> bool:
    """Whether the scenario's own commands already show a failure that searched ones might."""
    return not target.as_written and any(
        other.as_written and other.controller == target.controller and check.cause in other.examples
        for other in targets
    )


def _learn(
    target: Target,
    climbers: dict[str, Climber],
    parts: list[tuple[str | None, Points]],
    points: Points,
    flown: Flown,
) -> None:
    asked_by = np.array([cause or "" for cause, part in parts for _ in range(len(part))])
    failed = np.zeros(len(points), bool)
    for check in target.checks:
        margins, cause = check.margin(flown), check.cause
        if (margins > -np.inf).any():
            target.judged.add(cause)
        guided = asked_by == cause
        rows = guided | (asked_by == "")
        climbers[cause].tell(points[rows], margins[rows], guided=bool(guided.any()))
        failing = np.flatnonzero(margins > 0)
        failed[failing] = True
        if len(failing):
            target.failures[cause] = target.failures.get(cause, 0) + len(failing)
            if cause not in target.examples:
                # The worst, and others spread down to the mildest.
                ranked = failing[np.argsort(-margins[failing], kind="stable")]
                picks = np.unique(np.linspace(0, len(ranked) - 1, _EXAMPLES).astype(int))
                target.examples[cause] = points[ranked[picks]]
    target.unguided += int((asked_by == "").sum())
    target.unguided_failures += int(failed[asked_by == ""].sum())


def _note_lost_baselines(
    targets: list[Target], target: Target, points: Points, flown: Flown
) -> None:
    """A lost baseline gives no ratio, and no search of its own may come to that episode."""
    space = target.space
    for name in target.controllers[1:]:
        if len(lost := np.flatnonzero(flown[name].diverged)):
            own = next((a for a in targets if a.space is space and a.controller == name), None)
            if own is None:
                own = Target(space, name, [loss_check(space.scenario, name)], target.as_written)
                targets.append(own)
            own.failures[DIVERGES] = own.failures.get(DIVERGES, 0) + len(lost)
            own.examples.setdefault(DIVERGES, points[lost[:_EXAMPLES]])


@dataclass
class _Shrinker:
    target: Target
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


def shrink_all(targets: Sequence[Target], fly: Fly) -> list[Finding]:
    """Shrink every example. Of those that end with the same cause and parameters, keep one."""
    jobs: list[_Shrinker] = []
    for target in targets:
        space = target.space
        for check in target.checks:
            if check.cause not in target.examples or _found_as_written(targets, target, check):
                continue
            found = target.examples[check.cause]
            for values, index in zip(found.values, found.index.tolist(), strict=True):
                steps = shrink(values, space.nominal, space.low, space.high)
                jobs.append(_Shrinker(target, check, index, steps))
                jobs[-1].advance(None)

    while waiting := [(job, job.candidates) for job in jobs if job.candidates is not None]:
        groups = [[pair for pair in waiting if pair[0].target is target] for target in targets]
        groups = [group for group in groups if group]
        batches = [
            (
                group[0][0].target,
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
        away = frozenset(np.flatnonzero(job.trail[-1] != job.target.space.nominal).tolist())
        finding = Finding(job.target, job.check, job.index, job.trail)
        findings.setdefault((id(job.target), job.check.cause, away), finding)
    # A failure that needs all that another needs, and more, adds nothing.
    return [
        finding
        for key, finding in findings.items()
        if not any(other[:2] == key[:2] and other[2] < key[2] for other in findings)
    ]
