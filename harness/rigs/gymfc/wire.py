"""GymFC's wire protocol: one proto2 message a datagram, and one reply a request."""

import socket
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from harness.core.errors import RigError

STEP_S = 0.001
STEP, RESET = 0, 1
PATIENCE_S = 4.0
RESEND_RESET_S = 0.25

# Numbered from 1, in order. GymFC's own generated modules need protobuf 3.20, and an enum
# travels as an int32.
_FIELDS = {
    "Action": {"motor": "floats", "world_control": "int"},
    "State": {
        "sim_time": "float",
        "imu_angular_velocity_rpy": "floats",
        "imu_linear_acceleration_xyz": "floats",
        "imu_orientation_quat": "floats",
        "esc_motor_angular_velocity": "floats",
        "esc_temperature": "floats",
        "esc_current": "floats",
        "esc_voltage": "floats",
        "esc_force": "floats",
        "esc_torque": "floats",
        "vbat_voltage": "float",
        "vbat_current": "float",
        "status_code": "int",
        "force": "floats",
    },
}


class Reply(Protocol):
    """The fields of a `State` that the rig reads."""

    sim_time: float
    status_code: int
    imu_angular_velocity_rpy: Sequence[float]  # deg/s
    esc_motor_angular_velocity: Sequence[float]  # rpm


def _message_class(name: str) -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name=f"{name}.proto", syntax="proto2")
    message = file.message_type.add(name=name)
    for number, (field_name, kind) in enumerate(_FIELDS[name].items(), start=1):
        field = message.field.add(name=field_name, number=number, label=kinds.LABEL_OPTIONAL)
        field.type = kinds.TYPE_INT32 if kind == "int" else kinds.TYPE_FLOAT
        if kind == "floats":
            field.label = kinds.LABEL_REPEATED
            field.options.packed = True
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


Action = _message_class("Action")
State = _message_class("State")


def encode_action(motors: Iterable[float], world_control: int = STEP) -> bytes:
    return bytes(Action(motor=motors, world_control=world_control).SerializeToString())


def decode_state(datagram: bytes) -> Reply:
    """A reply, which must hold the sensors that a rate controller needs."""
    try:
        state: Reply = State.FromString(datagram)
    except DecodeError:
        raise RigError("the reply is not a GymFC State message") from None
    if len(state.imu_angular_velocity_rpy) != 3 or len(state.esc_motor_angular_velocity) != 4:
        raise RigError("GymFC's reply lacks a gyro or four rotor speeds; is its model NF1?")
    if state.status_code:
        raise RigError(f"GymFC replied with error status {state.status_code}")
    return state


class Connection:
    """Steps a GymFC server.

    Requests carry no sequence number, so a repeated step would move the world twice. A step is
    therefore never repeated, and every reply must be stamped one step after the last.
    """

    def __init__(self, host: str, port: int, advice: str, udp: socket.socket | None = None) -> None:
        """`udp` is a socket of the server's network, if that is not ours."""
        self._where, self._advice = f"GymFC at {host}:{port}", advice
        self._socket = udp or socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.connect((host, port))
        except OSError as error:
            self.close()
            raise self._failure(f"cannot be reached ({error.strerror})") from None
        self._steps = 0
        self._unanswered_resets = 0

    def close(self) -> None:
        self._socket.close()

    def reset(self, still_starting: Callable[[], bool] = lambda: False) -> None:
        """Put the aircraft level and at rest. The reply's sensors may be stale, so none return.

        A reset can be repeated safely, and must be: the plugin may lose its first reply.
        """
        self._socket.settimeout(RESEND_RESET_S)
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            if still_starting():
                deadline = time.monotonic() + PATIENCE_S
            try:
                self._socket.send(encode_action([0.0] * 4, RESET))
                self._unanswered_resets += 1
                if decode_state(self._socket.recv(4096)).sim_time == 0:
                    self._unanswered_resets -= 1
                    self._steps = 0
                    return
            except TimeoutError:
                continue
            except OSError:  # nothing is listening yet
                self._unanswered_resets = 0
                time.sleep(RESEND_RESET_S / 2)
        raise self._failure("does not answer")

    def step(self, motors: Iterable[float]) -> Reply:
        """Advance 1 ms. The reply's sensors show the state before these commands acted."""
        self._socket.settimeout(PATIENCE_S)
        try:
            self._socket.send(encode_action(motors))
            state = decode_state(self._socket.recv(4096))
            while state.sim_time == 0 and self._unanswered_resets:
                self._unanswered_resets -= 1
                state = decode_state(self._socket.recv(4096))
        except OSError:
            raise self._failure(f"stopped answering after {self._steps} steps") from None
        self._unanswered_resets = 0
        self._steps += 1
        if abs(state.sim_time / STEP_S - self._steps) > 0.5:
            raise RigError(
                f"{self._where} is at {state.sim_time:.3f} s after {self._steps} steps of 1 ms: "
                "a step was lost or taken twice. Is another program driving it?"
            )
        return state

    def _failure(self, what: str) -> RigError:
        return RigError(f"{self._where} {what}; {self._advice}")
