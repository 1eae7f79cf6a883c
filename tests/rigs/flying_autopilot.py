"""A test autopilot that is on a simulator link, and flies from the sensors that it is sent."""

import json
import math
import select
import socket
import struct
import time
from contextlib import suppress

from firmware_bridge.mavlink.link import mavlink
from tests.firmware_bridge.autopilot_double import Autopilot
from tests.firmware_bridge.sockets import free_port
from tests.firmware_bridge.wires import Pty, Udp

# Roll, pitch and yaw (forward-right-down) of outputs 1 to 4 on a quad X.
MIXER = ((-1, 1, 1), (1, -1, 1), (1, 1, -1), (-1, -1, -1))
HOVER = 0.52
ORIGIN_M = (30.0, -20.0, 5.0)  # of its local frame, which no rig may assume


def props_out(firmware):
    (value,) = struct.unpack(
        "<f", firmware.parameters["CA_ROTOR0_KM" if firmware.px4 else "FRAME_TYPE"][0]
    )
    return value < 0 if firmware.px4 else value == 3


class Pilot:
    """Proportional loops, on Euler angles summed from the gyro and the last fix carried forward."""

    def __init__(self):
        self.t_s = 0.0
        self.gyro, self.angles, self.velocity = [0.0] * 3, [0.0] * 3, [0.0] * 3
        self.position, self._home = [0.0] * 3, None

    def fix(self, position, velocity):
        self._home = self._home or position
        ends = zip(position, self._home, ORIGIN_M, strict=True)
        self.position, self.velocity = [at - home - origin for at, home, origin in ends], velocity

    def sense(self, t_s, gyro):
        dt, self.t_s, self.gyro = t_s - self.t_s, t_s, gyro
        self.position = [at + v * dt for at, v in zip(self.position, self.velocity, strict=True)]
        (p, q, r), (roll, pitch, _) = gyro, self.angles
        across = q * math.sin(roll) + r * math.cos(roll)
        rates = (
            p + across * math.tan(pitch),
            q * math.cos(roll) - r * math.sin(roll),
            across / math.cos(pitch),
        )
        self.angles = [angle + rate * dt for angle, rate in zip(self.angles, rates, strict=True)]

    def _goal(self, order):
        """A velocity and a yaw rate."""
        if order == "take off":
            return 0, 0, -1, 0
        if order.type_mask & 7:
            return order.vx, order.vy, order.vz, order.yaw_rate
        assert order.type_mask == 2048 and order.coordinate_frame == 1
        velocity = (
            getattr(order, f"v{a}")
            + 0.8 * (getattr(order, a) - at)
            + getattr(order, f"af{a}") / 1.8
            for a, at in zip("xyz", self.position, strict=True)
        )
        return *velocity, 2 * (order.yaw - self.angles[2])

    def motors(self, firmware):
        order = firmware.setpoint
        if not firmware.armed or order is None:
            return [0.0] * 4
        if hasattr(order, "thrust"):
            rates = (order.body_roll_rate, order.body_pitch_rate, order.body_yaw_rate)
            thrust = order.thrust if firmware.px4 else HOVER
        else:
            goal = self._goal(order)
            north, east, down = (goal[n] - self.velocity[n] for n in range(3))
            roll, pitch, yaw = self.angles
            ahead, right = (
                north * math.cos(yaw) + east * math.sin(yaw),
                east * math.cos(yaw) - north * math.sin(yaw),
            )
            rates = (6 * (0.18 * right - roll), 6 * (-0.18 * ahead - pitch), goal[3])
            thrust = HOVER - 0.15 * down
        errors = [gain * (rates[n] - self.gyro[n]) for n, gain in enumerate((0.05, 0.05, 0.5))]
        errors[2] *= -1 if props_out(firmware) else 1
        mixed = (thrust + sum(e * s for e, s in zip(errors, signs, strict=True)) for signs in MIXER)
        return [min(max(u, 0.0), 1.0) for u in mixed]


class FlyingAutopilot(Autopilot):
    """`mode` is px4 (lockstep), ardupilot (JSON) or hitl (PX4 on a pseudo-terminal)."""

    def __init__(self, mode, wire=None, **state):
        hitl = mode == "hitl"
        super().__init__("px4" if hitl else mode, wire or (Pty() if hitl else Udp()), **state)
        self.mode, self.pilot, self.frozen = mode, Pilot(), False
        self.firmware.gyro = lambda: self.pilot.gyro
        self.firmware.place = lambda: [*self.pilot.position, *self.pilot.velocity]
        self._socket, self._frame = None, 0
        self._port = free_port(socket.SOCK_STREAM if mode == "px4" else socket.SOCK_DGRAM)
        self.simulator_url = f"{'tcpin' if mode == 'px4' else 'udpin'}:127.0.0.1:{self._port}"
        self.link = self.url if hitl else f"{self.url}+{self.simulator_url}"
        self._simulator_mav = mavlink.MAVLink(None, 1, 1)

    def serve(self):
        if self.frozen:
            time.sleep(0.01)
        elif self.mode == "hitl":
            super().serve()
        elif self._socket is None:
            self._connect()
        else:
            ready = select.select([self._socket, self.wire.fd], [], [], 0.05)[0]
            self.converse(self.read(0) if self.wire.fd in ready else b"")
            with suppress(ConnectionError):
                (self._serve_px4 if self.mode == "px4" else self._serve_json)(ready)

    def _connect(self):
        kind = socket.SOCK_STREAM if self.mode == "px4" else socket.SOCK_DGRAM
        candidate = socket.socket(socket.AF_INET, kind)
        if candidate.connect_ex(("127.0.0.1", self._port)):
            candidate.close()
            time.sleep(0.02)
            return
        self._socket = candidate
        if self.mode == "px4":
            candidate.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._to_simulator(self._simulator_mav.heartbeat_encode(0, 12, 0, 0, 0))

    def _to_simulator(self, message):
        self._socket.send(message.pack(self._simulator_mav))

    def _serve_px4(self, ready):
        if self._socket in ready:
            data = self._socket.recv(65536)
            self.frozen = not data
            for message in self._simulator_mav.parse_buffer(data) or []:
                self.take(message)

    def take(self, m):
        if m.get_type() == "HIL_GPS":
            metres = math.radians(1e-7) * 6_371_000
            east = m.lon * metres * math.cos(math.radians(47.3977))
            place = [m.lat * metres, east, -m.alt / 1000]
            self.pilot.fix(place, [m.vn / 100, m.ve / 100, m.vd / 100])
        elif m.get_type() == "HIL_SENSOR":
            self.pilot.sense(m.time_usec / 1e6, [m.xgyro, m.ygyro, m.zgyro])
            controls = self.pilot.motors(self.firmware) + [0] * 12
            reply = self._simulator_mav.hil_actuator_controls_encode(m.time_usec, controls, 1, 1)
            if self.mode == "hitl":
                self.firmware.mav.send(reply)
                return
            self.firmware.now = self.pilot.t_s
            if m.time_usec >= 128_000:  # as recorded, the first samples go unanswered
                self._to_simulator(reply)
        else:
            super().take(m)

    def _serve_json(self, ready):
        if self._socket in ready:
            text = self._socket.recv(65536).decode()
            assert text[0] == text[-1] == "\n" and ": " not in text
            state = json.loads(text)
            self.pilot.sense(state["timestamp"], state["imu"]["gyro"])
            self.pilot.fix(state["position"], state["velocity"])
            self.firmware.now = self.pilot.t_s
            self._frame += 1
        elif ready:
            return
        pwm_us = [round(1000 + 1000 * u) for u in self.pilot.motors(self.firmware)]
        self._socket.send(struct.pack("<HHI16H", 18458, 1200, self._frame, *pwm_us, *[1000] * 12))

    def __exit__(self, *error):
        super().__exit__(*error)
        if self._socket is not None:
            self._socket.close()
