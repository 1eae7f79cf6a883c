"""Scenarios and airframes of format 1, rewritten in place so that they fly as they did.

In format 1, one range on a key with several items was one draw for all of them, a motor's index
was any number from 0 to 4, and rotor keys that were left out were NF1's whatever the rotor's size.
Data that states no format is taken to be in the present one.
"""

from typing import Any

from harness.core.shipped import shipped
from harness.scenario.airframe import is_whole_airframe
from harness.scenario.common import FORMAT
from harness.scenario.estimate import NF1_ROTOR, NF1_SPEED
from harness.scenario.faults import MOTORS, motor_at

_ONE_DRAW = (
    ("faults", "gyro_bias", "rate_dps"),
    ("faults", "inertia_error_pct"),
    ("mass", "factor"),
)


def states_format_1(data: dict[str, Any]) -> bool:
    return data.get("format") in (1, "1")


def upgrade_scenario(data: dict[str, Any]) -> None:
    airframe = _section(data, "airframe")
    if states_format_1(data):
        data["format"] = FORMAT
        airframe.setdefault("format", 1)
        for path in _ONE_DRAW:
            _share(_section(data, *path))
        motor = _section(data, "faults", "motor")
        if isinstance(index := motor.get("index"), int | float) and 0 <= index <= MOTORS:
            motor["index"] = motor_at(index)
    upgrade_airframe(airframe)


def keep_as_flown(data: dict[str, Any]) -> None:
    """A whole scenario that the tool wrote flew its own rates and wiring, whatever a tune said."""
    if not states_format_1(data):
        return
    controllers = _section(data, "controllers")
    specs = [_section(controllers, name) for name in controllers]
    for spec in specs:
        if str(spec.get("betaflight", "defaults")).lower() not in ("defaults", *shipped("tune")):
            data.setdefault("rates", type(data)())
            props_out = _section(data, "airframe").setdefault("yaw_reversed", False)
            spec.setdefault("set", type(data)())
            wiring = {"yaw_motors_reversed": "ON" if str(props_out).lower() == "true" else "OFF"}
            _section(spec, "set").update(wiring)


def upgrade_airframe(data: dict[str, Any]) -> None:
    if states_format_1(data):
        data["format"] = FORMAT
        _share(_section(data, "imbalance_pct"))
        if is_whole_airframe(data):
            data.setdefault("rotor", type(data)())
            rotor = _section(data, "rotor")
            if "speed" not in rotor:
                rotor["speed"] = type(data)()
                rotor["speed"].update(NF1_SPEED)
            for key, (value, _) in NF1_ROTOR.items():
                rotor.setdefault(key, value)


def _share(number: dict[str, Any]) -> None:
    if "uniform" in number:
        number.setdefault("shared", True)


def _section(data: Any, *path: str) -> dict[str, Any]:
    """The mapping at a path; if there is none, an empty one that belongs to nothing."""
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}
