"""Test autopilots that speak as PX4 1.15.2 and ArduCopter 4.6.2 did in the recordings.

`test_doubles.py` replays those recordings against them. They are not the firmware: they have no
estimator and no failsafes, and their parameters are the recorded ones.
"""

import gzip
import math
import random
import struct
import time
from functools import cache
from pathlib import Path

from firmware_bridge.mavlink.link import mavlink
from firmware_bridge.mavlink.rpm import EscStatus
from tests.firmware_bridge.wires import Device

DATA = Path(__file__).parents[1] / "data" / "mavlink"
RECORDINGS = {"px4": "px4_1.15.2", "ardupilot": "arducopter_4.6.2"}
GROUND = 255
STREAMS = {0: "HEARTBEAT", 1: "SYS_STATUS", 32: "PLACE", 36: "SERVO", 105: "IMU"}
STREAMS |= {291: "RPM", 11030: "RPM"}
TAKEN_BUT_NOT_SENT = (24, 27, 29, 30, 33, 83, 194)


@cache
def recording(name):
    """(seconds, message) in both directions."""
    data, at, messages = gzip.decompress((DATA / f"{name}.tlog.gz").read_bytes()), 0, []
    while at < len(data):
        size = data[at + 9] + (12 if data[at + 8] == 0xFD else 8)
        message = mavlink.MAVLink(None).decode(bytearray(data[at + 8 : at + 8 + size]))
        messages.append((struct.unpack_from(">Q", data, at)[0] / 1e6, message))
        at += 8 + size
    return [(t - messages[0][0], message) for t, message in messages]


def value_bytes(message):
    return bytes(message.get_msgbuf()[10:14])


class Firmware:
    """The behaviour alone, on a clock that the caller sets."""

    def __init__(self, name, system=1):
        self.px4 = name == "px4"
        self.mav = mavlink.MAVLink(self, system, 1)
        self.frames = []
        self.now = 0.0
        self.armed = self.airborne = self.hil = False
        self.ready = True
        self.saw_ground_station = self.needs_ground_station = False
        self.scale = lambda value: value  # from a test's value to the ESC's range
        self.mode = 0
        self.blockers = []
        self.gyro = lambda: [random.gauss(0.001, 0.002) for _ in range(3)]  # rad/s
        self.place = lambda: None  # its local position and velocity, if it has an estimate
        self.rpm_per_us = 0  # no telemetry
        self.dead_motor = None
        self.hidden_outputs = self.refuses_tests = False
        self.setpoint = None
        self.intervals, self._due = {0: 0.1}, {}
        self._tests, self._test_end = {}, 0.0
        self._text_id = 0
        own = [m for _, m in recording(RECORDINGS[name]) if m.get_srcSystem() != GROUND]
        self._version = next(m for m in own if m.get_type() == "AUTOPILOT_VERSION")
        listed = [m for m in own if m.get_type() == "PARAM_VALUE" and m.param_index != 65535]
        first = {m.param_id: m for m in reversed(listed)}
        in_order = sorted(first.values(), key=lambda m: m.param_index)
        self.parameters = {m.param_id: [value_bytes(m), m.param_type] for m in in_order}
        self._names = list(self.parameters)

    def write(self, frame):
        self.frames.append(frame)

    def set_parameters(self, **values):
        for name, value in values.items():
            whole = isinstance(value, int)
            field = struct.pack("<i" if whole and self.px4 else "<f", value)
            self.parameters[name] = [field, 6 if whole else 9]
        self._names = list(self.parameters)

    def outputs_us(self):
        testing = self._tests if self.now < self._test_end else {}
        return [testing.get(n, 900 if self.px4 else 1000) for n in range(4)]

    def spinning(self):
        return max(self.outputs_us()) > 1000

    def shows_armed(self):
        return self.armed or (not self.px4 and self.now < self._test_end)

    def say(self, text):
        data = (text + "\t" * self.px4).encode()
        self._text_id += 1
        for chunk in range(len(data) // 50 + 1):
            identity = self._text_id if len(data) >= 50 else 0
            self.mav.statustext_send(2, data[50 * chunk : 50 * chunk + 50], identity, chunk)

    def receive(self, m):
        kind = m.get_type()
        if getattr(m, "target_system", 0) not in (0, self.mav.srcSystem):
            return
        sender = m.get_srcSystem(), m.get_srcComponent()
        if kind == "HEARTBEAT":
            self.saw_ground_station |= m.type == 6 if self.px4 else sender[0] == GROUND
        elif kind == "COMMAND_LONG":
            result = self._command(m.command, *(getattr(m, f"param{n}") for n in range(1, 6)))
            self.mav.command_ack_send(m.command, result, 0, 0, *sender)
        elif kind == "TIMESYNC" and m.tc1 == 0:
            self.mav.timesync_send(round(self.now * 1e9) + 1, m.ts1)
        elif kind == "PARAM_REQUEST_LIST":
            for index in range(len(self._names)):
                self._send_parameter(self._names[index], index)
        elif kind == "PARAM_REQUEST_READ" and (m.param_index >= 0 or m.param_id in self._names):
            index = m.param_index if m.param_index >= 0 else self._names.index(m.param_id)
            self._send_parameter(self._names[index], index)
        elif kind == "PARAM_SET" and m.param_id in self._names:
            if not self.px4 or m.param_type == self.parameters[m.param_id][1]:
                self.parameters[m.param_id][0] = value_bytes(m)
                for index in [self._names.index(m.param_id)] * 2 if self.px4 else [65535]:
                    self._send_parameter(m.param_id, index)
        elif kind in ("SET_ATTITUDE_TARGET", "SET_POSITION_TARGET_LOCAL_NED"):
            self.setpoint = m

    def _send_raw(self, message, payload):
        message.pack = lambda *_, **__: message._pack(self.mav, message.crc_extra, payload)
        self.mav.send(message)

    def _send_parameter(self, name, index):
        value, kind = self.parameters[name]
        payload = value + struct.pack("<HH16sB", len(self._names), index, name.encode(), kind)
        self._send_raw(self.mav.param_value_encode(b"", 0, 0, 0, 0), payload)

    def _command(self, command, p1, p2, p3, p4, p5):
        if command == 511:
            return self._interval(int(p1), p2 / 1e6)
        if command == 510:
            self.mav.message_interval_send(int(p1), round(1e6 * (self.intervals.get(p1) or -1e-6)))
        elif command == 512 and p1 == 148:
            self.mav.send(self._version)
        elif command == 401:
            for text in self.blockers:
                self.say(("Preflight Fail: " if self.px4 else "PreArm: ") + text)
        elif command == 176:
            self.mode = int(p2) << 16 if self.px4 else int(p2)
        elif command == 22 and not self.px4:
            self.setpoint = "take off"
        elif command == 400:
            return self._arm(p1, p2)
        elif command == 310 and self.px4:
            return self._test(int(p5) - 1, p1, min(p2, 3))
        elif command == 209 and not self.px4:
            return self._test((0, 3, 1, 2)[int(p1) - 1], p3 / 100, p4)
        else:
            return 3
        return 0

    def _interval(self, number, seconds):
        if number not in (*STREAMS, *TAKEN_BUT_NOT_SENT):
            return 4 if self.px4 else 2
        if not self.px4 and 0 < seconds < 0.003:
            self.say(f"Requested rate for message ID {number} too fast. Increase SCHED_LOOP_RATE")
            return 2
        self.intervals[number] = max(seconds, 0.004 if self.px4 else 0.003) if seconds else None
        return 0

    def _arm(self, arm, force):
        if arm and not self.ready:
            px4_text = "Arming denied: Resolve system health failures first"
            self.say(px4_text if self.px4 else "Arm: Need Position Estimate")
        elif arm or force == 21196 or not self.airborne:
            self.armed = bool(arm)  # which does not end a motor test
            return 0
        return 1 if self.px4 else 4

    def _test(self, output, throttle, seconds):
        if self.refuses_tests or (self.px4 and self.armed):
            self.say("Motor Test: Safety switch")
            return 2 if self.px4 else 4
        if self.now >= self._test_end:
            self._tests = {}
        self._tests[output] = round(1000 + 1000 * self.scale(throttle))
        self._test_end = self.now + seconds
        return 0

    def stream(self):
        for number, interval in self.intervals.items():
            if interval and number in STREAMS and self.now >= self._due.get(number, 0):
                self._due[number] = max(self._due.get(number, 0) + interval, self.now - 0.02)
                self._send(STREAMS[number])

    def _send(self, kind):
        time_us = round(self.now * 1e6)
        if kind == "HEARTBEAT":
            base_mode = 1 | 32 * self.hil | 128 * self.shows_armed()
            self.mav.heartbeat_send(2, 12 if self.px4 else 3, base_mode, self.mode, 3)
        elif kind == "SYS_STATUS":
            lonely = self.needs_ground_station and not self.saw_ground_station
            health = 0x10000000 * (self.ready and not self.blockers and not lonely)
            self.mav.sys_status_send(0, 0, health, 0, 16200, 0, 97, *[0] * 6)
        elif kind == "IMU":
            self.mav.highres_imu_send(time_us, 0, 0, -9.8, *self.gyro(), *[0] * 7, 63)
        elif kind == "PLACE":
            if place := self.place():
                self.mav.local_position_ned_send(time_us // 1000, *place)
        elif kind == "SERVO":
            outputs = [0] * 4 if self.hidden_outputs else self.outputs_us()
            self.mav.servo_output_raw_send(time_us % 2**32, 0, *outputs, *[0] * 4)
        elif self.rpm_per_us:
            rpm = [
                max(us - 1000, 0) * self.rpm_per_us * (n != self.dead_motor)
                for n, us in enumerate(self.outputs_us())
            ]
            if self.px4:
                payload = EscStatus.unpacker.pack(time_us, *rpm, *[math.pi] * 8, 0)
                self._send_raw(EscStatus(*[0] * 5), payload)
            else:
                self.mav.esc_telemetry_1_to_4_send(*[[0] * 4] * 4, rpm, [1] * 4)


class Autopilot(Device):
    """On a wire, by the wall clock and with its own sensors, as a real aircraft is."""

    def __init__(self, name, wire, loss=0.0, system=1, **state):
        super().__init__(wire)
        self.firmware = Firmware(name, system)
        assert set(state) <= set(vars(self.firmware))
        vars(self.firmware).update(state)
        self.loss = loss
        self.heard = []  # the messages that it was sent, lost or not
        self._parser = mavlink.MAVLink(None)
        self._parser.robust_parsing = True
        self._random = random.Random(0)
        self._start = time.monotonic()

    def spinning(self):
        return self.firmware.spinning()

    def commands(self, number):
        return [m for m in self.heard if getattr(m, "command", None) == number]

    def serve(self):
        data = self.read(0.003)
        self.firmware.now = time.monotonic() - self._start
        self.converse(data)

    def converse(self, data):
        for message in self._parser.parse_buffer(data) or []:
            if message.get_type() != "BAD_DATA":
                self.heard.append(message)
                if self._random.random() >= self.loss:
                    self.take(message)
        self.firmware.stream()
        frames, self.firmware.frames = self.firmware.frames, []
        kept = [frame for frame in frames if self._random.random() >= self.loss]
        for start in range(0, len(kept), 20):
            self.write(b"".join(kept[start : start + 20]))

    def take(self, message):
        self.firmware.receive(message)
