"""Four rotors on a rigid body, stepped by Euler's method.

The equations are GymFC's, with the rotors' drag in their own plane at any attitude.
"""

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.compiled import LANES, Block, F, Layout, clip, per_lane, put, scalar, stage
from harness.scenario.draw import Episodes
from harness.sim import aircraft
from harness.sim.rotation import rotated, turned

DPS_PER_RAD_S, RPM_PER_RAD_S = F(180 / np.pi), F(30 / np.pi)

LAYOUT: Layout = {
    # State
    "rate": per_lane(3),  # rad/s
    "speed": per_lane(4),  # rad/s, of each rotor in its own direction, relative to the body
    "attitude": per_lane(4),  # w, x, y, z from body to world; only `turn_attitude` advances it
    # Inputs
    "applied": per_lane(4),  # motor commands as they reach the ESCs
    "supply": per_lane(),  # share of the nominal voltage
    "air": per_lane(3),  # m/s of the body through the air, in body axes
    "outside_torque": per_lane(3),  # N m
    # Outputs
    "torque": per_lane(3),
    "specific_force": per_lane(3),  # m/s² from the rotors, in body axes
    "spin_momentum": per_lane(),
    # Parameters
    "mass": per_lane(),
    "inverse_mass": per_lane(),
    "centre": per_lane(3),
    "inertia": per_lane(3, 3),
    "inverse_inertia": per_lane(3, 3),  # without the rotors' own about their shafts
    "rotor_at": per_lane(4, 2),
    "curve": per_lane(4),
    "thrust_factor": per_lane(4),
    "inverse_lag": per_lane(4),  # 1/s
    "lag_skew": per_lane(),  # the share of `inverse_lag` added in rising and taken off in falling
    "max_rise": per_lane(),
    "max_fall": per_lane(),
    "rotor_inertia": per_lane(),
    "torque_per_thrust": per_lane(),
    "drag": per_lane(),
    "rolling": per_lane(),
    "thrust_fade": per_lane(),  # per m/s
    # Shared by a block's episodes
    "spin": (np.float32, 4),
    "has_root": np.bool_,
}


def set_up_body(blocks: Array, episodes: Episodes, throttle: Floats) -> None:
    """At rest and level, with the rotors at the speed of `throttle`."""

    def rotor(key: str) -> Floats:
        return episodes.value(f"airframe.rotor.{key}")

    curve = aircraft.speed_curve(episodes)
    put_mass(blocks, "", aircraft.loaded_mass(episodes), episodes)
    arm_m = episodes.vector("airframe.arm_mm", 2) / 1000
    imbalance = 1 + episodes.vector("airframe.imbalance_pct", 4) / 100
    for name, values in {
        "speed": aircraft.settled_speed(curve, throttle)[:, None],
        "attitude": [[1, 0, 0, 0]],
        "supply": [1],
        "rotor_at": arm_m[:, None, :] * aircraft.ROTOR_SIDES,
        "curve": curve,
        "thrust_factor": rotor("thrust_n_s2")[:, None] * imbalance,
        "inverse_lag": 1000 / rotor("lag_ms")[:, None],
        "lag_skew": (rotor("fall_lag_ratio") - 1) / (rotor("fall_lag_ratio") + 1),
        "max_rise": rotor("max_rise_rad_s2"),
        "max_fall": rotor("max_fall_rad_s2"),
        "rotor_inertia": rotor("inertia_kg_m2"),
        "torque_per_thrust": rotor("torque_per_thrust_m"),
        "drag": rotor("drag_n_s2_m"),
        "rolling": rotor("rolling_n_s2"),
        "thrust_fade": 1 / rotor("thrust_gone_mps"),
    }.items():
        put(blocks, name, values)
    thrust_n = (blocks["thrust_factor"] * blocks["speed"] ** 2).sum(1)
    blocks["specific_force"][:, 2] = thrust_n / blocks["mass"]
    blocks["spin"] = aircraft.ROTOR_SPINS * (-1 if episodes.scenario.airframe.yaw_reversed else 1)
    blocks["has_root"] = curve[:, 3].any()


def put_mass(blocks: Array, prefix: str, body: aircraft.Mass, episodes: Episodes) -> None:
    # A rotor does not turn with the body about its own shaft.
    free = 4 * episodes.value("airframe.rotor.inertia_kg_m2")[:, None, None] * np.diag([0, 0, 1])
    put(blocks, f"{prefix}mass", body.mass_kg)
    put(blocks, f"{prefix}inverse_mass", 1 / body.mass_kg)
    put(blocks, f"{prefix}centre", body.centre_m)
    put(blocks, f"{prefix}inertia", body.inertia_kg_m2)
    put(blocks, f"{prefix}inverse_inertia", np.linalg.inv(body.inertia_kg_m2 - free))


@scalar
def settled_speed(b: Block, i: int, command: float, has_root: bool) -> float:
    """At the nominal voltage. Without `has_root`, the square root is taken to have no factor."""
    speed: float = b.curve[0, i] + command * (b.curve[1, i] + command * b.curve[2, i])
    if has_root:
        speed += np.sqrt(command) * b.curve[3, i]
    return speed


@stage
def move_body(b: Block) -> None:
    """Advance rotor speeds and body rates by one tick."""
    dt = b.dt
    for i in range(LANES):
        b.spin_momentum[i] = 0
        for a in range(3):
            b.torque[a, i] = b.outside_torque[a, i]
            b.specific_force[a, i] = 0

    has_root = b.has_root
    for m in range(4):
        spin = b.spin[m]
        for i in range(LANES):
            u, speed = b.applied[m, i], b.speed[m, i]
            target = settled_speed(b, i, u, has_root)
            wanted = (target * b.supply[i] - speed) * b.inverse_lag[m, i]
            accel = clip(wanted + b.lag_skew[i] * abs(wanted), -b.max_fall[i], b.max_rise[i])

            x = b.rotor_at[m, 0, i] - b.centre[0, i]
            y = b.rotor_at[m, 1, i] - b.centre[1, i]
            z = -b.centre[2, i]
            p, q, r = b.rate[0, i], b.rate[1, i], b.rate[2, i]
            vx = b.air[0, i] + q * z - r * y
            vy = b.air[1, i] + r * x - p * z
            vz = b.air[2, i] + p * y - q * x
            airspeed = np.sqrt(vx * vx + vy * vy + vz * vz)

            thrust = b.thrust_factor[m, i] * speed * speed
            drag, rolling = b.drag[i] * abs(speed), b.rolling[i] * abs(speed)
            fx, fy = -drag * vx, -drag * vy
            fz = thrust * max(F(1) - airspeed * b.thrust_fade[i], F(0))
            reaction = b.torque_per_thrust[i] * thrust + b.rotor_inertia[i] * accel
            b.torque[0, i] += y * fz - z * fy - rolling * vx
            b.torque[1, i] += z * fx - x * fz - rolling * vy
            b.torque[2, i] += x * fy - y * fx - spin * reaction
            b.specific_force[0, i] += fx
            b.specific_force[1, i] += fy
            b.specific_force[2, i] += fz
            b.spin_momentum[i] += spin * speed * b.rotor_inertia[i]
            b.speed[m, i] = speed + accel * dt

    spin = b.spin[0]
    for i in range(LANES):
        p, q, r = b.rate[0, i], b.rate[1, i], b.rate[2, i]
        j, c = b.inertia, b.inverse_inertia
        hx = j[0, 0, i] * p + j[0, 1, i] * q + j[0, 2, i] * r
        hy = j[0, 1, i] * p + j[1, 1, i] * q + j[1, 2, i] * r
        hz = j[0, 2, i] * p + j[1, 2, i] * q + j[2, 2, i] * r + b.spin_momentum[i]
        mx = (b.torque[0, i] - q * hz + r * hy) * dt
        my = (b.torque[1, i] - r * hx + p * hz) * dt
        mz = (b.torque[2, i] - p * hy + q * hx) * dt
        yaw_change = c[0, 2, i] * mx + c[1, 2, i] * my + c[2, 2, i] * mz
        b.rate[0, i] = p + c[0, 0, i] * mx + c[0, 1, i] * my + c[0, 2, i] * mz
        b.rate[1, i] = q + c[0, 1, i] * mx + c[1, 1, i] * my + c[1, 2, i] * mz
        b.rate[2, i] = r + yaw_change
        # Rotor speeds are relative to the body, so they change as it yaws under them.
        b.speed[0, i] -= spin * yaw_change
        b.speed[1, i] += spin * yaw_change
        b.speed[2, i] += spin * yaw_change
        b.speed[3, i] -= spin * yaw_change
        for a in range(3):
            b.specific_force[a, i] *= b.inverse_mass[i]


@stage
def turn_attitude(b: Block) -> None:
    """Advance the attitude by one tick."""
    dt, q = b.dt, b.attitude
    for i in range(LANES):
        x, y, z = b.rate[0, i] * dt, b.rate[1, i] * dt, b.rate[2, i] * dt
        q[0, i], q[1, i], q[2, i], q[3, i] = turned(q, i, x, y, z)


@scalar
def to_world(b: Block, i: int, x: float, y: float, z: float) -> tuple[float, float, float]:
    return rotated(b.attitude, i, F(1), x, y, z)


@scalar
def to_body(b: Block, i: int, x: float, y: float, z: float) -> tuple[float, float, float]:
    return rotated(b.attitude, i, F(-1), x, y, z)
