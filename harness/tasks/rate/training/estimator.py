"""A running measurement of each axis's response, at about the frequency that limits its gains.

A pilot's sticks are too smooth to show that response, so a faint tone is added to each axis's
command. The gyro and the commands are band-passed and correlated with it, as in a lock-in
amplifier. Their ratio is the aircraft's gain and phase, whatever the loop or the turbulence does.
The tone fades as the measurement firms up. Until then the gains are those for a lively aircraft.
"""

import numpy as np
import torch
from torch import Tensor, nn

from harness.core.arrays import Floats
from harness.tasks.rate.training.filters import INPUT_LIMIT, MIX, RATE_LIMIT_DPS

TONES_HZ, QUALITY = (16.25, 18.75, 21.25), 2  # the quality of each stage of the band-pass
BAND_HZ = 7  # the noise bandwidth of two stages
# The aircraft that is assumed at first: the rate that a full command gives at a tone, and in 25 ms.
RESPONSE_DPS, REFERENCE_AUTHORITY_DPS = 700, (1900.0, 1900.0, 1800.0)
LEAST_FACTOR, MOST_FACTOR = 0.3, 16  # on the gains, for a livelier or a weaker one
FIRST_TONE_DPS, LAST_TONE_DPS = 5.6, 0.35  # on the assumed aircraft, and on the measured one
IDLE_THROTTLE, THROTTLE_RAMP = 0.04, 0.06  # below this there is no tone, as it may be on the ground

NOISE_S, LEAST_NOISE_DPS2, MOST_NOISE_DPS2 = 0.15, 0.004, 1e4
# Of the squared ratio of the tone's response to the noise: below the first it is not believed, with
# the second more it is half believed, and from the third on it is remembered.
HEARD, HALF_SURE, KEPT = 4, 6, 8
# On the ground nothing is heard. That must be forgotten soon, or it would pass for a weak aircraft.
MEMORY_S, UNHEARD_MEMORY_S = 12, 1
SUM_LIMIT = 1e5
ADAPTS_S = 15  # in calm air; the gains still rise until the memory is full
HOVER = 0.25  # the command at which `effectiveness` is 1

# The rows of the memory come in threes, one for each axis. A stage of a band-pass has two: its
# output and that output's integral. The gyro has three stages, and the command two.
GYRO, NARROWER, COMMAND, COSINE, SINE, NOISE, SUMS = 2, 4, 8, 10, 11, 12, 13
FILTERS, MEMORY = 3 * COSINE, 3 * (SUMS + 5)
ESTIMATES = 15  # for each axis: a factor on its gains, its tone, and three inputs of the network
FOR_NETWORK = 6  # where those inputs begin


def design_estimator(loop_hz: float) -> Floats:
    """The matrix from [filters, last motors, gyro] to the new filters."""
    inputs = np.eye(FILTERS + 7)
    last = iter(inputs[:FILTERS].reshape(-1, 2, 3, len(inputs)))
    turn = 2 * np.sin(np.pi * np.array(TONES_HZ)[:, None] / loop_hz)
    rows = []
    gyro, command = inputs[FILTERS + 4 :] / RATE_LIMIT_DPS, MIX / 8 @ inputs[FILTERS : FILTERS + 4]
    for signal, stages in ((gyro, 3), (command, 2)):
        band = signal
        for _ in range(stages):  # each passes its tone unchanged, and nothing at 0 Hz
            output, integral = next(last)
            band = (output + turn * (band / QUALITY - integral)) / (1 + turn / QUALITY)
            rows += [band, integral + turn * band]
    return np.concatenate(rows).T


def turns(loop_hz: float) -> Floats:
    """The cosine and sine [2, 3] of the angle by which each tone turns in a tick."""
    radians = 2 * np.pi * np.array(TONES_HZ) / loop_hz
    return np.stack([np.cos(radians), np.sin(radians)])


def effectiveness(collective: Tensor) -> Tensor:
    """The slope of a usual rotor's thrust at a command, as a multiple of that at `HOVER`."""
    return (collective + 0.04) * (1 - 0.55 * collective) / ((HOVER + 0.04) * (1 - 0.55 * HOVER))


class Estimator(nn.Module):
    matrix: Tensor
    turn_cosine: Tensor
    turn_sine: Tensor
    tilts: Tensor
    yaws: Tensor  # which is turned by the rotors' inertia, and so alike at any throttle

    def __init__(self, loop_hz: float) -> None:
        super().__init__()
        self.dt_s = 1 / loop_hz
        for name, values in {
            "matrix": design_estimator(loop_hz),
            "turn_cosine": turns(loop_hz)[0],
            "turn_sine": turns(loop_hz)[1],
            "tilts": [1, 1, 0],
            "yaws": [0, 0, 1],
        }.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    @torch.no_grad()
    def forward(
        self, memory: Tensor, motors: Tensor, gyro_dps: Tensor, throttle: Tensor, rotors: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The estimates [B, ESTIMATES] and the next memory. `rotors` is the lagged collective."""

        def row(rows: Tensor, index: int) -> Tensor:
            return rows[:, 3 * index : 3 * index + 3]

        inputs = torch.cat([memory[:, :FILTERS], motors, gyro_dps], 1)
        filters = (inputs.clamp(-INPUT_LIMIT, INPUT_LIMIT) @ self.matrix).clamp(-1, 1)
        memory = memory.clamp(-1, 1)
        # The cosine is stored as (1 − cosine) / 2, so that a memory of zeros starts the tone.
        cosine, sine = 1 - 2 * row(memory, COSINE).abs(), row(memory, SINE)
        to_unit = 1.5 - 0.5 * (cosine * cosine + sine * sine)
        cosine, sine = (
            (cosine * self.turn_cosine - sine * self.turn_sine) * to_unit,
            (sine * self.turn_cosine + cosine * self.turn_sine) * to_unit,
        )
        slope = effectiveness(rotors.clamp(0, 1)) * self.tilts + self.yaws
        heard = row(filters, GYRO) * RATE_LIMIT_DPS
        sent = row(filters, COMMAND) * slope * (2 * RESPONSE_DPS)
        beside, noise = heard - row(filters, NARROWER) * RATE_LIMIT_DPS, row(memory, NOISE).abs()
        noise = noise + (beside * beside / MOST_NOISE_DPS2 - noise) * (self.dt_s / NOISE_S)
        weight = (noise * MOST_NOISE_DPS2 + LEAST_NOISE_DPS2).reciprocal()
        flying = ((throttle - IDLE_THROTTLE).clamp(0, THROTTLE_RAMP)) / THROTTLE_RAMP

        sums = memory[:, 3 * SUMS :] * SUM_LIMIT
        heard_c, heard_s, sent_c, sent_s, weights = (row(sums, index) for index in range(5))
        power = heard_c * heard_c + heard_s * heard_s + 1e-9
        sent_power, weights = sent_c * sent_c + sent_s * sent_s, weights.abs()
        clarity = power * (BAND_HZ / 2) / (weights + 1e-3)
        sure = 1 - HALF_SURE / ((clarity - HEARD).relu() + HALF_SURE)
        ratio = (sent_power / power).sqrt()
        measured = ratio.clamp(LEAST_FACTOR, MOST_FACTOR)
        factor = 1 + sure * (measured - 1)
        # Roll and pitch lag by about 180°, and yaw by about 90°. This is the sine of the rest.
        lead = (heard_s * sent_c - heard_c * sent_s) * self.tilts
        lead = (lead + (heard_c * sent_c + heard_s * sent_s) * self.yaws) / (power * (ratio + 0.01))
        tone_dps = FIRST_TONE_DPS + sure * (measured * LAST_TONE_DPS - FIRST_TONE_DPS)

        span = weights / (weight * UNHEARD_MEMORY_S)
        unheard = (1 - clarity / KEPT).relu() * span * span / UNHEARD_MEMORY_S
        keep = 1 - ((unheard + flying / MEMORY_S) * self.dt_s).clamp(max=0.1)
        weight = weight * flying * self.dt_s
        new = [each * weight * wave for each in (heard, sent) for wave in (cosine, sine)]
        sums = (sums * torch.cat([keep] * 5, 1) + torch.cat([*new, weight], 1)) / SUM_LIMIT
        estimates = [
            factor / (0.35 + 0.65 * slope),
            tone_dps * sine * flying / RESPONSE_DPS,
            factor / (factor + 2.5),
            0.5 + 0.7 * sure * lead,
            (1 + clarity / KEPT).sqrt().reciprocal(),
        ]
        memory = torch.cat([filters, (1 - cosine) / 2, sine, noise, sums], 1).clamp(-1, 1)
        return torch.cat(estimates, 1), memory
