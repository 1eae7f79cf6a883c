"""The airframe that has a flight's dynamics.

A log gives only ratios of torque to inertia. Mass and size set the torques, and the inertias then
follow; without them any values serve, as long as nothing is attached to the aircraft.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from harness.core.constants import GRAVITY_MPS2, RAD_S_PER_RPM
from harness.core.errors import InputError
from harness.jobs.twin.model import Twin
from harness.logs.twin.dynamics import (
    DAMPING,
    DELAY,
    FALL,
    FLATNESS,
    LAG,
    PITCH,
    RISE,
    ROLL,
    SPIN_UP,
    THRUST_GONE_MPS,
    YAW,
)
from harness.scenario.common import FORMAT

DETERMINED_WITHIN = 1.1  # a value whose spread is more than this factor becomes a range
_ROLLING_PER_DRAG_M = 0.0125  # as for NF1


@dataclass(frozen=True)
class Scale:
    mass_g: float
    size_mm: float  # from a motor to the one diagonally opposite

    @property
    def arm_m(self) -> float:
        return float(self.size_mm / 1000 / np.sqrt(8))


STAND_IN = Scale(500.0, 220.0)


def given_scale(mass_g: float | None, size_mm: float | None) -> Scale | None:
    if mass_g is None and size_mm is None:
        return None
    if mass_g is None or size_mm is None:
        raise InputError("give both --mass-g and --size-mm, or neither")
    for option, value, low, high in (
        ("--mass-g", mass_g, 10, 30_000),
        ("--size-mm", size_mm, 40, 2000),
    ):
        if not low <= value <= high:
            raise InputError(f"{option}: {value:g} is outside {low} to {high:,}; mind the unit")
    return Scale(mass_g, size_mm)


def rounded(value: float) -> float:
    """Four significant figures, which is more than any fit knows."""
    return float(f"{value:.4g}")


def each_rounded(values: Iterable[float]) -> list[float]:
    return [rounded(value) for value in values]


def between(low: float, high: float) -> float | dict[str, list[float]]:
    ends = each_rounded([low, high])
    return {"uniform": ends} if ends[0] < ends[1] else ends[0]


def twin_airframe(twin: Twin, scale: Scale | None, reach: float) -> dict[str, object]:
    """An airframe file's content. Its ranges span the share `reach` of each value's spread."""
    dynamics, turbulence, noise = twin.dynamics, twin.turbulence, twin.noise
    mass_kg, arm_m, rotor = (scale or STAND_IN).mass_g / 1000, dynamics.arm_m, dynamics.rotor
    speed = RAD_S_PER_RPM * dynamics.hover_rpm
    speed_a_command = RAD_S_PER_RPM * rotor.rpm_a_command(dynamics.hover)
    thrust_n_s2 = dynamics.hover_load * mass_kg * GRAVITY_MPS2 / (4 * speed**2)
    thrust_a_command = 8 * thrust_n_s2 * speed * speed_a_command  # of the four rotors together
    radians = np.radians(dynamics.values)
    roll, pitch = thrust_a_command * arm_m / radians[[ROLL, PITCH]]
    yaw = FLATNESS * (roll + pitch)

    spread = np.where(dynamics.spread > DETERMINED_WITHIN, dynamics.spread**reach, 1)

    def uncertain(value: float, which: int) -> object:
        return between(value / spread[which], value * spread[which])

    def limit(which: int) -> object:
        """A limit that the flight never reached may be any higher, but no lower."""
        least = RAD_S_PER_RPM * dynamics.values[which]
        return between(least, least * spread[which])

    rotor_inertia = radians[SPIN_UP] * yaw / (4 * speed_a_command)
    drag = dynamics.values[DAMPING] * yaw / (8 * speed * arm_m**2)
    changes_ms = dynamics.values[DELAY] * (spread[DELAY] ** np.array([-1, 1]) - 1)
    delays_ms = np.clip(twin.rotor_delay_ms + changes_ms, 0, 50)
    dead_ms = np.floor(delays_ms[0])  # whole ticks, and the ESC's lag makes up the rest
    frame_noise: dict[str, object] = {"broadband_dps": each_rounded(noise.broadband_dps)}
    if noise.resonance_dps.any():
        frame_noise["resonance_dps"] = each_rounded(noise.resonance_dps)
        frame_noise["resonance_hz"] = rounded(noise.resonance_hz)
    return {
        "format": FORMAT,
        "mass_g": rounded(1000 * mass_kg),
        "arm_mm": [rounded(1000 * arm_m)] * 2,
        "inertia_kg_m2": [
            uncertain(roll, ROLL),
            uncertain(pitch, PITCH),
            rounded(yaw + 4 * rotor_inertia),
        ],
        "yaw_reversed": dynamics.yaw_reversed,
        "rotor": {
            "speed": {
                "idle_rpm": rounded(rotor.idle_rpm),
                "linear_rpm": between(*rotor.linear_rpm * np.array(twin.charge)),
                "square_rpm": rounded(-rotor.bend * rotor.linear_rpm),
            },
            "thrust_n_s2": rounded(thrust_n_s2),
            "torque_per_thrust_m": uncertain(radians[YAW] * yaw / thrust_a_command, YAW),
            "inertia_kg_m2": uncertain(rotor_inertia, SPIN_UP),
            "lag_ms": uncertain(dynamics.values[LAG], LAG),
            "fall_lag_ratio": rounded(rotor.fall_lag_ratio),
            "delay_ms": rounded(dead_ms),
            "esc_lag_ms": between(*delays_ms - dead_ms),
            "max_rise_rad_s2": limit(RISE),
            "max_fall_rad_s2": limit(FALL),
            "drag_n_s2_m": uncertain(drag, DAMPING),
            "rolling_n_s2": rounded(_ROLLING_PER_DRAG_M * drag),
            "thrust_gone_mps": THRUST_GONE_MPS,
        },
        "imbalance_pct": each_rounded(np.round(100 * (dynamics.thrust_share - 1), 1)),
        "turbulence": {
            "accel_dps2": each_rounded(turbulence.accel_dps2),
            "corner_hz": each_rounded(turbulence.corner_hz),
            "follows_thrust_pct": round(100 * turbulence.follows_thrust),
            "wash_pct": min(round(100 * turbulence.wash), 10_000),
        },
        "frame_noise": frame_noise,
        "scale_known": scale is not None,
    }
