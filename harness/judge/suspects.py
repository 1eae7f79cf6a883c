"""Which ranged parameters go with an outcome, beyond chance.

Ranges are drawn independently of each other and of the sticks. So if no parameter matters, every
shuffle of the outcomes over the episodes is as likely as the real order. Many shuffles show how
large the largest of all the rank correlations gets by chance (Westfall and Young's max-T), which
allows for the number of parameters.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from harness.core.arrays import Array, Floats

# The chance that any parameter is named when none matters. A gate takes up to two tests.
FALSE_ALARM = 0.005
SHUFFLES = 999
LEAST_EFFECT = 0.05  # on the metric, as a share, from one end of a parameter's range to the other
_EXTREME_EPISODES = 1024  # of each end of the outcome, which is enough and keeps the test quick

Values = Literal["high", "low", "extreme", "middling"]
_VALUES: tuple[tuple[Values, Values], ...] = (("low", "high"), ("middling", "extreme"))


@dataclass(frozen=True)
class Suspect:
    """A parameter, and which of its values go with a worse outcome."""

    path: str
    values: Values
    correlation: float  # of ranks, from 0 to 1
    p_value: float  # allowing for all the parameters that were tested


def find_suspects(parameters: Mapping[str, Array], outcome: Floats) -> list[Suspect]:
    """Strongest first. `outcome` is larger in worse episodes, and NaN in those to leave out."""
    used = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(outcome)))
    used = used[np.argsort(outcome[used], kind="stable")]
    if len(used) > 2 * _EXTREME_EPISODES:
        used = np.r_[used[:_EXTREME_EPISODES], used[-_EXTREME_EPISODES:]]
    forms = {path: _forms(values[used]) for path, values in parameters.items()}
    return [suspect for suspect, _ in _test(forms, outcome[used])]


def find_paired_suspects(
    first: Mapping[str, Array], second: Mapping[str, Array], change: Floats
) -> list[Suspect]:
    """The same for episodes that were flown twice, with two draws of the parameters.

    `change` is how much worse the second flight was, as a share. All else that differs between
    episodes cancels, so even a trivial effect shows; those under `LEAST_EFFECT` are left out.
    """
    used, forms = ~np.isnan(change), {}
    for path in second:
        before, after = np.hsplit(_forms(np.r_[first[path][used], second[path][used]]), 2)
        forms[path] = after - before
    return [
        suspect
        for suspect, form in _test(forms, change[used])
        if abs(form @ change[used]) / (form @ form) >= LEAST_EFFECT
    ]


def _forms(values: Array) -> Floats:
    """[2, N]: each value's rank, and its distance from the middle rank, each spanning 1.

    The second is for parameters such as an offset, which do harm at both ends of their range.
    """
    ranks = _centred_ranks(values) / max(len(values), 1)
    return np.array([ranks, 2 * np.abs(ranks)])


def _test(forms: Mapping[str, Floats], outcome: Floats) -> list[tuple[Suspect, Floats]]:
    """Each parameter that passes, with the form in which it does."""
    if not forms or len(np.unique(outcome)) < 2:
        return []
    features = np.array([_unit(form) for pair in forms.values() for form in pair])
    target = _unit(_centred_ranks(outcome))
    shuffled = np.random.default_rng(1).permuted(np.tile(target, (SHUFFLES, 1)), axis=1)
    by_chance = np.abs(shuffled @ features.T).max(axis=1)
    found = []
    for path, pair in zip(forms, (features @ target).reshape(-1, 2), strict=True):
        form = int(np.abs(pair).argmax())
        size = abs(float(pair[form]))
        p_value = (1 + int((by_chance >= size - 1e-9).sum())) / (1 + SHUFFLES)
        if p_value <= FALSE_ALARM:
            values = _VALUES[form][bool(pair[form] > 0)]
            found.append((Suspect(path, values, size, p_value), forms[path][form]))
    return sorted(found, key=lambda each: -each[0].correlation)


def _centred_ranks(values: Array) -> Floats:
    """Equal values share their mean rank."""
    _, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[group] - len(values) / 2)


def _unit(values: Floats) -> Floats:
    centred = values - values.mean()
    return np.asarray(centred / (np.linalg.norm(centred) or 1))
