"""Flights that the synthetic pilot never makes, so that a policy does not come to rely on it.

In one whole block of every three, the aircraft is put through an exercise: its sticks jump, or
they dart, or it hovers in rough air with no stick movement to learn from.
"""

from dataclasses import replace
from enum import IntEnum

import numpy as np

from harness.core.arrays import Bools, Floats, Ints
from harness.core.compiled import LANES
from harness.scenario.draw import Episodes, uniform
from harness.tasks.rate.loop.batch import Batch
from harness.tasks.rate.sticks.maneuver import Maneuver
from harness.tasks.rate.sticks.plan import StickPlan

SLOW_LINK_SHARE = 0.15
WINDOW_S = 0.096  # gradients reach this far back
JUMPS, JUMP_DPS, LONGEST_DART_S = 16, (8, 800), 0.2
SLOW_JUMP_DPS = 400  # a jump of this size peaks after more than a window
# These episodes hold the sticks for several jumps, or a slow droop would be a way not to overshoot.
HOLDING_SHARE, HELD_JUMPS = 0.3, 4
ROUGH_DPS2, ROUGH_HZ = (5, 3000), (0.5, 30)
NOISELESS_SHARE = 0.5
# An estimator hears any delay, so its network must know what to do with all that a margin allows.
LATE_MS = 12
SHAKEN_DPS = 150  # RMS; one public log's unfiltered gyro has about 100
# These hovers end with the throttle cut. If the gyro shakes, flickering commands can then keep the
# rotors turning, and so keep it shaking.
CUTTING_SHARE = 0.25
_NOISES = (
    "noise.gyro_dps",
    "faults.vibration.gyro_dps",
    "airframe.frame_noise.broadband_dps",
    "airframe.frame_noise.resonance_dps",
)
_STICKS = ("roll", "pitch", "yaw")


class Exercise(IntEnum):
    JUMP = 0
    DART = 1
    HOVER = 2


def exercises(episodes: Episodes) -> Ints:
    """That of each of the first episodes. The others fly the scenario's own sticks."""
    count = len(episodes) // LANES // 3 * LANES
    return np.digitize(uniform(episodes.key[:count], "exercise"), [0.62, 0.7])


def _log_uniform(draws: Floats, ends: tuple[float, float]) -> Floats:
    return np.asarray(ends[0] * (ends[1] / ends[0]) ** draws)


def with_varied_conditions(episodes: Episodes, harsh: bool = False) -> Episodes:
    """A few episodes get a radio with down to a quarter of the frames, and exercises their air.

    With `harsh`, some hovers are also far later, or shake far more, than the scenario's aircraft.
    """
    key, exercise = episodes.key, np.full(len(episodes), -1)
    first = exercises(episodes)
    exercise[: len(first)] = first
    slow = uniform(key, "slow link") < SLOW_LINK_SHARE
    share = np.where(slow, 0.25 + 0.75 * uniform(key, "link share"), 1)
    changes = {"link_hz": episodes.value("link_hz") * share}

    def change(path: str, where: Bools, values: Floats | float) -> None:
        so_far = replace(episodes, drawn=episodes.drawn | changes)
        changed = np.where(where[:, None], values, so_far.vector(path))
        changes.update({f"{path}.{axis}": changed[:, axis] for axis in range(3)})

    hovers = exercise == Exercise.HOVER
    still = exercise == Exercise.JUMP  # since turbulence would pass for overshoot
    axes = np.stack([uniform(key, f"rough {stick}") for stick in _STICKS], 1)
    rough_dps2 = _log_uniform(axes**0.6, ROUGH_DPS2) * [1, 1, 0.5] * hovers[:, None]
    change("airframe.turbulence.accel_dps2", hovers | still, rough_dps2)
    rough_hz = _log_uniform(uniform(key, "rough hz"), ROUGH_HZ)[:, None]
    change("airframe.turbulence.corner_hz", hovers, rough_hz)
    for path in _NOISES:
        change(path, (hovers | still) & (uniform(key, "noiseless") < NOISELESS_SHARE), 0)
    for path in ("noise.motor_pct", "faults.wind.gust_mps"):
        changes[path] = episodes.value(path) * ~still
    if harsh:
        late = hovers * (2.5 * uniform(key, "harsh") - 1.5).clip(0)
        changes["latency_ms"] = episodes.value("latency_ms") + LATE_MS * late
        shaken = hovers & (uniform(key, "harsh") < CUTTING_SHARE)
        change("faults.vibration.gyro_dps", shaken, SHAKEN_DPS * axes**2)
    wash = "airframe.turbulence.wash_pct"
    changes[wash] = episodes.value(wash) * ~hovers
    return replace(episodes, drawn=episodes.drawn | changes)


def add_exercises(batch: Batch) -> Ints:
    """Give the first episodes the sticks of their `exercises`, and return those."""
    exercise = exercises(batch.episodes)
    if not len(exercise):
        return exercise
    episodes = batch.episodes.subset(slice(len(exercise)))
    key, duration_s = episodes.key, batch.plan.duration_s[: len(episodes)]
    throttle = np.where(
        uniform(key, "hovers") < 0.7, np.nan, 0.05 + 0.45 * uniform(key, "throttle")
    )
    darts, drawn = exercise == Exercise.DART, dict(episodes.drawn)
    # An episode's jumps are alike in size, so what is left of one does not swamp the next.
    boldness = 1.4 * uniform(key, "boldness") ** 1.3 - 0.15
    slow = (_log_uniform(boldness, JUMP_DPS) / SLOW_JUMP_DPS).clip(max=1)
    mixes = uniform(key, "mixes") * (1 - 0.6 * slow)
    cuts = (exercise == Exercise.HOVER) & (uniform(key, "harsh") < CUTTING_SHARE)
    held = np.where(uniform(key, "holds") < HOLDING_SHARE, HELD_JUMPS, 1)[:, None]
    sticks = np.zeros((len(key), 3))
    for jump in range(JUMPS):
        path = f"maneuver.moves.{jump}"
        at_s = duration_s * (jump + 0.6 + 0.3 * uniform(key, f"{path} at")) / JUMPS
        # The gradient must see a peak and what led to it: a quick jump's start, or the braking.
        early = 0.7 * slow * uniform(key, f"{path} early")
        drawn[f"{path}.at_s"] = (at_s // WINDOW_S - early) * WINDOW_S + 0.002
        drawn[f"{path}.over_s"] = darts * LONGEST_DART_S * uniform(key, f"{path} over")
        drawn[f"{path}.throttle"] = np.where(cuts & (jump >= JUMPS // 2), 0, throttle)
        axis, sign, size, also = (
            np.stack([uniform(key, f"{path} {what} {stick}") for stick in _STICKS], 1)
            for what in ("axis", "sign", "size", "also")
        )
        moves = (axis == axis.max(1, keepdims=True)) | (also < mixes[:, None])
        size = (boldness[:, None] + 0.3 * (size - 0.5)).clip(0, 1)
        size_dps = np.sign(sign - 0.5) * _log_uniform(size, JUMP_DPS) * moves
        size_dps[exercise == Exercise.HOVER] = 0
        away = jump // held % 2 == 0  # every other move is back to the centre
        moved = episodes.scenario.rates.curve.nearest_sticks(size_dps * away)
        sticks = np.where(jump % held == 0, moved, sticks)
        drawn |= {f"{path}.{name}": each for name, each in zip(_STICKS, sticks.T, strict=True)}
    maneuver = Maneuver.model_validate({"kind": "moves", "moves": [{"at_s": 0}] * JUMPS})
    scenario = episodes.scenario.model_copy(update={"maneuver": maneuver})
    plan = StickPlan(replace(episodes, scenario=scenario, drawn=drawn))
    plan.set_up(batch.blocks[: len(exercise) // LANES])
    return exercise
