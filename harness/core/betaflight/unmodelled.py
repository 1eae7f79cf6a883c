"""What a tune turns on that the model does not reproduce."""

import re
from collections.abc import Mapping

from harness.core.betaflight.settings import AXES, Value
from harness.core.betaflight.versions import Version

# Each is without effect at this value, which is also its default.
_INACTIVE = {
    **dict.fromkeys(["feature_3d", "feature_motor_stop", "rpm_limit", "vbat_pid_gain"], "OFF"),
    **dict.fromkeys(["crash_recovery", "iterm_rotation", "use_integrated_yaw"], "OFF"),
    **dict.fromkeys([f"spa_{axis}_mode" for axis in AXES], "OFF"),
    **dict.fromkeys([f"s_{axis}" for axis in AXES], "0"),
    **dict.fromkeys(["abs_control_gain", "acc_limit", "acc_limit_yaw", "fpv_mix_degrees"], "0"),
    **dict.fromkeys(["idle_min_rpm", "transient_throttle_limit"], "0"),
    **dict.fromkeys(["vbat_sag_compensation", "dterm_rpm_notch_harmonics"], "0"),
    **dict.fromkeys(
        ["auto_profile_cell_count", "landing_disarm_threshold", "gyro_offset_yaw"], "0"
    ),
    **dict.fromkeys([f"rxrange_{channel}" for channel in range(4)], "1000 2000"),
    "gyro_hardware_lpf": "NORMAL",
    "mixer": "QUADX",
    "motor_output_reordering": "0,1,2,3",
    "pid_at_min_throttle": "ON",
    "rc_smoothing_type": "FILTER",
    "tpa_curve_type": "CLASSIC",
    "yaw_type": "RUDDER",
}
# These say which motor is where, or let motors run backwards. The simulated aircraft is a quad X,
# so at another value the tune is not approximated, but flown on another aircraft.
LAYOUT = {name: _INACTIVE[name] for name in ("mixer", "feature_3d")}
# The releases whose feedforward is not modelled, and the one whose law stands in.
_OTHER_FEEDFORWARD = {(4, 3): "4.5", (4, 4): "4.5", (4, 6): "2025.12"}
_AIRMODE = "28"  # its number among the modes that a switch can turn on
# On by default, but they act only in a crash or a runaway.
EMERGENCY = {"yaw_spin_recovery": "AUTO", "runaway_takeoff_prevention": "ON"}

# A name that sounds like part of the rate loop, and is neither modelled nor a detail of something
# above, is listed too: it is a typing error, another version's, or newer than this table.
_RATE_LOOP = re.compile(
    r"[pidf]_|dterm_|gyro_(lpf|lowpass|notch|rpm)|dyn_(lpf|notch)|rpm_filter|iterm_|pidsum_|tpa_"
    r"|feedforward_|ff_|rc_smoothing|anti_gravity|thrust_|throttle_boost|(roll|pitch|yaw)_"
    r"|motor_idle$|dshot_idle|min_throttle"
)
_DETAIL = re.compile(
    r"yaw_spin_|tpa_(curve|speed)_|dterm_rpm_|ff_spike_limit|dyn_notch_width"
    r"|anti_gravity_(mode|threshold)|rc_smoothing_(debug_axis|input_type|derivative_type)"
)


def is_known(name: str) -> bool:
    """Whether this is one of the settings that the model is known to leave out."""
    return name in {*_INACTIVE, *EMERGENCY, "ff_spike_limit"}


def is_inactive(name: str, value: str) -> bool:
    if name.startswith("aux_"):  # mode, channel, and the range in which the mode is on
        words = value.split()
        return words[0] != _AIRMODE or words[2:3] == words[3:4]
    if name == "motor_output_reordering":  # of all the board's outputs, of which a quad uses four
        value = ",".join(value.replace(" ", "").split(",")[:4])
    return _INACTIVE.get(name) == value


def airmode_is_switched(values: Mapping[str, Value], others: Mapping[str, str]) -> bool:
    """Whether a tune has airmode only while a switch is on."""
    modes = (name for name in others if name.startswith("aux_"))
    return values["feature_airmode"] == "OFF" and not all(is_inactive(n, others[n]) for n in modes)


def is_watched(name: str) -> bool:
    """Whether a setting that the model does not read may still matter to the rate loop."""
    suspect = _RATE_LOOP.match(name) and not _DETAIL.match(name)
    return is_known(name) or name.startswith("aux_") or bool(suspect)


def approximated(version: Version, name: str) -> bool:
    """Whether the model flies this setting, by its 4.5 name, only roughly."""
    return (
        (name.startswith("feedforward_") and version.release in (*_OTHER_FEEDFORWARD, (4, 2)))
        or (name.startswith("anti_gravity_") and version.release < (4, 4))
        or (name.startswith("rc_smoothing_") and version.release < (4, 3))
    )


def unmodelled(
    version: Version, values: Mapping[str, Value], others: Mapping[str, str]
) -> list[str]:
    """One line for each active setting that is left out or only approximated.

    `values` is every modelled setting, and `others` the watched ones that the tune states.
    """
    found = []
    for name, value in (EMERGENCY | dict(others)).items():
        if name in EMERGENCY or name in _INACTIVE:
            if value != "OFF" if name in EMERGENCY else not is_inactive(name, value):
                found.append(f"{name} = {value}")
        elif not is_known(name) and not name.startswith("aux_"):
            found.append(f"{name} = {value} (not a known setting of {version})")
    if airmode_is_switched(values, others):
        found.append("airmode on a switch (flown with it off)")

    def note(name: str, value: object, how: str) -> None:
        if value not in (0, "0", "OFF"):
            found.append(f"{name} = {value} ({how})")

    feedforward = any(values[f"f_{axis}"] for axis in AXES)
    if feedforward and (law := _OTHER_FEEDFORWARD.get(version.release)):
        found.append(f"feedforward (computed as {law} does, not as {version} does)")
    if values["motor_pwm_protocol"] == "DRONECAN":
        found.append("motor_pwm_protocol = DRONECAN (flown with DShot's range)")
    if version.release < (4, 4) and values["feature_anti_gravity"] == "ON":
        note("anti_gravity_gain", values["anti_gravity_gain"], "flown as 4.5's, rescaled")
    if version.release == (4, 2):
        found.append("RC smoothing (flown as 4.5's PT3 at the same cutoff)")
        if feedforward:
            found.append("feedforward (repeated radio frames are not filled in)")
            note("ff_spike_limit", others.get("ff_spike_limit", "60"), "left out")
        note("feature_dynamic_filter", values["feature_dynamic_filter"], "flown as one 4.5 notch")
    return found
