"""The response to each step of the `steps` maneuver, from the true rate and not the gyro's."""

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.compiled import LANES, Block, F, Layout, per_lane, put, stage, take
from harness.scenario.margins import AXES, of_axis
from harness.sim.body import DPS_PER_RAD_S
from harness.sim.clock import NEVER_MS, whole_ms
from harness.tasks.rate.metrics import STEP_RESPONSE, of_step
from harness.tasks.rate.sticks.maneuver import MAX_SIZES, STEPS_A_SIZE, Maneuver
from harness.tasks.rate.sticks.plan import StickPlan

_MAX_STEPS = MAX_SIZES * STEPS_A_SIZE
_BAND, _LEAST_BAND_DPS = 0.05, 1.0
# A rate that swings through the band as its step ends has not settled. It must be inside by this
# share of the step's length.
_SETTLED_BY = 0.8

LAYOUT: Layout = {
    # The step that is under way, or is next.
    "step_number": per_lane(dtype=np.int32),
    "step_ms": per_lane(dtype=np.int32),
    "step_weight": per_lane(3),  # makes the largest axis's step run from 0 to 1
    "step_band": per_lane(),
    "step_10_ms": per_lane(dtype=np.int32),
    "step_90_ms": per_lane(dtype=np.int32),
    "step_unsettled_ms": per_lane(dtype=np.int32),
    "step_peak": per_lane(),
    "step_results": per_lane(_MAX_STEPS, len(STEP_RESPONSE)),
    # Shared by a block's episodes
    "step_count": np.int32,
    "step_hold_ms": np.int32,
    "step_weights": (np.float32, (_MAX_STEPS + 1, 3)),  # only the first step differs by episode
    "step_bands": (np.float32, _MAX_STEPS + 1),
}


def set_up_steps(blocks: Array, plan: StickPlan) -> None:
    if (steps := plan.steps) is None:
        return
    size = np.abs(steps.dps)
    largest = np.maximum(size.max(2), 1e-3)
    chosen = size.argmax(2)[..., None] == np.arange(3)
    weight = chosen * np.sign(steps.dps) / largest[..., None]
    band, count = np.maximum(_BAND, _LEAST_BAND_DPS / largest), size.shape[1]
    put(blocks, "step_weight", weight[:, 0])
    put(blocks, "step_band", band[:, 0])
    put(blocks, "step_ms", whole_ms(steps.first_s))
    blocks["step_weights"][:, :count], blocks["step_bands"][:, :count] = weight[0], band[0]
    blocks["step_count"], blocks["step_hold_ms"] = count, steps.hold_ms
    blocks["step_10_ms"] = blocks["step_90_ms"] = NEVER_MS
    blocks["step_results"] = np.nan


@stage
def _finish_step(b: Block, i: int) -> None:
    number = b.step_number[i]
    if b.step_90_ms[i] < NEVER_MS:
        b.step_results[number, 0, i] = b.step_90_ms[i] - b.step_10_ms[i]
        b.step_results[number, 1, i] = F(100) * max(b.step_peak[i] - F(1), F(0))
        b.step_results[number, 2, i] = b.step_unsettled_ms[i]
    number += 1
    b.step_number[i] = number
    b.step_ms[i] = b.step_ms[i] + 2 * b.step_hold_ms if number < b.step_count else NEVER_MS
    for a in range(3):
        b.step_weight[a, i] = b.step_weights[number, a]
    b.step_band[i] = b.step_bands[number]
    b.step_10_ms[i] = b.step_90_ms[i] = NEVER_MS
    b.step_peak[i] = b.step_unsettled_ms[i] = 0


@stage
def score_steps(b: Block) -> None:
    ms, hold_ms, over = b.ms, b.step_hold_ms, np.int32(0)
    for i in range(LANES):
        since = np.int32(ms - b.step_ms[i])
        during = (since >= 0) & (since < hold_ms)
        over |= np.int32(since >= hold_ms)
        share = DPS_PER_RAD_S * (
            b.step_weight[0, i] * b.rate[0, i]
            + b.step_weight[1, i] * b.rate[1, i]
            + b.step_weight[2, i] * b.rate[2, i]
        )
        never = np.int32(NEVER_MS)
        b.step_10_ms[i] = min(b.step_10_ms[i], since if during & (share >= F(0.1)) else never)
        b.step_90_ms[i] = min(b.step_90_ms[i], since if during & (share >= F(0.9)) else never)
        b.step_peak[i] = max(b.step_peak[i], share * F(during))
        unsettled = during & (abs(share - F(1)) > b.step_band[i])
        b.step_unsettled_ms[i] = np.int32(since + 1) if unsettled else b.step_unsettled_ms[i]
    for i in range(LANES if over else 0):
        if ms - b.step_ms[i] >= hold_ms:
            _finish_step(b, i)


def read_steps(blocks: Array, episodes: int, maneuver: Maneuver) -> dict[str, Floats]:
    if not (count := blocks["step_count"][0]):
        return {}
    results = take(blocks, "step_results", episodes)[:, :count].astype(np.float64)
    return step_metrics(results, maneuver)


def step_metrics(results: Floats, maneuver: Maneuver) -> dict[str, Floats]:
    """From each step's `STEP_RESPONSE`, as [episodes, steps, 3].

    A step that was never reached has NaN, and so has every worst that includes it.
    """
    found = {metric.name: results[..., column] for column, metric in enumerate(STEP_RESPONSE)}
    if results.shape[1] == 1:
        return {name: values[:, 0] for name, values in found.items()}
    settling_ms = found["settling_time_ms"]
    settling_ms[settling_ms > _SETTLED_BY * maneuver.hold_ms] = np.nan
    metrics = {name: values.max(1) for name, values in found.items()}
    for name, values in found.items():
        by_size = values.reshape(len(results), -1, len(AXES), 2).max(3)
        for a, axis in enumerate(AXES):
            metrics[of_axis(name, axis)] = by_size[:, :, a].max(1)
            for s, size in enumerate(maneuver.sizes_dps or ()):
                metrics[of_step(name, axis, size)] = by_size[:, s, a]
    return metrics
