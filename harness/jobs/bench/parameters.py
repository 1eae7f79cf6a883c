"""Comparing a vehicle's parameters, or its Betaflight tune, with a file."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from firmware_bridge.mavlink.privacy import may_be_position
from harness.core.betaflight import Tune, load_tune
from harness.core.betaflight.settings import Choice
from harness.core.errors import InputError
from harness.core.files import read_text
from harness.core.shipped import Located, locate, refuse_namesake

MAX_FILE_MB = 2

_WITHHELD = "(may be a position)"
_NUMBER = r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# QGroundControl: system, component, name, value, type. Mission Planner and MAVProxy: name, value.
_QGC = re.compile(
    rf"\d+[\s,;]+(?P<component>\d+)[\s,;]+(?P<name>\w+)[\s,;]+(?P<value>{_NUMBER})[\s,;]+\d+"
)
_PAIR = re.compile(
    rf"(?P<name>[A-Za-z]\w*)\s*(?P<mark>[\s,;=])\s*(?P<value>{_NUMBER})(?:[\s,]+@READONLY)?"
)
# Each board has defaults of its own for these, which a diff leaves out.
_BY_TARGET = (
    "motor_pwm_protocol",
    "pid_process_denom",
    "dshot_bidir",
    "min_throttle",
    "serialrx_provider",
)


@dataclass
class Comparison:
    compared: int = 0
    different: list[tuple[str, Any, Any]] = field(default_factory=list)  # name, file, vehicle
    unread: list[str] = field(default_factory=list)


def read_expected(reference: str, base: Path) -> dict[str, str] | Tune:
    """A parameter file, or a Betaflight tune: `defaults`, a shipped one, a diff or a dump."""
    if reference.lower() == "defaults":
        refuse_namesake("tune", reference, base)
        return load_tune(Located(reference))
    path = locate("tune", reference, base).absolute()
    is_tune = path.is_dir() or re.search(
        r"(?im)^\W*(betaflight */|set \w+ *=)", read_text(path, MAX_FILE_MB)
    )
    return load_tune(path) if is_tune else read_parameter_file(path)


def read_parameter_file(path: Path) -> dict[str, str]:
    """Each value as it was written, since its digits say how closely it can be compared."""
    values: dict[str, str] = {}
    for number, line in enumerate(read_text(path, MAX_FILE_MB).splitlines(), 1):
        line = line.partition("#")[0].replace('"', "").strip(" \t,;")
        found = _QGC.fullmatch(line) or _PAIR.fullmatch(line)
        if not line or (found and found.groupdict().get("component", "1") != "1"):
            continue  # component 1 is the autopilot; QGroundControl also saves cameras'
        if not found:
            raise InputError(f"{path}:{number}: expected a parameter's name and value: {line[:60]}")
        name, value = found["name"].upper(), found["value"]
        # 1,500 is 1.5 or 1500, and NAME,0,5 may have a third column.
        if "," in value and (
            line.count(",") > 1 or re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", value)
        ):
            raise InputError(
                f"{path}:{number}: '{value}' is ambiguous; write decimals with a point"
            )
        value = value.replace(",", ".")
        if not math.isfinite(float(value)) or abs(float(value)) > 3.4e38:
            raise InputError(f"{path}:{number}: {value[:30]} is too large for a parameter")
        if float(values.setdefault(name, value)) != float(value):
            raise InputError(f"{path}:{number}: {name} was already given as {values[name]}")
    if not values:
        raise InputError(f"{path}: there are no parameters in it")
    return values


def _same(written: str, actual: float) -> bool:
    if isinstance(actual, int):
        return float(written) == actual
    # Ground stations save six decimals or about seven digits, which float32 does not come back to.
    rounding = 5e-7 if re.search(r"\.\d{6}$", written) else 0
    return abs(float(np.float32(written)) - actual) <= max(rounding, 5e-7 * abs(actual))


def compare_parameters(expected: dict[str, str], actual: dict[str, float]) -> Comparison:
    """Those that the file leaves out are not compared."""
    by_name = {name.upper(): value for name, value in actual.items()}
    comparison = Comparison(len(expected))
    for name, written in expected.items():
        if name not in by_name or not _same(written, by_name[name]):
            found = f"{by_name[name]:.10g}" if name in by_name else "absent"
            shown = (_WITHHELD, _WITHHELD) if may_be_position(name) else (written, found)
            comparison.different.append((name, *shown))
    return comparison


def compare_tune(tune: Tune, version: str, actual: dict[str, float]) -> Comparison:
    """What a diff leaves out is at its default, and is compared too."""
    release = tuple(map(int, version.split(".")[:2]))
    if tune.version.release < (4, 4) or (tune.version.release > (4, 5)) != (release > (4, 5)):
        # The same names mean other things, so equal numbers would prove nothing.
        return Comparison(1, [("Betaflight version", str(tune.version), version)])
    comparison = Comparison()
    changed = tune.differences(Tune(tune.version))
    for name, expected in tune.values.items():
        if name not in actual:
            # The sliders only compute other settings.
            comparison.unread += [name] * (name in changed and not name.startswith("simplified_"))
        elif name in tune.stated or name not in _BY_TARGET:
            spec, number = tune.version.specs[name], int(actual[name])
            names = dict(enumerate(spec.options)) if isinstance(spec, Choice) else {}
            comparison.compared += 1
            if (found := names.get(number, number)) != expected:
                comparison.different.append((name, expected, found))
    return comparison
