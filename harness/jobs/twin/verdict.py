"""What a twin's checks mean for its user, in words."""

from collections.abc import Sequence

import numpy as np

from harness.core.betaflight.settings import AXES
from harness.jobs.twin.validation import TwinCheck
from harness.report.sections.fit import unit_of_check

_MOST_NAMED = 3


def verdict_sentence(failed: Sequence[TwinCheck], *, held_out: bool) -> str:
    if not failed:
        return (
            "The twin can be trusted near the tune that flew: on held-out time it matches the "
            "flight's error and its spectrum, motor activity and step response on every axis."
        )
    reasons = [_reason(check) for check in failed[:_MOST_NAMED]]
    if more := len(failed) - len(reasons):
        reasons.append(f"{more} more {'check fails' if more == 1 else 'checks fail'}")
    when = "on held-out time" if held_out else "once fitted to all the time"
    return f"The twin is not valid, so nothing passes on it: {when}, {'; '.join(reasons)}."


def next_step(failed: Sequence[TwinCheck]) -> str:
    """What to do about the failed checks; empty if there are none."""
    if not failed:
        return ""
    if all(check.where and check.where not in AXES for check in failed):
        return "These flights differ too much for one twin. Fit them one by one, with --flight."
    axes = [axis for axis in AXES if any(check.where == axis for check in failed)]
    where = " and ".join(axes) if 0 < len(axes) < len(AXES) else "all three axes"
    return (
        f"Fly 30 s or more in acro mode, with small, quick stick movements in {where}, logged at "
        "1 kHz with eRPM if you can. Then fit that log together with this one."
    )


def _reason(check: TwinCheck) -> str:
    subject = f"its {check.criterion}" + (f" in {check.where}" if check.where else "")
    if np.isnan(check.flight):
        return f"{subject} is unknown, as that stick hardly moved"
    limits = f"{check.low:.3g} to {check.high:.3g}" if check.high else "0"
    value = f"{check.twin:.3g} {unit_of_check(check.criterion)}".strip()
    return f"{subject} is {value}, and must be {limits}"
