"""The figures of an aircraft that decide whether a rate policy was trained for it."""

import numpy as np

from firmware_bridge.policy.envelope import Envelope
from harness.core.arrays import Floats
from harness.scenario.aircraft import AircraftScenario
from harness.scenario.draw import Episodes, draw
from harness.scenario.faults import MOTORS
from harness.scenario.margins import AXES
from harness.sim.aircraft import authority_dps2

DRAWS, _RARE_PCT = 1024, 0.5  # corners that are rarer than this are hardly trained on


def envelope(scenario: AircraftScenario) -> Envelope:
    """The span of each figure over a scenario's aircraft."""
    episodes = draw(scenario, range(DRAWS))
    authority = zip(AXES, authority_dps2(episodes).T, strict=True)
    figures = {f"{axis}_authority_dps2": values for axis, values in authority}
    figures["rotor_lag_ms"] = episodes.value("airframe.rotor.lag_ms")
    if scenario.faults.motor.count == MOTORS:
        slowed_ms = episodes.value("faults.motor.extra_lag_ms")
        figures["rotor_lag_ms"] = figures["rotor_lag_ms"] + slowed_ms
    figures["delay_ms"] = _delay_ms(episodes)
    return spans(figures)


def spans(figures: dict[str, Floats]) -> Envelope:
    ends = {
        name: np.percentile(each, [_RARE_PCT, 100 - _RARE_PCT]) for name, each in figures.items()
    }
    return {name: (_rounded(low), _rounded(high)) for name, (low, high) in ends.items()}


def _delay_ms(episodes: Episodes) -> Floats:
    """From the aircraft's turning to its rotors' command, with the gyro's low-pass."""
    cutoff_hz = episodes.value("faults.gyro_lowpass.cutoff_hz", np.inf)
    parts_ms = map(
        episodes.value, ("latency_ms", "airframe.rotor.delay_ms", "airframe.rotor.esc_lag_ms")
    )
    return np.asarray(sum(parts_ms) + 1000 * 2**0.5 / (2 * np.pi * cutoff_hz))


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
