"""The airframe that has a flight's dynamics.

A log gives only ratios of torque to inertia. Mass and size set the torques, and the inertias then
follow; without them any values serve, as long as nothing is attached to the aircraft.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.core.arrays import Floats
from harness.core.constants import GRAVITY_MPS2, RAD_S_PER_RPM
from harness.core.errors import InputError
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
    Dynamics,
)
from harness.logs.twin.flight import Flight
from harness.logs.twin.residual import Turbulence
from harness.scenario.common import FORMAT

DETERMINED_WITHIN = 1.1  # a value whose 95 % interval is wider than this factor becomes a range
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


def rounded(value: Any) -> Any:
    """Four significant figures, which is more than any fit knows."""
    return [rounded(each) for each in value] if np.ndim(value) else float(f"{value:.4g}")


def between(low: float, high: float) -> Any:
    ends = rounded([low, high])
    return {"uniform": ends} if ends[0] < ends[1] else ends[0]


def twin_airframe(
    dynamics: Dynamics,
    turbulence: Turbulence,
    flight: Flight,
    loop_delay_ms: float,
    scale: Scale | None,
    reach: float,
) -> dict[str, Any]:
    """An airframe file's content. The modelled controller supplies `loop_delay_ms` of the delay.

    Each range is a 95 % interval, whose end that is nearer to oscillation is moved by `reach`: 1
    leaves it, 0 puts it at the best estimate, and −1 at the other end.
    """
    mass_kg, arm_m, rotor = (scale or STAND_IN).mass_g / 1000, dynamics.arm_m, dynamics.rotor
    speed = RAD_S_PER_RPM * dynamics.hover_rpm
    speed_a_command = RAD_S_PER_RPM * rotor.rpm_a_command(dynamics.hover)
    thrust_n_s2 = _load_g(dynamics, flight) * mass_kg * GRAVITY_MPS2 / (4 * speed**2)
    thrust_a_command = 8 * thrust_n_s2 * speed * speed_a_command  # of the four rotors together
    radians = np.radians(dynamics.values)
    roll, pitch = thrust_a_command * arm_m / radians[[ROLL, PITCH]]
    yaw = FLATNESS * (roll + pitch)

    def uncertain(value: float, which: int, low: float = 1, high: float = 1) -> Any:
        factor = dynamics.spread[which] if dynamics.spread[which] > DETERMINED_WITHIN else 1
        return between(value / factor**low, value * factor**high)

    def limit(which: int) -> Any:
        """A limit that the flight never reached may be any higher, but no lower."""
        return uncertain(RAD_S_PER_RPM * dynamics.values[which], which, low=0)

    rotor_inertia = radians[SPIN_UP] * yaw / (4 * speed_a_command)
    drag = dynamics.values[DAMPING] * yaw / (8 * speed * arm_m**2)
    delays_ms: Floats = dynamics.values[DELAY] * dynamics.spread[DELAY] ** np.array([-1, reach])
    delays_ms = np.clip(delays_ms - loop_delay_ms, 0, 50)
    return {
        "format": FORMAT,
        "mass_g": rounded(1000 * mass_kg),
        "arm_mm": rounded([1000 * arm_m] * 2),
        "inertia_kg_m2": [
            uncertain(roll, ROLL, low=reach),
            uncertain(pitch, PITCH, low=reach),
            rounded(yaw + 4 * rotor_inertia),
        ],
        "yaw_reversed": dynamics.yaw_reversed,
        "rotor": {
            "speed": {
                "idle_rpm": rounded(rotor.idle_rpm),
                "linear_rpm": rounded(rotor.linear_rpm),
                "square_rpm": rounded(-rotor.bend * rotor.linear_rpm),
            },
            "thrust_n_s2": rounded(thrust_n_s2),
            "torque_per_thrust_m": uncertain(radians[YAW] * yaw / thrust_a_command, YAW),
            "inertia_kg_m2": uncertain(rotor_inertia, SPIN_UP, high=reach),
            "lag_ms": uncertain(dynamics.values[LAG], LAG, low=reach),
            "delay_ms": between(*delays_ms),
            "max_rise_rad_s2": limit(RISE),
            "max_fall_rad_s2": limit(FALL),
            "drag_n_s2_m": uncertain(drag, DAMPING),
            "rolling_n_s2": rounded(_ROLLING_PER_DRAG_M * drag),
            "thrust_gone_mps": THRUST_GONE_MPS,
        },
        "imbalance_pct": rounded(np.round(100 * (dynamics.thrust_share - 1), 1)),
        "turbulence": {
            "accel_dps2": rounded(turbulence.accel_dps2),
            "corner_hz": rounded(turbulence.corner_hz),
        },
        "scale_known": scale is not None,
    }


def _load_g(dynamics: Dynamics, flight: Flight) -> float:
    """Thrust over weight at the flight's median command, or 1 without an accelerometer."""
    if "accel_g" not in flight.signals:
        return 1.0
    rpm = dynamics.rpm(flight)
    thrust = np.mean((rpm / dynamics.hover_rpm) ** 2 * dynamics.thrust_share, axis=1)
    usual = flight.valid & (np.abs(thrust - 1) < 0.3)
    load = np.median(flight["accel_g"][usual, 2] / thrust[usual]) if usual.any() else 1.0
    return float(load) if 0.5 < load < 3 else 1.0
