"""What a tune does to throttle and gyro, found by feeding the model known inputs.

A log's throttle has been through a curve, a limit and sag compensation, which its header does not
fully describe, and its gyro has been through filters that the twin will apply again.
"""

from dataclasses import dataclass

import numpy as np

from harness.controllers.base import DEFAULT_LOOP_HZ
from harness.controllers.betaflight.controller import BetaflightController
from harness.core.arrays import Array
from harness.core.betaflight import Settings
from harness.core.compiled import LANES
from harness.core.flights import Trace
from harness.core.inputs import RateInputs
from harness.core.rates import RateCurve
from harness.logs.score import noise_dps

_RAMP_TICKS, _NOISE_TICKS = 400, 2000
_RAMP_DPS_A_TICK = 0.1


@dataclass(frozen=True)
class Probe:
    throttle: float  # at which the motors get the hover command
    delay_ms: float  # of the gyro filters, at that throttle
    noise_gain: float  # noise that a log would show after them, per unit of white noise before


def probe_tune(settings: Settings, hover: float, hover_rpm: float) -> Probe:
    def zeros(*shape: int) -> Array:
        return np.zeros((LANES, *shape), np.float32)

    throttles = np.linspace(0, 1, LANES, dtype=np.float32)
    rpm, link_hz = zeros(4) + np.float32(hover_rpm), zeros() + 250
    inputs = RateInputs(zeros(3), zeros(3), throttles[:, None], zeros(3), zeros() + 1, rpm, link_hz)
    controller = BetaflightController(settings, DEFAULT_LOOP_HZ, RateCurve())
    controller.reset(inputs)
    throttle = float(np.interp(hover, controller.step(inputs).mean(axis=1), throttles))
    lane = int(np.abs(throttles - throttle).argmin())

    def filtered(gyro_dps: Array) -> Array:
        inputs.gyro_dps[:] = gyro_dps
        controller.step(inputs)
        return np.array(controller.blocks["filtered"][0, :, lane])

    # Once settled, any of these filters follows a ramp at a constant distance.
    ramp = _RAMP_DPS_A_TICK * np.arange(_RAMP_TICKS)
    behind_dps = ramp[-1] - [filtered(value) for value in ramp][-1][0]
    white = ramp[-1] + np.random.default_rng(0).standard_normal((_NOISE_TICKS, 3))
    t_s = np.arange(_NOISE_TICKS) / DEFAULT_LOOP_HZ
    noise = noise_dps(Trace(t_s, {"rate": np.array([filtered(row) for row in white])}), "rate")
    delay_ms = behind_dps / _RAMP_DPS_A_TICK * 1000 / DEFAULT_LOOP_HZ
    return Probe(throttle, float(delay_ms), float(noise.mean()))
