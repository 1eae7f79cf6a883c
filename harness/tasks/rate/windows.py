"""The metrics of rate tracking that a gate can take over a window of a flight."""

from collections.abc import Callable

import numpy as np

from harness.core.arrays import Bools, Floats
from harness.core.flights import FINAL_MS, Trace
from harness.scenario.common import RECOVERY, Gate

# From the size of the error, as [samples, axes].
_OF_ERROR: dict[str, Callable[[Floats], np.floating]] = {
    "mae_dps": lambda error: error.mean(),
    "mae_roll_dps": lambda error: error[:, 0].mean(),
    "mae_pitch_dps": lambda error: error[:, 1].mean(),
    "mae_yaw_dps": lambda error: error[:, 2].mean(),
    "rms_dps": lambda error: np.sqrt((error**2).mean()),
    "p99_dps": lambda error: np.percentile(error.max(1), 99),
}
WINDOW_METRICS = (*_OF_ERROR, RECOVERY.name)


def measure_window(gate: Gate, window: Trace) -> float:
    error = np.abs(window.signals["setpoint_dps"] - window.signals["rate_dps"]).astype(np.float64)
    if gate.within_dps is None:
        return float(_OF_ERROR[gate.metric](error))
    return _recovery_s(window.t_s, error.max(1) <= gate.within_dps)


def _recovery_s(t_s: Floats, inside: Bools) -> float:
    """An error must be seen to stay in its band: it may be swinging through, or yet to grow."""
    outside = np.flatnonzero(~inside)
    last_s = t_s[outside[-1]] if len(outside) else 0.0
    if last_s >= t_s[-1] - FINAL_MS / 1000:
        return np.nan
    return float(t_s[outside[-1] + 1]) if len(outside) else 0.0
