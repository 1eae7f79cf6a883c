"""Keeping a vehicle's position out of what is written, since results get shared."""

import re

# What a telemetry log keeps of the received messages. Any other may hold a position, as texts,
# parameters and other stations' commands can.
LOGGED_MESSAGES = frozenset(
    {
        *("HEARTBEAT", "SYS_STATUS", "EXTENDED_SYS_STATE", "BATTERY_STATUS", "RADIO_STATUS"),
        *("AUTOPILOT_VERSION", "TIMESYNC", "COMMAND_ACK", "MESSAGE_INTERVAL"),
        *("HIGHRES_IMU", "RAW_IMU", "VIBRATION", "ATTITUDE", "ATTITUDE_QUATERNION"),
        *("ATTITUDE_TARGET", "PID_TUNING", "SERVO_OUTPUT_RAW", "HIL_ACTUATOR_CONTROLS"),
        *("ESC_STATUS", "ESC_TELEMETRY_1_TO_4"),
    }
)
_MOST_DIGITS = 3  # too few for a latitude and a longitude, in any notation


def without_position(text: str) -> str:
    """A vehicle's text, with its digits masked if there are enough of them to be a position."""
    masked, digits = re.subn(r"\d", "#", text)
    return masked if digits > _MOST_DIGITS else text


def may_be_position(parameter: str) -> bool:
    """Such as SIH_LOC_LAT0 or AHRS_ORIGIN_LON. A script's parameters can be anything."""
    return bool(re.search(r"LAT|LON|LNG|ORIG|ECEF|^SCR_USER", parameter.upper()))
