"""Between the harness's axes, units and motor order and MAVLink's.

On the wire, axes are forward-right-down or north-east-down, and rates are in rad/s.
"""

import math
from collections.abc import Iterable, Sequence

from firmware_bridge.mavlink.link import Message, mavlink

# Our motor on each output: PX4 and ArduCopter count front right, rear left, front left, rear right.
OUTPUT_ORDER = (1, 2, 3, 0)

_VELOCITY_AND_YAW_RATE = 1479  # the mask that ignores all else


def motors_of(outputs: Sequence[float]) -> list[float]:
    return [outputs[OUTPUT_ORDER.index(motor)] for motor in range(4)]


def stamp_ms(time_us: int) -> int:
    return time_us // 1000 % 2**32


def from_wire_rates(roll: float, pitch: float, yaw: float) -> tuple[float, float, float]:
    return math.degrees(roll), -math.degrees(pitch), -math.degrees(yaw)


def to_wire_rates(rates_dps: Iterable[float]) -> tuple[float, float, float]:
    roll, pitch, yaw = map(math.radians, rates_dps)
    return roll, -pitch, -yaw


def rate_target(
    time_us: int, to: tuple[int, int], setpoint_dps: Iterable[float], thrust: float
) -> Message:
    """`to` is a system and a component."""
    rates_only = mavlink.ATTITUDE_TARGET_TYPEMASK_ATTITUDE_IGNORE
    return mavlink.MAVLink_set_attitude_target_message(
        stamp_ms(time_us), *to, rates_only, (1, 0, 0, 0), *to_wire_rates(setpoint_dps), thrust
    )


def velocity_target(
    time_us: int, to: tuple[int, int], frame: int, velocity_mps: Iterable[float], yaw_dps: float
) -> Message:
    forward, left, up = velocity_mps
    return mavlink.MAVLink_set_position_target_local_ned_message(
        *(stamp_ms(time_us), *to, frame, _VELOCITY_AND_YAW_RATE),
        *(0, 0, 0, forward, -left, -up, 0, 0, 0, 0, -math.radians(yaw_dps)),
    )


def position_target(
    time_us: int, to: tuple[int, int], motion: Iterable[Sequence[float]]
) -> Message:
    """`motion` is a position in the vehicle's local frame, a velocity and an acceleration.

    The heading is north.
    """
    on_the_wire = (part for north, west, up in motion for part in (north, -west, -up))
    all_but_yaw_rate = mavlink.POSITION_TARGET_TYPEMASK_YAW_RATE_IGNORE
    return mavlink.MAVLink_set_position_target_local_ned_message(
        stamp_ms(time_us), *to, mavlink.MAV_FRAME_LOCAL_NED, all_but_yaw_rate, *on_the_wire, 0, 0
    )


def gyro_sample(message: Message) -> tuple[float, tuple[float, float, float]]:
    """The time in seconds, and forward-left-up deg/s, of a HIGHRES_IMU or a RAW_IMU."""
    scale = 1 if message.get_type() == "HIGHRES_IMU" else 1e-3
    rates = (scale * rate for rate in (message.xgyro, message.ygyro, message.zgyro))
    return message.time_usec / 1e6, from_wire_rates(*rates)
