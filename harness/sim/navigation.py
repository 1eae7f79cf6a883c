"""Where a free-flying aircraft believes that it is: by motion capture, or by an IMU and a GPS.

The estimator integrates the gyro and the accelerometer each millisecond. A fix is compared with the
estimate of the moment when it was taken, and corrects position, velocity, tilt and the gyro's bias
by fixed gains. Corrections are paid out gradually, as an autopilot's output filter does.
"""

import numpy as np

from harness.core.arrays import Array
from harness.core.compiled import LANES, Block, F, Layout, per_lane, put, scalar, stage
from harness.core.constants import GRAVITY_MPS2
from harness.scenario.draw import Episodes, standard_normal
from harness.scenario.navigation import MAX_GPS_DELAY_MS, MOST_GPS_HZ
from harness.sim.body import DPS_PER_RAD_S
from harness.sim.clock import NEVER_MS, Stream
from harness.sim.faults import active
from harness.sim.random import normal, salt, uniform
from harness.sim.rotation import rotated, turned
from harness.sim.sensors import switch_on

_MOCAP, _GPS = int(Stream.MOTION_CAPTURE), int(Stream.GPS)
_MOCAP_NOISE = np.repeat(np.array([0.001, 0.01, 0.002], np.float32), 3)  # m, m/s and rad
_MOCAP_MS = 5  # for which one error lasts, whatever the loop rate
_COMPASS_RAD = 0.02

# An error, or a correction, is position, velocity and a small turn, each in world axes.
_VELOCITY, _TURN, _ERRORS = 3, 6, 9
_FIX = 7  # position, velocity and heading
_IN_FLIGHT = MOST_GPS_HZ * MAX_GPS_DELAY_MS // 1000 + 2  # the most fixes on their way
_PAYING_MS = 150
# Velocity, tilt and bias form a loop with a pair of poles here, and a slower one for the bias.
_POLES_RAD_S, _BIAS_RAD_S, _POSITION_RAD_S, _HEADING_RAD_S = 0.7, 0.15, 0.4, 0.6

LAYOUT: Layout = {
    # What a controller is told
    "believed_position": per_lane(3),
    "believed_velocity": per_lane(3),
    "believed_attitude": per_lane(4),
    "mocap_error": per_lane(_ERRORS),
    # The estimator
    "uses_gps": per_lane(),
    "inertial_position": per_lane(3, dtype=np.float64),
    "inertial_velocity": per_lane(3),
    "inertial_attitude": per_lane(4),
    "inertial_bias": per_lane(3),  # rad/s
    "owed": per_lane(_ERRORS),  # corrections that are not paid out yet
    "corrected": per_lane(_FIX, dtype=np.float64),  # the sum of all corrections
    "innovations": per_lane(_IN_FLIGHT, _FIX, dtype=np.float64),
    # The receiver
    "gps_period_ms": per_lane(dtype=np.int32),
    "gps_delay_ms": per_lane(dtype=np.int32),
    "gps_taken": per_lane(dtype=np.int32),  # fixes so far
    "gps_arrived": per_lane(dtype=np.int32),
    "gps_white": per_lane(_FIX),
    "gps_drift": per_lane(3),
    "gps_drift_keep": per_lane(),
    "gps_drift_kick": per_lane(3),
    "gps_jump": per_lane(3),
    "gps_error": per_lane(_FIX),  # of the latest fix
    # Shared by a block's episodes
    "mocap_frame": np.int32,
    "has_gps": np.bool_,
    "next_gps_ms": np.int32,
}


def set_up_navigation(blocks: Array, episodes: Episodes) -> None:
    """The estimator starts settled: true, but for the slow part of the GPS's error."""

    def gps(key: str) -> Array:
        return episodes.value(f"sensors.gps.{key}")

    horizontal_m = episodes.value("noise.gps_m") / np.sqrt(2)
    if not horizontal_m.any():
        return
    switch_on(blocks, episodes, "accel_mps2")
    rms_m = np.stack([horizontal_m, horizontal_m, gps("height_m")], 1)
    slow = gps("drift_pct")[:, None] / 100
    period_ms = np.rint(1000 / gps("rate_hz"))
    keep = np.exp(-period_ms / 1000 / gps("drift_s"))
    start = np.stack([standard_normal(episodes.key, f"gps drift {a}") for a in range(3)], 1)
    white = [*(rms_m * np.sqrt(1 - slow**2)).T, *[gps("velocity_mps")] * 3, 0 * keep + _COMPASS_RAD]
    heading = np.radians(episodes.value("faults.gps_jump.heading_deg"))
    side = np.stack([np.cos(heading), np.sin(heading), 0 * heading], 1)
    for name, values in {
        "uses_gps": horizontal_m > 0,
        "gps_period_ms": period_ms,
        "gps_delay_ms": np.rint(gps("delay_ms")),
        "gps_white": np.stack(white, 1),
        "gps_drift": rms_m * slow * start,
        "gps_drift_keep": keep,
        "gps_drift_kick": rms_m * slow * np.sqrt(1 - keep**2)[:, None],
        "gps_jump": episodes.value("faults.gps_jump.size_m")[:, None] * side,
    }.items():
        put(blocks, name, values)
    blocks["gps_error"][:, :3] = blocks["gps_drift"]
    blocks["inertial_position"] = blocks["position"] + blocks["gps_drift"]
    blocks["inertial_velocity"] = blocks["velocity"]
    blocks["inertial_attitude"] = blocks["attitude"]
    blocks["has_gps"] = blocks["uses_gps"].any(1)


@scalar
def _take_fix(b: Block, i: int) -> None:
    """Keep how far this fix is from the estimate, as it would be without any correction."""
    number, key = b.gps_taken[i], b.key[i]
    b.gps_taken[i] += 1
    kept = b.innovations[number % _IN_FLIGHT]
    for k in range(_FIX):
        b.gps_error[k, i] = b.gps_white[k, i] * normal(key, salt(_GPS + k, number))
    for a in range(3):
        kick = b.gps_drift_kick[a, i] * normal(key, salt(_GPS + _FIX + a, number))
        b.gps_drift[a, i] = b.gps_drift[a, i] * b.gps_drift_keep[i] + kick
        b.gps_error[a, i] += b.gps_drift[a, i] + b.gps_jump[a, i] * active(b.gps_jump_ms, i, b.ms)
        kept[a, i] = b.position[a, i] - b.inertial_position[a, i] - b.owed[a, i]
        kept[3 + a, i] = b.velocity[a, i] - b.inertial_velocity[a, i] - b.owed[_VELOCITY + a, i]
    # The turn about the vertical that takes the estimated attitude to the true one.
    q, e = b.attitude, b.inertial_attitude
    twist = q[3, i] * e[0, i] - q[0, i] * e[3, i] - q[1, i] * e[2, i] + q[2, i] * e[1, i]
    kept[6, i] = 2 * twist - b.owed[_TURN + 2, i]
    for k in range(_FIX):
        kept[k, i] += b.corrected[k, i] + b.gps_error[k, i]


@scalar
def _receive_fix(b: Block, i: int) -> None:
    number = b.gps_arrived[i]
    b.gps_arrived[i] += 1
    chance = b.gps_dropout_loss[i] * active(b.gps_dropout_ms, i, b.ms)
    if uniform(b.key[i], salt(_GPS + _FIX + 3, number)) < chance:
        return
    period_s = b.gps_period_ms[i] / 1000
    kept, x, y, z = b.innovations[number % _IN_FLIGHT], 0.0, 0.0, 0.0
    for k in range(_FIX):
        error = kept[k, i] - b.corrected[k, i]
        per_s = _POSITION_RAD_S if k < 3 else 1.6 * _POLES_RAD_S if k < 6 else _HEADING_RAD_S
        change = error * per_s * period_s / (1 + per_s * period_s / 2)
        b.corrected[k, i] += change
        b.owed[k if k < 6 else _TURN + 2, i] += change
        # A tilt that is wrong puts gravity into the horizontal velocity.
        tilt = change * _POLES_RAD_S / (1.6 * GRAVITY_MPS2)
        x, y, z = -tilt if k == 4 else x, tilt if k == 3 else y, change if k == 6 else z
    b.owed[_TURN, i] += x
    b.owed[_TURN + 1, i] += y
    turn = rotated(b.inertial_attitude, i, F(-1), F(x), F(y), F(z))
    for a in range(3):
        b.inertial_bias[a, i] -= _BIAS_RAD_S * turn[a]


@stage
def _run_receiver(b: Block) -> None:
    soonest = NEVER_MS
    for i in range(LANES):
        period, delay = b.gps_period_ms[i], b.gps_delay_ms[i]
        if b.ms >= b.gps_taken[i] * period:
            _take_fix(b, i)
        if b.ms >= b.gps_arrived[i] * period + delay:
            _receive_fix(b, i)
        soonest = min(soonest, b.gps_taken[i] * period, b.gps_arrived[i] * period + delay)
    b.next_gps_ms = soonest


@stage
def run_estimator(b: Block) -> None:
    """Advance by a millisecond, once the gyro and the accelerometer have been sampled."""
    dt, paid, per_dps = F(0.001), F(1 / _PAYING_MS), F(1) / DPS_PER_RAD_S
    q, owed, gyro, accel = b.inertial_attitude, b.owed, b.gyro_dps, b.accel_mps2
    for i in range(LANES):
        ax, ay, az = rotated(q, i, F(1), accel[0, i], accel[1, i], accel[2, i])
        x, y, z = rotated(q, i, F(-1), owed[_TURN, i], owed[_TURN + 1, i], owed[_TURN + 2, i])
        q[0, i], q[1, i], q[2, i], q[3, i] = turned(
            q,
            i,
            (gyro[0, i] * per_dps - b.inertial_bias[0, i]) * dt + paid * x,
            (gyro[1, i] * per_dps - b.inertial_bias[1, i]) * dt + paid * y,
            (gyro[2, i] * per_dps - b.inertial_bias[2, i]) * dt + paid * z,
        )
        b.inertial_velocity[0, i] += ax * dt
        b.inertial_velocity[1, i] += ay * dt
        b.inertial_velocity[2, i] += (az - F(GRAVITY_MPS2)) * dt
    for a in range(3):
        for i in range(LANES):
            b.inertial_velocity[a, i] += paid * owed[_VELOCITY + a, i]
            b.inertial_position[a, i] += b.inertial_velocity[a, i] * dt + paid * owed[a, i]
    for k in range(_ERRORS):
        for i in range(LANES):
            # The floor keeps a long dropout from ending in subnormal numbers, which are slow.
            owed[k, i] += F(1e-20) - paid * owed[k, i]
    if b.ms >= b.next_gps_ms:
        _run_receiver(b)


@stage
def locate(b: Block) -> None:
    """Set what the aircraft believes now."""
    error = b.mocap_error
    frame = 1 + b.ms // _MOCAP_MS
    for k in range(_ERRORS if frame > b.mocap_frame else 0):
        salted, rms = salt(_MOCAP + k, frame), _MOCAP_NOISE[k]
        for i in range(LANES):
            error[k, i] = rms * normal(b.key[i], salted)
    b.mocap_frame = frame
    for i in range(LANES):
        for a in range(3):
            b.believed_position[a, i] = F(b.position[a, i]) + error[a, i]
            b.believed_velocity[a, i] = b.velocity[a, i] + error[_VELOCITY + a, i]
        seen = turned(b.attitude, i, error[_TURN, i], error[_TURN + 1, i], error[_TURN + 2, i])
        b.believed_attitude[0, i], b.believed_attitude[1, i] = seen[0], seen[1]
        b.believed_attitude[2, i], b.believed_attitude[3, i] = seen[2], seen[3]
    for i in range(LANES if b.has_gps else 0):
        if b.uses_gps[i]:
            for a in range(3):
                b.believed_position[a, i] = b.inertial_position[a, i]
                b.believed_velocity[a, i] = b.inertial_velocity[a, i]
            for a in range(4):
                b.believed_attitude[a, i] = b.inertial_attitude[a, i]
