"""Cross-validation: each block of a flight is flown by a twin that was fitted without it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness.core.arrays import Floats
from harness.core.flights import Trace
from harness.jobs.twin.fitting import Part, fit_twins
from harness.jobs.twin.flying import BlockFlier, Request
from harness.jobs.twin.model import Twin
from harness.jobs.twin.validation import TwinCheck, compare_flights, compare_predictions
from harness.logs.twin.flight import joined
from harness.logs.twin.residual import prediction_errors_dps

FOLDS = 3
_BLOCKS_FLOWN = 128  # at least; short flights are flown more often
_FEWEST_DRAWS = 2
_REACHES = (1.0, 0.5, 0.25, 0.125)
_OSCILLATING = 1.5  # times the motor activity of the same episode at the best estimates


@dataclass(frozen=True)
class TwinTrial:
    checks: list[TwinCheck]
    flown: list[list[Trace]]  # for each source, each time that it was flown
    activity: Floats  # of the motors in each episode

    @property
    def failed(self) -> list[TwinCheck]:
        return [check for check in self.checks if not check.passed]


def cross_validate(fliers: Sequence[BlockFlier], arm_m: float) -> tuple[Twin, TwinTrial]:
    """The twin of all the time, and how those of each fold did on their held-out blocks."""
    sources = [flier.source for flier in fliers]
    firsts = np.cumsum([0, *(len(source.blocks) for source in sources[:-1])])
    numbered = [
        (s.blocks, at + np.arange(len(s.blocks))) for s, at in zip(sources, firsts, strict=True)
    ]
    held_out = [Part([b[n % FOLDS == fold] for b, n in numbered]) for fold in range(FOLDS)]
    fitted = [Part([b[n % FOLDS != fold] for b, n in numbered]) for fold in range(FOLDS)]
    everything = Part([source.blocks for source in sources])
    *twins, twin = fit_twins(fliers, [*fitted, everything], arm_m)

    trial = fly_trial(fliers, twins, held_out)
    whole = joined([source.flight for source in sources])
    errors = [
        prediction_errors_dps(each.dynamics, each.turbulence, whole.only(part.times(sources)))
        for each, part in zip(twins, held_out, strict=True)
    ]
    trial.checks.extend(compare_predictions(np.concatenate(errors)))
    # The scatter between the folds widens an interval that is too narrow for it (the jackknife).
    logs = np.log([each.dynamics.values for each in twins])
    spread = np.maximum(twin.dynamics.spread, np.exp(2 * np.sqrt(FOLDS - 1) * logs.std(axis=0)))
    return replace(twin, dynamics=replace(twin.dynamics, spread=spread)), trial


def widest_reach(fliers: Sequence[BlockFlier], twin: Twin) -> tuple[float, TwinTrial]:
    """How much of its intervals the twin's ranges can span and still fly as the aircraft did.

    Ranges are drawn independently, so their corners pair the most authority with the least lag and
    the most delay. The aircraft cannot be one that its own tune would have shaken.
    """
    everything = [Part([flier.source.blocks for flier in fliers])]
    best_estimate = fly_trial(fliers, [twin], everything)
    for reach in _REACHES:
        trial = fly_trial(fliers, [twin], everything, reach)
        if not trial.failed and np.all(trial.activity <= _OSCILLATING * best_estimate.activity):
            return reach, trial
    return 0.0, best_estimate


def fly_trial(
    fliers: Sequence[BlockFlier],
    twins: Sequence[Twin],
    parts: Sequence[Part],
    reach: float = 0.0,
) -> TwinTrial:
    """Each twin flies its part. Together the parts are all of the flights."""
    sources = [flier.source for flier in fliers]
    draws = max(_BLOCKS_FLOWN // sum(len(source.blocks) for source in sources), _FEWEST_DRAWS)
    flown, activity, lost = [], [], 0
    for position, flier in enumerate(fliers):
        requests = [
            Request(twin, np.tile(part.blocks[position], draws), reach)
            for twin, part in zip(twins, parts, strict=True)
        ]
        blocks = flier.fly(requests)
        lost += sum(int(each.lost.sum()) for each in blocks)
        activity += [np.abs(np.diff(each.motors, axis=1)).mean(axis=(1, 2)) for each in blocks]
        flown.append(flier.as_logged(blocks))
    names, logged = [s.name for s in sources], [s.samples for s in sources]
    checks = [
        TwinCheck("count of lost episodes", "", 0, lost, 0, 0),
        *compare_flights(names, logged, flown),
    ]
    return TwinTrial(checks, flown, np.concatenate(activity))
