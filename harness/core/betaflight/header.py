"""The tune that a blackbox log states in its header."""

import re
from collections.abc import Mapping

from harness.core.betaflight.settings import AXES, Choice, parse_setting
from harness.core.betaflight.tune import Tune
from harness.core.betaflight.unmodelled import is_known
from harness.core.betaflight.versions import Version
from harness.core.errors import InputError

BLACKBOX_START = b"H Product:Blackbox"  # and so on; this much finds a log cut in its first line


def _axes(pattern: str) -> list[str]:
    return [pattern.format(axis) for axis in AXES]


# Header lines that hold several settings, or one under another name, in the model's names.
_LINES = {
    **{f"{axis}PID": [f"{term}_{axis}" for term in "pid"] for axis in AXES},
    **dict.fromkeys(["ff_weight", "feedforward_weight"], _axes("f_{}")),
    "d_min": _axes("d_min_{}"),
    "d_max": _axes("d_max_{}"),
    "rc_rates": _axes("{}_rc_rate"),
    "rc_expo": _axes("{}_expo"),
    "rates": _axes("{}_srate"),
    "rate_limits": _axes("{}_rate_limit"),
    **{
        f"{chain}_{stage}_dyn_hz": [f"{chain}_lpf1_dyn_min_hz", f"{chain}_lpf1_dyn_max_hz"]
        for chain in ("gyro", "dterm")
        for stage in ("lpf1", "lowpass")
    },
    "gyro_notch_hz": ["gyro_notch1_hz", "gyro_notch2_hz"],
    "gyro_notch_cutoff": ["gyro_notch1_cutoff", "gyro_notch2_cutoff"],
    "rc_smoothing_cutoffs": ["rc_smoothing_setpoint_cutoff", "rc_smoothing_feedforward_cutoff"],
    "rc_smoothing_mode": ["rc_smoothing"],
    "rc_smoothing_feedforward_hz": ["rc_smoothing_feedforward_cutoff"],
    "rc_smoothing_setpoint_hz": ["rc_smoothing_setpoint_cutoff"],
    "rc_smoothing_throttle_hz": ["rc_smoothing_throttle_cutoff"],
    "rc_smoothing_auto_factor_setpoint": ["rc_smoothing_auto_factor"],
    "dterm_filter_type": ["dterm_lpf1_type"],
    "dterm_filter2_type": ["dterm_lpf2_type"],
    "d_min_gain": ["d_max_gain"],
    "minthrottle": ["min_throttle"],
    "maxthrottle": ["max_throttle"],
    "airmode_activate_throttle": ["airmode_start_throttle_percent"],
    "pidAtMinThrottle": ["pid_at_min_throttle"],
}
# Defaults in place of these would be another tune, and `harness tune` would start from a guess.
MAIN_SETTINGS = [
    *(name for term in ("p", "i", "d", "d_min", "d_max", "f") for name in _axes(term + "_{}")),
    *(
        f"{chain}_{part}_hz"
        for chain in ("gyro", "dterm")
        for part in ("lpf1_static", "lpf1_dyn_min", "lpf1_dyn_max", "lpf2_static")
    ),
]
_FEATURE_BITS = {"motor_stop": 4, "3d": 12, "airmode": 22, "anti_gravity": 28, "dynamic_filter": 29}

# The header numbers the choices that the CLI names.
_WATCHED_CHOICES = {
    **dict.fromkeys(
        ["pid_at_min_throttle", "use_integrated_yaw", "vbat_pid_gain", "rpm_limit"], ("OFF", "ON")
    ),
    **dict.fromkeys(_axes("spa_{}_mode"), ("OFF", "I_FREEZE", "I", "PID", "PD_I_FREEZE")),
    "gyro_hardware_lpf": ("NORMAL", "OPTION_1", "OPTION_2", "EXPERIMENTAL"),
    "rc_smoothing_type": ("INTERPOLATION", "FILTER"),
    "tpa_curve_type": ("CLASSIC", "HYPERBOLIC"),
    "yaw_type": ("RUDDER", "DIFF_THRUST"),
}


def tune_from_header(header: Mapping[str, str]) -> Tune:
    """From a log's `H name:value` lines. Lesser settings that they leave out are at default."""
    revision = header.get("Firmware revision", "")
    match = re.match(
        r"betaflight ([0-9]{1,4})\.([0-9]{1,2})\.([0-9]{1,3})\S*(?:.*\) ([\w.-]+))?",
        revision.strip(),
        re.I,
    )
    if not match:
        raise InputError(f"the log's header names no Betaflight version ('{revision[:60]}')")
    version = Version((int(match[1]), int(match[2]), int(match[3])), match[4] or "UNKNOWN")

    fields = _fields(header, version)
    if re.fullmatch(r"-?[0-9]{1,10}", fields.get("features", "")):
        for feature, bit in _FEATURE_BITS.items():
            fields[f"feature_{feature}"] = ("OFF", "ON")[int(fields["features"]) >> bit & 1]

    stated, others = {}, {}
    for name, text in fields.items():
        if spec := version.specs.get(name):
            word = _named(text, spec.options) if isinstance(spec, Choice) else text
            try:
                stated[name] = parse_setting(version.specs, name, word)
            except InputError as error:
                raise InputError(f"the log's header: {error}") from None
        elif is_known(name) and re.fullmatch(r"\w{1,20}", text):
            others[name] = _named(text, _WATCHED_CHOICES.get(name, ()))
    missing = [
        n for n in map(version.own_name, MAIN_SETTINGS) if n in version.specs and n not in stated
    ]
    if missing:
        raise InputError(f"the log's header has no whole tune: it lacks {', '.join(missing[:6])}")
    return Tune(version, stated, others)


def disagreements(header: Mapping[str, str], tune: Tune) -> list[str]:
    """The gains and low-passes that `tune` has otherwise than the header, if it states them."""
    fields = _fields(header, tune.version)
    return [
        f"{name} = {tune.values[name]}, not {fields[name]}"
        for name in map(tune.version.own_name, MAIN_SETTINGS)
        if name in tune.values
        and re.fullmatch(r"[0-9]{1,9}", fields.get(name, ""))
        and int(fields[name]) != tune.values[name]
    ]


def _fields(header: Mapping[str, str], version: Version) -> dict[str, str]:
    """The header's values one by one, under the version's names for them."""
    fields: dict[str, str] = {}
    for line, text in header.items():
        names, parts = (_LINES[line], text.split(",")) if line in _LINES else ([line], [text])
        fields |= {version.own_name(n): p.strip() for n, p in zip(names, parts, strict=False)}
    return fields


def _named(text: str, options: tuple[str, ...]) -> str:
    return {str(number): word for number, word in enumerate(options)}.get(text, text.upper())
