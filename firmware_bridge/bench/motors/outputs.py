"""What PX4 and ArduCopter make of a motor test's value on its way to the ESC.

A throttle here is a share of the ESC's own range, from stopped to full power.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from firmware_bridge.errors import RigError

Parameters: TypeAlias = Mapping[str, float]

# By the prefix of a PX4 output driver's parameters: its values for stopped and for full power.
_PX4_SCALES = {"PWM_": (1000, 2000), "UAVCAN_EC": (0, 8191)}
_PX4_MOTORS = range(101, 105)  # output functions
_PX4_ONESHOT = -1  # a timer's protocol; those below it are DShot
_ARDUPILOT_MOTORS = range(33, 37)
_ARDUPILOT_SCALED = (8, 9)  # the MOT_PWM_TYPEs on which SERVOn_REVERSED turns the range round


@dataclass(frozen=True)
class Outputs:
    """The firmware undoes a thrust curve, and maps the result onto each motor's range."""

    ranges: tuple[tuple[float, float], ...] = ((0, 1),)  # the throttles at its two ends
    thrust_curve: float = 0  # the share of thrust that goes with the square of the throttle

    @property
    def idle(self) -> float:
        """The least throttle that a test can give."""
        return max(low for low, _ in self.ranges)

    def command(self, throttle: float) -> float:
        """The test value at which no motor gets more than `throttle`, which is at least `idle`."""
        share = min((throttle - low) / (high - low) for low, high in self.ranges)
        return self.thrust_curve * share**2 + (1 - self.thrust_curve) * share


def px4_outputs(parameters: Parameters) -> Outputs:
    _refuse(parameters, "CA_R_REV", 0b1111)
    _refuse(parameters, "DSHOT_3D_ENABLE")
    ranges = [(0.0, 1.0)]
    for name, function in parameters.items():
        if function not in _PX4_MOTORS or not (found := re.fullmatch(r"(\w+)_FUNC(\d+)", name)):
            continue
        driver, channel = found.groups()
        _refuse(parameters, f"{driver}_REV", 1 << int(channel) - 1)
        ends = [f"{driver}_{end}{channel}" for end in ("MIN", "MAX")]
        for prefix, (stopped, full) in _PX4_SCALES.items():
            if driver.startswith(prefix) and set(ends) <= parameters.keys():
                low, high = _range(parameters, *ends)
                span = full - stopped
                ranges.append(((low - stopped) / span, (high - stopped) / span))
        # Which timer serves which output depends on the board, so both ranges are allowed for.
        timers = (value for key, value in parameters.items() if key.startswith(f"{driver}_TIM"))
        if min(timers, default=0) < _PX4_ONESHOT:
            ranges.append((parameters.get("DSHOT_MIN", 0), 1))
    curve = parameters.get("THR_MDL_FAC", 0)
    return Outputs(tuple(ranges), curve if 0 < curve <= 1 else 0)  # it ignores any other


def ardupilot_outputs(parameters: Parameters) -> Outputs:
    """Its test skips the thrust curve, and MOT_PWM_MIN is stopped, so a value is a throttle."""
    if parameters.get("MOT_PWM_MAX"):  # before 4.2, zero stood for the transmitter's range
        _range(parameters, "MOT_PWM_MIN", "MOT_PWM_MAX")
    for name, value in parameters.items():
        if re.fullmatch(r"CAN_D\d_UC_ESC_RV", name):
            _refuse(parameters, name)
        if value in _ARDUPILOT_MOTORS and (found := re.fullmatch(r"SERVO(\d+)_FUNCTION", name)):
            _refuse(parameters, "SERVO_BLH_3DMASK", 1 << int(found[1]) - 1)
            if parameters.get("MOT_PWM_TYPE") in _ARDUPILOT_SCALED:
                _refuse(parameters, f"SERVO{found[1]}_REVERSED")
    return Outputs()


def _refuse(parameters: Parameters, name: str, mask: int = -1) -> None:
    if int(parameters.get(name, 0)) & mask:
        raise RigError(
            f"{name} makes a motor's output reversible or reversed, where a small value can mean "
            "nearly full power, so no motor is run"
        )


def _range(parameters: Parameters, low: str, high: str) -> tuple[float, float]:
    if parameters[low] >= parameters[high]:
        raise RigError(f"{low} is not below {high}, so no motor is run")
    return parameters[low], parameters[high]
