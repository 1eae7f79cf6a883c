"""Incremental nonlinear dynamic inversion (INDI) of the body rates.

It measures the angular acceleration that the rotors' present speeds give, and asks only for the
change that is still needed, so it has no integral to wind up and needs little of a model.
After Smeur, Chu and de Croon, Journal of Guidance, Control, and Dynamics 39(3), 2016.
"""

import numpy as np

# How each motor turns each axis: rear right, front right, rear left, front left.
MIX = np.array([[-1, -1, 1, 1], [1, -1, 1, -1], [1, -1, -1, 1]], np.float32)


class Indi:
    vectorized = True  # a parameter may be a column, with a value for each aircraft

    def __init__(self, count, loop_hz, authority, spin_up, full_rpm, gain, filter_hz, lead):
        """Per axis and unit of command, thrust gives `authority` deg/s², and speeding up the
        rotors gives `spin_up` deg/s. `full_rpm` is what a unit adds, and `gain` is in 1/s."""
        self.authority, self.spin_up = np.asarray(authority), np.asarray(spin_up)
        self.loop_hz, self.full_rpm, self.gain, self.lead = loop_hz, full_rpm, gain, lead
        self.share = 1 - np.exp(-2 * np.pi * filter_hz / loop_hz)
        self.first = self.second = None

    def step(self, observed):
        setpoint, gyro = observed["setpoint_dps"], observed["gyro_dps"]
        applied = observed["rotor_rpm"] @ MIX.T / (4 * self.full_rpm)
        # Alike low-passes on all signals keep the acceleration in step with what caused it.
        signals = np.hstack([setpoint, gyro - self.spin_up * applied, applied])
        if self.first is None:
            self.first, self.second = signals.copy(), signals.copy()
        once = self.share * (signals - self.first)
        self.first += once
        twice = self.share * (self.first - self.second)
        self.second += twice
        asked, measured = once[:, :3] * self.loop_hz, twice[:, 3:6] * self.loop_hz

        error = self.first[:, :3] - self.first[:, 3:6] - self.spin_up * self.first[:, 6:]
        wanted = asked + self.gain * error
        target = self.second[:, 6:] + (wanted - measured) / self.authority
        # Asking for more than the rotors should reach makes up for their lag.
        spread = (applied + self.lead * (target - applied)) @ MIX

        # Where the motors cannot give both, the turn matters more than the throttle.
        low, high = spread.min(1, keepdims=True), spread.max(1, keepdims=True)
        scale = 0.95 / np.maximum(high - low, 0.95)
        throttle = np.clip(observed["throttle"], 0.05 - scale * low, 1 - scale * high)
        return {"motors": throttle + scale * spread, "wanted_dps2": wanted}
