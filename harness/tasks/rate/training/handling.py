"""Losses for how a policy handles: its stability margins, its overshoot, and unasked thrust.

With its gains held as they are at some moment, the policy is a linear filter. The loop's frequency
response then follows from the aircraft's equations, and has a gradient by those gains.
"""

import numpy as np
import torch
from torch import Tensor

from harness.core.arrays import Array, Floats
from harness.scenario.draw import Episodes, ranges
from harness.sim import aircraft
from harness.sim.clock import physics_hz
from harness.tasks.rate.training.filters import FEATURES, IDLE, MIX, STATE, design_filters

# Training aims beyond 6 dB, 35° and 30 %, since a loss only makes a shortfall rare.
GAIN_MARGIN_DB, PHASE_MARGIN_DEG, OVERSHOOT = 7.5, 44.0, 0.14
REACHED = 0.95  # of a step, in the windows after that of its jump
FREE_LIFT = 0.01  # of full scale
_ROUNDNESS = 1.5  # of the region kept clear on a Nichols chart: 1 is a diamond, and 2 an ellipse
_LOWEST_HZ, _HIGHEST_HZ, _FREQUENCIES = 0.4, 450, 52


class LoopModel:
    """The loops of one batch of episodes, broken at the motor commands."""

    def __init__(self, episodes: Episodes, loop_hz: float) -> None:
        self.episodes = episodes
        hz = np.geomspace(_LOWEST_HZ, min(_HIGHEST_HZ, 0.45 * loop_hz), _FREQUENCIES)
        self._filters = torch.from_numpy(_filter_responses(hz, loop_hz))
        self._curve = aircraft.speed_curve(episodes)
        by_thrust, by_spin_up = _plant_responses(episodes, hz, loop_hz)
        self._by_thrust, self._by_spin_up = (
            torch.from_numpy(by_thrust),
            torch.from_numpy(by_spin_up),
        )

    def response(self, collective: Floats, gains: Tensor) -> tuple[Tensor, Tensor]:
        """The loop's gain, and that from the policy's past commands to its new ones.

        Both are [episodes, 3, frequencies]. `gains` are in commands per feature.
        """
        curve, command = self._curve, collective.clip(0.05, 1)
        slope = curve[:, 1] + 2 * command * curve[:, 2] + curve[:, 3] / (2 * np.sqrt(command))
        speed, slope = (
            torch.from_numpy(each).float()[:, None, None]
            for each in (aircraft.settled_speed(curve, command), slope.clip(1))
        )
        plant = slope * (speed * self._by_thrust + self._by_spin_up)
        parts = torch.view_as_complex((gains @ self._filters).view(len(gains), 2, 3, -1, 2))
        return plant * parts[:, 0] / (parts[:, 1] - 1), parts[:, 1]


def margin_shortfall(loop: Tensor, inner: Tensor) -> Tensor:
    """[episodes, 3]: 0 for a loop that has its margins, and 1 or more for one that oscillates."""

    def distance(loop: Tensor) -> Tensor:
        gain = (loop.abs() + 1e-9).log10().abs() * (20 / GAIN_MARGIN_DB)
        phase = (-loop).angle().abs() * (180 / np.pi / PHASE_MARGIN_DEG)
        return (gain**_ROUNDNESS + phase**_ROUNDNESS + 1e-6) ** (1 / _ROUNDNESS)

    nearest = distance(loop.detach()).argmin(2, keepdim=True)
    clear = distance(loop.gather(2, nearest)[..., 0])
    # Nyquist's criterion: as the frequency falls, 1 + L of a stable loop turns clockwise.
    closed = 1 + loop.detach()
    turned = (closed[..., :-1] * closed[..., 1:].conj()).angle().sum(2) + closed[..., -1].angle()
    # That holds for a policy that is stable by itself, as it is if this stays under 1.
    restless = (inner.real.amax(2) - 1).relu()
    return (1 - torch.where(turned > np.pi / 2, -clear, clear)).relu() + restless


def _filter_responses(hz: Floats, loop_hz: float) -> Array:
    """Of each feature to the gyro and to the policy's commands, as real numbers.

    The shape is [FEATURES, 2 sources × 3 axes × frequencies × 2 parts].
    """
    matrix = design_filters(loop_hz)[0]
    late = np.exp(-2j * np.pi * hz / loop_hz)[:, None, None]
    gyro, motors = matrix[STATE + 3 : STATE + 6], matrix[FEATURES : FEATURES + 4]
    sources = np.concatenate([gyro * np.ones_like(late), late * (MIX @ motors)], 1)
    responses = sources @ np.linalg.inv(np.eye(FEATURES) - late * matrix[:FEATURES])
    by_feature = np.ascontiguousarray(responses.transpose(2, 1, 0), np.complex64)
    return by_feature.view(np.float32).reshape(FEATURES, -1)


def _plant_responses(episodes: Episodes, hz: Floats, loop_hz: float) -> tuple[Array, Array]:
    """From a change of settled rotor speed to the gyro, [episodes, 3, frequencies].

    The first is through thrust, per rad/s of rotor speed, and the second through their inertia.
    """

    def rotor(key: str) -> Floats:
        return episodes.value(f"airframe.rotor.{key}")[:, None]

    # Latency above the scenario's median is itself a margin, and asks for no more.
    span = ranges(episodes.scenario).get("latency_ms")
    usual_ms = span.at(0.5) if span else episodes.scenario.latency_ms
    latency_ms = episodes.value("latency_ms").clip(max=usual_ms)[:, None]
    dt = 1 / physics_hz(loop_hz)
    delay_s = dt * np.floor((latency_ms + rotor("delay_ms")) / 1000 / dt + 0.5)
    s = 2j * np.pi * hz
    euler = (np.exp(s * dt) - 1) / dt  # what the simulator has in place of s
    speed = np.exp(-s * (delay_s + (1 / loop_hz - dt) / 2)) / (1 + euler * rotor("lag_ms") / 1000)
    speed /= 1 + (1 - np.exp(-s * dt)) / dt * rotor("esc_lag_ms") / 1000
    cutoff_hz = episodes.value("faults.gyro_lowpass.cutoff_hz", np.inf)[:, None]
    over_cutoff = 1j * (np.tan(np.pi * hz / loop_hz) * loop_hz / np.pi / cutoff_hz)
    sensed = (speed / (1 + 2**0.5 * over_cutoff + over_cutoff**2))[:, None]

    along, across = episodes.vector("airframe.arm_mm", 2).T / 1000
    levers_m = np.stack([across, along, rotor("torque_per_thrust_m")[:, 0]], 1)
    moments = np.diagonal(aircraft.loaded_mass(episodes).inertia_kg_m2, axis1=1, axis2=2)
    per_torque = np.degrees(4 / moments)
    by_thrust = (2 * rotor("thrust_n_s2") * levers_m * per_torque)[..., None] * sensed / euler
    by_spin_up = (rotor("inertia_kg_m2") * [0, 0, 1] * per_torque)[..., None] * sensed
    return by_thrust.astype(np.complex64), by_spin_up.astype(np.complex64)


def overshoot_excess(error_dps: Tensor, step_dps: Tensor) -> Tensor:
    """[episodes, 3]: how far a window's peak is over `OVERSHOOT`, as a share of the last step.

    Both are [ticks, episodes, 3], and a step of 0 is none.
    """
    per_step = torch.where(step_dps == 0, 0, step_dps.reciprocal())
    return ((-error_dps * per_step).amax(0) - OVERSHOOT).relu()


def undershoot_excess(error_dps: Tensor, step_dps: Tensor) -> Tensor:
    """Likewise, how far the peak is under `REACHED`, where the step is older than the window.

    Without this, never arriving would be a cheap way not to overshoot.
    """
    per_step = torch.where(step_dps == 0, 0, step_dps.reciprocal())
    older = (step_dps == step_dps[0]).all(0)
    return ((error_dps * per_step).amin(0) - (1 - REACHED)).relu() * older


def unasked_lift(motors: Tensor, throttle: Tensor) -> Tensor:
    """[episodes]: how far all four motors stay above what the throttle and the torques need.

    At low throttle, airmode turns commands that flicker into thrust. `motors` is a window's
    [ticks, episodes, 4], and `throttle` the highest in it.
    """
    means = torch.stack([part.mean(0) for part in motors.chunk(4)])
    above = (means.mean(2) - (1 - IDLE) * throttle).minimum(means.amin(2)) - IDLE
    return (above - FREE_LIFT).relu().mean(0)
