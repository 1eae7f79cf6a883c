"""The control law of both baselines, for a block of aircraft.

`geometric` is the controller of Lee, Leok and McClamroch (2010), with tilt put before heading. It
feeds the path forward up to its snap, with the rotors' drag as Faessler, Franchi and Scaramuzza
(2018) do. `indi` adds the incremental loops of Tal and Karaman (2021): it measures the force and
the torque that the rotors' speeds do not explain, and cancels them.
"""

import numpy as np

from harness.core.compiled import LANES, Block, F, block_dtype, clip, per_lane, scalar, stage
from harness.core.constants import GRAVITY_MPS2, RAD_S_PER_RPM
from harness.core.position_inputs import OBSERVED_WIDTH, STARTS
from harness.sim.aircraft import ROTOR_SIDES
from harness.sim.body import DPS_PER_RAD_S, settled_speed
from harness.sim.rotation import rotated

_POSITION, _VELOCITY, _ATTITUDE, _GYRO, _TARGET, _SPEED, _ACCEL, _JERK, _SNAP, _RPM, _FELT = (
    STARTS.values()
)
_SIDES = ROTOR_SIDES.astype(np.float32)
_G, _RAD_PER_DEG = F(GRAVITY_MPS2), F(1) / DPS_PER_RAD_S
_MOST_RETURN_MPS = 2.0  # towards the path, from far away
_MOST_YAW_SHARE = 0.2  # of each rotor's thrust in a hover

LAW = block_dtype(
    {
        "observed": per_lane(OBSERVED_WIDTH),
        "output": per_lane(4),
        # State
        "attitude": per_lane(4),
        "integral": per_lane(3),  # m/s²
        "speed": per_lane(4),  # rad/s, which the commands so far should have given the rotors
        "yaw_torque": per_lane(),  # the part that the propellers' drag is to give
        "unexplained": per_lane(2, 3),  # m/s² in world axes, after one filter and after two
        "predicted_rate": per_lane(2),
        # From one stage to the next
        "drag_per_s": per_lane(),
        "lift_share": per_lane(),  # of the thrust that the rotors give in still air
        "force": per_lane(3, 3),  # m/s² that thrust should give, and its two derivatives
        "thrust": per_lane(),  # N
        "wanted_rate": per_lane(3),
        "torque": per_lane(3),
        "unexplained_torque": per_lane(2),
        "wanted_speed": per_lane(4),
        # The airframe
        "mass": per_lane(),
        "inertia": per_lane(3),
        "lever": per_lane(3),  # m: of a rotor's thrust in roll, pitch and yaw
        "centre": per_lane(2),
        "curve": per_lane(4),
        "thrust_factor": per_lane(),
        "speed_range": per_lane(2),
        "most_change": per_lane(2),  # rad/s in a tick, falling and rising
        "lag_step": per_lane(),
        "yaw_step": per_lane(),
        "drag": per_lane(),
        "thrust_fade": per_lane(),
        # The tune
        "lag_s": per_lane(),  # from a command to its thrust, with the lead
        "lead": per_lane(),
        "position_gain": per_lane(3),  # 1/s, to a velocity
        "velocity_gain": per_lane(3),
        "integral_gain": per_lane(3),
        "attitude_gain": per_lane(3),
        "rate_gain": per_lane(3),
        "filter_rad_s": per_lane(),
        # Shared by a block's aircraft
        "dt": np.float32,
        "spin": (np.float32, 4),
        "incremental": np.bool_,
        "gives_rates": np.bool_,
    }
)


@scalar
def _explain(b: Block, i: int) -> None:
    """Update the force and the torque that the measured rotor speeds do not account for."""
    o, q, gain = b.observed, b.attitude, b.filter_rad_s[i] * b.dt
    total, roll, pitch = F(0), F(0), F(0)
    for m in range(4):
        speed = o[_RPM + m, i] * F(RAD_S_PER_RPM)
        thrust = b.thrust_factor[i] * speed * speed * b.lift_share[i]
        total += thrust
        roll += thrust * (_SIDES[m, 1] * b.lever[0, i] - b.centre[1, i])
        pitch -= thrust * (_SIDES[m, 0] * b.lever[1, i] - b.centre[0, i])
    vx, vy, _ = rotated(q, i, F(-1), o[_VELOCITY, i], o[_VELOCITY + 1, i], o[_VELOCITY + 2, i])
    fx, fy = o[_FELT, i] + b.drag_per_s[i] * vx, o[_FELT + 1, i] + b.drag_per_s[i] * vy
    x, y, z = rotated(q, i, F(1), fx, fy, o[_FELT + 2, i] - total / b.mass[i])
    # A rope that snaps tight gives a blow that is over before any thrust could answer it.
    b.unexplained[0, 0, i] += gain * (clip(x, -_G, _G) - b.unexplained[0, 0, i])
    b.unexplained[0, 1, i] += gain * (clip(y, -_G, _G) - b.unexplained[0, 1, i])
    b.unexplained[0, 2, i] += gain * (clip(z, F(-2) * _G, _G) - b.unexplained[0, 2, i])
    for a in range(3):
        b.unexplained[1, a, i] += gain * (b.unexplained[0, a, i] - b.unexplained[1, a, i])
    for a in range(2):
        surprise = b.filter_rad_s[i] * (o[_GYRO + a, i] * _RAD_PER_DEG - b.predicted_rate[a, i])
        b.unexplained_torque[a, i] = surprise * b.inertia[a, i]
        b.predicted_rate[a, i] += ((pitch if a else roll) / b.inertia[a, i] + surprise) * b.dt


@stage
def _want_force(b: Block) -> None:
    o, dt = b.observed, b.dt
    for i in range(LANES):
        for m in range(4):
            b.attitude[m, i] = o[_ATTITUDE + m, i]
        b.drag_per_s[i] = b.drag[i] * (
            b.speed[0, i] + b.speed[1, i] + b.speed[2, i] + b.speed[3, i]
        )
        x, y, z = o[_VELOCITY, i], o[_VELOCITY + 1, i], o[_VELOCITY + 2, i]
        b.lift_share[i] = max(F(1) - np.sqrt(x * x + y * y + z * z) * b.thrust_fade[i], F(0.3))
    for i in range(LANES if b.incremental else 0):
        _explain(b, i)
    for a in range(3):
        gravity = _G if a == 2 else F(0)
        for i in range(LANES):
            back = b.position_gain[a, i] * (o[_TARGET + a, i] - o[_POSITION + a, i])
            back = clip(back, F(-_MOST_RETURN_MPS), F(_MOST_RETURN_MPS))
            grown = b.integral[a, i] + b.integral_gain[a, i] * clip(back, F(-0.7), F(0.7)) * dt
            b.integral[a, i] = clip(grown, F(-0.5) * _G, F(0.5) * _G + gravity)
            feedback = b.velocity_gain[a, i] * (back + o[_SPEED + a, i] - o[_VELOCITY + a, i])
            drag = b.drag_per_s[i]
            b.force[0, a, i] = (
                clip(feedback, F(-0.7) * _G, F(0.7) * _G)
                + b.integral[a, i]
                + (o[_ACCEL + a, i] + gravity + drag * o[_SPEED + a, i])
                - b.unexplained[1, a, i]
            )
            b.force[1, a, i] = o[_JERK + a, i] + drag * o[_ACCEL + a, i]
            b.force[2, a, i] = o[_SNAP + a, i] + drag * o[_JERK + a, i]


@stage
def _want_torque(b: Block) -> None:
    o, q, f, gives_rates = b.observed, b.attitude, b.force, F(b.gives_rates)
    for i in range(LANES):
        # Height comes first where there is too little thrust.
        top = b.speed_range[1, i]
        most = F(4) * b.thrust_factor[i] * top * top * b.lift_share[i] / b.mass[i]
        fx, fy, fz = f[0, 0, i], f[0, 1, i], max(min(f[0, 2, i], most), F(0.2) * _G)
        room = min(max(most * most - fz * fz, F(0.1) * fz * fz), F(16) * fz * fz)
        kept = min(np.sqrt(room / (fx * fx + fy * fy + F(1e-9))), F(1))
        x, y, z = rotated(q, i, F(-1), kept * fx, kept * fy, fz)
        x1, y1, z1 = rotated(q, i, F(-1), f[1, 0, i], f[1, 1, i], f[1, 2, i])
        x2, y2, z2 = rotated(q, i, F(-1), f[2, 0, i], f[2, 1, i], f[2, 2, i])
        _, _, climb = rotated(q, i, F(-1), o[_SPEED, i], o[_SPEED + 1, i], o[_SPEED + 2, i])
        along = z + b.lag_s[i] * z1 - b.drag_per_s[i] * climb  # there is no drag along the shafts
        b.thrust[i] = b.mass[i] * max(along, F(0.1) * _G) / b.lift_share[i]

        # How fast the force turns, and how fast that changes.
        per_size2 = F(1) / (x * x + y * y + z * z)
        roll, pitch = (y * z1 - z * y1) * per_size2, (z * x1 - x * z1) * per_size2
        growth = F(2) * (x * x1 + y * y1 + z * z1) * per_size2
        roll1 = (y * z2 - z * y2) * per_size2 - growth * roll
        pitch1 = (z * x2 - x * z2) * per_size2 - growth * pitch

        # Twice the sine of half the angle, which goes on growing past a right angle.
        per_size = np.sqrt(per_size2)
        per_size *= np.sqrt(F(2) / max(F(1) + z * per_size, F(1e-3)))
        twist = F(2) * q[3, i] / np.sqrt(q[0, i] * q[0, i] + q[3, i] * q[3, i] + F(1e-6))
        ahead_s = b.lag_s[i] * gives_rates  # a rate loop takes no angular acceleration
        b.wanted_rate[0, i] = roll + ahead_s * roll1 - b.attitude_gain[0, i] * y * per_size
        b.wanted_rate[1, i] = pitch + ahead_s * pitch1 + b.attitude_gain[1, i] * x * per_size
        b.wanted_rate[2, i] = b.attitude_gain[2, i] * (twist if q[0, i] < F(0) else -twist)
        b.torque[0, i], b.torque[1, i], b.torque[2, i] = roll1, pitch1, F(0)
    for a in range(3):
        for i in range(LANES):
            error = b.wanted_rate[a, i] - o[_GYRO + a, i] * _RAD_PER_DEG
            b.torque[a, i] = b.inertia[a, i] * (b.torque[a, i] + b.rate_gain[a, i] * error)


@stage
def _want_speeds(b: Block) -> None:
    for i in range(LANES):
        most = F(_MOST_YAW_SHARE) * b.mass[i] * _G * b.lever[2, i]
        turning = b.yaw_torque[i] + b.yaw_step[i] * (b.torque[2, i] - b.yaw_torque[i])
        b.yaw_torque[i] = clip(turning, -most, most)
        roll = b.torque[0, i] - b.unexplained_torque[0, i] + b.centre[1, i] * b.thrust[i]
        pitch = b.torque[1, i] - b.unexplained_torque[1, i] - b.centre[0, i] * b.thrust[i]
        b.torque[0, i], b.torque[1, i] = roll / b.lever[0, i], pitch / b.lever[1, i]
        b.torque[2, i] = b.yaw_torque[i] / b.lever[2, i]
    turns = F(not b.gives_rates)
    for m in range(4):
        across, along, spin = turns * _SIDES[m, 1], turns * _SIDES[m, 0], turns * b.spin[m]
        for i in range(LANES):
            share = across * b.torque[0, i] - along * b.torque[1, i] - spin * b.torque[2, i]
            speed = np.sqrt(max(b.thrust[i] + share, F(0)) / (F(4) * b.thrust_factor[i]))
            # Asking for more than the change that is wanted makes the rotor's lag shorter.
            b.wanted_speed[m, i] = b.speed[m, i] + b.lead[i] * (speed - b.speed[m, i])
    w = b.wanted_speed
    for i in range(LANES):
        # Turning comes before thrust: all four are moved together until they fit, if they can.
        over = max(w[0, i], w[1, i], w[2, i], w[3, i]) - b.speed_range[1, i]
        under = b.speed_range[0, i] - min(w[0, i], w[1, i], w[2, i], w[3, i])
        shift = F(0.5) * (under - over) if over + under > F(0) else clip(F(0), under, -over)
        for m in range(4):
            w[m, i] = clip(w[m, i] + shift, b.speed_range[0, i], b.speed_range[1, i])


@stage
def steer(b: Block) -> None:
    """Turn `observed` into `output`: motor commands, or rates in deg/s and the throttle."""
    _want_force(b)
    _want_torque(b)
    _want_speeds(b)
    for m in range(4):
        for i in range(LANES):
            wanted, (low, high) = b.wanted_speed[m, i], (b.speed_range[0, i], b.speed_range[1, i])
            u = (wanted - low) / (high - low)
            for _ in range(2):  # Newton's method
                root = np.sqrt(u + F(1e-4))
                slope = b.curve[1, i] + F(2) * u * b.curve[2, i] + F(0.5) * b.curve[3, i] / root
                miss = settled_speed(b, i, u, True) - wanted
                u = clip(u - miss / max(slope, F(0.1) * high), F(0), F(1))
            b.output[m, i] = u
            change = b.lag_step[i] * (wanted - b.speed[m, i])
            b.speed[m, i] += clip(change, -b.most_change[0, i], b.most_change[1, i])
    for a in range(3 if b.gives_rates else 0):
        for i in range(LANES):
            b.output[a, i] = b.wanted_rate[a, i] * DPS_PER_RAD_S
