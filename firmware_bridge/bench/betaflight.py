"""Betaflight on the bench, over MSP."""

import math
import struct
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from firmware_bridge.bench.board import GyroListener, Health, VehicleArmed
from firmware_bridge.bench.motors.guard import MotorGuard
from firmware_bridge.bench.motors.spin import SPINS, Motor, Reading
from firmware_bridge.errors import RigError
from firmware_bridge.msp.protocol import Command, Msp, Unsupported, encode, unpack
from firmware_bridge.msp.tune import API_4_4, API_NEWEST, read_tune

_API_4_1 = 42  # the first with the motor count in MSP_MOTOR_CONFIG
_COUNTS_PER_DPS = 16.384
_QUAD_X = 3
_FEATURE_3D = 1 << 12
_STOP_US, _FULL_US = 1000, 2000
# From bit 0, as in 2026.6. Older releases have fewer, and the last is always ARMSWITCH.
_BLOCKERS = (
    *("NOGYRO", "FAILSAFE", "RXLOSS", "NOT_DISARMED", "BOXFAILSAFE", "RUNAWAY", "CRASH"),
    *("THROTTLE", "ANGLE", "BOOTGRACE", "NOPREARM", "LOAD", "CALIB", "CLI", "CMS", "BST", "MSP"),
    *("PARALYZE", "GPS", "RESCUE_SW", "DSHOT_TELEM", "REBOOT_REQD", "DSHOT_BBANG", "NO_ACC_CAL"),
    *("MOTOR_PROTO", "FLIP_SWITCH", "ALT_HOLD_SW", "POS_HOLD_SW", "AUTOPILOT_SW"),
)
_MOTORS = (("rear right", 0), ("front right", 1), ("rear left", 1), ("front left", 0))


def arming_state(status: bytes) -> tuple[bool, list[str]]:
    """From the reply to STATUS: whether it is armed, and the names of what blocks arming."""
    modes, more_modes = unpack(Command.STATUS, "<6xI5xB", status)
    count, flags = unpack(Command.STATUS, "<BI", status, 16 + (more_modes & 0x0F))
    names = dict(enumerate(_BLOCKERS)) | {count - 1: "ARMSWITCH"}
    return bool(modes & 1), [names.get(bit, f"flag {bit}") for bit in range(32) if flags >> bit & 1]


def _blockers(msp: Msp) -> list[str]:
    """What blocks arming. Raises if it is armed."""
    armed, blockers = arming_state(msp.request(Command.STATUS))
    if armed:
        raise VehicleArmed
    return blockers


class BetaflightBoard:
    firmware = "betaflight"

    def __init__(self, msp: Msp) -> None:
        self._msp = msp
        variant = msp.request(Command.FC_VARIANT).decode("ascii", "replace")
        if variant != "BTFL":
            raise RigError(
                f"this MSP port belongs to {variant!r}, not Betaflight; for ArduPilot, use a "
                "MAVLink port"
            )
        _, self._api = msp.read(Command.API_VERSION, "<xBB")
        major, minor, patch = msp.read(Command.FC_VERSION, "<BBB")
        self.version = f"{major + 2000 if major >= 25 else major}.{minor}.{patch}"
        if self._api < _API_4_1:
            raise RigError(f"Betaflight {self.version} is too old; the bench needs 4.1 or later")
        self.facts: dict[str, Any] = {"msp_api": f"1.{self._api}", "gyro_message": "RAW_IMU"}
        self.require_disarmed()

    def require_disarmed(self) -> None:
        _blockers(self._msp)

    def round_trip_s(self) -> float | None:
        start = time.perf_counter()
        return None if self._msp.ask(Command.API_VERSION) is None else time.perf_counter() - start

    def watch_gyro(self, seconds: float, hz: float, listener: GyroListener) -> dict[str, float]:
        start = due = time.perf_counter()
        samples = 0
        while time.perf_counter() - start < seconds:
            roll, pitch, yaw = (
                n / _COUNTS_PER_DPS for n in self._msp.read(Command.RAW_IMU, "<6x3h")
            )
            now = time.perf_counter()
            listener(now - start, (roll, pitch, yaw))
            samples += 1
            due = max(due + 1 / hz, now)
            time.sleep(max(due - time.perf_counter(), 0))
        self.require_disarmed()
        return {"RAW_IMU": samples / seconds}

    def loss_pct(self) -> float:
        return 100 * self._msp.unanswered / self._msp.sent

    def health(self) -> Health:
        blockers = _blockers(self._msp)
        cells, centivolts = self._msp.read(Command.BATTERY_STATE, "<B8xH")
        return Health(centivolts / 100 if cells and centivolts else math.nan, math.nan, blockers)

    def parameters(self) -> dict[str, float]:
        if not API_4_4 <= self._api <= API_NEWEST:
            raise RigError(
                f"tunes are read from Betaflight 4.4 to 2026.6, and this is {self.version}"
            )
        return dict(read_tune(self._msp, self._api))

    def motors(self) -> "BetaflightMotors":
        return BetaflightMotors(self._msp)

    def restore(self) -> None:
        """MSP is polled, so there is nothing to undo."""


class BetaflightMotors:
    warning = (
        "Propellers must be off. BETAFLIGHT HAS NO MOTOR TIMEOUT: if the cable comes out, the "
        "motor keeps turning until you disconnect the battery, so keep the plug in reach. Ctrl-C "
        "stops it at once, and a second process stops it if this one is killed or hangs. Arming "
        "stays blocked until the board restarts."
    )
    idle = 0.0

    def __init__(self, msp: Msp) -> None:
        self._msp = msp
        mixer, reversed_ = msp.read(Command.MIXER_CONFIG, "<BB")
        max_throttle, min_command, count, *telemetry = msp.read(Command.MOTOR_CONFIG, "<2xHHBxBB")
        if mixer != _QUAD_X or count != 4:
            raise RigError("the motor test is for the QUADX mixer, which this board does not use")
        if msp.read(Command.FEATURE_CONFIG, "<I")[0] & _FEATURE_3D:
            raise RigError("feature 3D is on, where the value for stop means full reverse")
        # DShot rests at 1000 and analogue ESCs at `min_command`; any other value may be a throttle.
        resting = set(msp.read(Command.MOTOR, "<4H"))
        if resting not in ({_STOP_US}, {min_command}) or not 750 <= min(resting) <= 1050:
            raise RigError(
                f"the motor outputs are at {sorted(resting)}, which is not at rest; check "
                "motor_pwm_protocol, and if a motor is turning, disconnect the battery"
            )
        self._rest_us: int = resting.pop()
        # An analogue ESC is calibrated to `max_throttle`, which the test's value bypasses.
        self._range_us: int = max(min(max_throttle, _FULL_US) - self._rest_us, 0)
        self._has_rpm = any(telemetry)
        self._pulsing = False
        self.layout = [
            Motor(f"motor {n + 1}", place, SPINS[spin ^ bool(reversed_)])
            for n, (place, spin) in enumerate(_MOTORS)
        ]

    @contextmanager
    def prepared(self) -> Iterator[None]:
        _blockers(self._msp)
        self._msp.request(Command.SET_ARMING_DISABLED, b"\x01")
        blocked = "MSP" in _blockers(self._msp)
        # The simulator's build leaves that command out.
        if not blocked and not self._msp.request(Command.BOARD_INFO).startswith(b"SITL"):
            raise RigError("the board did not block arming, so no motor is run")
        self._guard = MotorGuard(self._msp.port, encode(Command.SET_MOTOR, self._values()))
        with closing(self._guard):
            yield

    def _values(self, index: int = 0, throttle: float = 0) -> bytes:
        values_us = [self._rest_us] * 8
        values_us[index] += round(self._range_us * throttle)
        return struct.pack("<8H", *values_us)

    def pulse(self, index: int, throttle: float) -> None:
        self._pulsing = True
        self._guard.drive(encode(Command.SET_MOTOR, self._values(index, throttle)))

    def stop(self, index: int, insist: bool) -> None:
        self._pulsing = False
        self._guard.stop()
        self._msp.ask(Command.SET_MOTOR, self._values())
        if insist:
            self._msp.ask(Command.SET_ARMING_DISABLED, b"\x01")  # which also disarms

    def read(self, seconds: float) -> Reading:
        time.sleep(seconds)
        outputs = self._msp.ask(Command.MOTOR)
        if outputs is None:
            if self._pulsing:  # with no timeout in the firmware, a doubtful link ends the test
                raise RigError("Betaflight missed a reply while a motor was turning")
            return Reading(None)
        rpm: dict[int, float] = {}
        with suppress(Unsupported):
            if self._has_rpm and (reply := self._msp.ask(Command.MOTOR_TELEMETRY)):
                rpm = dict(enumerate(unpack(Command.MOTOR_TELEMETRY, "<x" + "I9x" * 4, reply)))
        return Reading(set(unpack(Command.MOTOR, "<4H", outputs)) != {self._rest_us}, rpm)
