"""The quadcopters on which a policy for many aircraft is trained."""

from dataclasses import replace

import numpy as np

from harness.core.arrays import Floats
from harness.core.constants import GRAVITY_MPS2, RAD_S_PER_RPM
from harness.scenario.draw import Episodes, uniform


def on_any_aircraft(episodes: Episodes) -> Episodes:
    """These episodes, each on an aircraft of its own, with the payload scaled to its mass.

    Sizes and speeds follow the mass as they do from a Crazyflie to an X500, with a wide scatter.
    """

    def between(name: str, low: float, high: float) -> Floats:
        return np.asarray(low * (high / low) ** uniform(episodes.key, f"family {name}"))

    mass_kg, lift = between("mass", 0.02, 3.0), between("thrust to weight", 1.4, 5.5)
    size = mass_kg / 0.03
    arm_m = 0.028 * size**0.4 * between("arm", 0.8, 1.25)
    moment = mass_kg * arm_m**2 * between("inertia", 0.28, 0.5)
    hover_rpm = 18_400 * size**-0.24 * between("rpm", 0.78, 1.3)
    hover, top_rpm = hover_rpm * RAD_S_PER_RPM, hover_rpm * np.sqrt(lift)
    thrust_n, yaw_m = mass_kg * GRAVITY_MPS2 / 4, arm_m * between("yaw", 0.08, 0.27)
    idle, bend = between("idle", 0.005, 0.2), 1 - between("bend", 0.7, 1.2)
    rotor = {
        "speed.idle_rpm": top_rpm * idle,
        "speed.linear_rpm": top_rpm * (1 - idle + bend),
        "speed.square_rpm": -top_rpm * bend,
        "speed.root_rpm": 0 * size,
        "thrust_n_s2": thrust_n / hover**2,
        "torque_per_thrust_m": yaw_m,
        "inertia_kg_m2": 2 * yaw_m * thrust_n / hover * between("reaction", 0.04, 0.26),
        "lag_ms": between("lag", 25, 100),
        "drag_n_s2_m": between("drag", 0.08, 0.55) * mass_kg / 4 / hover,
        "thrust_gone_mps": 30 * size**0.22 * between("fade", 0.8, 1.3),
    }
    # A load may take only part of the thrust that is to spare.
    load_scale = 1000 * mass_kg / episodes.value("airframe.mass_g") * (lift - 1.4).clip(max=1)
    drawn = {
        "airframe.mass_g": 1000 * mass_kg,
        "airframe.arm_mm.0": 1000 * arm_m,
        "airframe.arm_mm.1": 1000 * arm_m,
        "airframe.inertia_kg_m2.0": moment,
        "airframe.inertia_kg_m2.1": moment * between("pitch", 0.85, 1.18),
        "airframe.inertia_kg_m2.2": 1.8 * moment,
        "payload.mass_g": episodes.value("payload.mass_g") * load_scale,
        **{f"payload.size_mm.{axis}": 400 * arm_m for axis in range(3)},
        **{f"airframe.rotor.{key}": values for key, values in rotor.items()},
    }
    return replace(episodes, drawn=episodes.drawn | drawn)
