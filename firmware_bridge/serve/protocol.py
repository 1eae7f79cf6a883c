"""What `harness serve` and its clients say to each other; docs/jetson.md has the table."""

import math
import struct
from collections.abc import Sequence
from dataclasses import astuple, dataclass

from firmware_bridge.errors import InputError, RigError
from firmware_bridge.mavlink.link import SIGNATURE_BYTES, FrameCounts, Link, Message, mavlink
from firmware_bridge.mavlink.wire import (
    OUTPUT_ORDER,
    motors_of,
    rate_target,
    stamp_ms,
    to_wire_rates,
    velocity_target,
)
from firmware_bridge.policy.file import PolicyFile
from firmware_bridge.ports.address import parse_url
from firmware_bridge.ports.port import DEFAULT_BAUD
from firmware_bridge.serve.dialect import ARRAY_SIZE, Dialect, dialect, input_widths
from firmware_bridge.serve.loops import Fault

SYSTEM, COMPONENT = 1, mavlink.MAV_COMP_ID_ONBOARD_COMPUTER
HELLO = mavlink.MAV_CMD_USER_1
OBSERVATION_NAME = "delivery"
INPUTS_NAME, COMMAND_NAME = "inputs", "command"
DRONES = 2
GYRO_UPDATED = 0x38
RATES_OR_THRUST_IGNORED = 0x47
# Lockstep has no watchdog, so a session must not outlast the rig that asked for it.
SESSION_LAPSES_S = 5.0
LOCKSTEP_SLOWDOWN = 4  # a serial link may make lockstep this many times slower than real time

_ARMED = mavlink.MAV_MODE_FLAG_SAFETY_ARMED
_LOCKSTEP_FLAG, _CLIPPED_FLAG, _FAULT_SHIFT = 1, 1 << 8, 16
_STATUS_TYPE = 0xD001  # V2_EXTENSION types from 32768 are free for local use
_VERSION = 1
_STATUS = struct.Struct("<BII16sd32s48s80s6I?")
# The largest frames of one tick: SET_ATTITUDE_TARGET, HIL_SENSOR and HIL_ACTUATOR_CONTROLS.
_TICK_BYTES = (51, 77, 93)
_ARRAY_BYTES = 32  # of a DEBUG_FLOAT_ARRAY, besides its numbers
_BITS_A_BYTE = 10  # with its start and stop bits


@dataclass(frozen=True)
class Hello:
    """Asks for a `Status`. A `session` that is new, and not 0, also starts an episode."""

    query: int  # echoed; these travel as float32, so each is under 2**24
    session: int = 0
    lockstep: bool = False
    start_s: int = 0  # samples stamped before this belong to an earlier episode

    def send(self, link: Link) -> None:
        link.mav.command_long_send(SYSTEM, COMPONENT, HELLO, 0, *astuple(self), 0, 0, 0)

    @staticmethod
    def read(message: Message) -> "Hello | None":
        numbers = (message.param1, message.param2, message.param3, message.param4)
        if message.command != HELLO or not all(0 <= number < 2**24 for number in numbers):
            return None
        query, session, lockstep, start_s = map(int, numbers)
        return Hello(query, session, bool(lockstep), start_s)


@dataclass(frozen=True)
class Status:
    """What is really running on the device, and what it has received."""

    query: int
    session: int
    task: str
    loop_hz: float
    sha256: str
    runtime: str
    device: str
    counts: FrameCounts
    yaw_reversed: bool  # the propellers that its motor commands are for

    def send(self, link: Link) -> None:
        payload = _STATUS.pack(
            *(_VERSION, self.query, self.session, self.task.encode(), self.loop_hz),
            *(bytes.fromhex(self.sha256), self.runtime.encode(), self.device.encode()),
            *(count % 2**32 for count in astuple(self.counts)),
            self.yaw_reversed,
        )
        link.mav.v2_extension_send(0, 0, 0, _STATUS_TYPE, payload.ljust(249, b"\0"))

    @staticmethod
    def read(message: Message) -> "Status | None":
        if message.get_type() != "V2_EXTENSION" or message.message_type != _STATUS_TYPE:
            return None
        *fields, yaw_reversed = _STATUS.unpack_from(bytes(message.payload))
        version, query, session, task, loop_hz, sha256, runtime, device, *counts = fields
        if version != _VERSION:
            raise RigError("the device runs another version of quad-harness; install this one")
        task, runtime, device = (
            text.rstrip(b"\0").decode(errors="replace") for text in (task, runtime, device)
        )
        running = task, loop_hz, sha256.hex(), runtime, device
        return Status(query, session, *running, FrameCounts(*counts), yaw_reversed)


@dataclass(frozen=True)
class Answer:
    """The command for the sample stamped `time_us`."""

    time_us: int
    command: Sequence[float]
    fault: Fault
    clipped: bool

    def send(self, link: Link, lockstep: bool) -> None:
        flags = lockstep * _LOCKSTEP_FLAG | self.clipped * _CLIPPED_FLAG
        controls = [self.command[index] for index in OUTPUT_ORDER] + [0.0] * 12
        link.mav.hil_actuator_controls_send(
            self.time_us, controls, 0 if self.fault else _ARMED, flags | self.fault << _FAULT_SHIFT
        )

    def send_array(self, link: Link) -> None:
        _send_array(link, self.time_us, COMMAND_NAME, self.fault, self.command)

    @staticmethod
    def read(message: Message) -> "Answer | None":
        """An array's command is padded with zeros."""
        if message.get_type() == "DEBUG_FLOAT_ARRAY" and message.name == COMMAND_NAME:
            return Answer(message.time_usec, message.data, Fault(message.array_id), False)
        if message.get_type() != "HIL_ACTUATOR_CONTROLS":
            return None
        motors = motors_of(message.controls)
        fault = Fault(message.flags >> _FAULT_SHIFT)
        return Answer(message.time_usec, motors, fault, bool(message.flags & _CLIPPED_FLAG))


def target(time_us: int, setpoint_dps: Sequence[float], throttle: float) -> Message:
    return rate_target(time_us, (SYSTEM, COMPONENT), setpoint_dps, throttle)


def sample(time_us: int, gyro_dps: Sequence[float]) -> Message:
    rates = to_wire_rates(gyro_dps)
    return mavlink.MAVLink_hil_sensor_message(time_us, 0, 0, 0, *rates, *[0] * 7, GYRO_UPDATED)


def _send_array(link: Link, time_us: int, name: str, number: int, values: Sequence[float]) -> None:
    data = [*values, *[0.0] * (ARRAY_SIZE - len(values))]
    link.mav.debug_float_array_send(time_us, name.encode(), number, data)


def send_inputs(link: Link, time_us: int, values: Sequence[float]) -> None:
    """In as many numbered parts as they need."""
    for part, start in enumerate(range(0, len(values), ARRAY_SIZE)):
        _send_array(link, time_us, INPUTS_NAME, part, values[start : start + ARRAY_SIZE])


def send_observation(link: Link, time_us: int, drone: int, observation: Sequence[float]) -> None:
    _send_array(link, time_us, OBSERVATION_NAME, drone, observation)


def send_action(link: Link, time_us: int, drone: int, action: Sequence[float]) -> None:
    """Drone 0 is system 1."""
    forward, left, yaw_dps = action
    frame = mavlink.MAV_FRAME_BODY_NED
    link.send(velocity_target(time_us, (drone + 1, 0), frame, (forward, left, 0), yaw_dps))


def read_action(message: Message, time_us: int, drone: int) -> list[float] | None:
    """The action in `message`, if it answers that observation."""
    if message.get_type() != "SET_POSITION_TARGET_LOCAL_NED":
        return None
    if (message.time_boot_ms, message.target_system) != (stamp_ms(time_us), drone + 1):
        return None
    return [message.vx, -message.vy, -math.degrees(message.yaw_rate)]


def check_baud(
    url: str, baud: int | None, policy: PolicyFile, loop_hz: float, *, signed: bool, lockstep: bool
) -> None:
    """In real time, a sample and then its answer must both cross the wire within one tick."""
    if parse_url(url).scheme != "serial":
        return
    baud = baud or DEFAULT_BAUD
    frames = list(_TICK_BYTES)
    if dialect(policy) is Dialect.ARRAYS:
        numbers = sum(input_widths(policy).values())
        parts = [min(numbers - start, ARRAY_SIZE) for start in range(0, numbers, ARRAY_SIZE)]
        frames = [_ARRAY_BYTES + 4 * size for size in (*parts, next(iter(policy.outputs.values())))]
    tick_bytes = sum(size + signed * SIGNATURE_BYTES for size in frames)
    real_time = math.ceil(tick_bytes * _BITS_A_BYTE * loop_hz)
    slowest = math.ceil(real_time / LOCKSTEP_SLOWDOWN)
    if baud < (slowest if lockstep else real_time):
        raise InputError(
            f"{baud} baud is too slow for {tick_bytes} bytes a tick at {loop_hz:g} Hz: real time "
            f"needs --baud {real_time} or more, and lockstep {slowest}"
        )
