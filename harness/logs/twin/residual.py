"""What the fitted dynamics leave over: turbulence, and the error of a prediction."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.linalg import solve_discrete_are
from scipy.optimize import nnls
from scipy.signal import butter, lfilter, sosfiltfilt, sosfreqz, ss2tf

from harness.core.arrays import Floats
from harness.core.constants import WASH_MEMORY_MS
from harness.logs.twin.dynamics import Dynamics
from harness.logs.twin.flight import HZ, THINNING, Flight, slope, thinned
from harness.logs.twin.rotors import follow

AHEAD_MS = 50
_THINNED_HZ = HZ / THINNING
_BAND_EDGES_HZ = (0.5, 1, 2, 4, 8, 16, 32)  # where a disturbance becomes tracking error
_WASH_HZ = (3, 20)
_CORNERS_HZ = np.geomspace(0.3, 40, 60)
_LEAST_NOISE_DPS = 0.3  # as from rounding
# Thrust and wash usually add up to about this many times the mean turbulence. A flight at one
# throttle says nothing of either, and gets neither.
_USUAL_THRUST_PART, _USUAL_WASH = 1.0, 5.0
_INDEPENDENT_S = 0.2  # how much flight tells the size of turbulence to within that size


@dataclass(frozen=True)
class FittedTurbulence:
    """First-order random angular acceleration on each axis, as in an airframe's `turbulence`."""

    accel_dps2: Floats
    corner_hz: Floats
    follows_thrust: float
    wash: float
    noise_dps: Floats  # the white gyro noise that accounts for the rest of the spectrum


def unexplained_dps2(dynamics: Dynamics, flight: Flight) -> Floats:
    return slope(flight["rate_dps"]) - dynamics.accel_dps2(flight)


def fit_turbulence(dynamics: Dynamics, flight: Flight) -> FittedTurbulence:
    """The turbulence whose mean size in each band is that of the unexplained acceleration.

    Mean error follows the mean size of a disturbance, which bursts keep under its RMS.
    """
    unexplained = unexplained_dps2(dynamics, flight)
    unexplained -= np.median(unexplained[flight.valid], axis=0)
    unexplained = thinned(unexplained * flight.valid[:, None])
    rows = np.flatnonzero(flight.valid[::THINNING][: len(unexplained)])
    hz = np.geomspace(0.05, _THINNED_HZ / 2, 400)

    def band(edges: tuple[float, float]) -> tuple[Floats, Floats]:
        """The size of what is in a band [rows, 3], and the bandwidth that it has at each `hz`."""
        sections = butter(2, edges, "band", fs=_THINNED_HZ, output="sos")
        passed = np.abs(sosfreqz(sections, hz, fs=_THINNED_HZ)[1]) ** 4
        sizes = np.abs(sosfiltfilt(sections, unexplained, axis=0)[rows])
        return sizes, passed * np.gradient(hz)

    load = dynamics.load(flight)[:, None]
    sinking = follow(np.maximum(1 - load, 0) ** 2, WASH_MEMORY_MS, 1.0, 0.0, np.inf, np.inf)
    causes = np.hstack([np.ones_like(load), load, sinking * np.sqrt(load)])[::THINNING][rows]
    shares = _shares(causes, band(_WASH_HZ)[0][:, :2].mean(axis=1))
    sizes, widths = zip(*map(band, pairwise(_BAND_EDGES_HZ)), strict=True)
    power = np.pi / 2 * (np.mean(sizes, axis=1) / np.mean(causes @ shares)) ** 2 + 1e-9
    first_order = 2 / (np.pi * _CORNERS_HZ[:, None]) / (1 + (hz / _CORNERS_HZ[:, None]) ** 2)
    shapes = first_order @ np.transpose(widths)
    gyro_noise = np.array(widths) @ (2 * np.pi * hz) ** 2 * 2 / HZ

    def fitted(shape: Floats, measured: Floats) -> Floats:
        """The misfit, and the variances of turbulence and noise."""
        both, scale = np.column_stack([shape, gyro_noise]), measured
        for _ in range(3):  # towards least squares of the logarithms
            variances = nnls(both / scale[:, None], measured / scale)[0]
            scale = np.sqrt(measured * (both @ variances))
        return np.array([np.sum(np.log(measured / (both @ variances)) ** 2), *variances])

    fits = np.array([[fitted(shape, axis) for axis in power.T] for shape in shapes])
    best = fits[:, :, 0].argmin(axis=0)
    _, accel_dps2, noise_dps = np.sqrt(fits[best, range(3)]).T
    return FittedTurbulence(accel_dps2, _CORNERS_HZ[best], shares[1], shares[2], noise_dps)


def _shares(causes: Floats, sizes: Floats) -> Floats:
    """How much of the turbulence is steady, follows thrust, and is wash. The first two make 1."""
    sizes = sizes / (sizes.mean() + 1e-9)
    prior = np.diag([1.0, 1 / _USUAL_THRUST_PART, 1 / _USUAL_WASH])
    weights = np.array([1.0, 0.0, 0.0])
    for _ in range(5):  # larger turbulence scatters more
        trust = (_INDEPENDENT_S * _THINNED_HZ) ** -0.5 / (causes @ weights + 0.05)
        rows = np.vstack([causes * trust[:, None], prior])
        weights = nnls(rows, np.r_[sizes * trust, 1, 0, 0])[0] + [0.05, 0, 0]
    return np.asarray(weights / weights[:2].sum())


def prediction_errors_dps(
    dynamics: Dynamics, turbulence: FittedTurbulence, flight: Flight
) -> Floats:
    """At each valid time, three sizes [times, 3, axes] for the next AHEAD_MS.

    They are the setpoint's change, the gyro's change, and the error in predicting that change from
    the motor commands of that time and the gyro before it.
    """
    rate, ahead = flight["rate_dps"], AHEAD_MS * HZ // 1000
    explained = np.cumsum(dynamics.accel_dps2(flight), axis=0) / HZ
    unexplained = unexplained_dps2(dynamics, flight)
    gusts = np.column_stack([_present_gust(unexplained, turbulence, axis) for axis in range(3)])
    fading = 2 * np.pi * turbulence.corner_hz
    lasts_s = (1 - np.exp(-fading * AHEAD_MS / 1000)) / fading
    now = np.arange(1, len(flight) - ahead)
    now = now[flight.valid[now] & flight.valid[now + ahead]]
    change = rate[now + ahead] - rate[now]
    predicted = explained[now + ahead - 1] - explained[now - 1]
    predicted += gusts[now - 1] * lasts_s
    setpoint = flight["setpoint_dps"]
    asked = setpoint[now + ahead] - setpoint[now]
    return np.abs(np.stack([asked, change, change - predicted], axis=1))


def _present_gust(unexplained: Floats, turbulence: FittedTurbulence, axis: int) -> Floats:
    """A Kalman filter's estimate of the turbulence [T], from the rate that it has caused."""
    keep = np.exp(-2 * np.pi * turbulence.corner_hz[axis] / HZ)
    step, seen = np.array([[1, 1 / HZ], [0, keep]]), np.array([[1.0, 0.0]])
    kicks = np.diag([0, turbulence.accel_dps2[axis] ** 2 * (1 - keep**2) + 1])
    noise = max(turbulence.noise_dps[axis], _LEAST_NOISE_DPS) ** 2
    spread = solve_discrete_are(step.T, seen.T, kicks, [[noise]])
    gain = step @ spread[:, :1] / (spread[0, 0] + noise)
    above, below = ss2tf(step - gain @ seen, gain, [[0, 1]], [[0]])
    return np.asarray(lfilter(above[0], below, np.cumsum(unexplained[:, axis]) / HZ))
