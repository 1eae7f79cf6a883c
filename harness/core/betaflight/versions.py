"""Each release's own names, defaults and meanings, and how they map onto the model's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import cast

from harness.core.betaflight.settings import (
    AXES,
    MASTER,
    MIXER_TYPES,
    MOTOR_PROTOCOLS,
    PROFILE,
    RATE_PROFILE,
    SINCE_2025,
    SPECS,
    Choice,
    Number,
    Release,
    Settings,
    Spec,
    Value,
    per_axis,
    switch,
)
from harness.core.errors import InputError

# 2025.12 was called 4.6 until its release.
RELEASES = ((4, 2), (4, 3), (4, 4), (4, 5), (4, 6), (2025, 12), (2026, 6))
MODEL = (4, 5)
SCOPES = ("master", "profile", "rateprofile")
_PT3_A_PT1 = 1.53  # the ratio of cutoffs that gives these filters the same delay

NAMES_IN_4_2 = {
    "gyro_lpf1_type": "gyro_lowpass_type",
    "gyro_lpf1_static_hz": "gyro_lowpass_hz",
    "gyro_lpf1_dyn_min_hz": "dyn_lpf_gyro_min_hz",
    "gyro_lpf1_dyn_max_hz": "dyn_lpf_gyro_max_hz",
    "gyro_lpf2_type": "gyro_lowpass2_type",
    "gyro_lpf2_static_hz": "gyro_lowpass2_hz",
    "dterm_lpf1_type": "dterm_lowpass_type",
    "dterm_lpf1_static_hz": "dterm_lowpass_hz",
    "dterm_lpf1_dyn_min_hz": "dyn_lpf_dterm_min_hz",
    "dterm_lpf1_dyn_max_hz": "dyn_lpf_dterm_max_hz",
    "dterm_lpf1_dyn_expo": "dyn_lpf_dterm_curve_expo",
    "dterm_lpf2_type": "dterm_lowpass2_type",
    "dterm_lpf2_static_hz": "dterm_lowpass2_hz",
    "d_max_gain": "d_min_boost_gain",
    "d_max_advance": "d_min_advance",
    "feedforward_boost": "ff_boost",
    "feedforward_smooth_factor": "ff_smooth_factor",
    "feedforward_max_rate_limit": "ff_max_rate_limit",
    "feedforward_averaging": "ff_interpolate_sp",
    "rc_smoothing_setpoint_cutoff": "rc_smoothing_input_hz",
    "rc_smoothing_feedforward_cutoff": "rc_smoothing_derivative_hz",
    "rc_smoothing_auto_factor": "rc_smoothing_auto_smoothness",
    "rpm_filter_harmonics": "gyro_rpm_notch_harmonics",
    "rpm_filter_q": "gyro_rpm_notch_q",
    "rpm_filter_min_hz": "gyro_rpm_notch_min",
    "rpm_filter_lpf_hz": "rpm_notch_lpf",
}

# The Configurator's sliders only compute other settings. A written tune turns them off, so that
# they do not compute them again.
SLIDERS: dict[str, Spec] = {
    "simplified_pids_mode": Choice("RPY", ("OFF", "RP", "RPY")),
    "simplified_dterm_filter": switch("ON"),
    "simplified_gyro_filter": switch("ON"),
}

_Changes = dict[str, Spec | int | str | None]

# Going back from 4.5, each release changes the table of the one after it, and going forward, the
# table of the one before. A specification replaces, a value is a new default and None removes.
_CHANGES: dict[Release, _Changes] = {
    (4, 4): {
        **dict.fromkeys(["tpa_low_rate", "tpa_low_breakpoint", "tpa_low_always"]),
        **dict.fromkeys(["rpm_filter_weights", "dyn_idle_start_increase"]),
        **dict.fromkeys(["ez_landing_threshold", "ez_landing_limit"]),
        "mixer_type": Choice("LEGACY", MIXER_TYPES[:3]),
        "tpa_breakpoint": Number(1350, 750, 2250),
    },
    (4, 3): {
        **dict.fromkeys(["anti_gravity_cutoff_hz", "anti_gravity_p_gain"]),
        "anti_gravity_gain": Number(3500, 0, 30000),
        "dyn_notch_min_hz": 150,
    },
    (4, 2): {
        **dict.fromkeys(SLIDERS),
        **dict.fromkeys(["mixer_type", "dyn_idle_min_rpm", "dyn_idle_max_increase"]),
        **dict.fromkeys([f"dyn_idle_{term}_gain" for term in "pid"]),
        **{
            f"{notch}_{part}": Number(0, 0, 4000)
            for notch in ("gyro_notch1", "gyro_notch2", "dterm_notch")
            for part in ("hz", "cutoff")
        },
        **dict.fromkeys(["gyro_lpf1_dyn_expo", "dyn_notch_count", "rpm_filter_fade_range_hz"]),
        **dict.fromkeys(["rc_smoothing_auto_factor_throttle", "rc_smoothing_throttle_cutoff"]),
        **dict.fromkeys(["rc_smoothing", "feedforward_jitter_factor", "quickrates_rc_expo"]),
        **per_axis("p_{}", (42, 46, 45), 0, 200),
        **per_axis("i_{}", (85, 90, 90), 0, 200),
        **per_axis("d_{}", (35, 38, 0), 0, 200),
        **per_axis("d_min_{}", (23, 25, 0), 0, 100),
        **per_axis("f_{}", (90, 95, 90), 0, 2000),
        **per_axis("{}_rc_rate", (100, 100, 100), 1, 255),
        **per_axis("{}_srate", (70, 70, 70), 0, 255),
        "rates_type": "BETAFLIGHT",
        "feature_dynamic_filter": switch("ON"),
        "dyn_notch_q": 120,
        "dyn_notch_min_hz": Number(150, 1, 1000),
        "gyro_lpf1_static_hz": Number(200, 0, 4000),
        "gyro_lpf1_dyn_min_hz": 200,
        "gyro_lpf2_static_hz": Number(250, 0, 4000),
        "dterm_lpf1_static_hz": Number(150, 0, 4000),
        "dterm_lpf2_static_hz": Number(150, 0, 4000),
        "dterm_lpf1_dyn_min_hz": 70,
        "dterm_lpf1_dyn_max_hz": 170,
        "rpm_filter_q": Number(500, 1, 3000),
        "iterm_windup": 100,
        "yaw_lowpass_hz": 0,
        "feedforward_smooth_factor": Number(37, 0, 75),
        "feedforward_max_rate_limit": Number(100, 0, 150),
        "feedforward_averaging": Choice(
            "AVERAGED_2", ("OFF", "ON", "AVERAGED_2", "AVERAGED_3", "AVERAGED_4")
        ),
        "rc_smoothing_auto_factor": Number(10, 0, 50),
    },
    (4, 6): {
        **dict.fromkeys([f"d_min_{axis}" for axis in AXES]),
        **dict.fromkeys(["iterm_limit", "dshot_idle_value", "min_throttle"]),
        **SINCE_2025,
        "dyn_idle_start_increase": None,
        "tpa_mode": Choice("D", ("PD", "D", "PDS")),  # a quad has no S term
        "tpa_low_rate": Number(20, -128, 100),
        **per_axis("d_{}", (30, 34, 0), 0, 250),
        **per_axis("d_max_{}", (40, 46, 0), 0, 250),
        "iterm_windup": Number(80, 20, 100),
        "motor_idle": Number(550, 0, 2000),
        "dyn_notch_count": Number(3, 0, 7),
    },
    (2025, 12): {
        "rc_smoothing_feedforward_cutoff": None,
        "feedforward_smooth_factor": 65,
        "feedforward_averaging": "2_POINT",
    },
    (2026, 6): {
        "d_max_gain": 0,
        "d_max_advance": 35,
        "motor_pwm_protocol": Choice("DSHOT600", (*MOTOR_PROTOCOLS, "DRONECAN")),
    },
}

_ON_A_BOARD: _Changes = {"dyn_notch_count": 3}
# A simulated target has no dynamic notch and no receiver.
# With no motor protocol, the model assumes DShot.
_ON_SITL = {"dyn_notch_count": 0, "feature_dynamic_filter": "OFF", "serialrx_provider": "NONE"}


@dataclass(frozen=True)
class Version:
    """The firmware that a tune belongs to."""

    number: tuple[int, int, int]
    target: str

    def __post_init__(self) -> None:
        if not RELEASES[0] <= self.number[:2] <= RELEASES[-1]:
            age = "old" if self.number[:2] < RELEASES[0] else "new"
            raise InputError(f"Betaflight {self} is too {age}: 4.2 to 2026.6 are supported")
        if self.number[:2] not in RELEASES:
            raise InputError(f"Betaflight {self} is not a known release")

    def __str__(self) -> str:
        return ".".join(map(str, self.number))

    @property
    def release(self) -> Release:
        return self.number[:2]

    @property
    def specs(self) -> Mapping[str, Spec]:
        """The settings that the model reads from this version, by its own names."""
        return _specs(self.release, self.target.upper() == "SITL")

    def own_name(self, model_name: str) -> str:
        return NAMES_IN_4_2.get(model_name, model_name) if self.release == (4, 2) else model_name

    def scope(self, name: str) -> str:
        """Whether a setting is the aircraft's, a PID profile's or a rate profile's."""
        name = next((new for new, old in NAMES_IN_4_2.items() if old == name), name)
        if name.startswith("tpa_") and self.release < (4, 4):
            return "rateprofile"
        if name in PROFILE or name.startswith(
            ("d_max_", "feedforward_", "simplified_pids", "simplified_dterm")
        ):
            return "master" if (name, self.release) == ("thrust_linear", (4, 2)) else "profile"
        return "rateprofile" if name in RATE_PROFILE or name == "thr_hover" else "master"

    def to_model(self, values: Mapping[str, Value]) -> Settings:
        """The model's settings for a complete set of this version's."""
        model = {name: values[own] for name in SPECS if (own := self.own_name(name)) in values}
        if self.release < MODEL:
            model["tpa_low_rate"] = 0
        if self.release < (4, 4):
            # The old anti-gravity has no exact counterpart: default maps to default.
            model["anti_gravity_gain"] = min(
                250, round(_number(values, "anti_gravity_gain") * 80 / 3500)
            )
        if self.release == (4, 2):
            model |= _from_4_2(values)
        if self.release > MODEL:
            model |= _from_2025(values)
        return Settings(model, self.release)


@cache
def _specs(release: Release, sitl: bool) -> dict[str, Spec]:
    steps = [r for r in reversed(RELEASES) if release <= r < MODEL]
    steps += [r for r in RELEASES if MODEL < r <= release]
    specs = {**MASTER, **PROFILE, **RATE_PROFILE, **SLIDERS}
    for changes in [_ON_A_BOARD, *(_CHANGES[step] for step in steps)]:
        for name, change in changes.items():
            if change is None:
                del specs[name]
            elif isinstance(change, int | str):
                specs[name] = replace(specs[name], default=change)  # type: ignore[arg-type]
            else:
                specs[name] = change
    if sitl:
        for name in _ON_SITL.keys() & specs.keys():
            specs[name] = replace(specs[name], default=_ON_SITL[name])  # type: ignore[arg-type]
    names = NAMES_IN_4_2 if release == (4, 2) else {}
    return {names.get(name, name): spec for name, spec in specs.items()}


def _number(values: Mapping[str, Value], name: str) -> int:
    return cast(int, values[name])


def _from_4_2(values: Mapping[str, Value]) -> dict[str, Value]:
    # 4.2's automatic cutoff is half the link rate, less `smoothness` percent.
    share = 1 - _number(values, "rc_smoothing_auto_smoothness") / 100
    factor = round(30 / share - 10)
    # Its feedforward has a PT1, by default at that share of 100 Hz whatever the link's rate.
    feedforward_hz = _number(values, "rc_smoothing_derivative_hz") or 100 * share
    interpolation = str(values["ff_interpolate_sp"])
    averaged = interpolation.startswith("AVERAGED")
    return {
        "gyro_lpf1_dyn_expo": 0,
        "dyn_notch_count": int(values["feature_dynamic_filter"] == "ON"),
        "rpm_filter_fade_range_hz": 0,
        "rc_smoothing_auto_factor": factor,
        "rc_smoothing_auto_factor_throttle": factor,
        "rc_smoothing_throttle_cutoff": values["rc_smoothing_input_hz"],
        "feedforward_jitter_factor": 0,
        "feedforward_averaging": f"{interpolation[-1]}_POINT" if averaged else "OFF",
        **(
            {"feedforward_boost": 0, "feedforward_smooth_factor": 0}
            if interpolation == "OFF"
            else {"rc_smoothing_feedforward_cutoff": round(_PT3_A_PT1 * feedforward_hz)}
        ),
    }


def _from_2025(values: Mapping[str, Value]) -> dict[str, Value]:
    idle = _number(values, "motor_idle")
    model: dict[str, Value] = {
        "dshot_idle_value": idle,
        "min_throttle": 1000 + idle / 10,
        "dyn_idle_start_increase": idle / 10,
        "rc_smoothing_feedforward_cutoff": values.get(
            "rc_smoothing_feedforward_cutoff", values["rc_smoothing_setpoint_cutoff"]
        ),
    }
    for axis in AXES:
        base, peak = _number(values, f"d_{axis}"), _number(values, f"d_max_{axis}")
        model[f"d_{axis}"], model[f"d_min_{axis}"] = (peak, base) if 0 < base < peak else (base, 0)
    return model
