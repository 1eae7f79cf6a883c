"""Motor tests on PX4 and ArduCopter.

Both accept a forced disarm during a test and keep the motor running. What stops it is the test
command again, with no time. They differ in the command and in how they number motors.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from firmware_bridge.bench.board import VehicleArmed
from firmware_bridge.bench.motors.outputs import Parameters, ardupilot_outputs, px4_outputs
from firmware_bridge.bench.motors.spin import PLACES, PULSE_S, SPINS, Motor, Reading
from firmware_bridge.errors import RigError
from firmware_bridge.mavlink.link import Message, mavlink
from firmware_bridge.mavlink.parameters import download_parameters
from firmware_bridge.mavlink.rpm import RPM_STREAMS, reported_rpm
from firmware_bridge.mavlink.vehicle import ARM_DISARM, FORCE, Refused, Vehicle

ACTUATOR_TEST = 310
DO_MOTOR_TEST = 209

_MARGIN_US = 10  # half of the least throttle that a bench file may ask for
_EXCESS_US = 100  # an output this far beyond the throttle shows a scaling that we do not know
_PULSES_US = range(750, 2250)  # outputs that rest elsewhere are in their protocol's own units
# By ArduCopter's FRAME_TYPE, the index in SPINS of the front right motor. The rest alternate.
_X_FRAMES = {1: 1, 3: 0, 12: 1, 13: 1, 14: 1, 18: 0}


def _px4_layout(parameters: Parameters) -> list[Motor]:
    layout = []
    if parameters.get("CA_ROTOR_COUNT") == 4:
        for n in range(4):
            x, y, km = (parameters.get(f"CA_ROTOR{n}_{key}", 0) for key in ("PX", "PY", "KM"))
            place = f"{'front' if x > 0 else 'rear'} {'right' if y > 0 else 'left'}"
            layout += [Motor(f"motor {n + 1}", place, SPINS[km > 0])] if x and y else []
    return layout


def _ardupilot_layout(vehicle: Vehicle, parameters: Parameters) -> list[Motor]:
    if vehicle.latest["HEARTBEAT"].type != mavlink.MAV_TYPE_QUADROTOR:
        return []
    first = _X_FRAMES.get(int(parameters.get("FRAME_TYPE", 0)))
    if first is None:
        return []
    # The test counts clockwise from the front right, whatever the outputs' order.
    return [Motor(f"motor {'ABCD'[n]}", PLACES[n], SPINS[(first + n) % 2]) for n in range(4)]


def _outputs(message: Message) -> list[int]:
    return [getattr(message, f"servo{n}_raw") for n in range(1, 17)]


class MavlinkMotors:
    warning = (
        f"Propellers must be off. If this program or the link dies, the firmware stops the motor "
        f"after {PULSE_S:g} s. Ctrl-C stops it at once."
    )

    def __init__(self, vehicle: Vehicle) -> None:
        self._vehicle = vehicle
        self._px4 = vehicle.firmware == "px4"
        found = download_parameters(vehicle)  # all, since their names depend on the board
        self.layout = _px4_layout(found) if self._px4 else _ardupilot_layout(vehicle, found)
        if sorted(motor.place for motor in self.layout) != sorted(PLACES):
            raise RigError("the motor test is for quadrotors in X, and this vehicle is not one")
        self._outputs = px4_outputs(found) if self._px4 else ardupilot_outputs(found)
        self.idle = self._outputs.idle
        vehicle.stream("SERVO_OUTPUT_RAW", 25)
        with suppress(Refused):  # then the response is not measured
            vehicle.stream(RPM_STREAMS[vehicle.firmware], 10)
        self._rest_us: dict[int, list[int]] = {}  # by output port
        self._throttle = 0.0  # while a motor is being pulsed
        self._first_text = 0

    @contextmanager
    def prepared(self) -> Iterator[None]:
        vehicle = self._vehicle

        def note(message: Message) -> None:
            if message.get_type() == "SERVO_OUTPUT_RAW":
                self._rest_us.setdefault(message.port, _outputs(message))

        vehicle.poll()
        with vehicle.listening(note):
            # A fresh one: anything may have happened while the operator was reading.
            heartbeat = vehicle.wait_for("HEARTBEAT", 4)
            vehicle.wait(1, until=lambda: bool(self._rest_us))
        if heartbeat is None or not self._rest_us:
            raise RigError("the vehicle does not report its state and outputs, so no motor is run")
        if vehicle.armed:
            raise VehicleArmed
        self._first_text = len(vehicle.texts)
        yield

    def _test(self, index: int, value: float, seconds: float) -> None:
        if self._px4:
            self._vehicle.send_command(ACTUATOR_TEST, value, seconds, 0, 0, index + 1)
        else:
            self._vehicle.send_command(DO_MOTOR_TEST, index + 1, 0, 100 * value, seconds, 1)

    def pulse(self, index: int, throttle: float) -> None:
        self._throttle = throttle
        self._test(index, self._outputs.command(throttle), PULSE_S)

    def stop(self, index: int, insist: bool) -> None:
        self._throttle = 0
        self._test(index, 0, 0)
        self._vehicle.send_command(ARM_DISARM, 0, FORCE if insist else 0)

    def read(self, seconds: float) -> Reading:
        vehicle = self._vehicle
        outputs_us: list[tuple[int, int]] = []  # as reported, and at rest
        rpm: dict[int, float] = {}
        results: list[int] = []

        def take(message: Message) -> None:
            rpm.update(reported_rpm(message))
            if message.get_type() == "SERVO_OUTPUT_RAW" and message.port in self._rest_us:
                outputs_us.extend(zip(_outputs(message), self._rest_us[message.port], strict=True))
            elif vehicle.answers(message, ACTUATOR_TEST if self._px4 else DO_MOTOR_TEST):
                results.append(message.result)

        with vehicle.listening(take):
            vehicle.wait(seconds)
        if self._throttle and any(results):
            raise vehicle.refusal("test a motor", max(results), self._first_text)
        for now, rest in outputs_us:
            most = max(rest, 1000) + 1000 * self._throttle + _EXCESS_US
            if self._throttle and rest in _PULSES_US and now > most:
                raise RigError(
                    f"an output went from {rest} to {now} µs, which is far more than "
                    f"{self._throttle:.0%}; check the vehicle's output settings"
                )
        driven = any(now > rest + _MARGIN_US for now, rest in outputs_us)
        return Reading(driven if outputs_us else None, rpm)
