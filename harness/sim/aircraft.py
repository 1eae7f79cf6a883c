"""Each episode's aircraft in SI units: the airframe, its errors and its payload, combined."""

from dataclasses import dataclass

import numpy as np

from harness.core.arrays import Floats
from harness.core.constants import GRAVITY_MPS2, RAD_S_PER_RPM
from harness.scenario.draw import Episodes

# Rear right, front right, rear left, front left.
ROTOR_SIDES = np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]])
ROTOR_SPINS = np.array([-1, 1, 1, -1])  # +1 is anticlockwise from above


@dataclass(frozen=True)
class Mass:
    """A rigid body, about the point that it turns around."""

    mass_kg: Floats  # [N]
    centre_m: Floats  # [N, 3]: that point, from the middle of the rotors
    inertia_kg_m2: Floats  # [N, 3, 3]


def bare_mass(episodes: Episodes) -> Mass:
    """The airframe without its payload."""
    scale = 1 + episodes.value("faults.mass_error_pct") / 100
    moments = episodes.vector("airframe.inertia_kg_m2") * scale[:, None]
    moments = moments * (1 + episodes.vector("faults.inertia_error_pct") / 100)
    centre_m = episodes.vector("airframe.centre_of_mass_mm") / 1000
    return Mass(
        episodes.value("airframe.mass_g") / 1000 * scale,
        np.zeros_like(centre_m) if episodes.scenario.airframe.pivoted else centre_m,
        moments[:, :, None] * np.eye(3),
    )


def loaded_mass(episodes: Episodes) -> Mass:
    bare = bare_mass(episodes)
    payload_kg = episodes.value("payload.mass_g") / 1000
    total_kg = bare.mass_kg + payload_kg
    payload_m = (
        episodes.vector("airframe.centre_of_mass_mm") + episodes.vector("payload.offset_mm")
    ) / 1000
    centre_m = bare.centre_m
    if not episodes.scenario.airframe.pivoted:
        centre_m = centre_m + (payload_kg / total_kg)[:, None] * (payload_m - centre_m)
    inertia = (
        bare.inertia_kg_m2
        + point_inertia(bare.mass_kg, bare.centre_m - centre_m)
        + box_inertia(payload_kg, episodes.vector("payload.size_mm") / 1000)[:, :, None] * np.eye(3)
        + point_inertia(payload_kg, payload_m - centre_m)
    )
    return Mass(total_kg, centre_m, inertia)


def box_inertia(mass_kg: Floats, size_m: Floats) -> Floats:
    """The moments [N, 3] of a solid box about its centre."""
    squares = size_m**2
    return np.asarray(mass_kg[:, None] / 12 * (squares.sum(1, keepdims=True) - squares))


def point_inertia(mass_kg: Floats, at_m: Floats) -> Floats:
    """The parallel-axis term."""
    spread = (at_m**2).sum(1)[:, None, None] * np.eye(3) - at_m[:, :, None] * at_m[:, None, :]
    return np.asarray(mass_kg[:, None, None] * spread)


def speed_curve(episodes: Episodes) -> Floats:
    """[N, 4] in rad/s: the constant, and the factors of u, u² and √u."""
    terms = ("idle_rpm", "linear_rpm", "square_rpm", "root_rpm")
    rpm = np.stack([episodes.value(f"airframe.rotor.speed.{term}") for term in terms], 1)
    return rpm * RAD_S_PER_RPM


def settled_speed(curve: Floats, command: Floats) -> Floats:
    """Rotor speed in rad/s at one command an episode."""
    powers = np.stack([np.ones_like(command), command, command**2, np.sqrt(command)], 1)
    return np.asarray((curve * powers).sum(1))


def hover_speed(episodes: Episodes) -> Floats:
    """The rotor speed, in rad/s, that carries the loaded aircraft."""
    weight_n = loaded_mass(episodes).mass_kg * GRAVITY_MPS2
    return np.asarray(np.sqrt(weight_n / 4 / episodes.value("airframe.rotor.thrust_n_s2")))


def hover_throttle(episodes: Episodes, load: Floats | float = 1.0) -> Floats:
    """The command that lifts `load` times the weight, or 1 if none does."""
    curve, needed = speed_curve(episodes), hover_speed(episodes) * np.sqrt(load)
    command = np.full(len(episodes), 0.5)
    for halving in range(2, 18):
        command += np.sign(needed - settled_speed(curve, command)) / 2**halving
    return command


def thrust_to_weight(episodes: Episodes) -> Floats:
    """Of the loaded aircraft, at full command."""
    top = settled_speed(speed_curve(episodes), np.ones(len(episodes)))
    return np.asarray((top / hover_speed(episodes)) ** 2)


def authority_dps2(episodes: Episodes) -> Floats:
    """[N, 3]: the settled angular acceleration per unit command to each motor, about hover."""
    curve, hover = speed_curve(episodes), hover_throttle(episodes)
    above, below = (settled_speed(curve, hover * share) for share in (1.01, 0.99))
    thrust_n = episodes.value("airframe.rotor.thrust_n_s2") * (above**2 - below**2) / (0.02 * hover)
    along, across = episodes.vector("airframe.arm_mm", 2).T / 1000
    levers_m = np.stack([across, along, episodes.value("airframe.rotor.torque_per_thrust_m")], 1)
    moments = np.diagonal(loaded_mass(episodes).inertia_kg_m2, axis1=1, axis2=2)
    return np.asarray(np.degrees(4 * thrust_n[:, None] * levers_m / moments))
