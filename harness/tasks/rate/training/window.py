"""A window of flight and its gradient, compiled: `RatePolicy` again, with the episodes in rows.

Torch spends most of a tick between its small operations. Here a tick is one call forward, and the
whole window is one call backward. A test holds both to what torch gives.
"""

from typing import NamedTuple

import numpy as np

from harness.core.arrays import Array, Floats32
from harness.core.compiled import (
    LANES,
    Block,
    F,
    block_dtype,
    clip,
    kernel,
    per_lane,
    scalar,
    stage,
)
from harness.tasks.rate.training import estimator as fit
from harness.tasks.rate.training.adjoint import COMMAND_LIMIT_DPS, step_back
from harness.tasks.rate.training.filters import (
    FEATURES,
    FEEDBACK_PROBES,
    IDLE,
    INPUT_LIMIT,
    MIX,
    RATE_LIMIT_DPS,
    ROTORS,
    STATE,
)

INPUTS = STATE + 7  # the state, and then setpoint, gyro and throttle
_MOTORS, _FEEDBACK, _GYRO, _THROTTLE = FEATURES, FEATURES + 4, STATE + 3, STATE + 6
_MIX = MIX.astype(np.float32)
_ESTIMATOR = block_dtype(  # of one axis
    {
        "memory": per_lane(fit.MEMORY // 3),
        "estimates": per_lane(fit.ESTIMATES // 3),
        "rotors": per_lane(),
        "throttle": per_lane(),
    }
)


class Matrices(NamedTuple):
    """`FoldedWeights` and the filters, each as [outputs, inputs]. Biases are a last input."""

    filters: Floats32
    probe: Floats32
    hidden: Floats32
    gain: Floats32
    to_axes: Floats32  # three rows that the estimator's factor scales, and three that it does not
    estimator: Floats32  # empty for a policy that has none
    turns: Floats32  # of its tones


class Activations(NamedTuple):
    """What the policy computed, each as [ticks, width, episodes]."""

    inputs: Floats32  # one tick longer: a tick's features and motors are the next one's inputs
    mixtures: Floats32  # what the probes take the size of
    probes: Floats32  # then the estimator's inputs to the network, if any, and a 1
    hidden: Floats32  # then a 1
    gains: Floats32
    axes: Floats32
    estimates: Floats32  # without an estimator, a factor of 1 and no tone
    memory: Floats32  # the estimator's, which has no gradient and so no ticks


def new_record(ticks: int, episodes: int, matrices: Matrices) -> Activations:
    def ones(width: int) -> Floats32:
        return np.ones((ticks, width, episodes), np.float32)

    estimates = ones(fit.ESTIMATES)
    estimates[:, 3:] = 0
    return Activations(
        inputs=np.zeros((ticks + 1, INPUTS, episodes), np.float32),
        mixtures=ones(len(matrices.probe)),
        probes=ones(matrices.hidden.shape[1]),
        hidden=ones(matrices.gain.shape[1]),
        gains=ones(FEATURES),
        axes=ones(3),
        estimates=estimates,
        memory=np.zeros((fit.MEMORY if len(matrices.estimator) else 0, episodes), np.float32),
    )


@kernel
def forward(
    matrices: Matrices,
    record: Activations,
    tick: int,
    dt_s: float,
    setpoint_dps: Floats32,
    gyro_dps: Floats32,
    throttle: Floats32,
    motors: Floats32,
) -> None:
    """One tick of the policy. The last four are [episodes, width], and `motors` is set."""
    count, limit = len(motors), F(INPUT_LIMIT)
    inputs, state = record.inputs[tick], record.inputs[tick + 1]
    for n in range(count):
        for a in range(3):
            inputs[STATE + a, n] = clip(setpoint_dps[n, a], -limit, limit)
            inputs[_GYRO + a, n] = clip(gyro_dps[n, a], -limit, limit)
        inputs[_THROTTLE, n] = throttle[n, 0]
    features = state[:FEATURES]
    _sparse(matrices.filters, inputs, features)
    _clip(features.ravel(), F(-1), F(1))

    mixtures, probes, hidden = record.mixtures[tick], record.probes[tick], record.hidden[tick]
    estimates, axes = record.estimates[tick], record.axes[tick]
    _sparse(matrices.probe, features, mixtures)
    flat_mixtures, flat_probes = mixtures.ravel(), probes.ravel()
    for k in range(len(flat_mixtures)):
        flat_probes[k] = F(1) / (abs(flat_mixtures[k]) + F(1))
    if len(matrices.estimator):
        filters = record.memory[: fit.FILTERS]
        sensed = np.empty((matrices.estimator.shape[1], count), np.float32)
        flat = sensed.ravel()
        for part in (filters, inputs[_MOTORS:_FEEDBACK], inputs[_GYRO:_THROTTLE]):
            _copy(part.ravel(), flat, part.size)
            flat = flat[part.size :]
        _sparse(matrices.estimator, sensed, filters)
        _clip(filters.ravel(), F(-1), F(1))
        rotors, turns = features[ROTORS], matrices.turns
        _estimate(record.memory, rotors, inputs[_THROTTLE], turns, F(dt_s), estimates)
        _clip(record.memory[fit.FILTERS :].ravel(), F(-1), F(1))
        for_network = estimates[fit.FOR_NETWORK :].ravel()
        _copy(for_network, probes[len(mixtures) :].ravel(), len(for_network))
    np.dot(matrices.hidden, probes, hidden[:-1])
    _clip(hidden.ravel(), F(0), F(np.inf))
    np.dot(matrices.gain, hidden, record.gains[tick])

    sums, gains = np.zeros((6, count), np.float32), record.gains[tick]
    for row in range(6):
        for feature in range(FEATURES):
            worth = matrices.to_axes[row, feature]
            for n in range(count if worth else 0):
                sums[row, n] += worth * gains[feature, n] * features[feature, n]
    for a in range(3):
        for n in range(count):
            axes[a, n] = sums[a, n] * estimates[a, n] + sums[3 + a, n] + estimates[3 + a, n]
    for n in range(count):
        spread = _spread(axes, n)
        mean = min(max(_collective(inputs, n), F(IDLE) - min(spread)), F(1) - max(spread))
        for m in range(4):
            motors[n, m] = state[_MOTORS + m, n] = clip(spread[m] + mean, F(IDLE), F(1))
    for k in range(FEEDBACK_PROBES):
        for n in range(count):
            state[_FEEDBACK + k, n] = probes[k, n]


@stage
def _clip(values: Floats32, low: float, high: float) -> None:
    for k in range(len(values)):
        values[k] = clip(values[k], low, high)


@stage
def _sparse(matrix: Floats32, rows: Floats32, product: Floats32) -> None:
    """`np.dot`, for a matrix that is mostly zeros. It takes a row's other entries in fours."""
    for row in range(len(matrix)):
        weights, total = matrix[row], product[row]
        for n in range(len(total)):
            total[n] = 0
        a = b = c = d = found = 0
        for column in range(len(weights)):
            if weights[column]:
                a, b, c, d, found = column, a, b, c, found + 1
            if found == 4 or (found and column == len(weights) - 1):
                wa, wb = weights[a], weights[b] * F(found > 1)
                wc, wd = weights[c] * F(found > 2), weights[d] * F(found > 3)
                ra, rb, rc, rd, found = rows[a], rows[b], rows[c], rows[d], 0
                for n in range(len(total)):
                    total[n] += wa * ra[n] + wb * rb[n] + wc * rc[n] + wd * rd[n]


@scalar
def _spread(axes: Floats32, n: int) -> tuple[float, float, float, float]:
    roll, pitch, yaw = axes[0, n], axes[1, n], axes[2, n]
    return pitch - roll + yaw, -roll - pitch - yaw, roll + pitch - yaw, roll - pitch + yaw


@scalar
def _collective(inputs: Floats32, n: int) -> float:
    collective: float = F(IDLE) + F(1 - IDLE) * inputs[_THROTTLE, n]
    return collective


@kernel
def _estimate(
    memory: Floats32,
    rotors: Floats32,
    throttle: Floats32,
    turns: Floats32,
    dt_s: float,
    estimates: Floats32,
) -> None:
    """`Estimator.forward`, after its filters. A block at a time, so that the loops vectorise."""
    blocks = np.zeros(1, _ESTIMATOR)
    b = blocks[0]
    for first in range(0, len(rotors), LANES):
        used = min(LANES, len(rotors) - first)
        _copy(rotors[first:], b.rotors, used)
        _copy(throttle[first:], b.throttle, used)
        for axis in range(3):
            for row in range(len(b.memory)):
                _copy(memory[3 * row + axis, first:], b.memory[row], used)
            _estimate_axis(b, F(axis < 2), turns[0, axis], turns[1, axis], dt_s)
            for row in range(fit.COSINE, len(b.memory)):
                _copy(b.memory[row], memory[3 * row + axis, first:], used)
            for row in range(len(b.estimates)):
                _copy(b.estimates[row], estimates[3 * row + axis, first:], used)


@scalar
def _copy(source: Floats32, target: Floats32, count: int) -> None:
    """Several times faster than Numba's assignment to a slice."""
    for k in range(count):
        target[k] = source[k]


@stage
def _estimate_axis(
    b: Block, tilts: float, turn_cosine: float, turn_sine: float, dt_s: float
) -> None:
    one, whole, yaws = F(1), F(fit.SUM_LIMIT), F(1) - tilts
    at_hover = F((fit.HOVER + 0.04) * (1 - 0.55 * fit.HOVER))
    for i in range(LANES):
        cosine, sine = one - F(2) * abs(b.memory[fit.COSINE, i]), b.memory[fit.SINE, i]
        to_unit = F(1.5) - F(0.5) * (cosine * cosine + sine * sine)
        cosine, sine = (
            (cosine * turn_cosine - sine * turn_sine) * to_unit,
            (sine * turn_cosine + cosine * turn_sine) * to_unit,
        )
        collective = clip(b.rotors[i], F(0), one)
        slope = (collective + F(0.04)) * (one - F(0.55) * collective) / at_hover * tilts + yaws
        heard = b.memory[fit.GYRO, i] * F(RATE_LIMIT_DPS)
        sent = b.memory[fit.COMMAND, i] * slope * F(2 * fit.RESPONSE_DPS)
        beside = heard - b.memory[fit.NARROWER, i] * F(RATE_LIMIT_DPS)
        noise = b.memory[fit.NOISE, i]
        noise += (beside * beside / F(fit.MOST_NOISE_DPS2) - noise) * dt_s / F(fit.NOISE_S)
        weight = one / (noise * F(fit.MOST_NOISE_DPS2) + F(fit.LEAST_NOISE_DPS2))
        flying = clip((b.throttle[i] - F(fit.IDLE_THROTTLE)) / F(fit.THROTTLE_RAMP), F(0), one)

        heard_c, heard_s = b.memory[fit.SUMS, i] * whole, b.memory[fit.SUMS + 1, i] * whole
        sent_c, sent_s = b.memory[fit.SUMS + 2, i] * whole, b.memory[fit.SUMS + 3, i] * whole
        weights = b.memory[fit.SUMS + 4, i] * whole
        power = heard_c * heard_c + heard_s * heard_s + F(1e-9)
        clarity = power * F(fit.BAND_HZ / 2) / (weights + F(1e-3))
        sure = one - F(fit.HALF_SURE) / (max(clarity - F(fit.HEARD), F(0)) + F(fit.HALF_SURE))
        ratio = np.sqrt((sent_c * sent_c + sent_s * sent_s) / power)
        measured = clip(ratio, F(fit.LEAST_FACTOR), F(fit.MOST_FACTOR))
        factor = one + sure * (measured - one)
        lead = (heard_s * sent_c - heard_c * sent_s) * tilts
        lead = (lead + (heard_c * sent_c + heard_s * sent_s) * yaws) / (power * (ratio + F(0.01)))
        first_dps = F(fit.FIRST_TONE_DPS)
        tone_dps = first_dps + sure * (measured * F(fit.LAST_TONE_DPS) - first_dps)

        span = weights / (weight * F(fit.UNHEARD_MEMORY_S))
        unheard = max(one - clarity / F(fit.KEPT), F(0)) * span * span / F(fit.UNHEARD_MEMORY_S)
        keep = one - min((unheard + flying / F(fit.MEMORY_S)) * dt_s, F(0.1))
        weight *= flying * dt_s
        b.memory[fit.COSINE, i], b.memory[fit.SINE, i] = (one - cosine) / F(2), sine
        b.memory[fit.NOISE, i] = noise
        b.memory[fit.SUMS, i] = (heard_c * keep + heard * weight * cosine) / whole
        b.memory[fit.SUMS + 1, i] = (heard_s * keep + heard * weight * sine) / whole
        b.memory[fit.SUMS + 2, i] = (sent_c * keep + sent * weight * cosine) / whole
        b.memory[fit.SUMS + 3, i] = (sent_s * keep + sent * weight * sine) / whole
        b.memory[fit.SUMS + 4, i] = (weights * keep + weight) / whole
        b.estimates[0, i] = factor / (F(0.35) + F(0.65) * slope)
        b.estimates[1, i] = tone_dps * sine * flying / F(fit.RESPONSE_DPS)
        b.estimates[2, i] = factor / (factor + F(2.5))
        b.estimates[3, i] = F(0.5) + F(0.7) * sure * lead
        b.estimates[4, i] = one / np.sqrt(one + clarity / F(fit.KEPT))


@kernel
def backward(
    matrices: Matrices,
    record: Activations,
    blocks: Array,
    limit: float,
    plant: tuple[Floats32, ...],
    by_errors: Floats32,
    by_commands: Floats32,
) -> tuple[Floats32, Floats32, Floats32]:
    """The gradients by `probe`, `hidden` and `gain`. `by_x` is the gradient of the loss by x.

    `plant` is what `step_back` takes, and the last two are [ticks, episodes, width].
    """
    by_new_rate, by_motors = plant[2], plant[6]
    ticks, count, _ = by_errors.shape
    by_probe, by_hidden = np.zeros_like(matrices.probe), np.zeros_like(matrices.hidden)
    by_gain = np.zeros_like(matrices.gain)
    by_state = np.zeros((INPUTS, count), np.float32)
    by_sums = np.empty((6, count), np.float32)
    by_gains, by_filtered = np.empty_like(record.gains[0]), np.empty_like(record.gains[0])
    by_features, most = by_state[:FEATURES].ravel(), F(COMMAND_LIMIT_DPS) * limit
    from_axes, from_probes = matrices.to_axes.T.copy(), matrices.probe.T.copy()
    from_filters = matrices.filters.T.copy()
    for tick in range(ticks - 1, -1, -1):
        features, hidden = record.inputs[tick + 1, :FEATURES], record.hidden[tick]
        for n in range(count):
            for a in range(3):
                by_new_rate[n, a] = by_state[_GYRO + a, n] - by_errors[tick, n, a]
            step_back(blocks[n // LANES], n % LANES, n, tick, limit, plant)
            for m in range(4):
                by_motors[n, m] += by_state[_MOTORS + m, n] + by_commands[tick, n, m]
        _mix_back(record.axes[tick], record.inputs[tick], by_motors, by_sums[3:])
        for a in range(3):
            for n in range(count):
                by_sums[3 + a, n] = clip(by_sums[3 + a, n], -most, most)
                by_sums[a, n] = by_sums[3 + a, n] * record.estimates[tick, a, n]

        _sparse(from_axes, by_sums, by_gains)
        flat, gains, values = by_gains.ravel(), record.gains[tick].ravel(), features.ravel()
        for k in range(len(flat)):
            by_features[k] += flat[k] * gains[k]
            flat[k] *= values[k]
        by_gain += np.dot(by_gains, hidden.T)
        by_units = np.dot(matrices.gain.T, by_gains)[:-1]
        flat, units = by_units.ravel(), hidden.ravel()
        for k in range(len(flat)):
            flat[k] *= F(units[k] > 0)
        by_hidden += np.dot(by_units, record.probes[tick].T)
        by_mixtures = np.dot(matrices.hidden.T, by_units)[: len(matrices.probe)]
        flat, fed_back = by_mixtures.ravel(), by_state[_FEEDBACK:STATE].ravel()
        for k in range(len(fed_back)):
            flat[k] += fed_back[k]
        mixtures, probes = record.mixtures[tick].ravel(), record.probes[tick].ravel()
        for k in range(len(flat)):
            flat[k] *= (F(mixtures[k] < 0) - F(mixtures[k] > 0)) * probes[k] * probes[k]
        by_probe += np.dot(by_mixtures, features.T)
        _sparse(from_probes, by_mixtures, by_filtered)
        flat = by_filtered.ravel()
        for k in range(len(flat)):
            flat[k] = (flat[k] + by_features[k]) * F(abs(values[k]) < 1)
        _sparse(from_filters, by_filtered, by_state)
    return by_probe, by_hidden, by_gain


@stage
def _mix_back(axes: Floats32, inputs: Floats32, by_motors: Floats32, by_axes: Floats32) -> None:
    for n in range(len(by_motors)):
        spread, collective = _spread(axes, n), _collective(inputs, n)
        lowest, highest = min(spread), max(spread)
        raised = max(collective, F(IDLE) - lowest)
        mean = min(raised, F(1) - highest)
        by_mean, sets_mean = F(0), -1  # the motor that the mean keeps at its limit
        for m in range(4):
            by_motors[n, m] *= F(spread[m] + mean >= F(IDLE))
            by_mean += by_motors[n, m]
            if mean != collective and spread[m] == (highest if mean < raised else lowest):
                sets_mean = m
        if sets_mean >= 0:
            by_motors[n, sets_mean] -= by_mean
        for a in range(3):
            by_axis = F(0)
            for m in range(4):
                by_axis += _MIX[a, m] * by_motors[n, m]
            by_axes[a, n] = by_axis
