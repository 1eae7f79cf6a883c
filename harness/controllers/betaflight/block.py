"""The memory of Betaflight's loop for one block of episodes, which share their settings."""

import numpy as np

from harness.core.compiled import Layout, block_dtype, per_lane

# A filter's `kind`: 0 is off, 1 to 3 is that many first-order stages, and then:
BIQUAD, STATE_VARIABLE = 4, 5

# The rows of the RC smoothing: three setpoints, three feedforwards and the throttle.
SETPOINT, FEEDFORWARD, THROTTLE = 0, 3, 6

# I-term relax on one axis.
RELAX_OFF, RELAX_SETPOINT, RELAX_GYRO = 0, 1, 2

MIXER_LEGACY, MIXER_LINEAR, MIXER_DYNAMIC, MIXER_EZLANDING = range(4)

_INT = np.int32


def _numbers(names: str, shape: int | tuple[int, ...] = ()) -> Layout:
    return dict.fromkeys(names.split(), np.dtype((np.float32, shape)))


FILTER = block_dtype(
    {
        "coefficient": per_lane(5),  # the gain of a first-order stage, or b0, b1, b2, a1, a2
        "state": per_lane(4, 3),  # each stage's output, or a biquad's last two inputs and outputs
    },
    {
        "kind": _INT,
        "is_current": _INT,  # 0 once the throttle has moved from what the coefficients are for
        # Where the cutoff follows the throttle; `min_hz` is 0 where it does not.
        **_numbers("min_hz max_hz expo radians_per_hz"),
    },
)
FILTERS = (
    *("gyro_lpf2", "gyro_notch1", "gyro_notch2", "gyro_lpf1"),
    *("dterm_notch", "dterm_lpf1", "dterm_lpf2"),
)

RPM_FILTER = block_dtype(
    {
        **dict.fromkeys(["b0", "b1", "weight"], per_lane()),
        "state": per_lane(12, 3, 4),
    },
    {"harmonics": _INT, **_numbers("weights", 3), **_numbers("min_hz fade_hz half_per_q")},
)

SPECTRUM_SAMPLES, MOST_NOTCHES = 72, 7
BINS = SPECTRUM_SAMPLES // 2 + 1
DYNAMIC_NOTCH = block_dtype(
    {
        "total": per_lane(3),
        "history": per_lane(3, SPECTRUM_SAMPLES),
        "spectrum": per_lane(3, BINS, 2),
        "centre_hz": per_lane(3, MOST_NOTCHES),
        "state": per_lane(3, MOST_NOTCHES, 6),  # two inputs, two outputs, b0 and b1
        "power": per_lane(BINS),
        **dict.fromkeys(["change", "floor", "ceiling", "peak"], per_lane()),
        **dict.fromkeys(["peak_bin", "taken"], per_lane(dtype=_INT)),
    },
    {
        "tick": np.int64,
        **dict.fromkeys(["count", "decimation", "first_bin", "last_bin"], _INT),
        **_numbers("bin_hz min_hz max_hz half_per_q"),
        **_numbers("twiddle", (BINS, 2)),
    },
)

_INPUTS: Layout = {
    "frame": per_lane(),  # 1 where a link frame arrived since the last tick, else 0
    "sticks_us": per_lane(3),  # from centre, past the deadband, with the body axes' signs
    "setpoint_dps": per_lane(3),  # the rate curve at those sticks
    "throttle_us": per_lane(),  # the throttle channel
    "gyro_dps": per_lane(3),
    "rpm": per_lane(4),
}
_OUTPUTS: Layout = {
    "motors": per_lane(4),  # fractions of full scale
    **dict.fromkeys(["p", "i", "d", "f", "pidsum"], per_lane(3)),  # thousandths of the motor range
    "filtered": per_lane(3),  # the gyro that the PID sees
    "tpa": per_lane(),
    "mixer_throttle": per_lane(),
    "mix_range": per_lane(),
    "iterm_reset": per_lane(),
}
_LINK: Layout = {
    "pending": per_lane(),  # a frame that the loop has yet to read
    "samples_since_frame": per_lane(),
    "interval_s": per_lane(2),  # before the last frame, and before the one before
    "link_hz": per_lane(),  # the running estimate
    "tuned_hz": per_lane(),  # the estimate to which the filters were last tuned
    "agreeing": per_lane(),  # intervals in a row that agree with the estimate
    "outliers": per_lane(),  # intervals in a row that are shorter, or if negative, longer
    **dict.fromkeys(["new_stick", "new_setpoint", "move", "estimate", "attenuation"], per_lane()),
    "repeated": per_lane(3),
    "slow_setpoint": per_lane(3),
    "speed_gain": per_lane(),
    "last_stick": per_lane(3),
    "last_move": per_lane(3),
    "speed": per_lane(3),
    "acceleration": per_lane(3),
    "feedforward_history": per_lane(3, 3),
    "held": per_lane(7),
    "smoothing_gain": per_lane(3),  # setpoint, feedforward, throttle
    "smoothing": per_lane(2, 7),
    "smoothed": per_lane(7),
    "curve_row": per_lane(dtype=np.uint32),
    "throttle_raised": per_lane(),  # 1 once it has passed `airmode_start_throttle_percent`
}
_LOOP: Layout = {
    "sampled": per_lane(3),
    "dterm": per_lane(3),
    "last_dterm": per_lane(3),
    "p_lowpass": per_lane(3),
    "relax_lowpass": per_lane(3),
    "d_boost": per_lane(4, 3),
    "anti_gravity": per_lane(2),
    "last_throttle": per_lane(),
    "boost_lowpass": per_lane(),
    "low_tpa": per_lane(),  # 1 while the low-throttle branch is in force
    "cutoff_throttle": per_lane(),  # in percent, as the dynamic cutoffs last saw it
    "ticks_since_cutoff": per_lane(),
    **dict.fromkeys(["lowest", "highest", "mix_scale", "collective"], per_lane()),
    "rotor_hz": per_lane(4),
    "slowest_hz": per_lane(),
    "idle_integral": per_lane(),
    "idle": per_lane(),  # the lowest motor command
}
_SETTINGS: Layout = {
    **dict.fromkeys(FILTERS, FILTER),
    "rpm_filter": RPM_FILTER,
    "dynamic_notch": DYNAMIC_NOTCH,
    "traced_ticks": np.int64,
    **_numbers("dt sample_dt samples cutoff_ticks"),
    **_numbers("throttle_curve", 1251),  # the command at each channel value from 750 µs
    **_numbers("min_check raised_us airmode shortest_interval_s"),
    **_numbers("smoothing_fixed_hz smoothing_per_link_hz", 3),
    **dict.fromkeys(
        ["is_4_2", "since_2025", "smoothing_on", "fills_in_repeats", "mixer_type", "reads_rpm"],
        _INT,
    ),
    **_numbers("max_rate_dps transition_per_us rate_limit_gain", 3),
    **_numbers("speed_smoothing_s jitter feedforward_boost yaw_hold_s yaw_hold_gain"),
    **_numbers("averaging", 4),
    **_numbers("kp ki kd kf d_min_share p_lowpass_gain p_boost i_boost pidsum_limit", 3),
    **_numbers("iterm_limit", 3),
    "relax": (_INT, 3),
    **_numbers("relax_gain relax_rising_only windup_slope tpa_on_p"),
    **_numbers("d_gyro_gain d_setpoint_gain d_range_gain d_boost_gain"),
    **_numbers("anti_gravity_gain tpa_breakpoint tpa_slope"),
    **_numbers("tpa_low_breakpoint tpa_low_slope tpa_low_always"),
    **_numbers("throttle_boost boost_gain thrust_linear least_authority yaw_sign"),
    **_numbers("throttle_scale throttle_limit motor_low motor_high"),
    **_numbers("thrust_curve thrust_compensation idle_limits", 2),
    **_numbers("landing_limit least_throttle rotor_gain idle_target_hz idle_lowpass_gain"),
    **_numbers("landing_per_us idle_gains", 3),
}

BLOCK = block_dtype(_INPUTS, _OUTPUTS, _LINK, _LOOP, _SETTINGS)
