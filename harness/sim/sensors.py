"""The optional sensors: rotor speeds and the accelerometer, each sampled, late and noisy.

They run on the 1 kHz grid, and only once `switch_on` has been called for a controller that reads
them.
"""

import numpy as np

from harness.core.arrays import Array
from harness.core.compiled import LANES, Block, F, Layout, per_lane, put, scalar, stage
from harness.scenario.draw import Episodes
from harness.scenario.sensors import MAX_DELAY_MS
from harness.sim.body import RPM_PER_RAD_S
from harness.sim.clock import Stream, whole_ms
from harness.sim.random import normal, salt

_SLOTS = 1 << MAX_DELAY_MS.bit_length()  # a power of two, so that a mask wraps it
_RPM, _ACCEL = int(Stream.ROTOR_RPM), int(Stream.ACCEL)
_SAMPLES_A_MS, _DELAY_MS, _NOISE, _NOISE_SHARE, _LAST_SAMPLE, _SETTINGS = range(6)

LAYOUT: Layout = {
    "rotor_rpm": per_lane(4),
    "rotor_rpm_history": per_lane(_SLOTS, 4),  # the true value in each of the last milliseconds
    "rotor_rpm_sampler": per_lane(_SETTINGS, dtype=np.float64),
    "accel_mps2": per_lane(3),
    "accel_mps2_history": per_lane(_SLOTS, 3),
    "accel_mps2_sampler": per_lane(_SETTINGS, dtype=np.float64),
    # Shared by a block's episodes
    "has_rotor_rpm": np.bool_,
    "has_accel_mps2": np.bool_,
    "sensed_ms": np.int32,
}


def switch_on(blocks: Array, episodes: Episodes, name: str) -> None:
    """Start one of `core.inputs.SENSOR_WIDTHS`, as if the aircraft had always been as it is now."""
    if blocks[f"has_{name}"].all():
        return
    sampler = np.zeros((len(episodes), _SETTINGS))
    sampler[:, _SAMPLES_A_MS] = episodes.value(f"sensors.{name}.rate_hz") / 1000
    sampler[:, _DELAY_MS] = whole_ms(episodes.value(f"sensors.{name}.delay_ms") / 1000)
    if name == "rotor_rpm":
        sampler[:, _NOISE_SHARE] = episodes.value("sensors.rotor_rpm.noise_pct") / 100
        true = blocks["speed"] * RPM_PER_RAD_S
    else:
        sampler[:, _NOISE] = episodes.value("sensors.accel_mps2.noise_mps2")
        true = blocks["specific_force"]
    put(blocks, f"{name}_sampler", sampler)
    blocks[name], blocks[f"{name}_history"] = true, true[:, None]
    blocks[f"has_{name}"], blocks["sensed_ms"] = True, np.maximum(blocks["ms"], 0)


@scalar
def _sample(
    b: Block, true: Array, scale: float, stream: int, history: Array, sampler: Array, reading: Array
) -> None:
    ms = b.ms
    # A plant that is slower than the grid skips milliseconds.
    for past in range(min(b.sensed_ms + 1, ms), ms + 1):
        for channel in range(len(true)):
            for i in range(LANES):
                history[past & (_SLOTS - 1), channel, i] = true[channel, i] * scale
    for channel in range(len(true)):
        salted = salt(stream + channel, ms)
        for i in range(LANES):
            if np.floor(ms * sampler[_SAMPLES_A_MS, i] + 1e-6) > sampler[_LAST_SAMPLE, i]:
                value = history[(ms - np.int32(sampler[_DELAY_MS, i])) & (_SLOTS - 1), channel, i]
                noise = F(sampler[_NOISE, i]) + F(sampler[_NOISE_SHARE, i]) * value
                reading[channel, i] = value + noise * normal(b.key[i], salted)
    for i in range(LANES):
        sampler[_LAST_SAMPLE, i] = np.floor(ms * sampler[_SAMPLES_A_MS, i] + 1e-6)


@stage
def sample_sensors(b: Block) -> None:
    if b.has_rotor_rpm:
        history, sampler = b.rotor_rpm_history, b.rotor_rpm_sampler
        _sample(b, b.speed, RPM_PER_RAD_S, _RPM, history, sampler, b.rotor_rpm)
        for m in range(4):
            for i in range(LANES):
                b.rotor_rpm[m, i] = max(b.rotor_rpm[m, i], F(0))
    if b.has_accel_mps2:
        past, accel_sampler = b.accel_mps2_history, b.accel_mps2_sampler
        _sample(b, b.specific_force, F(1), _ACCEL, past, accel_sampler, b.accel_mps2)
    b.sensed_ms = b.ms
