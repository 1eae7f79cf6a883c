"""From settings to blocks that are ready to fly."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from harness.controllers.betaflight.block import (
    BINS,
    BIQUAD,
    BLOCK,
    RELAX_GYRO,
    RELAX_OFF,
    RELAX_SETPOINT,
    SPECTRUM_SAMPLES,
    STATE_VARIABLE,
    THROTTLE,
)
from harness.controllers.betaflight.filters import CASCADE_CORRECTION, NYQUIST_SHARE_2026
from harness.controllers.betaflight.rc import LONGEST_INTERVAL_S, LOWEST_CHANNEL_US
from harness.core.arrays import Array, Ints
from harness.core.betaflight import Settings
from harness.core.betaflight.settings import MIXER_TYPES
from harness.core.compiled import new_blocks, put
from harness.core.rates import STICK_US, RateCurve

_KINDS = {"PT1": 1, "PT2": 2, "PT3": 3, "BIQUAD": BIQUAD}
_NOT_YAW = np.array([1, 1, 0])

# A scenario says what the sticks mean, whatever the tune says.
_SET_BY_SCENARIO = {"deadband": 0, "yaw_deadband": 0}


def new_loops(
    tunes: Settings | Sequence[Settings],
    loop_hz: float,
    link_hz: Array,
    throttle: Array,
    rates: RateCurve,
) -> Array:
    """Blocks for N episodes in mid-flight, with the sticks centred and the throttle settled.

    `tunes` is one `Settings` for all, or one for each block. `link_hz` and the first `throttle`
    (0 to 1) are [N]. `rates` is the scenario's curve, which replaces the tunes' own.
    """
    blocks = new_blocks(BLOCK, len(throttle))
    shared = isinstance(tunes, Settings)
    for index, settings in enumerate([tunes] if isinstance(tunes, Settings) else tunes):
        part = blocks if shared else blocks[index : index + 1]
        flown = settings.changed(_SET_BY_SCENARIO).at_loop_rate(loop_hz)
        configure(part, flown, loop_hz, loop_hz, rates)
    put(blocks, "last_throttle", np.ravel(throttle))
    # As `loop.throttle_channel`, which only compiled code can call.
    min_check, thousandths = blocks["min_check"][:, None], np.rint(blocks["last_throttle"] * 1000)
    blocks["throttle_us"] = min_check + np.ceil(thousandths * (2000 - min_check) / 1000)
    put(blocks, "link_hz", link_hz)
    settle(blocks, airborne=True)
    return blocks


def configure(blocks: Array, s: Settings, gyro_hz: float, pid_hz: float, rates: RateCurve) -> None:
    """Give every one of `blocks` these settings."""
    dt = 1 / pid_hz
    constants = {
        "dt": dt,
        "sample_dt": 1 / gyro_hz,
        "cutoff_ticks": math.ceil(0.005 * pid_hz - 1e-6),
        **_rc(s),
        **_feedforward(s, rates),
        **_pid(s, dt),
        **_mixer(s, dt),
        **_rotor_speeds(s, dt),
    }
    for name, value in constants.items():
        blocks[name] = value
    _lowpass(blocks, s, "gyro_lpf2", 1 / gyro_hz)
    for name in ("gyro_lpf1", "dterm_lpf1", "dterm_lpf2"):
        _lowpass(blocks, s, name, dt)
    for name in ("gyro_notch1", "gyro_notch2", "dterm_notch"):
        _notch(blocks, s, name, dt)
    if s.on("dshot_bidir"):
        _rpm_filter(blocks["rpm_filter"], s)
    if s["dyn_notch_count"]:
        _dynamic_notch(blocks["dynamic_notch"], s, pid_hz)


def settle(blocks: Array, *, airborne: bool) -> None:
    """The state after a long time at `throttle_us` and `link_hz`, with no motion.

    An aircraft that is `airborne` has latched airmode and left low-throttle TPA behind.
    """

    def setting(name: str) -> Array:
        return blocks[name][:, None]

    channel = blocks["throttle_us"]
    rows = np.clip(channel, LOWEST_CHANNEL_US, 2000).astype(int) - LOWEST_CHANNEL_US
    command = np.take_along_axis(blocks["throttle_curve"], rows, axis=1)
    blocks["held"][:, THROTTLE] = blocks["smoothed"][:, THROTTLE] = command
    blocks["smoothing"][:, :, THROTTLE] = command[:, None]
    t = np.clip((command - 1000) / 1000 * setting("throttle_scale"), 0, setting("throttle_limit"))
    blocks["last_throttle"] = blocks["boost_lowpass"] = t
    blocks["cutoff_throttle"] = np.rint(100 * t)
    blocks["ticks_since_cutoff"] = setting("cutoff_ticks")

    blocks["throttle_raised"] = (2000 if airborne else channel) >= setting("raised_us")
    latched = blocks["throttle_raised"] * setting("airmode")
    blocks["iterm_reset"] = (channel < setting("min_check")) & (latched == 0)
    below = setting("tpa_low_breakpoint") - t
    blocks["low_tpa"] = (below > 0) & ((setting("tpa_low_always") > 0) | (not airborne))
    high = setting("tpa_slope") * np.maximum(0, t - setting("tpa_breakpoint"))
    blocks["tpa"] = 1 - np.where(blocks["low_tpa"], setting("tpa_low_slope") * below, high)

    fastest_hz = 1 / setting("shortest_interval_s")
    link_hz = np.clip(blocks["link_hz"], 1 / LONGEST_INTERVAL_S, fastest_hz)
    blocks["link_hz"] = blocks["tuned_hz"] = link_hz
    blocks["interval_s"] = 1 / link_hz[:, None]
    blocks["samples_since_frame"], blocks["repeated"] = -1e9, 1
    # These stay only with smoothing off, which up to 4.5 silences feedforward.
    blocks["smoothing_gain"] = 1
    blocks["smoothing_gain"][:, 1] = setting("since_2025")
    blocks["idle"] = setting("motor_low")
    blocks["slowest_hz"] = setting("idle_target_hz")  # so that dynamic idle starts with no error
    blocks["rotor_hz"] = blocks["slowest_hz"][:, None]
    blocks["d_boost"][:, 2:] = blocks["d_min_share"][:, None, :, None]


def _gain(hz: float, dt: float, stages: int = 1) -> float:
    w = 2 * math.pi * CASCADE_CORRECTION[stages - 1] * hz * dt
    return w / (1 + w)


def _highest_hz(s: Settings, dt: float) -> float:
    """The highest frequency at which a second-order filter may be placed."""
    return math.floor(NYQUIST_SHARE_2026 * 0.5 / dt + 1e-6) if s.since_2026 else 0.5 / dt - 1e-6


def _lowpass(blocks: Array, s: Settings, name: str, dt: float) -> None:
    f, kind, hz = blocks[name], _KINDS[s[f"{name}_type"]], s[f"{name}_static_hz"]
    low, high = s.get(f"{name}_dyn_min_hz", 0), s.get(f"{name}_dyn_max_hz", 0)
    if 0 < low <= high:
        if kind == BIQUAD and low > _highest_hz(s, dt):
            return
        # The two forms of a second-order filter differ only while its cutoff moves.
        f["kind"] = STATE_VARIABLE if kind == BIQUAD and s.since_2026 else kind
        f["min_hz"], f["max_hz"], f["expo"] = low, high, s[f"{name}_dyn_expo"] / 10
        correction = 1 if kind == BIQUAD else CASCADE_CORRECTION[kind - 1]
        f["radians_per_hz"] = 2 * math.pi * dt * correction
    elif hz and kind != BIQUAD:
        uncorrected = name.startswith("gyro") and not s.since_2025  # a quirk of the firmware
        f["kind"], f["coefficient"] = kind, _gain(hz, dt, 1 if uncorrected else kind)
    elif 0 < hz <= _highest_hz(s, dt):
        versine = 1 - math.cos(2 * math.pi * hz * dt)
        _biquad(f, (versine / 2, versine, versine / 2), 2 * math.pi * hz * dt, math.sqrt(0.5))


def _notch(blocks: Array, s: Settings, name: str, dt: float) -> None:
    hz, cutoff_hz, highest_hz = s[f"{name}_hz"], s[f"{name}_cutoff"], _highest_hz(s, dt)
    # Older releases move it to the Nyquist rate itself, where a notch does nothing.
    hz = min(hz, highest_hz) if s.since_2026 else hz
    if 0 < cutoff_hz < hz <= highest_hz:
        w, q = 2 * math.pi * hz * dt, hz * cutoff_hz / (hz**2 - cutoff_hz**2)
        _biquad(blocks[name], (1, -2 * math.cos(w), 1), w, q)


def _biquad(f: Array, numerator: tuple[float, float, float], w: float, q: float) -> None:
    alpha = math.sin(w) / (2 * q)
    f["kind"] = BIQUAD
    f["coefficient"] = np.array([*numerator, -2 * math.cos(w), 1 - alpha])[:, None] / (1 + alpha)


def _rpm_filter(r: Array, s: Settings) -> None:
    r["harmonics"], r["weights"] = (
        s["rpm_filter_harmonics"],
        np.array(s["rpm_filter_weights"]) / 100,
    )
    r["min_hz"], r["fade_hz"] = s["rpm_filter_min_hz"], s["rpm_filter_fade_range_hz"]
    r["half_per_q"] = 50 / s["rpm_filter_q"]


def _dynamic_notch(d: Array, s: Settings, loop_hz: float) -> None:
    count, low, high = s["dyn_notch_count"], s["dyn_notch_min_hz"], s["dyn_notch_max_hz"]
    high = min(max(low, high), loop_hz / 2)
    if low >= high:
        return
    d["count"], d["min_hz"], d["max_hz"] = count, low, high
    # The spectrum sees the lowest sample rate that still holds the highest frequency.
    d["decimation"] = decimation = int(loop_hz / 2 / high)
    d["bin_hz"] = bin_hz = loop_hz / decimation / SPECTRUM_SAMPLES
    d["first_bin"] = min(max(2, round(low / bin_hz) - 1), BINS - 2)
    d["last_bin"] = min(max(2, round(high / bin_hz) + 1), BINS - 2)
    turn = 2 * np.pi * np.arange(BINS) / SPECTRUM_SAMPLES
    d["twiddle"] = np.stack([np.cos(turn), np.sin(turn)], axis=1)
    d["half_per_q"] = 50 / s["dyn_notch_q"]
    d["centre_hz"][:, :, :count] = low + (np.arange(count)[:, None] + 0.5) / count * (high - low)
    d["state"][:, :, :, 4] = 1  # b0 = 1 and b1 = 0 pass everything until the first search


def throttle_curve(s: Settings) -> Ints:
    """The throttle command at each channel value. Every division truncates, as the firmware's."""
    low, mid, expo = s["min_check"], s["thr_mid"], s["thr_expo"]
    if s.since_2025:
        table, segments = _bezier_table(mid / 100, s["thr_hover"] / 100, expo / 100), 11
    else:
        offset = 10 * np.arange(11) - mid
        span = np.maximum(1, np.where(offset > 0, 100 - mid, mid))
        bent = offset * (100 - expo + expo * offset**2 // span**2)
        table, segments = 1000 + 10 * mid + np.trunc(bent / 10), 10
    stick = (np.maximum(np.arange(LOWEST_CHANNEL_US, 2001), low) - low) * 1000 // (2000 - low)
    row, part = np.divmod(stick * segments, 1000)
    rise = np.diff(table, append=table[-1])
    return np.asarray(table[row] + np.trunc(part * rise[row] / 1000), np.int64)


def _bezier_table(mid: float, hover: float, expo: float) -> Array:
    """Twelve points on two parabolas that meet at (`mid`, `hover`), flatter there with `expo`."""
    x = np.linspace(0, 1, 12)
    end = (x > mid).astype(float)
    # The share of the way from the end of the stick's travel to the meeting point.
    u = np.abs(x - end) / np.maximum(np.abs(mid - end), 1e-9)
    return np.asarray(np.rint(1000 + 1000 * (end + (hover - end) * u * (1 + expo * (1 - u)))))


def _travel_us(s: Settings) -> Array:
    return np.array([STICK_US - s[name] for name in ("deadband", "deadband", "yaw_deadband")])


def _rc(s: Settings) -> dict[str, ArrayLike]:
    low = s["min_check"]
    raised_us = low + math.ceil(s["airmode_start_throttle_percent"] * (2000 - low) / 100)
    factors = [s["rc_smoothing_auto_factor"]] * 2 + [s["rc_smoothing_auto_factor_throttle"]]
    return {
        "is_4_2": s.release == (4, 2),
        "since_2025": s.since_2025,
        "shortest_interval_s": 0.8e-3 if s.since_2025 else 0.95e-3,
        "throttle_curve": throttle_curve(s),
        "min_check": low,
        "airmode": s.on("feature_airmode"),
        "raised_us": raised_us if raised_us > low else 0,
        "smoothing_on": s.on("rc_smoothing"),
        "smoothing_fixed_hz": [
            s[f"rc_smoothing_{part}_cutoff"] for part in ("setpoint", "feedforward", "throttle")
        ],
        # In 32 bits, as the last of them decides which hertz a whole cutoff rounds down to.
        "smoothing_per_link_hz": 1.5 / (1 + np.array(factors, np.float32) / 10),
    }


def _feedforward(s: Settings, rates: RateCurve) -> dict[str, ArrayLike]:
    transition, smoothing = s["feedforward_transition"] / 100, s["feedforward_smooth_factor"] / 100
    points = 1 if s["feedforward_averaging"] == "OFF" else int(s["feedforward_averaging"][0])
    hold_ms = s["feedforward_yaw_hold_time"]
    return {
        "max_rate_dps": rates.unlimited_dps(np.ones(3)),
        "transition_per_us": 1 / (_travel_us(s) * transition) if transition else 0,
        "rate_limit_gain": s["feedforward_max_rate_limit"] * _NOT_YAW,
        "speed_gain": 1 - smoothing,
        "speed_smoothing_s": smoothing / (1 - smoothing) / 250,  # that gain on a 250 Hz link
        "jitter": s["feedforward_jitter_factor"],
        "feedforward_boost": s["feedforward_boost"] / (1000 if s.since_2025 else 10),
        "averaging": (np.arange(4) < points) / points,
        "fills_in_repeats": s["serialrx_provider"] != "CRSF",
        "yaw_hold_s": hold_ms / 1000,
        "yaw_hold_gain": s["feedforward_yaw_hold_gain"] * max(1, 150 / (hold_ms + 50)),
    }


def _pid(s: Settings, dt: float) -> dict[str, ArrayLike]:
    p, i, d, d_min, f = (np.array(s.axes(term + "_{}")) for term in ("p", "i", "d", "d_min", "f"))
    anti_gravity = s["anti_gravity_gain"] * s.on("feature_anti_gravity") * _NOT_YAW
    relax = RELAX_SETPOINT if s["iterm_relax_type"] == "SETPOINT" else RELAX_GYRO
    yaw_hz, windup, i_limit = s["yaw_lowpass_hz"], s["iterm_windup"], s["iterm_limit"]
    sum_limit = np.array([s["pidsum_limit"], s["pidsum_limit"], s["pidsum_limit_yaw"]])
    advance = s["d_max_advance"] * s["d_max_gain"] / 100
    if s.since_2025:
        windup, i_limit, advance = 100, sum_limit * windup / 100, s["d_max_advance"]
    return {
        "kp": 0.032029 * p,
        "ki": 0.244381 * i * np.array([1, 1, 2.5]) * dt,
        "kd": 0.000529 * d,
        "kf": 0.013754 * f / 100,
        "p_lowpass_gain": [1, 1, _gain(yaw_hz, dt) if yaw_hz else 1],
        "p_boost": 0.0034 * anti_gravity * s["anti_gravity_p_gain"] / 100,
        "i_boost": 0.34 * anti_gravity * dt,
        "anti_gravity_gain": _gain(s["anti_gravity_cutoff_hz"], dt, 2),
        "iterm_limit": i_limit,
        "pidsum_limit": sum_limit,
        "relax": [relax if axis in s["iterm_relax"] else RELAX_OFF for axis in "RPY"],
        "relax_gain": _gain(s["iterm_relax_cutoff"], dt),
        "relax_rising_only": s["iterm_relax"].endswith("_INC"),
        "windup_slope": 100 / (100 - windup) if windup < 100 else 0,
        "d_min_share": np.where((d_min > 0) & (d_min < d), d_min / np.maximum(d, 1), 1),
        "d_gyro_gain": 0.00008 / 35 * s["d_max_gain"],
        "d_setpoint_gain": 0.00008 / 35 * advance,
        "d_range_gain": _gain(85, dt, 2),
        "d_boost_gain": _gain(35, dt, 2),
    }


def _mixer(s: Settings, dt: float) -> dict[str, ArrayLike]:
    high_from = min(max(s["tpa_breakpoint"] / 1000 - 1, 0), 0.99)
    low_until = min(max(s["tpa_low_breakpoint"] / 1000 - 1, 0.01), high_from)
    if low_until <= 0.01 + 1e-9:  # the firmware takes its lowest value for off
        low_until = 0
    limit, linear = s["throttle_limit_percent"] / 100, s["thrust_linear"] / 100
    landing = 2 * s["ez_landing_threshold"] / 100
    motor_low, motor_high = s.motor_range()
    return {
        "tpa_on_p": s["tpa_mode"] != "D",
        "tpa_breakpoint": high_from,
        "tpa_slope": s["tpa_rate"] / 100 / (1 - high_from),
        "tpa_low_breakpoint": low_until,
        "tpa_low_slope": s["tpa_low_rate"] / 100 / low_until if low_until else 0,
        "tpa_low_always": s.on("tpa_low_always"),
        "yaw_sign": -1 if s.on("yaw_motors_reversed") else 1,
        "throttle_scale": limit if s["throttle_limit_type"] == "SCALE" else 1,
        "throttle_limit": limit if s["throttle_limit_type"] == "CLIP" else 1,
        "throttle_boost": s["throttle_boost"] / 10,
        "boost_gain": _gain(s["throttle_boost_cutoff"], dt),
        "thrust_linear": linear,
        "thrust_curve": [1 + linear, 2 * linear] if s.since_2026 else [1, 1],
        "thrust_compensation": [linear, 0] if s.since_2026 else [0, linear - linear**2 / 2],
        "least_authority": math.inf if s.on("feature_airmode") else 0.5,
        "mixer_type": MIXER_TYPES.index(s["mixer_type"]),
        "landing_limit": s["ez_landing_limit"] / 100,
        "landing_per_us": 1 / (_travel_us(s) * landing) if landing else 0,
        "motor_low": motor_low,
        "motor_high": motor_high,
    }


def _rotor_speeds(s: Settings, dt: float) -> dict[str, ArrayLike]:
    """The settings of the rotor speeds' low-pass, and of dynamic idle."""
    p, i, d = (s[f"dyn_idle_{term}_gain"] for term in "pid")
    start, most = s["dyn_idle_start_increase"] / 1000, s["dyn_idle_max_increase"] / 1000
    return {
        "reads_rpm": s.reads_rpm,
        "rotor_gain": _gain(s["rpm_filter_lpf_hz"], dt),
        "idle_target_hz": s.idle_rpm / 60,
        "idle_gains": [1.5e-4 * p, 0.01 * i * dt, 3e-7 * d / dt],
        "idle_lowpass_gain": min(1, 40 * dt),
        # Up to 4.5, only airmode tells that the aircraft has taken off.
        "idle_limits": [start, most if s.since_2025 or s.on("feature_airmode") else start],
        "least_throttle": 0.01 if s.idle_rpm else 0,
    }
