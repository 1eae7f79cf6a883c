"""Metrics and scenario keys in words. A quantity's name ends in its unit, as in `mass_g`."""

import re

from harness.report.blocks import number

_UNITS = {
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
    **{unit: unit for unit in ("deg", "ms", "us", "s", "mm", "m", "kg", "g", "rpm")},
}
_ENDING = re.compile(rf"(.+?)_({'|'.join(_UNITS)})((?:\.\d+)*)")  # a list's index may follow
_WITHOUT_ENDING = {"motor_activity": "1/s"}
_ABBREVIATIONS = {"mae": "mean absolute error", "rms": "RMS", "rmse": "RMS error", "cpu": "CPU"}


def name_of(key: str) -> str:
    """As in "payload mass", for `payload.mass_g`."""
    stem = match[1] + match[3] if (match := _ENDING.fullmatch(key)) else key
    return " ".join(_ABBREVIATIONS.get(word, word) for word in re.split("[._]", stem))


def unit_of(key: str) -> str:
    """Empty for a plain number."""
    return _UNITS[match[2]] if (match := _ENDING.fullmatch(key)) else _WITHOUT_ENDING.get(key, "")


def label(key: str) -> str:
    """For an axis or a column, as in "payload mass, g"."""
    return ", ".join(filter(None, [name_of(key), unit_of(key)]))


def amount(value: float | None, key: str, digits: int = 3) -> str:
    """A value with its unit, as in "163 g"."""
    text = number(value, digits)
    return text if text == "-" else f"{text} {unit_of(key)}".strip()
