"""Margins tried for real: the gain or the delay is added on all axes, and the aircraft is kicked.

A frequency response of one axis at a time can flatter a network, or wrong it.
"""

import numpy as np

from harness.core.arrays import Array, Bools, Floats, Ints
from harness.stability.hover import OperatingPoints
from harness.stability.probe import Excitations, Probe, Responses

# After a kick, motion above this that has not shrunk to this share in a second is an oscillation.
_STILL_DPS, _DECAY = 0.2, 0.85
_RUNAWAY_DPS = 100
# A drift that gains this much in a second, ever faster, is followed to see whether it levels off.
_LEAST_DRIFT_DPS, _DRIFT_MEANS = 0.01, 5
_FOLLOWED_S, _DRIFTED_DPS = 30, 5
# A margin stands if the loop is stable this far inside it, and unstable this far outside it.
_WITHIN_DB, _WITHIN_DELAY = 1.0, 0.15
_RUNGS, _ROUNDS = 3, 2  # of the search for one that does not stand
_SETTLE_S = 0.5


def oscillates(flown: Responses) -> Bools:
    """[points, trials], for trials that are only kicked."""
    with np.errstate(all="ignore"):
        earlier, later = (half.std(0) for half in np.array_split(flown.rate_dps, 2))
    settles = (later < np.maximum(_STILL_DPS, _DECAY * earlier)).all(-1)
    return np.asarray(~(settles & (flown.runaway_dps < _RUNAWAY_DPS)))


def drifts_away(probe: Probe, points: OperatingPoints, kicked_dps: Array) -> Bools:
    """Which points are slowly unstable, as when an integrator has the wrong sign.

    That is too slow to show in the frequency response. `kicked_dps` is [ticks, points, axes]. A
    network may drift by a fraction of a deg/s and then stop, so a suspect is flown for longer.
    """
    if probe.is_free:
        return probe.wanders(points)
    drifts = _speeds_up(kicked_dps)
    if len(suspects := np.flatnonzero(drifts)):
        none = np.zeros((1, 3))
        trials = Excitations(none, none, np.ones(1), _FOLLOWED_S)
        flown = probe.lasting(_FOLLOWED_S).fly(points.subset(suspects), trials)
        drifts[suspects] = ~(flown.runaway_dps[:, 0] < _DRIFTED_DPS)
    return drifts


def _speeds_up(rate_dps: Array) -> Bools:
    """Whether a rate leaves zero ever faster, which no mode that decays does."""
    length = len(rate_dps) // 2
    weights = np.hanning(length) ** 2  # which keep any ringing out of the means
    weights = (weights / weights.sum()).astype(np.float32)
    starts = np.linspace(0, length, _DRIFT_MEANS).astype(int)
    with np.errstate(all="ignore"):
        means = np.stack([np.tensordot(weights, rate_dps[at:][:length], 1) for at in starts])
        rises = np.diff(means * np.sign(means[0]), axis=0)
        speeds_up = (rises[0] > 0) & (np.diff(rises, axis=0) > 0).all(0)
        return np.asarray((speeds_up & (rises.sum(0) > _LEAST_DRIFT_DPS)).any(-1))


def share_that_holds(
    probe: Probe, points: OperatingPoints, gain_db: Floats, delay_ms: Floats
) -> Floats:
    """Each point has a margin of gain, or else of delay. Gives its true size over that size."""

    def stable_rungs(chosen: Ints, shares: Floats) -> Ints:
        """How many of the rising `shares` [chosen, rungs] hold before the first that does not."""
        none = np.zeros((shares.shape[1], len(probe.axes)))
        flown = probe.fly(
            points.subset(chosen),
            Excitations(none, none, np.ones(len(none)), _SETTLE_S),
            gain_db[chosen, None] * shares,
            delay_ms[chosen, None] * shares,
        )
        return np.asarray((~oscillates(flown)).cumprod(1).sum(1))

    within = np.where(
        delay_ms > 0, _WITHIN_DELAY, _WITHIN_DB / np.abs(gain_db).clip(2 * _WITHIN_DB)
    )
    held = stable_rungs(np.arange(len(points)), 1 + np.outer(within, [-1, 1]))
    share = np.choose(held, [0, 1, 1 + within])
    wrong = np.flatnonzero(held != 1)
    spacing = np.where(held == 0, 1 - within, 1 + within)[wrong]
    for _ in range(_ROUNDS if len(wrong) else 0):
        spacing /= _RUNGS + 1
        rungs = share[wrong, None] + np.outer(spacing, np.arange(1, _RUNGS + 1))
        share[wrong] += spacing * stable_rungs(wrong, rungs)
    return np.asarray(share)
