"""The part of a Betaflight tune that MSP can read, without opening the board's command line."""

from firmware_bridge.msp.protocol import Command, Msp, unpack

AXES = ("roll", "pitch", "yaw")
API_4_4, API_2025_12, API_NEWEST = 45, 47, 48  # minor versions of the MSP API


def _axes(pattern: str, offsets: tuple[int, int, int]) -> dict[str, int]:
    return {pattern.format(axis): offset for axis, offset in zip(AXES, offsets, strict=True)}


# For each reply, the offsets of its 8-bit and of its 16-bit fields, under 4.5's CLI names.
_FIELDS: dict[Command, tuple[dict[str, int], dict[str, int]]] = {
    Command.PID: (
        _axes("p_{}", (0, 3, 6)) | _axes("i_{}", (1, 4, 7)) | _axes("d_{}", (2, 5, 8)),
        {},
    ),
    Command.RC_TUNING: (
        _axes("{}_rc_rate", (0, 12, 11))
        | _axes("{}_expo", (1, 13, 10))
        | _axes("{}_srate", (2, 3, 4))
        | {
            "thr_mid": 6,
            "thr_expo": 7,
            "throttle_limit_type": 14,
            "throttle_limit_percent": 15,
            "rates_type": 22,
        },
        _axes("{}_rate_limit", (16, 18, 20)),
    ),
    Command.PID_ADVANCED: (
        _axes("d_min_{}", (39, 40, 41))
        | {
            "feedforward_transition": 8,
            "iterm_relax": 27,
            "iterm_relax_type": 28,
            "throttle_boost": 30,
            "d_max_gain": 42,
            "d_max_advance": 43,
            "iterm_relax_cutoff": 46,
            "motor_output_limit": 47,
            "feedforward_averaging": 50,
            "feedforward_smooth_factor": 51,
            "feedforward_boost": 52,
            "feedforward_max_rate_limit": 53,
            "feedforward_jitter_factor": 54,
            "thrust_linear": 56,
            "tpa_mode": 57,
            "tpa_rate": 58,
        },
        _axes("f_{}", (32, 34, 36)) | {"anti_gravity_gain": 21, "tpa_breakpoint": 59},
    ),
    Command.FILTER_CONFIG: (
        {
            "dterm_lpf1_type": 17,
            "gyro_lpf1_type": 24,
            "gyro_lpf2_type": 25,
            "dterm_lpf2_type": 28,
            "rpm_filter_harmonics": 43,
            "rpm_filter_min_hz": 44,
            "dterm_lpf1_dyn_expo": 47,
            "dyn_notch_count": 48,
        },
        {
            "dterm_lpf1_static_hz": 1,
            "yaw_lowpass_hz": 3,
            "gyro_notch1_hz": 5,
            "gyro_notch1_cutoff": 7,
            "dterm_notch_hz": 9,
            "dterm_notch_cutoff": 11,
            "gyro_notch2_hz": 13,
            "gyro_notch2_cutoff": 15,
            "gyro_lpf1_static_hz": 20,
            "gyro_lpf2_static_hz": 22,
            "dterm_lpf2_static_hz": 26,
            "gyro_lpf1_dyn_min_hz": 29,
            "gyro_lpf1_dyn_max_hz": 31,
            "dterm_lpf1_dyn_min_hz": 33,
            "dterm_lpf1_dyn_max_hz": 35,
            "dyn_notch_q": 39,
            "dyn_notch_min_hz": 41,
            "dyn_notch_max_hz": 45,
        },
    ),
    Command.RC_DEADBAND: ({"deadband": 0, "yaw_deadband": 1}, {}),
    Command.MIXER_CONFIG: ({"yaw_motors_reversed": 1}, {}),
    Command.ADVANCED_CONFIG: (
        {"pid_process_denom": 1, "motor_pwm_protocol": 3},
        {"dshot_idle_value": 6},
    ),
    Command.MOTOR_CONFIG: ({"dshot_bidir": 8}, {"min_throttle": 0, "max_throttle": 2}),
    Command.RX_CONFIG: (
        {
            "rc_smoothing_setpoint_cutoff": 25,
            "rc_smoothing_feedforward_cutoff": 26,
            "rc_smoothing_auto_factor": 30,
            "rc_smoothing": 31,
        },
        {"mid_rc": 3, "min_check": 5},
    ),
}
# A build without a feature sends zeros for its settings, which are then outside their ranges.
_ABSENT_IF_ZERO = {
    "dyn_notch_q": ("dyn_notch_min_hz", "dyn_notch_max_hz"),
    "rpm_filter_min_hz": ("rpm_filter_harmonics",),
}
_FEATURE_BITS = {"feature_airmode": 22, "feature_anti_gravity": 28}
_RENAMED_IN_2025_12 = {
    **{f"d_min_{axis}": f"d_max_{axis}" for axis in AXES},
    "dshot_idle_value": "motor_idle",
    "rc_smoothing_feedforward_cutoff": "rc_smoothing_throttle_cutoff",
}


def read_tune(msp: Msp, api: int) -> dict[str, int]:
    """The active profiles' settings, by this firmware's CLI names. A choice is its number."""
    tune: dict[str, int] = {}
    for command, widths in _FIELDS.items():
        reply = msp.request(command)
        for layout, offsets in zip(("<B", "<H"), widths, strict=True):
            tune |= {name: unpack(command, layout, reply, at)[0] for name, at in offsets.items()}
    (features,) = msp.read(Command.FEATURE_CONFIG, "<I")
    tune |= {name: features >> bit & 1 for name, bit in _FEATURE_BITS.items()}
    for sign, others in _ABSENT_IF_ZERO.items():
        if not tune[sign]:
            tune = {name: value for name, value in tune.items() if name not in (sign, *others)}
    if api >= API_2025_12:
        del tune["min_throttle"]
        return {_RENAMED_IN_2025_12.get(name, name): value for name, value in tune.items()}
    return tune
