"""The links over which firmware is given its sensors and gives back its motor commands."""

import json
import math
import struct
import time
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from firmware_bridge.mavlink.link import Link, Message, mavlink
from firmware_bridge.mavlink.wire import motors_of
from firmware_bridge.ports.port import Port
from harness.core.arrays import Floats32
from harness.core.errors import RigError
from harness.rigs.autopilot.sensors import Sample

SILENCE_S = 6.0

_IMU_FIELDS, _FIELD_AND_BARO_FIELDS = 0x3F, 0x1BC0
_SERVO_PACKET = struct.Struct("<HHI4H")
_SERVO_MAGICS = (18458, 29569)  # with 16 channels, and with 32


class Simulator(Protocol):
    hz: float
    unanswered: int  # samples after which the last motor commands were held

    def exchange(self, sample: Sample) -> Floats32:
        """Motor commands [1, 4], in the harness's order."""


def _motors(outputs: Sequence[float]) -> Floats32:
    # A motor that is off may be sent as NaN.
    return np.array([[min(u, 1.0) if u > 0 else 0.0 for u in motors_of(outputs)]], np.float32)


def send_hil(link: Link, sample: Sample, count: int) -> None:
    """The IMU in every sample, magnetometer and barometer in every 5th, GPS in every 25th."""
    time_us = round(sample.t_s * 1e6)
    slow = [0.0] * 7
    if has_slow := count % 5 == 0:
        slow = [*sample.field_gauss(), sample.pressure_hpa(), 0.0, sample.baro_m(), 20.0]
    fields = _IMU_FIELDS | _FIELD_AND_BARO_FIELDS * has_slow
    if count % 25 == 0:
        latitude, longitude, height_m, velocity = sample.gps()
        north, east, down = (max(-32767, min(32767, round(100 * v))) for v in velocity)
        link.mav.hil_gps_send(
            time_us,
            mavlink.GPS_FIX_TYPE_3D_FIX,
            round(latitude * 1e7),
            round(longitude * 1e7),
            round(height_m * 1000),
            *(30, 40),  # the accuracy that it claims, in cm
            round(math.hypot(north, east)),
            *(north, east, down),
            round(100 * math.degrees(math.atan2(east, north))) % 36000,
            12,
        )
    link.mav.hil_sensor_send(time_us, *sample.accel_mps2, *sample.gyro_rad_s, *slow, fields)


class Px4Lockstep:
    """Each sample sets PX4's clock and is answered once. It answers nothing while it boots, or
    while OFFBOARD lacks setpoints, and can only get out of either if the samples keep coming."""

    hz = 250.0

    def __init__(self, link: Link) -> None:
        self._link = link
        self._motors = _motors([0] * 4)
        self._count = self.unanswered = 0
        self._in_step = self._connected = False
        self._heard_s = time.perf_counter()

    def exchange(self, sample: Sample) -> Floats32:
        if not self._connected:
            if self._link.receive(SILENCE_S) is None:
                raise RigError(
                    f"{self._link.port.address}: PX4 did not connect. Start PX4 SITL afresh for "
                    "each run, with no simulator of its own: `make px4_sitl none_iris`"
                )
            self._link.port.pin()
            self._connected, self._heard_s = True, time.perf_counter()
        while self._link.receive(0) is not None:  # the late answer to an earlier sample
            self._heard_s = time.perf_counter()
        send_hil(self._link, sample, self._count)
        self._count += 1
        deadline = time.perf_counter() + (2.0 if self._in_step else 0.01)
        while (message := self._link.receive(deadline - time.perf_counter())) is not None:
            self._heard_s = time.perf_counter()
            if message.get_type() == "HIL_ACTUATOR_CONTROLS":
                self._motors, self._in_step = _motors(message.controls), True
                return self._motors
        if time.perf_counter() - self._heard_s > SILENCE_S:
            raise RigError(f"{self._link.port.address}: PX4 stopped answering; start it afresh")
        self._in_step = False
        self.unanswered += 1
        return self._motors


class Px4Hitl:
    """A real board keeps its own time, so the samples go out by the wall clock."""

    hz = 250.0
    _STALE_S = 0.05

    def __init__(self, link: Link) -> None:
        self._link = link
        self._motors = _motors([0] * 4)
        self._count = self.unanswered = 0
        self._due_s = self._heard_s = time.perf_counter()

    def take(self, message: Message) -> None:
        """The vehicle's own reader passes its messages here."""
        if message.get_type() == "HIL_ACTUATOR_CONTROLS":
            self._motors, self._heard_s = _motors(message.controls), time.perf_counter()

    def exchange(self, sample: Sample) -> Floats32:
        now = time.perf_counter()
        behind = now - self._due_s > self._STALE_S
        self.unanswered += behind or now - self._heard_s > self._STALE_S
        time.sleep(max(self._due_s - now, 0))
        self._due_s = (now if behind else self._due_s) + 1 / self.hz
        send_hil(self._link, sample, self._count)
        self._count += 1
        return self._motors


class ArduPilotJson:
    """ArduPilot sends its outputs, and waits for the state that follows from them."""

    hz = 1200.0  # its default SIM_RATE_HZ; it refuses to arm under 720
    unanswered = 0

    def __init__(self, port: Port) -> None:
        self._port = port
        self._frame: int | None = None

    def exchange(self, sample: Sample) -> Floats32:
        if self._frame is None:
            self._next_outputs(b"")
            self._port.pin()
        state = {
            "timestamp": sample.t_s,
            "imu": {"gyro": sample.gyro_rad_s.tolist(), "accel_body": sample.accel_mps2.tolist()},
            "position": sample.position_m.tolist(),
            "quaternion": sample.attitude.tolist(),
            "velocity": sample.velocity_mps.tolist(),
            "no_time_sync": 1,  # or it would hold the simulation to the wall clock
        }
        # Its parser allows no space after a colon.
        reply = f"\n{json.dumps(state, separators=(',', ':'))}\n".encode()
        self._port.write(reply)
        return self._next_outputs(reply)

    def _next_outputs(self, reply: bytes) -> Floats32:
        start = sent_s = time.perf_counter()
        while (left_s := start + SILENCE_S - time.perf_counter()) > 0:
            packet = self._port.read(left_s)
            if len(packet) < _SERVO_PACKET.size:
                continue
            magic, _, frame, *pwm_us = _SERVO_PACKET.unpack_from(packet)
            if magic not in _SERVO_MAGICS:
                continue
            if self._frame is None or frame > self._frame:
                self._frame = frame
                return _motors([us / 1000 - 1 for us in pwm_us])
            if frame < self._frame:
                raise RigError(f"{self._port.address}: ArduPilot restarted during the run")
            # It repeats a frame each second. One from before our reply must not be answered twice.
            if time.perf_counter() - sent_s > 1:
                self._port.write(reply)
                sent_s = time.perf_counter()
        raise RigError(
            f"{self._port.address}: no outputs from ArduPilot; start its SITL with the JSON model: "
            "`arducopter --model JSON:127.0.0.1`"
        )
