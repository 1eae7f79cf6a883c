"""Giving a SITL build its tune, and the settings that wire it to the simulator."""

import re
import struct
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from firmware_bridge.msp.protocol import Command
from harness.controllers.sitl.firmware import (
    LONGEST_TICK_US,
    SitlFirmware,
    state_packets,
    working_folder,
)
from harness.controllers.sitl.process import SitlBinary
from harness.core.betaflight import Tune
from harness.core.betaflight.settings import ANALOG_PROTOCOLS, AXES, Value
from harness.core.betaflight.tune import cli_command
from harness.core.betaflight.unmodelled import LAYOUT, airmode_is_switched, is_inactive
from harness.core.betaflight.versions import Version
from harness.core.errors import InputError, RigError
from harness.core.rates import RateCurve

OLDEST_RELEASE = (4, 5)  # the first to send its motors' unrounded commands
ARM_SWITCH_US = 2000  # on the first auxiliary channel

# Of a tune, these are for the board's own wiring, receiver and log.
_OF_THE_BOARD = re.compile(
    r"set (\w*align|\w+_hardware\b|blackbox_|rx_|rssi_|max_aux|motor_output_re)"
)
_OF_THE_RATE_LOOP = re.compile(
    r"set \w+ ?= ?[ -~]{0,100}|(rate)?profile [0-9]+|feature -?(airmode|anti_gravity|motor_stop)"
)
_WIRING: dict[str, Value] = {
    "motor_pwm_protocol": "PWM",
    "use_unsynced_pwm": "ON",  # or PWM would slow the loop down
    "min_command": 1000,
    "pid_process_denom": 1,
    "serial_update_rate_hz": 2000,
    "mid_rc": 1500,
    "deadband": 0,
    "yaw_deadband": 0,
    "yaw_control_reversed": "OFF",
    "small_angle": 180,
    "pwr_on_arm_grace": 0,
    "gyro_calib_duration": 50,
    "baro_hardware": "NONE",
    "runaway_takeoff_prevention": "OFF",  # an episode starts in mid-flight
}
# What these change is carried over, or does not concern the loop.
_CARRIED_OVER = ("dshot_idle_value", "motor_pwm_protocol")
# SITL accepts these, but has no voltage for them to act on.
_NEED_A_BATTERY = ("vbat_sag_compensation", "auto_profile_cell_count")
_PROBE_DPS = 100


@dataclass(frozen=True)
class SitlRequest:
    """What a scenario asks of a binary."""

    binary: SitlBinary
    tune: Tune | None  # without one, it has its own defaults
    tune_commands: Sequence[str]
    overrides: Mapping[str, object]
    rates: RateCurve
    yaw_reversed: bool
    loop_hz: float


@dataclass(frozen=True)
class SitlSetup:
    """A binary that is ready to fly."""

    eeprom: bytes
    version: str
    tune: Tune  # in the binary's release
    yaw_sign: int  # of the rate in its state packet
    left_out: list[str]  # the tune's active settings that the build lacks or refused


def set_up(request: SitlRequest) -> SitlSetup:
    """Start it once to store the settings, and again to learn its gyro's rate and direction."""
    with working_folder(None) as folder:
        with closing(SitlFirmware(request.binary, folder)) as firmware:
            version = Version(firmware.version, "SITL")
            tune = _in_version(request, version)
            _refuse_rewiring(request, tune)
            left_out = _apply_tune(firmware, request, tune)
            for line in _wiring(request, tune):
                _require(firmware, line)
            firmware.save()
        with closing(SitlFirmware(request.binary, folder)) as firmware:
            gyro_hz, yaw_sign = _probe_gyro(firmware)
            _require(firmware, f"set pid_process_denom = {_denominator(gyro_hz, request)}")
            return SitlSetup(firmware.save(), str(version), tune, yaw_sign, left_out)


def _in_version(request: SitlRequest, version: Version) -> Tune:
    if version.release < OLDEST_RELEASE:
        raise InputError(f"{request.binary.path}: it is Betaflight {version}; 4.5 is the oldest")
    tune = request.tune or Tune(version)
    if tune.version.release != version.release:
        raise InputError(
            f"{request.binary.path}: it is Betaflight {version}, but the tune is for "
            f"{tune.version}, and a name's meaning depends on the version"
        )
    return tune.changed({n: v for n, v in request.overrides.items() if n in tune.version.specs})


def _require(firmware: SitlFirmware, line: str) -> None:
    if (complaint := firmware.command(line)) is not None:
        raise InputError(f"{firmware.binary}: it refused `{line}`: {complaint}")


def _apply_tune(firmware: SitlFirmware, request: SitlRequest, tune: Tune) -> list[str]:
    """Type the tune and the overrides. Returns what of them will not fly."""
    refused, bad_values = set(_NEED_A_BATTERY), {}
    for line in request.tune_commands:
        if not _OF_THE_RATE_LOOP.fullmatch(line) or _OF_THE_BOARD.match(line):
            continue
        if not line.startswith("set "):
            _require(firmware, line)
        elif (complaint := firmware.command(line)) is not None:
            name, _, text = line[4:].partition(" = ")
            refused.add(name)
            # A board has many names that SITL lacks, but one that it has would stay at its default.
            if complaint.startswith("invalid value") and name not in request.overrides:
                bad_values[name] = text.upper()
    carried_over = tune.values.keys() & _CARRIED_OVER
    others = dict(tune.others)
    for name, value in request.overrides.items():
        line = cli_command(name, tune.stated.get(name, str(value)))
        if name in carried_over or name in LAYOUT:
            continue
        if name not in tune.values:  # a typing error, unless the firmware was changed to have it
            _require(firmware, line)
            others[name] = str(value).upper()
        elif firmware.command(line) is not None:
            refused.add(name)
    # A board's diff is silent on the dynamic notch, which is on by default.
    refused |= {"dyn_notch_count"} if firmware.command("get dyn_notch_count") is not None else set()
    changed = tune.differences(Tune(Version(tune.version.number, "SITL")))
    active = {n: v for n, v in others.items() if not is_inactive(n, v)}
    wanted = changed | active | bad_values
    left_out = [f"{n} = {v}" for n, v in wanted.items() if n in refused - carried_over]
    return left_out + ["airmode on a switch"] * airmode_is_switched(tune.values, tune.others)


def _refuse_rewiring(request: SitlRequest, tune: Tune) -> None:
    """An override of what the simulator decides would be lost."""
    fixed = {**LAYOUT, **_WIRING, "yaw_motors_reversed": "ON" if request.yaw_reversed else "OFF"}
    for name, value in request.overrides.items():
        stated = str(tune.stated.get(name, value)).upper()
        if name in fixed and name not in _CARRIED_OVER and stated != str(fixed[name]):
            raise InputError(
                f"set.{name} cannot be {stated}: to fly the simulated aircraft, it must be "
                f"{fixed[name]}"
            )


def _wiring(request: SitlRequest, tune: Tune) -> list[str]:
    rates = request.rates
    settings: dict[str, Value] = {
        **_WIRING,
        "yaw_motors_reversed": "ON" if request.yaw_reversed else "OFF",
        "rates_type": rates.rates_type.removesuffix("_RC_EXPO"),
        "quickrates_rc_expo": "ON" if rates.rates_type.endswith("_RC_EXPO") else "OFF",
    }
    for part in ("rc_rate", "srate", "expo", "rate_limit"):
        for axis, value in zip(AXES, getattr(rates, part), strict=True):
            if value != round(value):
                raise InputError(f"Betaflight takes only whole `rates`, not a {part} of {value:g}")
            settings[f"{axis}_{part}"] = round(value)
    if tune.values["motor_pwm_protocol"] not in ANALOG_PROTOCOLS:  # PWM stands in for DShot
        settings["max_throttle"] = 2000
        if "min_throttle" in tune.values:
            settings["min_throttle"] = 1000 + round(tune.values["dshot_idle_value"] / 10)
    arm_switch = f"aux 0 0 0 {ARM_SWITCH_US - 100} {ARM_SWITCH_US + 100} 0 0"
    return [*(cli_command(*each) for each in settings.items()), arm_switch]


def takes_udp_frames(version: tuple[int, int, int]) -> bool:
    """Older releases count the last UDP packet as a new frame at every tick, so they get MSP."""
    return version >= (2026, 6, 0)


def _probe_gyro(firmware: SitlFirmware) -> tuple[float, int]:
    """The rate of its gyro, and the sign that it gives to a packet's yaw rate."""
    still, yawing = state_packets(np.array([[0, 0, 0], [0, 0, _PROBE_DPS]]), 1)
    times_us: list[int] = []
    for state, until_us in ((still, 1_000_000), (yawing, 1_100_000)):  # it calibrates at rest
        while not times_us or times_us[-1] - times_us[0] < until_us:
            report = firmware.run(LONGEST_TICK_US, state)
            times_us.append(report.now_us)
    if not report.motors_us:
        raise RigError(f"{firmware.binary}: it sends no motor commands")
    (yaw,) = struct.unpack_from("<h", firmware.ask(Command.RAW_IMU), 10)
    if not yaw:
        raise RigError(f"{firmware.binary}: its gyro does not follow the simulator's")
    later_us = times_us[len(times_us) // 2 :]
    return 1e6 / round((later_us[-1] - later_us[0]) / (len(later_us) - 1)), int(np.sign(yaw))


def _denominator(gyro_hz: float, request: SitlRequest) -> int:
    possible = {gyro_hz / n: n for n in range(1, 17)}
    for loop_hz, denominator in possible.items():
        if abs(loop_hz / request.loop_hz - 1) < 1e-3:
            return denominator
    whole = ", ".join(f"{hz:g}" for hz in possible if hz.is_integer())
    raise InputError(
        f"{request.binary.path}: its gyro runs at {gyro_hz:g} Hz, so its loop cannot run at "
        f"{request.loop_hz:g}; give this controller a `loop_hz` of {whole}"
    )
