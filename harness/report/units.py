"""Metrics and scenario keys in words. A quantity's name ends in its unit, as in `mass_g`."""

import re

from harness.report.blocks import Text, Tone, number

_UNITS = {
    "n_s2_m": "N s²/m",
    "n_s2": "N s²",
    "kg_m2": "kg m²",
    "rad_s2": "rad/s²",
    "dps2": "deg/s²",
    "dps": "deg/s",
    "mps2": "m/s²",
    "mps": "m/s",
    "pct": "%",
    "nm": "N m",
    "hz": "Hz",
    "db": "dB",
    "n": "N",
    "v": "V",
    **{unit: unit for unit in ("deg", "ms", "us", "s", "mm", "m", "kg", "g", "rpm", "px")},
}
_ENDING = re.compile(rf"(.+?)_({'|'.join(_UNITS)})((?:\.\d+)*)")  # a list's index may follow
_WITHOUT_ENDING = {"motor_activity": "1/s"}
_ABBREVIATIONS = {
    "mae": "mean absolute error",
    "rms": "RMS",
    "rmse": "RMS error",
    "cpu": "CPU",
    "gps": "GPS",
    "p99": "99th percentile",
}
_WHOLE_KEYS = {  # whose parts say too little, or say it in the wrong order
    "gyro_hz": "gyro sample rate",
    "loop_hz": "loop rate",
    "link_hz": "radio frame rate",
    **{f"mae_{axis}_dps": f"mean absolute {axis} error" for axis in ("roll", "pitch", "yaw")},
    "rms_dps": "RMS error",
    "p99_dps": "99th percentile of the error",
    "position_rms_m": "RMS position error",
    "estimate_rms_m": "believed RMS position error",
    "noise.gyro_dps": "gyro noise",
    "noise.motor_pct": "motor noise",
}
_TURNS, _SIDES = ("roll", "pitch", "yaw"), ("forward", "left", "up")
_ITEMS = {  # of the keys that hold a list, by their last part
    **dict.fromkeys(("inertia_kg_m2", "inertia_error_pct", "error_pct", "torque_nm"), _TURNS),
    **dict.fromkeys(("rate_dps", "gyro_dps", "accel_dps2"), _TURNS),
    **dict.fromkeys(("offset_mm", "size_mm", "centre_of_mass_mm"), _SIDES),
    "imbalance_pct": ("rear right", "front right", "rear left", "front left"),
    "height_m": ("left", "right"),
}
_PARAMETER = re.compile(r"controllers\.([^.]+)\.(?:params|set)\.(.+)")
_MOVE = re.compile(r"maneuver\.moves\.(\d+)\.(.+)")
_KEY = re.compile(r"\b[a-z][a-z0-9]*(?:[._][a-z0-9]+)+")


def in_words(text: str) -> str:
    """The text with each key in it spelled out, as "payload mass" for `payload.mass_g`."""

    def spell(key: re.Match[str]) -> str:
        if key[0] in _WHOLE_KEYS:
            return _WHOLE_KEYS[key[0]]
        stem, index = key[0], ""
        if match := _ENDING.fullmatch(stem):
            stem, index = match[1], match[3] and _item(f"{match[1]}_{match[2]}", match[3][1:])
        if match := _PARAMETER.fullmatch(stem):
            stem = f"{possessive(match[1])} {match[2]}"
        if match := _MOVE.fullmatch(stem):
            stem = f"stick move {match[1]}'s {'duration' if match[2] == 'over' else match[2]}"
        parts = re.split("[._]", stem.removeprefix("faults."))
        return " ".join(_ABBREVIATIONS.get(word, word) for word in parts) + index

    return _KEY.sub(spell, text)


def _item(key: str, index: str) -> str:
    names = {str(at): name for at, name in enumerate(_ITEMS.get(key.rpartition(".")[2], ()))}
    return f" ({names[index]})" if index in names else f"[{index}]"


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves "dB" and "RMS" as they are."""
    return text[:1].upper() + text[1:]


def possessive(name: str) -> str:
    return f"{name}'" if name.endswith("s") else f"{name}'s"


def unit_of(key: str) -> str:
    """Empty for a plain number."""
    key = key.partition(" ")[0]
    return _UNITS[match[2]] if (match := _ENDING.fullmatch(key)) else _WITHOUT_ENDING.get(key, "")


def label(key: str) -> str:
    """For an axis or a column, as in "payload mass, g"."""
    return ", ".join(filter(None, [in_words(key), unit_of(key)]))


def amount(value: float | None, key: str, digits: int = 3) -> str:
    """A value with its unit, as in "163 g"."""
    text = number(value, digits)
    return text if text == "-" else f"{text} {unit_of(key)}".strip()


def exact(value: object, key: str) -> str:
    """Likewise for a value that someone chose, and which may be a name."""
    return f"{value:g} {unit_of(key)}".strip() if isinstance(value, int | float) else str(value)


def key_cell(key: str, tone: Tone = "") -> Text:
    return Text(key, tone, spelled=label(key))
