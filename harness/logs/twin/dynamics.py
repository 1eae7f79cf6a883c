"""Control authority, motor lag and delay, from the motor commands and the gyro.

The controller answers every gust with the motors, so least squares of acceleration on commands
mostly finds the inverse of the controller. The sticks know nothing of gusts. So the model is
chosen to leave a residual that is unrelated to the setpoint in each band of frequency: the method
of instrumental variables, which needs no model of the controller.

Sticks are too slow to show how near the loop is to oscillating. But the gusts and the noise have
smooth spectra, so a peak in the gyro's is the loop's own, and the model must also explain that.
"""

from dataclasses import astuple, dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.optimize import least_squares, nnls

from harness.core.arrays import Array, Floats
from harness.core.compiled import kernel
from harness.core.errors import InputError
from harness.logs.airborne import moving_mean
from harness.logs.twin.battery import LoggedBattery, fit_battery
from harness.logs.twin.flight import HZ, TOP_HZ, Flight, slope, spectra
from harness.logs.twin.propellers import MIX
from harness.logs.twin.rotors import FittedRotor, measure_rotor

BAND_EDGES_HZ = np.array([1, 2, 3, 5, 8, 12, 18, 26])
_MOMENTS = 2 * 3 * (len(BAND_EDGES_HZ) - 1)  # real and imaginary, for each axis and band
FEWEST_WINDOWS = 6
FLATNESS = 0.85  # yaw inertia over the sum of the other two, which is 1 for a flat plate
THRUST_GONE_MPS = 25.0  # as for NF1; a log has no airspeed to fit it to
YAW_AT_HZ = 5
ROLL, PITCH, YAW, SPIN_UP, DAMPING, BEND, LAG, FALL_LAG, RISE, FALL, DELAY = range(11)

# For small quads in general: the middle, and the factor either way that is one standard
# deviation. This is what is left where the flight says nothing.
_TYPICAL = np.array([8e4, 7e4, 1e4, 1.5e3, 1.0, *astuple(FittedRotor())[2:]])
_TYPICAL_SPREAD = np.log([2.0, 2.0, 2.0, 2.0, 2.0, 1.5, 1.7, 1.25, 1.35, 1.35, 1.7])
_MEASURED_SPREAD = 1e-3
_THRUST_LAG_SPREAD = 0.2  # around that of eRPM, which comes out a tenth to a third longer
_GENTLE_DPS2 = 500.0
_LEAST_SPREAD = 0.02  # of a moment, as a share of its size: no model is exact
_OVERLAP = 0.6  # a moment's real part has half its variance, and more as windows overlap
_SMOOTH_EDGES_HZ = np.array([6, 8, 10, 13, 16, 20, 24, 28, 32, 36, 41, 46, 51, 56, 62, 70])
_SMOOTH_WITHIN = 0.1  # of a band's power
_SAMPLES_A_PERIOD = 6


@dataclass(frozen=True)
class Dynamics:
    """`values` holds, in this order:

    ROLL, PITCH, YAW: steady deg/s² at hover for a mixer command of one full scale on that axis;
    SPIN_UP: deg/s of yaw that the same command gives at once, by speeding up the rotors;
    DAMPING: the share of the yaw rate that air takes away in a second;
    BEND, LAG, FALL_LAG, RISE, FALL: as in `FittedRotor`;
    DELAY: ms, from a command to the filtered gyro.
    """

    values: Floats
    spread: Floats  # the factor either way that is two standard deviations of the fit
    curve: FittedRotor  # for its idle and linear speeds
    from_erpm: bool
    arm_m: float  # each rotor's distance from the middle, both along and across
    battery: LoggedBattery
    hover: float  # the flight's median motor command
    thrust_share: Floats  # each motor's thrust at a given command, over the mean
    yaw_reversed: bool
    hover_load: float = 1.0  # thrust over weight at `hover`

    @property
    def rotor(self) -> FittedRotor:
        return FittedRotor(self.curve.idle_rpm, self.curve.linear_rpm, *self.values[BEND:].tolist())

    @property
    def hover_rpm(self) -> float:
        return float(self.rotor.settled_rpm(self.hover))

    @property
    def yaw_authority_dps2(self) -> float:
        """Steady torque and spin-up together, at a frequency where the loop works."""
        return float(np.hypot(self.values[YAW], 2 * np.pi * YAW_AT_HZ * self.values[SPIN_UP]))

    def rpm(self, flight: Flight) -> Floats:
        return self.rotor.rpm(self.battery.drive(flight))

    def load(self, flight: Flight) -> Floats:
        """Thrust over weight [T]."""
        thrust = np.mean((self.rpm(flight) / self.hover_rpm) ** 2, axis=1)
        return np.asarray(self.hover_load * thrust)

    def accel_dps2(self, flight: Flight) -> Floats:
        """The angular acceleration [T, 3] that the logged commands give."""
        return _combine(self.values, _efforts(self, flight, self.battery.drive(flight)))


def fit_dynamics(flight: Flight, arm_m: float, yaw_reversed: bool) -> Dynamics:
    starts = flight.windows()
    if len(starts) < FEWEST_WINDOWS:
        raise InputError("too little of the flight is free of gaps and impacts")
    battery = fit_battery(flight)
    commands = battery.drive(flight)
    hover = float(np.median(commands[flight.valid].mean(axis=1)))
    measured = measure_rotor(flight, commands)
    rotor = measured or FittedRotor()
    # Over a flight the torques cancel, so a motor that was driven harder is a weaker one.
    share = 1 / np.mean(rotor.rpm(commands)[flight.valid] ** 2, axis=0)
    typical, spread = _TYPICAL.copy(), _TYPICAL_SPREAD.copy()
    if measured:  # all but the delay, which in eRPM includes that of the telemetry
        typical[BEND:DELAY] = np.maximum(astuple(rotor)[2:-1], 1e-3)
        spread[BEND:DELAY] = _MEASURED_SPREAD
        spread[LAG] = _THRUST_LAG_SPREAD
    share /= share.mean()
    start = Dynamics(
        typical, spread, rotor, bool(measured), arm_m, battery, hover, share, yaw_reversed
    )
    values, spread = _solve(start, flight, starts)
    fitted = replace(start, values=values, spread=spread)
    return replace(fitted, hover_load=_hover_load(fitted, flight))


def _hover_load(model: Dynamics, flight: Flight) -> float:
    """From the accelerometer; without one, the median command is taken to hover."""
    if "accel_g" not in flight.signals:
        return 1.0
    thrust = model.load(flight)
    usual = flight.valid & (np.abs(thrust - 1) < 0.3)
    load = np.median(flight["accel_g"][usual, 2] / thrust[usual]) if usual.any() else 1.0
    return float(load) if 0.5 < load < 3 else 1.0


def _efforts(model: Dynamics, flight: Flight, commands: Floats) -> Floats:
    """[T, 10]: what ROLL to DAMPING multiply, and then the causes of gyroscopic torques."""
    rpm_a_command = model.rotor.rpm_a_command(model.hover)
    mix = MIX * [1, 1, -1 if model.yaw_reversed else 1] / 4
    per_rpm2 = model.thrust_share / (2 * model.hover_rpm * rpm_a_command)
    rpm, rate_dps = model.rotor.rpm(commands), flight["rate_dps"]
    return _each_effort(rpm, rate_dps, mix, per_rpm2, rpm_a_command, model.arm_m)


@kernel
def _each_effort(
    rpm: Floats, rate_dps: Floats, mix: Floats, per_rpm2: Floats, rpm_a_command: float, arm_m: float
) -> Floats:
    """Thrust and spin are in units of the command that would add them at hover."""
    out = np.zeros((len(rpm), 10))
    radian, last_spin = np.pi / 180, 0.0
    for k in range(len(rpm)):
        p, q, r = rate_dps[k, 0], rate_dps[k, 1], rate_dps[k, 2]
        roll = pitch = yaw = spin = 0.0
        for m in range(4):
            thrust = rpm[k, m] ** 2 * per_rpm2[m]
            # Turning moves each rotor through the air, which costs it thrust but not drag torque.
            lifted = p * MIX[m, ROLL] + q * MIX[m, PITCH]
            airspeed_mps = arm_m * radian * np.sqrt(lifted**2 + 2 * r**2)
            faded = thrust * max(1 - airspeed_mps * (1 / THRUST_GONE_MPS), 0.0)
            roll, pitch = roll + faded * mix[m, ROLL], pitch + faded * mix[m, PITCH]
            yaw, spin = yaw + thrust * mix[m, YAW], spin + rpm[k, m] * mix[m, YAW]
        spin /= rpm_a_command
        out[k, ROLL], out[k, PITCH], out[k, YAW], out[k, DAMPING] = roll, pitch, yaw, -r
        if k:
            out[k - 1, SPIN_UP] = (spin - last_spin) * HZ
        last_spin = spin
        for column, product in enumerate((q * r, r * p, p * q, spin * q, spin * p)):
            out[k, BEND + column] = radian * product
    return out


def _combine(values: Floats, efforts: Array) -> Array:
    """Euler's equations. With arms of equal length, inertias go as one over the authorities."""
    x, y = 1 / values[[ROLL, PITCH]]
    z = FLATNESS * (x + y)
    weights = np.zeros((10, 3))
    weights[range(5), [0, 1, 2, 2, 2]] = values[:BEND]
    weights[[5, 6, 7], [0, 1, 2]] = (y - z) / x, (z - x) / y, (x - y) / z
    weights[[8, 9], [0, 1]] = values[SPIN_UP] * z / x, -values[SPIN_UP] * z / y
    return np.asarray(efforts @ weights)


def _instrument(flight: Flight) -> Floats:
    """The setpoint's slope, scaled down in sharp maneuvers, where a model's errors are largest."""
    asked = slope(flight["setpoint_dps"])
    sizes = moving_mean(moving_mean(np.abs(moving_mean(asked, 20)), 150), 150)
    return np.asarray(asked / (1 + sizes.max(axis=1, keepdims=True) / _GENTLE_DPS2) ** 2)


def _roughness(residual: Array, weights: Floats, top_hz: float) -> Floats:
    """How far each band of a residual's spectrum is from a smooth curve, in standard deviations.

    The curve is turbulence, which falls with frequency, and gyro noise, whose slope rises with it.
    """
    edges = _SMOOTH_EDGES_HZ[top_hz >= _SMOOTH_EDGES_HZ]
    hz, widths = (edges[:-1] + edges[1:] - 1) / 2, np.diff(edges)
    sizes = np.einsum("wfa,wa->fa", np.abs(residual[:, : edges[-1]]), weights)
    power = (np.add.reduceat(sizes, edges[:-1]) / widths[:, None]) ** 2 + 1e-9
    deviation = np.sqrt(_SMOOTH_WITHIN**2 + 2 / (len(residual) * widths))
    shapes = (hz[:, None] / 20) ** [-2, 0, 2]
    distances = []
    for measured in power.T:
        scaled = shapes / (measured * deviation)[:, None]
        smooth = shapes @ nnls(scaled, 1 / deviation)[0]
        distances.append(np.log(measured / smooth) / deviation)
    return np.concatenate(distances)


def _solve(start: Dynamics, flight: Flight, starts: Array) -> tuple[Floats, Floats]:
    """The most probable values, and the spread of each."""
    below = slice(BAND_EDGES_HZ[-1])
    asked = np.conj(spectra(_instrument(flight), starts))[:, below]
    accel, commands = spectra(slope(flight["rate_dps"]), starts), start.battery.drive(flight)
    # A slow log folds the rotors' noise down into its upper frequencies.
    top_hz = min(TOP_HZ, flight.sample_hz / _SAMPLES_A_PERIOD)

    def moments(spectrum: Array) -> Array:
        """[windows, bands, axes]: how much of a spectrum goes with the setpoint."""
        return np.asarray(np.add.reduceat(asked * spectrum[:, below], BAND_EDGES_HZ[:-1], axis=1))

    @lru_cache(maxsize=8)
    def efforts(*rotor: float) -> Array:
        model = replace(start, values=np.r_[start.values[:BEND], rotor])
        return np.ascontiguousarray(spectra(_efforts(model, flight, commands), starts))

    def left_over(logs: Floats) -> Array:
        values = np.exp(logs)
        return np.asarray(accel - _combine(values, efforts(*values[BEND:])))

    def noise(by_window: Array) -> Floats:
        scatter = np.sqrt(_OVERLAP * np.sum(np.abs(by_window) ** 2, axis=0))
        return np.asarray(np.hypot(scatter, least))

    def misfit(logs: Floats, known_noise: Floats, final: bool = False) -> Floats:
        residual = left_over(logs)
        by_window = moments(residual)
        # The cap keeps a worse model from looking better by making more noise.
        scale = np.minimum(noise(by_window), 1.2 * known_noise) if final else known_noise
        total = by_window.sum(axis=0) / scale
        prior = (logs - np.log(start.values)) / start.spread
        rough = _roughness(residual, calmness, top_hz) if final else np.zeros(0)
        return np.concatenate([total.real.ravel(), total.imag.ravel(), rough, prior])

    least = _LEAST_SPREAD * np.abs(moments(accel).sum(axis=0)) + 1e-9
    # So that a few flips, in which any model is poor, do not make the whole spectrum.
    sizes = np.abs(accel[:, below]).mean(axis=1)
    calmness = 1 / (sizes + np.median(sizes, axis=0) + 1e-9)
    logs = np.log(start.values)
    low, high = logs - 4 * _TYPICAL_SPREAD, logs + 4 * _TYPICAL_SPREAD
    low[FALL_LAG], high[FALL_LAG] = np.log([0.95, 4])
    high[BEND] = np.log(0.501)  # or the speed would fall towards full command
    options = {"bounds": (low, high), "x_scale": start.spread, "ftol": 2e-3, "max_nfev": 30}
    # The setpoint alone comes first, or a few clear maneuvers would be taken for noise.
    first = least_squares(misfit, logs, args=(noise(moments(left_over(logs))),), **options).x
    # Noise that follows the estimate avoids a bias after gentle flying.
    found = least_squares(misfit, first, args=(noise(moments(left_over(first))), True), **options)
    return np.exp(found.x), _spread(found.jac, found.fun)


def _spread(jacobian: Floats, misfit: Floats) -> Floats:
    """From the rows of `misfit`: moments, then roughness, and then the prior."""
    count = jacobian.shape[1]
    worse_than_noise = max(misfit @ misfit / (len(misfit) - count), 1)

    def deviation(rows: Floats) -> Floats:
        return np.sqrt(worse_than_noise * np.diag(np.linalg.inv(rows.T @ rows)))

    # A hump in the turbulence would pass for the loop's peak, so only an axis's own setpoint
    # can vouch for its authority.
    by_setpoint = deviation(np.delete(jacobian, slice(_MOMENTS, -count), axis=0))
    deviations = np.r_[by_setpoint[:DAMPING], deviation(jacobian)[DAMPING:]]
    return np.asarray(np.exp(2 * np.minimum(deviations, _TYPICAL_SPREAD)))
