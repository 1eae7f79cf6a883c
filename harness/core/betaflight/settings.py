"""The settings of the Betaflight model, by their CLI names, with 4.5's defaults and ranges."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from harness.core.errors import InputError, suggest
from harness.core.rates import RateCurve

AXES = ("roll", "pitch", "yaw")
ANALOG_PROTOCOLS = ("PWM", "ONESHOT125", "ONESHOT42", "MULTISHOT", "BRUSHED")
MOTOR_PROTOCOLS = (*ANALOG_PROTOCOLS, "DSHOT150", "DSHOT300", "DSHOT600", "PROSHOT1000", "DISABLED")
MIXER_TYPES = ("LEGACY", "LINEAR", "DYNAMIC", "EZLANDING")
RECEIVERS = (
    *("NONE", "SPEK2048", "SBUS", "SUMD", "SUMH", "XB-B", "XB-B-RJ01", "IBUS", "JETIEXBUS"),
    *("CRSF", "SRXL", "CUSTOM", "FPORT", "SRXL2", "GHST", "SPEK1024", "MAVLINK"),
)
DYNAMIC_NOTCH_MIN_LOOP_HZ = 2000

Release = tuple[int, int]
Value = int | float | str | tuple[int, ...]


@dataclass(frozen=True)
class Number:
    default: int
    low: int
    high: int

    def parse(self, value: object) -> int:
        whole = re.fullmatch(r"([+-]?[0-9]{1,9})(\.0*)?", str(value).strip())
        if not whole or not self.low <= int(whole[1]) <= self.high:
            raise ValueError(f"expected a whole number from {self.low} to {self.high}")
        return int(whole[1])


@dataclass(frozen=True)
class Choice:
    default: str
    options: tuple[str, ...]  # in the order that a blackbox header numbers them

    def parse(self, value: object) -> str:
        # YAML reads a bare ON or OFF as a boolean.
        word = ("OFF", "ON")[value] if isinstance(value, bool) else str(value).strip().upper()
        if word not in self.options:
            raise ValueError(f"expected one of: {', '.join(self.options)}")
        return word


@dataclass(frozen=True)
class Percentages:
    default: tuple[int, ...]

    def parse(self, value: object) -> tuple[int, ...]:
        parts = value if isinstance(value, list | tuple) else str(value).split(",")
        if len(parts) != len(self.default):
            raise ValueError(f"expected {len(self.default)} percentages, with commas between")
        return tuple(Number(0, 0, 100).parse(part) for part in parts)


Spec = Number | Choice | Percentages


def switch(default: str) -> Choice:
    return Choice(default, ("OFF", "ON"))


def per_axis(pattern: str, defaults: tuple[int, ...], low: int, high: int) -> dict[str, Spec]:
    return {pattern.format(a): Number(d, low, high) for a, d in zip(AXES, defaults, strict=True)}


def _hz(default: int) -> Number:
    return Number(default, 0, 1000)


_LOWPASS = Choice("PT1", ("PT1", "BIQUAD", "PT2", "PT3"))

# What the CLI keeps once for the aircraft. `feature_NAME` stands for the line `feature NAME`.
MASTER: dict[str, Spec] = {
    "feature_airmode": switch("ON"),
    "feature_anti_gravity": switch("ON"),
    "gyro_lpf1_type": _LOWPASS,
    "gyro_lpf1_static_hz": _hz(250),
    "gyro_lpf1_dyn_min_hz": _hz(250),
    "gyro_lpf1_dyn_max_hz": _hz(500),
    "gyro_lpf1_dyn_expo": Number(5, 0, 10),
    "gyro_lpf2_type": _LOWPASS,
    "gyro_lpf2_static_hz": _hz(500),
    "gyro_notch1_hz": _hz(0),
    "gyro_notch1_cutoff": _hz(0),
    "gyro_notch2_hz": _hz(0),
    "gyro_notch2_cutoff": _hz(0),
    "dyn_notch_count": Number(0, 0, 5),  # 3 on a real board
    "dyn_notch_q": Number(300, 1, 1000),
    "dyn_notch_min_hz": Number(100, 20, 250),
    "dyn_notch_max_hz": Number(600, 200, 1000),
    "dshot_bidir": switch("OFF"),
    "rpm_filter_harmonics": Number(3, 0, 3),
    "rpm_filter_weights": Percentages((100, 100, 100)),
    "rpm_filter_q": Number(500, 250, 3000),
    "rpm_filter_min_hz": Number(100, 30, 200),
    "rpm_filter_fade_range_hz": _hz(50),
    "rpm_filter_lpf_hz": Number(150, 100, 500),
    "pid_process_denom": Number(1, 1, 16),
    "mid_rc": Number(1500, 1200, 1700),
    "min_check": Number(1050, 750, 1999),
    "deadband": Number(0, 0, 32),
    "yaw_deadband": Number(0, 0, 100),
    "yaw_control_reversed": switch("OFF"),
    "airmode_start_throttle_percent": Number(25, 0, 100),
    "rc_smoothing": switch("ON"),
    "rc_smoothing_auto_factor": Number(30, 0, 250),
    "rc_smoothing_auto_factor_throttle": Number(30, 0, 250),
    "rc_smoothing_setpoint_cutoff": Number(0, 0, 255),
    "rc_smoothing_feedforward_cutoff": Number(0, 0, 255),
    "rc_smoothing_throttle_cutoff": Number(0, 0, 255),
    "motor_pwm_protocol": Choice("DSHOT600", MOTOR_PROTOCOLS),
    "dshot_idle_value": Number(550, 0, 2000),
    "min_throttle": Number(1070, 750, 2250),
    "max_throttle": Number(2000, 750, 2250),
    "yaw_motors_reversed": switch("OFF"),
    "mixer_type": Choice("LEGACY", MIXER_TYPES),
}

PROFILE: dict[str, Spec] = {
    **per_axis("p_{}", (45, 47, 45), 0, 250),
    **per_axis("i_{}", (80, 84, 80), 0, 250),
    **per_axis("d_{}", (40, 46, 0), 0, 250),
    **per_axis("d_min_{}", (30, 34, 0), 0, 250),
    **per_axis("f_{}", (120, 125, 120), 0, 1000),
    "d_max_gain": Number(37, 0, 100),
    "d_max_advance": Number(20, 0, 200),
    "dterm_lpf1_type": _LOWPASS,
    "dterm_lpf1_static_hz": _hz(75),
    "dterm_lpf1_dyn_min_hz": _hz(75),
    "dterm_lpf1_dyn_max_hz": _hz(150),
    "dterm_lpf1_dyn_expo": Number(5, 0, 10),
    "dterm_lpf2_type": _LOWPASS,
    "dterm_lpf2_static_hz": _hz(150),
    "dterm_notch_hz": _hz(0),
    "dterm_notch_cutoff": _hz(0),
    "yaw_lowpass_hz": Number(100, 0, 500),
    "anti_gravity_gain": Number(80, 0, 250),
    "anti_gravity_cutoff_hz": Number(5, 2, 50),
    "anti_gravity_p_gain": Number(100, 0, 250),
    "iterm_relax": Choice("RP", ("OFF", "RP", "RPY", "RP_INC", "RPY_INC")),
    "iterm_relax_type": Choice("SETPOINT", ("GYRO", "SETPOINT")),
    "iterm_relax_cutoff": Number(15, 1, 50),
    "iterm_windup": Number(85, 30, 100),
    "iterm_limit": Number(400, 0, 500),
    "pidsum_limit": Number(500, 100, 1000),
    "pidsum_limit_yaw": Number(400, 100, 1000),
    "feedforward_transition": Number(0, 0, 100),
    "feedforward_averaging": Choice("OFF", ("OFF", "2_POINT", "3_POINT", "4_POINT")),
    "feedforward_smooth_factor": Number(25, 0, 95),
    "feedforward_jitter_factor": Number(7, 0, 20),
    "feedforward_boost": Number(15, 0, 50),
    "feedforward_max_rate_limit": Number(90, 0, 200),
    "tpa_mode": Choice("D", ("PD", "D")),
    "tpa_rate": Number(65, 0, 100),
    "tpa_breakpoint": Number(1350, 1000, 2000),
    "tpa_low_rate": Number(20, 0, 100),
    "tpa_low_breakpoint": Number(1050, 1000, 2000),
    "tpa_low_always": switch("OFF"),
    "throttle_boost": Number(5, 0, 100),
    "throttle_boost_cutoff": Number(15, 5, 50),
    "thrust_linear": Number(0, 0, 150),
    "motor_output_limit": Number(100, 1, 100),
    "ez_landing_threshold": Number(25, 0, 200),
    "ez_landing_limit": Number(15, 0, 75),
    "dyn_idle_min_rpm": Number(0, 0, 200),
    "dyn_idle_p_gain": Number(50, 1, 250),
    "dyn_idle_i_gain": Number(50, 1, 250),
    "dyn_idle_d_gain": Number(50, 0, 250),
    "dyn_idle_max_increase": Number(150, 10, 255),
    "dyn_idle_start_increase": Number(50, 10, 255),
}

RATE_PROFILE: dict[str, Spec] = {
    "rates_type": Choice("ACTUAL", ("BETAFLIGHT", "RACEFLIGHT", "KISS", "ACTUAL", "QUICK")),
    "quickrates_rc_expo": switch("OFF"),
    **per_axis("{}_rc_rate", (7, 7, 7), 1, 255),
    **per_axis("{}_srate", (67, 67, 67), 0, 255),
    **per_axis("{}_expo", (0, 0, 0), 0, 100),
    **per_axis("{}_rate_limit", (1998, 1998, 1998), 200, 1998),
    "thr_mid": Number(50, 0, 100),
    "thr_expo": Number(0, 0, 100),
    "throttle_limit_type": Choice("OFF", ("OFF", "SCALE", "CLIP")),
    "throttle_limit_percent": Number(100, 25, 100),
}

# What only the laws from 2025.12 on read.
SINCE_2025: dict[str, Spec] = {
    "serialrx_provider": Choice("CRSF", RECEIVERS),
    "feedforward_yaw_hold_gain": Number(15, 0, 100),
    "feedforward_yaw_hold_time": Number(100, 10, 250),
    "thr_hover": Number(50, 0, 100),
}

SPECS: dict[str, Spec] = {**MASTER, **PROFILE, **RATE_PROFILE, **SINCE_2025}


def parse_setting(specs: Mapping[str, Spec], name: str, value: object) -> Value:
    """A user's value for a setting, in its proper type and range."""
    if name not in specs:
        raise InputError(f"'{name}' is not a modelled Betaflight setting; {suggest(name, specs)}")
    try:
        return specs[name].parse(value)
    except ValueError as error:
        raise InputError(f"{name} = {str(value)[:40]}: {error}") from None


class Settings(Mapping[str, Any]):
    """Every setting of the model. `Settings()` is the defaults, as the recorded traces ran them:
    4.5's, with an idle of 5.5 % and neither the dynamic notch nor the RPM filter.

    `release` chooses the laws. From 2025.12, `iterm_windup` is the I limit in percent of the sum
    limit, and `d_max_advance` is not scaled by `d_max_gain`.
    """

    def __init__(
        self, values: Mapping[str, Value] | None = None, release: Release = (4, 5)
    ) -> None:
        self.release = release
        self.since_2025, self.since_2026 = release > (4, 5), release >= (2026, 6)
        self._values = {name: spec.default for name, spec in SPECS.items()} | dict(values or {})

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Settings({self.differences(Settings())})"

    def changed(self, changes: Mapping[str, object]) -> "Settings":
        """A copy with some values replaced, each checked against the firmware's range."""
        checked = {name: parse_setting(SPECS, name, value) for name, value in changes.items()}
        return Settings(self._values | checked, self.release)

    def differences(self, other: "Settings") -> dict[str, Value]:
        return {name: value for name, value in self.items() if value != other[name]}

    def at_loop_rate(self, loop_hz: float) -> "Settings":
        """As the firmware runs them at that rate: a slow loop has no dynamic notch."""
        slow = round(loop_hz) < DYNAMIC_NOTCH_MIN_LOOP_HZ
        return self.changed({"dyn_notch_count": 0}) if slow else self

    @property
    def idle_rpm(self) -> int:
        """The speed that dynamic idle holds, or 0 if it is off."""
        has_telemetry = (
            self.on("dshot_bidir") and self["motor_pwm_protocol"] not in ANALOG_PROTOCOLS
        )
        return 100 * int(self["dyn_idle_min_rpm"]) * has_telemetry

    @property
    def reads_rpm(self) -> bool:
        return bool(self.idle_rpm or (self.on("dshot_bidir") and self["rpm_filter_harmonics"]))

    def on(self, name: str) -> bool:
        return bool(self[name] == "ON")

    def axes(self, pattern: str) -> tuple[int, ...]:
        """Roll, pitch and yaw of a setting such as `p_{}`."""
        return tuple(self[pattern.format(axis)] for axis in AXES)

    def rate_curve(self) -> RateCurve:
        bent_sticks = self["rates_type"] == "QUICK" and self.on("quickrates_rc_expo")
        return RateCurve(
            "QUICK_RC_EXPO" if bent_sticks else self["rates_type"],
            *(self.axes(f"{{}}_{part}") for part in ("rc_rate", "srate", "expo", "rate_limit")),
        )

    def motor_range(self) -> tuple[float, float]:
        """The lowest and highest motor command when armed, as fractions of full scale."""
        limit = self["motor_output_limit"] / 100
        if self["motor_pwm_protocol"] not in ANALOG_PROTOCOLS:
            return 0 if self.idle_rpm else self["dshot_idle_value"] / 10000, limit
        low, high = self["min_throttle"] / 1000 - 1, self["max_throttle"] / 1000 - 1
        return low, low + (high - low) * limit
